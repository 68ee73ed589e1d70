# What other files use of single.pyx.

from rank.job cimport RankJob, Ranker
from runtime.arrays cimport intp

cdef extern void measure_single(const RankJob* job, intp* used) noexcept nogil
cdef extern void search_singly(const Ranker* ranker) noexcept nogil
