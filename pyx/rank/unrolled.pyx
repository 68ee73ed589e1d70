# The commonest small windows, by comparisons that stay in registers: medians of squares, and blocks two cells wide.
#
# A network that is run from a table stores the result of each comparison, which takes longer than comparing.

from plan.axis cimport CHANNEL, DEPTH, HEIGHT, OUTER, WIDTH, Axis
from plan.boxes cimport Box
from rank.job cimport MOST_FREQUENT, RankJob, Ranker, Ranks, ranks_of
from rank.settle cimport blend_row
from runtime.arrays cimport intp
from simd.convert cimport prefetch_vectors
from simd.vector cimport (
    LANES, LANE_BITS, LANE_IS_FLOAT, LOWEST, Bits, Vec, as_bits, choose, equal, evens, from_bits, in_order, lane_t,
    larger, load_once, odds, smaller, splat, store,
)
from tile.views cimport View


cdef enum:
    MOST_SORTED = 8
    WIDEST_SQUARE = 5
    STRETCH = 62 * LANES    # So many lanes of a row are done at a time...
    PITCH = 66 * LANES      # ... in rows of scratch that share few sets of the cache.


# One row of whole windows.
cdef struct Row:
    const lane_t* cells
    lane_t* results
    intp length
    intp[WIDEST_SQUARE] offsets     # The rows of a window lie so far from its first.
    intp ahead                      # If not 0, cells are fetched so many lanes ahead.


cdef inline void order(Vec* values, int first, int second, int count) noexcept nogil:
    if second < count:
        values[first], values[second] = smaller(values[first], values[second]), larger(values[first], values[second])


cdef inline void sort(Vec* values, int count) noexcept nogil:
    """Sort up to eight vectors by Batcher's merges. The compiler drops the comparisons that no wanted rank needs."""
    cdef int i
    for i from 0 <= i < MOST_SORTED by 4:
        order(values, i, i + 1, count)
        order(values, i + 2, i + 3, count)
        order(values, i, i + 2, count)
        order(values, i + 1, i + 3, count)
        order(values, i + 1, i + 2, count)
    for i in range(4 if count > 4 else 0):
        order(values, i, i + 4, count)
    for i in range(2 if count > 4 else 0):
        order(values, i + 2, i + 4, count)
    for i in range(3 if count > 4 else 0):
        order(values, 2 * i + 1, 2 * i + 2, count)


