# One pass folds some axes of a box: it cuts the box into runs and describes each to a kernel.

from libc.string cimport memcpy, memset

from fold.dispatch cimport run_fold, run_scan
from fold.folder cimport Folder, Pass, Strip
from fold.lines cimport Lines, fold_lines
from fold.rules cimport DIVIDE, SAMPLE, SUM, RuleId, gives_positions, has_second, unscaled
from fold.runs cimport (
    DENSE, EVEN, NEAR_END, PAIRS, PICK, PREFETCH_BYTES, QUADS, REDUCE, TABLED, TARGET_AHEAD_BYTES, Fold, Taps,
    one_row,
)
from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT, OUTER, SLIDING, WIDTH, Axis, Span, counted_cells
from plan.boxes cimport Box, volume
from plan.runs cimport Run, before_runs, next_run, whole_run
from plan.schedule cimport STRIP, windows_per_vector
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div, round_up
from simd.convert cimport lane_type
from simd.vector cimport (
    LANES, LANE_BITS, LANE_IS_FLOAT, VECTOR_BYTES, bits_t, lane_numbers, lane_t, load_bits, prepare_picks, splat,
    splat_bits,
)
from tile.views cimport Loop, View, loops_over, merge_loops

cdef enum:
    JOIN_COST = 4           # Combining the lanes of one vector costs as much as this many taps...
    SHARED_JOIN_COST = 2    # ... or this many, where a vector of windows is combined in one tree.
    REPEATED_BYTES = 4096   # A row of equal pixels is copied about so much at a time.
    FEW_ROWS = 4            # A loop over fewer rows than this is better made the outer one.


