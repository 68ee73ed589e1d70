# A task is a tile of the result: stage its footprint, fold it pass by pass, finish it.


cdef inline Axis stuffed_axis(const Axis* axis) noexcept nogil:
    """Return the stride-1 axis that spreads gradients which already lie `stride` cells apart."""
    cdef intp before = extent(axis) - 1 - axis.before
    return Axis(SLIDING, axis.sources * axis.stride, axis.targets, axis.kernel, 1, axis.dilation, before, 0)


cdef inline Axis last_axis(const Job* job) noexcept nogil:
    return stuffed_axis(&job.axes[WIDTH]) if job.schedule.stuffs else job.axes[WIDTH]


cdef inline RuleId merging_rule(RuleId rule) noexcept nogil:
    return SUM if rule == MOMENTS or rule == SAMPLE else rule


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


cdef void clear(const View* view, const Box* box) noexcept nogil:
    cdef lane_t* lanes
    cdef int plane
    for plane in range(view.planes):
        lanes = <lane_t*>view.data + plane * view.plane
        walk_from(clear_stretch, lanes, 0, view.stride, box, lanes)


cdef void run_pass(Worker* worker, Pass* step, int dims) noexcept nogil:
    cdef const Job* job = worker.job
    cdef Axis[DIMS] axes
    cdef Run[CHANNEL] runs
    cdef int dim = DEPTH if dims >> DEPTH & 1 else HEIGHT
    if volume(&step.target_box) == 0:
        return
    if dims & job.schedule.scanned_dims:
        scan_axis(step, &job.axes[dim], dim)
    elif dims >> WIDTH and job.schedule.columns:
        fold_columns(worker, step)
    elif dims >> WIDTH and (job.schedule.doubles or job.schedule.stuffs):
        axes[WIDTH] = last_axis(job)
        if job.schedule.doubles:
            double_axis(worker, step, &axes[WIDTH])
        else:
            fold_axes(worker, step, axes, dims, runs, DEPTH)
    else:
        step.tabled = dims >> WIDTH and job.schedule.tabled and (
            step.target_box.size[WIDTH] == job.axes[WIDTH].targets
            and step.source_box.size[WIDTH] * step.source_box.size[CHANNEL] == job.segments.cells
            and step.source_box.size[CHANNEL] == job.axes[CHANNEL].sources
        )
        step.cleared = dims & job.schedule.gapped_dims
        if step.cleared:
            clear(&step.target, &step.target_box)
        fold_axes(worker, step, job.axes, dims, runs, DEPTH)


cdef inline Box with_margins(const Job* job, const Box* cells, const Box* target) noexcept nogil:
    cdef Axis axis = last_axis(job)
    cdef Span padded = padded_range(&axis, target.start[WIDTH], target.size[WIDTH])
    cdef Box box = cells[0]
    box.start[WIDTH], box.size[WIDTH] = padded.first, padded.count
    return box


cdef void stuff(Worker* worker, Pass* step, const Box* target, lane_t* work) noexcept nogil:
    """Replace the source of a step by rows that hold its cells `stride` apart, between zeros."""
    cdef const Job* job = worker.job
    cdef Run[CHANNEL] runs
    cdef intp stride = job.axes[WIDTH].stride
    cdef int dim, plane
    step.target_box = with_margins(job, &step.source_box, target)
    step.target = scratch_view(work, &step.target_box, 0, job.planes, job.schedule.work_size)
    for plane in range(job.planes):
        fill(work + plane * step.target.plane, volume(&step.target_box), 0)
    for dim in range(DEPTH, CHANNEL):
        runs[dim] = whole_run(&step.source_box, dim)
    runs[WIDTH].target, runs[WIDTH].target_step = runs[WIDTH].target * stride, stride
    if volume(&step.source_box):
        step.sparse = True
        fold_runs(worker, step, runs)
        step.sparse = False
    step.source, step.source_box = step.target, step.target_box


cdef void pass_to_scratch(
    Worker* worker, Pass* step, int dims, const Box* target, lane_t* work, bint margins
) noexcept nogil:
    """Run a pass that is not the last, and make its result the source of the next."""
    cdef const Job* job = worker.job
    cdef int dim
    step.target_box = step.source_box
    for dim in range(DEPTH, CHANNEL):
        if dims >> dim & 1:
            step.target_box.start[dim], step.target_box.size[dim] = target.start[dim], target.size[dim]
    cdef Box box = with_margins(job, &step.target_box, target) if margins else step.target_box
    cdef intp length = step.target_box.size[WIDTH] * box.size[CHANNEL]
    cdef intp before = (step.target_box.start[WIDTH] - box.start[WIDTH]) * box.size[CHANNEL] if length else 0
    cdef View rows = scratch_view(
        work, &box, length + LANES if margins or length < LANES else 0,
        1 if job.rule == SAMPLE else job.planes, job.schedule.work_size,
    )
    step.target = rows
    step.target.data += before * sizeof(lane_t)
    step.target.slack = rows.stride[HEIGHT] - length
    run_pass(worker, step, dims)
    if margins:
        fill_margins(&rows, &box, before, length, job.rule)
    step.source, step.source_box = rows, box


