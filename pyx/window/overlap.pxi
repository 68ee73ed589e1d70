# Large overlapping windows share partial results. Unlike a running sum, every partial result
# lies inside each window that uses it, so no NaN spreads and no error builds up.

cdef enum:
    DOUBLING_BLOCK = 8192   # bytes of rows doubled at a time, to stay in the first-level cache
    MOST_SEEDS = 10

# Columns that are scanned together along one axis.
cdef struct Strip:
    intp[STRIP] source
    intp[STRIP] target
    intp lanes


cdef inline Vec load_column(const Source* source, const Pass* step, intp at, intp lanes) noexcept nogil:
    cdef lane_t[LANES] row
    cdef Array array
    if lanes == LANES or (is_lane_type(step.source.type) and at + LANES <= step.source.available):
        return load_source(source + at)
    array = Array(step.source.data, 0, step.source.itemsize, step.source.type)
    store(row, splat(0))
    read_lanes(&array, at, lanes, row)
    return load(row)


cdef inline void store_column(lane_t* target, Vec value, intp lanes) noexcept nogil:
    if lanes == LANES:
        store(target, value)
    else:
        store_first(target, value, lanes)


cdef inline void scan_cell(
    Rule* rule, const Source* source, const Pass* step, const Strip* strip, intp at, Vec* total, intp lanes
) noexcept nogil:
    cdef int i
    for i in range(STRIP):
        total[i] = combine(rule, total[i], load_column(source, step, strip.source[i] + at, lanes))
    # The walk goes down columns, so the hardware does not fetch the next strip by itself.
    prefetch_vectors(source + strip.source[0] + at + 2 * STRIP * LANES, STRIP)