cdef inline bint reduces_faster(RuleId rule, intp taps, Run run) noexcept nogil:
    """Tell whether single-channel windows are folded faster one at a time, along the lanes."""
    cdef intp together = windows_per_vector(LANES, 1, run.source_step) if run.count > 1 else 1
    if rule == SAMPLE or (taps < LANES and has_second(rule)):
        return False
    if run.source_step in (2, 4) and taps in (run.source_step, 2 * run.source_step) and run.count >= LANES:
        if not has_second(rule):
            return False  # Joining neighbours is quicker still.
    # Many windows share the steps that combine the lanes.
    cdef bint side_by_side = run.count >= LANES and LANE_BITS >= 32 and not has_second(rule)
    return taps > together * (taps // LANES + (SHARED_JOIN_COST if side_by_side else JOIN_COST))


cdef void tabulate_picks(Fold* fold, intp lanes, Loop pixels) noexcept nogil:
    cdef bits_t[LANES] order
    cdef bits_t[LANES] kept
    cdef intp pixel, lane, count = windows_per_vector(LANES, lanes, max(pixels.source_step, pixels.target_step))
    memset(order, 0, sizeof(order))
    memset(kept, 0, sizeof(kept))
    for pixel in range(count):
        for lane in range(lanes):
            order[pixel * pixels.target_step + lane] = pixel * pixels.source_step + lane
            kept[pixel * pixels.target_step + lane] = -1
    fold.taps.picks = prepare_picks(load_bits(order), load_bits(kept))
    fold.permutes = count > 1 or pixels.target_step > lanes
    fold.source_advance, fold.target_advance = count * pixels.source_step, count * pixels.target_step


cdef inline bint choose_mode(Fold* fold, const Pass* step, Loop pixels, intp adjacent, bint is_flat) noexcept nogil:
    """Set the mode for rows of fold.length lanes; return whether the loop over `pixels` joined the lanes."""
    cdef intp lanes = fold.length
    # Groups of neighbours may overlap unless they are added, and then one cell may be left over.
    cdef bint joinable = adjacent >= pixels.source_step and not has_second(step.rule), may_overlap = step.rule != SUM
    fold.mode = DENSE if lanes >= LANES else PICK
    if fold.mode == DENSE:
        return False
    if pixels.count == 1 or not (pixels.target_step == lanes or step.sparse):
        fold.taps.picks, fold.permutes = prepare_picks(lane_numbers(), splat_bits(-1)), False
        fold.source_advance, fold.target_advance = 0, LANES
        return False
    fold.length += (pixels.count - 1) * pixels.target_step
    if pixels.target_step == 1 and fold.length >= LANES:
        if pixels.source_step == 2:
            fold.mode = PAIRS if joinable and (may_overlap or is_flat or adjacent % 2 == 0) else EVEN
            fold.taps.leads = fold.mode == PAIRS and adjacent % 2 and not may_overlap
        elif pixels.source_step == 4 and joinable and (may_overlap or adjacent % 4 == 0):
            fold.mode = QUADS
    if fold.mode == PICK:
        tabulate_picks(fold, lanes, pixels)
    return True


cdef inline bint choose_rows(Fold* fold, const Pass* step, Loop* loops) noexcept nogil:
    """Order the loops and set the room for whole stores; return whether rows of one vector were joined into one."""
    if loops[0].count < min(loops[1].count, FEW_ROWS) and fold.length <= LANES:
        loops[0], loops[1] = loops[1], loops[0]
    cdef Loop rows = loops[0]
    cdef intp before_last = (rows.count - 1) * rows.target_step
    fold.stored, fold.room, fold.room_step = LANES, fold.length, 0
    if rows.target_step == fold.length and not step.sparse:
        fold.room, fold.room_step = rows.count * fold.length, fold.length
    elif fold.length == step.target.stride[HEIGHT] - step.target.slack:
        fold.room += step.target.slack
    if not ((fold.mode == PICK or fold.mode == TABLED) and fold.length <= fold.target_advance and rows.count > 1):
        return False
    if not fold.room_step:
        fold.room = before_last + LANES if fold.room >= LANES else 0
    fold.source_advance, fold.target_advance, fold.segments.pitch = rows.source_step, rows.target_step, 0
    fold.stored, fold.length, fold.room_step = fold.length, before_last + fold.length, 0
    return True


cdef inline void choose_prefetches(Fold* fold, const Pass* step, bint shares_cells) noexcept nogil:
    cdef intp itemsize = step.source.itemsize, row_bytes = fold.rows.source_step * itemsize
    fold.prefetches, fold.shares_cells, fold.source_ahead = step.source.streams, shares_cells, PREFETCH_BYTES
    fold.target_ahead, fold.index_origin = step.target.destination, step.target.index_origin
    if fold.prefetches > 1 and fold.mode == DENSE and fold.length * itemsize < PREFETCH_BYTES and row_bytes:
        # The same tap of a later window, since a fixed distance could land on cells that are read already, or never.
        fold.source_ahead = round_up(PREFETCH_BYTES, row_bytes)
    if step.target.streams > max(step.source.streams, 1):
        fold.target_ahead = TARGET_AHEAD_BYTES // sizeof(lane_t)
        if fold.length < fold.target_ahead and fold.rows.count > 1:
            fold.target_ahead = round_up(fold.target_ahead, fold.rows.target_step)


cdef inline intp list_taps(Folder* folder, const Pass* step, const Run* runs, intp group) noexcept nogil:
    """List a run's taps in row-major order, one for each `group` of cells along the width."""
    cdef Span depth = runs[DEPTH].span, height = runs[HEIGHT].span, width = runs[WIDTH].span
    cdef const intp* stride = &step.source.stride[0]
    cdef intp d, h, w, row, code = 0, count = 0, apart = width.step * stride[WIDTH]
    cdef intp* offsets = folder.offsets
    cdef lane_t* codes = folder.codes if gives_positions(step.rule) else NULL
    if step.seeds:
        memcpy(offsets, step.seed_offsets, step.seeds * sizeof(intp))
        memcpy(folder.codes, step.seed_codes, step.seeds * sizeof(lane_t))
        return step.seeds
    for d in range(depth.count):
        for h in range(height.count):
            row = d * depth.step * stride[DEPTH] + h * height.step * stride[HEIGHT]
            if codes != NULL:
                code = (depth.skipped + d) * folder.code_steps[DEPTH] + (height.skipped + h) * folder.code_steps[HEIGHT]
            w = 0
            while w < width.count:
                offsets[count] = row + min(w, width.count - group) * apart
                if codes != NULL:
                    codes[count] = <lane_t>(code + (width.skipped + w) * folder.code_steps[WIDTH])
                count, w = count + 1, w + group
    return count


cdef void pick_safely(RuleId rule, const View* source, Fold* fold) noexcept nogil:
    """Run a PICK fold, whose loads may pass the cells that it needs; rows near the end of the array go slowly."""
    cdef intp row = (fold.length - 1) // fold.target_advance * fold.source_advance
    cdef intp sheet = (fold.rows.count - 1) * fold.rows.source_step + row, last = fold.sheets.count - 1
    fold.last_safe = fold.available - LANES - (fold.taps.offsets[fold.taps.count - 1] if fold.taps.count else 0)
    if last * fold.sheets.source_step + sheet <= fold.last_safe:
        run_fold(rule, source.type, fold)
        return
    cdef Fold part = fold[0]
    cdef Loop* loop = &part.sheets if last else &part.rows
    cdef intp count = loop.count, safe = count - 1
    while safe and (safe - 1) * loop.source_step + (sheet if last else row) > fold.last_safe:
        safe -= 1
    loop.count = safe
    run_fold(rule, source.type, &part)
    part.source += safe * loop.source_step * source.itemsize
    part.target += safe * loop.target_step
    part.available -= safe * loop.source_step
    part.last_safe -= safe * loop.source_step
    loop.count, part.mode = count - safe, NEAR_END
    run_fold(rule, source.type, &part)


cdef inline lane_t divisor_of(const Folder* folder, const Run* runs) noexcept nogil:
    cdef double cells = 1
    cdef int dim
    for dim in range(DEPTH, CHANNEL):
        cells *= max(1, counted_cells(&folder.axes[dim], runs[dim].target, folder.counts_padding))
    return <lane_t>cells


cdef void fold_runs(Folder* folder, const Pass* step, const Run* runs) noexcept nogil:
    """Fold the targets that one run on each spatial axis spans."""
    cdef Loop[CHANNEL] given
    cdef Loop[DIMS + 1] merged
    cdef Loop* loops = merged
    cdef Fold fold
    cdef const View* source = &step.source
    cdef const View* target = &step.target
    cdef intp source_at = 0, target_at = 0, start, i, j, group = 1
    cdef int dim, plane
    given[OUTER] = Loop(step.target_box.size[OUTER], source.stride[OUTER], target.stride[OUTER])
    for dim in range(DEPTH, CHANNEL):
        given[dim] = Loop(
            runs[dim].count, runs[dim].source_step * source.stride[dim], runs[dim].target_step * target.stride[dim]
        )
        source_at += (runs[dim].span.first - step.source_box.start[dim]) * source.stride[dim]
        target_at += (runs[dim].target - step.target_box.start[dim]) * target.stride[dim]

    fold.length, fold.taps.leads = step.target_box.size[CHANNEL], False
    fold.window = runs[WIDTH].span.count if runs[WIDTH].span.step * source.stride[WIDTH] == 1 else 0
    cdef bint reduces = reduces_faster(step.rule, fold.window, runs[WIDTH])
    merged[DIMS] = Loop(1, 0, 0)
    merge_loops(given, loops, &fold.length, not (reduces or step.tabled))
    if step.tabled:
        fold.mode, fold.segments = TABLED, folder.segments[0]
        fold.length *= step.target_box.size[WIDTH]
        fold.source_advance, fold.target_advance = 0, fold.segments.advance
    elif reduces:
        fold.mode, group = REDUCE, fold.window
    elif choose_mode(&fold, step, loops[0], fold.window, runs[DEPTH].span.count * runs[HEIGHT].span.count == 1):
        loops += 1
        group = 2 if fold.mode == PAIRS else 4 if fold.mode == QUADS else 1

    loops += choose_rows(&fold, step, loops)
    fold.rows, fold.sheets = loops[0], loops[1]
    fold.taps.count = list_taps(folder, step, runs, group) - fold.taps.leads
    source_at += fold.taps.leads
    fold.taps.offsets, fold.taps.codes = folder.offsets, folder.codes
    fold.taps.positions = source.plane if source.planes > 1 else 0
    choose_prefetches(&fold, step, folder.passes.overlaps)
    fold.array = source.data - source.behind * source.itemsize
    fold.scaling, fold.target_plane, fold.spare = step.scaling, target.plane, folder.spare
    if LANE_IS_FLOAT and folder.passes.divides:
        fold.scaling.kind, fold.scaling.factor = DIVIDE, splat(divisor_of(folder, runs))

    for plane in range(1 if has_second(step.rule) else source.planes):
        for i in range(loops[3].count):
            for j in range(loops[2].count):
                start = source_at + plane * source.plane + i * loops[3].source_step + j * loops[2].source_step
                fold.source = source.data + start * source.itemsize
                fold.target = <lane_t*>target.data + (
                    target_at + plane * target.plane + i * loops[3].target_step + j * loops[2].target_step
                )
                fold.available = source.available - start
                if fold.mode == PICK:
                    pick_safely(step.rule, source, &fold)
                else:
                    run_fold(step.rule, source.type, &fold)


cdef inline bint repeats_pixel(const Pass* step, const Run* runs) noexcept nogil:
    """Tell whether some runs are one long row of equal pixels."""
    cdef intp channels = step.target_box.size[CHANNEL]
    return (
        runs[WIDTH].source_step == 0 and runs[WIDTH].target_step == 1 and step.rule == SUM and step.source.planes == 1
        and step.target.stride[WIDTH] == channels > 1 and runs[DEPTH].count * runs[HEIGHT].count == 1
        and runs[WIDTH].count >= 2 * LANES and runs[WIDTH].count * channels * sizeof(lane_t) >= REPEATED_BYTES
    )


cdef void fold_repeated(Folder* folder, const Pass* step, const Run* runs) noexcept nogil:
    """Fold enough equal pixels to fill whole vectors, and copy ever more of the row to the rest of it."""
    cdef Run[CHANNEL] first
    cdef intp pixel = step.target_box.size[CHANNEL] * sizeof(lane_t), length = runs[WIDTH].count * pixel, done, part
    cdef char* row = step.target.data
    cdef int dim
    for dim in range(DEPTH, CHANNEL):
        first[dim] = runs[dim]
        row += (runs[dim].target - step.target_box.start[dim]) * step.target.stride[dim] * sizeof(lane_t)
    first[WIDTH].count = LANES if pixel % VECTOR_BYTES else 1
    fold_runs(folder, step, first)
    for _ in range(step.target_box.size[OUTER]):
        done = part = first[WIDTH].count * pixel
        while done < length:
            part = done if part < REPEATED_BYTES else part
            memcpy(row + done, row, min(part, length - done))
            done += part
        row += step.target.stride[OUTER] * sizeof(lane_t)


cdef void fold_axes(Folder* folder, const Pass* step, const Axis* axes, int dims, Run* runs, int dim) noexcept nogil:
    """Fold the axes in the bit set `dims`, from `dim` on, by every combination of their runs."""
    while dim < CHANNEL and not dims >> dim & 1:
        runs[dim] = whole_run(&step.target_box, dim)
        dim += 1
    if dim == WIDTH and step.tabled:
        runs[dim] = Run(0, 1, 1, 1, Span(step.source_box.start[dim], 1, 1, 0), 0)
        dim += 1
    if dim == CHANNEL:
        if repeats_pixel(step, runs):
            fold_repeated(folder, step, runs)
        else:
            fold_runs(folder, step, runs)
        return
    # The padded edges go last if the source comes from afar, since only the long run between them streams well.
    cdef bint defers = step.source.streams and axes[dim].kind == SLIDING and axes[dim].before > 0
    cdef int sweep
    for sweep in range(1 + defers):
        runs[dim] = before_runs()
        while next_run(&runs[dim], &axes[dim], &step.source_box, &step.target_box, dim):
            if (runs[dim].span.count or not step.cleared) and sweep == (defers and runs[dim].count == 1):
                fold_axes(folder, step, axes, dims, runs, dim + 1)


cdef void fold_flat(
    RuleId rule, const lane_t* source, lane_t* target, intp length, const Taps* taps, intp target_plane
) noexcept nogil:
    """Fold whole pairs of vectors of scratch; `target` may be the first tap."""
    cdef Lines lines
    if not has_second(rule):
        lines.source, lines.target, lines.rows = source, <char*>target, Loop(1, 0, 0)
        lines.length = round_up(length, 2 * LANES)
        lines.taps, lines.offsets, lines.scaling, lines.packs = taps.count, taps.offsets, unscaled(), False
        fold_lines(rule, &lines)
        return
    cdef Fold fold = one_row(source, target, round_up(length, LANES), taps.count, taps.offsets)
    fold.taps, fold.target_plane = taps[0], target_plane
    run_fold(rule, lane_type(), &fold)


cdef void scan_columns(const Pass* step, const Axis* axis, int dim, Strip* strip, int columns) noexcept nogil:
    cdef int i
    for i in range(columns, STRIP):
        strip.source[i], strip.target[i] = strip.source[0], strip.target[0]
    run_scan(step, axis, dim, strip)


cdef void scan_axis(const Pass* step, const Axis* axis, int dim) noexcept nogil:
    """Fold one outer spatial axis at a cost that does not depend on the window."""
    cdef Loop[DIMS] loops
    cdef Box across = step.target_box
    cdef Strip strip
    cdef intp length, row, rest, source_at, target_at, vector, at
    cdef int level, columns = 0, planes = 1 if has_second(step.rule) else step.source.planes
    across.size[dim] = 1
    cdef int levels = loops_over(&across, step.source.stride, step.target.stride, loops, &length)
    loops[levels] = Loop(planes, step.source.plane, step.target.plane)
    strip.lanes = min(length, <intp>LANES)
    for row in range(volume(&across) // length * planes):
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
