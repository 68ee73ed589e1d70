# Sizing tiles, their pieces and their scratch.
#
# A tile starts as small as it can be without redoing much of its neighbours' work. It then shrinks if it breaks the
# hard budget, or grows up to the soft one.

from plan.axis cimport (
    CHANNEL, DEPTH, DIMS, HEIGHT, OUTER, OWNED, SLIDING, SPREADING, WIDTH, Axis, extent, most_taps, overlaps,
    widest_range,
)
from plan.runs cimport MOST_PHASES
from plan.schedule cimport (
    BATCH_BYTES, COLUMNS, DOUBLING, DOUBLING_BLOCK, FILTER, SEGMENTS, SOFT_BYTES, TURNED, Buffers, Plan, band_height,
    filter_pitch, folded_width, folds_whole_planes, has_margins, kept_totals, needs_second_buffer, stack_height,
    staged_width,
)
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div, round_up

cdef enum:
    HARD_BYTES = 524288         # A tile may weigh this much if overlapping windows would else be folded many times.
    MOST_BYTES = 917504         # All its buffers may take this much, which keeps a thread within the promised megabyte.
    LONG_PIXEL_BYTES = 512      # Shorter pixels are cut only as a last resort, since they would stream badly.
    LEAST_ROW = 512             # So many lanes keep a tall tile from staying a sliver.
    SCANNED_VECTORS = 128       # A row this long keeps the prefetches of a scan ahead of it.
    OVERLAP_SHARE = 8           # A tile is at least this many times as long as the cells it shares with the next.
    MOST_GROWTH = 16            # A tile of an axis that grows covers up to this many targets of one source.
    TAPS_PER_LANE = 4096        # So many taps of whole windows weigh as much as one lane of scratch.


cdef inline intp held(const Plan* plan, int dim) noexcept nogil:
    """Bound the source cells along `dim` in one piece of a tile."""
    return min(widest_range(&plan.axes[dim], plan.tiling.tile[dim]), plan.tiling.reach[dim])


cdef inline intp padded_size(const Plan* plan, double lanes) noexcept nogil:
    # Room for loops over whole vectors; the cap keeps an absurd request a MemoryError.
    return round_up(<intp>min(lanes, 1e15), plan.lanes.count) + 2 * plan.lanes.count if lanes else 0


cdef double turned_size(const Plan* plan) noexcept nogil:
    """Return the most lanes that a turned tile takes, before its first turned pass or after any."""
    cdef double[CHANNEL] size
    cdef double most = 0
    cdef int number, dim
    for dim in range(DEPTH, CHANNEL):
        size[dim] = held(plan, dim)
    for number in range(plan.passes.count + 1):
        if number >= min(plan.passes.before_turning, 1):
            most = max(most, size[DEPTH] * size[HEIGHT] * (size[WIDTH] + plan.lanes.count))
        for dim in range(DEPTH, CHANNEL if number < plan.passes.count else 0):
            size[dim] = plan.tiling.tile[dim] if plan.passes.dims[number] >> dim & 1 else size[dim]
    return most * round_up(plan.tiling.tile[OUTER], plan.lanes.count)


