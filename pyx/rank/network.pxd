# What other files use of network.pyx.

from rank.job cimport RankJob, Ranker
from runtime.arrays cimport intp

cdef extern void measure_network(const RankJob* job, intp* used) noexcept nogil
cdef extern void sort_windows(const Ranker* ranker) noexcept nogil
