# Elementwise work before the passes: convert, hide invalid cells, raise to a power, weigh a gradient.
# Tiles are scratch with room to spare, so these loops run over whole vectors.


cdef inline lane_t two_to(int exponent) noexcept nogil:
    return first_lane(two_to_rounded(splat(exponent) + rounder()))


cdef inline lane_t smallest_term() noexcept nogil:
    """Return what a nonzero power is raised to, so that only a window of zeros sums to zero."""
    return two_to(4 - EXPONENT_BIAS)


cdef void flip_sign_bits(lane_t* values, intp count) noexcept nogil:
    cdef intp i
    for i from 0 <= i < count by LANES:
        store(values + i, from_bits(load_bits(values + i) ^ as_bits(splat(LOWEST))))


cdef void hide_invalid(
    const Job* job, const Box* box, const intp* stride, lane_t* values, lane_t* marks, lane_t hidden, Vec yes, Vec no
) noexcept nogil:
    """Replace invalid values by `hidden`, and mark each cell `yes` or `no`."""
    cdef bint has_mask = job.mask != NULL or job.exact_nodata != NULL
    cdef bint has_nodata = job.has_nodata, nodata_is_nan = job.nodata != job.nodata
    cdef Vec value, nodata = splat(job.nodata)
    cdef Flags valid
    cdef intp i, count = volume(box)
    if has_mask:
        walk(read_validity, job, stride, box, marks)
    for i from 0 <= i < count by LANES:
        value = load(values + i)
        valid = unequal(load(marks + i), splat(0)) if has_mask else every_lane(True)
        if has_nodata:
            valid = valid & (equal(value, value) if nodata_is_nan else unequal(value, nodata))
        store(values + i, choose(valid, value, splat(hidden)))
        store(marks + i, choose(valid, yes, no))


cdef inline void raise_to_small_power(const lane_t* cells, lane_t* terms, intp count, int p) noexcept nogil:
    cdef Vec x, floor = splat(smallest_term())
    cdef intp i
    for i from 0 <= i < count by LANES:
        x = load_once(cells + i)
        store(terms + i, zero_unless(unequal(x, splat(0)), larger(floor, x * x if p == 2 else absolute(x) * x * x)))


cdef void raise_to_power(const lane_t* cells, lane_t* terms, intp count, double p) noexcept nogil:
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


