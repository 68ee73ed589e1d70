# What other files use of runs.pyx.

from plan.axis cimport ADAPTIVE, SLIDING, SPREADING, Axis, Span, clipped, has_edges, whole_span
from plan.boxes cimport Box
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div, floor_div

# Evenly spaced targets whose spans differ only by a shift.
cdef struct Run:
    intp target, count, target_step, source_step
    Span span
    intp phase

cdef enum:
    # A spreading axis is walked phase by phase if its windows outnumber its phases: above this stride, by far.
    # Otherwise it is walked in stretches that read the same windows.
    MOST_PHASES = 8

cdef extern intp count_even_bins(const Axis* axis, const Run* run, intp end, intp high) noexcept nogil


cdef inline intp phases(const Axis* axis) noexcept nogil:
    if axis.kind != SPREADING:
        return 1
    cdef bint many_windows = (
        axis.stride < axis.sources if axis.stride <= MOST_PHASES else 4 * axis.stride <= min(axis.sources, <intp>1024)
    )
    return axis.stride if many_windows or axis.dilation > 1 else 1


cdef inline Run before_runs() noexcept nogil:
    return Run(0, 0, 0, 0, Span(0, 0, 0, 0), -1)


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
    if has_edges(axis):
        count = 1
    elif axis.kind == ADAPTIVE:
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


cdef inline Run whole_run(const Box* box, int dim) noexcept nogil:
    return Run(box.start[dim], box.size[dim], 1, 1, Span(box.start[dim], 1, 1, 0), 0)
