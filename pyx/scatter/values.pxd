# What other files use of values.pyx.

from libc.stdint cimport int64_t
from libc.string cimport memset

from fold.job cimport Job
from plan.axis cimport Axis, Span
from plan.boxes cimport Box
from runtime.arrays cimport Array, Status, intp
from simd.vector cimport lane_t

cdef enum:
    BAND_BYTES = 65536
    CHUNK = 1024    # values that are converted at a time
    ABREAST = 4     # small planes that are scattered in turns

cdef struct Scatter:
    const Axis* axes    # These are the forward axes.
    const intp* cell_stride
    const intp* window_stride
    Job* search         # This finds the winners if no indices are given.
    Array values, indices, target   # Indices of an unsigned type are taps.
    bint anywhere       # an index may lie outside its window
    bint overwrites     # the last value wins, where otherwise they add up
    bint abreast        # tasks hold several small planes of one channel
    int dim             # the axis that is cut into bands
    intp row_cells
    intp band, bands, planes_per_task
    intp search_bytes
    Status status

# The cells that a task owns in each of its planes, and where it adds them up. They are cleared only as
# the windows come near, so that each is still in the cache when its value arrives.
cdef struct Band:
    lane_t* cells
    intp first, count, channels
    intp cleared
    Status* status
    intp pace       # bytes of cells for each value, or 0 if all fits the cache and nothing is fetched ahead

cdef extern void scatter_pixels(
    Scatter* scatter, Band* band, const lane_t* values, const int64_t* indices, intp count, intp channels, Span expected
) noexcept nogil
cdef extern void scatter_small_planes(
    Scatter* scatter, Band band, const Box* windows, lane_t* converted, const int64_t* indices
) noexcept nogil


cdef inline void clear_up_to(Band* band, intp count) noexcept nogil:
    count = min(count, band.count)
    if count > band.cleared:
        memset(band.cells + band.cleared * band.channels, 0, (count - band.cleared) * band.channels * sizeof(lane_t))
        band.cleared = count
