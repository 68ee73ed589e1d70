# Which source cells each target position reads along one axis.
#
# Every array is (outer, D, H, W, channel), and all five are an Axis; the first and last pool nothing.
# A backward pass reads gradients through the transposed axes, with the same traversal.

from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div, int128


cdef intp common_factor(const Axis* axis) noexcept nogil:
    cdef intp a = axis.stride, b = axis.dilation
    while b:
        a, b = b, a % b
    return a


cdef Axis transposed(const Axis* axis) noexcept nogil:
    """Return the axis on which each cell reads the windows that hold it."""
    cdef Axis result = axis[0]
    result.sources, result.targets = axis.targets, axis.sources
    if axis.kind == SLIDING and axis.stride == 1:
        result.before = extent(axis) - 1 - axis.before
        result.after = extent(axis) - 1 - axis.after
    elif axis.kind == SLIDING:
        result.kind = SPREADING
    elif axis.kind == UNEVEN:
        result.kind = OWNED
    return result


cdef intp divide_modulo(intp value, intp divisor, intp modulus) noexcept nogil:
    """Return the least t >= 0 for which t * divisor - value is a multiple of `modulus`, which is prime to `divisor`."""
    cdef intp a = divisor % modulus, b = modulus, inverse = 1, other = 0
    while b:
        a, b, inverse, other = b, a % b, other, inverse - a // b * other
    return <intp>(<int128>(inverse % modulus + modulus) * value % modulus)


cdef Span windows_holding(const Axis* axis, intp cell) noexcept nogil:
    cdef intp padded = cell + axis.before, period = axis.stride, step = 1, factor = 1, tap, count
    if axis.dilation == 1:
        tap = padded % axis.stride
    else:
        factor = common_factor(axis)
        period, step = axis.stride // factor, axis.dilation // factor
        tap = divide_modulo(padded // factor, step, period)
    if tap >= axis.kernel or (factor > 1 and padded % factor):
        return Span(0, 0, 1, 0)
    count = (axis.kernel - 1 - tap) // period + 1
    return Span((padded - tap * axis.dilation) // axis.stride - (count - 1) * step, count, step, 0)


cdef intp owner_of(const Axis* axis, intp cell) noexcept nogil:
    """Return the bin that holds a cell; -1 before the first, and their number after the last."""
    cdef intp middle, low = 0, high = axis.sources + 1
    while low < high:
        middle = (low + high) // 2
        if axis.edges[middle] <= cell:
            low = middle + 1
        else:
            high = middle
    return low - 1


cdef intp widest_range(const Axis* axis, intp count) noexcept nogil:
    """Bound the length of padded_range for any `count` adjacent targets."""
    if axis.kind == UNEVEN:
        return <intp>min(<double>count * axis.longest, <double>axis.sources)
    if axis.kind == OWNED:
        return 1 if count == 1 else axis.sources  # Any number of empty bins may lie between two cells.
    if axis.kind == ADAPTIVE:
        return ceil_div(count * axis.sources, axis.targets) + 1
    if axis.kind == SPREADING:
        return (count + extent(axis) - 2) // axis.stride + 1
    return (count - 1) * axis.stride + extent(axis)


cdef intp tap_step(const Axis* axis) noexcept nogil:
    return axis.dilation // common_factor(axis) if axis.kind == SPREADING else axis.dilation


cdef intp most_taps(const Axis* axis) noexcept nogil:
    """Bound the source cells that one target reads."""
    return max(1, ceil_div(min(widest_range(axis, 1), axis.sources), tap_step(axis)))
