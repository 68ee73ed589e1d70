# Powers and exponentials of vectors, to within a few units in the last place.

from libc.math cimport M_LN2

cdef enum:
    LOG_TERMS = 11 - 6 * IS_FLOAT32
    EXP_TERMS = 13 - 6 * IS_FLOAT32

# An exponent whose leading part has so few bits that its product with a float's own exponent is exact.
cdef struct Exponent:
    Vec whole, leading, trailing


cdef inline Vec absolute(Vec x) noexcept nogil:
    return from_bits(as_bits(x) & ~as_bits(splat(-0.0)))


cdef inline Vec rounder() noexcept nogil:
    """Return the constant whose addition leaves a rounded integer in the low bits."""
    return splat(<lane_t>(1.5 * (<int64_t>1 << MANTISSA_BITS)))


cdef inline Vec nearest_integer(Vec x) noexcept nogil:
    return (x + rounder()) - rounder()


cdef inline Vec two_to_integer(Vec n) noexcept nogil:
    return from_bits((as_bits(n + rounder()) + splat_bits(EXPONENT_BIAS)) << MANTISSA_BITS)


cdef inline Vec exp_near_zero(Vec x, double unit) noexcept nogil:
    """Return exp(x * unit) for |x * unit| <= ln(2) / 2, by its Taylor series."""
    cdef double[EXP_TERMS + 1] coefficient
    cdef int term
    coefficient[0] = 1
    for term in range(1, EXP_TERMS + 1):
        coefficient[term] = coefficient[term - 1] * unit / term
    cdef Vec total = splat(<lane_t>coefficient[EXP_TERMS])
    for term in range(EXP_TERMS - 1, -1, -1):
        total = multiply_add(total, x, splat(<lane_t>coefficient[term]))
    return total


cdef inline Vec exp_of_nonpositive(Vec x) noexcept nogil:
    """Return exp(x) for x <= 0 or NaN, flushing subnormal results to 0."""
    cdef Vec bounded = larger(splat(<lane_t>(-EXPONENT_BIAS * M_LN2)), x)
    cdef Vec n = multiply_add(bounded, splat(<lane_t>(1 / M_LN2)), rounder()) - rounder()
    cdef Vec rest = multiply_add(n, splat(<lane_t>-0.693359375), bounded)
    rest = multiply_add(n, splat(<lane_t>2.1219444005469058277e-4), rest)
    return exp_near_zero(rest, 1) * two_to_integer(n)


cdef inline Exponent split_exponent(double p) noexcept nogil:
    cdef double scaled_up = p * (1.0 + (<int64_t>1 << 42))
    cdef double leading = scaled_up - (scaled_up - p)
    return Exponent(splat(<lane_t>p), splat(<lane_t>leading), splat(<lane_t>(p - leading)))


cdef inline Vec power(Vec x, Exponent p) noexcept nogil:
    """Return x ** p for x > 0. Zero, infinity and NaN come back unchanged."""
    cdef Vec one = splat(1), boost = splat(<lane_t>(<int64_t>1 << MANTISSA_BITS))
    cdef Bits subnormal = less(x, two_to_integer(splat(1 - EXPONENT_BIAS)))
    cdef Bits bits = as_bits(choose(subnormal, x * boost, x))
    # x = 2 ** e * m, with m between sqrt(1/2) and sqrt(2).
    cdef Bits biased = (bits - as_bits(splat(<lane_t>0.70710678118654752)) + as_bits(one)) >> MANTISSA_BITS
    cdef Vec m = from_bits(bits - (biased << MANTISSA_BITS) + as_bits(one))
    cdef Vec e = from_bits(biased + as_bits(rounder())) - rounder()
    e = e - choose(subnormal, splat(EXPONENT_BIAS + MANTISSA_BITS), splat(EXPONENT_BIAS))
    cdef Vec z = (m - one) / (m + one), series = splat(<lane_t>(2 / M_LN2 / (2 * LOG_TERMS - 1)))
    cdef int term
    for term in range(LOG_TERMS - 2, -1, -1):
        series = multiply_add(series, z * z, splat(<lane_t>(2 / M_LN2 / (2 * term + 1))))
    cdef Vec coarse = p.leading * e, fine = multiply_add(p.whole, series * z, p.trailing * e)
    cdef Vec limit = splat(2 * (EXPONENT_BIAS - 2))
    cdef Vec n = nearest_integer(larger(smaller(coarse + fine, limit), -limit))
    cdef Vec rest = larger(smaller((coarse - n) + fine, one), -one)
    # Two steps reach subnormal results, and overflow only where the true result does.
    cdef Vec half = nearest_integer(n * splat(<lane_t>0.5))
    cdef Vec result = exp_near_zero(rest, M_LN2) * two_to_integer(half) * two_to_integer(n - half)
    return choose(less(splat(0), x) & less(x, splat(HIGHEST)), result, x)
