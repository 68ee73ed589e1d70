# Choosing passes and tiles from the geometry. The thread count plays no part, so it cannot change any bit.

from libc.math cimport log2

cdef enum:
    MOST_TAPS = 128             # in one pass: keeps a float32 sum within 1e-5
    REDUCE_REACH = 4096 * LANES  # the same bound for windows folded along the lanes
    SOFT_BYTES = 32768          # a tile's largest buffer, so that it stays near the core
    HARD_BYTES = 524288         # ... unless overlapping windows would then be folded again and again
    SLICES = 8


cdef inline bint overlaps(const Axis* axis) noexcept nogil:
    return axis.kind == SLIDING and axis.targets > 1 and extent(axis) > axis.stride


cdef inline intp edge_windows(const Axis* axis) noexcept nogil:
    cdef intp beyond = widest_range(axis, axis.targets) - axis.before - axis.sources
    return min(axis.targets, ceil_div(max(axis.before, 0), axis.stride) + ceil_div(max(beyond, 0), axis.stride))


cdef double loads_per_tap(const Axis* axis, intp channels, bint plain) noexcept nogil:
    """Estimate what one tap costs for a row of targets."""
    cdef double flat = ceil_div(axis.targets * channels, LANES)
    cdef intp group = axis.stride if plain and axis.dilation == 1 and axis.kernel % axis.stride == 0 else 1
    if axis.kind == SLIDING and axis.stride == 1:
        return flat
    if channels >= LANES or axis.kind != SLIDING:
        return axis.targets * ceil_div(channels, LANES)
    if channels == 1 and axis.targets >= LANES and (axis.stride == 2 or axis.stride == 4 == group):
        return flat if group > 1 else 1.5 * flat
    return ceil_div(axis.targets, windows_per_vector(channels, axis.stride * channels))


cdef void choose_margins(Job* job) noexcept nogil:
    cdef Schedule* schedule = &job.schedule
    cdef intp channels = job.axes[CHANNEL].sources
    cdef bint plain = not has_second(job.rule), narrow = channels < LANES
    schedule.stuffs = narrow and phases(&job.axes[WIDTH]) > 1
    cdef Axis axis = last_axis(job)
    cdef double padded = widest_range(&axis, axis.targets)
    if axis.kind == SLIDING and extent(&axis) <= 4 * axis.sources + 64:
        schedule.doubles = plain and axis.kernel > 5 and axis.kernel > 2 * axis.stride and (
            most_taps(&axis) * loads_per_tap(&axis, channels, plain) > (
                2.5 * log2(axis.kernel) - 1
            ) * padded * channels / LANES
        )
        schedule.margins = schedule.doubles or (
            narrow and axis.kernel <= MOST_TAPS and extent(&axis) * channels * <intp>sizeof(lane_t) <= SOFT_BYTES
            and (schedule.stuffs or edge_windows(&axis) > 0)
        )
    schedule.stuffs = schedule.stuffs and schedule.margins


cdef inline bint widens(const Job* job) noexcept nogil:
    """Tell whether the width goes first, while the rows are still few."""
    return job.schedule.stuffs or (job.axes[WIDTH].targets > job.axes[WIDTH].sources and not job.schedule.margins)


cdef bint is_direct(const Job* job, int vertical, double vertical_taps) noexcept nogil:
    """Tell whether one pass over whole windows beats folding the rows of a window first."""
    cdef const Axis* axis = &job.axes[WIDTH]
    cdef intp channels = job.axes[CHANNEL].sources, taps = most_taps(axis)
    cdef double per_tap = loads_per_tap(axis, channels, not has_second(job.rule))
    # Loops over more than a few taps are not unrolled, and need whole strips of vectors to run well.
    cdef double direct = vertical_taps * taps * per_tap * (
        1.5 if vertical and vertical_taps * taps > 9 and channels < STRIP * LANES else 1
    )
    cdef double separate = (vertical_taps + 1.5) * ceil_div(axis.sources * channels, LANES) + taps * per_tap + 2
    if job.schedule.doubles or job.schedule.scanned_dims or (vertical and widens(job) and channels < LANES):
        return False
    if job.schedule.margins and not job.schedule.stuffs:
        direct += edge_windows(axis) * (vertical_taps * taps + 4)
    elif not vertical:
        return True
    if job.rule == SAMPLE:
        return direct <= vertical_taps * taps * per_tap + 2.5 * ceil_div(axis.sources * channels, LANES) + 2
    return vertical_taps * taps <= MOST_TAPS and direct <= separate


