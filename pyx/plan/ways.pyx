# The choice of a way to fold, and of the passes that go with it.
#
# Costs are counted in vector loads. The thresholds are where the race's rows and random shapes changed sides.

from libc.math cimport log2

from plan.axis cimport (
    ADAPTIVE, CHANNEL, DEPTH, HEIGHT, OUTER, SLIDING, SPREADING, WIDTH, Axis, edge_windows, extent, has_edges,
    is_unpooled, most_taps, overlaps, stuffed_axis, unpooled, widest_range,
)
from plan.runs cimport phases
from plan.schedule cimport (
    AREAS, COLUMNS, DOUBLING, EDGES, FILTER, GROUPS, MARGINS, MOST_HIDDEN_TAPS, MOST_TAPS, MOST_UNROLLED, SEGMENTS,
    SOFT_BYTES, STREAMS, STRIP, STUFFING, TAPS, TURNED, VALID_PIXELS, Passes, Plan, Way, folds_whole_planes,
    has_margins, stack_height, windows_per_vector,
)
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div, round_up

cdef enum:
    TABLE_BYTES = 16384         # A table of segments this large stays in the first-level cache, and is quick to make.
    MOST_TABLED_ROWS = 5        # A table folds up to this many rows of a window in the same pass as the width.
    MOST_REPEATED_PICKS = 6     # A widening pass may repeat this many permutations for each result.
    COLUMN_VECTORS = 64         # Columns pay for pixels (3x3) or rows (5x5) of up to this many vectors.
    LEAST_FILTERED = 8          # A filter pays for rows of this many vectors...
    LEAST_FILTERED_SQUARES = 256    # ... or this many, where columns could serve.
    LEAST_FILTERED_PIXELS = 32
    CROWDING_BYTES = 256
    MOST_UNROLLED_PICKS = 4     # Kernels that pick windows out of a vector are unrolled for this many taps.
    LEAST_DOUBLED = 6           # Shorter windows are quicker tap by tap...
    LEAST_DOUBLED_DENSELY = 10  # ... and at stride 1, without positions, so are those shorter than this.
    LEAST_SCANNED = 6           # Scans pay once a window has this many taps...
    SCANNED_PER_STRIDE = 2      # ... and this many more for each step of stride.
    LEAST_SCANNED_PAIRS = 8     # The same two, where a position is carried along.
    PAIRS_PER_STRIDE = 4
    LONGEST_PADDING = 4         # Margins are for windows of at most this many rows' length...
    PADDING_ALLOWANCE = 64      # ... and this many cells.
    GROUP_LANES = 16            # A group of narrow pixels fills about this many vectors...
    LARGEST_GROUP = 64          # ... but has at most this many pixels.
    GROUPED_VECTORS = 32        # Pixels wider than this stream well enough without groups.
    FEWEST_GROUPS = 4
    FEWEST_WIDE_GROUPS = 16     # With fewer groups than this, each is only as many pixels as a vector has lanes.
    MOST_REREADS = 7            # Invalid cells are left out as they are read if each is read at most this often.
    MOST_TURNED_TAPS = 24       # Longer windows fill vectors as they lie...
    MOST_TURNED_STRIDE = 5      # ... and so do plain ones further apart than this.
    LONGEST_TURNED_ROW = 320    # A tile must hold some whole rows of a vector of planes...
    LONGEST_TURNED_SERIES = 4096    # ... or one, if that is all there is.
    SHORT_ROW = 5               # Rows of so many half vectors are turned if their edges or phases need any care...
    SHORTEST_ROW = 3            # ... and those of so many before any pass.
    FAR_BYTES = 2048            # Taps that lie this far apart count as streams of their own.
    EDGE_COST = 4               # An edge window needs a run of its own.
    PASS_COST = 2               # Each pass has to start each row.

