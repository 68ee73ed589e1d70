"""What every call does with its operands. It is compiled because on a small array it outlasts the kernel."""

cimport numpy as cnp
from cpython.contextvars cimport get_value_no_default
from cpython.ref cimport Py_INCREF
from libc.string cimport memcmp

from contextvars import ContextVar
from math import prod

from pooling._core.explain import note_copy

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(type, cnp.dtype, int, cnp.npy_intp*, cnp.npy_intp*, void*, int, void*)

MOST_ELEMENTS = 2**48

# An adapter may set a function of a `Dense` that makes results in its own library's memory.
cdef object allocator = ContextVar("pooling_allocator")
ALLOCATOR = allocator


cdef inline bint is_frozen(value):
    if type(value) is not tuple:
        return type(value) is int
    for item in <tuple>value:
        if type(item) is not int:
            return False
    return True


def are_frozen(*values):
    """Tell whether each value is an int or a tuple of them, and so can be a cache key as it is."""
    for value in values:
        if not is_frozen(value):
            return False
    return True


def view_memory(owner, size_t address, cnp.dtype dtype not None, tuple shape, tuple steps):
    """Return an array on the memory of `owner`, which it keeps alive. `steps` count elements."""
    cdef cnp.npy_intp[MOST_DIMS] lengths
    cdef cnp.npy_intp[MOST_DIMS] strides
    cdef int axis
    if len(shape) > MOST_DIMS:
        raise ValueError(f"a shape of {len(shape)} axes exceeds NumPy's limit of {MOST_DIMS}")
    for axis in range(len(shape)):
        lengths[axis], strides[axis] = shape[axis], <cnp.npy_intp>steps[axis] * dtype.itemsize
    Py_INCREF(dtype)
    array = PyArray_NewFromDescr(
        cnp.ndarray, dtype, len(shape), lengths, strides, <void*>(address or 64), cnp.NPY_ARRAY_WRITEABLE, NULL
    )
    cnp.set_array_base(array, owner)
    return array


cdef class Dense:
    """The shape, type and memory order that a kernel expects of one operand."""

    def __init__(self, tuple shape, cnp.dtype dtype not None, tuple order=None):
        cdef int axis
        elements = prod([length or 1 for length in shape])
        if elements > MOST_ELEMENTS:
            raise ValueError(f"an array of shape {shape} exceeds the limit of 2**48 elements; check the sizes given")
        if len(shape) > MOST_DIMS:
            raise ValueError(f"a shape of {len(shape)} axes exceeds NumPy's limit of {MOST_DIMS}")
        strides, step = [0] * len(shape), 1
        for axis in reversed(order or range(len(shape))):
            strides[axis], step = step, step * (shape[axis] or 1)
        self.shape, self.dtype, self.element_strides = shape, dtype, tuple(strides)
        self.size, self.order = (0, None) if 0 in shape else (elements, order)
        for axis in range(len(shape)):
            self.lengths[axis], self.steps[axis] = shape[axis], self.element_strides[axis] * dtype.itemsize

    cpdef empty(self):
        """Allocate an array of this form."""
        allocate = get_value_no_default(allocator)
        if allocate is not None:
            return allocate(self)
        cdef cnp.npy_intp* steps = NULL if self.order is None else &self.steps[0]
        Py_INCREF(self.dtype)  # NumPy takes over a reference
        return PyArray_NewFromDescr(cnp.ndarray, self.dtype, len(self.shape), self.lengths, steps, NULL, 0, NULL)

    cpdef bint holds(self, cnp.ndarray array) except -1:
        """Tell whether a kernel can use an array of this shape as it is."""
        cdef int axis
        if not cnp.PyArray_ISALIGNED(array) or (array.descr is not self.dtype and array.descr != self.dtype):
            return False
        for axis in range(array.ndim if self.size else 0):
            if array.strides[axis] != self.steps[axis] and self.lengths[axis] > 1:
                return False
        return True

    cpdef conform(self, array):
        """Return an array of this shape, or a copy of it if a kernel cannot use it."""
        if self.holds(array):
            return array
        copy = self.empty()
        copy[...] = array
        note_copy("an input whose strides, alignment or type the kernels cannot read", copy)
        return copy

    cpdef lend(self, cnp.ndarray array):
        """Return an array as an engine that walks tiles takes it: a view goes in a tuple, with its axes in order."""
        if self.holds(array):
            return array
        if cnp.PyArray_ISALIGNED(array) and array.descr == self.dtype:
            return (array if self.order is None else array.transpose(self.order),)
        return self.conform(array)

    cpdef check(self, str name, cnp.ndarray array, str meaning):
        """Refuse an array of another shape."""
        if array.ndim != len(self.shape) or memcmp(array.shape, self.lengths, array.ndim * sizeof(cnp.npy_intp)):
            raise ValueError(f"{name} has shape {(<object>array).shape}, but must have {meaning}, {self.shape}")

    cpdef operand(self, str name, cnp.ndarray array, str meaning):
        """Check an array's shape, and conform it."""
        self.check(name, array, meaning)
        return self.conform(array)
