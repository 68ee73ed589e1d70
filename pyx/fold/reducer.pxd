# What other files use of reducer.pyx.

from fold.job cimport Job, Worker
from runtime.arrays cimport Type, intp

# What the operands of one call ask of a plan. These are bits.
cdef enum Demand:
    STAGES = 1              # The source is a view that kernels cannot read, or its cells need a full staging.
    FINISHES = 2            # The target is a view that they cannot write.
    READS_VALID_PIXELS = 4
    SINGLE_PLANES = 8       # A search will go through each plane in bands.

cdef extern intp start_worker(Worker* worker, Job* job, char* scratch) noexcept nogil
cdef extern void pool_tiles(void* given, intp first, intp last, char* scratch) noexcept nogil
cdef extern void pool_slices(void* given, intp first, intp last, char* scratch) noexcept nogil
cdef extern void finish_slices(void* given, intp first, intp last, char* scratch) noexcept nogil
cdef extern void plan_job(Job* job, Type source, Type target, int demands) noexcept nogil
cdef extern bint can_read_valid_pixels(const Job* job, Type source) noexcept nogil
