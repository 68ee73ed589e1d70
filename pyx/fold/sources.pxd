# The element types that kernels convert as they load, so that those need no staging.
#
# kernels.pyx, hiding.pyx and scans.pyx are compiled once for each such type of a lane type.
# pooling/_kernels/variants.py lists the types, and says which rules each is asked for.

from runtime.arrays cimport BFLOAT16, FLOAT16, INT16, UINT16, UINT8, Type
from simd.vector cimport Vec

# Each of these must be the whole condition of its `if`. Only then does the C compiler drop the loops that nothing
# reaches before it inlines them, which would take much of a build.
cdef extern from * nogil:
    """
    #ifndef SOURCE
    #define SOURCE LANE
    #define SOURCE_NAME lanes
    #endif
    #define LOAD_SOURCE_(name) load_##name
    #define LOAD_SOURCE(name) LOAD_SOURCE_(name)
    #define load_lanes load_once
    """
    ctypedef double source_t "SOURCE"
    Vec load_source "LOAD_SOURCE(SOURCE_NAME)"(const source_t* cell)
    enum:
        IS_NATIVE
        SELECTS
        SELECTS_DENSELY
        HIDES_SELECTING
        SUMS
        LOCATES
        LOADS_UINT8
        LOADS_UINT16
        LOADS_INT16
        LOADS_FLOAT16
        LOADS_BFLOAT16


cdef inline bint widens_on_load(Type type) noexcept nogil:
    return (
        LOADS_UINT8 if type == UINT8 else LOADS_UINT16 if type == UINT16 else LOADS_INT16 if type == INT16
        else LOADS_FLOAT16 if type == FLOAT16 else LOADS_BFLOAT16 if type == BFLOAT16 else False
    )