cdef extern from *:
    const double STORE_COST "1.5"       # A partial result is stored and loaded again.
    const double SHUFFLE_COST "1.5"     # A tap with a stride of 2 is two loads and a shuffle, shared with the next.
    const double ROLLED_COST "1.5"      # A loop that is not unrolled runs this much slower.
    const double COPY_COST "2.5"        # A level of doubling, or a copy into margins, costs this for each vector.


cdef inline intp vectors(const Plan* plan, intp pixels) noexcept nogil:
    return ceil_div(pixels * plan.axes[CHANNEL].sources, plan.lanes.count)


cdef inline bint is_narrow(const Plan* plan) noexcept nogil:
    return plan.axes[CHANNEL].sources < plan.lanes.count


cdef inline int vertical_dims(const Plan* plan) noexcept nogil:
    return (not is_unpooled(&plan.axes[DEPTH])) << DEPTH | (not is_unpooled(&plan.axes[HEIGHT])) << HEIGHT


cdef inline bint joins_neighbours(const Plan* plan, intp taps, intp stride) noexcept nogil:
    """Tell whether groups of `stride` cells can stand for a window. They may overlap, unless they are added."""
    cdef bint fits = taps % stride == 0 or (taps > stride and not plan.needs.adds)
    return stride in (2, 4) and fits and not plan.needs.paired


cdef double loads_per_tap(const Plan* plan, const Axis* axis) noexcept nogil:
    """Estimate what one tap costs for a row of targets."""
    cdef intp channels = plan.axes[CHANNEL].sources, lanes = plan.lanes.count
    cdef bint joins = axis.dilation == 1 and joins_neighbours(plan, axis.kernel, axis.stride)
    cdef double flat = vectors(plan, axis.targets)
    if axis.kind == SLIDING and axis.stride == 1:
        return flat
    if channels >= lanes or axis.kind != SLIDING:
        return axis.targets * vectors(plan, 1)
    if channels == 1 and axis.targets >= lanes and (axis.stride == 2 or joins):
        return flat if joins else SHUFFLE_COST * flat
    return ceil_div(axis.targets, windows_per_vector(lanes, channels, axis.stride * channels))


