# What other files use of planner.pyx.

from plan.axis cimport Axis
from plan.schedule cimport Plan

cdef extern bint can_skip_pixels(const Plan* plan) noexcept nogil
cdef extern void make_plan(Plan* plan, const Axis* windows) noexcept nogil
