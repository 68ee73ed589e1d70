# Views of any strides, read and written where they lie. Their elements are numbered as if they were dense.

from libc.string cimport memcpy

from plan.axis cimport DEPTH, DIMS, HEIGHT, OUTER, WIDTH
from runtime.arrays cimport MOST_AXES, Array, Strides, intp
from simd.convert cimport read_lanes, read_spaced, write_lanes, write_spaced
from simd.vector cimport lane_t


cdef void read_stretch(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    cdef const Array* array = <const Array*>operand
    if array.strides == NULL:
        read_lanes(array, start, count, row)
    else:
        walk_elements(read_spaced, array, array, start, count, row)


cdef void write_stretch(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    cdef const Array* array = <const Array*>operand
    if array.strides == NULL:
        write_lanes(array, start, count, row)
    else:
        walk_elements(write_spaced, array, array, start, count, row)


cdef bint find_rows(const Array* array, const intp* numbering, Array* spanned, intp* stride) noexcept nogil:
    """Tell whether a view is whole rows at one stride for each axis, as a crop is, so that kernels can use it as it is.

    If so, fill in those strides, and a dense array from its first element to its last.
    """
    cdef const Strides* strides = array.strides
    cdef intp[MOST_AXES] at
    cdef intp inside = 1
    cdef int dim
    spanned[0] = array[0]
    memcpy(stride, numbering, DIMS * sizeof(intp))
    if strides == NULL:
        return True
    if strides.step[0] != array.itemsize or strides.size[0] < numbering[HEIGHT]:
        return False
    for dim in range(1, strides.dims):
        inside *= strides.size[dim - 1]
        if inside not in (numbering[OUTER], numbering[DEPTH], numbering[HEIGHT]):
            return False
        if strides.step[dim] < strides.step[dim - 1] * strides.size[dim - 1] or strides.step[dim] % array.itemsize:
            return False
    spanned.strides, spanned.size = NULL, (locate_element(array, array.size - 1, at) - array.data) // array.itemsize + 1
    for dim in range(WIDTH):
        stride[dim] = spanned.size
        if numbering[dim] < array.size:
            stride[dim] = (locate_element(array, numbering[dim], at) - array.data) // array.itemsize
    return True
