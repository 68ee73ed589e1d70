# What other files use of unrolled.pyx.

from plan.boxes cimport Box
from rank.job cimport RankJob, Ranker
from simd.vector cimport lane_t
from tile.views cimport View


cdef extern bint can_unroll(const RankJob* job) noexcept nogil
cdef extern void sort_unrolled(
    const Ranker* ranker, const View* cells, const Box* windows, lane_t* results, bint flips
) noexcept nogil
