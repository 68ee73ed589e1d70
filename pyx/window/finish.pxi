# Elementwise work after the passes: divide, take roots, turn codes into indices, and write.


from libc.float cimport DBL_MAX, FLT_MAX


cdef inline lane_t smallest_value() noexcept nogil:
    return first_lane(from_bits(splat_bits(1)))


cdef inline lane_t least_safe_sum(const Job* job) noexcept nogil:
    """Return the sum of powers above which terms lost to underflow cannot matter."""
    cdef double cells = <double>most_taps(&job.axes[DEPTH]) * most_taps(&job.axes[HEIGHT]) * most_taps(&job.axes[WIDTH])
    return <lane_t>(smallest_term() * cells * two_to(MANTISSA_BITS))


cdef void mark_unsafe_sums(lane_t* sums, intp count, lane_t least) noexcept nogil:
    """Replace sums that left the safe range by -1, which division turns into minus the window's share."""
    cdef Vec total
    cdef Flags unsafe
    cdef intp i
    for i from 0 <= i < count by LANES:
        total = load(sums + i)
        unsafe = (less(splat(0), total) & less(total, splat(least))) | equal(total, splat(HIGHEST))
        store(sums + i, choose(unsafe, splat(<lane_t>-1), total))


cdef void take_roots(Job* job, const Box* box, lane_t* values, lane_t* roots) noexcept nogil:
    cdef intp i, lane, count = volume(box)
    cdef double budget = patience(job, count)
    cdef Flags unsafe
    raise_sizes(values, roots, count, 1 / job.p)
    for i from 0 <= i < count by LANES:
        unsafe = less(load(values + i), splat(0))
        if any_lane(unsafe):
            store(roots + i, nan_where(unsafe, load(roots + i)))
            for lane in range(i, min(i + LANES, count) if budget >= 0 else i):
                if values[lane] < 0:
                    roots[lane] = <lane_t>careful_lp(job, box, lane, -values[lane], &budget)


cdef void divide_moments(Job* job, const Box* box, lane_t* values, const lane_t* squares) noexcept nogil:
    cdef Vec total, second, zero = splat(0), least = splat(least_safe_sum(job))
    cdef Flags safe, empty
    cdef intp i, lane, count = volume(box)
    cdef double budget = patience(job, count)
    for i from 0 <= i < count by LANES:
        total, second = load(values + i), load(squares + i)
        empty = equal(total, zero) & equal(second, zero)
        if job.care == RESCALED:
            store(values + i, choose(empty | equal(total, splat(HIGHEST)), total, second / total))
            continue
        safe = at_most(least, second) & less(second, splat(HIGHEST))
        store(values + i, zero_unless(~empty, nan_where(~safe, second / total)))
        if budget >= 0 and any_lane(~(safe | empty)):
            for lane in range(i, min(i + LANES, count)):
                if is_nan(values[lane]) and job.status == OK:
                    values[lane] = <lane_t>careful_weighted(job, box, lane, &budget)


cdef void restore_unit(const Job* job, lane_t* values, intp count) noexcept nogil:
    """Undo the division of the cells by a unit. A result that only rounding takes out of range stays finite."""
    cdef double most = (FLT_MAX if IS_FLOAT32 else DBL_MAX) / job.unit
    cdef intp i
    for i in range(count if job.care == RESCALED and job.restores_unit and job.unit != 1 else 0):
        if most < fabs(values[i]) < most * (1 + 1e-13):
            values[i] = <lane_t>copysign(most, values[i])
        values[i] *= <lane_t>job.unit


