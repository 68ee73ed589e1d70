# Values that integer lanes cannot take as they are: half floats, uint64, and the sums of 64-bit means.

from libc.stdint cimport int16_t, int64_t, uint16_t, uint32_t, uint64_t

from fold.rules cimport MIN, RuleId
from runtime.arrays cimport FLOAT16, INT16, INT32, INT64, INT8, UINT16, Array, Type, intp, is_half
from runtime.sizes cimport int128
from simd.vector cimport LANE_BITS, lane_t
from tile.results cimport Results
from tile.strided cimport read_stretch, write_stretch


cdef inline void split_halves(lane_t* low, lane_t* high, intp count, bint is_signed) noexcept nogil:
    cdef intp i
    for i in range(count):
        high[i] = <lane_t>(<int64_t>low[i] >> 32 if is_signed else <int64_t>(<uint64_t>low[i] >> 32))
        low[i] = <lane_t><uint32_t>low[i]


# An array of half floats whose maximum or minimum is taken in uint16 lanes.
cdef struct HalfKeys:
    Array bits
    uint16_t shift


cdef inline bint uses_half_keys(Type source) noexcept nogil:
    return LANE_BITS == 16 and is_half(source)


cdef inline HalfKeys half_keys(const Array* array, RuleId rule) noexcept nogil:
    cdef uint16_t nans_of_one_sign = 1023 if array.type == FLOAT16 else 127
    cdef HalfKeys keys = HalfKeys(array[0], nans_of_one_sign if rule == MIN else <uint16_t>-nans_of_one_sign)
    keys.bits.type = UINT16
    return keys


cdef inline void read_half_keys(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    """Map half floats to integers in the same order, rotated so that every NaN wins and infinity is neutral."""
    cdef const Array* bits = &(<const HalfKeys*>operand).bits
    cdef const int16_t* source = <const int16_t*>bits.data + start
    cdef uint16_t shift = (<const HalfKeys*>operand).shift
    cdef intp i
    if bits.strides != NULL:
        read_stretch(bits, start, count, row)
        source = <const int16_t*>row
    for i in range(count):
        row[i] = <lane_t><uint16_t>((source[i] ^ (source[i] >> 15 | 0x8000)) + shift)


cdef inline void write_half_keys(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    cdef const Array* bits = &(<const HalfKeys*>operand).bits
    cdef int16_t* target = <int16_t*>bits.data + start if bits.strides == NULL else <int16_t*>row
    cdef uint16_t shift = (<const HalfKeys*>operand).shift
    cdef int16_t key
    cdef intp i
    for i in range(count):
        key = <int16_t>(<uint16_t>row[i] - shift)
        target[i] = <int16_t>(key ^ (~key >> 15 | 0x8000))
    if bits.strides != NULL:
        write_stretch(bits, start, count, row)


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
        mean = total // divisor - (total % divisor < 0)
        rest = 2 * (total - mean * divisor)
        mean += rest > divisor or (rest == divisor and mean & 1 != 0)
        mean = least if mean < least else most if mean > most else mean
        if target.holes.avoided and <lane_t>mean == target.holes.nodata:
            low[i] = target.holes.below if total < mean * divisor else target.holes.above
        else:
            low[i] = <lane_t>mean
