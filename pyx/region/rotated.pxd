# What other files use of rotated.pyx.

from region.tables cimport Geometry, Table
from runtime.arrays cimport intp

cdef struct Point:
    double x, y

# A rotated box on its map.
cdef struct Turned:
    Point corner
    Point across, down      # These are the sides of one bin.
    double columns, rows    # A bin has this many samples along each of its sides.
    intp height, width      # These are the map's.

cdef extern Turned turn(
    const Geometry* geometry, const double* box, double scale, const intp* bins, intp height, intp width
) noexcept nogil
cdef extern void list_turned_bin(
    Table* table, const Turned* box, intp i, intp j, intp row_step, intp column_step, double* sums
) noexcept nogil


cdef inline intp most_turned_taps(const Turned* box) noexcept nogil:
    """Bound the taps of one bin, and the cells in which their weights are added up."""
    return <intp>max(1, min(4 * box.rows * box.columns, <double>(box.height + 1) * (box.width + 1)))
