cimport numpy as cnp

cdef enum:
    MOST_DIMS = 64


cdef class Dense:
    cdef readonly tuple shape, element_strides, order
    cdef readonly cnp.dtype dtype
    cdef readonly long long size
    cdef cnp.npy_intp[MOST_DIMS] lengths
    cdef cnp.npy_intp[MOST_DIMS] steps

    cpdef empty(self)
    cpdef bint holds(self, cnp.ndarray array) except -1
    cpdef conform(self, array)
    cpdef lend(self, cnp.ndarray array)
    cpdef check(self, str name, cnp.ndarray array, str meaning)
    cpdef operand(self, str name, cnp.ndarray array, str meaning)