cdef intp pixels_per_group(const Plan* plan) noexcept nogil:
    """Return how many pixels of a global window make one wide row, or 0 if groups would not pay."""
    cdef intp channels = plan.axes[CHANNEL].sources, lanes = plan.lanes.count, pixels = plan.axes[WIDTH].sources
    cdef intp group = min(lanes * max(1, GROUP_LANES // channels), <intp>LARGEST_GROUP)
    if pixels <= FEWEST_WIDE_GROUPS * group:
        group = lanes
    if plan.needs.paired or not is_global(plan.axes) or not 1 < channels <= GROUPED_VECTORS * lanes:
        return 0
    return group if pixels > max(FEWEST_GROUPS * group, <intp>MOST_TAPS * (channels >= lanes)) else 0


cdef bint suits_columns(const Plan* plan) noexcept nogil:
    cdef const Axis* height = &plan.axes[HEIGHT]
    cdef const Axis* width = &plan.axes[WIDTH]
    cdef intp size = width.kernel
    if plan.needs.paired or not (overlaps(height) and overlaps(width)):
        return False
    if height.kernel != size or height.stride != width.stride or height.dilation != 1 or width.dilation != 1:
        return False
    if width.stride == 2:
        return size == 3 and plan.axes[CHANNEL].sources == 1
    # Five long rows side by side no longer stay in the first-level cache.
    return width.stride == 1 and size in (3, 5) and vectors(plan, 1 if size == 3 else width.sources) <= COLUMN_VECTORS


cdef bint suits_filter(const Plan* plan) noexcept nogil:
    cdef const Axis* height = &plan.axes[HEIGHT]
    cdef const Axis* width = &plan.axes[WIDTH]
    if plan.needs.paired or not (overlaps(height) and overlaps(width) and can_pad(width)):
        return False
    if height.stride != 1 or width.stride != 1 or height.dilation != 1 or height.kernel > MOST_TAPS:
        return False
    # A filter cannot cut channels, so a tile must hold some whole windows of them.
    cdef intp pixel = plan.axes[CHANNEL].sources * plan.lanes.size
    cdef double window = <double>extent(width) * pixel
    cdef bint stages = plan.needs.stages or not (plan.needs.reads_lanes or plan.needs.adds)
    cdef intp row = vectors(plan, width.sources)
    if window * (height.kernel if stages else 1) > SOFT_BYTES or 2 * height.targets <= stack_height(height):
        return False
    if not stages and (plan.needs.repeats or not plan.needs.reads_lanes) and height.kernel * width.kernel > 4:
        return row >= 2 * LEAST_FILTERED  # The other ways would convert or repeat cells in passes of their own.
    if suits_columns(plan):
        # Columns are quicker unless wide pixels crowd a few sets of the cache, or maxima fill the registers.
        return row >= LEAST_FILTERED_SQUARES and vectors(plan, 1) >= STRIP and (
            pixel % CROWDING_BYTES == 0 or (not plan.needs.adds and width.sources >= LEAST_FILTERED_PIXELS)
        )
    return row >= LEAST_FILTERED and height.kernel * width.kernel > MOST_UNROLLED


cdef intp windows_per_segment(const Plan* plan) noexcept nogil:
    """Return how many adjacent windows one vector of the source holds, which may be none."""
    cdef const Axis* axis = &plan.axes[WIDTH]
    cdef intp pixels = plan.lanes.count // plan.axes[CHANNEL].sources, count = min(pixels, axis.targets)
    while count and min(widest_range(axis, count), axis.sources) > pixels:
        count -= 1
    return count


cdef intp most_picks(const Plan* plan) noexcept nogil:
    """Bound the taps of a segment. Where positions count, a tap in the padding keeps its place."""
    cdef const Axis* axis = &plan.axes[WIDTH]
    return axis.kernel if plan.needs.locates and axis.kind == SLIDING else most_taps(axis)


cdef bint suits_segments(const Plan* plan) noexcept nogil:
    cdef const Axis* axis = &plan.axes[WIDTH]
    cdef intp windows = windows_per_segment(plan)
    if not (plan.lanes.permutes_cheaply and windows) or plan.needs.whole_windows:
        return False
    cdef intp count = ceil_div(axis.targets, windows)
    if <double>count * most_picks(plan) * plan.lanes.count * plan.lanes.size > TABLE_BYTES:
        return False
    if is_unpooled(axis) or is_global(plan.axes):
        return False
    if axis.kind != SLIDING:
        return axis.sources > 1 or count == 1  # A single window is better repeated along the row.
    # Margins cost a pass of their own, and so does a second plane. Short windows far apart need permuting anyway.
    cdef bint is_sparse = axis.kernel <= 3 <= axis.stride and plan.axes[CHANNEL].sources == 1 and not plan.needs.paired
    return ((count == 1 or is_sparse) and edge_windows(axis) > 0) or (
        plan.needs.paired and extent(axis) <= 3 and axis.stride == 2 and plan.axes[CHANNEL].sources == 1
        and overlaps(axis)
    )


cdef inline bint can_pad(const Axis* axis) noexcept nogil:
    return axis.kind == SLIDING and extent(axis) <= LONGEST_PADDING * axis.sources + PADDING_ALLOWANCE


cdef inline bint can_share(const Plan* plan) noexcept nogil:
    """Tell whether windows can be made of partial results that other windows use too."""
    return not plan.needs.paired or (plan.needs.locates and not plan.needs.whole_windows)


cdef bint suits_doubling(const Plan* plan, const Axis* axis) noexcept nogil:
    cdef intp least = LEAST_DOUBLED if plan.needs.paired or axis.stride > 1 else LEAST_DOUBLED_DENSELY
    if not (can_share(plan) and can_pad(axis)) or axis.kernel < least or axis.kernel <= 2 * axis.stride:
        return False
    cdef double levels = COPY_COST * log2(axis.kernel) - 1
    return (
        levels * widest_range(axis, axis.targets) * plan.axes[CHANNEL].sources / plan.lanes.count
        < most_taps(axis) * loads_per_tap(plan, axis)
    )


cdef bint suits_margins(const Plan* plan, const Axis* axis) noexcept nogil:
    return (
        can_pad(axis) and is_narrow(plan) and axis.kernel <= MOST_TAPS
        and extent(axis) * plan.axes[CHANNEL].sources * plan.lanes.size <= SOFT_BYTES
    )


cdef inline bint widens(const Plan* plan) noexcept nogil:
    """Tell whether the width goes first, while the rows are still few."""
    cdef const Axis* axis = &plan.axes[WIDTH]
    return plan.passes.stuffs or (axis.targets > axis.sources and not has_margins(&plan.passes))


cdef bint suits_one_pass(const Plan* plan) noexcept nogil:
    """Tell whether one pass over whole windows beats folding the rows of a window first."""
    cdef const Axis* axes = &plan.axes[0]
    cdef const Axis* axis = &axes[WIDTH]
    cdef Way way = plan.passes.way
    cdef bint vertical = vertical_dims(plan) != 0
    cdef intp taps = most_taps(axis), row = vectors(plan, axis.sources)
    cdef double rows = <double>most_taps(&axes[DEPTH]) * most_taps(&axes[HEIGHT]), per_tap = loads_per_tap(plan, axis)
    cdef double direct = rows * taps * per_tap, separate = (rows + STORE_COST) * row + taps * per_tap + PASS_COST
    cdef double growth = <double>axes[DEPTH].targets * axes[HEIGHT].targets
    growth /= axes[DEPTH].sources * axes[HEIGHT].sources
    if way == SEGMENTS and not plan.passes.scanned_dims:
        if widens(plan):
            # One pass permutes a row again for each row that it reaches, which pays only if rows are few vectors.
            return not vertical or (
                (plan.lanes.count * plan.lanes.size == 64 or vectors(plan, axis.targets) <= 1)
                and rows * taps <= MOST_REPEATED_PICKS and growth < MOST_REPEATED_PICKS
            )
        return rows <= (MOST_TAPS if row <= 1 else MOST_TABLED_ROWS)
    if way == DOUBLING or plan.passes.scanned_dims or (vertical and widens(plan) and is_narrow(plan)):
        return False
    if vertical and rows * taps > (MOST_UNROLLED_PICKS if is_narrow(plan) and axis.stride > 2 else MOST_UNROLLED):
        direct *= ROLLED_COST
    if vertical and plan.needs.locates and not plan.needs.whole_windows and rows * taps > STREAMS and (
        axes[CHANNEL].sources * plan.lanes.size >= FAR_BYTES
    ):
        return False
    if way == MARGINS:
        direct += edge_windows(axis) * (rows * taps + EDGE_COST)
    elif not vertical:
        return True
    if plan.needs.whole_windows:
        return direct <= rows * taps * per_tap + COPY_COST * row + PASS_COST
    return rows * taps <= MOST_TAPS and direct < separate


cdef inline bint has_short_rows(const Plan* plan, intp half_vectors) noexcept nogil:
    return 2 * max(plan.axes[WIDTH].sources, plan.axes[WIDTH].targets) <= half_vectors * plan.lanes.count


cdef bint suits_turning(const Plan* plan) noexcept nogil:
    """Tell whether transposed planes beat the way that was chosen for planes as they lie."""
    cdef const Axis* axis = &plan.axes[WIDTH]
    cdef intp planes = plan.axes[OUTER].sources, taps = most_taps(axis)
    cdef intp stride = axis.stride if axis.kind == SLIDING else axis.sources // axis.targets
    cdef Way way = plan.passes.way
    if plan.axes[CHANNEL].sources > 1 or plan.lanes.size < 4 or 4 * round_up(planes, plan.lanes.count) > 5 * planes:
        return False
    if plan.needs.whole_windows or plan.needs.hidden_dim or plan.passes.scanned_dims or taps > MOST_TURNED_TAPS:
        return False
    cdef intp longest = LONGEST_TURNED_ROW if vertical_dims(plan) else LONGEST_TURNED_SERIES
    if plan.needs.single_planes or axis.sources > longest:
        return False
    if way in (MARGINS, DOUBLING, STUFFING, SEGMENTS):
        if axis.kind == SPREADING or axis.targets > axis.sources + 1:
            return has_short_rows(plan, SHORT_ROW)
        return has_short_rows(plan, SHORT_ROW) or way == SEGMENTS or stride > 2
    if way != TAPS or axis.kind == SPREADING or is_global(plan.axes) or stride <= 2:
        return False
    return plan.needs.paired or (taps > 2 and stride <= MOST_TURNED_STRIDE and not joins_neighbours(plan, taps, stride))


cdef void choose_turned_passes(Plan* plan) noexcept nogil:
    """Fold the height before turning if that leaves less to turn, unless the rows are too short for it."""
    cdef Plan turned = plan[0]
    cdef Passes* passes = &plan.passes
    turned.passes.way = passes.way = TURNED
    turned.passes.stuffs = passes.stuffs = False
    turned.axes[CHANNEL] = unpooled(plan.lanes.count)
    passes.before_turning = vertical_dims(plan) and not widens(plan) and not (
        plan.axes[WIDTH].kind == SLIDING and plan.axes[WIDTH].stride <= 2 and has_short_rows(plan, SHORTEST_ROW)
    )
    passes.direct = not passes.before_turning and suits_one_pass(&turned)


cdef int dims_to_scan(const Plan* plan) noexcept nogil:
    cdef const Axis* axis
    cdef int dim, dims = 0, least = LEAST_SCANNED_PAIRS if plan.needs.paired else LEAST_SCANNED
    cdef int per_stride = PAIRS_PER_STRIDE if plan.needs.paired else SCANNED_PER_STRIDE
    for dim in range(DEPTH, WIDTH):
        axis = &plan.axes[dim]
        if can_share(plan) and overlaps(axis) and axis.dilation == 1 and axis.targets > 2:
            dims |= (most_taps(axis) >= least + per_stride * axis.stride) << dim
    return dims


cdef int dim_to_hide(const Plan* plan) noexcept nogil:
    """Return the first pooled axis if a pass along it alone can leave out invalid cells faster than staging, or 0."""
    cdef const Axis* axis
    cdef intp row = 1
    cdef int dim, first = 0
    for dim in range(CHANNEL, OUTER, -1):
        axis = &plan.axes[dim]
        if not is_unpooled(axis):
            if has_edges(axis) or (axis.kind == ADAPTIVE and axis.targets > axis.sources):
                return 0
            first = dim if row >= plan.lanes.count else 0
        if dim < WIDTH or first == WIDTH == dim:
            # Without scans and doubling, cells must not be read too often.
            if most_taps(axis) > min(<intp>MOST_HIDDEN_TAPS, MOST_REREADS * ceil_div(axis.sources, axis.targets)):
                return 0
        row *= axis.sources
    return first


cdef const char* choose_way(Plan* plan) noexcept nogil:
    """Pick the way to fold, and return the reason. The first way that suits is the fastest."""
    cdef Passes* passes = &plan.passes
    cdef bint could_stuff = is_narrow(plan) and phases(&plan.axes[WIDTH]) > 1
    cdef Axis width = stuffed_axis(&plan.axes[WIDTH]) if could_stuff else plan.axes[WIDTH]
    cdef const char* why
    cdef int hidden_dim = plan.needs.hidden_dim
    if has_edges(&width):
        passes.way, passes.direct = EDGES, True
        return "each bin has a length of its own"
    passes.scanned_dims = 0 if hidden_dim else dims_to_scan(plan)
    if plan.needs.valid_pixels:
        passes.way, why = VALID_PIXELS, "all channels share the mask, so invalid pixels need not be read"
    elif plan.needs.areas:
        passes.way, why = AREAS, "the cells at the ends of a bin count only in part"
    elif hidden_dim == WIDTH:
        passes.way, why = TAPS, "the pass that leaves out invalid cells is the only one"
    elif pixels_per_group(plan):
        passes.way, why = GROUPS, "one long window of narrow pixels streams better as a few wide rows"
        plan.tiling.group = pixels_per_group(plan)
    elif not hidden_dim and suits_filter(plan):
        passes.way, why = FILTER, "windows at every cell of long rows share nearly all their work"
        passes.scanned_dims &= 1 << DEPTH
    elif not hidden_dim and suits_columns(plan):
        passes.way, why = COLUMNS, "small overlapping squares can keep their last rows in registers"
        passes.scanned_dims &= 1 << DEPTH
    elif suits_segments(plan):
        passes.way, why = SEGMENTS, "a vector holds whole windows that are uneven, padded or spread out"
    elif suits_doubling(plan, &width):
        passes.way, why = DOUBLING, "long overlapping windows can share shorter ones"
        passes.stuffs = could_stuff
    elif could_stuff and suits_margins(plan, &width):
        passes.way, why = STUFFING, "gradients of narrow pixels fill vectors once zeros stand between them"
        passes.stuffs = True
    elif edge_windows(&width) > 0 and suits_margins(plan, &width):
        passes.way, why = MARGINS, "narrow pixels at a padded edge would each need a run of their own"
    else:
        passes.way, why = TAPS, "windows share too little for any other way to pay"
    passes.direct = not (folds_whole_planes(passes) or passes.way == AREAS or hidden_dim) and (
        suits_one_pass(plan) or (plan.needs.whole_windows and not has_margins(passes))
    )
    if passes.direct and passes.way == MARGINS:
        passes.way, why = TAPS, "the windows at the padded edges are too few to pay for margins"
    if suits_turning(plan):
        choose_turned_passes(plan)
        return "planes side by side fill the vectors that short rows or long strides leave half empty"
    return why


cdef inline void add_pass(Passes* passes, int dims) noexcept nogil:
    passes.dims[passes.count] = dims
    passes.count += 1


cdef void arrange_passes(Plan* plan) noexcept nogil:
    """Share out the axes among the passes of the way that was chosen."""
    cdef Passes* passes = &plan.passes
    cdef double deep = most_taps(&plan.axes[DEPTH]), tall = most_taps(&plan.axes[HEIGHT])
    cdef int dim, later, grows, vertical = vertical_dims(plan), width = (not is_unpooled(&plan.axes[WIDTH])) << WIDTH
    if folds_whole_planes(passes):
        if vertical & 1 << DEPTH:
            add_pass(passes, 1 << DEPTH)
        add_pass(passes, 1 << HEIGHT | 1 << WIDTH)
    elif passes.way == AREAS or plan.needs.hidden_dim:
        # Each axis has a pass of its own. Those that shrink go first, so that the others have less to do.
        for later in range(2):
            for dim in range(DEPTH, CHANNEL):
                grows = passes.way == AREAS and plan.axes[dim].targets > plan.axes[dim].sources
                if (vertical | width) >> dim & 1 and grows == later:
                    add_pass(passes, 1 << dim)
        if not passes.count:
            add_pass(passes, 0)
    elif passes.direct:
        add_pass(passes, vertical | width)
    elif plan.needs.whole_windows:
        add_pass(passes, 0)  # This pass only copies the rows between their margins.
        add_pass(passes, vertical | width)
    else:
        if widens(plan):
            add_pass(passes, width)
            width = 0
        if vertical == 1 << DEPTH | 1 << HEIGHT and (
            passes.scanned_dims or plan.axes[DEPTH].kind == ADAPTIVE
            or deep * tall > min(<double>MOST_TAPS, (deep + STORE_COST) * plan.axes[HEIGHT].stride + tall)
        ):
            add_pass(passes, 1 << DEPTH)
            vertical = 1 << HEIGHT
        if vertical or width:
            add_pass(passes, vertical)
        if width:
            add_pass(passes, width)
