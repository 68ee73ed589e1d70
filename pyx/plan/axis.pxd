# What other files use of axis.pyx.

from libc.stdint cimport int64_t

from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div, floor_div

cdef enum:
    OUTER, DEPTH, HEIGHT, WIDTH, CHANNEL, DIMS

cdef enum AxisKind:
    SLIDING     # target i reads kernel cells, dilation apart, from i * stride - before
    ADAPTIVE    # target i reads [floor(i * sources / targets), ceil((i + 1) * sources / targets))
    SPREADING   # the transpose of SLIDING with a stride above 1
    UNEVEN      # target i reads [edges[i], edges[i + 1]), which is at most `longest` cells
    OWNED       # the transpose of UNEVEN: each target reads the one bin that holds it

cdef struct Axis:
    AxisKind kind
    intp sources, targets
    intp kernel, stride, dilation, before, after
    intp longest
    const int64_t* edges    # A plan serves any edges, so the planner never sees them.

# Cells first, first + step, ...; `skipped` more of the window lay before the first.
cdef struct Span:
    intp first, count, step, skipped

cdef extern Axis transposed(const Axis* axis) noexcept nogil
cdef extern Span windows_holding(const Axis* axis, intp cell) noexcept nogil
cdef extern intp owner_of(const Axis* axis, intp cell) noexcept nogil
cdef extern intp widest_range(const Axis* axis, intp count) noexcept nogil
cdef extern intp tap_step(const Axis* axis) noexcept nogil
cdef extern intp most_taps(const Axis* axis) noexcept nogil


cdef inline Axis unpooled(intp length) noexcept nogil:
    return Axis(SLIDING, length, length, 1, 1, 1, 0, 0, 0, NULL)


cdef inline bint has_edges(const Axis* axis) noexcept nogil:
    return axis.kind == UNEVEN or axis.kind == OWNED


cdef inline bint is_unpooled(const Axis* axis) noexcept nogil:
    return axis.kind == SLIDING and axis.kernel == 1 == axis.stride and not axis.before and axis.sources == axis.targets


cdef inline intp extent(const Axis* axis) noexcept nogil:
    return (axis.kernel - 1) * axis.dilation + 1


cdef inline Span whole_span(const Axis* axis, intp target) noexcept nogil:
    cdef intp first
    if axis.kind == SLIDING:
        return Span(target * axis.stride - axis.before, axis.kernel, axis.dilation, 0)
    if axis.kind == SPREADING:
        return windows_holding(axis, target)
    if axis.kind == UNEVEN:
        return Span(axis.edges[target], axis.edges[target + 1] - axis.edges[target], 1, 0)
    if axis.kind == OWNED:
        return Span(owner_of(axis, target), 1, 1, 0)
    first = target * axis.sources // axis.targets
    return Span(first, ceil_div((target + 1) * axis.sources, axis.targets) - first, 1, 0)


cdef inline Span clipped(Span span, intp low, intp high) noexcept nogil:
    cdef intp skipped = ceil_div(low - span.first, span.step) if span.first < low else 0
    cdef intp count = min(span.count, ceil_div(high - span.first, span.step)) - skipped
    if count <= 0:
        return Span(low, 0, 1, 0)
    return Span(span.first + skipped * span.step, count, span.step, skipped)


cdef inline Span span_at(const Axis* axis, intp target) noexcept nogil:
    return clipped(whole_span(axis, target), 0, axis.sources)


cdef inline Span padded_range(const Axis* axis, intp start, intp count) noexcept nogil:
    """Return the cells, padding included, from the first to the last that targets [start, start + count) read."""
    cdef Span last
    cdef intp low, high
    if axis.kind == SPREADING:
        low = ceil_div(start + axis.before - extent(axis) + 1, axis.stride)
        high = floor_div(start + count - 1 + axis.before, axis.stride) + 1
    else:
        last = whole_span(axis, start + count - 1)
        low, high = whole_span(axis, start).first, last.first + (last.count - 1) * last.step + 1
    return Span(low, high - low, 1, 0)


cdef inline intp counted_cells(const Axis* axis, intp window, bint counts_padding) noexcept nogil:
    """Return a window's share of an average's divisor. Overhang from rounding up lies beyond `after`."""
    if not counts_padding:
        return span_at(axis, window).count
    return clipped(whole_span(axis, window), -axis.before, axis.sources + axis.after).count


cdef inline bint overlaps(const Axis* axis) noexcept nogil:
    return axis.kind == SLIDING and axis.targets > 1 and extent(axis) > axis.stride


cdef inline intp edge_windows(const Axis* axis) noexcept nogil:
    cdef intp beyond = widest_range(axis, axis.targets) - axis.before - axis.sources
    return min(axis.targets, ceil_div(max(axis.before, 0), axis.stride) + ceil_div(max(beyond, 0), axis.stride))


cdef inline Axis stuffed_axis(const Axis* axis) noexcept nogil:
    """Return the stride-1 axis that spreads gradients which already lie `stride` cells apart."""
    cdef intp before = extent(axis) - 1 - axis.before
    return Axis(SLIDING, axis.sources * axis.stride, axis.targets, axis.kernel, 1, axis.dilation, before, 0, 0, NULL)


cdef inline Span cells_in_row(const Axis* axis) noexcept nogil:
    return clipped(padded_range(axis, 0, axis.targets), 0, axis.sources)
