# Rows of any element type to and from rows of lanes.

from libc.stdint cimport (
    INT32_MAX, INT32_MIN, UINT32_MAX, int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t,
)
from libc.string cimport memcpy, memset

from runtime.arrays cimport (
    BOOL, FLOAT16, FLOAT32, FLOAT64, INT16, INT32, INT64, INT8, UINT16, UINT32, UINT64, UINT8, Array, Type, intp,
    is_half,
)
from simd.vector cimport (
    LANES, LANE_BITS, LANE_IS_FLOAT, PACKS_BYTES, PACKS_SHORTS, VECTOR_BYTES, Vec, first_lane, lane_ramp, lane_t, less,
    load, load_bfloat16, load_float16, pack_bytes, pack_shorts, splat, store, store_bfloat16, store_first,
    store_float16, zero_unless,
)

cdef enum:
    GATHERED = 256  # So many elements that do not lie side by side are converted at a time.


cdef inline void widen(const Element* source, lane_t* row, intp count) noexcept nogil:
    cdef intp i
    for i in range(count):
        row[i] = <lane_t>source[i]


cdef inline Vec load_half(const uint16_t* source, Type type) noexcept nogil:
    return load_float16(source) if type == FLOAT16 else load_bfloat16(source)


cdef inline void store_half(uint16_t* target, Vec value, Type type) noexcept nogil:
    if type == FLOAT16:
        store_float16(target, value)
    else:
        store_bfloat16(target, value)


