# Gradients that follow taps, the winners' positions within their windows.
#
# Where channels fill vectors, each cell collects from the few windows that hold it, and is written once. Elsewhere
# taps become indices a chunk at a time, for the usual scatter.

from libc.stdint cimport INT64_MIN, int64_t, uint16_t, uint32_t, uint64_t, uint8_t

from plan.axis cimport CHANNEL, DEPTH, HEIGHT, OUTER, WIDTH, Axis, Span, clipped, extent, transposed, whole_span
from plan.schedule cimport STRIP
from runtime.arrays cimport UINT16, UINT8, intp
from runtime.sizes cimport ceil_div, floor_div
from runtime.tasks cimport interrupted
from scatter.values cimport Scatter
from simd.convert cimport is_lane_type, prefetch_vectors
from simd.vector cimport LANES, LANE_IS_FLOAT, Vec, equal, lane_t, load, load_uint8, splat, store, zero_unless

cdef enum:
    MOST_HOLDERS = 25   # Where more windows hold a cell, moving each gradient alone is quicker.
    STRETCH = 256       # A task collects for this many pixels of a row.

# A window that holds a cell, and the tap that the cell is in it.
cdef struct Holder:
    intp offset
    lane_t tap


cdef inline Place place_of(const Axis* axes, intp tap) noexcept nogil:
    cdef Place place
    cdef int dim
    for dim in range(WIDTH, OUTER, -1):
        place.cells[dim] = tap % axes[dim].kernel * axes[dim].dilation
        tap //= axes[dim].kernel
    return place


cdef inline intp index_at(const Axis* axes, const intp* cells) noexcept nogil:
    return (cells[DEPTH] * axes[HEIGHT].sources + cells[HEIGHT]) * axes[WIDTH].sources + cells[WIDTH]


cdef void start_decoder(Decoder* decoder, const Scatter* scatter, int64_t* scratch) noexcept nogil:
    cdef const Axis* axes = scatter.axes
    cdef intp tap
    decoder.scatter, decoder.indices = scatter, scratch
    if has_taps(scatter):
        decoder.taps = axes[DEPTH].kernel * axes[HEIGHT].kernel * axes[WIDTH].kernel
        for tap in range(BYTE_TAPS):
            decoder.offsets[tap] = INT64_MIN // 2
            if tap < decoder.taps:
                decoder.places[tap] = place_of(axes, tap)
                decoder.offsets[tap] = index_at(axes, decoder.places[tap].cells)


cdef inline int64_t checked_index(const Decoder* decoder, const intp* corner, intp number) noexcept nogil:
    """Return the index of one tap, or -1 if it is empty or lies in the padding."""
    cdef const Scatter* scatter = decoder.scatter
    cdef const char* taps = scatter.indices.data
    cdef intp tap = (
        (<const uint8_t*>taps)[number] if scatter.indices.type == UINT8
        else (<const uint16_t*>taps)[number] if scatter.indices.type == UINT16 else (<const uint32_t*>taps)[number]
    )
    cdef bint is_inside = True
    cdef int dim
    if tap >= decoder.taps:
        return -1
    cdef Place place = decoder.places[tap] if tap < BYTE_TAPS else place_of(scatter.axes, tap)
    for dim in range(DEPTH, CHANNEL):
        place.cells[dim] += corner[dim]
        is_inside &= <uint64_t>place.cells[dim] < <uint64_t>scatter.axes[dim].sources
    return index_at(scatter.axes, place.cells) if is_inside else -1


