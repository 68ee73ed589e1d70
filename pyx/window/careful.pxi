# One window at a time, in double precision and rescaled: for the rare windows whose vector sums
# overflowed, underflowed, or met a value that needs an answer of its own.

from libc.math cimport INFINITY, copysign

cdef struct Window:
    Span[DIMS] spans
    intp[DIMS] target
    intp count


cdef Window window_in(const Job* job, const Box* box, intp lane) noexcept nogil:
    cdef Window window
    cdef int dim
    window.count = 1
    for dim in range(DIMS - 1, -1, -1):
        window.target[dim] = box.start[dim] + lane % box.size[dim]
        window.spans[dim] = span_at(&job.axes[dim], window.target[dim])
        window.count *= window.spans[dim].count
        lane //= box.size[dim]
    return window


cdef intp source_of(const intp* stride, const Window* window, intp number) noexcept nogil:
    cdef intp start = 0
    cdef int dim
    for dim in range(DIMS - 1, -1, -1):
        start += (window.spans[dim].first + number % window.spans[dim].count * window.spans[dim].step) * stride[dim]
        number //= window.spans[dim].count
    return start


cdef double cell_value(const Job* job, const Window* window, intp number) noexcept nogil:
    """Return a window's cell, or 0 if it is invalid."""
    cdef intp start = source_of(job.source_stride, window, number)
    cdef lane_t valid = 1, value = read_one(&job.source, start)
    if job.mask != NULL:
        read_mask(job.mask, start, 1, &valid)
    if job.has_nodata and (value == job.nodata or (is_nan(value) and is_nan(job.nodata))):
        return 0
    return value if valid else 0


cdef double largest_size(const Job* job, const Window* window) noexcept nogil:
    cdef double size, largest = 0
    cdef intp number
    for number in range(window.count):
        size = fabs(cell_value(job, window, number))
        if size > largest or is_nan(size):
            largest = size
    return largest


cdef double scaled_power_sum(const Job* job, const Window* window, double scale, double p) noexcept nogil:
    cdef double term, total, lost = 0, before = 0
    cdef intp number
    for number in range(window.count):
        # Kahan's compensation keeps float64 results exact to rounding at any window size.
        term = pow(fabs(cell_value(job, window, number)) / scale, p) - lost
        total = before + term
        lost, before = (total - before) - term, total
    return before


cdef void refuse_negatives(Job* job, const Window* window) noexcept nogil:
    cdef intp number
    for number in range(window.count):
        if cell_value(job, window, number) < 0:
            job.status = NEGATIVE_VALUE


cdef double careful_lp(const Job* job, const Box* box, intp lane, double share) noexcept nogil:
    cdef Window window = window_in(job, box, lane)
    cdef double scale = largest_size(job, &window)
    if not 0 < scale < INFINITY:
        return scale
    return scale * pow(scaled_power_sum(job, &window, scale, job.p) * share, 1 / job.p)


cdef double careful_weighted(Job* job, const Box* box, intp lane) noexcept nogil:
    cdef Window window = window_in(job, box, lane)
    cdef double scale = largest_size(job, &window)
    refuse_negatives(job, &window)
    if not 0 < scale < INFINITY:
        return scale
    return scale * (scaled_power_sum(job, &window, scale, 2) / scaled_power_sum(job, &window, scale, 1))


cdef void careful_sample(
    Job* job, const Box* box, intp lane, lane_t* value, lane_t* position, double draw
) noexcept nogil:
    """Draw from a window whose sum is not finite. Its first NaN, or else its first infinity, is certain."""
    cdef Window window = window_in(job, box, lane)
    cdef double cell, scale = largest_size(job, &window)
    cdef double left = draw * scaled_power_sum(job, &window, scale, 1)
    cdef intp number
    refuse_negatives(job, &window)
    for number in range(window.count):
        cell = cell_value(job, &window, number)
        if cell > 0 if scale < INFINITY else is_nan(cell) or cell == scale:
            value[0] = <lane_t>cell
            position[0] = <lane_t>(
                source_of(job.source_stride, &window, number) % job.source_stride[OUTER] // job.source_stride[WIDTH]
            )
            left -= cell / scale
            if not left >= 0:
                return


cdef double divisor_of(const Job* job, intp window) noexcept nogil:
    cdef double divisor = 1
    cdef int dim
    if not job.averages or job.divisor:
        return job.divisor or 1
    for dim in range(DEPTH, CHANNEL):
        divisor *= counted_cells(
            &job.windows[dim], window // job.source_stride[dim] % job.windows[dim].targets, job.counts_padding
        )
    return divisor


cdef double slope_beyond_range(const Job* job, intp window, double x) noexcept nogil:
    """Return a cell's slope in a window whose sum or norm overflowed, from the window's own cells."""
    cdef Job forward = job[0]
    memcpy(forward.axes, job.windows, sizeof(job.windows))
    memcpy(forward.source_stride, job.target_stride, sizeof(job.target_stride))
    forward.source = job.x
    cdef Box windows = all_targets(forward.axes)
    cdef Window cells = window_in(&forward, &windows, window)
    cdef double scale = largest_size(&forward, &cells)
    cdef double total = scaled_power_sum(&forward, &cells, scale, 1 if job.formula == WEIGHTED else job.p)
    if job.formula == WEIGHTED:
        return (2 * (x / scale) - scaled_power_sum(&forward, &cells, scale, 2) / total) / total
    return copysign(pow(fabs(x) / scale / pow(total, 1 / job.p), job.p - 1), x)


cdef double careful_gradient(const Worker* worker, const Box* box, intp lane, double x) noexcept nogil:
    """Add up a cell's gradient from each window that holds it."""
    cdef const Job* job = worker.job
    cdef Window holders = window_in(job, box, lane)
    cdef double gradient, pooled, total, result = 0
    cdef intp number, window, kept
    for number in range(holders.count):
        window, kept = source_of(job.source_stride, &holders, number), source_of(worker.pooled_stride, &holders, number)
        gradient, pooled = read_one(&job.source, window), read_one(&worker.pooled, kept)
        total = read_one(&worker.totals, kept) if needs_totals(job) else divisor_of(job, window)
        if pooled == INFINITY or total == INFINITY:
            result += gradient * slope_beyond_range(job, window, x)
        elif job.formula == WEIGHTED:
            result += gradient * (((x - pooled) + x) / total) if total != 0 else 0
        elif pooled != 0:
            result += gradient * copysign(pow(fabs(x) / pooled, job.p - 1), x) / total
    return result