cdef inline void widen_halves(const uint16_t* source, lane_t* row, intp count, Type type) noexcept nogil:
    cdef uint16_t[LANES] short_row
    cdef intp i
    if count < LANES:
        memset(short_row, 0, sizeof(short_row))
        memcpy(short_row, source, count * 2)
        store_first(row, load_half(short_row, type), count)
        return
    for i in range((count - 1) // LANES):
        store(row + i * LANES, load_half(source + i * LANES, type))
    store(row + count - LANES, load_half(source + count - LANES, type))


cdef inline void narrow_halves(const lane_t* row, uint16_t* target, intp count, Type type) noexcept nogil:
    cdef uint16_t[LANES] short_row
    cdef intp i
    if count < LANES:
        # Whatever lies in the other lanes could overflow, which would start a needless second look.
        store_half(short_row, zero_unless(less(lane_ramp(), splat(<lane_t>count)), load(row)), type)
        memcpy(target, short_row, count * 2)
        return
    for i in range((count - 1) // LANES):
        store_half(target + i * LANES, load(row + i * LANES), type)
    store_half(target + count - LANES, load(row + count - LANES), type)


cdef inline void pack(const lane_t* row, char* target, intp count, int size) noexcept nogil:
    """Narrow to bytes or shorts that fill at least one vector; the last vector overlaps the one before it."""
    cdef intp i, at, step = VECTOR_BYTES // size
    for i from 0 <= i < count by step:
        at = min(i, count - step)
        if size == 1:
            pack_bytes(target + at, row + at)
        else:
            pack_shorts(target + 2 * at, row + at)


cdef void read_lanes(const Array* array, intp start, intp count, lane_t* row) noexcept nogil:
    """Convert count >= 1 elements into `row`, touching nothing beyond them on either side."""
    cdef const char* source = array.data + start * array.itemsize
    cdef Type type = array.type
    cdef intp i
    if is_lane_type(type):
        memcpy(row, source, count * sizeof(lane_t))
    elif type == BOOL:
        # Any nonzero byte is true, and Pillow uses 255.
        for i in range(count):
            row[i] = <lane_t>(source[i] != 0)
    elif type == UINT8:
        widen(<const uint8_t*>source, row, count)
    elif LANE_BITS < 32:
        return
    elif type == INT8:
        widen(<const int8_t*>source, row, count)
    elif type == UINT16:
        widen(<const uint16_t*>source, row, count)
    elif type == INT16:
        widen(<const int16_t*>source, row, count)
    elif type == UINT32:
        widen(<const uint32_t*>source, row, count)
    elif type == INT32:
        widen(<const int32_t*>source, row, count)
    elif type == UINT64:
        widen(<const uint64_t*>source, row, count)
    elif type == INT64:
        widen(<const int64_t*>source, row, count)
    elif not LANE_IS_FLOAT:
        return
    elif type == FLOAT32:
        widen(<const float*>source, row, count)
    elif type == FLOAT64:
        widen(<const double*>source, row, count)
    else:
        widen_halves(<const uint16_t*>source, row, count, type)


cdef void write_lanes(const Array* array, intp start, intp count, const lane_t* row) noexcept nogil:
    """Convert count >= 1 lanes into the array. `row` is scratch, readable for a whole vector."""
    cdef char* target = array.data + start * array.itemsize
    cdef Type type = array.type
    if is_lane_type(type) or (type == UINT64 and LANE_BITS == 64 and not LANE_IS_FLOAT):
        memcpy(target, row, count * sizeof(lane_t))
    elif type == BOOL:
        narrow(row, <uint8_t*>target, count, 0, 1)
    elif type == FLOAT32:
        narrow(row, <float*>target, count, 0, 0)
    elif LANE_BITS == 8:
        return
    elif PACKS_BYTES and type == UINT8 and count >= VECTOR_BYTES:
        pack(row, target, count, 1)
    elif PACKS_SHORTS and type == UINT16 and 2 * count >= VECTOR_BYTES:
        pack(row, target, count, 2)
    elif type == UINT8:
        narrow(row, <uint8_t*>target, count, 0, 255)
    elif type == INT64 or type == UINT64:
        narrow(row, <int64_t*>target, count, 0, 0)
    elif LANE_BITS == 16:
        return
    elif type == INT8:
        narrow(row, <int8_t*>target, count, -128, 127)
    elif type == UINT16:
        narrow(row, <uint16_t*>target, count, 0, 65535)
    elif type == INT16:
        narrow(row, <int16_t*>target, count, -32768, 32767)
    elif type == UINT32:
        narrow(row, <uint32_t*>target, count, 0, UINT32_MAX)
    elif type == INT32:
        narrow(row, <int32_t*>target, count, INT32_MIN, INT32_MAX)
    elif not LANE_IS_FLOAT:
        return
    elif type == FLOAT64:
        narrow(row, <double*>target, count, 0, 0)
    else:
        narrow_halves(row, <uint16_t*>target, count, type)


cdef lane_t convert_one(const Array* array, intp position) noexcept nogil:
    cdef const char* data = array.data
    cdef uint16_t[LANES] halves
    cdef Type type = array.type
    cdef int i
    if is_half(type):
        for i in range(LANES):
            halves[i] = (<const uint16_t*>data)[position]
        return first_lane(load_half(halves, type))
    return (
        <lane_t>(data[position] != 0) if type == BOOL
        else <lane_t>(<const int8_t*>data)[position] if type == INT8
        else <lane_t>(<const uint16_t*>data)[position] if type == UINT16
        else <lane_t>(<const int16_t*>data)[position] if type == INT16
        else <lane_t>(<const uint32_t*>data)[position] if type == UINT32
        else <lane_t>(<const int32_t*>data)[position] if type == INT32
        else <lane_t>(<const uint64_t*>data)[position] if type == UINT64
        else <lane_t>(<const int64_t*>data)[position] if type == INT64
        else <lane_t>(<const float*>data)[position] if type == FLOAT32
        else <lane_t>(<const double*>data)[position]
    )


cdef inline void copy_spaced(Word* dense, char* first, intp step, intp count, bint writes) noexcept nogil:
    cdef intp i
    if writes:
        for i in range(count):
            (<Word*>(first + i * step))[0] = dense[i]
    elif step == 2 * sizeof(Word):
        # With a constant step, the compiler uses shuffles.
        for i in range(count):
            memcpy(dense + i, first + 2 * i * sizeof(Word), sizeof(Word))
    else:
        for i in range(count):
            memcpy(dense + i, first + i * step, sizeof(Word))  # A mask need not be aligned.


cdef inline void copy_words(void* dense, char* first, intp step, intp count, intp size, bint writes) noexcept nogil:
    if size == 1:
        copy_spaced(<uint8_t*>dense, first, step, count, writes)
    elif size == 2:
        copy_spaced(<uint16_t*>dense, first, step, count, writes)
    elif size == 4:
        copy_spaced(<uint32_t*>dense, first, step, count, writes)
    else:
        copy_spaced(<uint64_t*>dense, first, step, count, writes)


cdef void gather_words(void* dense, char* first, intp step, intp count, intp size) noexcept nogil:
    copy_words(dense, first, step, count, size, False)


cdef void spread_words(void* dense, char* first, intp step, intp count, intp size) noexcept nogil:
    copy_words(dense, first, step, count, size, True)


cdef void read_spaced(const void* operand, char* first, intp step, intp count, lane_t* row) noexcept nogil:
    cdef uint64_t[GATHERED] words
    cdef Array dense = (<const Array*>operand)[0]
    cdef intp done
    dense.data = first
    if step == dense.itemsize:
        read_lanes(&dense, 0, count, row)
    elif step == 0:
        fill(row, count, read_one(&dense, 0))
    else:
        dense.data = <char*>words
        for done from 0 <= done < count by GATHERED:
            gather_words(words, first + done * step, step, min(count - done, <intp>GATHERED), dense.itemsize)
            read_lanes(&dense, 0, min(count - done, <intp>GATHERED), row + done)


cdef void write_spaced(const void* operand, char* first, intp step, intp count, lane_t* row) noexcept nogil:
    cdef uint64_t[GATHERED] words
    cdef Array dense = (<const Array*>operand)[0]
    cdef intp done
    dense.data = first if step == dense.itemsize else <char*>words
    if step == dense.itemsize:
        write_lanes(&dense, 0, count, row)
        return
    for done from 0 <= done < count by GATHERED:
        write_lanes(&dense, 0, min(count - done, <intp>GATHERED), row + done)
        spread_words(words, first + done * step, step, min(count - done, <intp>GATHERED), dense.itemsize)
