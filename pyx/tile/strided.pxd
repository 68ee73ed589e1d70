# What other files use of strided.pyx.

from runtime.arrays cimport MOST_AXES, Array, Strides, intp
from simd.vector cimport lane_t

# Moves `count` elements, `step` bytes apart from `first` on, to or from a row of lanes.
ctypedef void (*Move)(const void* operand, char* first, intp step, intp count, lane_t* row) noexcept nogil

cdef extern void read_stretch(const void* operand, intp start, intp count, lane_t* row) noexcept nogil
cdef extern void write_stretch(const void* operand, intp start, intp count, lane_t* row) noexcept nogil
cdef extern bint find_rows(const Array* array, const intp* numbering, Array* spanned, intp* stride) noexcept nogil


cdef inline char* locate_element(const Array* array, intp number, intp* at) noexcept nogil:
    """Return the address of an element of a view, and fill in its position along each of the view's axes."""
    cdef const Strides* strides = array.strides
    cdef char* element = array.data
    cdef int dim
    for dim in range(strides.dims):
        at[dim] = number if dim == strides.dims - 1 else number % strides.size[dim]
        number = 0 if dim == strides.dims - 1 else number // strides.size[dim]
        element += at[dim] * strides.step[dim]
    return element


cdef inline void walk_elements(
    Move move, const void* operand, const Array* array, intp start, intp count, lane_t* row
) noexcept nogil:
    """Call `move` on each evenly spaced part of the elements [start, start + count)."""
    cdef const Strides* strides = array.strides
    cdef intp[MOST_AXES] at
    cdef intp length
    cdef int dim
    if strides == NULL:
        move(operand, array.data + start * array.itemsize, array.itemsize, count, row)
        return
    cdef char* element = locate_element(array, start, at)
    while True:
        length = min(count, strides.size[0] - at[0])
        move(operand, element, strides.step[0], length, row)
        row += length
        count -= length
        if count == 0:
            return
        element -= at[0] * strides.step[0]
        at[0], dim = 0, 1
        while at[dim] == strides.size[dim] - 1:
            element -= at[dim] * strides.step[dim]
            at[dim], dim = 0, dim + 1
        at[dim] += 1
        element += strides.step[dim]
