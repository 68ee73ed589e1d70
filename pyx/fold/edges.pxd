# What other files use of edges.pyx.

from fold.folder cimport Folder, Pass

cdef extern void fold_edges(Folder* folder, const Pass* step) noexcept nogil
