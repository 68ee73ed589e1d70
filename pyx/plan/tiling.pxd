# What other files use of tiling.pyx.

from plan.axis cimport DEPTH, OUTER, WIDTH
from plan.schedule cimport COLUMNS, Plan, has_margins

cdef extern double size_scratch(Plan* plan) noexcept nogil
cdef extern void choose_tile(Plan* plan) noexcept nogil
cdef extern void tile_edges(Plan* plan) noexcept nogil


cdef inline bint can_split(const Plan* plan, int dim) noexcept nogil:
    if plan.passes.way == COLUMNS:
        return dim == OUTER or dim == DEPTH
    return not plan.needs.whole_windows and not (dim == WIDTH and has_margins(&plan.passes))
