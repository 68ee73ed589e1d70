# Sending values to the cells that indices name: the backward pass of every selecting pool, and unpooling.
#
# A task owns a band of rows in some planes and visits the windows that touch it in a fixed order,
# so there are no atomics, and the bits do not depend on the thread count.

from libc.stdint cimport INT64_MAX, int64_t

from fold.job cimport Worker
from fold.reducer cimport start_worker
from fold.terms cimport place_positions
from plan.axis cimport CHANNEL, DEPTH, OUTER, WIDTH, Axis, Span, clipped, padded_range, transposed, widest_range
from plan.boxes cimport Box, all_targets, count_tiles, footprint, tile_at, volume
from runtime.arrays cimport BAD_INDEX, intp
from runtime.sizes cimport ceil_div, round_up
from runtime.tasks cimport interrupted
from scatter.taps cimport Decoder, has_taps, indices_from, start_decoder
from scatter.values cimport ABREAST, BAND_BYTES, CHUNK, Band, Scatter, clear_up_to, scatter_pixels, scatter_small_planes
from simd.convert cimport is_lane_type, narrow, read_lanes, work_lanes, write_lanes
from simd.vector cimport LANES, LANE_IS_FLOAT, lane_t
from tile.transfer cimport read_tile
from tile.walk cimport reduce_pieces

cdef enum:
    PACED_BYTES = 1 << 22   # For larger arrays, it pays to fetch the cells that will be cleared next.


cdef inline Span cells_of_rows(const Scatter* scatter, intp first, intp count) noexcept nogil:
    """Return the cells of a plane in the rows that some rows of windows span."""
    cdef const Axis* axis = &scatter.axes[scatter.dim]
    cdef Span rows = clipped(padded_range(axis, first, count), 0, axis.sources)
    return Span(rows.first * scatter.row_cells, rows.count * scatter.row_cells, 1, 0)


