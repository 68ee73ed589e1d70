# From the one or two cells that a search found to a window's result, or to their indices.

from libc.stdint cimport int64_t

from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT, WIDTH, Span
from rank.job cimport NAN_MARK, RankJob, Ranker, find_window, row_in_window
from runtime.arrays cimport intp
from simd.vector cimport lane_t
from tile.borders cimport Border, repeated_cell


cdef void blend_row(
    const RankJob* job, const lane_t* lows, const lane_t* highs, double fraction, intp count, lane_t* result
) noexcept nogil:
    cdef intp i
    if job.rounds:
        for i in range(count):
            result[i] = blend(lows[i], highs[i], fraction, True)
    else:
        for i in range(count):
            result[i] = blend(lows[i], highs[i], fraction, False)


cdef inline int64_t index_of(const Ranker* ranker, intp window, lane_t value, bint is_nan) noexcept nogil:
    """Return the index in its plane of a window's first valid cell that holds a value."""
    cdef const Border* borders = ranker.job.cells.borders
    cdef Span[DIMS] spans
    cdef intp[DIMS] tap
    cdef intp d, h, w, at, cell, index = 0, first = find_window(ranker, window, spans)
    cdef lane_t mark = <lane_t>(NAN_MARK if is_nan else 1)
    cdef int dim
    for d in range(spans[DEPTH].count):
        for h in range(spans[HEIGHT].count):
            for w in range(spans[WIDTH].count):
                at = first + row_in_window(ranker, spans, d, h) + w * spans[WIDTH].step * ranker.stride[WIDTH]
                if (is_nan or ranker.values[at] == value) and (not ranker.is_marked or ranker.marks[at] == mark):
                    tap[DEPTH], tap[HEIGHT], tap[WIDTH] = d, h, w
                    for dim in range(DEPTH, CHANNEL):
                        cell = ranker.source.start[dim] + spans[dim].first + tap[dim] * spans[dim].step
                        if borders == NULL:
                            index = index * ranker.job.axes[dim].sources + cell
                        elif repeated_cell(&borders[dim], cell) < 0:
                            return -1
                        else:
                            index = index * borders[dim].length + repeated_cell(&borders[dim], cell)
                    return index
    return -1


cdef void locate(
    const Ranker* ranker, intp window, lane_t low, lane_t high, double fraction, bint is_empty, bint is_nan
) noexcept nogil:
    cdef const RankJob* job = ranker.job
    cdef intp at = 0, rest = window
    cdef int dim
    for dim in range(DIMS - 1, -1, -1):
        at += (ranker.target.start[dim] + rest % ranker.target.size[dim]) * job.results.stride[dim]
        rest //= ranker.target.size[dim]
    cdef bint has_two = not (is_empty or is_nan) and low != high
    (<int64_t*>job.lows.data)[at] = -1 if is_empty else index_of(ranker, window, low, is_nan)
    (<int64_t*>job.highs.data)[at] = index_of(ranker, window, high, False) if has_two else -1
    (<double*>job.fractions.data)[at] = fraction if has_two else 0