cdef const int64_t* indices_from(const Decoder* decoder, intp start, intp count) noexcept nogil:
    """Return the indices of some whole pixels of windows, which are valid until the next call."""
    cdef const Scatter* scatter = decoder.scatter
    if not has_taps(scatter):
        return <const int64_t*>scatter.indices.data + start
    cdef const Axis* axes = scatter.axes
    cdef const uint8_t* taps = <const uint8_t*>scatter.indices.data + start
    cdef int64_t* indices = decoder.indices
    cdef intp[CHANNEL] window
    cdef intp[CHANNEL] corner
    cdef intp channels = axes[CHANNEL].sources, stride = axes[WIDTH].stride, rest = start // channels
    cdef intp i, pixel, origin, pixels, done = 0, last_inside = axes[WIDTH].sources - extent(&axes[WIDTH])
    cdef intp end_inside = floor_div(last_inside + axes[WIDTH].before, stride) + 1
    cdef bint is_inside
    cdef int dim
    for dim in range(WIDTH, OUTER, -1):
        window[dim], rest = rest % axes[dim].targets, rest // axes[dim].targets
    while done < count:
        is_inside = scatter.indices.type == UINT8
        for dim in range(DEPTH, CHANNEL):
            corner[dim] = window[dim] * axes[dim].stride - axes[dim].before
            is_inside &= 0 <= corner[dim] <= axes[dim].sources - extent(&axes[dim])
        pixels, origin = 1, index_at(axes, corner)
        if not is_inside:
            for i in range(done, done + channels):
                indices[i] = checked_index(decoder, corner, start + i)
        elif channels == 1:
            pixels = min(min(end_inside, axes[WIDTH].targets) - window[WIDTH], count - done)
            for pixel in range(pixels):
                indices[done + pixel] = max(origin + pixel * stride + decoder.offsets[taps[done + pixel]], -1)
        else:
            for i in range(done, done + channels):
                indices[i] = max(origin + decoder.offsets[taps[i]], -1)
        done += pixels * channels
        window[WIDTH] += pixels
        for dim in range(WIDTH, OUTER, -1):
            if window[dim] == axes[dim].targets:
                window[dim], window[dim - 1] = 0, window[dim - 1] + 1
    return indices


cdef bint can_collect(const Scatter* scatter) noexcept nogil:
    cdef double holders = 1
    cdef int dim
    if not (LANE_IS_FLOAT and has_taps(scatter) and scatter.indices.type == UINT8):
        return False
    for dim in range(DEPTH, CHANNEL):
        if scatter.axes[dim].dilation > 1:
            return False
        holders *= ceil_div(scatter.axes[dim].kernel, scatter.axes[dim].stride)
    return (
        holders <= MOST_HOLDERS and scatter.axes[CHANNEL].sources >= LANES and is_lane_type(scatter.values.type)
        and is_lane_type(scatter.target.type)
    )


cdef intp count_stretches(const Scatter* scatter) noexcept nogil:
    return scatter.target.size // scatter.cell_stride[HEIGHT] * ceil_div(scatter.axes[WIDTH].sources, STRETCH)


cdef inline void collect(
    const lane_t* values, const char* taps, const Holder* holders, intp count, lane_t* cell, int vectors
) noexcept nogil:
    cdef Vec[STRIP] total
    cdef Vec share
    cdef intp number, offset
    cdef int i
    for i in range(vectors):
        total[i] = splat(0)
    for number in range(count):
        for i in range(vectors):
            offset = holders[number].offset + i * LANES
            share = zero_unless(equal(load_uint8(taps + offset), splat(holders[number].tap)), load(values + offset))
            total[i] = total[i] + share if number else share
    for i in range(vectors):
        store(cell + i * LANES, total[i])


cdef inline void collect_run(
    const Scatter* scatter, const Holder* given, intp count, lane_t* cell, intp pixels, int unrolled
) noexcept nogil:
    """Do pixels that lie a stride apart, and so have the same holders but for a shift."""
    cdef const lane_t* values = <const lane_t*>scatter.values.data
    cdef const char* taps = scatter.indices.data
    cdef intp at, last, channels = scatter.axes[CHANNEL].sources, step = scatter.axes[WIDTH].stride * channels
    cdef Holder[STRIP] copied
    cdef const Holder* holders = <const Holder*>&copied[0] if unrolled else given
    for at in range(unrolled):
        copied[at] = given[at]
    for _ in range(pixels):
        at = 0
        while at + STRIP * LANES <= channels:
            prefetch_vectors(cell + at + 8 * step, STRIP)
            collect(values + at, taps + at, holders, unrolled or count, cell + at, STRIP)
            at += STRIP * LANES
        while at < channels:
            last, at = min(at, channels - LANES), at + LANES
            collect(values + last, taps + last, holders, unrolled or count, cell + last, 1)
        values, taps, cell = values + channels, taps + channels, cell + step


