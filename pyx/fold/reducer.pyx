# The fold engine as the tile walk sees it: stage a piece, fold it pass by pass, merge pieces, and finish.

from libc.stdint cimport int64_t

from fold.draws cimport draw_tile
from fold.finish cimport finish
from fold.folder cimport make_folder
from fold.job cimport Job, Worker, scales_in_pass
from fold.pieces cimport fold_piece, fold_valid_pixels, merge_planes
from fold.reduction cimport (
    FEW_WINDOWS, PLAIN, RESCALED, VARIANCE, Reduction, has_own_divisors, scaling_of, spare_planes,
)
from fold.rules cimport (
    ARGMAX, ARGMIN, DIVIDE, MOMENTS, SAMPLE, SUM, RuleId, Scaling, gives_positions, has_second, neutral, unscaled,
)
from fold.runs cimport index_place
from fold.sources cimport widens_on_load
from fold.stage cimport stage
from fold.variance cimport finish_variances, merge_deviations, reduce_deviations
from plan.axis cimport CHANNEL, DEPTH, HEIGHT, OUTER, WIDTH, Axis
from plan.boxes cimport Box, offset_in
from plan.planner cimport can_skip_pixels, make_plan
from plan.schedule cimport STRIP, VALID_PIXELS, Lanes, Needs, Plan
from plan.ways cimport dim_to_hide
from runtime.arrays cimport Type, intp, is_half
from runtime.sizes cimport carve
from simd.convert cimport fill, is_lane_type
from simd.vector cimport IS_FLOAT64, LANES, LANE_IS_FLOAT, PERMUTES_CHEAPLY, lane_t
from tile.borders cimport CONSTANT, NO_BORDER, Border
from tile.cells cimport view_of_cells
from tile.results cimport Results
from tile.views cimport OWN_CACHE_BYTES, View
from tile.walk cimport Reducer, merge_slices, walk_slices, walk_tiles


cdef inline void aim_at_outputs(const Results* target, const Box* box, View* tile) noexcept nogil:
    """Let the fold fetch the lines that its values and indices will go to, while it has other work to do."""
    cdef intp start = offset_in(target.stride, box.start)
    if target.indices.data != NULL and is_lane_type(target.values.type) and target.indices.size * 8 > OWN_CACHE_BYTES:
        tile.destination = (<intp>target.values.data - <intp>tile.data) // <intp>sizeof(lane_t) + start
        if target.indices.itemsize == 8:
            tile.index_origin = <size_t>(<int64_t*>target.indices.data + start) - index_place(<lane_t*>tile.data)


cdef void reduce_piece(void* state, const Box* source, const Box* target, View* result) noexcept nogil:
    cdef Worker* worker = <Worker*>state
    cdef const Job* job = worker.job
    cdef RuleId rule = job.reduction.rule
    cdef lane_t* values = <lane_t*>result.data
    cdef lane_t mark
    cdef intp valid
    if job.plan.passes.way == VALID_PIXELS:
        valid = fold_valid_pixels(&worker.folder, rule, &job.source, source, values)
        if job.reduction.counts:
            mark = <lane_t>valid if rule == SUM else <lane_t>1 if valid else neutral(rule)
            fill(values + result.plane, source.size[CHANNEL], mark)
        return
    if LANE_IS_FLOAT and rule == SAMPLE:
        draw_tile(&job.draws, job.target.stride, target, values + 2 * result.plane)
    aim_at_outputs(&job.target, target, result)
    cdef View cells = stage(worker, source) if job.plan.passes.stages else view_of_cells(&job.source, source)
    cdef Scaling scaling = worker.scaling if scales_in_pass(job) else unscaled()
    fold_piece(&worker.folder, rule, scaling, &cells, source, result, target)


cdef void merge_pieces(void* state, lane_t* result, const lane_t* later, intp count) noexcept nogil:
    cdef const Job* job = (<Worker*>state).job
    merge_planes(job.reduction.rule, result, later, count, job.reduction.planes, job.plan.buffers.result_size)


cdef intp start_worker(Worker* worker, Job* job, char* scratch) noexcept nogil:
    """Share out scratch and return the bytes used; with NULL, only measure."""
    cdef const Plan* plan = &job.plan
    cdef const Reduction* reduction = &job.reduction
    cdef intp used = 0, lane = sizeof(lane_t), level = spare_planes(reduction) * plan.buffers.result_size
    cdef intp terms = plan.buffers.staged_size if reduction.backward else plan.buffers.result_size
    cdef bint tabulates = has_own_divisors(reduction) or gives_positions(reduction.rule)
    worker.job, worker.scaling, worker.pooled = job, scaling_of(reduction), job.pooled
    worker.folder = make_folder(plan, &job.segments, scratch, &used)
    worker.staged = <lane_t*>carve(scratch, &used, spare_planes(reduction) * plan.buffers.staged_size * lane)
    worker.walk.axes = &plan.axes[0]
    worker.walk.tiling = &plan.tiling
    worker.walk.reducer = Reducer(worker, reduce_piece, merge_pieces, finish)
    if IS_FLOAT64:
        if reduction.formula == VARIANCE and not reduction.backward:
            worker.walk.reducer = Reducer(worker, reduce_deviations, merge_deviations, finish_variances)
            worker.retry = <lane_t*>carve(scratch, &used, level * lane)
    if plan.needs.hidden_dim:
        worker.folder.hidden = &job.source
    worker.folder.counts_padding = reduction.counts_padding
    if not plan.passes.stages:
        worker.folder.borders = job.source.borders
    worker.walk.direct = NULL if plan.passes.finishes else &job.target
    worker.walk.result = <lane_t*>carve(scratch, &used, plan.tiling.levels * level * lane)
    worker.walk.planes, worker.walk.plane_size = reduction.planes, plan.buffers.result_size
    worker.walk.level_size = level
    worker.terms.windows, worker.terms.tabulated.size[OUTER] = &job.windows[0], 0
    worker.terms.averages, worker.terms.counts_padding = reduction.averages, reduction.counts_padding
    worker.terms.table = <lane_t*>carve(scratch, &used, 2 * terms * lane if tabulates else 0)
    return used