cdef void divide_exactly(
    Worker* worker, const Box* box, lane_t* low, const lane_t* high, lane_t* counts
) noexcept nogil:
    """Join the sums of halves and divide in 128 bits, rounding to nearest even."""
    cdef const Job* job = worker.job
    cdef const lane_t* divisors = NULL if job.divisor else counts if counts != NULL else tabulate(worker, box)
    cdef int bits = 8 * job.target.itemsize
    cdef bint is_signed = job.target.type in (INT8, INT16, INT32, INT64)
    cdef int128 least = -(<int128>1 << bits - 1) if is_signed else 0, most = (<int128>1 << bits - is_signed) - 1
    cdef int128 total, divisor, mean, rest
    cdef intp i
    for i in range(volume(box)):
        total = <int128>high[i] * (<int128>1 << 32) + <int128>low[i]
        divisor = <int128>job.divisor if divisors == NULL else <int128>divisors[i] + (divisors[i] == 0)
        mean = total // divisor - (total % divisor < 0)
        rest = 2 * (total - mean * divisor)
        mean += rest > divisor or (rest == divisor and mean & 1 != 0)
        mean = least if mean < least else most if mean > most else mean
        if job.holes.avoided and <lane_t>mean == job.holes.nodata:
            low[i] = job.holes.below if total < mean * divisor else job.holes.above
        else:
            low[i] = <lane_t>mean


cdef void place_positions(Worker* worker, const Box* box, lane_t* positions) noexcept nogil:
    """Turn positions within windows into positions within the plane, and -1 for none."""
    cdef const lane_t* corners = tabulate(worker, box)
    cdef Vec position, first = splat(<lane_t>corner_of(worker.job, box))
    cdef intp i, count = volume(box)
    for i from 0 <= i < count by LANES:
        position = load(positions + i)
        store(
            positions + i,
            choose(less(position, splat(nowhere())), position + (load(corners + i) + first), splat(<lane_t>-1)),
        )


cdef bint holds_any(const lane_t* values, intp count, lane_t low, lane_t high) noexcept nogil:
    """Tell whether any of `count` values lies from `low` to `high`."""
    cdef Flags found = every_lane(False)
    cdef intp i, whole = count // LANES * LANES
    for i from 0 <= i < whole by LANES:
        found = found | (at_most(splat(low), load(values + i)) & at_most(load(values + i), splat(high)))
    for i in range(whole, count):
        if low <= values[i] <= high:
            return True
    return any_lane(found)


cdef void avoid_nodata(lane_t* values, intp count, Holes holes) noexcept nogil:
    cdef Vec value, moved
    cdef Flags near
    cdef intp i
    for i from 0 <= i < count by LANES:
        value = load(values + i)
        near = at_most(splat(holes.low), value) & at_most(value, splat(holes.high))
        moved = choose(less(value, splat(holes.nodata)), splat(holes.below), splat(holes.above))
        store(values + i, choose(near, moved, value))


cdef void fill_empty(lane_t* values, const lane_t* marks, intp count, lane_t empty, lane_t nodata) noexcept nogil:
    cdef intp i
    for i from 0 <= i < count by LANES:
        store(values + i, choose(equal(load(marks + i), splat(empty)), splat(nodata), load(values + i)))


cdef void finish_forward(Worker* worker, const Box* box, lane_t* values) noexcept nogil:
    cdef Job* job = worker.job
    cdef intp count = volume(box), plane = job.schedule.result_size
    cdef lane_t* last = values + (job.planes - 1) * plane
    cdef lane_t* counts = last if job.counts else NULL
    cdef bint locates = gives_positions(job.rule)
    write_tile(&job.totals, job.target_stride, box, counts if job.counts else values)
    if LANE_IS_FLOAT and job.formula == LP and job.care != RESCALED:
        mark_unsafe_sums(values, count, least_safe_sum(job))
    if not scales_in_pass(job):
        scale_tile(values, count, worker.scaling)
    if LANE_BITS > 16 and locates:
        place_positions(worker, box, last)
    if LANE_IS_FLOAT:
        if job.averages and job.divisor == 0:
            divide_tile(worker, box, values, counts)
        if job.formula == LP:
            take_roots(job, box, values, values + 2 * plane)
            values += 2 * plane
        elif job.formula == WEIGHTED:
            divide_moments(job, box, values, last)
        elif job.rule == SAMPLE and holds_any(values, count, LOWEST, -smallest_value()):
            job.status = NEGATIVE_VALUE
        restore_unit(job, values, count)
    elif job.flips_sign_bit:
        flip_sign_bits(values, count)
    elif LANE_BITS == 64 and job.formula == WIDE_MEAN:
        divide_exactly(worker, box, values, values + plane, counts)
    if LANE_IS_FLOAT and job.holes.avoided:
        avoid_nodata(values, count, job.holes)
    if job.holes.filled:
        fill_empty(values, last, count, <lane_t>-1 if locates else neutral(job.rule), job.holes.value)
    elif job.holes.refused and holds_any(counts, count, 0, 0):
        job.status = EMPTY_WINDOW
    write_tile(&job.target, job.target_stride, box, values)
    write_tile(&job.indices, job.target_stride, box, last)


