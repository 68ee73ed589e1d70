# Tall overlapping windows, from prefixes and suffixes that run down columns.
#
# Unlike a running sum, every partial result lies inside each window that uses it, so no NaN spreads and no error
# builds up.

from fold.folder cimport Pass, Strip
from fold.rules cimport MAX, MIN, SUM, Max, Min, Rule, Scaling, Sum, combine, id_of, neutral, scaled
from fold.sources cimport IS_NATIVE, SELECTS, SUMS, load_source, source_t
from plan.axis cimport Axis
from plan.schedule cimport STRIP
from runtime.arrays cimport Array, intp
from runtime.sizes cimport floor_div
from simd.convert cimport is_lane_type, prefetch_vectors, read_lanes, store_some
from simd.vector cimport LANES, Vec, lane_t, load, load_once, splat, store


cdef inline Vec load_column(const source_t* source, const Pass* step, intp at, intp lanes) noexcept nogil:
    cdef lane_t[LANES] row
    cdef Array array
    if lanes == LANES or (is_lane_type(step.source.type) and at + LANES <= step.source.available):
        return load_source(source + at)
    array = Array(step.source.data, 0, step.source.itemsize, step.source.type, NULL)
    store(row, splat(0))
    read_lanes(&array, at, lanes, row)
    return load(row)


cdef inline void scan_cell(
    Rule* rule, const source_t* source, const Pass* step, const Strip* strip, intp at, Vec* total, intp lanes
) noexcept nogil:
    cdef int i
    for i in range(STRIP):
        total[i] = combine(rule, total[i], load_column(source, step, strip.source[i] + at, lanes))
    # The walk goes down columns, so the hardware does not fetch the next strip by itself.
    prefetch_vectors(source + strip.source[0] + at + 2 * STRIP * LANES, STRIP)


cdef inline void scan_strip(
    Rule* rule, const source_t* source, const Pass* step, const Axis* axis, int dim, Strip strip, intp lanes,
    intp stride,
) noexcept nogil:
    """Give each window as the fold of a suffix and a prefix that meet at a pivot (van Herk, Gil and Werman)."""
    cdef intp cells = step.source_box.size[dim], windows = step.target_box.size[dim], kernel = axis.kernel
    cdef intp origin = step.target_box.start[dim] * stride - axis.before - step.source_box.start[dim]
    cdef intp source_step = step.source.stride[dim], target_step = step.target.stride[dim]
    cdef intp first = 0, end, pivot, cell, window
    cdef Scaling scaling = step.scaling
    cdef lane_t* targets = <lane_t*>step.target.data
    cdef lane_t* target
    cdef Vec[STRIP] total
    cdef Vec[STRIP] joined
    cdef int i
    while first < windows:
        cell = pivot = min(max(origin + first * stride + kernel, 0), cells)
        end = min(max(floor_div(pivot - origin, stride) + 1, first + 1), windows)
        for i in range(STRIP):
            total[i] = splat(neutral(id_of(rule)))
        for window in range(end - 1, first - 1, -1):
            while cell > 0 and cell > origin + window * stride:
                cell -= 1
                scan_cell(rule, source, step, &strip, cell * source_step, total, lanes)
            for i in range(STRIP):
                store_some(targets + window * target_step + strip.target[i], total[i], lanes)
        cell = pivot
        for i in range(STRIP):
            total[i] = splat(neutral(id_of(rule)))
        for window in range(first, end):
            while cell < cells and cell < origin + window * stride + kernel:
                scan_cell(rule, source, step, &strip, cell * source_step, total, lanes)
                cell += 1
            target = targets + window * target_step
            # Columns may overlap, so all are read before any is written.
            for i in range(STRIP):
                joined[i] = combine(rule, load_once(target + strip.target[i]), total[i])
            for i in range(STRIP):
                store_some(target + strip.target[i], scaled(joined[i], scaling) if Rule is Sum else joined[i], lanes)
        first = end


cdef void scan_kernel(
    Rule* rule, const source_t* source, const Pass* step, const Axis* axis, int dim, const Strip* strip
) noexcept nogil:
    cdef Strip adjacent
    cdef bint is_adjacent = axis.stride == 1
    cdef int i
    for i in range(STRIP):
        adjacent.source[i], adjacent.target[i] = strip.source[0] + i * LANES, strip.target[0] + i * LANES
        is_adjacent = is_adjacent and adjacent.source[i] == strip.source[i] and adjacent.target[i] == strip.target[i]
    if IS_NATIVE:
        if strip.lanes < LANES:
            scan_strip(rule, source, step, axis, dim, strip[0], min(strip.lanes, LANES - 1), axis.stride)
            return
        if is_adjacent:
            scan_strip(rule, source, step, axis, dim, adjacent, LANES, 1)
            return
    scan_strip(rule, source, step, axis, dim, strip[0], LANES, axis.stride)


cdef void scan_lanes(const Pass* step, const Axis* axis, int dim, const Strip* strip) noexcept nogil:
    """Call the kernel for a rule. The build names this function after the source type: see dispatch.pxd."""
    cdef const source_t* source = <const source_t*>step.source.data
    if SELECTS:
        if step.rule == MAX:
            scan_kernel(<Max*>NULL, source, step, axis, dim, strip)
        elif step.rule == MIN:
            scan_kernel(<Min*>NULL, source, step, axis, dim, strip)
    if SUMS:
        if step.rule == SUM:
            scan_kernel(<Sum*>NULL, source, step, axis, dim, strip)
