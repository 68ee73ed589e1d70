# What other files use of boxes.pyx.

from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT, OUTER, WIDTH, Axis, padded_range
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div

cdef struct Box:
    intp[DIMS] start
    intp[DIMS] size

cdef extern Box footprint(const Axis* axes, const Box* target) noexcept nogil
cdef extern Box tile_at(const Box* region, const intp* tile, intp number) noexcept nogil


cdef inline intp volume(const Box* box) noexcept nogil:
    return box.size[OUTER] * box.size[DEPTH] * box.size[HEIGHT] * box.size[WIDTH] * box.size[CHANNEL]


cdef inline Box all_targets(const Axis* axes) noexcept nogil:
    cdef Box box
    cdef int dim
    for dim in range(DIMS):
        box.start[dim], box.size[dim] = 0, axes[dim].targets
    return box


cdef inline bint holds_whole_windows(const Axis* axes, const Box* source, const Box* target) noexcept nogil:
    """Tell whether no window of a box reaches past some cells of its footprint."""
    cdef int dim
    for dim in range(DEPTH, CHANNEL):
        if padded_range(&axes[dim], target.start[dim], target.size[dim]).count != source.size[dim]:
            return False
    return True


cdef inline intp count_tiles(const Box* region, const intp* tile) noexcept nogil:
    cdef intp count = 1
    cdef int dim
    for dim in range(DIMS):
        if region.size[dim] != tile[dim]:
            count *= ceil_div(region.size[dim], tile[dim])
    return count


cdef inline intp offset_in(const intp* stride, const intp* position) noexcept nogil:
    cdef intp offset = 0
    cdef int dim
    for dim in range(DIMS):
        offset += position[dim] * stride[dim]
    return offset
