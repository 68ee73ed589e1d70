# What a kernel is told: the taps of a run of windows, the rows to fold, and how lanes find their cells.

from libc.stdint cimport int64_t, uint8_t

from fold.rules cimport Scaling, unscaled
from runtime.arrays cimport intp
from simd.vector cimport Picks, bits_t, lane_t
from tile.views cimport Loop

# Where the lanes of a result vector find their cells.
cdef enum Mode:
    DENSE       # side by side
    EVEN        # every second cell
    PAIRS       # every second cell, joined with its neighbour: half the taps of EVEN
    QUADS       # every fourth cell, joined with its three neighbours
    PICK        # anywhere within one vector, by a table; also serves rows shorter than a vector
    NEAR_END    # as PICK, where whole loads could cross the end of the array
    REPEAT      # as PICK, where all lanes read the same window
    TABLED      # as PICK, with a permutation for each tap along the width: see segments.pxi
    LONG        # as DENSE, for many taps
    REDUCE      # one window at a time, the lanes running along it

cdef struct Taps:
    intp count
    const intp* offsets     # in elements, from the cell of the first lane
    const lane_t* codes     # what each tap adds to a position
    intp positions          # the offset of the plane of positions so far, or 0 if there is none
    bint leads              # PAIRS: a sum also takes the one cell before its first pair
    Picks picks             # PICK: the lane that each result lane comes from

cdef struct Segments:
    const bits_t* orders    # for each segment and tap, the lane that each result lane takes, or -1
    const intp* starts      # of each segment in the source row
    intp pitch, picks       # lanes of `orders` for a segment, and the vectors of them in use
    intp advance, cells     # result lanes in a segment, and source lanes in a row
    lane_t code_step

cdef struct Fold:
    const char* source
    lane_t* target
    Loop sheets, rows
    intp length             # lanes to write in each row
    Mode mode
    Taps taps
    Scaling scaling
    intp target_plane       # from the values to the second plane, and from that to the draws
    intp window             # REDUCE: adjacent cells under each tap
    const char* array       # REDUCE: the first byte that may be loaded
    int prefetches          # 1 if the source outgrows a core's own cache, 2 if also the shared one
    bint shares_cells       # windows overlap
    intp source_ahead       # how many bytes ahead to fetch the source
    intp target_ahead       # how far from a result to fetch the target, or 0
    size_t index_origin     # if not 0, a result's index goes to index_place(result) plus this
    Segments segments       # TABLED
    # PICK and TABLED:
    intp source_advance, target_advance
    bint permutes
    intp room, room_step    # row r may scribble on room - r * room_step lanes, which later stores repair
    intp stored             # lanes of each vector that count, where there is no room for more
    intp last_safe          # the last element from which every tap loads inside the array
    intp available          # elements from `source` to the end of its array
    char* spare             # scratch: a vector and an offset for each tap

# What tells that a cell is invalid.
cdef enum Hider:
    BY_MASK, BY_NAN, BY_VALUE

# One row of results, for the kernel that leaves out invalid cells.
cdef struct ValidRows:
    const char* source
    intp taps, step, length
    intp ahead              # If not 0, the source is fetched this many elements ahead.
    const uint8_t** masks   # Each tap has a row of these, or else `nodata` tells.
    lane_t nodata
    lane_t* target
    lane_t* marks           # This may be NULL.

cdef enum:
    PREFETCH_BYTES = 2048
    TARGET_AHEAD_BYTES = 8192


cdef inline Fold one_row(
    const void* source, lane_t* target, intp length, intp taps, const intp* offsets
) noexcept nogil:
    """Describe a single dense row of results that need no scaling."""
    cdef Fold fold
    fold.source, fold.target, fold.length = <const char*>source, target, length
    fold.rows = fold.sheets = Loop(1, 0, 0)
    fold.mode, fold.scaling, fold.prefetches, fold.target_ahead = DENSE, unscaled(), 0, 0
    fold.taps.count, fold.taps.offsets = taps, offsets
    return fold


cdef inline size_t index_place(const lane_t* result) noexcept nogil:
    return <size_t>result * (sizeof(int64_t) // sizeof(lane_t))
