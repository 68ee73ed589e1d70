# What other files use of reducer.pyx.

from fold.job cimport Job, Worker
from runtime.arrays cimport Type, intp

cdef extern intp start_worker(Worker* worker, Job* job, char* scratch) noexcept nogil
cdef extern void pool_tiles(void* given, intp first, intp last, char* scratch) noexcept nogil
cdef extern void pool_slices(void* given, intp first, intp last, char* scratch) noexcept nogil
cdef extern void finish_slices(void* given, intp first, intp last, char* scratch) noexcept nogil
cdef extern void plan_job(Job* job, Type source, Type target, bint valid_pixels) noexcept nogil
cdef extern bint can_read_valid_pixels(const Job* job, Type source) noexcept nogil
