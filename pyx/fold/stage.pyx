# Elementwise work before the passes: convert, hide invalid cells, raise to a power, weigh a gradient.

from libc.string cimport memcpy

from fold.integers cimport Keys, keys_of, read_keys, split_halves, uses_keys
from fold.job cimport Job, Worker
from fold.moments cimport square_cells, weigh_weighted_gradient
from fold.norms cimport Powers, raise_to_power, read_powers, weigh_lp_gradient
from fold.reduction cimport (
    COUNT, LP, PLAIN, RESCALED, VARIANCE, WEIGHTED, WIDE_MEAN, Reduction, has_own_divisors, needs_totals,
)
from fold.rules cimport ARGMIN, MIN, RuleId, has_second, neutral, nowhere
from fold.scaling cimport divide_by_unit, divide_each, scale_tile, weigh_each
from fold.terms cimport tabulate
from plan.axis cimport WIDTH
from plan.boxes cimport Box, count_tiles, offset_in, volume
from plan.schedule cimport staged_width
from runtime.arrays cimport OK, UINT64, Array, intp
from simd.convert cimport flip_sign_bits, is_lane_type, lane_type
from simd.vector cimport LANES, LANE_BITS, LANE_IS_FLOAT, lane_t, load, store
from tile.cells cimport Cells, has_weights, read_cells, read_valid_cells
from tile.transfer cimport read_tile, walk
from tile.views cimport View, scratch_view
from tile.walk cimport walk_tiles


cdef void pool_again(Worker* worker, const Box* box, lane_t* pooled, lane_t* totals) noexcept nogil:
    """Run the forward pass for a box of windows, into scratch that stands in for its arrays."""
    cdef Job* forward = worker.forward.job
    cdef View dense = scratch_view(pooled, box, 0, 1, 0)
    cdef intp origin = offset_in(dense.stride, box.start)
    memcpy(worker.pooled.stride, dense.stride, sizeof(dense.stride))
    worker.pooled.values = Array(<char*>(pooled - origin), 0, sizeof(lane_t), lane_type(), NULL)
    if totals != NULL:
        worker.pooled.totals = Array(<char*>(totals - origin), 0, sizeof(lane_t), lane_type(), NULL)
    forward.target = worker.pooled
    walk_tiles(&worker.forward.walk, box, 0, count_tiles(box, forward.plan.tiling.tile))
    if forward.outcome.status != OK:
        worker.job.outcome.status = forward.outcome.status
    if forward.outcome.unresolved:
        worker.job.outcome.unresolved = True


cdef void stage_gradients(Worker* worker, const Box* box, lane_t* gradient, intp plane) noexcept nogil:
    """Turn each window's gradient into what its cells add up."""
    cdef const Job* job = worker.job
    cdef const Reduction* reduction = &job.reduction
    cdef lane_t* pooled = gradient + 2 * plane
    cdef lane_t* totals = gradient + 3 * plane if needs_totals(reduction) else NULL
    cdef intp i, count = volume(box)
    cdef bint rescaled = reduction.care == RESCALED
    read_tile(&job.source.array, job.source.stride, box, gradient)
    if job.forward != NULL:
        pool_again(worker, box, pooled, totals)
    elif reduction.formula != PLAIN:
        read_tile(&job.pooled.values, job.pooled.stride, box, pooled)
    if job.forward == NULL and totals != NULL:
        read_tile(&job.pooled.totals, job.pooled.stride, box, totals)
    if reduction.formula == PLAIN:
        divide_by_unit(reduction, gradient, count)
    if has_own_divisors(reduction):
        divide_each(gradient, totals if totals != NULL else tabulate(&worker.terms, box), count)
    elif reduction.divides_first:
        scale_tile(gradient, count, worker.scaling)
    if reduction.formula == VARIANCE:
        # Each gradient comes divided already. Times twice its window's mean, it is the second sum.
        for i from 0 <= i < count by LANES:
            store(gradient + plane + i, load(pooled + i) + load(pooled + i))
        weigh_each(gradient + plane, gradient, count)
    elif reduction.formula == WEIGHTED:
        weigh_weighted_gradient(gradient, gradient + plane, pooled, totals, count, rescaled)
    elif reduction.formula == LP and reduction.p != 1:
        weigh_lp_gradient(gradient, pooled, gradient + plane, count, reduction.p, rescaled)


cdef void stage_cells(
    const Reduction* reduction, const Cells* cells, const Box* box, lane_t* staged, intp plane
) noexcept nogil:
    """Turn each cell into what its windows fold."""
    cdef RuleId rule = reduction.rule
    cdef bint raises = LANE_IS_FLOAT and reduction.formula == LP, locates = has_second(rule)
    cdef lane_t* values = staged + 2 * plane if raises else staged
    cdef lane_t hidden = neutral(rule)
    cdef lane_t* marks = staged + max(1, reduction.planes - 1) * plane
    cdef bint is_plain = cells.array.strides == NULL and cells.borders == NULL
    cdef intp count = volume(box)
    cdef Keys keys = keys_of(&cells.array, rule)
    cdef Powers powers = Powers(&cells.array, reduction.p)
    if uses_keys(cells.array.type):
        walk(read_keys, &keys, cells.stride, box, staged)
        return
    if raises and is_lane_type(cells.array.type) and is_plain and not reduction.masked and reduction.care != RESCALED:
        walk(read_powers, &powers, cells.stride, box, staged)
        return
    if reduction.formula == COUNT:
        values, marks = marks, values
    if reduction.masked:
        if reduction.flips_sign_bit:
            hidden = <lane_t>(-1 if rule == MIN or rule == ARGMIN else 0)
        read_valid_cells(
            cells, box, values, marks, hidden, 0 if locates else 1, nowhere() if locates else neutral(rule),
            reduction.formula == PLAIN,
        )
    else:
        read_cells(cells, box, values)
    if LANE_IS_FLOAT:
        divide_by_unit(reduction, values, count)
        if has_weights(cells) and reduction.formula == PLAIN:
            weigh_each(values, marks, count)
        if raises:
            raise_to_power(values, staged, count, reduction.p)
        elif reduction.formula == WEIGHTED and not locates:
            square_cells(values, staged + plane, count)
    elif reduction.flips_sign_bit:
        flip_sign_bits(values, count)
    elif LANE_BITS == 64 and reduction.formula == WIDE_MEAN:
        split_halves(values, values + plane, count, cells.array.type != UINT64)


cdef View stage(Worker* worker, const Box* wanted) noexcept nogil:
    """Return the planes that the passes fold, for a box of the source."""
    cdef const Job* job = worker.job
    cdef const Reduction* reduction = &job.reduction
    cdef intp plane = job.plan.buffers.staged_size
    cdef Box box = wanted[0]
    box.size[WIDTH] = staged_width(job.plan.axes, wanted.size[WIDTH], LANES)
    if box.size[WIDTH] > wanted.size[WIDTH]:
        box.start[WIDTH] = 0
    if volume(&box) and not reduction.backward:
        stage_cells(reduction, &job.source, &box, worker.staged, plane)
    elif LANE_IS_FLOAT:
        if volume(&box):
            stage_gradients(worker, &box, worker.staged, plane)
    cdef int planes = 1 if has_second(reduction.rule) and not reduction.masked else reduction.planes
    cdef View result = scratch_view(worker.staged, &box, 0, planes, plane)
    result.data += (wanted.start[WIDTH] - box.start[WIDTH]) * result.stride[WIDTH] * sizeof(lane_t)
    return result
