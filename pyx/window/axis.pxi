# Which source cells each target position reads along one axis.
#
# Every array is (outer, D, H, W, channel), and all five are an Axis; the first and last pool nothing.
# A backward pass reads gradients through the transposed axes, with the same traversal.

cdef extern from *:
    ctypedef long long int128 "__int128"

cdef enum:
    OUTER, DEPTH, HEIGHT, WIDTH, CHANNEL, DIMS

cdef enum AxisKind:
    SLIDING     # target i reads kernel cells, dilation apart, from i * stride - before
    ADAPTIVE    # target i reads [floor(i * sources / targets), ceil((i + 1) * sources / targets))
    SPREADING   # the transpose of SLIDING with a stride above 1

cdef struct Axis:
    AxisKind kind
    intp sources, targets
    intp kernel, stride, dilation, before, after

cdef struct Box:
    intp[DIMS] start
    intp[DIMS] size

# Cells first, first + step, ...; `skipped` more of the window lay before the first.
cdef struct Span:
    intp first, count, step, skipped

# Evenly spaced targets whose spans differ only by a shift.
cdef struct Run:
    intp target, count, target_step, source_step
    Span span
    intp phase

cdef enum:
    # A spreading axis is walked phase by phase if its windows outnumber its phases: above this stride, by far.
    # Otherwise it is walked in stretches that read the same windows.
    MOST_PHASES = 8


cdef inline Axis unpooled(intp length) noexcept nogil:
    return Axis(SLIDING, length, length, 1, 1, 1, 0, 0)


cdef inline bint is_unpooled(const Axis* axis) noexcept nogil:
    return axis.kind == SLIDING and axis.kernel == 1 == axis.stride and not axis.before and axis.sources == axis.targets


cdef inline intp extent(const Axis* axis) noexcept nogil:
    return (axis.kernel - 1) * axis.dilation + 1


cdef inline intp volume(const Box* box) noexcept nogil:
    return box.size[OUTER] * box.size[DEPTH] * box.size[HEIGHT] * box.size[WIDTH] * box.size[CHANNEL]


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


cdef inline Span whole_span(const Axis* axis, intp target) noexcept nogil:
    cdef intp first
    if axis.kind == SLIDING:
        return Span(target * axis.stride - axis.before, axis.kernel, axis.dilation, 0)
    if axis.kind == SPREADING:
        return windows_holding(axis, target)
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


cdef inline intp phases(const Axis* axis) noexcept nogil:
    if axis.kind != SPREADING:
        return 1
    cdef bint many_windows = (
        axis.stride < axis.sources if axis.stride <= MOST_PHASES else 4 * axis.stride <= min(axis.sources, <intp>1024)
    )
    return axis.stride if many_windows or axis.dilation > 1 else 1


cdef inline Run before_runs() noexcept nogil:
    return Run(0, 0, 0, 0, Span(0, 0, 0, 0), -1)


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


cdef inline bint next_run(Run* run, const Axis* axis, const Box* source, const Box* target, int dim) noexcept nogil:
    """Step to the next run of the target box along `dim`, its spans clipped to the source box."""
    cdef intp end = target.start[dim] + target.size[dim], high = source.start[dim] + source.size[dim]
    cdef intp count = 1, padded
    run.target += run.count * run.target_step
    if run.phase < 0 or run.target >= end:
        run.phase += 1
        run.target_step = phases(axis)
        if run.phase >= min(run.target_step, target.size[dim]):
            return False
        run.target = target.start[dim] + run.phase
    cdef Span whole = whole_span(axis, run.target)
    run.span = clipped(whole, source.start[dim], high)
    run.source_step = 0
    if axis.kind == ADAPTIVE:
        if whole.count == 1:
            count = (whole.first + 1) * axis.targets // axis.sources - run.target
        elif run.span.count == whole.count:
            run.source_step = (2 * axis.sources + axis.targets) // (2 * axis.targets)
            count = count_even_bins(axis, run, end, high)
    elif axis.kind == SPREADING and run.target_step == 1:
        padded = run.target + axis.before
        count = min(
            (padded // axis.stride + 1) * axis.stride - padded,
            (floor_div(padded - axis.kernel, axis.stride) + 1) * axis.stride - padded + axis.kernel,
        )
    elif whole.count == 0:
        count = end - run.target
    elif run.span.count == whole.count:
        run.source_step = axis.stride if axis.kind == SLIDING else 1
        count = ceil_div(high - whole.first - (whole.count - 1) * whole.step, run.source_step)
    run.count = min(count, ceil_div(end - run.target, run.target_step))
    return True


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


cdef Box footprint(const Axis* axes, const Box* target) noexcept nogil:
    cdef Box source
    cdef Span cells
    cdef int dim
    for dim in range(DIMS):
        cells = clipped(padded_range(&axes[dim], target.start[dim], target.size[dim]), 0, axes[dim].sources)
        source.start[dim], source.size[dim] = cells.first, cells.count
    return source


cdef intp widest_range(const Axis* axis, intp count) noexcept nogil:
    """Bound the length of padded_range for any `count` adjacent targets."""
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


cdef inline intp counted_cells(const Axis* axis, intp window, bint counts_padding) noexcept nogil:
    """Return a window's share of an average's divisor. Overhang from rounding up lies beyond `after`."""
    if not counts_padding:
        return span_at(axis, window).count
    return clipped(whole_span(axis, window), -axis.before, axis.sources + axis.after).count


cdef inline Box all_targets(const Axis* axes) noexcept nogil:
    cdef Box box
    cdef int dim
    for dim in range(DIMS):
        box.start[dim], box.size[dim] = 0, axes[dim].targets
    return box


cdef inline intp count_tiles(const Box* region, const intp* tile) noexcept nogil:
    cdef intp count = 1
    cdef int dim
    for dim in range(DIMS):
        if region.size[dim] != tile[dim]:
            count *= ceil_div(region.size[dim], tile[dim])
    return count


cdef Box tile_at(const Box* region, const intp* tile, intp number) noexcept nogil:
    cdef Box box = region[0]
    cdef intp count, skipped
    cdef int dim
    for dim in range(DIMS - 1, -1, -1):
        if region.size[dim] > tile[dim]:
            count = ceil_div(region.size[dim], tile[dim])
            skipped = number % count * tile[dim]
            box.start[dim] += skipped
            box.size[dim] = min(tile[dim], region.size[dim] - skipped)
            number //= count
    return box
