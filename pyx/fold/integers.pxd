# Values that integer lanes cannot take as they are: half floats, other signs, and the sums of 64-bit means.

from libc.stdint cimport int16_t, int64_t, uint32_t, uint64_t

from fold.rules cimport MIN, RuleId
from runtime.arrays cimport FLOAT16, INT16, INT32, INT64, INT8, Array, Type, intp, is_half
from runtime.sizes cimport int128
from simd.convert cimport lane_type
from simd.vector cimport LANE_BITS, LANE_IS_FLOAT, lane_t
from tile.results cimport Results
from tile.strided cimport read_stretch, write_stretch


cdef inline void split_halves(lane_t* low, lane_t* high, intp count, bint is_signed) noexcept nogil:
    cdef intp i
    for i in range(count):
        high[i] = <lane_t>(<int64_t>low[i] >> 32 if is_signed else <int64_t>(<uint64_t>low[i] >> 32))
        low[i] = <lane_t><uint32_t>low[i]


# An array of half floats or signed integers of up to 32 bits, whose maximum or minimum is taken in unsigned lanes.
cdef struct Keys:
    Array bits
    lane_t flips    # These bits are flipped in a negative value.
    lane_t shift


cdef inline bint uses_keys(Type source) noexcept nogil:
    cdef Type signed_type = INT8 if LANE_BITS == 8 else INT16 if LANE_BITS == 16 else INT32
    return not LANE_IS_FLOAT and LANE_BITS < 64 and (source == signed_type or is_half(source))


cdef inline Keys keys_of(const Array* array, RuleId rule) noexcept nogil:
    """Order the values as integers, rotated so that every NaN wins and infinity is neutral."""
    cdef int nans_of_one_sign = 1023 if array.type == FLOAT16 else 127 if is_half(array.type) else 0
    cdef lane_t sign = <lane_t>(<int64_t>1 << (LANE_BITS - 1) % 32)
    cdef Keys keys = Keys(array[0], <lane_t>(0x7FFF * is_half(array.type)), sign)
    keys.shift += <lane_t>(nans_of_one_sign if rule == MIN else -nans_of_one_sign)
    keys.bits.type = lane_type()
    return keys


cdef inline lane_t flipped(lane_t value, lane_t flips) noexcept nogil:
    return value if LANE_BITS != 16 else <lane_t>(<int16_t>value ^ (<int16_t>value >> 15 & <int16_t>flips))


cdef inline void read_keys(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    cdef Keys keys = (<const Keys*>operand)[0]
    cdef const lane_t* source = <const lane_t*>keys.bits.data + start
    cdef lane_t flips = keys.flips, shift = keys.shift
    cdef intp i
    if keys.bits.strides != NULL:
        read_stretch(operand, start, count, row)
        source = row
    for i in range(count):
        row[i] = <lane_t>(flipped(source[i], flips) + shift)


cdef inline void write_keys(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    cdef Keys keys = (<const Keys*>operand)[0]
    cdef lane_t* target = <lane_t*>keys.bits.data + start if keys.bits.strides == NULL else row
    cdef lane_t flips = keys.flips, shift = keys.shift
    cdef intp i
    for i in range(count):
        target[i] = flipped(<lane_t>(row[i] - shift), flips)
    if keys.bits.strides != NULL:
        write_stretch(operand, start, count, row)


cdef inline void divide_exactly(
    lane_t* low, const lane_t* high, intp count, double shared, const lane_t* divisors, const Results* target
) noexcept nogil:
    """Join the sums of halves and divide in 128 bits, rounding to nearest even."""
    cdef int bits = 8 * target.values.itemsize
    cdef bint is_signed = target.values.type in (INT8, INT16, INT32, INT64)
    cdef int128 least = -(<int128>1 << bits - 1) if is_signed else 0, most = (<int128>1 << bits - is_signed) - 1
    cdef int128 total, divisor, mean, rest
    cdef intp i
    for i in range(count):
        total = <int128>high[i] * (<int128>1 << 32) + <int128>low[i]
        divisor = <int128>shared if divisors == NULL else <int128>divisors[i] + (divisors[i] == 0)
        # The processor divides 64 bits by itself, and most sums fit those.
        mean = <int64_t>total // <int64_t>divisor if total == <int64_t>total else total // divisor
        mean -= mean * divisor > total
        rest = 2 * (total - mean * divisor)
        mean += rest > divisor or (rest == divisor and mean & 1 != 0)
        mean = least if mean < least else most if mean > most else mean
        if target.holes.avoided and <lane_t>mean == target.holes.nodata:
            low[i] = target.holes.below if total < mean * divisor else target.holes.above
        else:
            low[i] = <lane_t>mean
