# What other files use of tallies.pyx.

from rank.job cimport RankJob, Ranker
from runtime.arrays cimport intp


cdef extern void measure_tallies(const RankJob* job, intp* used) noexcept nogil
cdef extern void slide_tallies(const Ranker* ranker) noexcept nogil
