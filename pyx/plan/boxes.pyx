# A box is a range along each of the five axes. A tile is a box of results, and its footprint the box of cells it reads.

from plan.axis cimport DIMS, Axis, Span, clipped, padded_range
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div


cdef Box footprint(const Axis* axes, const Box* target) noexcept nogil:
    cdef Box source
    cdef Span cells
    cdef int dim
    for dim in range(DIMS):
        cells = clipped(padded_range(&axes[dim], target.start[dim], target.size[dim]), 0, axes[dim].sources)
        source.start[dim], source.size[dim] = cells.first, cells.count
    return source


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