cdef inline Vec median_of_square(const lane_t* columns, intp channels, int size) noexcept nogil:
    """Sort the rows across the sorted columns. The median then lies on the rising diagonal, or next to it."""
    cdef Vec[MOST_SORTED] row
    cdef Vec[MOST_SORTED] diagonal
    cdef Vec[MOST_SORTED] rivals
    cdef int rank, i
    for rank in range(size):
        for i in range(size):
            row[i] = load_once(columns + rank * PITCH + i * channels)
        sort(row, size)
        diagonal[rank] = row[size - 1 - rank]
        if rank < size - 1:
            rivals[0] = larger(rivals[0], row[size - 2 - rank]) if rank else row[size - 2]
        if rank:
            rivals[2] = smaller(rivals[2], row[size - rank]) if rank > 1 else row[size - 1]
    sort(diagonal, size)
    rivals[1] = diagonal[size // 2]
    if size > 3:
        sort(rivals, 3)
    return rivals[1]


cdef inline void sort_squares(Row row, intp channels, int size) noexcept nogil:
    """Do a stretch of windows. Each column is sorted once, for all the windows that hold it."""
    cdef Vec[WIDEST_SQUARE * 66] scratch
    cdef Vec[MOST_SORTED] column
    cdef lane_t* columns = <lane_t*>scratch
    cdef intp at
    cdef int i
    for at from 0 <= at < row.length + (size - 1) * channels by LANES:
        for i in range(size):
            column[i] = load_once(row.cells + row.offsets[i] + at)
        sort(column, size)
        for i in range(size):
            store(columns + i * PITCH + at, column[i])
    for at from 0 <= at < row.length by LANES:
        store(row.results + at, median_of_square(columns + at, channels, size))


cdef inline Vec most_frequent(const Vec* ranked, int count) noexcept nogil:
    """Let longer runs outdo shorter ones, and earlier ones the later. Half of the cells always win."""
    cdef Vec best = ranked[0]
    cdef int apart, first
    for apart in range(1, count // 2):
        for first in range(count - 1 - apart, -1, -1):
            best = choose(equal(ranked[first], ranked[first + apart]), ranked[first], best)
    return best


cdef inline void sort_blocks(const RankJob* job, Row row, Ranks ranks, Bits flips, int rows) noexcept nogil:
    """Do a stretch of windows that are two cells wide and lie side by side."""
    cdef lane_t[PITCH] highs
    cdef Vec[MOST_SORTED] block
    cdef Vec[MOST_SORTED] ranked
    cdef Vec first, second
    cdef const lane_t* cells
    cdef bint is_mode = job.method == MOST_FREQUENT
    cdef intp at
    cdef int i
    for at from 0 <= at < row.length by LANES:
        for i in range(rows):
            cells = row.cells + row.offsets[i] + 2 * at
            prefetch_vectors(cells + row.ahead, 2)
            first, second = load_once(cells), load_once(cells + LANES)
            if LANE_BITS == 64 and not LANE_IS_FLOAT:
                first, second = from_bits(as_bits(first) ^ flips), from_bits(as_bits(second) ^ flips)
            block[2 * i], block[2 * i + 1] = evens(first, second), odds(first, second)
        sort(block, 2 * rows)
        if is_mode:
            store(row.results + at, in_order(most_frequent(block, 2 * rows)))
        else:
            for i in range(2 * rows):
                ranked[i] = block[i]
            store(row.results + at, in_order(ranked[ranks.low]))
            store(highs + at, in_order(ranked[ranks.high]))
    if ranks.fraction and not is_mode:
        blend_row(job, row.results, highs, ranks.fraction, row.length, row.results)


cdef bint can_unroll(const RankJob* job) noexcept nogil:
    cdef const Axis* width = &job.axes[WIDTH]
    cdef intp rows = job.axes[DEPTH].kernel * job.axes[HEIGHT].kernel, cells = rows * width.kernel
    cdef Ranks ranks = ranks_of(job.method, job.q, cells)
    if width.dilation > 1 or job.fractions.data != NULL or job.masked or cells < job.results.holes.min_count:
        return False
    if width.stride == 2:
        return width.kernel == 2 and rows in (2, 4) and job.axes[CHANNEL].sources == 1
    return (
        width.stride == 1 and width.kernel == rows and rows in (3, 5) and job.method != MOST_FREQUENT
        and ranks.low == cells // 2 == ranks.high and 2 * rows * job.tiling.tile[CHANNEL] <= STRETCH
    )


cdef void sort_unrolled(
    const Ranker* ranker, const View* cells, const Box* windows, lane_t* results, bint flips
) noexcept nogil:
    """Do a box of whole windows, the first of which starts `cells`. Loads and stores may go some vectors too far."""
    cdef const RankJob* job = ranker.job
    cdef const Axis* axes = &job.axes[0]
    cdef intp outer, d, h, done, number, rows = axes[DEPTH].kernel * axes[HEIGHT].kernel, step = axes[WIDTH].stride
    cdef intp channels = windows.size[CHANNEL], length = windows.size[WIDTH] * channels
    cdef intp stretch = STRETCH - (axes[WIDTH].kernel - 1) * channels // LANES * LANES
    cdef Ranks ranks = ranks_of(job.method, job.q, rows * axes[WIDTH].kernel)
    cdef Bits flipped = as_bits(splat(LOWEST if flips else <lane_t>0))
    cdef const lane_t* first
    cdef Row row
    for number in range(rows):
        row.offsets[number] = number // axes[HEIGHT].kernel * axes[DEPTH].dilation * cells.stride[DEPTH]
        row.offsets[number] += number % axes[HEIGHT].kernel * axes[HEIGHT].dilation * cells.stride[HEIGHT]
    row.ahead = axes[HEIGHT].stride * cells.stride[HEIGHT] * (cells.streams > 0)
    for outer in range(windows.size[OUTER]):
        for d in range(windows.size[DEPTH]):
            first = <const lane_t*>cells.data + outer * cells.stride[OUTER]
            first += d * axes[DEPTH].stride * cells.stride[DEPTH]
            for h in range(windows.size[HEIGHT]):
                for done from 0 <= done < length by stretch:
                    row.cells = first + h * axes[HEIGHT].stride * cells.stride[HEIGHT] + done * step
                    row.results, row.length = results + done, min(stretch, length - done)
                    if rows == 2:
                        sort_blocks(job, row, ranks, flipped, 2)
                    elif rows == 3:
                        sort_squares(row, channels, 3)
                    elif rows == 4:
                        sort_blocks(job, row, ranks, flipped, 4)
                    else:
                        sort_squares(row, channels, 5)
                results += length
