# What the planner is told about a job, and what it decides.
#
# The planner sees no vectors and no rules, so it is compiled once for all instruction sets and lane types. The thread
# count plays no part in a plan, so it cannot change a bit of any result.

from plan.axis cimport CHANNEL, DIMS, WIDTH, Axis, stuffed_axis
from runtime.arrays cimport intp

cdef enum:
    MOST_TAPS = 128     # A float32 sum of this many taps in one pass stays within 1e-5.
    MOST_SEEDS = 16     # Doubling stands for any window by at most this many taps.
    MOST_HIDDEN_TAPS = 32   # A pass that leaves out invalid cells takes at most this many taps.
    MOST_UNROLLED = 9   # Kernels have loops of their own for tap counts up to this.
    FEW_VECTORS = 8     # Uneven bins of pixels up to this wide have a loop of their own, which keeps sums in registers.
    STRIP = 4           # So many vectors are folded side by side, to hide the latency of combining.
    STREAMS = 8         # So many rows are read side by side; more would evict each other from the cache.
    SOFT_BYTES = 32768  # A tile of this weight keeps its buffers near the core.
    DOUBLING_BLOCK = 8192   # So many bytes of rows are doubled at a time, to stay in the first-level cache.
    TALLEST_STACK = 8   # A filter folds the height of at most so many rows of windows at once...
    TALLEST_BATCH = 32  # ... and of at most so many before it turns to their width...
    BATCH_BYTES = 16384     # ... as long as they fit this.
    WAY_BYTES = 4096    # Addresses this far apart share a set of the first-level cache.

# The vectors that a job computes in.
cdef struct Lanes:
    intp count, size        # A vector has `count` lanes of `size` bytes.
    bint permutes_cheaply   # One instruction can move any lane to any other.

# What a reduction asks of its schedule.
cdef struct Needs:
    int planes          # It carries this many values for each window.
    int spare_planes    # A staged or finished tile, with its tables, has room for this many.
    bint paired         # Two planes are folded together, which rules out most ways that share partial results.
    bint locates        # The second plane is a position.
    bint counts_taps    # That position counts the taps of its window, not the cells of its plane.
    bint divides        # Each uneven bin is divided by its length.
    bint whole_windows  # All cells of a window must be seen at once.
    bint valid_pixels   # A mask that all channels share says which pixels to read at all.
    bint areas          # Each cell of an adaptive bin counts by its overlap with the bin.
    int hidden_dim      # If not 0, a first pass along this axis leaves out the invalid cells.
    bint single_planes  # The caller will ask for parts of one plane at a time.
    bint reads_lanes    # The source has the type of the lanes.
    bint loads_densely  # It has not, and only taps of whole vectors can convert it as they load.
    bint counts_cells   # Each window is divided by its own number of cells.
    bint adds           # The rule is a sum.
    bint repeats        # A border repeats cells. Only a filter can read those without staging them.
    bint converts       # The results need nothing but another type, which only a filter can give them unfinished.
    bint stages, finishes   # There is other elementwise work before and after the passes.

# How the windows are folded along the width. `choose_way` in ways.pyx says when each one serves.
cdef enum Way:
    TAPS            # Each run of windows is a list of taps.
    MARGINS         # The same, on rows that were first padded, so that their edges need no runs of their own.
    STUFFING        # The same, on rows of gradients that were first spread out with zeros.
    DOUBLING        # Long windows are built from shorter ones.
    SEGMENTS        # Each vector of a row is permuted by a table.
    TURNED          # Planes are first transposed, so that each lane has one of its own.
    COLUMNS         # Columns of vectors walk down the plane, folding height and width together.
    FILTER          # A few long rows at a time are folded along the height, and then doubled along the width.
    GROUPS          # One long window is first folded as a few wide rows.
    AREAS           # Each tap of an adaptive bin has a weight.
    EDGES           # Each bin lies between two entries of a table.
    VALID_PIXELS    # One long window has a tap for each pixel that the mask leaves.

