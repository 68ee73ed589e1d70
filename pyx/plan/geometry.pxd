# The five axes of a job as a whole.

from plan.axis cimport ADAPTIVE, CHANNEL, DEPTH, OUTER, SLIDING, UNEVEN, WIDTH, Axis, counted_cells, unpooled
from runtime.arrays cimport intp


cdef inline int read_axes(Axis* axes, intp outer, spatial, intp channels) except -1:
    """Read a `pooling._window.geometry.Axis` for each of D, H and W."""
    cdef Axis* axis
    cdef int dim
    axes[OUTER], axes[CHANNEL] = unpooled(outer), unpooled(channels)
    for dim in range(DEPTH, CHANNEL):
        axis = &axes[dim]
        axis.sources, axis.targets, axis.kernel, axis.stride, axis.dilation, axis.before, axis.after = (
            spatial[dim - DEPTH][:7]
        )
        axis.longest, axis.edges = 0 if axis.kernel else spatial[dim - DEPTH].longest, NULL
        axis.kind = SLIDING if axis.kernel else UNEVEN if axis.longest else ADAPTIVE
    return 0


cdef inline void dense_strides(const Axis* axes, intp* source, intp* target) noexcept nogil:
    cdef int dim
    source[CHANNEL] = target[CHANNEL] = 1
    for dim in range(WIDTH, -1, -1):
        source[dim], target[dim] = source[dim + 1] * axes[dim + 1].sources, target[dim + 1] * axes[dim + 1].targets


cdef inline double shared_divisor(const Axis* axes, bint counts_padding) noexcept nogil:
    """Return the divisor of an average if all windows have the same one, or else 0."""
    cdef const Axis* axis
    cdef double divisor = 1
    cdef intp first
    cdef int dim
    if axes[WIDTH].kind == UNEVEN:
        return 1  # The pass over uneven bins divides each by its own length.
    for dim in range(DEPTH, CHANNEL):
        axis = &axes[dim]
        first = counted_cells(axis, 0, counts_padding)
        if axis.targets > 1 and not (
            axis.kind == SLIDING and first == axis.kernel == counted_cells(axis, axis.targets - 1, counts_padding)
        ):
            return 0
        divisor *= max(first, 1)
    return divisor
