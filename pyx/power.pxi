# Powers and exponentials of vectors, to within a few units in the last place.

from libc.math cimport M_LN2, M_SQRT1_2, exp2, fabs, pow

cdef enum:
    LOG_TERMS = 11 - 6 * IS_FLOAT32
    EXP_TERMS = 13 - 6 * IS_FLOAT32
    POWER_BLOCK = 32    # vectors


cdef inline Vec absolute(Vec x) noexcept nogil:
    return from_bits(as_bits(x) & ~as_bits(splat(-0.0)))


cdef inline Vec rounder() noexcept nogil:
    """Return the constant whose addition leaves a rounded integer in the low bits."""
    return splat(<lane_t>(1.5 * (<int64_t>1 << MANTISSA_BITS)))


cdef inline Vec two_to_rounded(Vec rounded) noexcept nogil:
    """Return 2 ** n for n + rounder()."""
    return from_bits((as_bits(rounded) + splat_bits(EXPONENT_BIAS)) << MANTISSA_BITS)


cdef inline Vec exp_near_zero(Vec x, double unit) noexcept nogil:
    """Return exp(x * unit) for |x * unit| <= ln(2) / 2, by its Taylor series."""
    cdef double[EXP_TERMS + 1] coefficient
    cdef int term
    coefficient[0] = 1
    for term in range(1, EXP_TERMS + 1):
        coefficient[term] = coefficient[term - 1] * unit / term
    # Even and odd terms make two short chains of dependent operations.
    cdef Vec square = x * x
    cdef Vec even = splat(<lane_t>coefficient[EXP_TERMS - 1]), odd = splat(<lane_t>coefficient[EXP_TERMS])
    for term in range(EXP_TERMS - 3, -1, -2):
        even = multiply_add(even, square, splat(<lane_t>coefficient[term]))
        odd = multiply_add(odd, square, splat(<lane_t>coefficient[term + 1]))
    return multiply_add(odd, x, even)


cdef inline Vec exp_of_nonpositive(Vec x) noexcept nogil:
    """Return exp(x) for x <= 0 or NaN, flushing subnormal results to 0."""
    cdef Vec bounded = larger(splat(<lane_t>(-EXPONENT_BIAS * M_LN2)), x)
    cdef Vec rounded = multiply_add(bounded, splat(<lane_t>(1 / M_LN2)), rounder()), n = rounded - rounder()
    # ln(2) in two parts, the first short enough for an exact product.
    cdef Vec rest = multiply_add(n, splat(<lane_t>-0.693359375), bounded)
    rest = multiply_add(n, splat(<lane_t>2.1219444005469058277e-4), rest)
    return exp_near_zero(rest, 1) * two_to_rounded(rounded)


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


cdef void raise_sizes(
    const lane_t* source, lane_t* target, intp count, double p, bint saturates=False
) noexcept nogil:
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
