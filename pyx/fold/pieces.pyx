# The passes over one piece of a tile, in the order and the way that the plan gives.

from fold.areas cimport fold_areas
from fold.columns cimport fold_columns
from fold.dispatch cimport run_fold
from fold.doubling cimport double_axis
from fold.edges cimport fold_edges
from fold.filters cimport filter_planes
from fold.folder cimport Folder, Pass
from fold.passes cimport fold_axes, fold_flat, fold_runs, scan_axis
from fold.rules cimport (
    ARGMAX, ARGMIN, SAMPLE, SUM, RuleId, Scaling, has_second, merging_rule, neutral, nowhere, unscaled,
)
from fold.runs cimport Fold, Taps, one_row
from fold.turning cimport turn, turn_back
from fold.valid cimport fold_valid_cells
from plan.axis cimport ADAPTIVE, CHANNEL, DEPTH, DIMS, HEIGHT, OUTER, WIDTH, Axis, Span, padded_range
from plan.boxes cimport Box, volume
from plan.runs cimport Run, whole_run
from plan.schedule cimport (
    AREAS, COLUMNS, DOUBLING, EDGES, FILTER, SEGMENTS, TURNED, Passes, folded_width, has_margins,
)
from runtime.arrays cimport intp
from simd.convert cimport fill, is_lane_type
from simd.vector cimport LANES, LANE_BITS, LANE_IS_FLOAT, lane_t
from tile.cells cimport Cells, read_mask, view_of_cells
from tile.transfer cimport clear
from tile.views cimport View, scratch_view


cdef void fill_margins(const View* rows, const Box* box, intp before, intp length, RuleId rule) noexcept nogil:
    """Fill around the `length` lanes that start `before` lanes into each row; a gap is at least a vector."""
    cdef intp pitch = rows.stride[HEIGHT], count = box.size[OUTER] * box.size[DEPTH] * box.size[HEIGHT]
    cdef lane_t* gap
    cdef lane_t value
    cdef int plane
    for plane in range(rows.planes):
        value = nowhere() if plane and (rule == ARGMAX or rule == ARGMIN) else neutral(rule)
        gap = <lane_t*>rows.data + plane * rows.plane
        fill(gap, before, value)
        gap += before + length
        for _ in range(count):
            fill(gap, pitch - length, value)
            gap += pitch


cdef void run_pass(Folder* folder, Pass* step, int dims) noexcept nogil:
    cdef Axis[DIMS] axes
    cdef Run[CHANNEL] runs
    cdef int dim = DEPTH if dims >> DEPTH & 1 else HEIGHT if dims >> HEIGHT & 1 else WIDTH
    if volume(&step.target_box) == 0:
        return
    if folder.hidden != NULL and dims == folder.passes.dims[0]:
        fold_valid_cells(folder.hidden, step, &folder.axes[dim], dim)
    elif LANE_IS_FLOAT and folder.passes.way == AREAS and folder.axes[dim].kind == ADAPTIVE:
        fold_areas(step, &folder.axes[dim], dim)
    elif folder.passes.way == EDGES and not has_second(step.rule):
        fold_edges(folder, step)
    elif dims & folder.passes.scanned_dims:
        step.code_step = folder.code_steps[dim]
        scan_axis(step, &folder.axes[dim], dim)
    elif dims >> WIDTH and folder.passes.way == COLUMNS:
        fold_columns(folder, step)
    elif dims >> WIDTH and folder.passes.way == FILTER:
        filter_planes(folder, step)
    elif dims >> WIDTH and (folder.passes.way == DOUBLING or folder.passes.stuffs):
        axes[WIDTH] = folded_width(folder.axes, folder.passes)
        if folder.passes.way == DOUBLING:
            double_axis(folder, step, &axes[WIDTH])
        else:
            fold_axes(folder, step, axes, dims, runs, DEPTH)
    else:
        step.tabled = dims >> WIDTH and folder.passes.way == SEGMENTS and (
            step.target_box.size[WIDTH] == folder.axes[WIDTH].targets
            and step.source_box.size[WIDTH] * step.source_box.size[CHANNEL] == folder.segments.cells
            and step.source_box.size[CHANNEL] == folder.axes[CHANNEL].sources
        )
        step.cleared = dims & folder.passes.gapped_dims
        if step.cleared:
            clear(&step.target, &step.target_box)
        fold_axes(folder, step, folder.axes, dims, runs, DEPTH)


