# What a task knows of the threads that run it.

from runtime.arrays cimport intp

# Does tasks [first, last) of a job. Tasks write disjoint memory, so any split gives the same bits.
ctypedef void (*Tasks)(void* job, intp first, intp last, char* scratch) noexcept nogil

# An engine points this at the runtime's function as it loads, since the files linked into it can import nothing.
cdef extern from * nogil:
    """
    __attribute__((weak)) int (*interrupt_test)(void);
    """
    bint (*interrupt_test)() noexcept nogil


cdef inline void connect_interrupts(bint (*test)() noexcept nogil) noexcept nogil:
    (&interrupt_test)[0] = test


cdef inline bint interrupted() noexcept nogil:
    """Tell a task whether to give up, as after Ctrl-C. Asking takes a few nanoseconds."""
    return interrupt_test()
