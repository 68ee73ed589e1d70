# What the engines import from runtime/threads.pyx. It is one module, so that all share its settings and its back-off.

from runtime.arrays cimport Array, Strides, Type, intp
from runtime.tasks cimport Tasks

cdef Type type_of(object dtype) noexcept
cdef Array view(object array) noexcept
cdef Array view_strided(object array, Strides* strides) noexcept
cdef object journal()
cdef int threads_for(double work) except -1
cdef bint is_interrupted() noexcept nogil
cdef int run(
    Tasks tasks, void* job, intp count, double work, intp scratch_bytes, bint interruptible=*, ready=*
) except -1
