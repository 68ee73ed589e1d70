# What other files use of ranker.pyx.

from rank.job cimport RankJob, Ranker
from runtime.arrays cimport intp

cdef extern intp start_ranker(Ranker* ranker, RankJob* job, char* scratch) noexcept nogil
cdef extern void rank_tiles(void* given, intp first, intp last, char* scratch) noexcept nogil