cdef void apply_slopes(
    const Worker* worker, const Box* box, lane_t* sums, intp plane, const lane_t* cells
) noexcept nogil:
    """Multiply the gathered weights by each cell's own factor of the derivative."""
    cdef const Job* job = worker.job
    cdef lane_t* second = sums + plane
    cdef bint weighted = job.formula == WEIGHTED, linear = job.p == 1
    cdef Vec x, slope, gradient
    cdef intp i, lane, count = volume(box)
    cdef bint rescaled = job.care == RESCALED
    cdef double budget = -1 if rescaled else patience(job, count)
    if not (weighted or linear):
        raise_sizes(cells, second, count, job.p - 1)
    for i from 0 <= i < count by LANES:
        x = load_once(cells + i)
        if weighted:
            gradient = (x + x) * load(sums + i) - load(second + i)
        else:
            slope = nan_where(either_nan(x, x), splat(1)) if linear else load(second + i)
            slope = from_bits(as_bits(slope) | (as_bits(x) & as_bits(splat(-0.0))))
            gradient = zero_unless(unequal(x, splat(0)), slope * load(sums + i))
        if rescaled:
            # The slope of a cell that only windows of another scale hold may be infinite.
            gradient = choose(equal(load(sums + i), splat(0)), -load(second + i) if weighted else splat(0), gradient)
        store(sums + i, gradient)
        if budget >= 0 and any_lane(~less(absolute(gradient), splat(HIGHEST))):
            for lane in range(i, min(i + LANES, count)):
                if not fabs(sums[lane]) < INFINITY:
                    sums[lane] = <lane_t>careful_gradient(worker, box, lane, cells[lane], &budget)


cdef void finish_backward(Worker* worker, const Box* box, lane_t* values) noexcept nogil:
    cdef const Job* job = worker.job
    cdef intp count = volume(box), plane = job.schedule.result_size
    cdef lane_t* cells = values + 2 * plane
    cdef lane_t* marks = values + 3 * plane
    if not (scales_in_pass(job) or divides_first(job)):
        scale_tile(values, count, worker.scaling)
    if job.x.data != NULL:
        read_tile(&job.x, job.target_stride, box, cells)
    if job.masked:
        hide_invalid(job, box, job.target_stride, cells, marks, 0, splat(1), splat(0))
        fill_empty(values, marks, count, 0, 0)
    if job.formula == PLAIN:
        restore_unit(job, values, count)
    else:
        divide_by_unit(job, cells, count)
        apply_slopes(worker, box, values, plane, cells)
    write_tile(&job.target, job.target_stride, box, values)


cdef inline bint scales_in_pass(const Job* job) noexcept nogil:
    return job.formula == PLAIN and job.planes == 1 and job.schedule.levels <= 1 and not divides_first(job)


cdef inline void finish(Worker* worker, const Box* box, lane_t* values) noexcept nogil:
    if LANE_IS_FLOAT and worker.job.backward:
        finish_backward(worker, box, values)
    elif uses_half_keys(worker.job):
        walk(write_half_keys, worker.job, worker.job.target_stride, box, values)
    else:
        finish_forward(worker, box, values)
