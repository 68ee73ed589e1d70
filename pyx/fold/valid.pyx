# A first pass that reads cells where they lie and leaves out the invalid ones, row by row.

from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from fold.dispatch cimport run_hiding
from fold.folder cimport Pass
from fold.rules cimport RuleId
from fold.runs cimport PREFETCH_BYTES, ValidRows
from plan.axis cimport CHANNEL, DIMS, Axis, Span, clipped, whole_span
from plan.boxes cimport Box, count_tiles, offset_in, tile_at
from plan.schedule cimport MOST_HIDDEN_TAPS
from runtime.arrays cimport MOST_AXES, Strides, intp
from simd.vector cimport LANES, VECTOR_BYTES, lane_t, load, store_first
from tile.cells cimport Cells, Mask, read_mask
from tile.strided cimport locate_element

cdef enum:
    EXPANDED = 1024     # So many cells of a mask that is not rows of bytes are turned into bytes at a time.


cdef inline const uint8_t* mask_bytes(const Mask* mask, intp start, intp count) noexcept nogil:
    """Return part of a mask where it lies, or NULL if it is not bytes side by side."""
    cdef const Strides* strides = mask.array.strides
    cdef intp[MOST_AXES] at
    if not mask.array.itemsize == 1 == strides.step[0]:
        return NULL
    cdef const char* first = locate_element(&mask.array, start, at)
    return <const uint8_t*>first if at[0] + count <= strides.size[0] else NULL


cdef void expand_mask(const Mask* mask, intp start, intp count, uint8_t* target) noexcept nogil:
    cdef lane_t[EXPANDED + LANES] marks
    cdef intp i
    read_mask(mask, start, count, marks)
    for i in range(count):
        target[i] = marks[i] != 0


cdef void fold_short_row(const Cells* cells, RuleId rule, ValidRows rows, intp number, intp apart) noexcept nogil:
    """Fold a row of less than a vector from copies, since whole loads could leave the arrays."""
    cdef char[MOST_HIDDEN_TAPS * VECTOR_BYTES] source
    cdef uint8_t[MOST_HIDDEN_TAPS * LANES] valid
    cdef lane_t[2 * LANES] results
    cdef ValidRows whole = rows
    cdef intp tap, size = cells.array.itemsize
    memset(source, 0, rows.taps * VECTOR_BYTES)
    memset(valid, 0, rows.taps * LANES)
    for tap in range(rows.taps):
        memcpy(source + tap * LANES * size, rows.source + tap * rows.step * size, rows.length * size)
        if rows.masks != NULL:
            expand_mask(&cells.mask, number + tap * apart, rows.length, valid + tap * LANES)
            rows.masks[tap] = valid + tap * LANES
    whole.source, whole.step, whole.length, whole.ahead = &source[0], LANES, LANES, 0
    whole.target, whole.marks = &results[0], &results[LANES]
    run_hiding(rule, cells.array.type, &whole)
    store_first(rows.target, load(whole.target), rows.length)
    if rows.marks != NULL:
        store_first(rows.marks, load(whole.marks), rows.length)


cdef void fold_valid_row(const Cells* cells, RuleId rule, ValidRows* rows, intp number, intp apart) noexcept nogil:
    """Fold one row, whose first cell has this `number` and whose taps are numbered this far `apart`."""
    cdef uint8_t[MOST_HIDDEN_TAPS * (EXPANDED + LANES)] expanded
    cdef bint in_place = True
    cdef intp tap, left = rows.length
    if left < LANES:
        fold_short_row(cells, rule, rows[0], number, apart)
        return
    for tap in range(rows.taps if rows.masks != NULL else 0):
        rows.masks[tap] = mask_bytes(&cells.mask, number + tap * apart, left)
        in_place = in_place and rows.masks[tap] != NULL
    if in_place:
        run_hiding(rule, cells.array.type, rows)
        return
    cdef ValidRows part = rows[0]
    while left:
        part.length = left if left <= EXPANDED + LANES else EXPANDED
        for tap in range(rows.taps):
            part.masks[tap] = expanded + tap * (EXPANDED + LANES)
            expand_mask(&cells.mask, number + tap * apart, part.length, <uint8_t*>part.masks[tap])
        run_hiding(rule, cells.array.type, &part)
        part.source += part.length * cells.array.itemsize
        part.target += part.length
        part.marks += part.length * (part.marks != NULL)
        number, left = number + part.length, left - part.length


cdef void fold_valid_cells(const Cells* cells, const Pass* step, const Axis* axis, int dim) noexcept nogil:
    """Fold one axis. A second plane, if there is one, counts the valid cells, or for a maximum marks any."""
    cdef const uint8_t* masks[MOST_HIDDEN_TAPS]
    cdef const Box* box = &step.target_box
    cdef intp[DIMS] one
    cdef ValidRows rows
    cdef Box row
    cdef Span span
    cdef intp number, source_at, target_at
    cdef int other, inner = CHANNEL
    rows.length, rows.nodata, rows.masks = box.size[CHANNEL], cells.nodata, NULL
    if cells.mask.array.data != NULL:
        rows.masks = masks
    # A row runs through the axes inside `dim` for as long as both sides are dense.
    while inner > dim + 1 and (
        rows.length == step.source.stride[inner - 1] == step.target.stride[inner - 1] == cells.stride[inner - 1]
    ):
        inner -= 1
        rows.length *= box.size[inner]
    for other in range(DIMS):
        one[other] = box.size[other] if other >= inner else 1
    for number in range(count_tiles(box, one)):
        row = tile_at(box, one, number)
        span = clipped(
            whole_span(axis, row.start[dim]), step.source_box.start[dim],
            step.source_box.start[dim] + step.source_box.size[dim],
        )
        target_at = offset_in(step.target.stride, row.start) - offset_in(step.target.stride, box.start)
        row.start[dim] = span.first
        source_at = offset_in(step.source.stride, row.start) - offset_in(step.source.stride, step.source_box.start)
        rows.source, rows.taps = step.source.data + source_at * step.source.itemsize, span.count
        rows.step, rows.target = span.step * step.source.stride[dim], <lane_t*>step.target.data + target_at
        rows.marks = rows.target + step.target.plane if step.target.planes > 1 else NULL
        rows.ahead = PREFETCH_BYTES // step.source.itemsize if step.source.streams > 1 else 0
        fold_valid_row(cells, step.rule, &rows, offset_in(cells.stride, row.start), span.step * cells.stride[dim])
