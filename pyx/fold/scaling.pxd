# Dividing tiles, by a number that all windows share or by one for each.
#
# Tiles are scratch with room to spare, so these loops, like all elementwise work, run over whole vectors.

from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport copysign, fabs

from fold.reduction cimport RESCALED, Reduction
from fold.rules cimport DIVIDE, UNSCALED, Scaling, scaled
from runtime.arrays cimport intp
from simd.vector cimport IS_FLOAT32, LANES, Vec, choose, equal, lane_t, load, splat, store, unequal, zero_unless


cdef inline void scale_tile(lane_t* values, intp count, Scaling scaling) noexcept nogil:
    cdef intp i
    if scaling.kind != UNSCALED:
        for i from 0 <= i < count by LANES:
            store(values + i, scaled(load(values + i), scaling))


cdef inline void divide_each(lane_t* values, const lane_t* divisors, intp count) noexcept nogil:
    cdef Vec divisor
    cdef intp i
    for i from 0 <= i < count by LANES:
        divisor = load(divisors + i)
        store(values + i, load(values + i) / choose(equal(divisor, splat(0)), splat(1), divisor))


cdef inline void weigh_each(lane_t* values, const lane_t* weights, intp count) noexcept nogil:
    """Multiply by weights, of which 0 also hides infinities and NaN."""
    cdef intp i
    for i from 0 <= i < count by LANES:
        store(values + i, zero_unless(unequal(load(weights + i), splat(0)), load(values + i) * load(weights + i)))


cdef inline void divide_by_unit(const Reduction* reduction, lane_t* values, intp count) noexcept nogil:
    if reduction.care == RESCALED and reduction.unit != 1:
        scale_tile(values, count, Scaling(DIVIDE, 0, 0, splat(<lane_t>reduction.unit)))


cdef inline void restore_unit(const Reduction* reduction, lane_t* values, intp count) noexcept nogil:
    """Undo the division of the cells by a unit. A result that only rounding takes out of range stays finite."""
    cdef double most = (FLT_MAX if IS_FLOAT32 else DBL_MAX) / reduction.unit
    cdef intp i
    for i in range(count if reduction.care == RESCALED and reduction.restores_unit and reduction.unit != 1 else 0):
        if most < fabs(values[i]) < most * (1 + 1e-13):
            values[i] = <lane_t>copysign(most, values[i])
        values[i] *= <lane_t>reduction.unit
