# Sending values to the cells that indices name: the backward pass of every selecting pool, and unpooling.
#
# A task owns a band of rows in some planes and visits the windows that touch it in a fixed order,
# so there are no atomics, and the bits do not depend on the thread count.

cdef enum:
    BAND_BYTES = 65536
    CHUNK = 1024    # values that are converted at a time
    ABREAST = 4     # small planes that are scattered in turns

cdef struct Scatter:
    Job* job            # the forward geometry; it finds the indices if none are given
    Array values, indices, target
    bint anywhere       # an index may lie outside its window
    bint overwrites     # the last value wins, where otherwise they add up
    bint abreast        # tasks hold several small planes of one channel
    int dim             # the axis that is cut into bands
    intp row_cells
    intp band, bands, planes_per_task
    intp search_bytes
    Status status

# The cells that a task owns in each of its planes, and where it adds them up. They are cleared only as
# the windows come near, so that each is still in the cache when its value arrives.
cdef struct Band:
    lane_t* cells
    intp first, count, channels
    intp cleared
    Status* status
    intp pace       # bytes of cells for each value, or 0 if all fits the cache and nothing is fetched ahead


cdef inline void clear_up_to(Band* band, intp count) noexcept nogil:
    count = min(count, band.count)
    if count > band.cleared:
        memset(band.cells + band.cleared * band.channels, 0, (count - band.cleared) * band.channels * sizeof(lane_t))
        band.cleared = count


cdef inline bint scatter_one(Band band, lane_t value, int64_t index, intp channel, bint overwrites) noexcept nogil:
    cdef uint64_t cell = <uint64_t>index - <uint64_t>band.first
    if not likely(cell < <uint64_t>band.cleared):
        return False
    cdef lane_t* place = band.cells + cell * band.channels + channel
    if not (overwrites or LANE_IS_FLOAT) and place[0]:
        band.status[0] = CLASH  # these lanes hold the bits of half floats, which cannot be added
    place[0] = value if overwrites else <lane_t>(place[0] + value)
    return True


cdef inline intp scatter_cleared(
    Band band, const lane_t* values, const int64_t* indices, intp at, intp count, intp done, bint planar,
    bint overwrites,
) noexcept nogil:
    """Scatter from `at` on, and return the first value that falls outside the cleared cells, or `count`."""
    cdef const char* uncleared = <char*>(band.cells + band.cleared * band.channels) + done * band.pace
    cdef intp i
    while at + 4 <= count:
        if band.pace:
            prefetch(<const char*>(values + at) + PREFETCH_BYTES)
            prefetch(<const char*>(indices + at) + PREFETCH_BYTES)
            prefetch(uncleared + at * band.pace)
        for i in range(4):
            if not scatter_one(band, values[at + i], indices[at + i], 0 if planar else at + i, overwrites):
                return at + i
        at += 4
    while at < count and scatter_one(band, values[at], indices[at], 0 if planar else at, overwrites):
        at += 1
    return at


cdef inline void scatter_all(
    Scatter* scatter, Band* given, const lane_t* values, const int64_t* indices, intp count, intp channels,
    Span expected, bint planar, bint overwrites,
) noexcept nogil:
    """Scatter `count` values: those of a single channel in one go, others pixel by pixel."""
    cdef Band band = given[0]
    cdef intp at, done = 0, length = count if planar else channels
    if planar:
        band.channels = 1
    while done < count:
        at = scatter_cleared(band, values, indices, 0, length, done, planar, overwrites)
        while at < length:
            if <uint64_t>indices[at] - <uint64_t>band.first < <uint64_t>band.count:
                clear_up_to(given, indices[at] - band.first + 1)
                band.cleared = given.cleared
            else:
                # An index outside the band is in order only if the task of another band will see it.
                if <uint64_t>indices[at] - <uint64_t>expected.first >= <uint64_t>expected.count and indices[at] != -1:
                    scatter.status = BAD_INDEX
                at += 1
            at = scatter_cleared(band, values, indices, at, length, done, planar, overwrites)
        values, indices, done = values + length, indices + length, done + length


cdef void scatter_pixels(
    Scatter* scatter, Band* band, const lane_t* values, const int64_t* indices, intp count, intp channels, Span expected
) noexcept nogil:
    if scatter.overwrites and band.channels == 1:
        scatter_all(scatter, band, values, indices, count, channels, expected, True, True)
    elif scatter.overwrites:
        scatter_all(scatter, band, values, indices, count, channels, expected, False, True)
    elif band.channels == 1:
        scatter_all(scatter, band, values, indices, count, channels, expected, True, False)
    else:
        scatter_all(scatter, band, values, indices, count, channels, expected, False, False)


