# One window at a time, in double precision and rescaled.
#
# This is for the rare windows whose vector sums overflowed, underflowed, or met a value that needs its own answer.

from libc.math cimport INFINITY, NAN, copysign, fabs, pow

from fold.reduction cimport WEIGHTED, Reduction, has_own_divisors, needs_totals, smallest_term
from plan.axis cimport CHANNEL, DEPTH, DIMS, Axis, Span, counted_cells, span_at
from plan.boxes cimport Box, offset_in
from runtime.arrays cimport NEGATIVE_VALUE, intp
from runtime.tasks cimport interrupted
from simd.convert cimport is_nan, read_one
from tile.cells cimport value_or_zero


cdef inline bint affords(Careful* careful, intp cells) noexcept nogil:
    careful.budget -= cells
    if careful.budget < 0 or interrupted():
        careful.outcome.unresolved, careful.budget = True, -1
    return careful.budget >= 0


cdef struct Window:
    Span[DIMS] spans
    intp[DIMS] target
    intp count


cdef Window window_in(const Axis* axes, const Box* box, intp lane) noexcept nogil:
    cdef Window window
    cdef int dim
    window.count = 1
    for dim in range(DIMS - 1, -1, -1):
        window.target[dim] = box.start[dim] + lane % box.size[dim]
        window.spans[dim] = span_at(&axes[dim], window.target[dim])
        window.count *= window.spans[dim].count
        lane //= box.size[dim]
    return window


cdef inline void find_tap(const Window* window, intp number, intp* position) noexcept nogil:
    cdef int dim
    for dim in range(DIMS - 1, -1, -1):
        position[dim] = window.spans[dim].first + number % window.spans[dim].count * window.spans[dim].step
        number //= window.spans[dim].count


cdef double cell_value(const Careful* careful, const Window* window, intp number) noexcept nogil:
    cdef intp[DIMS] position
    find_tap(window, number, position)
    return value_or_zero(careful.cells, position)


cdef double largest_size(const Careful* careful, const Window* window) noexcept nogil:
    cdef double size, largest = 0
    cdef intp number
    for number in range(window.count):
        size = fabs(cell_value(careful, window, number))
        if size > largest or is_nan(size):
            largest = size
    return largest


cdef double scaled_power_sum(const Careful* careful, const Window* window, double scale, double p) noexcept nogil:
    cdef double term, total, lost = 0, before = 0
    cdef intp number
    for number in range(window.count):
        # Kahan's compensation keeps float64 results exact to rounding at any window size.
        term = pow(fabs(cell_value(careful, window, number)) / scale, p) - lost
        total = before + term
        lost, before = (total - before) - term, total
    return before


cdef void refuse_negatives(Careful* careful, const Window* window) noexcept nogil:
    cdef intp number
    for number in range(window.count):
        if cell_value(careful, window, number) < 0:
            careful.outcome.status = NEGATIVE_VALUE


cdef double careful_lp(Careful* careful, const Box* box, intp lane, double share) noexcept nogil:
    cdef Window window = window_in(careful.axes, box, lane)
    if not affords(careful, window.count):
        return NAN
    cdef double scale = largest_size(careful, &window)
    if not 0 < scale < INFINITY:
        return scale
    return scale * pow(scaled_power_sum(careful, &window, scale, careful.p) * share, 1 / careful.p)


cdef double careful_weighted(Careful* careful, const Box* box, intp lane) noexcept nogil:
    cdef Window window = window_in(careful.axes, box, lane)
    if not affords(careful, window.count):
        return NAN
    cdef double scale = largest_size(careful, &window)
    refuse_negatives(careful, &window)
    if not 0 < scale < INFINITY:
        return scale
    return scale * (scaled_power_sum(careful, &window, scale, 2) / scaled_power_sum(careful, &window, scale, 1))


cdef double divisor_of(const Reduction* reduction, const Axis* axes, const Window* window) noexcept nogil:
    cdef double divisor = 1
    cdef int dim
    if not has_own_divisors(reduction):
        return reduction.divisor or 1
    for dim in range(DEPTH, CHANNEL):
        divisor *= counted_cells(&axes[dim], window.target[dim], reduction.counts_padding)
    return divisor


cdef double slope_beyond_range(
    Careful* careful, const Window* window, bint weighted, double x, double divisor
) noexcept nogil:
    """Return a cell's slope in a window whose sum or norm left the normal range, from the window's own cells."""
    if not affords(careful, window.count):
        return NAN
    cdef double scale = largest_size(careful, window)
    cdef double total = scaled_power_sum(careful, window, scale, 1 if weighted else careful.p)
    if weighted:
        return (2 * (x / scale) - scaled_power_sum(careful, window, scale, 2) / total) / total
    total = pow(total / divisor, 1 / careful.p)
    return copysign(pow(fabs(x) / scale / total, careful.p - 1), x) / divisor


cdef Window holder_at(const Axis* axes, const Window* holders, intp number) noexcept nogil:
    """Return one of the windows that hold a cell."""
    cdef Box one
    cdef int dim
    find_tap(holders, number, one.start)
    for dim in range(DIMS):
        one.size[dim] = 1
    return window_in(axes, &one, 0)


cdef double careful_gradient(Careful* careful, const Holders* of, const Box* box, intp lane, double x) noexcept nogil:
    """Add up a cell's gradient from each window that holds it."""
    cdef Window window, holders = window_in(of.axes, box, lane)
    cdef bint weighted = of.reduction.formula == WEIGHTED
    cdef double gradient, pooled, total, result = 0
    cdef intp number, kept
    if holders.count and (is_nan(x) or not affords(careful, holders.count)):
        return NAN
    for number in range(holders.count):
        window = holder_at(careful.axes, &holders, number)
        gradient = value_or_zero(of.gradients, window.target)
        kept = offset_in(of.pooled.stride, window.target)
        pooled = read_one(&of.pooled.values, kept)
        if needs_totals(of.reduction):
            total = read_one(&of.pooled.totals, kept)
        else:
            total = divisor_of(of.reduction, careful.axes, &window)
        if pooled == INFINITY or total == INFINITY or 0 < pooled < smallest_term():
            result += gradient * slope_beyond_range(careful, &window, weighted, x, total)
        elif weighted:
            result += gradient * (((x - pooled) + x) / total) if total != 0 else 0
        elif pooled != 0:
            result += gradient * copysign(pow(fabs(x) / pooled, careful.p - 1), x) / total
    return result
