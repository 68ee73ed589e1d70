# Elementwise work after the passes: divide, take roots, turn codes into indices, and write.

from fold.careful cimport Careful, Holders, careful_for, least_safe_sum
from fold.gaps cimport writes_gapped_directly
from fold.integers cimport Keys, divide_exactly, keys_of, uses_keys, write_keys
from fold.job cimport Job, Worker, scales_in_pass
from fold.moments cimport divide_moments
from fold.norms cimport mark_unsafe_sums, take_roots
from fold.reduction cimport COUNT, LP, PLAIN, RESCALED, WEIGHTED, WIDE_MEAN, Reduction, has_own_divisors
from fold.rules cimport SAMPLE, gives_positions, neutral, nowhere
from fold.scaling cimport divide_by_unit, divide_each, restore_unit, scale_tile, weigh_each
from fold.slopes cimport apply_slopes, writes_gradients_directly
from fold.sources cimport LOCATES
from fold.terms cimport place_positions, tabulate
from plan.boxes cimport Box, volume
from runtime.arrays cimport NEGATIVE_VALUE, intp
from simd.convert cimport flip_sign_bits
from simd.vector cimport LANE_BITS, LANE_IS_FLOAT, LOWEST, first_lane, from_bits, lane_t, splat_bits
from tile.borders cimport index_repeated_cells
from tile.cells cimport read_cells, read_valid_cells
from tile.results cimport Results, drop_small_counts, holds_any, mark_holes
from tile.transfer cimport walk, write_tile


cdef inline lane_t* finish_floats(Worker* worker, const Box* box, lane_t* values, lane_t* last) noexcept nogil:
    """Turn sums into results, and return the plane that holds them."""
    cdef Job* job = worker.job
    cdef const Reduction* reduction = &job.reduction
    cdef intp count = volume(box), plane = job.plan.buffers.result_size
    cdef Careful careful = careful_for(reduction, job.windows, &job.source, count, job.plan.tiling.tiles, &job.outcome)
    if has_own_divisors(reduction):
        divide_each(values, last if reduction.counts else tabulate(&worker.terms, box), count)
    if reduction.formula == LP:
        take_roots(&careful, box, values, values + 2 * plane)
        values += 2 * plane
    elif reduction.formula == WEIGHTED:
        divide_moments(&careful, box, values, last, reduction.care == RESCALED)
    elif reduction.rule == SAMPLE and holds_any(values, count, LOWEST, -first_lane(from_bits(splat_bits(1)))):
        job.outcome.status = NEGATIVE_VALUE
    restore_unit(reduction, values, count)
    return values


cdef void finish_forward(Worker* worker, const Box* box, lane_t* values) noexcept nogil:
    cdef Job* job = worker.job
    cdef const Reduction* reduction = &job.reduction
    cdef const Results* target = &job.target
    cdef intp count = volume(box), plane = job.plan.buffers.result_size
    cdef lane_t* last = values + (reduction.planes - 1) * plane
    cdef const lane_t* divisors = NULL
    cdef bint gives_taps = job.plan.needs.counts_taps, locates = gives_positions(reduction.rule) and not gives_taps
    # A narrow type saturates, so the tap of an empty window becomes its largest value.
    cdef lane_t empty = nowhere() if gives_taps else <lane_t>-1 if locates else neutral(reduction.rule)
    cdef Keys keys = keys_of(&target.values, reduction.rule)
    if uses_keys(job.source.array.type):
        walk(write_keys, &keys, target.stride, box, values)
        return
    if LANE_IS_FLOAT and writes_gapped_directly(job, box, values, empty):
        return
    write_tile(&target.totals, target.stride, box, last if reduction.counts else values)
    if reduction.formula == COUNT:
        drop_small_counts(values, count, target.holes.min_count)
        write_tile(&target.values, target.stride, box, values)
        return
    if LANE_IS_FLOAT and reduction.formula == LP and reduction.care != RESCALED:
        mark_unsafe_sums(values, count, least_safe_sum(job.windows))
    if not scales_in_pass(job):
        scale_tile(values, count, worker.scaling)
    if LOCATES and locates:
        place_positions(&worker.terms, box, last)
    if LANE_IS_FLOAT:
        values = finish_floats(worker, box, values, last)
    elif reduction.flips_sign_bit:
        flip_sign_bits(values, count)
    elif LANE_BITS == 64 and reduction.formula == WIDE_MEAN:
        if has_own_divisors(reduction):
            divisors = last if reduction.counts else tabulate(&worker.terms, box)
        divide_exactly(values, values + plane, count, reduction.divisor, divisors, target)
    mark_holes(&target.holes, values, last, count, empty, &job.outcome)
    write_tile(&target.values, target.stride, box, values)
    if LOCATES and locates and job.source.borders != NULL:
        index_repeated_cells(job.source.borders, job.windows, last, count)
    write_tile(&target.indices, target.stride, box, last)


cdef void finish_backward(Worker* worker, const Box* box, lane_t* values) noexcept nogil:
    cdef Job* job = worker.job
    cdef const Reduction* reduction = &job.reduction
    cdef intp count = volume(box), plane = job.plan.buffers.result_size
    cdef lane_t* cells = values + 2 * plane
    cdef lane_t* marks = values + 3 * plane
    cdef Careful careful = careful_for(reduction, job.windows, &job.x, count, job.plan.tiling.tiles, &job.outcome)
    cdef Holders holders = Holders(&job.plan.axes[0], reduction, &job.source, &worker.pooled)
    if not (scales_in_pass(job) or reduction.divides_first):
        scale_tile(values, count, worker.scaling)
    if writes_gradients_directly(job, box, values):
        return
    if reduction.masked:
        read_valid_cells(&job.x, box, cells, marks, 0, 1, 0, True)
    elif job.x.array.data != NULL:
        read_cells(&job.x, box, cells)
    if reduction.formula == PLAIN:
        restore_unit(reduction, values, count)
    else:
        divide_by_unit(reduction, cells, count)
        apply_slopes(&careful, &holders, box, values, plane, cells)
    if reduction.masked:
        weigh_each(values, marks, count)
    write_tile(&job.target.values, job.target.stride, box, values)


cdef void finish(void* state, const Box* box, lane_t* values) noexcept nogil:
    if not (<Worker*>state).job.reduction.backward:
        finish_forward(<Worker*>state, box, values)
    elif LANE_IS_FLOAT:
        finish_backward(<Worker*>state, box, values)
