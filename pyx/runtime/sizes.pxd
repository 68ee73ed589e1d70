# Integer arithmetic for sizes and scratch memory.

from runtime.arrays cimport intp

cdef extern from *:
    ctypedef long long int128 "__int128"

cdef enum:
    WORK_VECTOR_BYTES = 32  # Work is counted in vectors of at most this size, since wider ones mostly wait for memory.


cdef inline intp floor_div(intp a, intp b) noexcept nogil:
    return a if b == 1 else a // b - (a % b < 0)


cdef inline intp ceil_div(intp a, intp b) noexcept nogil:
    return -floor_div(-a, b)


cdef inline intp round_up(intp a, intp multiple) noexcept nogil:
    return (a + multiple - 1) // multiple * multiple


cdef inline char* carve(char* scratch, intp* used, intp size) noexcept nogil:
    """Take the next cache lines of scratch; with NULL, only count them."""
    used[0] += round_up(size, 64)
    return scratch + used[0] - round_up(size, 64) if scratch != NULL else NULL
