# The cells of an input: where they lie, which of them are valid, and what they weigh.

from libc.stdint cimport uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy

from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT
from plan.boxes cimport Box, volume
from runtime.arrays cimport MOST_AXES, Array, Strides, intp
from simd.convert cimport Word, fill, gather_words, is_dense_lanes
from simd.vector cimport (
    LANES, LANE_IS_FLOAT, Flags, Vec, choose, equal, every_lane, lane_t, load, load_once, nonzero_bytes, splat, store,
    unequal, zero_unless,
)
from tile.borders cimport walk_bordered
from tile.strided cimport locate_element, read_stretch, walk_elements
from tile.transfer cimport Transfer, walk
from tile.views cimport adjacent_cells

cdef enum:
    MARKED = 256    # So many cells are marked at a time where weights and a mask meet.
    NARROW = 32     # A mask whose channels lie apart is read channel by channel, if it has at most this many.

# What becomes of invalid cells, and of the marks that tell them from valid ones.
cdef struct Hiding:
    const Cells* cells
    const lane_t* source
    intp marks      # Each mark lies this far after its value.
    lane_t hidden, yes, no
    bint has_nodata
    lane_t nodata
    lane_t* target  # If this is given, the row is not filled: it goes to this array, with 0 for invalid cells.


cdef inline void flag_nonzero(Word bits, const char* first, intp count, lane_t* row) noexcept nogil:
    cdef Word element = 0
    cdef intp i, whole = count // LANES * LANES if Word is uint8_t else 0
    for i from 0 <= i < whole by LANES:
        store(row + i, zero_unless(nonzero_bytes(first + i), splat(1)))
    for i in range(whole, count):
        memcpy(&element, first + i * sizeof(Word), sizeof(Word))
        row[i] = <lane_t>((element & bits) != 0)


cdef void flag_adjacent(const Mask* mask, const char* first, intp count, lane_t* row) noexcept nogil:
    if mask.array.itemsize == 1:
        flag_nonzero(<uint8_t>mask.bits, first, count, row)
    elif mask.array.itemsize == 2:
        flag_nonzero(<uint16_t>mask.bits, first, count, row)
    elif mask.array.itemsize == 4:
        flag_nonzero(<uint32_t>mask.bits, first, count, row)
    else:
        flag_nonzero(mask.bits, first, count, row)


cdef inline void flag_valid(const void* operand, char* first, intp step, intp count, lane_t* row) noexcept nogil:
    cdef const Mask* mask = <const Mask*>operand
    cdef uint64_t[MARKED] words
    cdef intp done
    if step == mask.array.itemsize:
        flag_adjacent(mask, first, count, row)
    elif step == 0:
        flag_adjacent(mask, first, 1, row)
        fill(row, count, row[0])
    else:
        for done from 0 <= done < count by MARKED:
            gather_words(words, first + done * step, step, min(count - done, <intp>MARKED), mask.array.itemsize)
            flag_adjacent(mask, <char*>words, min(count - done, <intp>MARKED), row + done)


cdef void read_by_channel(const Mask* mask, intp first, intp pixels, lane_t* row) noexcept nogil:
    """Read whole narrow pixels, with the loops running along the pixels of each channel."""
    cdef lane_t[MARKED] valid
    cdef const Strides* given = mask.array.strides
    cdef Array channel = mask.array
    cdef Strides strides
    cdef intp done, count, number, i, channels = given.size[0]
    strides.dims, channel.strides = given.dims - 1, &strides
    for i in range(strides.dims):
        strides.size[i], strides.step[i] = given.size[i + 1], given.step[i + 1]
    for done from 0 <= done < pixels by MARKED:
        count = min(pixels - done, <intp>MARKED)
        for number in range(channels if given.step[0] else 1):
            channel.data = mask.array.data + number * given.step[0]
            walk_elements(flag_valid, mask, &channel, first + done, count, valid)
            for i in range(count if given.step[0] else 0):
                row[i * channels + number] = valid[i]
        for i in range(0 if given.step[0] else count):
            # The next pixels repair what a whole vector writes too much.
            fill(row + i * channels, min(max(channels, <intp>LANES), (count - i) * channels), valid[i])
        row += count * channels


