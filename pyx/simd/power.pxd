# What other files use of power.pyx.

from libc.math cimport M_LN2
from libc.stdint cimport int64_t

from runtime.arrays cimport intp
from simd.vector cimport (
    EXPONENT_BIAS, IS_FLOAT32, MANTISSA_BITS, Vec, as_bits, first_lane, from_bits, lane_t, larger, multiply_add, splat,
    splat_bits,
)

cdef enum:
    LOG_TERMS = 11 - 6 * IS_FLOAT32
    EXP_TERMS = 13 - 6 * IS_FLOAT32
    POWER_BLOCK = 32    # vectors

cdef extern void raise_sizes(const lane_t* source, lane_t* target, intp count, double p, bint saturates) noexcept nogil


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


cdef inline lane_t two_to(int exponent) noexcept nogil:
    return first_lane(two_to_rounded(splat(exponent) + rounder()))
