# What other files use of kernels.pyx.

from fold.rules cimport RuleId
from fold.runs cimport Fold

cdef extern void fold_lanes(RuleId rule, const Fold* fold) noexcept nogil
