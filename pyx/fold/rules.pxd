# The rules by which a reduction combines two vectors. Each is a number at run time and a tag at compile time.

from simd.vector cimport (
    HIGHEST, KEEPS_NANS, LANE_BITS, LANE_IS_FLOAT, LOWEST, Vec, as_bits, equal, from_bits, lane_t, multiply_high,
    nan_if_either, running_max, running_min, splat, splat_bits, unlikely, zero_unless,
)

cdef enum RuleId:
    MAX, MIN, SUM, ARGMAX, ARGMIN, MOMENTS, SAMPLE

cdef struct Max:
    char tag

cdef struct Min:
    char tag

cdef struct Sum:
    char tag

cdef struct ArgMax:     # the maximum, and in the second plane the position of its first cell
    char tag

cdef struct ArgMin:
    char tag

cdef struct Moments:    # the sum, and in the second plane the sum of squares
    char tag

cdef struct Sample:     # a cell drawn in proportion to its value, and its position
    char tag

ctypedef fused Rule:
    Max
    Min
    Sum
    ArgMax
    ArgMin
    Moments
    Sample

ctypedef fused Plain:   # the rules with one plane
    Max
    Min
    Sum


cdef inline lane_t nowhere() noexcept nogil:
    """Return the position of padding: above any real one, also after codes are added."""
    return HIGHEST if LANE_IS_FLOAT else <lane_t>(HIGHEST / 2)


cdef inline lane_t neutral(RuleId rule) noexcept nogil:
    return LOWEST if rule == MAX or rule == ARGMAX else HIGHEST if rule == MIN or rule == ARGMIN else <lane_t>0


cdef inline bint has_second(RuleId rule) noexcept nogil:
    return gives_positions(rule) or rule == MOMENTS


cdef inline bint gives_positions(RuleId rule) noexcept nogil:
    return rule == ARGMAX or rule == ARGMIN or rule == SAMPLE


cdef inline RuleId id_of(Rule* _rule) noexcept nogil:
    return (
        MAX if Rule is Max else MIN if Rule is Min else SUM if Rule is Sum else ARGMAX if Rule is ArgMax
        else ARGMIN if Rule is ArgMin else MOMENTS if Rule is Moments else SAMPLE
    )


cdef inline Vec merge(Rule* _rule, Vec earlier, Vec later) noexcept nogil:
    """Combine two values; a NaN in `later` alone may be lost."""
    if Rule is Max or Rule is ArgMax:
        return running_max(earlier, later)
    elif Rule is Min or Rule is ArgMin:
        return running_min(earlier, later)
    else:
        return earlier + later


cdef inline Vec keep_nans(Rule* _rule, Vec merged, Vec a, Vec b) noexcept nogil:
    if Rule is Sum or Rule is Moments or Rule is Sample:
        return merged
    else:
        return merged if KEEPS_NANS else nan_if_either(a, b, merged)


cdef inline Vec combine(Rule* rule, Vec a, Vec b) noexcept nogil:
    return keep_nans(rule, merge(rule, a, b), a, b)


cdef inline Vec combine_two(Rule* rule, Vec total, Vec a, Vec b) noexcept nogil:
    """Combining two values a step halves both the tests for NaN and a sum's rounding error."""
    return keep_nans(rule, merge(rule, total, merge(rule, a, b)), a, b)


cdef inline RuleId merging_rule(RuleId rule) noexcept nogil:
    return SUM if rule == MOMENTS or rule == SAMPLE else rule


cdef enum ScalingKind:
    UNSCALED, MULTIPLY, DIVIDE

# In integer lanes, MULTIPLY is a shift, and `factor` is half of the divisor, less one. Only 16-bit lanes can DIVIDE,
# by the upper half of a product with `factor`, which is then shifted.
cdef struct Scaling:
    ScalingKind kind
    int shift
    int divisor
    Vec factor


cdef inline Scaling unscaled() noexcept nogil:
    return Scaling(UNSCALED, 0, 0, splat(0))


cdef inline Vec rounded_quotient(Vec total, Scaling scaling) noexcept nogil:
    cdef Vec raised = total + splat(<lane_t>(scaling.divisor >> 1))
    cdef Vec quotient = multiply_high(multiply_high(raised, scaling.factor), splat(<lane_t>(65536 >> scaling.shift)))
    if scaling.divisor & 1:
        return quotient
    # A tie went up, and goes back if that made it odd.
    cdef Vec odd = from_bits(as_bits(quotient) & splat_bits(1))
    return quotient - zero_unless(equal(quotient * splat(<lane_t>scaling.divisor), raised), odd)


cdef inline Vec scaled(Vec total, Scaling scaling) noexcept nogil:
    # A division is slow anyway, so it is the one that pays for jumping out of a loop and back.
    if (LANE_IS_FLOAT or LANE_BITS == 16) and unlikely(scaling.kind == DIVIDE):
        return total / scaling.factor if LANE_IS_FLOAT else rounded_quotient(total, scaling)
    if scaling.kind == UNSCALED:
        return total
    if LANE_IS_FLOAT:
        return total * scaling.factor
    return from_bits(
        (as_bits(total + scaling.factor) + (as_bits(total) >> scaling.shift & splat_bits(1))) >> scaling.shift
    )
