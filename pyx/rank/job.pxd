# A call of the rank engine, and the part of it that one thread holds.

from plan.axis cimport DEPTH, DIMS, HEIGHT, Axis, Span, span_at, widest_range
from plan.boxes cimport Box
from plan.schedule cimport Tiling
from runtime.arrays cimport Array, Outcome, intp
from simd.vector cimport lane_t
from tile.cells cimport Cells
from tile.results cimport Results
from tile.walk cimport Walk

cdef enum Method:
    LINEAR, LOWER, HIGHER, NEAREST_RANK, MIDPOINT, MOST_FREQUENT

cdef enum Search:
    NETWORK, HISTOGRAM, TALLIES, ONE_BY_ONE

cdef enum Operation:
    KEEP_SMALLER, KEEP_LARGER, KEEP_BOTH, GATHER

cdef enum:
    NAN_MARK = 1 << 16  # A valid NaN has this mark, which exceeds the cells of any network.

# A row of lanes, read from `shift` pixels on. The window's own rows have the first numbers, and scratch the rest.
cdef struct Wire:
    int row, shift

cdef struct Comparison:
    int operation
    int smaller, larger     # The results go to these rows.
    Wire a, b
    int extra               # So many pixels beyond the strip are needed later.

cdef struct Network:
    const Comparison* steps
    intp count
    const Wire* ranks

# A quantile lies `fraction` of the way from the cell of rank `low` to that of rank `high`.
cdef struct Ranks:
    intp low, high
    double fraction

cdef struct RankJob:
    Axis[DIMS] axes
    Tiling tiling
    Cells cells
    Results results
    Array fractions         # If this is given, the results are the indices of the two cells used, in...
    Array lows, highs       # ... these arrays.
    Method method
    double q
    bint masked
    bint flips              # That puts uint64 in order in int64 lanes.
    bint rounds             # The result is an integer.
    Search search
    Network whole, partial  # One serves complete windows, and the other has every rank that fewer cells need.
    intp rows, strip        # The networks use so many rows of scratch, for so many pixels at a time.
    Outcome outcome

cdef struct Ranker:
    RankJob* job
    Walk walk
    const Box* source
    const Box* target
    intp[DIMS] stride       # These are the strides of the staged footprint.
    bint unrolls            # Whole windows without marks are of a kind that unrolled.pyx serves.
    bint is_marked          # Some of its cells may be invalid or NaN.
    lane_t* values
    lane_t* marks
    lane_t* result
    char* scratch           # The search has the rest for itself.


cdef inline Ranks ranks_of(Method method, double q, intp count) noexcept nogil:
    cdef double position = q * (count - 1)
    cdef intp low = <intp>position
    cdef double fraction = position - low
    if method == LOWER or fraction == 0:
        return Ranks(low, low, 0)
    if method == LINEAR or method == MIDPOINT:
        return Ranks(low, low + 1, fraction if method == LINEAR else 0.5)
    low += method == HIGHER or fraction > 0.5 or (fraction == 0.5 and low % 2 == 1)
    return Ranks(low, low, 0)


cdef inline intp widest_footprint(const RankJob* job, int first, int last) noexcept nogil:
    """Return the most cells that a tile reads along the axes from `first` to `last`."""
    cdef intp cells = 1
    cdef int dim
    for dim in range(first, last + 1):
        cells *= min(widest_range(&job.axes[dim], job.tiling.tile[dim]), job.axes[dim].sources)
    return cells


cdef inline Span staged_span(const Ranker* ranker, int dim, intp window) noexcept nogil:
    """Return the cells of a tile's window along one axis, counted from the start of the staged footprint."""
    cdef Span span = span_at(&ranker.job.axes[dim], ranker.target.start[dim] + window)
    span.first -= ranker.source.start[dim]
    return span


cdef inline intp find_window(const Ranker* ranker, intp window, Span* spans) noexcept nogil:
    """Fill in the spans of a tile's window, and return where its first cell is staged."""
    cdef intp first = 0
    cdef int dim
    for dim in range(DIMS - 1, -1, -1):
        spans[dim] = staged_span(ranker, dim, window % ranker.target.size[dim])
        first += spans[dim].first * ranker.stride[dim]
        window //= ranker.target.size[dim]
    return first


cdef inline intp row_in_window(const Ranker* ranker, const Span* spans, intp d, intp h) noexcept nogil:
    return d * spans[DEPTH].step * ranker.stride[DEPTH] + h * spans[HEIGHT].step * ranker.stride[HEIGHT]
