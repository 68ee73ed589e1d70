# What other files use of ways.pyx.

from plan.axis cimport DEPTH, HEIGHT, SLIDING, WIDTH, Axis, is_unpooled
from plan.schedule cimport Plan
from runtime.arrays cimport intp

cdef extern intp windows_per_segment(const Plan* plan) noexcept nogil
cdef extern intp most_picks(const Plan* plan) noexcept nogil
cdef extern int dim_to_hide(const Plan* plan) noexcept nogil
cdef extern const char* choose_way(Plan* plan) noexcept nogil
cdef extern void arrange_passes(Plan* plan) noexcept nogil


cdef inline bint is_global(const Axis* axes) noexcept nogil:
    cdef const Axis* width = &axes[WIDTH]
    return (
        width.kind == SLIDING and width.targets == 1 and width.kernel == width.sources and width.dilation == 1
        and width.before == 0 and axes[DEPTH].sources * axes[HEIGHT].sources == 1
        and is_unpooled(&axes[DEPTH]) and is_unpooled(&axes[HEIGHT])
    )
