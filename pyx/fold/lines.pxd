# What other files use of lines.pyx.

from fold.rules cimport RuleId, Scaling
from runtime.arrays cimport UINT16, UINT8, Type, intp
from simd.vector cimport IS_FLOAT32, LANE_BITS, PACKS_BYTES, PACKS_SHORTS, lane_t
from tile.views cimport Loop

# Rows of at least two vectors of windows, which all have the same taps.
cdef struct Lines:
    const lane_t* source
    char* target
    Loop rows               # The target's step is in bytes.
    intp length
    intp taps
    const intp* offsets
    Scaling scaling
    bint packs              # The results are sums, to be stored as integers half as wide as the lanes.

cdef extern void fold_lines(RuleId rule, const Lines* lines) noexcept nogil


cdef inline bint packs_into(Type type) noexcept nogil:
    return PACKS_BYTES and type == UINT8 if LANE_BITS == 16 else IS_FLOAT32 and PACKS_SHORTS and type == UINT16
