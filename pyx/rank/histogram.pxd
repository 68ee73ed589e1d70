# What other files use of histogram.pyx.

from rank.job cimport RankJob, Ranker
from runtime.arrays cimport intp

cdef extern void measure_histogram(const RankJob* job, intp* used) noexcept nogil
cdef extern void slide_histograms(const Ranker* ranker) noexcept nogil
