# Variances, from sums of the cells' deviations from one of them, and of their squares.
#
# Those are plain sums, so every way to fold serves them. They lose digits only in windows whose mean is many spreads
# away from the chosen cell. Such windows are found afterwards, and get a cell of their own to deviate from.

from libc.math cimport INFINITY, fabs

from fold.folder cimport Folder
from fold.job cimport Job, Worker
from fold.pieces cimport fold_piece
from fold.rules cimport SUM, unscaled
from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT, WIDTH, Axis, Span, clipped, most_taps, whole_span
from plan.boxes cimport Box, holds_whole_windows, volume
from runtime.arrays cimport FLOAT64, intp
from runtime.tasks cimport interrupted
from simd.power cimport absolute
from simd.vector cimport (
    HIGHEST, LANES, Flags, Vec, at_most, choose, equal, lane_ramp, lane_t, less, load, nan_where, splat, square_root,
    store, unequal, zero_unless,
)
from tile.cells cimport read_cells, read_valid_cells
from tile.results cimport Results, mark_holes
from tile.transfer cimport write_tile
from tile.views cimport View, scratch_view

# The planes of a partial result. A window's mean is its CENTRE plus its OFFSET.
cdef enum:
    OFFSET, SQUARES, WEIGHT, CENTRE

cdef enum:
    CELLS = 3           # This plane of the staged tile keeps the cells, after deviations, their squares and weights.
    CELLS_PER_SWEEP = 4     # Folding a tile again costs as much as visiting this many cells for each of its own.

# One piece of a tile, while its variances are found.
cdef struct Piece:
    const Axis* axes
    const Box* source
    const Box* target
    lane_t* staged
    intp plane
    double count        # If all windows have this many cells of weight 1, no weights are folded; else it is 0.
    double least_share  # A window keeps enough digits if this share of its sum of squares remains.


cdef inline void fold_deviations(Folder* folder, const Piece* piece, lane_t centre, View* sums) noexcept nogil:
    cdef lane_t* staged = piece.staged
    cdef intp i, plane = piece.plane, count = volume(piece.source)
    cdef Vec deviation, weighed
    cdef bint is_uniform = piece.count != 0
    for i from 0 <= i < count by LANES:
        weighed = deviation = load(staged + CELLS * plane + i) - splat(centre)
        if not is_uniform:
            deviation = zero_unless(unequal(load(staged + WEIGHT * plane + i), splat(0)), deviation)
            weighed = deviation * load(staged + WEIGHT * plane + i)
        store(staged + OFFSET * plane + i, weighed)
        store(staged + SQUARES * plane + i, weighed * deviation)
    folder.planes = sums.planes = 2 if is_uniform else 3
    cdef View cells = scratch_view(staged, piece.source, 0, folder.planes, plane)
    fold_piece(folder, SUM, unscaled(), &cells, piece.source, sums, piece.target)


cdef inline intp centre_sums(const Piece* piece, lane_t centre, const View* sums, lane_t* result) noexcept nogil:
    """Turn sums into partial results, in which -1 for SQUARES says that too few digits are left; count those.

    If the sums lie elsewhere, only such windows are replaced.
    """
    cdef const lane_t* given = <const lane_t*>sums.data
    cdef intp i, plane = sums.plane, count = volume(piece.target)
    cdef bint is_uniform = piece.count != 0, retries = given != result
    cdef Vec first, second, weight, offset, squares, left = splat(0), one = splat(1)
    cdef Vec share = splat(<lane_t>(1 / piece.count if is_uniform else 0)), least = splat(<lane_t>piece.least_share)
    cdef Flags doubtful, wanted
    cdef lane_t[LANES] lanes
    for i from 0 <= i < count by LANES:
        first, second = load(given + OFFSET * plane + i), load(given + SQUARES * plane + i)
        weight = splat(<lane_t>piece.count) if is_uniform else load(given + WEIGHT * plane + i)
        offset = first * share if is_uniform else zero_unless(unequal(weight, splat(0)), first / weight)
        squares = second - first * offset
        # Squares may overflow only because the centre is far away. An infinite cell makes both sums infinite.
        doubtful = less(squares, second * least) | (equal(second, splat(HIGHEST)) & less(absolute(first), second))
        if i + LANES > count:
            doubtful = doubtful & less(lane_ramp(), splat(<lane_t>(count - i)))
        squares = choose(doubtful, -one, squares)
        if retries:
            wanted = less(load(result + SQUARES * plane + i), splat(0))
            doubtful = doubtful & wanted
            offset = choose(wanted, offset, load(result + OFFSET * plane + i))
            squares = choose(wanted, squares, load(result + SQUARES * plane + i))
        store(result + OFFSET * plane + i, offset)
        store(result + SQUARES * plane + i, squares)
        store(result + WEIGHT * plane + i, weight)
        weight = choose(wanted, splat(centre), load(result + CENTRE * plane + i)) if retries else splat(centre)
        store(result + CENTRE * plane + i, weight)
        left = left + zero_unless(doubtful, one)
    store(lanes, left)
    count = 0
    for i in range(LANES):
        count += <intp>lanes[i]
    return count


