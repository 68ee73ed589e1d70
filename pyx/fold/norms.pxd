# The steps of Lp pooling around its sum: powers before it, and roots after it.

from fold.careful cimport Careful, careful_lp
from fold.reduction cimport smallest_term
from plan.boxes cimport Box, volume
from runtime.arrays cimport Array, intp
from simd.convert cimport read_lanes
from simd.power cimport absolute, raise_sizes, two_to
from simd.vector cimport (
    EXPONENT_BIAS, HIGHEST, LANES, Flags, Vec, any_lane, choose, equal, lane_t, larger, less, load, load_once,
    nan_where, splat, store, unequal, zero_unless,
)


cdef inline void raise_to_small_power(const lane_t* cells, lane_t* terms, intp count, int p) noexcept nogil:
    cdef Vec x, floor = splat(smallest_term())
    cdef intp i
    for i from 0 <= i < count by LANES:
        x = load_once(cells + i)
        store(terms + i, zero_unless(unequal(x, splat(0)), larger(floor, x * x if p == 2 else absolute(x) * x * x)))


cdef inline void raise_to_power(const lane_t* cells, lane_t* terms, intp count, double p) noexcept nogil:
    """Write the terms of an Lp sum for whole vectors of `cells`, which lie elsewhere."""
    cdef Vec floor = splat(smallest_term())
    cdef intp i
    if p == 2:
        raise_to_small_power(cells, terms, count, 2)
    elif p == 3:
        raise_to_small_power(cells, terms, count, 3)
    else:
        raise_sizes(cells, terms, count, p, p > 1)
        for i from 0 <= i < count * (p > 1) by LANES:
            store(terms + i, zero_unless(unequal(load(cells + i), splat(0)), larger(floor, load(terms + i))))


# An array of lanes whose powers are staged without a copy.
cdef struct Powers:
    const Array* array
    double p


cdef inline void read_powers(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    """Raise a stretch straight from the array, but for a tail too short to load whole."""
    cdef const Powers* powers = <const Powers*>operand
    cdef lane_t[LANES] tail
    cdef intp whole = count if start + count + LANES <= powers.array.size else count // LANES * LANES
    raise_to_power(<const lane_t*>powers.array.data + start, row, whole, powers.p)
    if whole < count:
        store(tail, splat(0))
        read_lanes(powers.array, start + whole, count - whole, tail)
        raise_to_power(tail, row + whole, LANES, powers.p)


cdef inline void mark_unsafe_sums(lane_t* sums, intp count, lane_t least) noexcept nogil:
    """Replace sums that left the safe range by -1, which division turns into minus the window's share."""
    cdef Vec total
    cdef Flags unsafe
    cdef intp i
    for i from 0 <= i < count by LANES:
        total = load(sums + i)
        unsafe = (less(splat(0), total) & less(total, splat(least))) | equal(total, splat(HIGHEST))
        store(sums + i, choose(unsafe, splat(<lane_t>-1), total))


cdef inline void take_roots(Careful* careful, const Box* box, lane_t* values, lane_t* roots) noexcept nogil:
    cdef intp i, lane, count = volume(box)
    cdef Flags unsafe
    raise_sizes(values, roots, count, 1 / careful.p, False)
    for i from 0 <= i < count by LANES:
        unsafe = less(load(values + i), splat(0))
        if any_lane(unsafe):
            store(roots + i, nan_where(unsafe, load(roots + i)))
            for lane in range(i, min(i + LANES, count) if careful.budget >= 0 else i):
                if values[lane] < 0:
                    roots[lane] = <lane_t>careful_lp(careful, box, lane, -values[lane])


cdef inline void weigh_lp_gradient(
    lane_t* gradient, const lane_t* pooled, lane_t* factors, intp count, double p, bint rescaled
) noexcept nogil:
    """Divide by pooled ** (p - 1). NaN marks factors so extreme that the cells must be done carefully."""
    cdef Vec factor, least = splat(two_to(-EXPONENT_BIAS // 3)), most = splat(two_to(EXPONENT_BIAS // 3))
    cdef Flags safe
    cdef intp i
    raise_sizes(pooled, factors, count, p - 1, False)
    for i from 0 <= i < count by LANES:
        factor = load(factors + i)
        safe = less(load(pooled + i), splat(HIGHEST)) if rescaled else less(least, factor) & less(factor, most)
        factor = nan_where(~safe, load(gradient + i) / factor)
        if rescaled:
            factor = zero_unless(unequal(load(gradient + i), splat(0)), factor)
        store(gradient + i, zero_unless(unequal(load(pooled + i), splat(0)), factor))
