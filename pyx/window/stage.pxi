# Elementwise work before the passes: convert, hide invalid cells, raise to a power, weigh a gradient.
# Tiles are scratch with room to spare, so these loops run over whole vectors.


cdef inline lane_t two_to(int exponent) noexcept nogil:
    return first_lane(two_to_integer(splat(exponent)))


cdef inline lane_t smallest_term() noexcept nogil:
    """Return what a nonzero power is raised to, so that only a window of zeros sums to zero."""
    return two_to(4 - EXPONENT_BIAS)


cdef inline Vec sized_power(Vec size, double p, Exponent exponent) noexcept nogil:
    if p == 2:
        return size * size
    if p == 3:
        return size * size * size
    if p == 0.5:
        return square_root(size)
    return size if p == 1 else power(size, exponent)


cdef void flip_sign_bits(lane_t* values, intp count) noexcept nogil:
    cdef intp i
    for i from 0 <= i < count by LANES:
        store(values + i, from_bits(load_bits(values + i) ^ as_bits(splat(LOWEST))))


cdef void hide_invalid(
    const Job* job, const Box* box, const intp* stride, lane_t* values, lane_t* marks, lane_t hidden, Vec yes, Vec no
) noexcept nogil:
    """Replace invalid values by `hidden`, and mark each cell `yes` or `no`."""
    cdef bint has_mask = job.mask != NULL, has_nodata = job.has_nodata, nodata_is_nan = job.nodata != job.nodata
    cdef Vec value, nodata = splat(job.nodata)
    cdef Bits valid
    cdef intp i, count = volume(box)
    if has_mask:
        walk(read_mask, job.mask, stride, box, marks)
    for i from 0 <= i < count by LANES:
        value = load(values + i)
        valid = unequal(load(marks + i), splat(0)) if has_mask else splat_bits(-1)
        if has_nodata:
            valid = valid & (equal(value, value) if nodata_is_nan else unequal(value, nodata))
        store(values + i, choose(valid, value, splat(hidden)))
        store(marks + i, choose(valid, yes, no))


cdef void raise_to_power(lane_t* values, intp count, double p) noexcept nogil:
    cdef Exponent exponent = split_exponent(p)
    cdef Vec size, floor = splat(smallest_term() if p != 1 else <lane_t>0)
    cdef intp i
    for i from 0 <= i < count by LANES:
        size = absolute(load(values + i))
        store(values + i, zero_unless(unequal(size, splat(0)), larger(floor, sized_power(size, p, exponent))))


cdef void split_halves(lane_t* low, lane_t* high, intp count, bint is_signed) noexcept nogil:
    cdef intp i
    for i in range(count):
        high[i] = <lane_t>(<int64_t>low[i] >> 32 if is_signed else <int64_t>(<uint64_t>low[i] >> 32))
        low[i] = <lane_t><uint32_t>low[i]


cdef void divide_tile(Worker* worker, const Box* box, lane_t* values, lane_t* counts) noexcept nogil:
    """Divide each window by a divisor of its own: its valid cells if `counts` is given, or its geometry's."""
    cdef const lane_t* divisors = counts if counts != NULL else tabulate(worker, box)
    cdef intp i, count = volume(box)
    for i from 0 <= i < count by LANES:
        store(values + i, load(values + i) / larger(load(divisors + i), splat(1)))


cdef void weigh_lp_gradient(lane_t* gradient, const lane_t* pooled, intp count, double p) noexcept nogil:
    """Divide by pooled ** (p - 1). NaN marks factors so extreme that the cells must be done carefully."""
    cdef Exponent exponent = split_exponent(p - 1)
    cdef Vec norm, factor, least = splat(two_to(-EXPONENT_BIAS // 3)), most = splat(two_to(EXPONENT_BIAS // 3))
    cdef intp i
    for i from 0 <= i < count by LANES:
        norm = load(pooled + i)
        factor = sized_power(norm, p - 1, exponent)
        factor = nan_where(~(less(least, factor) & less(factor, most)), load(gradient + i) / factor)
        store(gradient + i, zero_unless(unequal(norm, splat(0)), factor))


cdef void weigh_weighted_gradient(lane_t* gradient, lane_t* pooled, const lane_t* totals, intp count) noexcept nogil:
    cdef Vec share
    cdef intp i
    for i from 0 <= i < count by LANES:
        share = zero_unless(unequal(load(totals + i), splat(0)), load(gradient + i) / load(totals + i))
        store(gradient + i, share)
        store(pooled + i, share * load(pooled + i))


cdef void stage_gradient(Worker* worker, const Box* box, lane_t* gradient, intp plane) noexcept nogil:
    cdef const Job* job = worker.job
    cdef lane_t* totals = NULL
    if job.totals.data != NULL:
        totals = gradient + 2 * plane
        read_tile(&job.totals, job.source_stride, box, totals)
    if job.formula != PLAIN:
        read_tile(&job.pooled, job.source_stride, box, gradient + plane)
    if job.averages and job.divisor == 0:
        divide_tile(worker, box, gradient, totals)
    if job.formula == WEIGHTED:
        weigh_weighted_gradient(gradient, gradient + plane, totals, volume(box))
    elif job.formula == LP and job.p != 1:
        weigh_lp_gradient(gradient, gradient + plane, volume(box), job.p)


cdef View stage(Worker* worker, const Box* box) noexcept nogil:
    """Return the planes that the passes fold, for a box of the source."""
    cdef const Job* job = worker.job
    cdef lane_t* values = worker.staged
    cdef intp count = volume(box), plane = job.schedule.staged_size
    cdef bint locates = has_second(job.rule)
    cdef View result = scratch_view(values, box, 0, 1 if locates and not job.masked else job.planes, plane)
    if count == 0:
        return result
    read_tile(&job.source, job.source_stride, box, values)
    if LANE_IS_FLOAT and job.backward:
        stage_gradient(worker, box, values, plane)
        return result
    if job.masked:
        hide_invalid(
            job, box, job.source_stride, values, values + max(1, job.planes - 1) * plane,
            <lane_t>(-1 if job.rule == MIN or job.rule == ARGMIN else 0) if job.flips_sign_bit else neutral(job.rule),
            splat(0 if locates else 1), splat(nowhere() if locates else neutral(job.rule)),
        )
    if LANE_IS_FLOAT:
        if job.formula == LP:
            raise_to_power(values, count, job.p)
    elif job.flips_sign_bit:
        flip_sign_bits(values, count)
    elif LANE_BITS == 64 and job.formula == WIDE_MEAN:
        split_halves(values, values + plane, count, job.source.type != UINT64)
    return result
