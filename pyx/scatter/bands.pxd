# What other files use of bands.pyx.

from runtime.arrays cimport intp
from scatter.values cimport Scatter

cdef extern void scatter_bands(void* given, intp first, intp last, char* scratch) noexcept nogil
cdef extern double scatter_work(const Scatter* scatter) noexcept nogil
cdef extern intp cut_into_bands(Scatter* scatter, int threads) noexcept nogil
cdef extern intp scatter_scratch(const Scatter* scatter) noexcept nogil