cdef inline intp list_rows(const Piece* piece, intp window, Span* spans, intp* stride) noexcept nogil:
    """Find a window's cells in the staged tile, and return the first."""
    cdef const Box* source = piece.source
    cdef intp first = 0, step = 1
    cdef int dim
    for dim in range(DIMS - 1, -1, -1):
        spans[dim] = clipped(
            whole_span(&piece.axes[dim], piece.target.start[dim] + window % piece.target.size[dim]),
            source.start[dim], source.start[dim] + source.size[dim],
        )
        first, stride[dim] = first + (spans[dim].first - source.start[dim]) * step, spans[dim].step * step
        window, step = window // piece.target.size[dim], step * source.size[dim]
    return first


cdef inline void settle_window(const Piece* piece, intp window, lane_t* result, intp plane) noexcept nogil:
    """Do one window in two passes around its heaviest cell, which also makes equal cells give exactly 0."""
    cdef const lane_t* cells = piece.staged + CELLS * piece.plane
    cdef const lane_t* weights = piece.staged + WEIGHT * piece.plane
    cdef Span[DIMS] spans
    cdef intp[DIMS] stride
    cdef intp d, h, w, at, first = list_rows(piece, window, spans, stride)
    cdef double weight, deviation, heaviest = 0, centre = 0, offset = 0, total
    cdef int sweep
    for sweep in range(3):
        total = 0
        for d in range(spans[DEPTH].count):
            for h in range(spans[HEIGHT].count):
                for w in range(spans[WIDTH].count):
                    at = first + d * stride[DEPTH] + h * stride[HEIGHT] + w * stride[WIDTH]
                    weight, deviation = 1 if piece.count else weights[at], (cells[at] - centre) - offset
                    if sweep == 0 and weight > heaviest:
                        heaviest, centre = weight, cells[at]
                    elif sweep and weight:
                        total += weight * deviation * (deviation if sweep == 2 else 1)
        offset = total / result[WEIGHT * plane + window] if sweep == 1 else offset
    result[OFFSET * plane + window], result[SQUARES * plane + window] = <lane_t>offset, <lane_t>total
    result[CENTRE * plane + window] = <lane_t>centre


cdef inline lane_t first_centre(const Piece* piece) noexcept nogil:
    """Return a valid and finite cell near the middle of the piece, or 0."""
    cdef intp i, at, count = volume(piece.source)
    for i in range(count):
        at = i + count // 2 - count * (i + count // 2 >= count)
        if (piece.count or piece.staged[WEIGHT * piece.plane + at]) and fabs(piece.staged[CELLS * piece.plane + at]) < (
            INFINITY
        ):
            return piece.staged[CELLS * piece.plane + at]
    return 0


cdef inline void settle_doubts(
    Folder* folder, const Piece* piece, intp doubts, View* retry, lane_t* result
) noexcept nogil:
    """Fold again around the cell of a doubtful window while that pays, and do the rest one by one."""
    cdef double sweep = <double>CELLS_PER_SWEEP * volume(piece.source), cells = 1
    cdef intp window, before, plane = retry.plane, settled = doubts
    cdef int dim
    for dim in range(DEPTH, CHANNEL):
        cells *= min(most_taps(&piece.axes[dim]), piece.source.size[dim])
    for window in range(volume(piece.target)):
        if result[SQUARES * plane + window] < 0:
            settle_window(piece, window, result, plane)
            doubts -= 1
            if doubts == 0 or (cells > 64 and interrupted()):
                return
            settled += 1
            # After a fold that settled too few, the windows done singly must first pay for the next attempt.
            if min(doubts, settled) * cells > sweep:
                before = doubts
                fold_deviations(folder, piece, result[CENTRE * plane + window], retry)
                doubts = centre_sums(piece, result[CENTRE * plane + window], retry, result)
                settled = before - doubts


