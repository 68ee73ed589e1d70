# What other files use of passes.pyx.

from fold.folder cimport Folder, Pass
from fold.rules cimport RuleId
from fold.runs cimport Taps
from plan.axis cimport Axis
from plan.runs cimport Run
from runtime.arrays cimport intp
from simd.vector cimport lane_t

cdef extern void fold_runs(Folder* folder, const Pass* step, const Run* runs) noexcept nogil
cdef extern void fold_axes(
    Folder* folder, const Pass* step, const Axis* axes, int dims, Run* runs, int dim
) noexcept nogil
cdef extern void fold_flat(
    RuleId rule, const lane_t* source, lane_t* target, intp length, const Taps* taps, intp target_plane
) noexcept nogil
cdef extern void scan_axis(const Pass* step, const Axis* axis, int dim) noexcept nogil
