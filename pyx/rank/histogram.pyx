# Large overlapping windows (Weiss 2006). A tile's cells are replaced by their ranks, and a histogram of those slides
# along each row, so that a step costs the cells that enter and leave.

from libc.stdint cimport uint32_t
from libc.string cimport memset

from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT, OUTER, WIDTH, Axis, Span, clipped, whole_span
from rank.job cimport MOST_FREQUENT, RankJob, Ranker, Ranks, ranks_of, staged_span, widest_footprint
from rank.settle cimport settle
from rank.sorting cimport Entry, sort_entries
from runtime.arrays cimport intp
from runtime.sizes cimport carve, ceil_div
from runtime.tasks cimport interrupted
from simd.vector cimport lane_t

cdef enum:
    GROUP = 32          # So many bins are also counted together.
    MOST_SCANNED = 1024     # Among more bins than this, a tree finds the mode sooner than a scan.

cdef struct Histogram:
    Entry* entries
    Entry* spare
    uint32_t* bins      # Each cell of a plane has one. Two more groups, after all values, count NaN and invalid cells.
    lane_t* values      # Each bin has one.
    uint32_t* counts    # For a mode these may be the leaves of a tree...
    uint32_t* groups    # ... whose other nodes lie here, each the larger of its children.
    intp size           # This power of two is at least the number of values.
    intp cells          # So many are in the window, invalid ones too.
    intp group, below   # The last quantile lay in this group, after so many cells.


cdef inline intp power_of_two_from(intp least) noexcept nogil:
    cdef intp power = GROUP
    while power < least:
        power *= 2
    return power


cdef inline Histogram carve_histogram(const RankJob* job, char* scratch, intp* used) noexcept nogil:
    cdef intp cells = widest_footprint(job, DEPTH, WIDTH)
    cdef Histogram histogram
    memset(&histogram, 0, sizeof(histogram))
    histogram.entries = <Entry*>carve(scratch, used, (cells + 1) * sizeof(Entry))
    histogram.spare = <Entry*>carve(scratch, used, (cells + 1) * sizeof(Entry))
    histogram.bins = <uint32_t*>carve(scratch, used, cells * sizeof(uint32_t))
    histogram.values = <lane_t*>carve(scratch, used, power_of_two_from(cells) * sizeof(lane_t))
    histogram.groups = <uint32_t*>carve(scratch, used, 2 * (power_of_two_from(cells) + GROUP) * sizeof(uint32_t))
    return histogram


cdef void measure_histogram(const RankJob* job, intp* used) noexcept nogil:
    carve_histogram(job, NULL, used)


cdef inline void rank_plane(const Ranker* ranker, Histogram* histogram, intp first) noexcept nogil:
    """Give bins to the cells of the staged plane that starts at `first`, and empty the histogram."""
    cdef intp i, count = 0, distinct = 0, step = ranker.stride[WIDTH], cells = ranker.stride[OUTER] // step
    cdef Entry* entries = histogram.entries
    for i in range(cells):
        entries[count] = Entry(ranker.values[first + i * step], i)
        count += not ranker.is_marked or ranker.marks[first + i * step] == 1
    entries = sort_entries(entries, histogram.spare, count)
    for i in range(count):
        distinct += i > 0 and entries[i].value != entries[i - 1].value
        histogram.values[distinct], histogram.bins[entries[i].place] = entries[i].value, distinct
    histogram.size = power_of_two_from(distinct + 1)
    for i in range(cells if count < cells else 0):
        if ranker.marks[first + i * step] != 1:
            histogram.bins[i] = histogram.size + GROUP * (ranker.marks[first + i * step] == 0)
    histogram.counts = histogram.groups + histogram.size
    histogram.cells = histogram.group = histogram.below = 0
    memset(histogram.groups, 0, 2 * (histogram.size + GROUP) * sizeof(uint32_t))


cdef inline void raise_tree(uint32_t* tree, intp node) noexcept nogil:
    while node > 1 and tree[node >> 1] != max(tree[node], tree[node ^ 1]):
        tree[node >> 1] = max(tree[node], tree[node ^ 1])
        node >>= 1


