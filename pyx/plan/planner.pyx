# The steps from a job's geometry to its plan.

from plan.axis cimport (
    ADAPTIVE, CHANNEL, DEPTH, DIMS, HEIGHT, OUTER, SLIDING, SPREADING, UNEVEN, WIDTH, Axis, cells_in_row, extent,
    most_taps, overlaps, tap_step,
)
from plan.boxes cimport Box, all_targets, count_tiles, volume
from plan.schedule cimport (
    COLUMNS, DOUBLING, EDGES, FEW_VECTORS, FILTER, MOST_SEEDS, MOST_TAPS, SEGMENTS, SOFT_BYTES, TALLEST_STACK,
    TAPS, TURNED, VALID_PIXELS, Passes, Plan, folded_width, has_margins,
)
from plan.tiling cimport can_split, choose_tile, size_scratch, tile_edges
from plan.ways cimport arrange_passes, choose_way, is_global
from runtime.arrays cimport intp
from runtime.sizes cimport WORK_VECTOR_BYTES

cdef enum:
    REDUCED_VECTORS = 4096  # A float32 sum along the lanes stays within 1e-5 for this many vectors.
    SLICES = 8              # A job of fewer tiles than this cuts its huge windows into this many tasks...
    SLICED_WORK = 20000     # ... if each tile is this much work.


cdef void choose_reach(Plan* plan) noexcept nogil:
    cdef const Axis* axis
    cdef intp limit, channels = plan.axes[CHANNEL].sources
    cdef int dim
    for dim in range(DIMS):
        axis = &plan.axes[dim]
        limit = MOST_TAPS
        if dim == WIDTH and channels == 1 and axis.dilation == 1 and (
            axis.kind == ADAPTIVE or (axis.kind == SLIDING and (axis.targets == 1 or axis.stride >= plan.lanes.count))
        ):
            limit = REDUCED_VECTORS * plan.lanes.count
        if axis.kind == UNEVEN and not plan.needs.paired and channels <= FEW_VECTORS * plan.lanes.count:
            limit = MOST_TAPS * MOST_TAPS
        if dim == WIDTH and plan.tiling.group:
            limit = MOST_TAPS * plan.tiling.group
        plan.tiling.reach[dim] = axis.sources
        if most_taps(axis) > limit and can_split(plan, dim) and not plan.passes.scanned_dims >> dim & 1:
            plan.tiling.reach[dim] = limit * tap_step(axis)


cdef void estimate_work(Plan* plan) noexcept nogil:
    cdef Axis axis
    cdef Box everything = all_targets(plan.axes)
    cdef double sources = 1, taps = 0, product
    cdef int dim, number
    plan.buffers.most_taps = MOST_SEEDS
    for number in range(plan.passes.count):
        product = 1
        for dim in range(DEPTH, CHANNEL):
            axis = folded_width(plan.axes, &plan.passes) if dim == WIDTH else plan.axes[dim]
            if plan.passes.dims[number] >> dim & 1:
                if dim == WIDTH and has_margins(&plan.passes):
                    product *= MOST_SEEDS if plan.passes.way == DOUBLING else axis.kernel
                else:
                    product *= most_taps(&axis) if plan.needs.whole_windows else min(most_taps(&axis), <intp>MOST_TAPS)
        if plan.passes.way == FILTER and number == plan.passes.count - 1:
            plan.buffers.most_taps = max(plan.buffers.most_taps, plan.axes[HEIGHT].kernel)
            product = min(plan.axes[HEIGHT].kernel, <intp>TALLEST_STACK)
            product += min(plan.axes[WIDTH].kernel, <intp>MOST_SEEDS)
        plan.buffers.most_taps = max(plan.buffers.most_taps, <intp>product)
        taps += product
    for dim in range(DIMS):
        sources *= min(<double>plan.axes[dim].sources, <double>plan.axes[dim].targets * most_taps(&plan.axes[dim]))
    plan.work = sources * (1 + 3 * plan.passes.stages) + volume(&everything) * (2 + taps * plan.needs.planes / 2)
    plan.work /= min(plan.lanes.count, WORK_VECTOR_BYTES // plan.lanes.size)
    plan.tiling.tiles = count_tiles(&everything, plan.tiling.tile)
    plan.tiling.slices = 1
    if plan.tiling.levels > 1 and plan.tiling.tiles < SLICES and plan.work > <double>SLICED_WORK * plan.tiling.tiles:
        plan.tiling.slices = SLICES


cdef bint can_skip_pixels(const Plan* plan) noexcept nogil:
    """Tell whether the geometry suits VALID_PIXELS."""
    return plan.lanes.count <= plan.axes[CHANNEL].sources <= SOFT_BYTES and is_global(plan.axes)


cdef inline bint can_repeat_cells(const Plan* plan) noexcept nogil:
    """Tell whether the passes can read a border by themselves, for which they must hold whole rows."""
    cdef const Axis* width = &plan.axes[WIDTH]
    cdef intp row = width.sources * plan.axes[CHANNEL].sources * plan.lanes.size
    return (
        plan.passes.way == FILTER and plan.passes.count == 1 and row <= 2 * SOFT_BYTES
        and width.targets + extent(width) - 1 >= width.before + width.sources
    )


cdef void make_plan(Plan* plan, const Axis* windows) noexcept nogil:
    """Fill in a plan of zeros that has its `axes`, `lanes` and `needs`. `windows` are the forward axes."""
    cdef Passes* passes = &plan.passes
    cdef const Axis* axis
    cdef intp channels = plan.axes[CHANNEL].sources
    cdef int dim
    for dim in range(DEPTH, CHANNEL):
        axis = &plan.axes[dim]
        passes.overlaps = passes.overlaps or overlaps(&windows[dim])
        passes.gapped_dims |= (axis.kind == SPREADING and axis.kernel < axis.stride) << dim
    plan.why = choose_way(plan)
    arrange_passes(plan)
    passes.stages = plan.needs.stages or (plan.needs.repeats and not can_repeat_cells(plan))
    passes.finishes = plan.needs.finishes or (plan.needs.converts and passes.way != FILTER)
    passes.finishes |= plan.needs.counts_cells and not (passes.direct and passes.way == TAPS)
    passes.stages |= passes.way == FILTER and passes.count == 1 and not (plan.needs.reads_lanes or plan.needs.adds)
    if (passes.way == COLUMNS or passes.way == SEGMENTS) and passes.dims[0] >> WIDTH:
        # These passes load whole vectors of lanes, and a short row could end the array.
        passes.stages |= not plan.needs.reads_lanes or (
            passes.way == SEGMENTS and cells_in_row(&plan.axes[WIDTH]).count * channels < plan.lanes.count
        )
    passes.stages |= plan.needs.loads_densely and (
        passes.way != TAPS or passes.scanned_dims != 0 or channels % plan.lanes.count != 0
    )
    passes.stages |= passes.way == TURNED and not (passes.before_turning or plan.needs.reads_lanes)
    choose_reach(plan)
    if passes.way == EDGES:
        # Only whole wide pixels go through the kernels that convert as they load.
        passes.stages |= not plan.needs.reads_lanes and not (
            plan.axes[WIDTH].kind == UNEVEN and FEW_VECTORS * plan.lanes.count < channels <= SOFT_BYTES // 8
        )
        tile_edges(plan)
    else:
        choose_tile(plan)
    if passes.way == VALID_PIXELS:
        plan.tiling.tile[OUTER], plan.tiling.tile[CHANNEL] = 1, plan.axes[CHANNEL].targets
        size_scratch(plan)
    passes.divides = plan.needs.counts_cells and not passes.finishes
    estimate_work(plan)
