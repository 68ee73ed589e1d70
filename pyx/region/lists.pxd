# What other files use of lists.pyx.

from region.bins cimport Bins
from region.job cimport COLUMNS, ROWS, Area, Job, Level
from region.pixels cimport Pixels
from region.rotated cimport Turned
from region.tables cimport Table
from runtime.arrays cimport intp

# The box that a thread is working on, and the tables for some of its bins.
cdef struct Lister:
    const Job* job
    const Level* level
    intp box, box_class
    Turned turned
    Pixels map              # Where taps hold offsets, they are offsets in this map.
    Bins bins
    Table sheets, heights   # A volume's list of rows is the product of these.
    double* sums

cdef extern void lay_out_lists(Lister* lister, const Job* job, char* scratch, intp* used) noexcept nogil
cdef extern void list_axis(Lister* lister, const Area* part, int axis, bint slopes) noexcept nogil
cdef extern void list_turned(Lister* lister, const Area* part) noexcept nogil
cdef extern void address(Lister* lister, Pixels map) noexcept nogil


cdef inline intp bin_number(const Lister* lister, int axis, intp i, intp j) noexcept nogil:
    """Return the place of a bin in `offsets` and in `slopes`."""
    cdef const Job* job = lister.job
    cdef intp plane = (lister.box * job.classes + lister.box_class) * 2 + (axis == ROWS)
    return (plane * job.bins[ROWS] + i) * job.bins[COLUMNS] + j