cdef void count_columns(
    const Ranker* ranker, Histogram* histogram, const Span* spans, intp first, intp stop, int change
) noexcept nogil:
    """Add or remove the window's columns among the staged ones from `first` to before `stop`."""
    cdef intp d, h, w, width = ranker.source.size[WIDTH], step = ranker.job.axes[WIDTH].dilation, below = 0
    cdef Span columns = clipped(Span(first, ceil_div(stop - first, step), step, 0), 0, width)
    cdef intp pitch = spans[HEIGHT].step * width, rows = spans[HEIGHT].count
    cdef uint32_t* counts = histogram.counts
    cdef uint32_t* groups = histogram.groups
    cdef uint32_t bin, size = histogram.size, edge = histogram.group * GROUP
    cdef const uint32_t* bins
    for d in range(spans[DEPTH].count):
        for w in range(columns.count):
            bins = histogram.bins + columns.first + w * step + width * (
                (spans[DEPTH].first + d * spans[DEPTH].step) * ranker.source.size[HEIGHT] + spans[HEIGHT].first
            )
            if size > MOST_SCANNED and ranker.job.method == MOST_FREQUENT:
                for h in range(rows):
                    counts[bins[h * pitch]] += change
                    if bins[h * pitch] < size:
                        raise_tree(groups, size + bins[h * pitch])
            else:
                for h in range(rows):
                    bin = bins[h * pitch]
                    counts[bin] += change
                    groups[bin // GROUP] += change
                    below += bin < edge
    histogram.below += change * below
    histogram.cells += change * spans[DEPTH].count * rows * columns.count


cdef inline lane_t value_of_rank(Histogram* histogram, intp rank) noexcept nogil:
    while histogram.below > rank:
        histogram.group -= 1
        histogram.below -= histogram.groups[histogram.group]
    while histogram.below + histogram.groups[histogram.group] <= rank:
        histogram.below += histogram.groups[histogram.group]
        histogram.group += 1
    cdef intp bin = histogram.group * GROUP
    rank -= histogram.below
    while rank >= histogram.counts[bin]:
        rank -= histogram.counts[bin]
        bin += 1
    return histogram.values[bin]


cdef inline intp fullest_bin(const Histogram* histogram) noexcept nogil:
    cdef const uint32_t* counts = histogram.counts
    cdef uint32_t most = 0
    cdef intp bin, node = 1
    if histogram.size > MOST_SCANNED:
        while node < histogram.size:
            node = 2 * node + (histogram.groups[2 * node] < histogram.groups[node])
        return node - histogram.size
    for bin in range(histogram.size):
        most = max(most, counts[bin])
    bin = 0
    while counts[bin] != most:
        bin += 1
    return bin


cdef inline void settle_histogram(const Ranker* ranker, Histogram* histogram, intp window) noexcept nogil:
    cdef intp count = histogram.cells - histogram.counts[histogram.size + GROUP]
    cdef bint is_nan = histogram.counts[histogram.size] > 0
    cdef Ranks ranks = Ranks(0, 0, 0)
    cdef lane_t low = 0, high = 0
    if count and not is_nan and ranker.job.method == MOST_FREQUENT:
        low = high = histogram.values[fullest_bin(histogram)]
    elif count and not is_nan:
        ranks = ranks_of(ranker.job.method, ranker.job.q, count)
        low = value_of_rank(histogram, ranks.low)
        high = value_of_rank(histogram, ranks.high) if ranks.fraction else low
    settle(ranker, window, low, high, ranks.fraction, count, is_nan)


cdef inline void slide_row(const Ranker* ranker, Histogram* histogram, const Span* spans, intp window) noexcept nogil:
    """Do a row of windows. With dilation, only those that lie `period` apart share cells."""
    cdef const Axis* width = &ranker.job.axes[WIDTH]
    cdef intp phase, w, first, stop, start, period = 1, length = width.kernel * width.dilation
    while period * width.stride % width.dilation and period < ranker.target.size[WIDTH]:
        period += 1
    for phase in range(period):
        first = stop = whole_span(width, ranker.target.start[WIDTH] + phase).first - ranker.source.start[WIDTH]
        for w from phase <= w < ranker.target.size[WIDTH] by period:
            start = whole_span(width, ranker.target.start[WIDTH] + w).first - ranker.source.start[WIDTH]
            count_columns(ranker, histogram, spans, first, min(start, stop), -1)
            count_columns(ranker, histogram, spans, max(start, stop), start + length, 1)
            first, stop = start, start + length
            settle_histogram(ranker, histogram, window + w * ranker.target.size[CHANNEL])
        count_columns(ranker, histogram, spans, first, stop, -1)


cdef void slide_histograms(const Ranker* ranker) noexcept nogil:
    cdef const intp* size = &ranker.target.size[0]
    cdef intp used = 0, outer, channel, row, rows = size[DEPTH] * size[HEIGHT]
    cdef Span[DIMS] spans
    cdef Histogram histogram = carve_histogram(ranker.job, ranker.scratch, &used)
    for outer in range(size[OUTER]):
        for channel in range(size[CHANNEL]):
            rank_plane(ranker, &histogram, outer * ranker.stride[OUTER] + channel)
            for row in range(rows):
                if interrupted():
                    return
                spans[DEPTH] = staged_span(ranker, DEPTH, row // size[HEIGHT])
                spans[HEIGHT] = staged_span(ranker, HEIGHT, row % size[HEIGHT])
                slide_row(ranker, &histogram, spans, (outer * rows + row) * size[WIDTH] * size[CHANNEL] + channel)
