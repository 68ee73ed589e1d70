# What a job computes from each window, whatever the geometry and the arrays.

from libc.math cimport ceil, frexp, ldexp

from fold.rules cimport DIVIDE, MULTIPLY, SAMPLE, RuleId, Scaling, unscaled
from simd.power cimport two_to
from simd.vector cimport EXPONENT_BIAS, LANE_IS_FLOAT, lane_t, splat

cdef enum Formula:
    PLAIN       # the rule's own result
    LP          # a sum of powers, and its root
    WEIGHTED    # the second moment over the first
    VARIANCE    # a spread, from sums of deviations and of their squares
    COUNT       # the number of valid cells
    WIDE_MEAN   # the exact mean of 64-bit integers, from sums of their halves

# What a job does about sums that leave the range of their type. pooling/_window/rescue.py tells the whole story.
cdef enum Care:
    FEW_WINDOWS     # It redoes a few windows of each tile one by one, and leaves the others unresolved.
    RESCALED        # It divides the cells by a unit that the caller chose, and checks nothing.
    EVERY_WINDOW    # It redoes all such windows one by one.

cdef struct Reduction:
    RuleId rule
    Formula formula
    bint backward
    bint masked             # Some cells may be invalid.
    bint counts             # A last plane counts the valid cells.
    int planes              # The passes carry this many values for each window.
    bint flips_sign_bit     # That puts uint64 in order in int64 lanes.
    bint averages, counts_padding
    double divisor          # This is 0 where it varies from window to window.
    bint divides_first      # A backward pass divides its gradients, which are fewer than the cells.
    bint areas              # Each cell of an adaptive bin counts by its overlap with the bin.
    double p, ddof
    bint takes_root         # A variance becomes a standard deviation.
    Care care
    double unit
    bint restores_unit

cdef enum:
    ELEMENTWISE_PLANES = 4  # Elementwise work uses at most a backward pass's two sums, x and its mask.


cdef inline int spare_planes(const Reduction* reduction) noexcept nogil:
    """Return how many planes a staged or finished tile has room for."""
    if (reduction.masked and reduction.backward) or reduction.formula != PLAIN or reduction.rule == SAMPLE:
        return ELEMENTWISE_PLANES
    return max(reduction.planes, 1 + reduction.masked)


cdef inline bint needs_totals(const Reduction* reduction) noexcept nogil:
    return reduction.formula == WEIGHTED or (reduction.masked and reduction.averages and reduction.divisor == 0)


cdef inline Scaling scaling_of(const Reduction* reduction) noexcept nogil:
    """Return the division by a divisor that all windows share; a power of two is an exact multiplication."""
    cdef int exponent
    if reduction.divisor == 0 or reduction.divisor == 1 or reduction.formula == WIDE_MEAN:
        return unscaled()
    cdef double factor = reduction.divisor
    if frexp(reduction.divisor, &exponent) != 0.5:
        if LANE_IS_FLOAT:
            return Scaling(DIVIDE, 0, 0, splat(<lane_t>factor))
        return Scaling(DIVIDE, exponent - 1, <int>factor, splat(<lane_t>ceil(ldexp(1 / factor, 15 + exponent))))
    factor = 1 / factor if LANE_IS_FLOAT else factor / 2 - 1
    return Scaling(MULTIPLY, exponent - 1, 0, splat(<lane_t>factor))


cdef inline bint has_own_divisors(const Reduction* reduction) noexcept nogil:
    return reduction.averages and reduction.divisor == 0


cdef inline lane_t smallest_term() noexcept nogil:
    """Return what a nonzero power is raised to, so that only a window of zeros sums to zero."""
    return two_to(4 - EXPONENT_BIAS)
