# The arrays that kernels read and write, and what a job can report about them.

ctypedef Py_ssize_t intp

cdef enum Type:
    BOOL, UINT8, INT8, UINT16, INT16, UINT32, INT32, UINT64, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64

cdef enum:
    MOST_AXES = 64

# Where the elements of a view lie. Its axes are merged where they can be, and listed from the innermost.
cdef struct Strides:
    int dims
    intp[MOST_AXES] size
    intp[MOST_AXES] step    # These are in bytes.

# An array, addressed by element number. `data` is NULL for an operand that was not given.
cdef struct Array:
    char* data
    intp size
    intp itemsize
    Type type
    const Strides* strides  # This is NULL if the array is dense.

cdef enum Status:
    OK, NEGATIVE_VALUE, BAD_INDEX, CLASH, EMPTY_WINDOW
    UNRESOLVED  # Some results that are not finite may have a finite true value.

# All threads of a job share one, and only ever raise its flags.
cdef struct Outcome:
    Status status
    bint unresolved


cdef inline bint is_half(Type type) noexcept nogil:
    return type == FLOAT16 or type == BFLOAT16