cdef void pool_valid_pixels(Worker* worker, const Box* source, const View* result) noexcept nogil:
    """Fold part of one global window, with a tap for each pixel that the mask leaves; the others are never read."""
    cdef const Job* job = worker.job
    cdef View cells = array_view(&job.source, job.source_stride, source)
    cdef lane_t* valid = worker.codes
    cdef Fold fold
    cdef lane_t mark
    cdef intp pixel, count = 0
    read_mask(job.mask, source.start[OUTER] * job.axes[WIDTH].sources + source.start[WIDTH], source.size[WIDTH], valid)
    for pixel in range(source.size[WIDTH]):
        worker.offsets[count] = pixel * cells.stride[WIDTH]
        count += valid[pixel] != 0
    fold.source, fold.target, fold.length = cells.data, <lane_t*>result.data, source.size[CHANNEL]
    fold.rows = fold.sheets = Loop(1, 0, 0)
    fold.mode, fold.scaling, fold.prefetches, fold.target_ahead = DENSE, unscaled(), 0, 0
    fold.taps.count, fold.taps.offsets = count, worker.offsets
    run_fold(job.rule, cells.type, &fold)
    if job.counts:
        mark = <lane_t>count if job.rule == SUM else <lane_t>1 if count else neutral(job.rule)
        fill(fold.target + result.plane, fold.length, mark)


cdef void fold_groups(Worker* worker, Pass* step) noexcept nogil:
    """Shorten one long window of narrow pixels to a single group of them, by folding whole groups as wide rows."""
    cdef intp group = worker.job.schedule.group
    cdef Run[CHANNEL] runs
    cdef int dim
    step.target_box = step.source_box
    step.target_box.size[WIDTH] = group
    step.target = scratch_view(worker.work[0], &step.target_box, 0, worker.job.planes, worker.job.schedule.work_size)
    for dim in range(DEPTH, CHANNEL):
        runs[dim] = whole_run(&step.target_box, dim)
    runs[WIDTH].span.count, runs[WIDTH].span.step = step.source_box.size[WIDTH] // group, group
    fold_runs(worker, step, runs)
    step.source, step.source_box = step.target, step.target_box


cdef void pool_piece(Worker* worker, const Box* source, const Box* target, const View* result) noexcept nogil:
    """Fold the part of each target's window that lies in the source box."""
    cdef const Job* job = worker.job
    cdef const Schedule* schedule = &job.schedule
    cdef int number, last = schedule.passes - 1
    cdef Pass step
    if schedule.skips:
        pool_valid_pixels(worker, source, result)
        return
    step.source = stage(worker, source) if schedule.stages else array_view(&job.source, job.source_stride, source)
    step.source_box, step.scaling, step.sparse = source[0], unscaled(), False
    step.seeds, step.tabled, step.cleared = 0, False, False
    step.rule = SUM if job.rule == SAMPLE else job.rule
    if schedule.group and source.size[WIDTH] > schedule.group:
        fold_groups(worker, &step)
    if schedule.stuffs:
        stuff(worker, &step, target, worker.work[1])
    for number in range(last):
        pass_to_scratch(
            worker, &step, schedule.pass_dims[number], target, worker.work[number % 2],
            schedule.margins and not schedule.stuffs and number == last - 1,
        )
        step.rule = merging_rule(job.rule)
    if job.rule == SAMPLE:
        step.rule = SAMPLE
    if scales_in_pass(job):
        step.scaling = worker.scaling
    step.target, step.target_box = result[0], target[0]
    run_pass(worker, &step, schedule.pass_dims[last])


cdef void merge_results(const Job* job, lane_t* result, const lane_t* other, intp count) noexcept nogil:
    cdef intp[2] offsets = [0, other - result]
    cdef intp plane = job.schedule.result_size
    cdef RuleId rule = merging_rule(job.rule)
    cdef int number
    for number in range(1 if has_second(rule) else job.planes):
        fold_flat(rule, result + number * plane, result + number * plane, count, offsets, 2, plane)


cdef inline int dim_to_split(const Job* job, const Box* source) noexcept nogil:
    cdef int dim = DEPTH
    while dim < CHANNEL and source.size[dim] <= job.schedule.reach[dim]:
        dim += 1
    return dim


