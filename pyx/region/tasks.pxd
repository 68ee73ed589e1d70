# What other files use of tasks.pyx.

from region.job cimport Job
from region.lists cimport Lister
from region.pixels cimport Access, Pixels
from runtime.arrays cimport intp
from simd.vector cimport lane_t

cdef struct Worker:
    Job* job
    Lister lister
    lane_t* packed_x
    lane_t* packed_gradient
    lane_t* tile
    lane_t* second_tile
    Pixels x, gradient
    Access x_access, gradient_access
    intp unpolled

cdef extern intp lay_out(Worker* worker, Job* job, char* scratch) noexcept nogil
cdef extern void run_tasks(void* given, intp first, intp last, char* scratch) noexcept nogil
