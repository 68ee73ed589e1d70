# Choosing the passes from the geometry. The thread count plays no part, so it cannot change any bit.

from libc.math cimport log2

cdef enum:
    MOST_TAPS = 128             # in one pass: keeps a float32 sum within 1e-5
    REDUCE_REACH = 4096 * LANES  # the same bound for windows folded along the lanes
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
    cdef double plain_cost = most_taps(&axis) * loads_per_tap(&axis, channels, plain)
    cdef double doubling_cost = (2.5 * log2(axis.kernel) - 1) * widest_range(&axis, axis.targets) * channels / LANES
    if axis.kind == SLIDING and extent(&axis) <= 4 * axis.sources + 64:
        schedule.doubles = plain and axis.kernel > max(5, 2 * axis.stride) and doubling_cost < plain_cost
        schedule.margins = schedule.doubles or (
            narrow and axis.kernel <= MOST_TAPS and extent(&axis) * channels * <intp>sizeof(lane_t) <= SOFT_BYTES
            and (schedule.stuffs or edge_windows(&axis) > 0)
        )
    schedule.stuffs = schedule.stuffs and schedule.margins


cdef inline bint widens(const Job* job) noexcept nogil:
    """Tell whether the width goes first, while the rows are still few."""
    return job.schedule.stuffs or (job.axes[WIDTH].targets > job.axes[WIDTH].sources and not job.schedule.margins)


cdef inline double rows_reached(const Job* job) noexcept nogil:
    cdef const Axis* axes = &job.axes[0]
    return <double>axes[DEPTH].targets * axes[HEIGHT].targets / (axes[DEPTH].sources * axes[HEIGHT].sources)


cdef bint is_direct(const Job* job, int vertical, double vertical_taps) noexcept nogil:
    """Tell whether one pass over whole windows beats folding the rows of a window first."""
    cdef const Axis* axis = &job.axes[WIDTH]
    cdef intp channels = job.axes[CHANNEL].sources, taps = most_taps(axis)
    cdef double per_tap = loads_per_tap(axis, channels, not has_second(job.rule))
    cdef double direct = vertical_taps * taps * per_tap
    cdef double separate = (vertical_taps + 1.5) * ceil_div(axis.sources * channels, LANES) + taps * per_tap + 2
    if job.schedule.tabled and not job.schedule.scanned_dims:
        if widens(job):
            # One pass permutes a row again for each row that it reaches, which pays only if rows are few vectors.
            return not vertical or (
                (VECTOR_BYTES == 64 or axis.targets * channels <= LANES)
                and vertical_taps * taps <= 6 and rows_reached(job) < 6
            )
        return vertical_taps <= (MOST_TAPS if axis.sources * channels <= LANES else 5)
    if job.schedule.doubles or job.schedule.scanned_dims or (vertical and widens(job) and channels < LANES):
        return False
    if vertical and vertical_taps * taps > MOST_UNROLLED and channels < STRIP * LANES:
        direct *= 1.5  # loops that are not unrolled need whole strips of vectors to run well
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


cdef bint suits_segments(const Job* job) noexcept nogil:
    cdef const Axis* axis = &job.axes[WIDTH]
    cdef intp channels = job.axes[CHANNEL].sources, count = count_segments(job)
    if count == 0 or is_global(job):
        return False
    if axis.kind != SLIDING:
        return axis.sources > 1 or count == 1  # a single window is better repeated along the row
    # Margins cost a pass of their own, and so does a second plane.
    return (count == 1 and edge_windows(axis) > 0) or (
        has_second(job.rule) and extent(axis) <= 3 and axis.stride == 2 and channels == 1 and overlaps(axis)
    )


cdef inline void add_pass(Schedule* schedule, int dims) noexcept nogil:
    schedule.pass_dims[schedule.passes] = dims
    schedule.passes += 1


cdef void choose_passes(Job* job) noexcept nogil:
    cdef Schedule* schedule = &job.schedule
    cdef const Axis* axis
    cdef double deep = most_taps(&job.axes[DEPTH]), tall = most_taps(&job.axes[HEIGHT])
    cdef int dim, vertical = 0, width = 0 if is_unpooled(&job.axes[WIDTH]) else 1 << WIDTH
    for dim in range(DEPTH, CHANNEL):
        axis = &job.axes[dim]
        schedule.overlaps = schedule.overlaps or overlaps(&job.windows[dim])
        schedule.gapped_dims |= (axis.kind == SPREADING and axis.kernel < axis.stride) << dim
    for dim in range(DEPTH, WIDTH):
        axis = &job.axes[dim]
        vertical |= (not is_unpooled(axis)) << dim
        if (
            not has_second(job.rule) and overlaps(axis) and axis.dilation == 1
            and most_taps(axis) >= 4 + 2 * axis.stride and axis.targets > 2
        ):
            schedule.scanned_dims |= 1 << dim
    if suits_columns(job):
        schedule.columns = True
        schedule.scanned_dims &= 1 << DEPTH
        if vertical & 1 << DEPTH:
            add_pass(schedule, 1 << DEPTH)
        add_pass(schedule, 1 << HEIGHT | 1 << WIDTH)
        return
    schedule.tabled = width and suits_segments(job)
    if not schedule.tabled:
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
        and width.before == 0 and job.axes[DEPTH].sources * job.axes[HEIGHT].sources == 1
        and is_unpooled(&job.axes[DEPTH]) and is_unpooled(&job.axes[HEIGHT])
    )


cdef intp pixels_per_group(const Job* job) noexcept nogil:
    cdef intp channels = job.axes[CHANNEL].sources, group = min(LANES * max(1, 16 // channels), <intp>64)
    if job.axes[WIDTH].sources <= 16 * group:
        group = LANES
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
    schedule.work = sources * (1 + 3 * schedule.stages) + volume(&everything) * (2 + taps * job.planes / 2)
    schedule.work /= WORK_LANES
    schedule.tiles = count_tiles(&everything, schedule.tile)
    schedule.slices = 1
    if schedule.levels > 1 and schedule.tiles < SLICES and schedule.work > 2e4 * schedule.tiles:
        schedule.slices = SLICES


cdef bint can_skip(const Job* job, Type source) noexcept nogil:
    return (
        job.care == FEW_WINDOWS
        and not job.backward and job.formula == PLAIN and not has_second(job.rule) and not (job.averages and job.divisor)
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
    schedule.stages = schedule.stages or job.care == RESCALED
    schedule.finishes = (
        not is_lane_type(target) or job.formula != PLAIN or job.planes > 1 or schedule.skips or job.care == RESCALED
        or (job.masked if job.backward else own_divisors)
    )
    choose_passes(job)
    if (schedule.columns or schedule.tabled) and schedule.pass_dims[0] >> WIDTH:
        # These passes load whole vectors of lanes, and a short row could end the array.
        schedule.stages = schedule.stages or not is_lane_type(source) or (
            schedule.tabled and cells_in_row(&job.axes[WIDTH]).count * job.axes[CHANNEL].sources < LANES
        )
    schedule.group = pixels_per_group(job)
    choose_reach(job)
    choose_tile(job)
    if schedule.skips:
        schedule.tile[OUTER], schedule.tile[CHANNEL] = 1, job.axes[CHANNEL].targets
        size_scratch(job)
    estimate_work(job)
    schedule.scratch_bytes = lay_out(&measured, job, NULL)
