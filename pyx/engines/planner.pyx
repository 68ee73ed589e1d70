"""What Python needs to know of a geometry before it can choose a lane type, from the planner's own formulas."""

from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT, WIDTH, Axis, most_taps, overlaps, transposed
from plan.geometry cimport read_axes, shared_divisor


def divisor_of_all(axes, bint counts_padding):
    """Return the divisor of an average if all windows have the same one, or else 0."""
    cdef Axis[DIMS] windows
    read_axes(windows, 1, axes, 1)
    return int(shared_divisor(windows, counts_padding))


def count_cells(axes):
    """Bound the cells of the data in one window."""
    cdef Axis[DIMS] windows
    read_axes(windows, 1, axes, 1)
    return <object>most_taps(&windows[DEPTH]) * most_taps(&windows[HEIGHT]) * most_taps(&windows[WIDTH])


def count_holders(axes):
    """Bound the windows that hold one cell."""
    cdef Axis[DIMS] windows
    cdef int dim
    read_axes(windows, 1, axes, 1)
    holders = 1
    for dim in range(DEPTH, CHANNEL):
        windows[dim] = transposed(&windows[dim])
        holders *= most_taps(&windows[dim])
    return holders


def rows_in_turn(axes):
    """Return how many rows a tall overlapping window adds one by one."""
    cdef Axis[DIMS] windows
    read_axes(windows, 1, axes, 1)
    if not (overlaps(&windows[DEPTH]) or overlaps(&windows[HEIGHT])):
        return 0
    return sum([most_taps(&windows[dim]) for dim in (DEPTH, HEIGHT) if windows[dim].targets > 1])
