# Tall overlapping windows, from prefixes and suffixes that run down columns.
#
# Unlike a running sum, every partial result lies inside each window that uses it, so no NaN spreads and no error
# builds up.

from fold.folder cimport Pass, Strip
from fold.rules cimport (
    ARGMAX, ARGMIN, MAX, MIN, SUM, ArgMax, ArgMin, Max, Min, Plain, Rule, Scaling, Sum, combine, gives_positions,
    id_of, neutral, nowhere, scaled,
)
from fold.sources cimport IS_NATIVE, LOCATES, SELECTS, SUMS, load_source, source_t
from fold.taps cimport Pair, earliest
from plan.axis cimport Axis
from plan.schedule cimport MOST_TAPS, STRIP
from runtime.arrays cimport Array, intp
from runtime.sizes cimport floor_div
from simd.convert cimport is_lane_type, prefetch_vectors, read_lanes, store_some
from simd.vector cimport LANES, Vec, choose, lane_t, less, load, load_once, splat, store
from tile.views cimport View


cdef inline Vec load_cells(const View* view, intp at, intp lanes) noexcept nogil:
    """Load the cells of a short row one by one, where a whole vector could pass the end of the array."""
    cdef lane_t[LANES] row
    cdef Array array = Array(view.data, 0, view.itemsize, view.type, NULL)
    store(row, splat(0))
    read_lanes(&array, at, lanes, row)
    return load(row)


cdef inline Vec load_column(const source_t* source, const Pass* step, intp at, intp lanes) noexcept nogil:
    if lanes == LANES or (is_lane_type(step.source.type) and at + LANES <= step.source.available):
        return load_source(source + at)
    return load_cells(&step.source, at, lanes)


cdef inline Vec load_suffix(const View* target, const lane_t* cell, intp lanes) noexcept nogil:
    cdef intp at = cell - <lane_t*>target.data
    if lanes == LANES or at + LANES <= target.available:
        return load_once(cell)
    return load_cells(target, at, lanes)


cdef inline Pair join(Rule* rule, Pair a, Pair b) noexcept nogil:
    cdef Vec best = combine(rule, a.value, b.value)
    if not gives_positions(id_of(rule)):
        return Pair(best, a.second)
    return Pair(best, earliest(earliest(splat(nowhere()), a.second, a.value, best), b.second, b.value, best))


cdef inline void restart(Rule* rule, Pair* total) noexcept nogil:
    cdef int i
    for i in range(STRIP):
        total[i] = Pair(splat(neutral(id_of(rule))), splat(nowhere() if gives_positions(id_of(rule)) else 0))


