# Short rows of narrow pixels, by a table that is made with the plan. A segment is as many adjacent windows as one
# vector of the source holds. That vector is folded down the windows once, and then permuted for each tap along the
# width. Edges, uneven bins and the phases of a backward pass are all just other entries.

cdef enum:
    MOST_ORDERS = 16384 // VECTOR_BYTES     # keeps a table in the first-level cache, and quick to make


cdef inline Span cells_in_row(const Axis* axis) noexcept nogil:
    return clipped(padded_range(axis, 0, axis.targets), 0, axis.sources)


cdef intp windows_per_segment(const Axis* axis, intp channels) noexcept nogil:
    """Return 0 if a vector cannot hold even one window."""
    cdef intp pixels = LANES // channels, count = min(pixels, axis.targets)
    while count and min(widest_range(axis, count), axis.sources) > pixels:
        count -= 1
    return count


cdef inline intp most_picks(const Job* job) noexcept nogil:
    """Bound the taps of a segment. Where positions count, a tap in the padding keeps its place."""
    cdef const Axis* axis = &job.axes[WIDTH]
    if gives_positions(job.rule) and axis.kind == SLIDING:
        return axis.kernel
    return most_taps(axis)


cdef intp count_segments(const Job* job) noexcept nogil:
    """Return the segments in a row, or 0 if no table can serve the job."""
    cdef intp windows = windows_per_segment(&job.axes[WIDTH], job.axes[CHANNEL].sources)
    if not (PERMUTES_CHEAPLY and windows) or job.rule == SAMPLE:
        return 0
    cdef intp count = ceil_div(job.axes[WIDTH].targets, windows)
    return count if <double>count * most_picks(job) <= MOST_ORDERS else 0


cdef bytearray tabulate_segments(Job* job):
    """Fill in the job's segments, and return the memory that they point into."""
    cdef Segments* table = &job.segments
    cdef const Axis* axis = &job.axes[WIDTH]
    cdef intp channels = job.axes[CHANNEL].sources, windows = windows_per_segment(axis, channels)
    cdef intp count = count_segments(job), room = most_picks(job) * LANES
    cdef intp segment, first, window, tap, slot, lane
    cdef Span span, row = cells_in_row(axis)
    memory = bytearray(count * (room * sizeof(bits_t) + sizeof(intp)) + VECTOR_BYTES)
    cdef bits_t* orders = <bits_t*>round_up(<intp><char*>memory, VECTOR_BYTES)
    cdef intp* starts = <intp*>(orders + count * room)
    table[0] = Segments(orders, starts, room, 1, windows * channels, row.count * channels, <lane_t>axis.dilation)
    memset(orders, -1, count * room * sizeof(bits_t))
    for segment in range(count):
        first = segment * windows
        starts[segment] = (padded_range(axis, first, 1).first - row.first) * channels
        starts[segment] = max(0, min(starts[segment], table.cells - LANES))
        for window in range(min(windows, axis.targets - first)):
            span = span_at(axis, first + window)
            for tap in range(span.count):
                slot = tap + span.skipped * gives_positions(job.rule)
                table.picks = max(table.picks, slot + 1)
                for lane in range(channels):
                    orders[segment * room + slot * LANES + window * channels + lane] = order_of(
                        (span.first + tap * span.step - row.first) * channels + lane - starts[segment]
                    )
    return memory