cdef inline void aim_at_outputs(const Job* job, const Box* target, View* tile) noexcept nogil:
    """Let the fold fetch the lines that its values and indices will go to, while it has other work to do."""
    cdef intp start = offset_in(job.target_stride, target.start)
    if job.indices.data != NULL and is_lane_type(job.target.type) and job.indices.size * 8 > OWN_CACHE_BYTES:
        tile.destination = (<intp>job.target.data - <intp>tile.data) // <intp>sizeof(lane_t) + start
        tile.index_origin = <size_t>(<int64_t*>job.indices.data + start) - index_place(<lane_t*>tile.data)


cdef void pool_pieces(Worker* worker, const Box* source, const Box* target, lane_t* result) noexcept nogil:
    """Halve a footprint until it is within reach. This bounds scratch, and makes long sums pairwise."""
    cdef const Job* job = worker.job
    cdef Box first = source[0], second = source[0]
    cdef View dense
    cdef int dim = dim_to_split(job, source)
    cdef intp group = job.schedule.group
    if dim < CHANNEL:
        first.size[dim] = ceil_div(source.size[dim], 2 * job.schedule.reach[dim]) * job.schedule.reach[dim]
    elif group and source.size[WIDTH] > group and source.size[WIDTH] % group:
        dim, first.size[WIDTH] = WIDTH, source.size[WIDTH] // group * group
    else:
        dense = scratch_view(result, target, 0, job.planes, job.schedule.result_size)
        aim_at_outputs(job, target, &dense)
        pool_piece(worker, source, target, &dense)
        return
    second.start[dim] += first.size[dim]
    second.size[dim] -= first.size[dim]
    pool_pieces(worker, &first, target, result)
    if interrupted():
        return
    pool_pieces(worker, &second, target, result + level_size(job))
    merge_results(job, result, result + level_size(job), volume(target))


cdef void pool_region(Worker* worker, const Box* region, intp first, intp last) noexcept nogil:
    cdef const Job* job = worker.job
    cdef Box source, target
    cdef View result
    cdef intp number
    for number in range(first, last):
        if number > first and interrupted():
            return
        target = tile_at(region, job.schedule.tile, number)
        source = footprint(job.axes, &target)
        if job.schedule.finishes:
            if LANE_IS_FLOAT and job.rule == SAMPLE:
                draw_tile(job, &target, worker.result + 2 * job.schedule.result_size)
            pool_pieces(worker, &source, &target, worker.result)
            finish(worker, &target, worker.result)
        else:
            result = array_view(&job.target, job.target_stride, &target)
            pool_piece(worker, &source, &target, &result)


cdef void pool_tiles(void* given, intp first, intp last, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>given
    cdef Box everything = all_targets(job.axes)
    cdef Worker worker, forward_worker
    cdef Job forward
    scratch += lay_out(&worker, job, scratch)
    if job.forward != NULL:
        forward, worker.forward = job.forward[0], &forward_worker
        lay_out(worker.forward, &forward, scratch)
    pool_region(&worker, &everything, first, last)


cdef void pool_slices(void* given, intp first, intp last, char* scratch) noexcept nogil:
    """Fold slices of the windows of a few tiles, so that a single huge window can use every thread."""
    cdef Job* job = <Job*>given
    cdef Box source, target, everything = all_targets(job.axes)
    cdef Worker worker
    cdef intp number, part, cells, slices = job.schedule.slices
    cdef int dim
    lay_out(&worker, job, scratch)
    for number in range(first, last):
        target = tile_at(&everything, job.schedule.tile, number // slices)
        source = footprint(job.axes, &target)
        dim = min(dim_to_split(job, &source), <int>WIDTH)
        part, cells = number % slices, source.size[dim]
        source.size[dim] = cells * (part + 1) // slices - cells * part // slices
        source.start[dim] += cells * part // slices
        pool_pieces(&worker, &source, &target, worker.result)
        memcpy(job.partials + number * level_size(job), worker.result, level_size(job) * sizeof(lane_t))


cdef void merge_slices(void* given, intp first, intp last, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>given
    cdef Box target, everything = all_targets(job.axes)
    cdef Worker worker
    cdef lane_t* result
    cdef intp number, part
    lay_out(&worker, job, scratch)
    for number in range(first, last):
        target = tile_at(&everything, job.schedule.tile, number)
        result = job.partials + number * job.schedule.slices * level_size(job)
        for part in range(1, job.schedule.slices):
            merge_results(job, result, result + part * level_size(job), volume(&target))
        finish(&worker, &target, result)
