# The cells of an input, and which of them are valid.

from libc.stdint cimport uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy

from plan.boxes cimport Box, volume
from runtime.arrays cimport intp
from simd.convert cimport fill, is_nan, read_one
from simd.vector cimport LANES, Flags, Vec, choose, equal, every_lane, lane_t, load, splat, store, unequal
from tile.transfer cimport walk

ctypedef fused MaskElement:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline void flag_nonzero(MaskElement bits, const char* first, intp stride, intp count, lane_t* row) noexcept nogil:
    cdef MaskElement element = 0
    cdef intp i
    if stride == 0:
        memcpy(&element, first, sizeof(MaskElement))
        fill(row, count, <lane_t>((element & bits) != 0))
    elif stride == sizeof(MaskElement):
        for i in range(count):
            memcpy(&element, first + i * sizeof(MaskElement), sizeof(MaskElement))
            row[i] = <lane_t>((element & bits) != 0)
    else:
        for i in range(count):
            memcpy(&element, first + i * stride, sizeof(MaskElement))
            row[i] = <lane_t>((element & bits) != 0)


cdef void read_mask(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    """Write 1 for each valid cell of x[start:start + count], and 0 for the others."""
    cdef const Mask* mask = <const Mask*>operand
    cdef intp[MOST_MASK_DIMS] at
    cdef const char* element = mask.data
    cdef intp length
    cdef int dim
    for dim in range(mask.dims):
        at[dim] = start % mask.size[dim]
        start //= mask.size[dim]
        element += at[dim] * mask.stride[dim]
    while True:
        length = min(count, mask.size[0] - at[0])
        if mask.itemsize == 1:
            flag_nonzero(<uint8_t>mask.bits, element, mask.stride[0], length, row)
        elif mask.itemsize == 2:
            flag_nonzero(<uint16_t>mask.bits, element, mask.stride[0], length, row)
        elif mask.itemsize == 4:
            flag_nonzero(<uint32_t>mask.bits, element, mask.stride[0], length, row)
        else:
            flag_nonzero(mask.bits, element, mask.stride[0], length, row)
        row += length
        count -= length
        if count == 0:
            return
        element -= at[0] * mask.stride[0]
        at[0], dim = 0, 1
        while at[dim] == mask.size[dim] - 1:
            element -= at[dim] * mask.stride[dim]
            at[dim], dim = 0, dim + 1
        at[dim] += 1
        element += mask.stride[dim]


cdef void read_validity(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    """Write 0 for each cell that the mask or a 64-bit `nodata` hides, and 1 for the others."""
    cdef const Cells* cells = <const Cells*>operand
    cdef const uint64_t* words = <const uint64_t*>cells.array.data
    cdef intp i
    if cells.mask != NULL:
        read_mask(cells.mask, start, count, row)
    else:
        fill(row, count, 1)
    for i in range(count if cells.exact_nodata != NULL else 0):
        row[i] = <lane_t>0 if words[start + i] == cells.exact_nodata[0] else row[i]


cdef void hide_invalid(
    const Cells* cells, const Box* box, lane_t* values, lane_t* marks, lane_t hidden, Vec yes, Vec no
) noexcept nogil:
    """Replace invalid values by `hidden`, and mark each cell `yes` or `no`."""
    cdef bint has_mask = cells.mask != NULL or cells.exact_nodata != NULL
    cdef bint has_nodata = cells.has_nodata, nodata_is_nan = cells.nodata != cells.nodata
    cdef Vec value, nodata = splat(cells.nodata)
    cdef Flags valid
    cdef intp i, count = volume(box)
    if has_mask:
        walk(read_validity, cells, cells.stride, box, marks)
    for i from 0 <= i < count by LANES:
        value = load(values + i)
        valid = unequal(load(marks + i), splat(0)) if has_mask else every_lane(True)
        if has_nodata:
            valid = valid & (equal(value, value) if nodata_is_nan else unequal(value, nodata))
        store(values + i, choose(valid, value, splat(hidden)))
        store(marks + i, choose(valid, yes, no))


cdef double value_or_zero(const Cells* cells, intp position) noexcept nogil:
    """Return one cell, or 0 if it is invalid."""
    cdef lane_t valid, value = read_one(&cells.array, position)
    read_validity(cells, position, 1, &valid)
    if cells.has_nodata and (value == cells.nodata or (is_nan(value) and is_nan(cells.nodata))):
        return 0
    return value if valid else 0
