# A run is as many evenly spaced windows as share one list of taps, so that a kernel can fold them in one loop.

from plan.axis cimport Axis, Span, whole_span
from runtime.arrays cimport intp


cdef intp count_even_bins(const Axis* axis, const Run* run, intp end, intp high) noexcept nogil:
    """Count the adaptive bins, from a run's first on, that are as long and `source_step` apart, and end by `high`."""
    cdef intp count = 1, last = high - run.span.count
    cdef Span span
    while run.target + count < end:
        span = whole_span(axis, run.target + count)
        if span.count != run.span.count or not run.span.first + count * run.source_step == span.first <= last:
            break
        count += 1
    return count
