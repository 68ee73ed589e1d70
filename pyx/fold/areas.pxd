# What other files use of areas.pyx.

from fold.folder cimport Pass
from plan.axis cimport Axis

cdef extern void fold_areas(const Pass* step, const Axis* axis, int dim) noexcept nogil
