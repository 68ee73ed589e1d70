# Quantiles of bytes, at a cost that does not depend on the window (Perreault and Hebert 2007).
#
# Each column has a coarse tally of its cells' upper four bits, and for each value of those a fine tally of the lower
# four. Lane i of a tally counts the cells whose bits are at most i, so one comparison finds where a rank lies. A
# window's tally is the difference of two running totals along the row, which are made only where they are needed.

from libc.stdint cimport int32_t
from libc.string cimport memset

from plan.axis cimport CHANNEL, DEPTH, HEIGHT, OUTER, WIDTH, Span
from rank.job cimport RankJob, Ranker, Ranks, ranks_of, staged_span, widest_footprint
from rank.settle cimport settle
from runtime.arrays cimport INT8, intp
from runtime.sizes cimport carve
from runtime.tasks cimport interrupted
from simd.vector cimport LANES, LANE_BITS, Vec, at_most, count_lanes, lane_t, load, splat, store


cdef enum:
    SIDE = 16       # A tally has so many lanes, and a column so many fine tallies...
    COARSE = SIDE   # ... and then this one.


cdef struct Window:
    int32_t first, stop     # These are the offsets of its two running totals.
    int32_t count
    int32_t[2] ranks
    int32_t[2] found
    int32_t rest            # This is the rank within the fine tally.


cdef struct Tallies:
    lane_t* steps       # Row i is the tally of a single cell whose bits are i.
    lane_t* columns     # This holds a row for each kind of tally, `pitch` lanes apart...
    lane_t* totals      # ... and so does this.
    intp pitch
    Window* windows
    intp count
    int least           # This value is tallied as 0.
    bint interpolates   # Some window of the row needs two ranks...
    bint is_plain       # ... or none does, and each result is just the value found.


cdef inline Tallies carve_tallies(const RankJob* job, char* scratch, intp* used) noexcept nogil:
    cdef Tallies tallies
    tallies.pitch = (widest_footprint(job, WIDTH, WIDTH) + 4 | 2) * SIDE
    tallies.steps = <lane_t*>carve(scratch, used, SIDE * SIDE * sizeof(lane_t))
    tallies.columns = <lane_t*>carve(scratch, used, (COARSE + 1) * tallies.pitch * sizeof(lane_t))
    tallies.totals = <lane_t*>carve(scratch, used, (COARSE + 1) * tallies.pitch * sizeof(lane_t))
    tallies.windows = <Window*>carve(scratch, used, job.tiling.tile[WIDTH] * sizeof(Window))
    tallies.least = -128 if job.cells.array.type == INT8 else 0
    return tallies


cdef void measure_tallies(const RankJob* job, intp* used) noexcept nogil:
    carve_tallies(job, NULL, used)


cdef inline void add_step(lane_t* tally, const lane_t* step, bint removes) noexcept nogil:
    cdef int at
    for at from 0 <= at < SIDE by LANES:
        store(tally + at, load(tally + at) - load(step + at) if removes else load(tally + at) + load(step + at))


cdef inline void tally_row(const Ranker* ranker, Tallies tallies, intp start, bint removes) noexcept nogil:
    cdef const lane_t* values = ranker.values + start
    cdef const lane_t* marks = ranker.marks + start if ranker.is_marked else NULL
    cdef lane_t* column = tallies.columns
    cdef intp at, value, channels = ranker.stride[WIDTH], length = ranker.stride[HEIGHT]
    for at from 0 <= at < length by channels:
        if marks == NULL or marks[at]:
            value = <intp>values[at] - tallies.least
            add_step(column + COARSE * tallies.pitch, tallies.steps + (value & -SIDE), removes)
            add_step(column + (value >> 4) * tallies.pitch, tallies.steps + (value & 15) * SIDE, removes)
        column += SIDE


cdef void tally_rows(
    const Ranker* ranker, const Tallies* tallies, intp plane, Span sheets, intp first, intp stop, bint removes
) noexcept nogil:
    cdef intp d, h, start
    for d in range(sheets.count):
        for h in range(first, stop):
            start = plane + (sheets.first + d * sheets.step) * ranker.stride[DEPTH] + h * ranker.stride[HEIGHT]
            if removes:
                tally_row(ranker, tallies[0], start, True)
            else:
                tally_row(ranker, tallies[0], start, False)


cdef inline void add_up(const Tallies* tallies, intp kind, intp first, intp stop) noexcept nogil:
    """Make the running totals of one kind of tally between two offsets. Those in integer lanes may wrap."""
    cdef const lane_t* columns = tallies.columns + kind * tallies.pitch
    cdef lane_t* totals = tallies.totals + kind * tallies.pitch
    cdef Vec total
    cdef intp at, part
    for part from 0 <= part < SIDE by LANES:
        total = splat(0)
        for at from first + part <= at <= stop + part by SIDE:
            store(totals + at, total)
            total = total + load(columns + at)


cdef inline int32_t count_up_to(const lane_t* totals, const Window* window, intp lane) noexcept nogil:
    return <int32_t><lane_t>(totals[window.stop + lane] - totals[window.first + lane])


cdef inline int lane_of_rank(const lane_t* totals, const Window* window, int32_t rank) noexcept nogil:
    """Return the first lane that counts more cells than `rank`. A window without cells gives 0."""
    cdef int at, lane = 0
    cdef Vec tally
    for at from 0 <= at < SIDE by LANES:
        tally = load(totals + window.stop + at) - load(totals + window.first + at)
        lane += count_lanes(at_most(tally, splat(<lane_t>rank)))
    return lane & SIDE - 1


