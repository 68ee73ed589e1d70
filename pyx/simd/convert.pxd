# What other files use of convert.pyx.

from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t

from runtime.arrays cimport FLOAT32, FLOAT64, INT64, UINT16, UINT32, UINT8, Array, Type, intp
from runtime.sizes cimport WORK_VECTOR_BYTES
from simd.vector cimport (
    HIGHEST, IS_FLOAT32, LANES, LANE_BITS, LANE_IS_FLOAT, LOWEST, MANTISSA_BITS, VECTOR_BYTES, Vec, as_bits, from_bits,
    lane_t, load_bits, prefetch, splat, store, store_first,
)

ctypedef fused Element:
    uint8_t
    int8_t
    uint16_t
    int16_t
    uint32_t
    int32_t
    uint64_t
    int64_t
    float
    double

ctypedef fused Word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef extern void gather_words(void* dense, char* first, intp step, intp count, intp size) noexcept nogil
cdef extern void read_spaced(const void* operand, char* first, intp step, intp count, lane_t* row) noexcept nogil
cdef extern void write_spaced(const void* operand, char* first, intp step, intp count, lane_t* row) noexcept nogil
cdef extern void read_lanes(const Array* array, intp start, intp count, lane_t* row) noexcept nogil
cdef extern void write_lanes(const Array* array, intp start, intp count, const lane_t* row) noexcept nogil
cdef extern lane_t convert_one(const Array* array, intp position) noexcept nogil


cdef inline bint is_nan(double value) noexcept nogil:
    return value != value


cdef inline void prefetch_vectors(const void* first, intp count) noexcept nogil:
    cdef intp at
    for at from 0 <= at < count * VECTOR_BYTES by 64:
        prefetch(<const char*>first + at)


cdef inline Type lane_type() noexcept nogil:
    if LANE_IS_FLOAT:
        return FLOAT32 if LANE_BITS == 32 else FLOAT64
    return UINT8 if LANE_BITS == 8 else UINT16 if LANE_BITS == 16 else UINT32 if LANE_BITS == 32 else INT64


cdef inline bint is_lane_type(Type type) noexcept nogil:
    return type == lane_type()


cdef inline bint is_dense_lanes(const Array* array) noexcept nogil:
    return array.strides == NULL and is_lane_type(array.type)


cdef inline void fill(lane_t* row, intp count, lane_t value) noexcept nogil:
    cdef intp i = 0
    if count >= LANES:
        while i < count - LANES:
            store(row + i, splat(value))
            i += LANES
        store(row + count - LANES, splat(value))
    elif count > 0:
        store_first(row, splat(value), count)


cdef inline void narrow(const lane_t* row, Element* target, intp count, double low, double high) noexcept nogil:
    """Cast a row; where low < high, round it to nearest even and saturate, which turns infinities to extremes."""
    cdef lane_t value
    cdef lane_t least = <lane_t>max(low, <double>LOWEST), most = <lane_t>min(high, <double>HIGHEST)
    cdef lane_t rounder = <lane_t>(1.5 * (<int64_t>1 << MANTISSA_BITS) if LANE_IS_FLOAT else 0)
    cdef intp i
    for i in range(count):
        value = row[i]
        if low < high:
            value = least if value < least else value
            value = most if value > most else value
            value = <lane_t>(value + rounder) - rounder
        if Element is float or Element is double or not IS_FLOAT32:
            target[i] = <Element>value
        else:
            # Integers in float32 lanes are under 2^24, and this cast has a vector instruction.
            target[i] = <Element><int32_t>value


cdef inline lane_t read_one(const Array* array, intp position) noexcept nogil:
    """Convert one element. Pictures are mostly bytes, so those do without a call."""
    return <lane_t>(<const uint8_t*>array.data)[position] if array.type == UINT8 else convert_one(array, position)


cdef inline void store_some(lane_t* target, Vec value, intp lanes) noexcept nogil:
    if lanes == LANES:
        store(target, value)
    else:
        store_first(target, value, lanes)


cdef inline intp work_lanes() noexcept nogil:
    return min(<intp>LANES, <intp>(WORK_VECTOR_BYTES // sizeof(lane_t)))


cdef inline void flip_sign_bits(lane_t* values, intp count) noexcept nogil:
    """Put uint64 in order in int64 lanes, or undo that."""
    cdef intp i
    for i from 0 <= i < count by LANES:
        store(values + i, from_bits(load_bits(values + i) ^ as_bits(splat(LOWEST))))