cdef void scatter_given(
    Scatter* scatter, Band band, const Box* windows, lane_t* converted, const Decoder* decoder
) noexcept nogil:
    cdef const intp* stride = &scatter.window_stride[0]
    cdef intp first = windows.start[scatter.dim], end = first + windows.size[scatter.dim]
    cdef intp row_size = stride[scatter.dim]
    cdef bint native = is_lane_type(scatter.values.type), partial = scatter.bands > 1 and not scatter.anywhere
    cdef intp plane, row, rows, start, done, count, chunk = max(1, CHUNK // row_size)
    cdef intp piece = max(1, CHUNK // band.channels) * band.channels
    cdef Span near, expected = Span(0, scatter.axes[scatter.dim].sources * scatter.row_cells, 1, 0)
    for plane in range(windows.start[OUTER], windows.start[OUTER] + windows.size[OUTER]):
        row, band.cleared = first, 0
        while row < end and scatter.status != BAD_INDEX and not interrupted():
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
                    indices_from(decoder, start, count), count, band.channels, expected,
                )
            row += rows
        clear_up_to(&band, band.count)
        band.cells += band.count * band.channels


cdef void scatter_found(
    Scatter* scatter, Worker* worker, Band band, const Box* windows, int64_t* indices
) noexcept nogil:
    """Find the winners tile by tile and scatter at once, so that they are never all in memory.

    The planes of a task are those of one tile.
    """
    cdef lane_t* values = worker.walk.result
    cdef lane_t* positions = values + scatter.search.plan.buffers.result_size
    cdef lane_t* origin = band.cells
    cdef Box source, tile
    cdef Span near
    cdef intp number, plane, size, cleared = 0
    for number in range(count_tiles(windows, scatter.search.plan.tiling.tile) if volume(windows) else 0):
        if interrupted():
            return
        tile = tile_at(windows, scatter.search.plan.tiling.tile, number)
        source = footprint(scatter.axes, &tile)
        reduce_pieces(&worker.walk, &source, &tile, values)
        place_positions(&worker.terms, &tile, positions)
        narrow(positions, indices, volume(&tile), 0, 0)
        read_tile(&scatter.values, scatter.window_stride, &tile, values)
        size = volume(&tile) // tile.size[OUTER]
        near = cells_of_rows(scatter, tile.start[scatter.dim], tile.size[scatter.dim])
        for plane in range(tile.size[OUTER]):
            band.cells, band.cleared = origin + plane * band.count * band.channels, cleared
            clear_up_to(&band, near.first + near.count - band.first)
            band.cells += tile.start[CHANNEL]
            scatter_pixels(
                scatter, &band, values + plane * size, indices + plane * size, size, tile.size[CHANNEL],
                Span(0, INT64_MAX, 1, 0),
            )
        cleared = band.cleared
    for plane in range(windows.size[OUTER]):
        band.cells, band.cleared = origin + plane * band.count * band.channels, cleared
        clear_up_to(&band, band.count)


cdef Box windows_touching(const Scatter* scatter, intp first_row, intp rows) noexcept nogil:
    """Return the windows that reach a band. The outermost bands also take those that reach no cell."""
    cdef const Axis* axis = &scatter.axes[scatter.dim]
    cdef Axis back = transposed(axis)
    cdef Box box = all_targets(scatter.axes)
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
    return scatter.planes_per_task * scatter.band * scatter.cell_stride[scatter.dim]


cdef inline intp buffer_bytes(const Scatter* scatter) noexcept nogil:
    if scatter.abreast:
        return sizeof(lane_t) * round_up(scatter.planes_per_task * scatter.window_stride[OUTER], LANES)
    cdef intp found = scatter.search.plan.buffers.result_size if scatter.indices.data == NULL else 0
    return sizeof(int64_t) * (LANES + max(found, max(<intp>CHUNK, scatter.axes[CHANNEL].sources)))


cdef inline intp decoded_bytes(const Scatter* scatter) noexcept nogil:
    return buffer_bytes(scatter) * (sizeof(int64_t) // sizeof(lane_t) if scatter.abreast else 1) * has_taps(scatter)


cdef void scatter_bands(void* given, intp first, intp last, char* scratch) noexcept nogil:
    cdef Scatter* scatter = <Scatter*>given
    cdef intp channels = scatter.axes[CHANNEL].sources, row = scatter.cell_stride[scatter.dim]
    cdef intp number, first_row, rows, start, size, count
    cdef const int64_t* indices
    cdef char* buffer = scratch + scatter.search_bytes + decoded_bytes(scatter)
    cdef Decoder decoder
    cdef bint native = is_lane_type(scatter.target.type)
    cdef Worker worker
    cdef Band band
    cdef Box windows
    cdef intp target_bytes = scatter.target.size * sizeof(lane_t)
    band.pace, band.status = 0, &scatter.status
    start_decoder(&decoder, scatter, <int64_t*>(scratch + scatter.search_bytes))
    if scatter.indices.data == NULL:
        start_worker(&worker, scatter.search, scratch)
    if target_bytes + scatter.values.size * (<intp>sizeof(lane_t) + scatter.indices.itemsize) > PACED_BYTES:
        band.pace = max(1, target_bytes // scatter.values.size)
    for number in range(first, last):
        if interrupted():
            return
        first_row = number % scatter.bands * scatter.band
        rows = min(scatter.band, scatter.axes[scatter.dim].sources - first_row)
        windows = windows_touching(scatter, first_row, rows)
        windows.start[OUTER] = number // scatter.bands * scatter.planes_per_task
        windows.size[OUTER] = min(scatter.planes_per_task, scatter.axes[OUTER].sources - windows.start[OUTER])
        start, size = (
            windows.start[OUTER] * scatter.cell_stride[OUTER] + first_row * row, windows.size[OUTER] * rows * row
        )
        band.cells = <lane_t*>scatter.target.data + start if native else <lane_t*>(buffer + buffer_bytes(scatter))
        band.first, band.count, band.channels = first_row * row // channels, rows * row // channels, channels
        if scatter.abreast:
            count = scatter.window_stride[OUTER]
            indices = indices_from(&decoder, windows.start[OUTER] * count, windows.size[OUTER] * count)
            scatter_small_planes(scatter, band, &windows, <lane_t*>buffer, indices)
        elif scatter.indices.data != NULL:
            scatter_given(scatter, band, &windows, <lane_t*>buffer, &decoder)
        elif LANE_IS_FLOAT:
            scatter_found(scatter, &worker, band, &windows, <int64_t*>buffer)
        if not native:
            write_lanes(&scatter.target, start, size, band.cells)


cdef double scatter_work(const Scatter* scatter) noexcept nogil:
    cdef double search = scatter.search.plan.work if scatter.indices.data == NULL else 0
    return 2.0 * scatter.target.size / work_lanes() + 3.0 * scatter.values.size + search


cdef inline bint searches_in_order(const Scatter* scatter) noexcept nogil:
    """Tell whether tile after tile visits the windows of each channel in row-major order."""
    cdef const intp* tile = scatter.search.plan.tiling.tile
    cdef int dim
    for dim in range(DEPTH, WIDTH):
        if tile[dim] > 1:
            return tile[dim + 1] == scatter.axes[dim + 1].targets and tile[WIDTH] == scatter.axes[WIDTH].targets
    return True


cdef intp cut_into_bands(Scatter* scatter, int threads) noexcept nogil:
    """Choose the bands, and return the number of tasks."""
    cdef Worker measured
    cdef bint searches = scatter.indices.data == NULL
    scatter.dim = DEPTH
    while scatter.dim < WIDTH and scatter.axes[scatter.dim].sources == 1 == scatter.axes[scatter.dim].targets:
        scatter.dim += 1
    cdef const Axis* axis = &scatter.axes[scatter.dim]
    cdef intp planes = scatter.axes[OUTER].sources, row_bytes = scatter.cell_stride[scatter.dim] * sizeof(lane_t)
    # Windows that straddle two bands are visited twice.
    cdef intp shared = widest_range(axis, 1) if searches else widest_range(axis, 2) - 2 * axis.stride
    scatter.row_cells = scatter.cell_stride[scatter.dim] // scatter.axes[CHANNEL].sources
    cdef bint may_cut_anywhere = not searches or (row_bytes * axis.sources > BAND_BYTES and searches_in_order(scatter))
    if scatter.anywhere and not scatter.overwrites:
        scatter.band = axis.sources  # Each band would see all values, and turn most away at more cost than adding them.
    elif scatter.anywhere or (may_cut_anywhere and is_lane_type(scatter.target.type)):
        # Values arrive in the same order however the plane is cut, so here the thread count may decide.
        scatter.band = ceil_div(axis.sources, 1 if planes >= 4 * threads or planes % threads == 0 else threads)
        if not scatter.anywhere:
            scatter.band = min(max(scatter.band, 2 * shared), axis.sources)
    else:
        scatter.band = max(1, BAND_BYTES * (1 if searches else 4) // row_bytes, 4 * shared)
        if searches or axis.stride <= 16:
            scatter.band = round_up(scatter.band, axis.stride)
        scatter.band = min(scatter.band, axis.sources)
    scatter.bands = ceil_div(axis.sources, scatter.band)
    scatter.planes_per_task = max(1, BAND_BYTES // 4 // (row_bytes * axis.sources)) if scatter.bands == 1 else 1
    if searches and scatter.bands == 1:
        scatter.planes_per_task = scatter.search.plan.tiling.tile[OUTER]
    cdef intp largest = sizeof(lane_t) * max(scatter.cell_stride[OUTER], scatter.window_stride[OUTER])
    scatter.abreast = (
        not searches and scatter.bands == 1 == scatter.axes[CHANNEL].sources and 2 * ABREAST * largest <= BAND_BYTES
    )
    if scatter.abreast:
        scatter.planes_per_task = min(planes, round_up(max(1, BAND_BYTES // 4 // largest), ABREAST))
    scatter.search_bytes = start_worker(&measured, scatter.search, NULL) if searches else 0
    return ceil_div(planes, scatter.planes_per_task) * scatter.bands


cdef intp scatter_scratch(const Scatter* scatter) noexcept nogil:
    cdef intp band = 0 if is_lane_type(scatter.target.type) else (band_size(scatter) + LANES) * sizeof(lane_t)
    return scatter.search_bytes + decoded_bytes(scatter) + buffer_bytes(scatter) + band
