# What other files use of stage.pyx.

from fold.job cimport Worker
from plan.boxes cimport Box
from tile.views cimport View

cdef extern View stage(Worker* worker, const Box* wanted) noexcept nogil
