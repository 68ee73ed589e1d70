# Large windows that share few cells, one by one.

from plan.axis cimport DEPTH, DIMS, HEIGHT, WIDTH, Span, most_taps
from plan.boxes cimport volume
from rank.job cimport MOST_FREQUENT, RankJob, Ranker, Ranks, find_window, ranks_of, row_in_window
from rank.settle cimport settle
from rank.sorting cimport Entry, select_rank, sort_entries
from runtime.arrays cimport intp
from runtime.sizes cimport carve, round_up
from runtime.tasks cimport interrupted
from simd.vector cimport lane_t


cdef inline intp buffer_bytes(const RankJob* job) noexcept nogil:
    cdef intp cells = most_taps(&job.axes[DEPTH]) * most_taps(&job.axes[HEIGHT]) * most_taps(&job.axes[WIDTH])
    return round_up((cells + 1) * (sizeof(Entry) if job.method == MOST_FREQUENT else sizeof(lane_t)), 64)


cdef void measure_single(const RankJob* job, intp* used) noexcept nogil:
    carve(NULL, used, 2 * buffer_bytes(job))


cdef inline intp collect(const Ranker* ranker, intp window, lane_t* cells, bint* is_nan) noexcept nogil:
    """Copy a window's valid cells, and count them."""
    cdef Span[DIMS] spans
    cdef intp d, h, w, at, count = 0, first = find_window(ranker, window, spans)
    cdef intp step = spans[WIDTH].step * ranker.stride[WIDTH]
    cdef const lane_t* values = ranker.values
    cdef const lane_t* marks = ranker.marks
    for d in range(spans[DEPTH].count):
        for h in range(spans[HEIGHT].count):
            at = first + row_in_window(ranker, spans, d, h)
            if not ranker.is_marked:
                for w in range(spans[WIDTH].count):
                    cells[count + w] = values[at + w * step]
                count += spans[WIDTH].count
                continue
            for w in range(spans[WIDTH].count):
                cells[count] = values[at + w * step]
                count += marks[at + w * step] != 0
                is_nan[0] |= marks[at + w * step] > 1
    return count


cdef inline lane_t most_frequent(const lane_t* cells, Entry* entries, intp count) noexcept nogil:
    """Return the mode of some cells, whose buffer is as large as that of `entries`."""
    cdef intp i, start = 0, longest = 0
    cdef lane_t best = 0
    for i in range(count):
        entries[i].value = cells[i]
    entries = sort_entries(entries, <Entry*>cells, count)
    for i in range(1, count + 1):
        if i == count or entries[i].value != entries[start].value:
            if i - start > longest:
                best, longest = entries[start].value, i - start
            start = i
    return best


cdef void search_singly(const Ranker* ranker) noexcept nogil:
    cdef const RankJob* job = ranker.job
    cdef lane_t* cells = <lane_t*>ranker.scratch
    cdef char* spare = ranker.scratch + buffer_bytes(job)
    cdef intp window, count
    cdef lane_t low = 0, high = 0
    cdef bint is_nan
    cdef Ranks ranks
    for window in range(volume(ranker.target)):
        if interrupted():
            return
        is_nan, ranks = False, Ranks(0, 0, 0)
        count = collect(ranker, window, cells, &is_nan)
        if count and not is_nan and job.method == MOST_FREQUENT:
            low = most_frequent(cells, <Entry*>spare, count)
        elif count and not is_nan:
            ranks = ranks_of(job.method, job.q, count)
            low = select_rank(cells, <lane_t*>spare, count, ranks.low, &high)
        settle(ranker, window, low, high if ranks.fraction else low, ranks.fraction, count, is_nan)