cdef void read_powers(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    """Raise a stretch straight from the array, but for a tail too short to load whole."""
    cdef const Job* job = <const Job*>operand
    cdef lane_t[LANES] tail
    cdef intp whole = count if start + count + LANES <= job.source.size else count // LANES * LANES
    raise_to_power(<const lane_t*>job.source.data + start, row, whole, job.p)
    if whole < count:
        store(tail, splat(0))
        read_lanes(&job.source, start + whole, count - whole, tail)
        raise_to_power(tail, row + whole, LANES, job.p)


cdef void split_halves(lane_t* low, lane_t* high, intp count, bint is_signed) noexcept nogil:
    cdef intp i
    for i in range(count):
        high[i] = <lane_t>(<int64_t>low[i] >> 32 if is_signed else <int64_t>(<uint64_t>low[i] >> 32))
        low[i] = <lane_t><uint32_t>low[i]


cdef void scale_tile(lane_t* values, intp count, Scaling scaling) noexcept nogil:
    cdef intp i
    if scaling.kind != UNSCALED:
        for i from 0 <= i < count by LANES:
            store(values + i, scaled(load(values + i), scaling))


cdef void divide_by_unit(const Job* job, lane_t* values, intp count) noexcept nogil:
    if job.care == RESCALED and job.unit != 1:
        scale_tile(values, count, Scaling(DIVIDE, 0, splat(<lane_t>job.unit)))


cdef inline bint divides_first(const Job* job) noexcept nogil:
    """Tell whether a shared divisor is best applied to the gradients, which are fewer than the cells."""
    return job.backward and job.source_stride[OUTER] < job.target_stride[OUTER] // 2 and scaling_of(job).kind == DIVIDE


cdef void divide_tile(Worker* worker, const Box* box, lane_t* values, lane_t* counts) noexcept nogil:
    """Divide each window by a divisor of its own: its valid cells if `counts` is given, or its geometry's."""
    cdef const lane_t* divisors = counts if counts != NULL else tabulate(worker, box)
    cdef intp i, count = volume(box)
    for i from 0 <= i < count by LANES:
        store(values + i, load(values + i) / larger(load(divisors + i), splat(1)))


cdef void weigh_lp_gradient(
    lane_t* gradient, const lane_t* pooled, lane_t* factors, intp count, double p, bint rescaled
) noexcept nogil:
    """Divide by pooled ** (p - 1). NaN marks factors so extreme that the cells must be done carefully."""
    cdef Vec factor, least = splat(two_to(-EXPONENT_BIAS // 3)), most = splat(two_to(EXPONENT_BIAS // 3))
    cdef Flags safe
    cdef intp i
    raise_sizes(pooled, factors, count, p - 1)
    for i from 0 <= i < count by LANES:
        factor = load(factors + i)
        safe = less(load(pooled + i), splat(HIGHEST)) if rescaled else less(least, factor) & less(factor, most)
        factor = nan_where(~safe, load(gradient + i) / factor)
        if rescaled:
            factor = zero_unless(unequal(load(gradient + i), splat(0)), factor)
        store(gradient + i, zero_unless(unequal(load(pooled + i), splat(0)), factor))


cdef void weigh_weighted_gradient(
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


cdef void pool_again(Worker* worker, const Box* box, lane_t* pooled, lane_t* totals) noexcept nogil:
    """Run the forward pass for a box of windows, into scratch that stands in for its arrays."""
    cdef Job* forward = worker.forward.job
    cdef View dense = scratch_view(pooled, box, 0, 1, 0)
    cdef intp origin = offset_in(dense.stride, box.start)
    memcpy(forward.target_stride, dense.stride, sizeof(dense.stride))
    memcpy(worker.pooled_stride, dense.stride, sizeof(dense.stride))
    worker.pooled = Array(<char*>(pooled - origin), 0, sizeof(lane_t), lane_type())
    worker.totals = Array(<char*>(totals - origin), 0, sizeof(lane_t), lane_type())
    forward.target = worker.pooled
    if needs_totals(worker.job):
        forward.totals = worker.totals
    pool_region(worker.forward, box, 0, count_tiles(box, forward.schedule.tile))
    if forward.status != OK:
        worker.job.status = forward.status
    if forward.unresolved:
        worker.job.unresolved = True


cdef void stage_gradient(Worker* worker, const Box* box, lane_t* gradient, intp plane) noexcept nogil:
    cdef const Job* job = worker.job
    cdef lane_t* pooled = gradient + 2 * plane
    cdef lane_t* totals = gradient + 3 * plane if needs_totals(job) else NULL
    if job.forward != NULL:
        pool_again(worker, box, pooled, gradient + 3 * plane)
    elif job.formula != PLAIN:
        read_tile(&job.pooled, job.source_stride, box, pooled)
    if job.forward == NULL and totals != NULL:
        read_tile(&job.totals, job.source_stride, box, totals)
    if job.formula == PLAIN:
        divide_by_unit(job, gradient, volume(box))
    if job.averages and job.divisor == 0:
        divide_tile(worker, box, gradient, totals)
    elif divides_first(job):
        scale_tile(gradient, volume(box), worker.scaling)
    if job.formula == WEIGHTED:
        weigh_weighted_gradient(gradient, gradient + plane, pooled, totals, volume(box), job.care == RESCALED)
    elif job.formula == LP and job.p != 1:
        weigh_lp_gradient(gradient, pooled, gradient + plane, volume(box), job.p, job.care == RESCALED)


cdef View stage_box(Worker* worker, const Box* box) noexcept nogil:
    """Return the planes that the passes fold, for a box of the source."""
    cdef const Job* job = worker.job
    cdef lane_t* values = worker.staged
    cdef intp count = volume(box), plane = job.schedule.staged_size
    cdef bint locates = has_second(job.rule)
    cdef View result = scratch_view(values, box, 0, 1 if locates and not job.masked else job.planes, plane)
    if count == 0:
        return result
    if uses_half_keys(job):
        walk(read_half_keys, job, job.source_stride, box, values)
        return result
    if LANE_IS_FLOAT and job.formula == LP and not job.backward:
        if is_lane_type(job.source.type) and not job.masked and job.care != RESCALED:
            walk(read_powers, job, job.source_stride, box, values)
            return result
        values += 2 * plane
    if job.source.data == NULL:
        fill(values, count, 0)  # only the count of valid cells is wanted
    else:
        read_tile(&job.source, job.source_stride, box, values)
    if LANE_IS_FLOAT and job.backward:
        stage_gradient(worker, box, values, plane)
        return result
    if job.masked:
        hide_invalid(
            job, box, job.source_stride, values, worker.staged + max(1, job.planes - 1) * plane,
            <lane_t>(-1 if job.rule == MIN or job.rule == ARGMIN else 0) if job.flips_sign_bit else neutral(job.rule),
            splat(0 if locates else 1), splat(nowhere() if locates else neutral(job.rule)),
        )
    if LANE_IS_FLOAT:
        divide_by_unit(job, values, count)
        if job.formula == LP:
            raise_to_power(values, worker.staged, count, job.p)
    elif job.flips_sign_bit:
        flip_sign_bits(values, count)
    elif LANE_BITS == 64 and job.formula == WIDE_MEAN:
        split_halves(values, values + plane, count, job.source.type != UINT64)
    return result


cdef inline intp staged_width(const Job* job, intp cells) noexcept nogil:
    """Round rows up to whole ones where that adds little, since they are then read in one stretch."""
    cdef intp whole = job.axes[WIDTH].sources
    return whole if (whole - cells) * job.axes[CHANNEL].sources <= LANES else cells


cdef View stage(Worker* worker, const Box* wanted) noexcept nogil:
    cdef Box box = wanted[0]
    box.size[WIDTH] = staged_width(worker.job, wanted.size[WIDTH])
    if box.size[WIDTH] > wanted.size[WIDTH]:
        box.start[WIDTH] = 0
    cdef View result = stage_box(worker, &box)
    result.data += (wanted.start[WIDTH] - box.start[WIDTH]) * result.stride[WIDTH] * sizeof(lane_t)
    return result