cdef inline void scan_cell(
    Rule* rule, const source_t* source, const Pass* step, const Strip* strip, intp cell, intp at, Pair* total,
    intp lanes, bint is_long,
) noexcept nogil:
    """Take in one more row. A long sum keeps whole blocks of rows apart in `second`, so that it does not drift."""
    cdef Pair row = Pair(splat(0), splat(0))
    cdef int i
    for i in range(STRIP):
        row.value = load_column(source, step, strip.source[i] + at, lanes)
        if gives_positions(id_of(rule)):
            row.second = splat(<lane_t>(cell * step.code_step))
            if step.source.planes > 1:
                row.second = row.second + load_column(source, step, strip.source[i] + at + step.source.plane, lanes)
        total[i] = join(rule, total[i], row)
    if is_long and cell % (MOST_TAPS // 2) == 0:
        for i in range(STRIP):
            total[i] = Pair(splat(0), total[i].second + total[i].value)
    # The walk goes down columns, so the hardware does not fetch the next strip by itself.
    prefetch_vectors(source + strip.source[0] + at + 2 * STRIP * LANES, STRIP)


cdef inline void put(Rule* rule, lane_t* target, intp plane, Pair result, intp lanes) noexcept nogil:
    store_some(target, result.value, lanes)
    if gives_positions(id_of(rule)):
        store_some(target + plane, result.second, lanes)


cdef inline Pair settled(Pair total, bint is_long) noexcept nogil:
    return Pair(total.value + total.second, total.second) if is_long else total


cdef inline void scan_strip(
    Rule* rule, const source_t* source, const Pass* step, const Axis* axis, int dim, Strip strip, intp lanes,
    intp stride, bint is_long,
) noexcept nogil:
    """Give each window as the fold of a suffix and a prefix that meet at a pivot (van Herk, Gil and Werman)."""
    cdef intp cells = step.source_box.size[dim], windows = step.target_box.size[dim], kernel = axis.kernel
    cdef intp origin = step.target_box.start[dim] * stride - axis.before - step.source_box.start[dim]
    cdef intp source_step = step.source.stride[dim], target_step = step.target.stride[dim], plane = step.target.plane
    cdef intp first = 0, end, pivot, cell, window
    cdef bint locates = gives_positions(id_of(rule))
    cdef Scaling scaling = step.scaling
    cdef lane_t* targets = <lane_t*>step.target.data
    cdef lane_t* target
    cdef Pair[STRIP] total
    cdef Pair[STRIP] joined
    cdef Vec corner
    cdef int i
    while first < windows:
        cell = pivot = min(max(origin + first * stride + kernel, 0), cells)
        end = min(max(floor_div(pivot - origin, stride) + 1, first + 1), windows)
        restart(rule, total)
        for window in range(end - 1, first - 1, -1):
            while cell > 0 and cell > origin + window * stride:
                cell -= 1
                scan_cell(rule, source, step, &strip, cell, cell * source_step, total, lanes, is_long)
            for i in range(STRIP):
                put(rule, targets + window * target_step + strip.target[i], plane, settled(total[i], is_long), lanes)
        cell = pivot
        restart(rule, total)
        for window in range(first, end):
            while cell < cells and cell < origin + window * stride + kernel:
                scan_cell(rule, source, step, &strip, cell, cell * source_step, total, lanes, is_long)
                cell += 1
            target = targets + window * target_step
            corner = splat(<lane_t>((origin + window * stride) * step.code_step))
            # Columns may overlap, so all are read before any is written.
            for i in range(STRIP):
                joined[i].value = load_suffix(&step.target, target + strip.target[i], lanes)
                joined[i].second = load_once(target + strip.target[i] + plane) if locates else splat(0)
                joined[i] = join(rule, joined[i], settled(total[i], is_long))
            for i in range(STRIP):
                if Rule is Sum:
                    joined[i].value = scaled(joined[i].value, scaling)
                elif locates:
                    joined[i].second = choose(
                        less(joined[i].second, splat(nowhere())), joined[i].second - corner, splat(nowhere())
                    )
                put(rule, target + strip.target[i], plane, joined[i], lanes)
        first = end


cdef void scan_kernel(
    Rule* rule, const source_t* source, const Pass* step, const Axis* axis, int dim, const Strip* strip
) noexcept nogil:
    cdef Strip adjacent
    cdef bint is_long = Rule is Sum and axis.kernel > MOST_TAPS, is_adjacent = axis.stride == 1 and not is_long
    cdef int i
    for i in range(STRIP):
        adjacent.source[i], adjacent.target[i] = strip.source[0] + i * LANES, strip.target[0] + i * LANES
        is_adjacent = is_adjacent and adjacent.source[i] == strip.source[i] and adjacent.target[i] == strip.target[i]
    if IS_NATIVE:
        if strip.lanes < LANES:
            scan_strip(rule, source, step, axis, dim, strip[0], min(strip.lanes, LANES - 1), axis.stride, is_long)
            return
        if Rule in Plain and is_adjacent:
            scan_strip(rule, source, step, axis, dim, adjacent, LANES, 1, False)
            return
    scan_strip(rule, source, step, axis, dim, strip[0], LANES, axis.stride, is_long)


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
    if IS_NATIVE:
        if LOCATES:
            if step.rule == ARGMAX:
                scan_kernel(<ArgMax*>NULL, source, step, axis, dim, strip)
            elif step.rule == ARGMIN:
                scan_kernel(<ArgMin*>NULL, source, step, axis, dim, strip)
