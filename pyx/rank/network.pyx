# Small windows, a vector of them at a time, by the comparisons that pooling/_window/networks.py lists.
#
# Invalid cells and padding hold the highest value, so that the valid ones keep the lowest ranks.

from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT, OUTER, WIDTH, Axis, Span, extent, padded_range, widest_range
from plan.boxes cimport Box
from rank.job cimport (
    KEEP_BOTH, KEEP_LARGER, KEEP_SMALLER, MOST_FREQUENT, NAN_MARK, Comparison, Network, RankJob, Ranker, Ranks, Wire,
    ranks_of, staged_span,
)
from rank.settle cimport blend_row, settle
from rank.unrolled cimport sort_unrolled
from runtime.arrays cimport intp
from runtime.sizes cimport carve, ceil_div, floor_div
from simd.convert cimport fill
from simd.vector cimport (
    HIGHEST, LANES, Flags, Vec, choose, equal, evens, in_order, lane_t, larger, less, load, smaller, splat, store,
    zero_unless,
)
from tile.results cimport Holes
from tile.views cimport View, scratch_view

cdef struct Lines:
    lane_t** rows           # A network's wires name these.
    lane_t* padded          # The window's rows are copied here if they reach past the data.
    lane_t* blank
    lane_t* limits
    uint32_t* columns
    uint32_t* counts
    intp pitch, own_rows


cdef inline Lines carve_lines(const RankJob* job, char* scratch, intp* used) noexcept nogil:
    cdef const Axis* width = &job.axes[WIDTH]
    cdef intp row, channels = job.tiling.tile[CHANNEL], slack = 4 * LANES, lane = sizeof(lane_t)
    cdef intp length = (job.strip + (extent(width) - 1 if width.stride == 1 else 0)) * channels + slack
    cdef Lines lines
    lines.own_rows = job.axes[DEPTH].kernel * job.axes[HEIGHT].kernel
    lines.pitch = widest_range(width, job.strip) * channels + slack
    lines.rows = <lane_t**>carve(scratch, used, (lines.own_rows + job.rows) * sizeof(lane_t*))
    lines.padded = <lane_t*>carve(scratch, used, lines.own_rows * lines.pitch * lane)
    lines.blank = <lane_t*>carve(scratch, used, lines.pitch * lane)
    lines.limits = <lane_t*>carve(scratch, used, length * lane)
    lines.columns = <uint32_t*>carve(scratch, used, lines.pitch * sizeof(uint32_t))
    lines.counts = <uint32_t*>carve(scratch, used, length * sizeof(uint32_t))
    cdef lane_t* place
    for row in range(job.rows):
        place = <lane_t*>carve(scratch, used, length * lane)
        if scratch != NULL:
            lines.rows[lines.own_rows + row] = place
    return lines


cdef void measure_network(const RankJob* job, intp* used) noexcept nogil:
    carve_lines(job, NULL, used)


cdef inline void gather(const lane_t* source, lane_t* target, intp pixels, intp channels, intp stride) noexcept nogil:
    cdef intp i, c
    if channels == 1 and stride == 2:
        for i from 0 <= i < pixels by LANES:
            store(target + i, in_order(evens(load(source + 2 * i), load(source + 2 * i + LANES))))
    elif channels == 1:
        for i in range(pixels):
            target[i] = source[i * stride]
    else:
        for i in range(pixels):
            for c from 0 <= c < channels by LANES:
                store(target + i * channels + c, load(source + i * stride * channels + c))


cdef inline void compare(
    const lane_t* a, const lane_t* b, lane_t* low, lane_t* high, intp count, int operation
) noexcept nogil:
    cdef Vec first, second, third, fourth
    cdef intp i
    for i from 0 <= i < count by 2 * LANES:
        first, second, third, fourth = load(a + i), load(b + i), load(a + i + LANES), load(b + i + LANES)
        if operation != KEEP_LARGER:
            store(low + i, smaller(first, second))
            store(low + i + LANES, smaller(third, fourth))
        if operation != KEEP_SMALLER:
            store(high + i, larger(first, second))
            store(high + i + LANES, larger(third, fourth))


cdef inline const lane_t* lanes_of(const Lines* lines, Wire wire, intp channels) noexcept nogil:
    return lines.rows[wire.row] + wire.shift * channels


