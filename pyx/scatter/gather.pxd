# What other files use of gather.pyx.

from runtime.arrays cimport intp

cdef extern void gather_planes(void* given, intp first, intp last, char* claimed) noexcept nogil
