# What other files use of scans.pyx.

from fold.folder cimport Pass, Strip
from plan.axis cimport Axis

cdef extern void scan_lanes(const Pass* step, const Axis* axis, int dim, const Strip* strip) noexcept nogil