cdef double size_filter(Plan* plan) noexcept nogil:
    """Size the buffers of a filter, and return the lanes in a stack of its rows."""
    cdef const Axis* axes = &plan.axes[0]
    cdef bint is_whole = plan.needs.repeats and not plan.passes.stages
    cdef intp pixels = (axes[WIDTH].targets if is_whole else plan.tiling.tile[WIDTH]) + extent(&axes[WIDTH]) - 1
    cdef double pitch = filter_pitch(pixels * axes[CHANNEL].sources, plan.lanes.size)
    cdef double stack = stack_height(&axes[HEIGHT]) * pitch
    plan.buffers.filter_size = padded_size(
        plan, max(stack, BATCH_BYTES // plan.lanes.size) + (kept_totals(&axes[HEIGHT]) + 3) * pitch
    )
    plan.buffers.doubling_size = padded_size(plan, max(pitch, DOUBLING_BLOCK // plan.lanes.size))
    return 0 if is_whole else stack


cdef double size_scratch(Plan* plan) noexcept nogil:
    """Size the buffers for the current tile, and return a weight in bytes that the budgets limit."""
    cdef const intp* tile = plan.tiling.tile
    cdef Axis axis = folded_width(plan.axes, &plan.passes)
    cdef double sources = 1, targets = 1, work, depth = held(plan, DEPTH), height = held(plan, HEIGHT)
    cdef double pitch = plan.lanes.count + <double>tile[CHANNEL] * (
        widest_range(&axis, tile[WIDTH]) if has_margins(&plan.passes) else held(plan, WIDTH)
    )
    cdef int dim, number
    plan.tiling.levels = 1 + (plan.tiling.group > 0)
    for dim in range(DIMS):
        sources *= staged_width(plan.axes, held(plan, dim), plan.lanes.count) if dim == WIDTH else held(plan, dim)
        targets *= tile[dim]
        plan.tiling.levels += halvings(
            min(widest_range(&plan.axes[dim], tile[dim]), plan.axes[dim].sources), plan.tiling.reach[dim]
        )
    work = tile[OUTER] * (depth * height * pitch * plan.passes.stuffs + plan.tiling.group * tile[CHANNEL])
    for number in range(plan.passes.count - 1):
        depth = tile[DEPTH] if plan.passes.dims[number] >> DEPTH & 1 else depth
        height = tile[HEIGHT] if plan.passes.dims[number] >> HEIGHT & 1 else height
        if plan.passes.dims[number] >> WIDTH:
            pitch = max(pitch, plan.lanes.count + <double>tile[CHANNEL] * tile[WIDTH])
        work = max(work, tile[OUTER] * depth * height * pitch)
    if plan.passes.way == TURNED:
        work = turned_size(plan)
    cdef bint finishes = plan.passes.finishes or plan.tiling.levels > 1
    plan.buffers.staged_size = padded_size(plan, sources * plan.passes.stages)
    plan.buffers.work_size = padded_size(plan, work + pitch * (has_margins(&plan.passes) and not plan.passes.stuffs))
    plan.buffers.result_size = padded_size(plan, targets * finishes)
    plan.buffers.doubling_size = padded_size(
        plan, max(pitch, DOUBLING_BLOCK // plan.lanes.size) if plan.passes.way == DOUBLING else 0
    )
    plan.buffers.masks_size = (
        round_up(tile[WIDTH] * tile[CHANNEL], plan.lanes.count) * (axis.kernel + 1) if plan.passes.way == COLUMNS else 0
    )
    if plan.passes.way == FILTER:
        work = max(work, size_filter(plan))
    if plan.passes.way == TURNED:
        work /= 2  # Its runs are so short that larger tiles pay, even beyond the first-level cache.
    # Tiles that need no scratch are still cut, to make tasks for the threads.
    return <double>plan.lanes.size * max(
        plan.needs.planes * max(work / 4, sources * plan.passes.stages / 2, targets * finishes),
        sources / 8, targets / 4,
        drawing_weight(plan),
    )


cdef inline double drawing_weight(const Plan* plan) noexcept nogil:
    """Weigh a tile by its time too where every window costs all its cells, since Ctrl-C waits for a whole tile."""
    cdef double cells = 1
    cdef int dim
    for dim in range(DIMS if plan.needs.whole_windows else 0):
        cells *= <double>plan.tiling.tile[dim] * most_taps(&plan.axes[dim])
    return cells / TAPS_PER_LANE


cdef inline int halvings(intp size, intp reach) noexcept nogil:
    cdef int count = 0
    while size > reach << count:
        count += 1
    return count


cdef double reads_per_cell(const Plan* plan) noexcept nogil:
    """Return how many tiles read each cell. That is many if tiles are small beside their windows."""
    cdef const Axis* axis
    cdef double span, tiles, reads = 1
    cdef int dim
    for dim in range(DEPTH, CHANNEL):
        axis = &plan.axes[dim]
        span, tiles = widest_range(axis, plan.tiling.tile[dim]), ceil_div(axis.targets, plan.tiling.tile[dim])
        if axis.kind == SLIDING:  # Tiles that lie in the padding read nothing.
            reads *= min(tiles * min(span / axis.sources, 1), span / plan.tiling.tile[dim] / axis.stride)
    return reads


cdef double scratch_bytes(const Plan* plan) noexcept nogil:
    """Bound all buffers of one pass over the tiles, as they were last sized."""
    cdef const Buffers* buffers = &plan.buffers
    return plan.lanes.size * (
        <double>plan.needs.spare_planes * (buffers.staged_size + (plan.tiling.levels + 1.0) * buffers.result_size)
        + <double>plan.needs.planes * buffers.work_size * (1 + needs_second_buffer(&plan.passes))
        + 4.0 * buffers.doubling_size + buffers.masks_size + buffers.filter_size + buffers.result_size
        + drawing_weight(plan)
    )


cdef bint shrink(Plan* plan, bint channels_first) noexcept nogil:
    """Halve one extent of the tile or of its pieces, and tell whether any could be."""
    cdef intp size, largest = 1
    cdef int dim, chosen = CHANNEL
    cdef bint in_scratch, splits
    cdef bint cuts_channels = plan.tiling.tile[CHANNEL] >= 2 * plan.lanes.count and not folds_whole_planes(&plan.passes)
    cdef bint is_long = plan.tiling.tile[CHANNEL] * plan.lanes.size >= LONG_PIXEL_BYTES
    if not (channels_first and cuts_channels and (is_long or reads_per_cell(plan) > 4)):
        for dim in range(DEPTH, CHANNEL):
            in_scratch = plan.passes.stages or not plan.passes.dims[0] >> dim & 1
            size = held(plan, dim) if in_scratch and can_split(plan, dim) else plan.tiling.tile[dim]
            if (
                dim == WIDTH and plan.passes.way == DOUBLING
                and 2 * size * folded_width(plan.axes, &plan.passes).stride <= extent(&plan.axes[dim])
            ):
                continue
            if size > largest:
                largest, chosen = size, dim
    if chosen == CHANNEL:
        if not cuts_channels:
            return False
        plan.tiling.tile[CHANNEL] = round_up(plan.tiling.tile[CHANNEL] // 2, plan.lanes.count)
        return True
    splits = largest > plan.tiling.tile[chosen] and (
        plan.tiling.tile[chosen] == 1 or largest > 2 * plan.tiling.tile[chosen] * plan.axes[chosen].stride
    )
    if splits:
        plan.tiling.reach[chosen] = ceil_div(largest, 2)
    else:
        plan.tiling.tile[chosen] = ceil_div(plan.tiling.tile[chosen], 2)
    return True


cdef bint grow(Plan* plan, int dim) noexcept nogil:
    """Make the tile as long along `dim` as the soft budget allows, and tell whether it spans the axis."""
    cdef intp* size = &plan.tiling.tile[dim]
    cdef intp targets = plan.axes[dim].targets, fits = size[0], too_long = min(targets, 8 * SOFT_BYTES) + 1
    cdef intp reach = plan.tiling.reach[dim]
    if reach < plan.axes[dim].sources:
        return size[0] == targets
    size[0] = too_long - 1
    while fits + 1 + fits // 8 < too_long:
        if size_scratch(plan) <= SOFT_BYTES:
            fits = size[0]
        else:
            too_long = size[0]
        size[0] = (fits + too_long) // 2
    if dim == OUTER and plan.passes.way == TURNED and fits < targets:
        size[0] = max(fits // plan.lanes.count, 1) * plan.lanes.count
    else:
        size[0] = ceil_div(targets, ceil_div(targets, fits))
    return size[0] == targets


cdef intp least_tile(const Plan* plan, int dim) noexcept nogil:
    """Return the extent below which a tile would redo too much of its neighbours' work."""
    cdef const Axis* axis = &plan.axes[dim]
    cdef intp least = 1, channels = plan.axes[CHANNEL].sources, shared = extent(axis) - axis.stride
    # Cells that two tiles share are staged, or folded by an earlier pass, in both.
    cdef bint redoes = plan.passes.stages or not plan.passes.dims[0] >> dim & 1
    if plan.passes.way == TURNED:
        redoes = redoes or not plan.passes.before_turning
    if plan.passes.way == SEGMENTS and dim == WIDTH:
        return axis.targets
    if plan.passes.way == COLUMNS and dim == HEIGHT:
        return band_height(axis, plan.axes[WIDTH].sources * channels, plan.lanes.size)
    if plan.passes.way == FILTER and dim == HEIGHT:
        return max(OVERLAP_SHARE * shared if redoes else shared, 2 * stack_height(axis))
    if plan.passes.way == FILTER and dim == WIDTH and plan.needs.repeats and not plan.passes.stages:
        return axis.targets
    if folds_whole_planes(&plan.passes) and dim == WIDTH:
        least = max(OVERLAP_SHARE * shared, SOFT_BYTES // 2 // plan.lanes.size // channels)
    elif overlaps(axis) and plan.tiling.reach[dim] == axis.sources:
        if plan.passes.scanned_dims >> dim & 1:
            least = axis.kernel // axis.stride + 1
        if redoes:
            least = max(least, OVERLAP_SHARE * shared // axis.stride)
    elif axis.kind == SPREADING and redoes and axis.stride <= MOST_PHASES:
        least = axis.stride + 4 * extent(axis) * (shared > 0)
    elif axis.targets > axis.sources and not plan.passes.dims[0] >> dim & 1:
        least = min(axis.targets // axis.sources, <intp>MOST_GROWTH)
    if dim == WIDTH and plan.passes.scanned_dims:
        least = max(least, SCANNED_VECTORS * plan.lanes.count // channels)
    elif dim == WIDTH and least_tile(plan, DEPTH) * least_tile(plan, HEIGHT) > 1:
        least = max(least, LEAST_ROW // channels)
    return least


cdef void choose_tile(Plan* plan) noexcept nogil:
    """Start from the least tile, shrink it if it breaks the hard budget, and grow it up to the soft one."""
    cdef bint wasteful = False
    cdef intp wanted
    cdef int dim
    for dim in range(CHANNEL):
        wanted = least_tile(plan, dim)
        plan.tiling.tile[dim] = ceil_div(plan.axes[dim].targets, max(1, plan.axes[dim].targets // wanted))
        wasteful = wasteful or (wanted > 1 and not (plan.passes.way == SEGMENTS and dim == WIDTH))
    if plan.passes.way == TURNED:
        plan.tiling.tile[OUTER] = min(plan.axes[OUTER].targets, plan.lanes.count)
    wanted = plan.axes[CHANNEL].targets
    plan.tiling.tile[CHANNEL] = min(
        wanted, round_up(ceil_div(wanted, ceil_div(wanted * plan.lanes.size, SOFT_BYTES)), plan.lanes.count)
    )
    cdef double limit = HARD_BYTES // (4 if plan.passes.stages else 1) if wasteful else 2 * SOFT_BYTES
    cdef bint is_bounded = plan.passes.stages and plan.passes.way != FILTER  # A filter's rows cannot always shrink.
    while scratch_weight(plan) > limit or (is_bounded and scratch_bytes(plan) > MOST_BYTES):
        if wasteful and reads_per_cell(plan) > 1.2 and scratch_bytes(plan) <= MOST_BYTES:
            break
        if not shrink(plan, wasteful):
            break
    if plan.tiling.tile[CHANNEL] == wanted:
        for dim in range(WIDTH, -1, -1):
            if not grow(plan, dim) and dim != WIDTH:
                break
    if plan.passes.way == FILTER:
        wanted = round_up(plan.tiling.tile[HEIGHT], stack_height(&plan.axes[HEIGHT]))
        plan.tiling.tile[HEIGHT] = min(wanted, plan.axes[HEIGHT].targets)
    size_scratch(plan)
    plan.passes.finishes = plan.passes.finishes or plan.tiling.levels > 1


cdef void tile_edges(Plan* plan) noexcept nogil:
    """Size tiles for uneven bins of the mean length. A footprint that turns out larger is folded in pieces."""
    cdef const Axis* axis = &plan.axes[WIDTH]
    cdef intp* tile = plan.tiling.tile
    cdef intp* reach = &plan.tiling.reach[WIDTH]
    cdef intp lanes = SOFT_BYTES // plan.lanes.size, channels = plan.axes[CHANNEL].targets
    tile[DEPTH] = tile[HEIGHT] = 1
    tile[CHANNEL] = ceil_div(channels, ceil_div(channels, <intp>LEAST_ROW if plan.passes.stages else SOFT_BYTES // 8))
    tile[CHANNEL] = min(round_up(tile[CHANNEL], plan.lanes.count), channels)
    cdef intp pixels = max(1, lanes // tile[CHANNEL]), span = min(reach[0], 32 * pixels)
    if plan.passes.stages:
        reach[0] = span = min(reach[0], pixels if axis.kind == OWNED else 2 * pixels)
    # Bins are seldom of the mean length, so a tile aims below its reach.
    cdef double share = 1 if span >= axis.sources else 0.6 * span / axis.sources
    if axis.kind == OWNED and not (plan.passes.stages or plan.passes.finishes):
        pixels *= 8
    tile[WIDTH] = min(max(<intp>(share * axis.targets), 1), pixels)
    tile[OUTER] = 1
    if tile[WIDTH] == axis.targets:
        tile[OUTER] = min(max(pixels // max(axis.sources, axis.targets), 1), plan.axes[OUTER].targets)
    size_scratch(plan)
    plan.passes.finishes = plan.passes.finishes or plan.tiling.levels > 1


cdef inline double scratch_weight(Plan* plan) noexcept nogil:
    size_scratch(plan)
    return <double>plan.lanes.size * plan.needs.planes * max(
        plan.buffers.work_size * (1 + needs_second_buffer(&plan.passes)),
        plan.buffers.staged_size // 2,
        plan.buffers.result_size * (2 + plan.tiling.levels // 2), <intp>drawing_weight(plan),
    )