cdef void run_network(
    const Network* network, const Lines* lines, intp pixels, intp channels, intp stride
) noexcept nogil:
    cdef const Comparison* step
    cdef const lane_t* a
    cdef const lane_t* b
    cdef intp number, count
    for number in range(network.count):
        step = network.steps + number
        a, b = lanes_of(lines, step.a, channels), lanes_of(lines, step.b, channels)
        count = (pixels + step.extra) * channels
        if step.operation == KEEP_BOTH:
            compare(a, b, lines.rows[step.smaller], lines.rows[step.larger], count, KEEP_BOTH)
        elif step.operation == KEEP_SMALLER:
            compare(a, b, lines.rows[step.smaller], NULL, count, KEEP_SMALLER)
        elif step.operation == KEEP_LARGER:
            compare(a, b, NULL, lines.rows[step.larger], count, KEEP_LARGER)
        else:
            gather(a, lines.rows[step.smaller], pixels, channels, stride)


cdef inline void longest_runs(
    const Lines* lines, const Wire* ranks, intp cells, intp channels, intp count, bint is_limited, lane_t* result
) noexcept nogil:
    """Find in sorted cells the first value that repeats most. If limited, `limits` says how many cells are valid."""
    cdef Vec value, previous, best, run, longest, one = splat(1)
    cdef Flags wins
    cdef intp i, rank
    for i from 0 <= i < count by LANES:
        best = previous = load(lanes_of(lines, ranks[0], channels) + i)
        run = longest = splat(0)
        for rank in range(1, cells):
            value = load(lanes_of(lines, ranks[rank], channels) + i)
            run = zero_unless(equal(value, previous), run + one)
            wins = less(longest, run)
            if is_limited:
                wins = wins & less(splat(<lane_t>rank), load(lines.limits + i))
            best, longest, previous = choose(wins, value, best), choose(wins, run, longest), value
        store(result + i, best)


cdef inline bint point_at_rows(
    const Ranker* ranker, Lines* lines, const intp* at, intp first, intp length, bint counts
) noexcept nogil:
    """Find the rows of a strip's windows, `length` pixels from `first` on, and perhaps count each column's cells."""
    cdef const Axis* axes = &ranker.job.axes[0]
    cdef Span planes = staged_span(ranker, DEPTH, at[DEPTH]), rows = staged_span(ranker, HEIGHT, at[HEIGHT])
    cdef intp channels = ranker.stride[WIDTH], d, h, i, row = 0, start
    cdef intp low = min(max(-first, 0), length) * channels
    cdef intp high = max(min(ranker.source.size[WIDTH] - first, length) * channels, low)
    cdef uint32_t* columns = lines.columns
    cdef const lane_t* marks
    length *= channels
    if counts:
        memset(columns, 0, length * sizeof(uint32_t))
    for d in range(planes.count):
        for h in range(rows.count):
            start = at[OUTER] * ranker.stride[OUTER] + (planes.first + d * planes.step) * ranker.stride[DEPTH]
            start += (rows.first + h * rows.step) * ranker.stride[HEIGHT] + first * channels
            lines.rows[row] = ranker.values + start
            if high - low < length:
                lines.rows[row] = lines.padded + row * lines.pitch
                fill(lines.rows[row], length, HIGHEST)
                memcpy(lines.rows[row] + low, ranker.values + start + low, (high - low) * sizeof(lane_t))
            if ranker.is_marked:
                marks = ranker.marks + start
                for i in range(low, high):
                    columns[i] += <int>marks[i]
            row += 1
    if counts and not ranker.is_marked:
        for i in range(low, high):
            columns[i] = row
    for i in range(row, lines.own_rows):
        lines.rows[i] = lines.blank
    return row == axes[DEPTH].kernel * axes[HEIGHT].kernel


cdef inline bint count_cells_of(const Lines* lines, const Axis* width, intp pixels, intp channels) noexcept nogil:
    """Add up the columns of each window, and tell whether all windows are complete."""
    cdef uint32_t* counts = lines.counts
    cdef const uint32_t* columns
    cdef uint32_t differences = 0, cells = lines.own_rows * width.kernel
    cdef intp tap, i, c
    memset(counts, 0, pixels * channels * sizeof(uint32_t))
    for tap in range(width.kernel):
        columns = lines.columns + tap * width.dilation * channels
        if width.stride == 1:
            for i in range(pixels * channels):
                counts[i] += columns[i]
        else:
            for c in range(channels):
                for i in range(pixels):
                    counts[i * channels + c] += columns[i * width.stride * channels + c]
    for i in range(pixels * channels):
        differences |= counts[i] ^ cells
    return differences == 0


