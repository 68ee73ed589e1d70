# What other files use of sieve.pyx.

from libc.stdint cimport int64_t

from fold.job cimport Job
from plan.axis cimport CHANNEL
from runtime.arrays cimport intp

cdef struct Sieve:
    Job* job                        # It pools every window, and its target has room for just the kept ones.
    const int64_t* starts[CHANNEL]  # For each spatial axis, each plane and channel has a row of the windows to keep...
    intp[CHANNEL] kept              # ... which is this long.

cdef extern intp sieve_scratch(Job* job) noexcept nogil
cdef extern void sieve_tiles(void* given, intp first, intp last, char* scratch) noexcept nogil