cdef void collect_pixels(
    const Scatter* scatter, const Holder* holders, intp count, lane_t* cell, intp pixels
) noexcept nogil:
    if count == 1:
        collect_run(scatter, holders, count, cell, pixels, 1)
    elif count == 2:
        collect_run(scatter, holders, count, cell, pixels, 2)
    elif count == 4:
        collect_run(scatter, holders, count, cell, pixels, 4)
    else:
        collect_run(scatter, holders, count, cell, pixels, 0)


cdef intp list_holding_rows(const Scatter* scatter, intp row, Holder* holders) noexcept nogil:
    """List the rows of windows that hold a row of cells, each with its first tap in that row."""
    cdef const Axis* axes = scatter.axes
    cdef Span[WIDTH] spans
    cdef intp[WIDTH] taps
    cdef intp d, h, count = 0
    cdef Axis back
    cdef int dim
    for dim in range(HEIGHT, OUTER, -1):
        back = transposed(&axes[dim])
        spans[dim] = clipped(whole_span(&back, row % axes[dim].sources), 0, axes[dim].targets)
        taps[dim] = row % axes[dim].sources + axes[dim].before
        row //= axes[dim].sources
    for d in range(spans[DEPTH].first, spans[DEPTH].first + spans[DEPTH].count):
        for h in range(spans[HEIGHT].first, spans[HEIGHT].first + spans[HEIGHT].count):
            holders[count].offset = row * scatter.window_stride[OUTER] + d * scatter.window_stride[DEPTH]
            holders[count].offset += h * scatter.window_stride[HEIGHT]
            holders[count].tap = <lane_t>(axes[WIDTH].kernel * (
                (taps[DEPTH] - d * axes[DEPTH].stride) * axes[HEIGHT].kernel + taps[HEIGHT] - h * axes[HEIGHT].stride
            ))
            count += 1
    return count


cdef void collect_rows(void* given, intp first, intp last, char* _scratch) noexcept nogil:
    cdef const Scatter* scatter = <Scatter*>given
    cdef Axis back = transposed(&scatter.axes[WIDTH])
    cdef Holder[MOST_HOLDERS] rows
    cdef Holder[MOST_HOLDERS] holders
    cdef intp channels = scatter.axes[CHANNEL].sources, before = scatter.axes[WIDTH].before
    cdef intp stride = back.stride, stretches = ceil_div(back.targets, STRETCH)
    cdef intp number, row, row_count, count, start, end, phase, pixel, pixels, window
    cdef lane_t* cells
    cdef Span whole, span
    for number in range(first, last if LANE_IS_FLOAT else 0):
        if number % 64 == 0 and interrupted():
            return
        row_count, start = list_holding_rows(scatter, number // stretches, rows), number % stretches * STRETCH
        cells = <lane_t*>scatter.target.data + number // stretches * back.targets * channels
        end = min(start + STRETCH, back.targets)
        for phase in range(start, min(start + stride, end)):
            pixel = phase
            while pixel < end:
                whole = whole_span(&back, pixel)
                span, count, pixels = clipped(whole, 0, back.sources), 0, ceil_div(end - pixel, stride)
                if whole.count:
                    pixels = min(pixels, back.sources - span.first - span.count + 1) if span.count == whole.count else 1
                for row in range(row_count):
                    for window in range(span.first, span.first + span.count):
                        holders[count].offset = rows[row].offset + window * channels
                        holders[count].tap = rows[row].tap + <lane_t>(pixel + before - window * stride)
                        count += 1
                collect_pixels(scatter, holders, count, cells + pixel * channels, pixels)
                pixel += pixels * stride
