# Powers and exponentials of vectors, to within a few units in the last place.

from libc.math cimport M_LN2, M_SQRT1_2, exp2, fabs, pow
from libc.stdint cimport int64_t

from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div
from simd.vector cimport (
    EXPONENT_BIAS, HIGHEST, LANES, MANTISSA_BITS, Bits, Flags, Vec, any_lane, as_bits, choose, every_lane, first_lane,
    from_bits, lane_t, less, load, load_once, multiply_add, splat, square_root, store, unequal, zero_unless,
)


cdef void raise_block(
    const lane_t* source, lane_t* target, intp vectors, double p, Vec least, Vec most, bint saturates
) noexcept nogil:
    """Compute 2 ** (p * log2|x|) in three short loops; in one, the processor would wait on a long chain."""
    cdef Vec[POWER_BLOCK] sizes
    cdef Vec[POWER_BLOCK] whole
    cdef Vec[POWER_BLOCK] part
    # The leading bits of p, so few that their product with a float's exponent is exact.
    cdef double scaled_up = p * (1.0 + (<int64_t>1 << 42)), leading = scaled_up - (scaled_up - p)
    cdef Vec m, z, series, coarse, fine, one = splat(1)
    cdef Bits biased
    cdef Flags nonzero, ordinary, extreme = every_lane(False)
    cdef lane_t size
    cdef intp i
    cdef int term
    for i in range(vectors):
        # |x| = 2 ** whole * m, with m between sqrt(1/2) and sqrt(2).
        sizes[i] = absolute(load(source + i * LANES))
        biased = (as_bits(sizes[i]) + (as_bits(one) - as_bits(splat(<lane_t>M_SQRT1_2)))) >> MANTISSA_BITS
        m = from_bits(as_bits(sizes[i]) - (biased << MANTISSA_BITS) + as_bits(one))
        whole[i] = from_bits(biased + as_bits(rounder())) - (rounder() + splat(EXPONENT_BIAS))
        part[i] = (m - one) / (m + one)
    for i in range(vectors):
        z, series = part[i], splat(<lane_t>(2 * p / M_LN2 / (2 * LOG_TERMS - 1)))
        for term in range(LOG_TERMS - 2, -1, -1):
            series = multiply_add(series, z * z, splat(<lane_t>(2 * p / M_LN2 / (2 * term + 1))))
        coarse, fine = whole[i] * splat(<lane_t>leading), multiply_add(
            series, z, whole[i] * splat(<lane_t>(p - leading))
        )
        whole[i] = (coarse + fine) + rounder()
        part[i] = (coarse - (whole[i] - rounder())) + fine
    for i in range(vectors):
        nonzero = unequal(sizes[i], splat(0))
        ordinary = less(least, sizes[i]) & less(sizes[i], most)
        extreme = extreme | (nonzero & ~ordinary)
        store(target + i * LANES, zero_unless(ordinary, exp_near_zero(part[i], M_LN2) * two_to_rounded(whole[i])))
    if saturates:
        for i in range(vectors if any_lane(extreme) else 0):
            m = load(target + i * LANES)
            store(target + i * LANES, choose(less(sizes[i], most), m, sizes[i] * splat(HIGHEST)))
        return
    for i in range(vectors * LANES if any_lane(extreme) else 0):
        size = (<lane_t*>sizes)[i]
        if size != 0 and not first_lane(least) < size < first_lane(most):
            target[i] = <lane_t>pow(size, p)


cdef void raise_sizes(const lane_t* source, lane_t* target, intp count, double p, bint saturates) noexcept nogil:
    """Write |x| ** p, and 0 for 0 whatever p is, for whole vectors; `target` may be `source`.

    If it `saturates`, powers near the ends of the range may become 0 or infinity, which spares the slow scalar path.
    """
    cdef double limit
    cdef Vec x
    cdef intp i
    if p == 1 or p == 2 or p == 3:
        for i from 0 <= i < count by LANES:
            x = load_once(source + i)
            store(target + i, absolute(x) if p == 1 else x * x if p == 2 else absolute(x) * x * x)
    elif p == 0.5:
        for i from 0 <= i < count by LANES:
            store(target + i, square_root(absolute(load(source + i))))
    else:
        limit = exp2((EXPONENT_BIAS - 2) / max(fabs(p), 1))
        for i from 0 <= i < count by POWER_BLOCK * LANES:
            raise_block(
                source + i, target + i, min(<intp>POWER_BLOCK, ceil_div(count - i, LANES)), p,
                splat(<lane_t>(1 / limit)), splat(<lane_t>limit), saturates,
            )
