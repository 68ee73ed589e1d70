# Views of any strides, read and written where they lie. Their elements are numbered as if they were dense.

from libc.stdint cimport uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy

from plan.axis cimport DEPTH, DIMS, HEIGHT, OUTER, WIDTH
from runtime.arrays cimport MOST_AXES, Array, Strides, intp
from simd.convert cimport fill, read_lanes, read_one, write_lanes
from simd.vector cimport lane_t

cdef enum:
    GATHERED = 256  # So many elements that do not lie side by side are converted at a time.


cdef inline void copy_spaced(Word* dense, char* first, intp step, intp count, bint writes) noexcept nogil:
    cdef intp i
    if writes:
        for i in range(count):
            (<Word*>(first + i * step))[0] = dense[i]
    elif step == 2 * sizeof(Word):
        # With a constant step, the compiler uses shuffles.
        for i in range(count):
            memcpy(dense + i, first + 2 * i * sizeof(Word), sizeof(Word))
    else:
        for i in range(count):
            memcpy(dense + i, first + i * step, sizeof(Word))  # A mask need not be aligned.


cdef inline void copy_words(void* dense, char* first, intp step, intp count, intp size, bint writes) noexcept nogil:
    if size == 1:
        copy_spaced(<uint8_t*>dense, first, step, count, writes)
    elif size == 2:
        copy_spaced(<uint16_t*>dense, first, step, count, writes)
    elif size == 4:
        copy_spaced(<uint32_t*>dense, first, step, count, writes)
    else:
        copy_spaced(<uint64_t*>dense, first, step, count, writes)


cdef void gather_words(void* dense, char* first, intp step, intp count, intp size) noexcept nogil:
    copy_words(dense, first, step, count, size, False)


cdef void spread_words(void* dense, char* first, intp step, intp count, intp size) noexcept nogil:
    copy_words(dense, first, step, count, size, True)


cdef void read_spaced(const void* operand, char* first, intp step, intp count, lane_t* row) noexcept nogil:
    cdef uint64_t[GATHERED] words
    cdef Array dense = (<const Array*>operand)[0]
    cdef intp done
    dense.data = first
    if step == dense.itemsize:
        read_lanes(&dense, 0, count, row)
    elif step == 0:
        fill(row, count, read_one(&dense, 0))
    else:
        dense.data = <char*>words
        for done from 0 <= done < count by GATHERED:
            gather_words(words, first + done * step, step, min(count - done, <intp>GATHERED), dense.itemsize)
            read_lanes(&dense, 0, min(count - done, <intp>GATHERED), row + done)


cdef void write_spaced(const void* operand, char* first, intp step, intp count, lane_t* row) noexcept nogil:
    cdef uint64_t[GATHERED] words
    cdef Array dense = (<const Array*>operand)[0]
    cdef intp done
    dense.data = first if step == dense.itemsize else <char*>words
    if step == dense.itemsize:
        write_lanes(&dense, 0, count, row)
        return
    for done from 0 <= done < count by GATHERED:
        write_lanes(&dense, 0, min(count - done, <intp>GATHERED), row + done)
        spread_words(words, first + done * step, step, min(count - done, <intp>GATHERED), dense.itemsize)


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