cdef inline void scatter_abreast(
    Scatter* scatter, Band band, const lane_t* values, const int64_t* indices, intp count, int planes,
    bint overwrites,
) noexcept nogil:
    """Scatter whole planes in turns, since neighbouring windows often add to one cell and would wait for each other."""
    cdef lane_t* first = band.cells
    cdef intp at
    cdef int plane
    band.first, band.channels = 0, 1
    for at in range(count):
        for plane in range(planes):
            band.cells = first + plane * band.count
            if not scatter_one(band, values[plane * count + at], indices[plane * count + at], 0, overwrites):
                if indices[plane * count + at] != -1:
                    scatter.status = BAD_INDEX


cdef void scatter_small_planes(Scatter* scatter, Band band, const Box* windows, lane_t* converted) noexcept nogil:
    cdef intp count = scatter.job.target_stride[OUTER], start = windows.start[OUTER] * count
    cdef intp planes, left = windows.size[OUTER]
    cdef const lane_t* values = <const lane_t*>scatter.values.data + start
    cdef const int64_t* indices = <const int64_t*>scatter.indices.data + start
    if not is_lane_type(scatter.values.type):
        read_lanes(&scatter.values, start, left * count, converted)
        values = converted
    memset(band.cells, 0, left * band.count * sizeof(lane_t))
    band.cleared = band.count
    while left:
        planes = ABREAST if left >= ABREAST and not scatter.overwrites else 1
        if planes == ABREAST:
            scatter_abreast(scatter, band, values, indices, count, ABREAST, False)
        else:
            scatter_abreast(scatter, band, values, indices, count, 1, scatter.overwrites)
        values, indices, left = values + planes * count, indices + planes * count, left - planes
        band.cells += planes * band.count


cdef inline Span cells_of_rows(const Scatter* scatter, intp first, intp count) noexcept nogil:
    """Return the cells of a plane in the rows that some rows of windows span."""
    cdef const Axis* axis = &scatter.job.axes[scatter.dim]
    cdef Span rows = clipped(padded_range(axis, first, count), 0, axis.sources)
    return Span(rows.first * scatter.row_cells, rows.count * scatter.row_cells, 1, 0)


