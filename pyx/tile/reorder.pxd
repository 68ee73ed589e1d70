# What other files use of reorder.pyx.

from runtime.arrays cimport Array, intp

# Element (i, j) of a source lies at element i of `rows`, as far on as element j of `columns` is from its first.
cdef struct Reorder:
    Array rows, columns
    Array target_rows   # The columns of the target lie side by side.

cdef extern intp count_reordered_blocks(const Reorder* job) noexcept nogil
cdef extern void reorder_blocks(void* job, intp first, intp last, char* scratch) noexcept nogil
