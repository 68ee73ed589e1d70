# What other files use of sideways.pyx.

from fold.lines cimport Lines
from fold.rules cimport RuleId
from runtime.arrays cimport intp
from simd.vector cimport lane_t


cdef extern void scan_sideways(RuleId rule, const Lines* lines, intp kernel, lane_t* scratch) noexcept nogil
