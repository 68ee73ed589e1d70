# The latest plans, found by the identity of their arguments. Hashing those would take a fifth of a small call.

from cpython.object cimport PyObject
from libc.string cimport memcmp, memset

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

cdef Key[1 << RECENT_BITS] recent_keys
# Each plan, with all that its key points to, so that no address can come to mean something else.
cdef list recent_plans = [None] * (1 << RECENT_BITS)


def forget_recent_plans():
    recent_plans[:] = [None] * len(recent_plans)


cdef int slot_for(Key* key, reduction, tuple windows, layout, cnp.ndarray x, other_type, int flags) noexcept:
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


cdef inline recall(int slot, const Key* key):
    if slot < 0 or recent_plans[slot] is None or memcmp(key, &recent_keys[slot], sizeof(Key)):
        return None
    return (<tuple>recent_plans[slot])[0]


cdef inline remember(int slot, const Key* key, tuple plan_and_arguments):
    if slot >= 0:
        recent_keys[slot] = key[0]
        recent_plans[slot] = plan_and_arguments
