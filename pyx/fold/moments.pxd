# The steps of weighted pooling around its two sums.

from fold.careful cimport Careful, careful_weighted, least_safe_sum
from plan.boxes cimport Box, volume
from runtime.arrays cimport OK, intp
from simd.convert cimport is_nan
from simd.power cimport two_to
from simd.vector cimport (
    EXPONENT_BIAS, Flags, HIGHEST, LANES, Vec, any_lane, at_most, choose, equal, every_lane, lane_t, less, load,
    nan_where, splat, store, unequal, zero_unless,
)


cdef inline void square_cells(const lane_t* cells, lane_t* squares, intp count) noexcept nogil:
    """Make both moments plain sums, which long windows can share. A negative cell gives NaN, as in the rule."""
    cdef intp i
    for i from 0 <= i < count by LANES:
        store(squares + i, nan_where(less(load(cells + i), splat(0)), load(cells + i) * load(cells + i)))


cdef inline void divide_moments(
    Careful* careful, const Box* box, lane_t* values, const lane_t* squares, bint rescaled
) noexcept nogil:
    cdef Vec total, second, zero = splat(0), least = splat(least_safe_sum(careful.axes))
    cdef Flags safe, empty
    cdef intp i, lane, count = volume(box)
    for i from 0 <= i < count by LANES:
        total, second = load(values + i), load(squares + i)
        empty = equal(total, zero) & equal(second, zero)
        if rescaled:
            store(values + i, choose(empty | equal(total, splat(HIGHEST)), total, second / total))
            continue
        safe = at_most(least, second) & less(second, splat(HIGHEST))
        store(values + i, zero_unless(~empty, nan_where(~safe, second / total)))
        if careful.budget >= 0 and any_lane(~(safe | empty)):
            for lane in range(i, min(i + LANES, count)):
                if is_nan(values[lane]) and careful.outcome.status == OK:
                    values[lane] = <lane_t>careful_weighted(careful, box, lane)


cdef inline void weigh_weighted_gradient(
    lane_t* gradient, lane_t* second, const lane_t* pooled, const lane_t* totals, intp count, bint rescaled
) noexcept nogil:
    cdef Vec share, most = splat(HIGHEST if rescaled else two_to(EXPONENT_BIAS // 3))
    cdef Flags counts
    cdef intp i
    for i from 0 <= i < count by LANES:
        share = zero_unless(unequal(load(totals + i), splat(0)), load(gradient + i) / load(totals + i))
        # The share of a huge sum could underflow, so NaN sends its cells the careful way.
        share = nan_where(at_most(most, load(totals + i)), share)
        counts = unequal(load(gradient + i), splat(0)) if rescaled else every_lane(True)
        store(gradient + i, zero_unless(counts, share))
        store(second + i, zero_unless(counts, share * load(pooled + i)))
