# What other files use of finish.pyx.

from plan.boxes cimport Box
from simd.vector cimport lane_t

cdef extern void finish(void* state, const Box* box, lane_t* values) noexcept nogil
