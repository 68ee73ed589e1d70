# What other files use of hiding.pyx.

from fold.rules cimport RuleId
from fold.runs cimport ValidRows

cdef extern void hide_lanes(RuleId rule, const ValidRows* rows) noexcept nogil
