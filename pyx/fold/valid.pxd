# What other files use of valid.pyx.

from fold.folder cimport Pass
from plan.axis cimport Axis
from tile.cells cimport Cells

cdef extern void fold_valid_cells(const Cells* cells, const Pass* step, const Axis* axis, int dim) noexcept nogil
