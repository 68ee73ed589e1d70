# Tiles that follow from the geometry alone: each window's divisor, or the position of its corner.

from libc.string cimport memcmp

from fold.rules cimport nowhere
from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT, OUTER, SLIDING, WIDTH, counted_cells, is_unpooled, whole_span
from plan.boxes cimport Box, footprint, volume
from plan.runs cimport Run, before_runs, next_run
from runtime.arrays cimport intp
from simd.convert cimport fill
from simd.vector cimport LANES, Vec, choose, lane_ramp, lane_t, less, load, splat, store


cdef inline lane_t window_term(const Terms* terms, int dim, intp window) noexcept nogil:
    if terms.averages:
        return <lane_t>max(1, counted_cells(&terms.windows[dim], window, terms.counts_padding))
    return <lane_t>whole_span(&terms.windows[dim], window).first


cdef void tabulate_row(const Terms* terms, const Box* box, lane_t* row) noexcept nogil:
    cdef Box cells = footprint(terms.windows, box)
    cdef Run run = before_runs()
    cdef intp i, channels = box.size[CHANNEL]
    cdef lane_t term, step
    while next_run(&run, &terms.windows[WIDTH], &cells, box, WIDTH):
        term, step = window_term(terms, WIDTH, run.target), <lane_t>(0 if terms.averages else run.source_step)
        if channels == 1:
            for i from 0 <= i < run.count by LANES:
                store(row + i, (lane_ramp() + splat(<lane_t>i)) * splat(step) + splat(term))
        else:
            for i in range(run.count):
                fill(row + i * channels, channels, term + <lane_t>i * step)
        row += run.count * channels


cdef inline intp corner_of(const Terms* terms, const Box* box) noexcept nogil:
    cdef intp corner = 0
    cdef int dim
    for dim in range(DEPTH, CHANNEL):
        corner *= terms.windows[dim].sources
        corner += box.start[dim] * terms.windows[dim].stride if terms.windows[dim].kind == SLIDING else 0
    return corner


cdef lane_t* tabulate(Terms* terms, const Box* given) noexcept nogil:
    """Return, for each window of a box, its divisor for an average, or else the position of its corner.

    Sliding corners count from `corner_of` the box, so that one table serves all boxes of a size.
    """
    cdef Box key = given[0]
    cdef const Box* box = &key
    cdef int dim
    for dim in range(DIMS):
        if is_unpooled(&terms.windows[dim]) or (terms.windows[dim].kind == SLIDING and not terms.averages):
            key.start[dim] = 0
    if terms.tabulated.size[OUTER] and memcmp(&key, &terms.tabulated, sizeof(Box)) == 0:
        return terms.table
    terms.tabulated = key
    cdef intp d, h, i, length = box.size[WIDTH] * box.size[CHANNEL]
    cdef lane_t* row = terms.table + volume(box) + LANES
    cdef lane_t* target = terms.table
    cdef lane_t depth, height
    cdef Vec term
    tabulate_row(terms, box, row)
    for _ in range(box.size[OUTER]):
        for d in range(box.start[DEPTH], box.start[DEPTH] + box.size[DEPTH]):
            depth = window_term(terms, DEPTH, d)
            for h in range(box.start[HEIGHT], box.start[HEIGHT] + box.size[HEIGHT]):
                height = window_term(terms, HEIGHT, h)
                if terms.averages:
                    term = splat(depth * height)
                else:
                    term = splat(
                        (depth * <lane_t>terms.windows[HEIGHT].sources + height) * <lane_t>terms.windows[WIDTH].sources
                    )
                for i from 0 <= i < length by LANES:
                    store(target + i, load(row + i) * term if terms.averages else load(row + i) + term)
                target += length
    return terms.table


cdef void place_positions(Terms* terms, const Box* box, lane_t* positions) noexcept nogil:
    """Turn positions within windows into positions within the plane, and -1 for none."""
    cdef const lane_t* corners = tabulate(terms, box)
    cdef Vec position, first = splat(<lane_t>corner_of(terms, box))
    cdef intp i, count = volume(box)
    for i from 0 <= i < count by LANES:
        position = load(positions + i)
        store(
            positions + i,
            choose(less(position, splat(nowhere())), position + (load(corners + i) + first), splat(<lane_t>-1)),
        )