cdef inline Box with_margins(const Folder* folder, const Box* cells, const Box* target) noexcept nogil:
    cdef Axis axis = folded_width(folder.axes, folder.passes)
    cdef Span padded = padded_range(&axis, target.start[WIDTH], target.size[WIDTH])
    cdef Box box = cells[0]
    box.start[WIDTH], box.size[WIDTH] = padded.first, padded.count
    return box


cdef void stuff(Folder* folder, Pass* step, const Box* target, lane_t* work) noexcept nogil:
    """Replace the source of a step by rows that hold its cells `stride` apart, between zeros."""
    cdef Run[CHANNEL] runs
    cdef intp stride = folder.axes[WIDTH].stride
    cdef int dim, plane
    step.target_box = with_margins(folder, &step.source_box, target)
    step.target = scratch_view(work, &step.target_box, 0, folder.planes, folder.buffers.work_size)
    for plane in range(folder.planes):
        fill(work + plane * step.target.plane, volume(&step.target_box), 0)
    for dim in range(DEPTH, CHANNEL):
        runs[dim] = whole_run(&step.source_box, dim)
    runs[WIDTH].target, runs[WIDTH].target_step = runs[WIDTH].target * stride, stride
    if volume(&step.source_box):
        step.sparse = True
        fold_runs(folder, step, runs)
        step.sparse = False
    step.source, step.source_box = step.target, step.target_box


cdef void pass_to_scratch(
    Folder* folder, Pass* step, int dims, const Box* target, lane_t* work, bint margins, RuleId rule
) noexcept nogil:
    """Run a pass that is not the last, and make its result the source of the next."""
    cdef int dim
    step.target_box = step.source_box
    for dim in range(DEPTH, CHANNEL):
        if dims >> dim & 1:
            step.target_box.start[dim], step.target_box.size[dim] = target.start[dim], target.size[dim]
    cdef Box box = with_margins(folder, &step.target_box, target) if margins else step.target_box
    cdef intp length = step.target_box.size[WIDTH] * box.size[CHANNEL]
    cdef intp before = (step.target_box.start[WIDTH] - box.start[WIDTH]) * box.size[CHANNEL] if length else 0
    cdef View rows = scratch_view(
        work, &box, length + LANES if margins or length < LANES else 0,
        1 if rule == SAMPLE else folder.planes, folder.buffers.work_size,
    )
    step.target = rows
    step.target.data += before * sizeof(lane_t)
    step.target.slack = rows.stride[HEIGHT] - length
    run_pass(folder, step, dims)
    if margins:
        fill_margins(&rows, &box, before, length, rule)
    step.source, step.source_box = rows, box


cdef void fold_groups(Folder* folder, Pass* step) noexcept nogil:
    """Shorten one long window of narrow pixels to a single group of them, by folding whole groups as wide rows."""
    cdef intp group = folder.group
    cdef Run[CHANNEL] runs
    cdef int dim
    step.target_box = step.source_box
    step.target_box.size[WIDTH] = group
    step.target = scratch_view(folder.work[0], &step.target_box, 0, folder.planes, folder.buffers.work_size)
    for dim in range(DEPTH, CHANNEL):
        runs[dim] = whole_run(&step.target_box, dim)
    runs[WIDTH].span.count, runs[WIDTH].span.step = step.source_box.size[WIDTH] // group, group
    fold_runs(folder, step, runs)
    step.source, step.source_box = step.target, step.target_box


