# One window at a time, in double precision and rescaled: for the rare windows whose vector sums
# overflowed, underflowed, or met a value that needs an answer of its own.

from libc.math cimport INFINITY, NAN, copysign

cdef struct Window:
    Span[DIMS] spans
    intp[DIMS] target
    intp count


cdef inline double patience(const Job* job, intp results) noexcept nogil:
    """Return how many cells a tile may visit one by one. Each takes about as long as 100 ordinary results."""
    return INFINITY if job.care == EVERY_WINDOW else results // 32 + 128


cdef inline bint affords(Job* job, double* budget, intp cells) noexcept nogil:
    budget[0] -= cells
    if budget[0] < 0 or interrupted():
        job.unresolved, budget[0] = True, -1
    return budget[0] >= 0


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
    cdef lane_t valid, value = read_one(&job.source, start)
    read_validity(job, start, 1, &valid)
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


cdef double careful_lp(Job* job, const Box* box, intp lane, double share, double* budget) noexcept nogil:
    cdef Window window = window_in(job, box, lane)
    if not affords(job, budget, window.count):
        return NAN
    cdef double scale = largest_size(job, &window)
    if not 0 < scale < INFINITY:
        return scale
    return scale * pow(scaled_power_sum(job, &window, scale, job.p) * share, 1 / job.p)


cdef double careful_weighted(Job* job, const Box* box, intp lane, double* budget) noexcept nogil:
    cdef Window window = window_in(job, box, lane)
    if not affords(job, budget, window.count):
        return NAN
    cdef double scale = largest_size(job, &window)
    refuse_negatives(job, &window)
    if not 0 < scale < INFINITY:
        return scale
    return scale * (scaled_power_sum(job, &window, scale, 2) / scaled_power_sum(job, &window, scale, 1))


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


cdef double slope_beyond_range(Job* job, intp window, double x, double divisor, double* budget) noexcept nogil:
    """Return a cell's slope in a window whose sum or norm left the normal range, from the window's own cells."""
    cdef Job forward = job[0]
    memcpy(forward.axes, job.windows, sizeof(job.windows))
    memcpy(forward.source_stride, job.target_stride, sizeof(job.target_stride))
    forward.source = job.x
    cdef Box windows = all_targets(forward.axes)
    cdef Window cells = window_in(&forward, &windows, window)
    if not affords(job, budget, cells.count):
        return NAN
    cdef double scale = largest_size(&forward, &cells)
    cdef double total = scaled_power_sum(&forward, &cells, scale, 1 if job.formula == WEIGHTED else job.p)
    if job.formula == WEIGHTED:
        return (2 * (x / scale) - scaled_power_sum(&forward, &cells, scale, 2) / total) / total
    total = pow(total / divisor, 1 / job.p)
    return copysign(pow(fabs(x) / scale / total, job.p - 1), x) / divisor


cdef double careful_gradient(const Worker* worker, const Box* box, intp lane, double x, double* budget) noexcept nogil:
    """Add up a cell's gradient from each window that holds it."""
    cdef Job* job = worker.job
    cdef Window holders = window_in(job, box, lane)
    cdef double gradient, pooled, total, result = 0
    cdef intp number, window, kept
    if holders.count and (is_nan(x) or not affords(job, budget, holders.count)):
        return NAN
    for number in range(holders.count):
        window, kept = source_of(job.source_stride, &holders, number), source_of(worker.pooled_stride, &holders, number)
        gradient, pooled = read_one(&job.source, window), read_one(&worker.pooled, kept)
        total = read_one(&worker.totals, kept) if needs_totals(job) else divisor_of(job, window)
        if pooled == INFINITY or total == INFINITY or 0 < pooled < smallest_term():
            result += gradient * slope_beyond_range(job, window, x, total, budget)
        elif job.formula == WEIGHTED:
            result += gradient * (((x - pooled) + x) / total) if total != 0 else 0
        elif pooled != 0:
            result += gradient * copysign(pow(fabs(x) / pooled, job.p - 1), x) / total
    return result