cdef bint suits_columns(const Job* job) noexcept nogil:
    cdef const Axis* height = &job.axes[HEIGHT]
    cdef const Axis* width = &job.axes[WIDTH]
    cdef intp channels = job.axes[CHANNEL].sources, size = width.kernel
    if has_second(job.rule) or not (overlaps(height) and overlaps(width)):
        return False
    if height.kernel != size or height.stride != width.stride or height.dilation != 1 or width.dilation != 1:
        return False
    if width.stride == 2:
        return size == 3 and channels == 1
    # Five long rows side by side no longer stay in the first-level cache.
    return width.stride == 1 and (
        size == 3 and channels <= 64 * LANES or size == 5 and width.sources * channels <= 64 * LANES
    )


cdef inline void add_pass(Schedule* schedule, int dims) noexcept nogil:
    schedule.pass_dims[schedule.passes] = dims
    schedule.passes += 1


cdef void choose_passes(Job* job) noexcept nogil:
    cdef Schedule* schedule = &job.schedule
    cdef const Axis* axis
    cdef double deep = most_taps(&job.axes[DEPTH]), tall = most_taps(&job.axes[HEIGHT])
    cdef int dim, vertical = 0, width = 0 if is_unpooled(&job.axes[WIDTH]) else 1 << WIDTH
    for dim in range(DEPTH, WIDTH):
        axis = &job.axes[dim]
        vertical |= (not is_unpooled(axis)) << dim
        if (
            not has_second(job.rule) and overlaps(axis) and axis.dilation == 1
            and most_taps(axis) >= 6 + 4 * axis.stride
        ):
            schedule.scanned_dims |= 1 << dim
    if suits_columns(job):
        schedule.columns = True
        schedule.scanned_dims &= 1 << DEPTH
        if vertical & 1 << DEPTH:
            add_pass(schedule, 1 << DEPTH)
        add_pass(schedule, 1 << HEIGHT | 1 << WIDTH)
        return
    choose_margins(job)
    if is_direct(job, vertical, deep * tall) or (job.rule == SAMPLE and not schedule.margins):
        schedule.margins = schedule.stuffs
        add_pass(schedule, vertical | width)
    elif job.rule == SAMPLE:
        add_pass(schedule, 0)
        add_pass(schedule, vertical | width)
    else:
        if widens(job):
            add_pass(schedule, width)
            width = 0
        if vertical == 1 << DEPTH | 1 << HEIGHT and (
            schedule.scanned_dims or job.axes[DEPTH].kind == ADAPTIVE
            or deep * tall > min(<double>MOST_TAPS, (deep + 1.5) * job.axes[HEIGHT].stride + tall)
        ):
            add_pass(schedule, 1 << DEPTH)
            vertical = 1 << HEIGHT
        if vertical or width:
            add_pass(schedule, vertical)
        if width:
            add_pass(schedule, width)


cdef inline bint is_global(const Job* job) noexcept nogil:
    cdef const Axis* width = &job.axes[WIDTH]
    return (
        width.kind == SLIDING and width.targets == 1 and width.kernel == width.sources and width.dilation == 1
        and width.before == 0
        and job.axes[DEPTH].sources * job.axes[HEIGHT].sources == 1 and is_unpooled(&job.axes[DEPTH])
        and is_unpooled(&job.axes[HEIGHT])
    )