cdef inline bint is_ready_to_double(const Folder* folder, Pass* step, const Box* target) noexcept nogil:
    """Tell whether a piece is one row that needs no margins, and so no copy. If so, let it pass for scratch."""
    cdef const Box* box = &step.source_box
    cdef intp length = box.size[WIDTH] * box.size[CHANNEL]
    if folder.passes.way != DOUBLING or folder.passes.dims[0] or folder.passes.stuffs or has_second(step.rule):
        return False
    if volume(box) != length or with_margins(folder, box, target).size[WIDTH] != box.size[WIDTH]:
        return False
    if not is_lane_type(step.source.type) or step.source.stride[WIDTH] != box.size[CHANNEL]:
        return False
    if length + 2 * LANES > step.source.available:
        return False
    step.source = scratch_view(<lane_t*>step.source.data, box, 0, step.source.planes, step.source.plane)
    return True


cdef inline void fold_turned(
    Folder* folder, Pass* step, Scaling scaling, const View* result, const Box* target
) noexcept nogil:
    cdef const Passes* passes = folder.passes
    cdef int number, turned = 0
    for number in range(passes.count):
        if number == passes.before_turning:
            turn(&step.source, &step.source_box, folder.work[number % 2], folder.buffers.work_size)
            turned = 1
        if number == passes.count - 1:
            step.scaling = scaling
        pass_to_scratch(folder, step, passes.dims[number], target, folder.work[(number + turned) % 2], False, step.rule)
        step.rule = merging_rule(step.rule)
    turn_back(&step.source, result, target)


cdef void fold_piece(
    Folder* folder, RuleId rule, Scaling scaling, const View* cells, const Box* source, const View* result,
    const Box* target,
) noexcept nogil:
    """Fold the part of each target's window that lies in the source box."""
    cdef const Passes* passes = folder.passes
    cdef int number, last = passes.count - 1
    cdef Pass step
    step.source, step.source_box, step.scaling, step.sparse = cells[0], source[0], unscaled(), False
    step.seeds, step.tabled, step.cleared = 0, False, False
    step.rule = SUM if rule == SAMPLE else rule
    if folder.group and source.size[WIDTH] > folder.group:
        fold_groups(folder, &step)
    if passes.stuffs:
        stuff(folder, &step, target, folder.work[1])
    if LANE_BITS >= 32:
        if passes.way == TURNED:
            fold_turned(folder, &step, scaling, result, target)
            return
    for number in range(is_ready_to_double(folder, &step, target), last):
        pass_to_scratch(
            folder, &step, passes.dims[number], target, folder.work[number % 2],
            has_margins(passes) and not passes.stuffs and number == last - 1, rule,
        )
        step.rule = merging_rule(rule)
    if rule == SAMPLE:
        step.rule = SAMPLE
    step.target, step.target_box, step.scaling = result[0], target[0], scaling
    run_pass(folder, &step, passes.dims[last])


cdef intp fold_valid_pixels(
    Folder* folder, RuleId rule, const Cells* cells, const Box* source, lane_t* result
) noexcept nogil:
    """Fold part of one global window, with a tap for each pixel that the mask leaves; return how many those are."""
    cdef View pixels = view_of_cells(cells, source)
    cdef lane_t* valid = folder.codes
    cdef intp pixel, count = 0, first = source.start[OUTER] * folder.axes[WIDTH].sources + source.start[WIDTH]
    read_mask(&cells.mask, first, source.size[WIDTH], valid)
    for pixel in range(source.size[WIDTH]):
        folder.offsets[count] = pixel * pixels.stride[WIDTH]
        count += valid[pixel] != 0
    cdef Fold fold = one_row(pixels.data, result, source.size[CHANNEL], count, folder.offsets)
    fold.prefetches = pixels.streams > 0
    run_fold(rule, pixels.type, &fold)
    return count


cdef void merge_planes(
    RuleId rule, lane_t* result, const lane_t* later, intp count, int planes, intp plane
) noexcept nogil:
    cdef intp[2] offsets = [0, later - result]
    cdef lane_t[2] codes = [0, 0]
    cdef Taps taps
    cdef int number
    taps.count, taps.offsets, taps.codes, taps.positions = 2, &offsets[0], &codes[0], plane
    rule = merging_rule(rule)
    for number in range(1 if has_second(rule) else planes):
        fold_flat(rule, result + number * plane, result + number * plane, count, &taps, plane)
