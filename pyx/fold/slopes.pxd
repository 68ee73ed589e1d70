# The last step of a gradient that depends on the cells: each one's sums times its own factor of the derivative.

from libc.math cimport INFINITY, fabs

from fold.careful cimport Careful, Holders, careful_gradient
from fold.job cimport Job
from fold.reduction cimport LP, PLAIN, RESCALED, Reduction
from plan.boxes cimport Box, volume
from runtime.arrays cimport intp
from simd.convert cimport is_dense_lanes
from simd.power cimport absolute, raise_sizes
from simd.vector cimport (
    HIGHEST, LANES, Flags, Vec, any_lane, as_bits, choose, either_nan, equal, every_lane, from_bits, lane_t, less, load,
    load_once, nan_where, splat, store, unequal, zero_unless,
)
from tile.cells cimport writes_where_valid
from tile.transfer cimport walk
from tile.views cimport adjacent_cells


# Dense arrays of lanes, for slopes that are linear in the cell.
cdef struct Sloped:
    const lane_t* cells
    lane_t* gradients
    intp plane          # If there is a second sum, it lies this far after the first.
    bint* is_finite


cdef inline Vec weighted_gradient(Vec x, const lane_t* sums, intp plane) noexcept nogil:
    return (x + x) * load(sums) - load(sums + plane)


cdef inline Vec lp_gradient(Vec x, Vec slope, const lane_t* sums) noexcept nogil:
    return zero_unless(unequal(x, splat(0)), slope * load(sums))


cdef inline Flags is_not_finite(Vec value) noexcept nogil:
    return ~less(absolute(value), splat(HIGHEST))


cdef inline void write_sloped(const void* operand, intp start, intp count, lane_t* sums) noexcept nogil:
    cdef Sloped arrays = (<const Sloped*>operand)[0]
    cdef Flags spoilt = every_lane(False)
    cdef Vec x, gradient
    cdef intp i, at
    for i from 0 <= i < count by LANES:
        at = min(i, count - LANES)
        x = load_once(arrays.cells + start + at)
        gradient = weighted_gradient(x, sums + at, arrays.plane) if arrays.plane else lp_gradient(x, x, sums + at)
        spoilt = spoilt | is_not_finite(gradient)
        store(arrays.gradients + start + at, gradient)
    arrays.is_finite[0] &= not any_lane(spoilt)


cdef inline bint writes_gradients_directly(const Job* job, const Box* box, lane_t* sums) noexcept nogil:
    """Finish an ordinary tile of gradients on its way to the array, and tell whether that could be done."""
    cdef const Reduction* reduction = &job.reduction
    cdef bint is_finite = True, is_lp = reduction.formula == LP
    cdef intp stretch = adjacent_cells(box, job.x.stride)
    if reduction.care == RESCALED or job.x.borders != NULL or not is_dense_lanes(&job.target.values):
        return False
    if reduction.formula == PLAIN:
        return reduction.masked and writes_where_valid(&job.x, box, sums, <lane_t*>job.target.values.data)
    if reduction.masked or (is_lp and reduction.p != 2) or stretch < LANES or not is_dense_lanes(&job.x.array):
        return False
    cdef Sloped arrays = Sloped(
        <const lane_t*>job.x.array.data, <lane_t*>job.target.values.data, 0 if is_lp else job.plan.buffers.result_size,
        &is_finite,
    )
    walk(write_sloped, &arrays, job.x.stride, box, sums)
    return is_finite


cdef inline void apply_slopes(
    Careful* careful, const Holders* holders, const Box* box, lane_t* sums, intp plane, const lane_t* cells
) noexcept nogil:
    """Do any tile in scratch."""
    cdef const Reduction* reduction = holders.reduction
    cdef lane_t* second = sums + plane
    cdef bint weighted = reduction.formula != LP, linear = reduction.p == 1
    cdef Vec x, slope, gradient
    cdef intp i, lane, count = volume(box)
    cdef bint rescaled = reduction.care == RESCALED
    if not (weighted or linear):
        raise_sizes(cells, second, count, reduction.p - 1, False)
    for i from 0 <= i < count by LANES:
        x = load_once(cells + i)
        if weighted:
            gradient = weighted_gradient(x, sums + i, plane)
        else:
            slope = nan_where(either_nan(x, x), splat(1)) if linear else load(second + i)
            gradient = lp_gradient(x, from_bits(as_bits(slope) | (as_bits(x) & as_bits(splat(-0.0)))), sums + i)
        if rescaled:
            # The slope of a cell that only windows of another scale hold may be infinite.
            gradient = choose(equal(load(sums + i), splat(0)), -load(second + i) if weighted else splat(0), gradient)
        store(sums + i, gradient)
        if careful.budget >= 0 and any_lane(is_not_finite(gradient)):
            for lane in range(i, min(i + LANES, count)):
                if not fabs(sums[lane]) < INFINITY:
                    sums[lane] = <lane_t>careful_gradient(careful, holders, box, lane, cells[lane])
