# What other files use of filters.pyx.

from fold.folder cimport Folder, Pass

cdef extern void filter_planes(Folder* folder, const Pass* step) noexcept nogil