cdef void scatter_given(Scatter* scatter, Band band, const Box* windows, lane_t* converted) noexcept nogil:
    cdef const intp* stride = &scatter.job.target_stride[0]
    cdef intp first = windows.start[scatter.dim], end = first + windows.size[scatter.dim]
    cdef intp row_size = stride[scatter.dim]
    cdef bint native = is_lane_type(scatter.values.type), partial = scatter.bands > 1 and not scatter.anywhere
    cdef intp plane, row, rows, start, done, count, chunk = max(1, CHUNK // row_size)
    cdef intp piece = max(1, CHUNK // band.channels) * band.channels
    cdef Span near, expected = Span(0, scatter.job.axes[scatter.dim].sources * scatter.row_cells, 1, 0)
    for plane in range(windows.start[OUTER], windows.start[OUTER] + windows.size[OUTER]):
        row, band.cleared = first, 0
        while row < end and not interrupted():
            rows = min(chunk, end - row)
            near = cells_of_rows(scatter, row, rows)
            if partial:
                # Rows that reach into another band go singly, so that each index is held to its own window.
                if near.first < band.first or near.first + near.count > band.first + band.count:
                    rows, near = 1, cells_of_rows(scatter, row, 1)
                expected = near
            clear_up_to(&band, near.first + near.count - band.first)
            for done from 0 <= done < rows * row_size by piece:
                start, count = plane * stride[OUTER] + row * row_size + done, min(piece, rows * row_size - done)
                if not native:
                    read_lanes(&scatter.values, start, count, converted)
                scatter_pixels(
                    scatter, &band, <const lane_t*>scatter.values.data + start if native else converted,
                    <const int64_t*>scatter.indices.data + start, count, band.channels, expected,
                )
            row += rows
        clear_up_to(&band, band.count)
        band.cells += band.count * band.channels


cdef void scatter_found(
    Scatter* scatter, Worker* worker, Band band, const Box* windows, int64_t* indices
) noexcept nogil:
    """Find the winners tile by tile and scatter at once, so that they are never all in memory."""
    cdef Job* job = scatter.job
    cdef lane_t* values = worker.result
    cdef lane_t* positions = values + job.schedule.result_size
    cdef lane_t* origin = band.cells
    cdef Box source, tile
    cdef intp number, plane, size
    memset(origin, 0, windows.size[OUTER] * band.count * band.channels * sizeof(lane_t))
    band.cleared = band.count
    for number in range(count_tiles(windows, job.schedule.tile) if volume(windows) else 0):
        if interrupted():
            return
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
                scatter, &band, values + plane * size, indices + plane * size, size, tile.size[CHANNEL],
                Span(0, INT64_MAX, 1, 0),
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
    cdef const Job* job = scatter.job
    if scatter.abreast:
        return sizeof(lane_t) * round_up(scatter.planes_per_task * job.target_stride[OUTER], LANES)
    return 8 * (LANES + max(job.schedule.result_size, max(<intp>CHUNK, job.axes[CHANNEL].sources)))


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
    cdef intp target_bytes = scatter.target.size * sizeof(lane_t)
    band.pace, band.status = 0, &scatter.status
    if scatter.indices.data == NULL:
        lay_out(&worker, job, scratch)
    elif target_bytes + scatter.values.size * (sizeof(lane_t) + sizeof(int64_t)) > SHARED_CACHE_BYTES:
        band.pace = max(1, target_bytes // scatter.values.size)
    for number in range(first, last):
        if interrupted():
            return
        first_row = number % scatter.bands * scatter.band
        rows = min(scatter.band, job.axes[scatter.dim].sources - first_row)
        windows = windows_touching(scatter, first_row, rows)
        windows.start[OUTER] = number // scatter.bands * scatter.planes_per_task
        windows.size[OUTER] = min(scatter.planes_per_task, job.axes[OUTER].sources - windows.start[OUTER])
        start, size = (
            windows.start[OUTER] * job.source_stride[OUTER] + first_row * row, windows.size[OUTER] * rows * row
        )
        band.cells = <lane_t*>scatter.target.data + start if native else <lane_t*>(buffer + buffer_bytes(scatter))
        band.first, band.count, band.channels = first_row * row // channels, rows * row // channels, channels
        if scatter.abreast:
            scatter_small_planes(scatter, band, &windows, <lane_t*>buffer)
        elif scatter.indices.data != NULL:
            scatter_given(scatter, band, &windows, <lane_t*>buffer)
        elif LANE_IS_FLOAT:
            scatter_found(scatter, &worker, band, &windows, <int64_t*>buffer)
        if not native:
            write_lanes(&scatter.target, start, size, band.cells)


cdef int run_scatter(Scatter* scatter, bint interruptible) except -1:
    cdef Job* job = scatter.job
    cdef Worker measured
    cdef int threads
    cdef bint searches = scatter.indices.data == NULL
    cdef double work = 2.0 * scatter.target.size / WORK_LANES + 3.0 * scatter.values.size + searches * job.schedule.work
    scatter.dim = DEPTH
    while scatter.dim < WIDTH and job.axes[scatter.dim].sources == 1 == job.axes[scatter.dim].targets:
        scatter.dim += 1
    cdef const Axis* axis = &job.axes[scatter.dim]
    cdef intp planes = job.axes[OUTER].sources, row_bytes = job.source_stride[scatter.dim] * sizeof(lane_t)
    # Windows that straddle two bands are visited twice.
    cdef intp shared = widest_range(axis, 1) if searches else widest_range(axis, 2) - 2 * axis.stride
    scatter.row_cells = job.source_stride[scatter.dim] // job.axes[CHANNEL].sources
    if scatter.anywhere or (not searches and is_lane_type(scatter.target.type)):
        # Values arrive in the same order however the plane is cut, so here the thread count may decide.
        threads = threads_for(work)
        scatter.band = ceil_div(axis.sources, 1 if planes >= 4 * threads or planes % threads == 0 else threads)
        if not scatter.anywhere:
            scatter.band = min(max(scatter.band, 2 * shared), axis.sources)
    else:
        scatter.band = max(1, BAND_BYTES // row_bytes, 4 * shared)
        if searches or axis.stride <= 16:
            scatter.band = round_up(scatter.band, axis.stride)
        scatter.band = min(scatter.band, axis.sources)
    scatter.bands = ceil_div(axis.sources, scatter.band)
    scatter.planes_per_task = max(1, BAND_BYTES // 4 // (row_bytes * axis.sources)) if scatter.bands == 1 else 1
    if searches and scatter.bands == 1:
        scatter.planes_per_task = job.schedule.tile[OUTER]
    cdef intp largest = sizeof(lane_t) * max(job.source_stride[OUTER], job.target_stride[OUTER])
    scatter.abreast = (
        not searches and scatter.bands == 1 == job.axes[CHANNEL].sources and 2 * ABREAST * largest <= BAND_BYTES
    )
    if scatter.abreast:
        scatter.planes_per_task = min(planes, round_up(max(1, BAND_BYTES // 4 // largest), ABREAST))
    scatter.search_bytes = lay_out(&measured, job, NULL) if searches else 0
    return run(
        scatter_bands, scatter, ceil_div(planes, scatter.planes_per_task) * scatter.bands, work,
        scatter.search_bytes + buffer_bytes(scatter)
        + (0 if is_lane_type(scatter.target.type) else (band_size(scatter) + LANES) * sizeof(lane_t)),
        interruptible,
    )
