ctypedef Py_ssize_t intp

cdef enum Type:
    BOOL, UINT8, INT8, UINT16, INT16, UINT32, INT32, UINT64, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64

# A dense array, addressed by element number. `data` is NULL for an operand that was not given.
cdef struct Array:
    char* data
    intp size
    intp itemsize
    Type type

# Does tasks [first, last) of a job. Tasks write disjoint memory, so any split gives the same bits.
ctypedef void (*Tasks)(void* job, intp first, intp last, char* scratch) noexcept nogil

cdef Type type_of(object dtype) noexcept
cdef Array view(object array) noexcept
cdef int threads_for(double work) except -1
cdef bint interrupted() noexcept nogil
cdef int run(
    Tasks tasks, void* job, intp count, double work, intp scratch_bytes, bint interruptible=*, ready=*
) except -1
