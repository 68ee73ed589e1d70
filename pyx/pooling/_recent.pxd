cimport numpy as cnp
from cpython.object cimport PyObject
from libc.string cimport memset

cdef enum:
    RECENT_BITS = 6
    KEY_DIMS = 5
    KEY_WINDOWS = 6

cdef struct Key:
    PyObject* windows[KEY_WINDOWS]
    PyObject* others[4]
    cnp.npy_intp[KEY_DIMS] shape
    cnp.npy_intp[KEY_DIMS] strides
    cnp.npy_intp flags


cdef class Recent:
    cdef Key[1 << RECENT_BITS] keys
    cdef list plans

    cdef recall(self, int slot, const Key* key)
    cdef remember(self, int slot, const Key* key, tuple plan_and_arguments)


cdef inline int slot_for(
    Key* key, reduction, tuple windows, layout, cnp.ndarray x, other_type, int flags
) noexcept:
    """Fill in a key, and return its place, or -1 if it cannot describe the call."""
    cdef size_t mixed = 0, word
    cdef Py_ssize_t i
    if x is None or x.ndim > KEY_DIMS or len(windows) > KEY_WINDOWS:
        return -1
    memset(key, 0, sizeof(Key))
    for i in range(len(windows)):
        key.windows[i] = <PyObject*>windows[i]
    for i in range(x.ndim):
        key.shape[i], key.strides[i] = x.shape[i], x.strides[i]
    key.others[:] = [<PyObject*>reduction, <PyObject*>layout, <PyObject*>x.descr, <PyObject*>other_type]
    key.flags = flags * 8 + x.ndim
    for word in range(sizeof(Key) // sizeof(size_t)):
        mixed = (mixed << 5) - mixed + (<size_t*>key)[word]
    return <int>(mixed * 0x9E3779B97F4A7C15ULL >> 64 - RECENT_BITS)