cdef void choose_ranks(const RankJob* job, Tallies* tallies) noexcept nogil:
    cdef Window* window
    cdef Ranks ranks
    cdef intp w
    tallies.interpolates, tallies.is_plain = False, job.fractions.data == NULL and not job.results.holes.avoided
    for w in range(tallies.count):
        window = tallies.windows + w
        window.count = count_up_to(tallies.totals + COARSE * tallies.pitch, window, SIDE - 1)
        ranks = ranks_of(job.method, job.q, max(window.count, 1))
        window.ranks[0], window.ranks[1] = ranks.low, ranks.high
        tallies.interpolates |= ranks.high > ranks.low
        tallies.is_plain &= ranks.high == ranks.low and window.count >= job.results.holes.min_count


cdef void find_ranks(const Tallies* given, int which) noexcept nogil:
    """Find the lower or the higher rank of each window of a row. No loop has a branch that depends on the cells."""
    cdef Tallies tallies = given[0]
    cdef const lane_t* coarse = tallies.totals + COARSE * tallies.pitch
    cdef int32_t[SIDE] firsts
    cdef int32_t[SIDE] stops
    cdef Window* window
    cdef intp w
    cdef int32_t rank, upper
    memset(stops, 0, sizeof(stops))
    for w in range(tallies.count):
        window = tallies.windows + w
        rank = window.ranks[which]
        upper = lane_of_rank(coarse, window, rank)
        window.rest = rank - (count_up_to(coarse, window, upper - (upper > 0)) & -(upper > 0))
        window.found[which], stops[upper] = upper, w + 1
    for w in range(tallies.count - 1, -1, -1):
        firsts[tallies.windows[w].found[which]] = w
    for upper in range(SIDE):
        if stops[upper]:
            add_up(&tallies, upper, tallies.windows[firsts[upper]].first, tallies.windows[stops[upper] - 1].stop)
    for w in range(tallies.count):
        window = tallies.windows + w
        upper = window.found[which]
        window.found[which] = tallies.least + upper * SIDE + lane_of_rank(
            tallies.totals + upper * tallies.pitch, window, window.rest
        )


cdef void settle_row(const Ranker* ranker, const Tallies* tallies, intp first) noexcept nogil:
    cdef const Window* windows = tallies.windows
    cdef lane_t* results = ranker.result + first
    cdef intp w, count = tallies.count, channels = ranker.stride[WIDTH]
    if tallies.is_plain:
        for w in range(count):
            results[w * channels] = <lane_t>windows[w].found[0]
        return
    for w in range(count):
        settle(
            ranker, first + w * channels, <lane_t>windows[w].found[0], <lane_t>windows[w].found[tallies.interpolates],
            ranks_of(ranker.job.method, ranker.job.q, max(windows[w].count, 1)).fraction, windows[w].count, False,
        )


cdef void slide_down(const Ranker* ranker, Tallies* tallies, intp plane, Span sheets, intp window) noexcept nogil:
    """Do one sheet of windows of the staged plane that starts at `plane`."""
    cdef intp h, first = 0, stop = 0, ranked_for = -1
    cdef Span rows
    memset(tallies.columns, 0, (COARSE + 1) * tallies.pitch * sizeof(lane_t))
    for h in range(ranker.target.size[HEIGHT]):
        if interrupted():
            return
        rows = staged_span(ranker, HEIGHT, h)
        rows.first = rows.first if rows.count else stop
        tally_rows(ranker, tallies, plane, sheets, first, min(rows.first, stop), True)
        tally_rows(ranker, tallies, plane, sheets, max(rows.first, stop), rows.first + rows.count, False)
        first, stop = rows.first, rows.first + rows.count
        add_up(tallies, COARSE, 0, ranker.source.size[WIDTH] * SIDE)
        if ranker.is_marked or rows.count != ranked_for:
            choose_ranks(ranker.job, tallies)
            ranked_for = rows.count
        find_ranks(tallies, 0)
        if tallies.interpolates:
            find_ranks(tallies, 1)
        settle_row(ranker, tallies, window + h * tallies.count * ranker.stride[WIDTH])


cdef void slide_tallies(const Ranker* ranker) noexcept nogil:
    cdef const intp* size = &ranker.target.size[0]
    cdef intp i, sheet, channel, used = 0, stop = 0
    cdef Tallies tallies = carve_tallies(ranker.job, ranker.scratch, &used)
    cdef Span columns
    tallies.count = size[WIDTH]
    for i in range(SIDE * SIDE):
        tallies.steps[i] = <lane_t>(i % SIDE >= i // SIDE)
    for i in range(size[WIDTH]):
        columns = staged_span(ranker, WIDTH, i)
        columns.first = columns.first if columns.count else stop
        stop = columns.first + columns.count
        tallies.windows[i].first, tallies.windows[i].stop = columns.first * SIDE, stop * SIDE
    if LANE_BITS > 8:
        for sheet in range(size[OUTER] * size[DEPTH]):
            for channel in range(size[CHANNEL]):
                slide_down(
                    ranker, &tallies, sheet // size[DEPTH] * ranker.stride[OUTER] + channel,
                    staged_span(ranker, DEPTH, sheet % size[DEPTH]),
                    sheet * size[HEIGHT] * size[WIDTH] * size[CHANNEL] + channel,
                )
