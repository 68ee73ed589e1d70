# The arrays that a job fills, and what stands in them for windows without valid cells.

from libc.string cimport memcpy

from plan.axis cimport DIMS
from plan.boxes cimport Box, offset_in
from runtime.arrays cimport EMPTY_WINDOW, Array, Outcome, intp
from simd.vector cimport (
    LANES, LANE_IS_FLOAT, Flags, Vec, any_lane, at_most, choose, equal, every_lane, lane_t, less, load, splat, store,
    zero_unless,
)
from tile.views cimport View, scratch_view

# What stands in the result for a window without valid cells.
cdef struct Holes:
    bint filled, refused
    lane_t value
    intp min_count
    # Averages from `low` to `high` would round to `nodata`, so they move to the value below or above it.
    bint avoided
    lane_t low, nodata, high, below, above

cdef struct Results:
    Array values, indices
    Array totals    # A backward pass may need the valid cells or the first moment of each window.
    Array means     # ... or its mean.
    intp[DIMS] stride
    Array rows      # If its data is not NULL, kernels may write the values as this array...
    intp[DIMS] row_stride   # ... with these strides.
    Holes holes


cdef inline void hold_only(Results* results, const Box* box) noexcept nogil:
    """Say that the dense arrays of values and indices hold just a box of the results."""
    cdef View dense = scratch_view(NULL, box, 0, 1, 0)
    memcpy(results.stride, dense.stride, sizeof(dense.stride))
    memcpy(results.row_stride, dense.stride, sizeof(dense.stride))
    results.values.data -= offset_in(dense.stride, box.start) * results.values.itemsize
    results.indices.data -= offset_in(dense.stride, box.start) * results.indices.itemsize
    results.rows = results.values


cdef inline bint holds_any(const lane_t* values, intp count, lane_t low, lane_t high) noexcept nogil:
    """Tell whether any of `count` values lies from `low` to `high`."""
    cdef Flags found = every_lane(False)
    cdef intp i, whole = count // LANES * LANES
    for i from 0 <= i < whole by LANES:
        found = found | (at_most(splat(low), load(values + i)) & at_most(load(values + i), splat(high)))
    for i in range(whole, count):
        if low <= values[i] <= high:
            return True
    return any_lane(found)


cdef inline Vec avoiding_nodata(Vec value, const Holes* holes) noexcept nogil:
    cdef Flags near = at_most(splat(holes.low), value) & at_most(value, splat(holes.high))
    return choose(near, choose(less(value, splat(holes.nodata)), splat(holes.below), splat(holes.above)), value)


cdef inline void avoid_nodata(lane_t* values, intp count, Holes holes) noexcept nogil:
    cdef intp i
    for i from 0 <= i < count by LANES:
        store(values + i, avoiding_nodata(load(values + i), &holes))


cdef inline void fill_empty(lane_t* values, const lane_t* marks, intp count, lane_t empty, lane_t hole) noexcept nogil:
    cdef intp i
    for i from 0 <= i < count by LANES:
        store(values + i, choose(equal(load(marks + i), splat(empty)), splat(hole), load(values + i)))


cdef inline void drop_small_counts(lane_t* counts, intp count, intp least) noexcept nogil:
    cdef intp i
    for i from 0 <= i < count by LANES:
        store(counts + i, zero_unless(at_most(splat(<lane_t>least), load(counts + i)), load(counts + i)))


cdef inline void mark_holes(
    const Holes* holes, lane_t* values, lane_t* marks, intp count, lane_t empty, Outcome* outcome
) noexcept nogil:
    """Give the windows whose mark is `empty` their hole, and keep the other results from looking like one."""
    if holes.min_count > 1:
        drop_small_counts(marks, count, holes.min_count)
    if LANE_IS_FLOAT and holes.avoided:
        avoid_nodata(values, count, holes[0])
    if holes.filled:
        fill_empty(values, marks, count, empty, holes.value)
    elif holes.refused and holds_any(marks, count, empty, empty):
        outcome.status = EMPTY_WINDOW
