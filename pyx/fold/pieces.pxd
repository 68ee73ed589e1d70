# What other files use of pieces.pyx.

from fold.folder cimport Folder
from fold.rules cimport RuleId, Scaling
from plan.boxes cimport Box
from runtime.arrays cimport intp
from simd.vector cimport lane_t
from tile.cells cimport Cells
from tile.views cimport View

cdef extern void fold_piece(
    Folder* folder, RuleId rule, Scaling scaling, const View* cells, const Box* source, const View* result,
    const Box* target,
) noexcept nogil
cdef extern intp fold_valid_pixels(
    Folder* folder, RuleId rule, const Cells* cells, const Box* source, lane_t* result
) noexcept nogil
cdef extern void merge_planes(
    RuleId rule, lane_t* result, const lane_t* later, intp count, int planes, intp plane
) noexcept nogil
