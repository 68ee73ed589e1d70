"""What Python needs to know of a geometry before it can choose a lane type, from the planner's own formulas."""

from plan.axis cimport CHANNEL, DEPTH, DIMS, Axis, most_taps, transposed
from plan.geometry cimport read_axes, shared_divisor


def divisor_of_all(axes, bint counts_padding):
    """Return the divisor of an average if all windows have the same one, or else 0."""
    cdef Axis[DIMS] windows
    read_axes(windows, 1, axes, 1)
    return int(shared_divisor(windows, counts_padding))


def measure_windows(axes):
    """Bound the cells in a window and the windows that hold a cell."""
    cdef Axis[DIMS] windows
    cdef Axis back
    cdef int dim
    read_axes(windows, 1, axes, 1)
    cells = holders = 1
    for dim in range(DEPTH, CHANNEL):
        back = transposed(&windows[dim])
        cells *= most_taps(&windows[dim])
        holders *= most_taps(&back)
    return cells, holders
