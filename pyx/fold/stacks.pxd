# What other files use of stacks.pyx.

from fold.rules cimport RuleId
from runtime.arrays cimport Type, intp
from simd.vector cimport lane_t

# A few rows of windows, each one cell below the last. Of the rows that all of them hold, some may be known by totals.
cdef struct Stack:
    const char** rows       # These start with the first window's first row.
    intp height, kernel
    intp length             # A row has at least STRIP vectors.
    const lane_t** totals   # Each stands for `height` rows. Together they are the end of the first window.
    intp count
    lane_t* total           # If there are totals, this gets that of the `height` rows after the first window.
    lane_t* target
    intp pitch

cdef extern void fold_stack(RuleId rule, Type type, const Stack* stack) noexcept nogil