cdef inline void scan_strip(
    Rule* rule, const Source* source, const Pass* step, const Axis* axis, int dim, Strip strip, intp lanes, intp stride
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
                store_column(targets + window * target_step + strip.target[i], total[i], lanes)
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
                store_column(target + strip.target[i], scaled(joined[i], scaling) if Rule is Sum else joined[i], lanes)
        first = end


cdef void scan_kernel(
    Rule* rule, const Source* source, const Pass* step, const Axis* axis, int dim, const Strip* strip
) noexcept nogil:
    cdef Strip adjacent
    cdef bint is_adjacent = axis.stride == 1
    cdef int i
    for i in range(STRIP):
        adjacent.source[i], adjacent.target[i] = strip.source[0] + i * LANES, strip.target[0] + i * LANES
        is_adjacent = is_adjacent and adjacent.source[i] == strip.source[i] and adjacent.target[i] == strip.target[i]
    if Source is Native and strip.lanes < LANES:
        scan_strip(rule, source, step, axis, dim, strip[0], min(strip.lanes, LANES - 1), axis.stride)
    elif Source is Native and is_adjacent:
        scan_strip(rule, source, step, axis, dim, adjacent, LANES, 1)
    else:
        scan_strip(rule, source, step, axis, dim, strip[0], LANES, axis.stride)


cdef inline void scan_source(
    Rule* rule, const Pass* step, const Axis* axis, int dim, const Strip* strip
) noexcept nogil:
    cdef Type type = step.source.type
    if strip.lanes < LANES or not widens_on_load(type):
        scan_kernel(rule, <const Native*>step.source.data, step, axis, dim, strip)
    elif WIDENS_ALL:
        if type == UINT8:
            scan_kernel(rule, <const uint8_t*>step.source.data, step, axis, dim, strip)
        elif type == UINT16:
            scan_kernel(rule, <const uint16_t*>step.source.data, step, axis, dim, strip)
        elif type == INT16:
            scan_kernel(rule, <const int16_t*>step.source.data, step, axis, dim, strip)
        elif type == FLOAT16:
            scan_kernel(rule, <const Float16*>step.source.data, step, axis, dim, strip)
        else:
            scan_kernel(rule, <const BFloat16*>step.source.data, step, axis, dim, strip)
    elif WIDENS_BYTES:
        scan_kernel(rule, <const uint8_t*>step.source.data, step, axis, dim, strip)


cdef void scan_columns(const Pass* step, const Axis* axis, int dim, Strip* strip, int columns) noexcept nogil:
    cdef int i
    for i in range(columns, STRIP):
        strip.source[i], strip.target[i] = strip.source[0], strip.target[0]
    if step.rule == MAX:
        scan_source(<Max*>NULL, step, axis, dim, strip)
    elif step.rule == MIN:
        scan_source(<Min*>NULL, step, axis, dim, strip)
    elif SUMS:
        scan_source(<Sum*>NULL, step, axis, dim, strip)


cdef void scan_axis(const Pass* step, const Axis* axis, int dim) noexcept nogil:
    """Fold one outer spatial axis at a cost that does not depend on the window."""
    cdef Loop[DIMS] loops
    cdef Box across = step.target_box
    cdef Strip strip
    cdef intp length, row, rest, source_at, target_at, vector, at
    cdef int level, columns = 0
    across.size[dim] = 1
    cdef int levels = loops_over(&across, step.source.stride, step.target.stride, loops, &length)
    loops[levels] = Loop(step.source.planes, step.source.plane, step.target.plane)
    strip.lanes = min(length, <intp>LANES)
    for row in range(volume(&across) // length * step.source.planes):
        rest, source_at, target_at = row, 0, 0
        for level in range(levels + 1):
            source_at += rest % loops[level].count * loops[level].source_step
            target_at += rest % loops[level].count * loops[level].target_step
            rest //= loops[level].count
        for vector in range(ceil_div(length, LANES)):
            at = min(vector * LANES, length - strip.lanes)
            strip.source[columns], strip.target[columns] = source_at + at, target_at + at
            columns += 1
            if columns == STRIP:
                scan_columns(step, axis, dim, &strip, columns)
                columns = 0
    if columns:
        scan_columns(step, axis, dim, &strip, columns)


cdef intp parts_of(intp cells, bint exact) noexcept nogil:
    """Return into how many shorter windows to cut one; a sum needs cells left over to be added one by one."""
    cdef intp parts, best = 4
    if not exact:
        return 3 if cells <= 15 else 4 if cells <= 20 else 5
    for parts in range(3, 6):
        if cells % parts < cells % best:
            best = parts
    return best


cdef intp double_window(
    Worker* worker, RuleId rule, const lane_t* rows, intp length, intp cells, intp step, int level, intp* offsets
) noexcept nogil:
    """List few taps, relative to `rows`, that stand for `cells` cells `step` lanes apart; return their count.

    Most taps point at windows a third to a fifth as long, which are made here in the same way.
    """
    cdef intp[MOST_SEEDS] inner
    cdef bint exact = rule == SUM
    cdef intp tap, taps, parts = parts_of(cells, exact) if cells > 5 else 0, part = 0
    cdef lane_t* shorter = worker.doubling + level % 2 * worker.job.schedule.doubling_size
    if parts:
        part = cells // parts if exact else ceil_div(cells, parts)
        taps = double_window(worker, rule, rows, length, part, step, level + 1, inner)
        fold_flat(rule, rows, shorter, length - (part - 1) * step, inner, taps, 0)
    for tap in range(parts):
        offsets[tap] = shorter - rows + min(tap * part, cells - part) * step
    for tap in range(parts * part, cells):
        offsets[parts] = tap * step
        parts += 1
    return parts


cdef void double_block(Worker* worker, const Pass* whole, const Axis* axis, const Box* block, int plane) noexcept nogil:
    cdef intp[MOST_SEEDS] seeds
    cdef Run[CHANNEL] runs
    cdef Pass step = whole[0]
    cdef intp first = plane * step.source.plane
    cdef int dim
    step.target_box = block[0]
    step.target.data += plane * step.target.plane * sizeof(lane_t)
    for dim in range(WIDTH):
        runs[dim] = whole_run(block, dim)
        step.source_box.start[dim] = block.start[dim]
        first += (block.start[dim] - whole.target_box.start[dim]) * step.source.stride[dim]
        step.target.data += (block.start[dim] - whole.target_box.start[dim]) * step.target.stride[dim] * sizeof(lane_t)
    runs[WIDTH] = Run(
        block.start[WIDTH], block.size[WIDTH], 1, axis.stride, Span(step.source_box.start[WIDTH], 1, 1, 0), 0
    )
    step.source.data += first * sizeof(lane_t)
    step.source.planes, step.seed_offsets = 1, &seeds[0]
    step.seeds = double_window(
        worker, step.rule, <lane_t*>step.source.data,
        block.size[OUTER] * block.size[DEPTH] * block.size[HEIGHT] * step.source.stride[HEIGHT],
        axis.kernel, axis.dilation * step.source.stride[WIDTH], 0, seeds,
    )
    fold_runs(worker, &step, runs)


cdef void double_axis(Worker* worker, const Pass* step, const Axis* axis) noexcept nogil:
    """Fold the width of rows that have margins, a few rows at a time, at a cost that grows as log(window)."""
    cdef intp[DIMS] size
    cdef Box block
    cdef intp number, rows = max(1, DOUBLING_BLOCK // <intp>sizeof(lane_t) // step.source.stride[HEIGHT])
    cdef int dim, plane
    size[WIDTH], size[CHANNEL] = step.target_box.size[WIDTH], step.target_box.size[CHANNEL]
    for dim in range(HEIGHT, -1, -1):
        size[dim] = max(1, min(rows, step.target_box.size[dim]))
        rows //= step.target_box.size[dim]
    for number in range(count_tiles(&step.target_box, size)):
        block = tile_at(&step.target_box, size, number)
        for plane in range(step.source.planes):
            double_block(worker, step, axis, &block, plane)
