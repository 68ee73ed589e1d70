# Short rows of narrow pixels, by a table that is made with the plan. A segment is as many adjacent windows as one
# vector of the source holds. That vector is folded down the windows once, and then permuted for each tap along the
# width. Edges, uneven bins and the phases of a backward pass are all just other entries.

from libc.string cimport memset

from fold.runs cimport Segments
from plan.axis cimport CHANNEL, WIDTH, Axis, Span, cells_in_row, padded_range, span_at
from plan.schedule cimport Plan
from plan.ways cimport most_picks, windows_per_segment
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div, round_up
from simd.vector cimport LANES, VECTOR_BYTES, bits_t, lane_t, order_of


cdef inline intp table_bytes(const Plan* plan) noexcept nogil:
    cdef intp count = ceil_div(plan.axes[WIDTH].targets, windows_per_segment(plan))
    return count * (most_picks(plan) * VECTOR_BYTES + sizeof(intp)) + VECTOR_BYTES


cdef inline void tabulate_segments(const Plan* plan, Segments* table, char* memory) noexcept nogil:
    """Fill in a table that points into `table_bytes` of memory."""
    cdef const Axis* axis = &plan.axes[WIDTH]
    cdef intp channels = plan.axes[CHANNEL].sources, windows = windows_per_segment(plan)
    cdef intp count = ceil_div(axis.targets, windows), room = most_picks(plan) * LANES
    cdef intp segment, first, window, tap, slot, lane
    cdef Span span, row = cells_in_row(axis)
    cdef bits_t* orders = <bits_t*>round_up(<intp>memory, VECTOR_BYTES)
    cdef intp* starts = <intp*>(orders + count * room)
    cdef lane_t code_step = <lane_t>(1 if plan.needs.counts_taps else axis.dilation)
    table[0] = Segments(orders, starts, room, 1, windows * channels, row.count * channels, code_step)
    memset(orders, -1, count * room * sizeof(bits_t))
    for segment in range(count):
        first = segment * windows
        starts[segment] = (padded_range(axis, first, 1).first - row.first) * channels
        starts[segment] = max(0, min(starts[segment], table.cells - LANES))
        for window in range(min(windows, axis.targets - first)):
            span = span_at(axis, first + window)
            for tap in range(span.count):
                slot = tap + span.skipped * plan.needs.locates
                table.picks = max(table.picks, slot + 1)
                for lane in range(channels):
                    orders[segment * room + slot * LANES + window * channels + lane] = order_of(
                        (span.first + tap * span.step - row.first) * channels + lane - starts[segment]
                    )