cdef inline double uniform_count(const Axis* axes, const Box* source, const Box* target) noexcept nogil:
    """Return the cells in each window if none of them reaches past the piece, or else 0."""
    if not holds_whole_windows(axes, source, target):
        return 0
    return <double>axes[DEPTH].kernel * axes[HEIGHT].kernel * axes[WIDTH].kernel


cdef inline void reduce_deviations(void* state, const Box* source, const Box* target, View* result) noexcept nogil:
    cdef Worker* worker = <Worker*>state
    cdef const Job* job = worker.job
    cdef Piece piece
    cdef View retry = result[0]
    piece.axes = &job.windows[0]
    piece.source, piece.target, piece.staged, piece.plane = source, target, worker.staged, job.plan.buffers.staged_size
    piece.count = 0 if job.reduction.masked else uniform_count(job.windows, source, target)
    piece.least_share = 2.0 ** (-16 if job.target.values.type == FLOAT64 else -30)
    cdef lane_t* cells = piece.staged + CELLS * piece.plane
    if piece.count:
        read_cells(&job.source, source, cells)
    else:
        read_valid_cells(&job.source, source, cells, piece.staged + WEIGHT * piece.plane, 0, 1, 0, True)
    cdef lane_t centre = first_centre(&piece)
    fold_deviations(&worker.folder, &piece, centre, result)
    cdef intp doubts = centre_sums(&piece, centre, result, <lane_t*>result.data)
    if doubts:
        retry.data = <char*>worker.retry
        settle_doubts(&worker.folder, &piece, doubts, &retry, <lane_t*>result.data)


cdef inline void merge_deviations(void* state, lane_t* result, const lane_t* later, intp count) noexcept nogil:
    """Join the partial results of two pieces (Chan, Golub and LeVeque)."""
    cdef intp i, plane = (<Worker*>state).job.plan.buffers.result_size
    cdef Vec weight, other, gap, share
    cdef Flags had_none, both
    for i from 0 <= i < count by LANES:
        weight, other = load(result + WEIGHT * plane + i), load(later + WEIGHT * plane + i)
        had_none = equal(weight, splat(0))
        both = ~had_none & unequal(other, splat(0))
        gap = load(later + CENTRE * plane + i) - load(result + CENTRE * plane + i)
        gap = gap + (load(later + i) - load(result + i))
        gap, share = zero_unless(both, gap), zero_unless(both, other / (weight + other))
        store(result + i, choose(had_none, load(later + i), load(result + i) + gap * share))
        store(
            result + SQUARES * plane + i,
            load(result + SQUARES * plane + i) + load(later + SQUARES * plane + i) + gap * gap * weight * share,
        )
        store(result + WEIGHT * plane + i, weight + other)
        store(
            result + CENTRE * plane + i,
            choose(had_none, load(later + CENTRE * plane + i), load(result + CENTRE * plane + i)),
        )


cdef inline void finish_variances(void* state, const Box* box, lane_t* result) noexcept nogil:
    cdef Job* job = (<Worker*>state).job
    cdef const Results* target = &job.target
    cdef intp i, plane = job.plan.buffers.result_size, count = volume(box)
    cdef lane_t* values = result + SQUARES * plane
    cdef Vec variance, freedom, ddof = splat(<lane_t>job.reduction.ddof)
    cdef bint takes_root = job.reduction.takes_root
    for i from 0 <= i < count * (target.means.data != NULL) by LANES:
        store(result + i, load(result + CENTRE * plane + i) + load(result + OFFSET * plane + i))
    write_tile(&target.means, target.stride, box, result)
    write_tile(&target.totals, target.stride, box, result + WEIGHT * plane)
    for i from 0 <= i < count by LANES:
        freedom = load(result + WEIGHT * plane + i) - ddof
        variance = nan_where(at_most(freedom, splat(0)), load(values + i) / freedom)
        store(values + i, square_root(variance) if takes_root else variance)
    mark_holes(&target.holes, values, result + WEIGHT * plane, count, 0, &job.outcome)
    write_tile(&target.values, target.stride, box, values)
