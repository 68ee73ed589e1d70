# Sizing tiles, their pieces and their scratch.

cdef enum:
    SOFT_BYTES = 32768          # a tile's weight, so that its buffers stay near the core
    HARD_BYTES = 524288         # ... unless overlapping windows would then be folded again and again
    LONG_PIXEL_BYTES = 512      # shorter pixels are cut only as a last resort, since they would stream badly
    LEAST_ROW = 512             # lanes: keeps a tall tile from staying a sliver
    SCANNED_ROW = 128 * LANES   # keeps the prefetches of a scan ahead of it


cdef inline bint can_split(const Job* job, int dim) noexcept nogil:
    if job.schedule.columns:
        return dim <= DEPTH
    return job.rule != SAMPLE and not (dim == WIDTH and job.schedule.margins)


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
        sources *= staged_width(job, held(job, dim)) if dim == WIDTH else held(job, dim)
        targets *= tile[dim]
        schedule.levels += halvings(
            min(widest_range(&job.axes[dim], tile[dim]), job.axes[dim].sources), schedule.reach[dim]
        )
    work = tile[OUTER] * (depth * height * pitch * schedule.stuffs + schedule.group * tile[CHANNEL])
    for number in range(schedule.passes - 1):
        depth = tile[DEPTH] if schedule.pass_dims[number] >> DEPTH & 1 else depth
        height = tile[HEIGHT] if schedule.pass_dims[number] >> HEIGHT & 1 else height
        if schedule.pass_dims[number] >> WIDTH:
            pitch = max(pitch, LANES + <double>tile[CHANNEL] * tile[WIDTH])
        work = max(work, tile[OUTER] * depth * height * pitch)
    cdef bint finishes = schedule.finishes or schedule.levels > 1
    schedule.staged_size = padded_size(sources * schedule.stages)
    schedule.work_size = padded_size(work + pitch * (schedule.margins and not schedule.stuffs))
    schedule.result_size = padded_size(targets * finishes)
    schedule.doubling_size = padded_size(max(pitch, DOUBLING_BLOCK // sizeof(lane_t)) * schedule.doubles)
    schedule.masks_size = round_up(tile[WIDTH] * tile[CHANNEL], LANES) * (axis.kernel + 1) * schedule.columns
    # Tiles that need no scratch are still cut, to make tasks for the threads.
    return sizeof(lane_t) * max(
        job.planes * max(work / 4, sources * schedule.stages / 2, targets * finishes), sources / 8, targets / 4,
        drawing_weight(job),
    )


cdef inline double drawing_weight(const Job* job) noexcept nogil:
    """Weigh a tile by its time too where every window costs all its cells, since Ctrl-C waits for a whole tile."""
    cdef double cells = 1
    cdef int dim
    for dim in range(DIMS if job.rule == SAMPLE else 0):
        cells *= <double>job.schedule.tile[dim] * most_taps(&job.axes[dim])
    return cells / 4096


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
    if not (channels_first and cuts_channels and schedule.tile[CHANNEL] * sizeof(lane_t) >= LONG_PIXEL_BYTES):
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


cdef intp least_tile(const Job* job, int dim) noexcept nogil:
    """Return the extent below which a tile would redo too much of its neighbours' work."""
    cdef const Schedule* schedule = &job.schedule
    cdef const Axis* axis = &job.axes[dim]
    cdef intp least = 1, channels = job.axes[CHANNEL].sources, shared = extent(axis) - axis.stride
    # Cells that two tiles share are staged, or folded by an earlier pass, in both.
    cdef bint redoes = schedule.stages or not schedule.pass_dims[0] >> dim & 1
    if schedule.tabled and dim == WIDTH:
        return axis.targets
    if schedule.columns and dim == HEIGHT:
        return band_height(axis, job.axes[WIDTH].sources * channels)
    if schedule.columns and dim == WIDTH:
        least = max(8 * shared, SOFT_BYTES // 2 // <intp>sizeof(lane_t) // channels)
    elif overlaps(axis) and schedule.reach[dim] == axis.sources:
        if schedule.scanned_dims >> dim & 1:
            least = axis.kernel // axis.stride + 1
        if redoes:
            least = max(least, 8 * shared // axis.stride)
    elif axis.kind == SPREADING and redoes and axis.stride <= MOST_PHASES:
        least = axis.stride + 4 * extent(axis) * (shared > 0)
    elif axis.targets > axis.sources and not schedule.pass_dims[0] >> dim & 1:
        least = min(axis.targets // axis.sources, <intp>16)
    if dim == WIDTH and schedule.scanned_dims:
        least = max(least, SCANNED_ROW // channels)
    elif dim == WIDTH and least_tile(job, DEPTH) * least_tile(job, HEIGHT) > 1:
        least = max(least, LEAST_ROW // channels)
    return least


cdef void choose_tile(Job* job) noexcept nogil:
    """Start from the least tile, shrink it if it breaks the hard budget, and grow it up to the soft one."""
    cdef Schedule* schedule = &job.schedule
    cdef bint wasteful = False
    cdef intp wanted
    cdef int dim
    for dim in range(CHANNEL):
        wanted = least_tile(job, dim)
        schedule.tile[dim] = ceil_div(job.axes[dim].targets, max(1, job.axes[dim].targets // wanted))
        wasteful = wasteful or (wanted > 1 and not (schedule.tabled and dim == WIDTH))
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
        schedule.result_size * (2 + schedule.levels // 2), <intp>drawing_weight(job),
    )
