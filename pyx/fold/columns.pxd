# What other files use of columns.pyx.

from fold.folder cimport Folder, Pass

cdef extern void fold_columns(Folder* folder, const Pass* step) noexcept nogil
