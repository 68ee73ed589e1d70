# What other files use of bins.pyx.

from region.pixels cimport Access, Pixels
from region.tables cimport Reducer, Table, Tap
from runtime.arrays cimport intp
from simd.vector cimport lane_t

cdef enum:
    STRIP = 4   # vectors side by side, which share the work of reading a tap
    LONGEST_EVEN = 4
    LONGEST_SUM = 64    # Longer lists are added in blocks of this many taps, so that float32 sums do not drift.

cdef struct Bins:
    Table rows, columns
    Tap* evened
    intp height, width
    bint separable      # else each bin has a list of its own in both tables
    Pixels map          # addressed by the cells in the tables
    Pixels pooled       # addressed by bin
    Pixels winners      # the cell that won, or for weighted taps the pair's number in row-major order; -1 for none
    const char* ahead   # a planar block that will be transposed next, to be fetched meanwhile
    bint streams        # the map is too large for the caches, so each bin fetches the cells of the next
    intp map_width
    intp row_corners    # So many taps of a list of rows make one sample.
    lane_t empty

cdef struct Taps:
    const Tap* rows
    const Tap* columns
    intp height, width

cdef extern void reduce_bins(
    const Bins* bins, intp channels, Reducer reducer, bint locates, Access access
) noexcept nogil
cdef extern void scatter_bins(const Bins* bins, intp channels, Access access) noexcept nogil
cdef extern double dot(const lane_t* a, const lane_t* b, intp count) noexcept nogil


cdef inline Taps taps_of(const Bins* bins, intp i, intp j, int even) noexcept nogil:
    cdef intp number = j if bins.separable else i * bins.width + j
    cdef const intp* rows = bins.rows.starts + (i if bins.separable else number)
    cdef const intp* columns = bins.columns.starts + number
    cdef Tap* first = bins.evened + number * even if even else bins.columns.taps + columns[0]
    return Taps(bins.rows.taps + rows[0], first, rows[1] - rows[0], columns[1] - columns[0])
