# What other files use of tiling.pyx.

from plan.axis cimport DEPTH, OUTER, WIDTH
from plan.schedule cimport Plan, folds_whole_planes, has_margins

cdef extern double size_scratch(Plan* plan) noexcept nogil
cdef extern double reads_per_cell(const Plan* plan) noexcept nogil
cdef extern void choose_tile(Plan* plan) noexcept nogil
cdef extern void tile_edges(Plan* plan) noexcept nogil


cdef inline bint can_split(const Plan* plan, int dim) noexcept nogil:
    if folds_whole_planes(&plan.passes):
        return dim == OUTER or dim == DEPTH
    return not plan.needs.whole_windows and not (dim == WIDTH and has_margins(&plan.passes))
