# What other files use of doubling.pyx.

from fold.folder cimport Folder, Pass
from plan.axis cimport Axis

cdef extern void double_lines(Folder* folder, const Pass* step, const Axis* axis) noexcept nogil
cdef extern void double_axis(Folder* folder, const Pass* step, const Axis* axis) noexcept nogil
