# The end of a plain pool of cells with gaps, in one loop: divide, fill in the holes, and write.

from fold.job cimport Job
from fold.reduction cimport PLAIN, RESCALED, Reduction, has_own_divisors
from plan.boxes cimport Box
from runtime.arrays cimport intp
from simd.convert cimport is_dense_lanes
from simd.vector cimport LANES, LOWEST, Vec, choose, equal, lane_t, less, load, splat, store
from tile.results cimport Holes, avoiding_nodata
from tile.transfer cimport walk
from tile.views cimport adjacent_cells


cdef struct Gapped:
    lane_t* results
    intp plane      # Each window's mark lies this far after its value.
    lane_t empty    # This mark says that a window has no valid cell.
    bint divides
    Holes holes


cdef inline void write_gapped(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    cdef Gapped gapped = (<const Gapped*>operand)[0]
    cdef Vec value, mark, least = splat(<lane_t>gapped.holes.min_count if gapped.holes.min_count > 1 else LOWEST)
    cdef intp i, at
    for i from 0 <= i < count by LANES:
        at = min(i, count - LANES)
        value, mark = load(row + at), load(row + gapped.plane + at)
        value = value / mark if gapped.divides else value
        value = avoiding_nodata(value, &gapped.holes) if gapped.holes.avoided else value
        value = choose(equal(mark, splat(gapped.empty)) | less(mark, least), splat(gapped.holes.value), value)
        store(gapped.results + start + at, value)


cdef inline bint writes_gapped_directly(const Job* job, const Box* box, lane_t* values, lane_t empty) noexcept nogil:
    """Finish a tile of float lanes on its way to the array, and tell whether that could be done."""
    cdef const Reduction* reduction = &job.reduction
    if not (reduction.counts and reduction.formula == PLAIN and job.target.holes.filled) or reduction.divisor:
        return False
    if reduction.care == RESCALED or job.target.totals.data != NULL or not is_dense_lanes(&job.target.values):
        return False
    if adjacent_cells(box, job.target.stride) < LANES:
        return False
    cdef Gapped gapped = Gapped(
        <lane_t*>job.target.values.data, job.plan.buffers.result_size, empty, has_own_divisors(reduction),
        job.target.holes,
    )
    walk(write_gapped, &gapped, job.target.stride, box, values)
    return True