cdef inline void settle_partial(const Ranker* ranker, const Lines* lines, intp window, intp count) noexcept nogil:
    cdef const RankJob* job = ranker.job
    cdef const Wire* wires = job.partial.ranks
    cdef intp i, cells, channels = ranker.stride[WIDTH]
    cdef lane_t low, high
    cdef Ranks ranks = Ranks(0, 0, 0)
    if job.method == MOST_FREQUENT:
        for i in range(count):
            lines.limits[i] = <lane_t>(lines.counts[i] % NAN_MARK)
        longest_runs(lines, wires, lines.own_rows * job.axes[WIDTH].kernel, channels, count, True, lines.limits)
    for i in range(count):
        cells = lines.counts[i] % NAN_MARK + lines.counts[i] // NAN_MARK
        if job.method == MOST_FREQUENT:
            low = high = lines.limits[i]
        else:
            ranks = ranks_of(job.method, job.q, max(cells, 1))
            low, high = lanes_of(lines, wires[ranks.low], channels)[i], lanes_of(lines, wires[ranks.high], channels)[i]
        settle(ranker, window + i, low, high, ranks.fraction, cells, lines.counts[i] >= NAN_MARK)


cdef void sort_strip(const Ranker* ranker, Lines* lines, const intp* at, intp pixels, intp window) noexcept nogil:
    cdef const RankJob* job = ranker.job
    cdef const Axis* width = &job.axes[WIDTH]
    cdef const Holes* holes = &job.results.holes
    cdef intp channels = ranker.stride[WIDTH], count = pixels * channels, cells = lines.own_rows * width.kernel
    cdef Span cut = padded_range(width, ranker.target.start[WIDTH] + at[WIDTH], pixels)
    cdef Ranks ranks = ranks_of(job.method, job.q, cells)
    cdef bint is_plain = job.fractions.data == NULL and cells >= holes.min_count
    cdef bint is_whole = is_plain and not ranker.is_marked and 0 <= cut.first <= width.sources - cut.count
    cdef Box strip = ranker.target[0]
    cdef View rows
    cut.first -= ranker.source.start[WIDTH]
    if not (is_whole and point_at_rows(ranker, lines, at, cut.first, cut.count, False)):
        point_at_rows(ranker, lines, at, cut.first, cut.count, True)
        is_whole = count_cells_of(lines, width, pixels, channels) and is_plain and not holes.avoided
    elif ranker.unrolls:
        strip.size[OUTER], strip.size[DEPTH], strip.size[HEIGHT], strip.size[WIDTH] = 1, 1, 1, pixels
        rows = scratch_view(lines.rows[0], ranker.source, 0, 1, 0)
        sort_unrolled(ranker, &rows, &strip, ranker.result + window, False)
        return
    run_network(&job.whole if is_whole else &job.partial, lines, pixels, channels, width.stride)
    cdef const lane_t* lows = lanes_of(lines, job.whole.ranks[0], channels)
    if not is_whole:
        settle_partial(ranker, lines, window, count)
    elif job.method == MOST_FREQUENT:
        longest_runs(lines, job.whole.ranks, cells, channels, count, False, ranker.result + window)
    elif ranks.fraction == 0:
        memcpy(ranker.result + window, lows, count * sizeof(lane_t))
    else:
        blend_row(
            job, lows, lanes_of(lines, job.whole.ranks[1], channels), ranks.fraction, count, ranker.result + window
        )


cdef void sort_windows(const Ranker* ranker) noexcept nogil:
    """Do a tile in strips, of which those with windows that reach past the row are as short as can be."""
    cdef const Axis* width = &ranker.job.axes[WIDTH]
    cdef const Box* target = ranker.target
    cdef intp used = 0, window = 0, row, stop, pixels = target.size[WIDTH]
    cdef intp inside = ceil_div(width.before, width.stride) - target.start[WIDTH]
    cdef intp beyond = floor_div(width.sources + width.before - extent(width), width.stride) + 1 - target.start[WIDTH]
    cdef intp[DIMS] at
    cdef Lines lines = carve_lines(ranker.job, ranker.scratch, &used)
    if ranker.is_marked or pixels * target.size[CHANNEL] <= 4 * LANES:
        inside, beyond = 0, pixels
    fill(lines.blank, lines.pitch, HIGHEST)
    for row in range(target.size[OUTER] * target.size[DEPTH] * target.size[HEIGHT]):
        at[HEIGHT], at[DEPTH] = row % target.size[HEIGHT], row // target.size[HEIGHT] % target.size[DEPTH]
        at[OUTER], at[WIDTH] = row // (target.size[HEIGHT] * target.size[DEPTH]), 0
        while at[WIDTH] < pixels:
            stop = inside if at[WIDTH] < inside else beyond if at[WIDTH] < beyond else pixels
            stop = min(stop, pixels, at[WIDTH] + ranker.job.strip)
            sort_strip(ranker, &lines, at, stop - at[WIDTH], window)
            window += (stop - at[WIDTH]) * target.size[CHANNEL]
            at[WIDTH] = stop