cdef void read_mask(const Mask* mask, intp start, intp count, lane_t* row) noexcept nogil:
    """Write 1 for each valid cell of x[start:start + count], and 0 for the others."""
    cdef const Strides* strides = mask.array.strides
    cdef intp channels = strides.size[0] if strides != NULL and strides.dims > 1 else 0
    cdef bint is_narrow = 0 < channels <= min(count // 4, <intp>NARROW) and strides.step[0] != mask.array.itemsize
    if is_narrow and start % channels == 0 == count % channels:
        read_by_channel(mask, start // channels, count // channels, row)
    else:
        walk_elements(flag_valid, mask, &mask.array, start, count, row)


cdef inline void hide_words(const void* nodata, char* first, intp step, intp count, lane_t* row) noexcept nogil:
    cdef intp i
    for i in range(count):
        if (<const uint64_t*>(first + i * step))[0] == (<const uint64_t*>nodata)[0]:
            row[i] = 0


cdef void read_validity(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    """Write each cell's weight, which is 1 by default, or 0 if the mask or a 64-bit `nodata` hides it."""
    cdef const Cells* cells = <const Cells*>operand
    cdef lane_t[MARKED] valid
    cdef intp done, i
    if has_weights(cells):
        read_stretch(&cells.weights, start, count, row)
        for done from 0 <= done < count * (cells.mask.array.data != NULL) by MARKED:
            read_mask(&cells.mask, start + done, min(count - done, <intp>MARKED), valid)
            for i in range(min(count - done, <intp>MARKED)):
                row[done + i] *= valid[i]
    elif cells.mask.array.data != NULL:
        read_mask(&cells.mask, start, count, row)
    else:
        fill(row, count, 1)
    if cells.exact_nodata != NULL:
        walk_elements(hide_words, cells.exact_nodata, &cells.array, start, count, row)


cdef void walk_cells(const Cells* cells, bint validity, const Box* box, lane_t* tile) noexcept nogil:
    """Read the values or the weights of a box into a dense tile."""
    cdef Transfer transfer = read_validity if validity else read_stretch
    cdef const void* operand = <const void*>cells if validity else <const void*>&cells.array
    cdef lane_t[DIMS] constants
    cdef int dim
    if cells.borders == NULL:
        walk(transfer, operand, cells.stride, box, tile)
        return
    for dim in range(DEPTH, CHANNEL):
        if validity:
            constants[dim] = cells.exact_nodata == NULL or cells.borders[dim].word != cells.exact_nodata[0]
        else:
            constants[dim] = cells.borders[dim].constant
    walk_bordered(transfer, operand, cells.stride, cells.borders, constants, box, tile)


cdef inline Flags holds_data(const Hiding* hiding, Vec value, Flags valid) noexcept nogil:
    cdef lane_t nodata = hiding.nodata
    if hiding.has_nodata:
        return valid & (equal(value, value) if nodata != nodata else unequal(value, splat(nodata)))
    return valid


cdef inline void hide_vector(const Hiding* hiding, Vec value, Flags valid, Vec yes, lane_t* target) noexcept nogil:
    valid = holds_data(hiding, value, valid)
    store(target, choose(valid, value, splat(hiding.hidden)))
    store(target + hiding.marks, choose(valid, yes, splat(hiding.no)))


cdef inline void hide_adjacent(Hiding hiding, const char* mask, intp count, lane_t* row) noexcept nogil:
    """Do at least one vector of cells. The last one overlaps the one before it."""
    cdef Vec value
    cdef Flags valid
    cdef intp i, at
    for i from 0 <= i < count by LANES:
        at = min(i, count - LANES)
        value = splat(0) if hiding.source == NULL else load_once(hiding.source + at)
        valid = every_lane(True) if mask == NULL else nonzero_bytes(mask + at)
        if hiding.target == NULL:
            hide_vector(&hiding, value, valid, splat(hiding.yes), row + at)
        else:
            store(hiding.target + at, zero_unless(holds_data(&hiding, value, valid), load(row + at)))


cdef void read_and_hide(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    cdef Hiding hiding = (<const Hiding*>operand)[0]
    cdef const Array* mask = &hiding.cells.mask.array
    cdef const lane_t* array = <const lane_t*>hiding.cells.array.data
    cdef lane_t* target = hiding.target
    cdef intp[MOST_AXES] at
    cdef intp length, end = start + count
    cdef const char* valid = NULL
    while start < end:
        length = end - start
        if mask.data != NULL:
            valid = locate_element(mask, start, at)
            length = min(length, mask.strides.size[0] - at[0])
        hiding.source = NULL if array == NULL else array + start
        hiding.target = NULL if target == NULL else target + start
        hide_adjacent(hiding, valid, length, row)
        start, row = start + length, row + length


cdef inline bint hides_as_it_reads(const Cells* cells, const Box* box) noexcept nogil:
    """Tell whether the cells and their mask both lie in rows that can be loaded as vectors."""
    cdef const Array* mask = &cells.mask.array
    return (
        (cells.array.data == NULL or is_dense_lanes(&cells.array))
        and cells.borders == NULL and cells.exact_nodata == NULL and not has_weights(cells)
        and adjacent_cells(box, cells.stride) >= LANES
        and (
            mask.data == NULL
            or (mask.itemsize == 1 == mask.strides.step[0] and mask.strides.size[0] % cells.stride[HEIGHT] == 0)
        )
    )


cdef void read_valid_cells(
    const Cells* cells, const Box* box, lane_t* values, lane_t* marks, lane_t hidden, lane_t yes, lane_t no, bint weighs
) noexcept nogil:
    """Read values, with `hidden` for invalid ones, and mark each cell `yes` or `no`.

    If it `weighs`, a cell's weight stands for `yes`. Without an array, the values are 0.
    """
    cdef Hiding hiding = Hiding(cells, NULL, marks - values, hidden, yes, no, cells.has_nodata, cells.nodata, NULL)
    cdef bint is_marked = cells.mask.array.data != NULL or cells.exact_nodata != NULL or has_weights(cells)
    cdef Vec scale = splat(cells.weight_scale)
    cdef intp i, count = volume(box)
    if hides_as_it_reads(cells, box):
        walk(read_and_hide, &hiding, cells.stride, box, values)
        return
    weighs = LANE_IS_FLOAT and weighs and has_weights(cells)
    if cells.array.data == NULL:
        fill(values, count, 0)
    else:
        read_cells(cells, box, values)
    if is_marked:
        walk_cells(cells, True, box, marks)
    for i from 0 <= i < count by LANES:
        hide_vector(
            &hiding, load(values + i), unequal(load(marks + i), splat(0)) if is_marked else every_lane(True),
            load(marks + i) * scale if weighs else splat(yes), values + i,
        )


cdef bint writes_where_valid(const Cells* cells, const Box* box, lane_t* tile, lane_t* target) noexcept nogil:
    """Write a tile to a dense array of lanes, with 0 for invalid cells, if one loop can; tell whether it could."""
    cdef Hiding hiding = Hiding(cells, NULL, 0, 0, 0, 0, cells.has_nodata, cells.nodata, target)
    if not hides_as_it_reads(cells, box):
        return False
    walk(read_and_hide, &hiding, cells.stride, box, tile)
    return True


cdef double value_or_zero(const Cells* cells, const intp* position) noexcept nogil:
    """Return one cell, or 0 if it is invalid."""
    cdef lane_t[2 * LANES] value
    cdef Box one
    cdef int dim
    for dim in range(DIMS):
        one.start[dim], one.size[dim] = position[dim], 1
    store(value, splat(0))
    store(value + LANES, splat(0))
    read_valid_cells(cells, &one, value, value + LANES, 0, 1, 0, False)
    return value[0]
