# What other files use of blocks.pyx.

from runtime.arrays cimport intp
from scatter.values cimport Scatter

cdef extern bint can_fill_blocks(const Scatter* scatter) noexcept nogil
cdef extern intp count_block_tiles(const Scatter* scatter) noexcept nogil
cdef extern intp blocks_scratch(const Scatter* scatter) noexcept nogil
cdef extern void fill_blocks(void* given, intp first, intp last, char* scratch) noexcept nogil
