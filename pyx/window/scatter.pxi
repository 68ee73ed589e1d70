# Sending values to the cells that indices name: the backward pass of every selecting pool, and unpooling.
#
# A task owns a band of rows in some planes and visits the windows that touch it in a fixed order,
# so there are no atomics, and the bits do not depend on the thread count.

cdef enum:
    BAND_BYTES = 65536
    CHUNK = 1024    # values that are converted at a time

cdef struct Scatter:
    Job* job            # the forward geometry; it finds the indices if none are given
    Array values, indices, target
    bint anywhere       # an index may lie outside its window
    bint overwrites     # the last value wins, where otherwise they add up
    int dim             # the axis that is cut into bands
    intp band, bands, planes_per_task
    intp search_bytes
    Status status

# The cells that a task owns in each of its planes, and where it adds them up.
cdef struct Band:
    lane_t* cells
    intp first, count, channels


cdef void check_missed(Scatter* scatter, int64_t index, intp pixel) noexcept nogil:
    """An index outside the band is in order only if another band's task will see it."""
    cdef const Job* job = scatter.job
    cdef int dim = scatter.dim
    cdef Span rows
    if not 0 <= index < job.source_stride[OUTER] // job.source_stride[WIDTH]:
        scatter.status = BAD_INDEX
    elif not scatter.anywhere and scatter.status == OK:
        rows = padded_range(&job.axes[dim], pixel * job.target_stride[WIDTH] // job.target_stride[dim], 1)
        if not 0 <= index * job.source_stride[WIDTH] // job.source_stride[dim] - rows.first < rows.count:
            scatter.status = STRAY_INDEX


cdef inline void scatter_loop(
    Scatter* scatter, Band band, const lane_t* values, const int64_t* indices, intp pixels, intp channels,
    intp first_pixel, bint overwrites,
) noexcept nogil:
    cdef intp pixel, channel, at = 0
    cdef uint64_t cell
    for pixel in range(pixels):
        for channel in range(channels):
            cell = <uint64_t>indices[at] - <uint64_t>band.first
            if cell < <uint64_t>band.count:
                if overwrites:
                    band.cells[cell * band.channels + channel] = values[at]
                else:
                    band.cells[cell * band.channels + channel] += values[at]
            elif first_pixel >= 0 and indices[at] != -1:
                check_missed(scatter, indices[at], first_pixel + pixel)
            at += 1


cdef void scatter_pixels(
    Scatter* scatter, Band band, const lane_t* values, const int64_t* indices, intp pixels, intp channels, intp first_pixel
) noexcept nogil:
    """Scatter whole pixels; a negative `first_pixel` vouches for the indices."""
    if band.channels == 1:
        scatter_loop(scatter, Band(band.cells, band.first, band.count, 1), values, indices, pixels, 1, first_pixel, scatter.overwrites)
    else:
        scatter_loop(scatter, band, values, indices, pixels, channels, first_pixel, scatter.overwrites)


cdef void scatter_given(Scatter* scatter, Band band, const Box* windows, lane_t* converted) noexcept nogil:
    cdef const intp* stride = &scatter.job.target_stride[0]
    cdef intp first = windows.start[scatter.dim] * stride[scatter.dim] // band.channels
    cdef intp end = first + windows.size[scatter.dim] * stride[scatter.dim] // band.channels
    cdef bint native = is_lane_type(scatter.values.type)
    cdef intp plane, pixel, count, start, chunk = end - first if native else max(1, CHUNK // band.channels)
    for plane in range(windows.start[OUTER], windows.start[OUTER] + windows.size[OUTER]):
        pixel = first
        while pixel < end:
            count, start = min(chunk, end - pixel), plane * stride[OUTER] + pixel * band.channels
            if not native:
                read_lanes(&scatter.values, start, count * band.channels, converted)
            scatter_pixels(
                scatter, band, <const lane_t*>scatter.values.data + start if native else converted,
                <const int64_t*>scatter.indices.data + start, count, band.channels, pixel,
            )
            pixel += count
        band.cells += band.count * band.channels


cdef void scatter_found(Scatter* scatter, Worker* worker, Band band, const Box* windows, int64_t* indices) noexcept nogil:
    """Find the winners tile by tile and scatter at once, so that they are never all in memory."""
    cdef Job* job = scatter.job
    cdef lane_t* values = worker.result
    cdef lane_t* positions = values + job.schedule.result_size
    cdef lane_t* origin = band.cells
    cdef Box source, tile
    cdef intp number, plane, size
    for number in range(count_tiles(windows, job.schedule.tile)):
        tile = tile_at(windows, job.schedule.tile, number)
        source = footprint(job.axes, &tile)
        pool_pieces(worker, &source, &tile, values)
        place_positions(worker, &tile, positions)
        narrow(positions, indices, volume(&tile), 0, 0)
        read_tile(&scatter.values, job.target_stride, &tile, values)
        size = volume(&tile) // tile.size[OUTER]
        for plane in range(tile.size[OUTER]):
            band.cells = origin + tile.start[CHANNEL] + (
                (tile.start[OUTER] - windows.start[OUTER] + plane) * band.count * band.channels
            )
            scatter_pixels(
                scatter, band, values + plane * size, indices + plane * size, size // tile.size[CHANNEL], tile.size[CHANNEL], -1
            )


cdef Box windows_touching(const Scatter* scatter, intp first_row, intp rows) noexcept nogil:
    """Return the windows that reach a band. The outermost bands also take those that reach no cell."""
    cdef const Axis* axis = &scatter.job.axes[scatter.dim]
    cdef Axis back = transposed(axis)
    cdef Box box = all_targets(scatter.job.axes)
    cdef Span touching
    cdef intp end = axis.targets
    if not scatter.anywhere and scatter.bands > 1:
        touching = padded_range(&back, first_row, rows)
        if first_row > 0:
            box.start[scatter.dim] = min(max(touching.first, 0), end)
        if first_row + rows < axis.sources:
            end = min(touching.first + touching.count, end)
        box.size[scatter.dim] = max(0, end - box.start[scatter.dim])
    return box


cdef inline intp band_size(const Scatter* scatter) noexcept nogil:
    return scatter.planes_per_task * scatter.band * scatter.job.source_stride[scatter.dim]


cdef inline intp buffer_bytes(const Scatter* scatter) noexcept nogil:
    return 8 * (LANES + max(scatter.job.schedule.result_size, max(<intp>CHUNK, scatter.job.axes[CHANNEL].sources)))


cdef void scatter_bands(void* given, intp first, intp last, char* scratch) noexcept nogil:
    cdef Scatter* scatter = <Scatter*>given
    cdef Job* job = scatter.job
    cdef intp channels = job.axes[CHANNEL].sources, row = job.source_stride[scatter.dim]
    cdef intp number, first_row, rows, start, size
    cdef char* buffer = scratch + scatter.search_bytes
    cdef bint native = is_lane_type(scatter.target.type)
    cdef Worker worker
    cdef Band band
    cdef Box windows
    if scatter.indices.data == NULL:
        lay_out(&worker, job, scratch)
    for number in range(first, last):
        first_row = number % scatter.bands * scatter.band
        rows = min(scatter.band, job.axes[scatter.dim].sources - first_row)
        windows = windows_touching(scatter, first_row, rows)
        windows.start[OUTER] = number // scatter.bands * scatter.planes_per_task
        windows.size[OUTER] = min(scatter.planes_per_task, job.axes[OUTER].sources - windows.start[OUTER])
        start, size = windows.start[OUTER] * job.source_stride[OUTER] + first_row * row, windows.size[OUTER] * rows * row
        band.cells = <lane_t*>scatter.target.data + start if native else <lane_t*>(buffer + buffer_bytes(scatter))
        band.first, band.count, band.channels = first_row * row // channels, rows * row // channels, channels
        memset(band.cells, 0, size * sizeof(lane_t))
        if scatter.indices.data != NULL:
            scatter_given(scatter, band, &windows, <lane_t*>buffer)
        elif LANE_IS_FLOAT and volume(&windows):
            scatter_found(scatter, &worker, band, &windows, <int64_t*>buffer)
        if not native:
            write_lanes(&scatter.target, start, size, band.cells)


cdef int run_scatter(Scatter* scatter) except -1:
    cdef Job* job = scatter.job
    cdef Worker measured
    cdef bint searches = scatter.indices.data == NULL
    cdef double work = 2.0 * scatter.target.size / LANES + 3.0 * scatter.values.size + searches * job.schedule.work
    scatter.dim = DEPTH
    while scatter.dim < WIDTH and job.axes[scatter.dim].sources == 1 == job.axes[scatter.dim].targets:
        scatter.dim += 1
    cdef const Axis* axis = &job.axes[scatter.dim]
    cdef intp planes = job.axes[OUTER].sources, row_bytes = job.source_stride[scatter.dim] * sizeof(lane_t)
    # Windows that straddle two bands are visited twice.
    cdef intp shared = widest_range(axis, 1) if searches else widest_range(axis, 2) - 2 * axis.stride
    if scatter.anywhere:
        scatter.band = ceil_div(axis.sources, ceil_div(threads_for(work), planes))
    else:
        scatter.band = min(axis.sources, round_up(max(1, BAND_BYTES // row_bytes, 4 * shared), axis.stride if searches else 1))
    scatter.bands = ceil_div(axis.sources, scatter.band)
    scatter.planes_per_task = max(1, BAND_BYTES // 4 // (row_bytes * axis.sources)) if scatter.bands == 1 else 1
    if searches and scatter.bands == 1:
        scatter.planes_per_task = job.schedule.tile[OUTER]
    scatter.search_bytes = lay_out(&measured, job, NULL) if searches else 0
    return run(
        scatter_bands, scatter, ceil_div(planes, scatter.planes_per_task) * scatter.bands, work,
        scatter.search_bytes + buffer_bytes(scatter)
        + (0 if is_lane_type(scatter.target.type) else (band_size(scatter) + LANES) * sizeof(lane_t)),
    )


cdef void gather_planes(void* given, intp first, intp last, char* claimed) noexcept nogil:
    """The transpose of an overwriting scatter: of the windows that name a cell, the last reads it."""
    cdef Scatter* scatter = <Scatter*>given
    cdef intp channels = scatter.job.axes[CHANNEL].sources
    cdef intp size = scatter.job.source_stride[OUTER], count = scatter.job.target_stride[OUTER]
    cdef intp plane, at, cell, channel, cells = size // channels
    cdef const int64_t* indices
    cdef const lane_t* gradient
    cdef lane_t* result
    for plane in range(first, last):
        indices = <const int64_t*>scatter.indices.data + plane * count
        gradient = <const lane_t*>scatter.values.data + plane * size
        result = <lane_t*>scatter.target.data + plane * count
        memset(claimed, 0, size)
        channel = 0
        for at in range(count - 1, -1, -1):
            channel = channel - 1 if channel else channels - 1
            if <uint64_t>indices[at] < <uint64_t>cells:
                cell = indices[at] * channels + channel
                result[at] = <lane_t>0 if claimed[cell] else gradient[cell]
                claimed[cell] = True
            elif indices[at] == -1:
                result[at] = 0
            else:
                scatter.status = BAD_INDEX