cdef struct Passes:
    Way way
    int count
    int[3] dims         # Each pass has a bit for each axis that it folds.
    int scanned_dims    # These axes are folded by prefix and suffix scans.
    int gapped_dims     # Along these, a backward pass leaves cells that no window holds.
    int before_turning  # In the way TURNED, so many passes still fold the planes as they lie.
    bint overlaps       # Some cells lie in many windows.
    bint direct         # One pass folds whole windows.
    bint divides        # That pass also divides each run of windows by its number of cells.
    bint stuffs         # Rows are spread out with zeros: always for STUFFING, and sometimes for DOUBLING.
    bint stages, finishes

cdef struct Tiling:
    intp[DIMS] tile     # A tile has at most this many targets.
    intp[DIMS] reach    # A piece of its footprint spans at most this many cells.
    intp group          # If not 0, a long piece holds whole groups of this many pixels.
    int levels          # So many partial results are alive while pieces are merged.
    int slices          # So many tasks share the windows of one tile.
    intp tiles

# A thread's scratch, in lanes for each plane.
cdef struct Buffers:
    intp staged_size, work_size, result_size, doubling_size, masks_size, filter_size
    intp most_taps

cdef struct Plan:
    Axis[DIMS] axes
    Lanes lanes
    Needs needs
    Passes passes
    Tiling tiling
    Buffers buffers
    double work
    const char* why


cdef inline bint has_margins(const Passes* passes) noexcept nogil:
    return passes.way == MARGINS or passes.way == STUFFING or passes.way == DOUBLING


cdef inline bint folds_whole_planes(const Passes* passes) noexcept nogil:
    """Tell whether the last pass takes height and width together, for all channels."""
    return passes.way == COLUMNS or passes.way == FILTER


cdef inline bint needs_second_buffer(const Passes* passes) noexcept nogil:
    return passes.count > 2 or passes.stuffs or passes.way == TURNED


cdef inline Axis folded_width(const Axis* axes, const Passes* passes) noexcept nogil:
    """Return the width as the pass along it sees it."""
    return stuffed_axis(&axes[WIDTH]) if passes.stuffs else axes[WIDTH]


cdef inline intp windows_per_vector(intp vector, intp lanes, intp step) noexcept nogil:
    """Return how many pixels of `lanes` lanes, `step` apart, a vector of `vector` lanes holds."""
    return (vector - lanes) // max(step, lanes) + 1


cdef inline intp staged_width(const Axis* axes, intp cells, intp vector) noexcept nogil:
    """Round rows up to whole ones where that adds at most a vector, since they are then read in one stretch."""
    cdef intp whole = axes[WIDTH].sources
    return whole if (whole - cells) * axes[CHANNEL].sources <= vector else cells


cdef inline intp stack_height(const Axis* height) noexcept nogil:
    """Return how many rows of windows a filter folds at once. They must all share a row of cells."""
    return TALLEST_STACK if height.kernel >= TALLEST_STACK else 4 if height.kernel >= 4 else 2


cdef inline intp kept_totals(const Axis* height) noexcept nogil:
    """Return for how many blocks of a window's rows a filter reads totals that it has kept."""
    return height.kernel // TALLEST_STACK - 1 if height.kernel >= 3 * TALLEST_STACK else 0


cdef inline intp filter_pitch(intp lanes, intp lane_size) noexcept nogil:
    """Return an odd number of cache lines for a row, so that rows share no sets."""
    return ((lanes * lane_size + 63) // 64 | 1) * 64 // lane_size


cdef inline intp band_height(const Axis* height, intp pitch, intp lane_size) noexcept nogil:
    """Return the windows that a column walks at a time. A pitch with a large power of two crowds few cache sets."""
    cdef intp crowding = min(pitch & -pitch, WAY_BYTES // lane_size) * lane_size // 64
    cdef intp rows = min(8 * height.kernel, 128 // max(crowding, 1))
    return max(2 * (height.kernel - height.stride), rows // height.stride)