cdef intp pixels_per_group(const Job* job) noexcept nogil:
    cdef intp channels = job.axes[CHANNEL].sources, group = min(LANES * max(1, 16 // channels), <intp>64)
    if has_second(job.rule) or job.schedule.skips or not is_global(job) or not 1 < channels <= 32 * LANES:
        return 0
    return group if job.axes[WIDTH].sources >= max(4 * group, <intp>MOST_TAPS * (channels >= LANES)) + 1 else 0


cdef void choose_reach(Job* job) noexcept nogil:
    cdef Schedule* schedule = &job.schedule
    cdef const Axis* axis
    cdef intp limit
    cdef int dim
    for dim in range(DIMS):
        axis = &job.axes[dim]
        limit = MOST_TAPS
        if dim == WIDTH and job.axes[CHANNEL].sources == 1 and axis.dilation == 1 and (
            axis.kind == ADAPTIVE or (axis.kind == SLIDING and (axis.targets == 1 or axis.stride >= LANES))
        ):
            limit = REDUCE_REACH
        if dim == WIDTH and schedule.group:
            limit = MOST_TAPS * schedule.group
        schedule.reach[dim] = axis.sources
        if most_taps(axis) > limit and can_split(job, dim) and not schedule.scanned_dims >> dim & 1:
            schedule.reach[dim] = limit * tap_step(axis)


cdef inline bint can_split(const Job* job, int dim) noexcept nogil:
    return job.rule != SAMPLE and not (
        dim == WIDTH and job.schedule.margins
    ) and not (dim > DEPTH and job.schedule.columns)


cdef inline intp held(const Job* job, int dim) noexcept nogil:
    """Bound the source cells along `dim` in one piece of a tile."""
    return min(widest_range(&job.axes[dim], job.schedule.tile[dim]), job.schedule.reach[dim])


cdef inline intp padded_size(double lanes) noexcept nogil:
    # Room for loops over whole vectors; the cap keeps an absurd request a MemoryError.
    return round_up(<intp>min(lanes, 1e15), LANES) + 2 * LANES if lanes else 0


cdef double size_scratch(Job* job) noexcept nogil:
    """Size the buffers for the current tile, and return a weight in bytes that the budgets limit."""
    cdef Schedule* schedule = &job.schedule
    cdef const intp* tile = schedule.tile
    cdef Axis axis = last_axis(job)
    cdef double sources = 1, targets = 1, work, depth = held(job, DEPTH), height = held(job, HEIGHT)
    cdef double pitch = LANES + <double>tile[CHANNEL] * (
        widest_range(&axis, tile[WIDTH]) if schedule.margins else held(job, WIDTH)
    )
    cdef int dim, number
    schedule.levels = 1 + (schedule.group > 0)
    for dim in range(DIMS):
        sources *= held(job, dim)
        targets *= tile[dim]
        schedule.levels += halvings(
            min(widest_range(&job.axes[dim], tile[dim]), job.axes[dim].sources), schedule.reach[dim]
        )
    work = tile[OUTER] * (depth * height * pitch * schedule.stuffs + schedule.group * tile[CHANNEL])
    for number in range(schedule.passes - 1):
        depth = tile[DEPTH] if schedule.pass_dims[number] >> DEPTH & 1 else depth
        height = tile[HEIGHT] if schedule.pass_dims[number] >> HEIGHT & 1 else height
        pitch = max(
            pitch, LANES + <double>tile[CHANNEL] * tile[WIDTH]
        ) if schedule.pass_dims[number] >> WIDTH else pitch
        work = max(work, tile[OUTER] * depth * height * pitch)
    cdef bint finishes = schedule.finishes or schedule.levels > 1
    schedule.staged_size = padded_size(sources * schedule.stages)
    schedule.work_size = padded_size(work + pitch * (schedule.margins and not schedule.stuffs))
    schedule.result_size = padded_size(targets * finishes)
    schedule.doubling_size = padded_size(max(pitch, DOUBLING_BLOCK // sizeof(lane_t)) * schedule.doubles)
    schedule.masks_size = round_up(tile[WIDTH] * tile[CHANNEL], LANES) * (axis.kernel + 1) * schedule.columns
    # Tiles that need no scratch are still cut, to make tasks for the threads.
    return sizeof(lane_t) * max(
        job.planes * max(work, sources * schedule.stages / 2, targets * finishes), sources / 8, targets / 4
    )


cdef inline int halvings(intp size, intp reach) noexcept nogil:
    cdef int count = 0
    while size > reach << count:
        count += 1
    return count


cdef bint shrink(Job* job, bint channels_first) noexcept nogil:
    """Halve one extent of the tile or of its pieces, and tell whether any could be."""
    cdef Schedule* schedule = &job.schedule
    cdef intp size, largest = 1
    cdef int dim, chosen = CHANNEL
    cdef bint in_scratch, splits, cuts_channels = schedule.tile[CHANNEL] >= 2 * LANES and not schedule.columns
    if not (channels_first and cuts_channels and schedule.tile[CHANNEL] * sizeof(lane_t) >= 512):
        for dim in range(DEPTH, CHANNEL):
            in_scratch = schedule.stages or not schedule.pass_dims[0] >> dim & 1
            size = held(job, dim) if in_scratch and can_split(job, dim) else schedule.tile[dim]
            if dim == WIDTH and schedule.doubles and 2 * size * last_axis(job).stride <= extent(&job.axes[dim]):
                continue
            if size > largest:
                largest, chosen = size, dim
    if chosen == CHANNEL:
        if not cuts_channels:
            return False
        schedule.tile[CHANNEL] = round_up(schedule.tile[CHANNEL] // 2, LANES)
        return True
    splits = largest > schedule.tile[chosen] and (
        schedule.tile[chosen] == 1 or largest > 2 * schedule.tile[chosen] * job.axes[chosen].stride
    )
    if splits:
        schedule.reach[chosen] = ceil_div(largest, 2)
    else:
        schedule.tile[chosen] = ceil_div(schedule.tile[chosen], 2)
    return True


cdef bint grow(Job* job, int dim) noexcept nogil:
    """Make the tile as long along `dim` as the soft budget allows, and tell whether it spans the axis."""
    cdef intp* size = &job.schedule.tile[dim]
    cdef intp targets = job.axes[dim].targets, fits = size[0], too_long = min(targets, 8 * SOFT_BYTES) + 1
    cdef intp reach = job.schedule.reach[dim]
    if reach < job.axes[dim].sources:
        return size[0] == targets
    size[0] = too_long - 1
    while fits + 1 + fits // 8 < too_long:
        if size_scratch(job) <= SOFT_BYTES:
            fits = size[0]
        else:
            too_long = size[0]
        size[0] = (fits + too_long) // 2
    size[0] = ceil_div(targets, ceil_div(targets, fits))
    return size[0] == targets


cdef void choose_tile(Job* job) noexcept nogil:
    cdef Schedule* schedule = &job.schedule
    cdef const Axis* axis
    cdef bint wasteful = False
    cdef intp wanted
    cdef int dim
    for dim in range(CHANNEL):
        axis = &job.axes[dim]
        wanted = 1
        # Cells that two tiles share are staged or folded in both, so tiles should dwarf what they share.
        if overlaps(axis) and schedule.reach[dim] == axis.sources:
            if schedule.scanned_dims >> dim & 1:
                wanted = axis.kernel // axis.stride + 1
            if schedule.stages or not schedule.pass_dims[0] >> dim & 1:
                wanted = max(wanted, 8 * (extent(axis) - axis.stride) // axis.stride)
            if schedule.columns and dim == HEIGHT:
                wanted = band_height(axis, job.axes[WIDTH].sources * job.axes[CHANNEL].sources)
            elif schedule.columns and dim == WIDTH:
                wanted = max(
                    wanted, 8 * (extent(axis) - axis.stride),
                    SOFT_BYTES // 2 // <intp>sizeof(lane_t) // job.axes[CHANNEL].sources
                )
        elif axis.kind == SPREADING and (schedule.stages or not schedule.pass_dims[0] >> dim & 1):
            wanted = axis.stride * (
                1 + 4 * (extent(axis) > axis.stride) * extent(axis) // axis.stride
            ) if axis.stride <= MOST_PHASES else 1
        if dim == WIDTH and schedule.scanned_dims:
            wanted = max(wanted, 128 * LANES // job.axes[CHANNEL].sources)
        schedule.tile[dim] = ceil_div(axis.targets, max(1, axis.targets // wanted))
        wasteful = wasteful or wanted > 1
    wanted = job.axes[CHANNEL].targets
    schedule.tile[CHANNEL] = min(
        wanted, round_up(ceil_div(wanted, ceil_div(wanted * <intp>sizeof(lane_t), SOFT_BYTES)), LANES)
    )
    cdef double limit = HARD_BYTES // (4 if schedule.stages else 1) if wasteful else 2 * SOFT_BYTES
    while scratch_weight(job) > limit and shrink(job, wasteful):
        pass
    if schedule.tile[CHANNEL] == wanted:
        for dim in range(WIDTH, -1, -1):
            if not grow(job, dim) and dim != WIDTH:
                break
    size_scratch(job)
    schedule.finishes = schedule.finishes or schedule.levels > 1


cdef inline double scratch_weight(Job* job) noexcept nogil:
    cdef const Schedule* schedule = &job.schedule
    size_scratch(job)
    return <double>sizeof(lane_t) * job.planes * max(
        schedule.work_size * (2 if schedule.passes > 2 or schedule.stuffs else 1), schedule.staged_size // 2,
        schedule.result_size * (2 + schedule.levels // 2),
    )


cdef void estimate_work(Job* job) noexcept nogil:
    cdef Schedule* schedule = &job.schedule
    cdef Axis axis
    cdef Box everything = all_targets(job.axes)
    cdef double sources = 1, taps = 0, product
    cdef int dim, number
    schedule.most_taps = MOST_SEEDS
    for number in range(schedule.passes):
        product = 1
        for dim in range(DEPTH, CHANNEL):
            axis = last_axis(job) if dim == WIDTH else job.axes[dim]
            if schedule.pass_dims[number] >> dim & 1:
                if dim == WIDTH and schedule.margins:
                    product *= MOST_SEEDS if schedule.doubles else axis.kernel
                else:
                    product *= most_taps(&axis) if job.rule == SAMPLE else min(most_taps(&axis), <intp>MOST_TAPS)
        schedule.most_taps = max(schedule.most_taps, <intp>product)
        taps += product
    for dim in range(DIMS):
        sources *= min(<double>job.axes[dim].sources, <double>job.axes[dim].targets * most_taps(&job.axes[dim]))
    schedule.work = (sources * (1 + 3 * schedule.stages) + volume(&everything) * (2 + taps * job.planes / 2)) / LANES
    schedule.tiles = count_tiles(&everything, schedule.tile)
    schedule.slices = 1
    if schedule.levels > 1 and schedule.tiles < SLICES and schedule.work > 2e4 * schedule.tiles:
        schedule.slices = SLICES


cdef bint can_skip(const Job* job, Type source) noexcept nogil:
    return (
        not job.backward and job.formula == PLAIN and not has_second(job.rule) and not (job.averages and job.divisor)
        and (is_lane_type(source) or widens_on_load(source)) and LANES <= job.axes[CHANNEL].sources <= SOFT_BYTES
        and is_global(job)
    )


cdef void make_schedule(Job* job, Type source, Type target) noexcept nogil:
    cdef Schedule* schedule = &job.schedule
    cdef Worker measured
    cdef bint own_divisors = job.averages and job.divisor == 0
    cdef bint loads = is_lane_type(source) or (widens_on_load(source) and not has_second(job.rule))
    if schedule.skips:
        schedule.stages = False
    elif job.backward:
        schedule.stages = not loads or job.formula != PLAIN or own_divisors or divides_first(job)
    else:
        schedule.stages = not loads or job.masked or job.formula == LP or job.formula == WIDE_MEAN
    schedule.finishes = (
        not is_lane_type(target) or job.formula != PLAIN or job.planes > 1 or schedule.skips
        or (job.masked if job.backward else own_divisors)
    )
    choose_passes(job)
    if schedule.columns and schedule.passes == 1 and not is_lane_type(source):
        schedule.stages = True
    schedule.group = pixels_per_group(job)
    choose_reach(job)
    choose_tile(job)
    if schedule.skips:
        schedule.tile[OUTER], schedule.tile[CHANNEL] = 1, job.axes[CHANNEL].targets
        size_scratch(job)
    estimate_work(job)
    schedule.scratch_bytes = lay_out(&measured, job, NULL)