cdef void pool_tiles(void* given, intp first, intp last, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>given
    cdef Worker worker, forward_worker
    cdef Job forward
    scratch += start_worker(&worker, job, scratch)
    if job.forward != NULL:
        forward, worker.forward = job.forward[0], &forward_worker
        start_worker(worker.forward, &forward, scratch)
    walk_tiles(&worker.walk, &job.region, first, last)


cdef void pool_slices(void* given, intp first, intp last, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>given
    cdef Worker worker
    start_worker(&worker, job, scratch)
    walk_slices(&worker.walk, &job.region, first, last, job.partials)


cdef void finish_slices(void* given, intp first, intp last, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>given
    cdef Worker worker
    start_worker(&worker, job, scratch)
    merge_slices(&worker.walk, &job.region, first, last, job.partials)


cdef inline bint only_repeats(const Job* job) noexcept nogil:
    """Tell whether a job's borders just repeat cells around whole planes, and whether their rows fill a stack."""
    cdef const Border* borders = job.source.borders
    cdef const Axis* axes = &job.plan.axes[0]
    return (
        borders[DEPTH].mode == NO_BORDER and CONSTANT not in (borders[HEIGHT].mode, borders[WIDTH].mode)
        and 0 <= -borders[WIDTH].origin <= axes[WIDTH].sources - borders[WIDTH].length
        and borders[WIDTH].length * axes[CHANNEL].sources >= STRIP * LANES
    )


cdef void plan_job(Job* job, Type source, Type target, int demands) noexcept nogil:
    """Tell the planner what the job's reduction needs. The job's plan has its axes, and no decisions yet."""
    cdef Reduction* reduction = &job.reduction
    cdef Needs* needs = &job.plan.needs
    cdef bint valid_pixels = demands & READS_VALID_PIXELS
    needs.loads_densely = widens_on_load(source) and is_half(source) and reduction.rule in (ARGMAX, ARGMIN)
    cdef bint loads = is_lane_type(source) or needs.loads_densely or (
        widens_on_load(source) and not has_second(reduction.rule) and not reduction.areas
    )
    cdef bint plain = reduction.formula == PLAIN, rescaled = reduction.care == RESCALED
    needs.repeats, needs.adds = job.source.borders != NULL, reduction.rule == SUM
    if needs.repeats and (reduction.masked or not only_repeats(job)):
        demands |= STAGES
    needs.converts = not is_lane_type(target)
    job.plan.lanes = Lanes(LANES, sizeof(lane_t), PERMUTES_CHEAPLY)
    reduction.divides_first = (
        reduction.backward and job.source.stride[OUTER] < job.target.stride[OUTER] // 2
        and scaling_of(reduction).kind == DIVIDE
    )
    needs.planes, needs.paired = reduction.planes, has_second(reduction.rule)
    needs.spare_planes = spare_planes(reduction) + 2 * (reduction.backward and has_own_divisors(reduction))
    needs.locates, needs.whole_windows = gives_positions(reduction.rule), reduction.rule == SAMPLE
    needs.single_planes = demands & SINGLE_PLANES != 0
    needs.valid_pixels, needs.reads_lanes, needs.areas = valid_pixels, is_lane_type(source), reduction.areas
    if reduction.backward:
        needs.stages = not (loads and plain) or has_own_divisors(reduction) or reduction.divides_first or rescaled
    elif not valid_pixels:
        needs.stages = not loads or not (plain or reduction.rule == MOMENTS) or rescaled
        if reduction.masked and not (needs.stages or needs.paired or reduction.areas or demands & STAGES):
            needs.hidden_dim = 0 if reduction.flips_sign_bit else dim_to_hide(&job.plan)
        needs.stages |= reduction.masked and not needs.hidden_dim
    needs.stages |= demands & STAGES != 0
    needs.finishes = (
        (needs.converts and not needs.adds) or not plain or reduction.planes > 1 or valid_pixels or rescaled
        or demands & FINISHES != 0
        or (reduction.masked and reduction.backward)
    )
    needs.counts_cells = has_own_divisors(reduction) and not reduction.backward
    needs.finishes |= needs.counts_cells and (needs.converts or reduction.masked or not LANE_IS_FLOAT)
    make_plan(&job.plan, job.windows)


cdef bint can_read_valid_pixels(const Job* job, Type source) noexcept nogil:
    """Tell whether a planned job could skip the pixels that a mask for all channels hides."""
    cdef const Reduction* reduction = &job.reduction
    return (
        reduction.masked and reduction.care == FEW_WINDOWS and not reduction.backward and reduction.formula == PLAIN
        and not has_second(reduction.rule) and not (reduction.averages and reduction.divisor)
        and job.source.borders == NULL
        and (is_lane_type(source) or widens_on_load(source)) and can_skip_pixels(&job.plan)
    )
