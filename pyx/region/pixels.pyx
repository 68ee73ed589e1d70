# Blocks of an array in any layout and type, to and from scratch that has the channels in the lanes.

from runtime.arrays cimport intp
from simd.convert cimport is_lane_type, read_lanes, read_spaced, write_lanes, write_spaced
from simd.transposes cimport transpose_planes
from simd.vector cimport LANES, lane_t

cdef enum:
    TRANSPOSED_PIXELS = 512     # at a time, so that both sides stay in the cache


cdef inline void move_planar(
    const Grid* grid, intp start, intp pixels, intp channels, lane_t* tile, intp pitch, bint writes
) noexcept nogil:
    cdef lane_t[LANES * (TRANSPOSED_PIXELS + 2 * LANES)] converted
    cdef lane_t* planes[LANES]
    cdef bint native = is_lane_type(grid.array.type)
    cdef intp i, channel, count, at, done = 0
    while done < pixels:
        count = pixels - done if pixels - done < TRANSPOSED_PIXELS + LANES else TRANSPOSED_PIXELS
        for channel from 0 <= channel < channels by LANES:
            at = start + done + channel * grid.channel
            for i in range(LANES):
                if native:
                    planes[i] = <lane_t*>grid.array.data + at + min(i, channels - 1 - channel) * grid.channel
                else:
                    planes[i] = &converted[i * (TRANSPOSED_PIXELS + 2 * LANES)]
                    if not writes:
                        read_lanes(&grid.array, at + min(i, channels - 1 - channel) * grid.channel, count, planes[i])
            transpose_planes(planes, count, tile + done * pitch + channel, pitch, writes, 0)
            for i in range(min(<intp>LANES, channels - channel) if writes and not native else 0):
                write_lanes(&grid.array, at + i * grid.channel, count, planes[i])
        done += count


cdef inline void move_row(
    const Grid* grid, intp start, intp pixels, intp channels, lane_t* tile, intp pitch, bint writes
) noexcept nogil:
    cdef lane_t* cells = <lane_t*>grid.array.data + start
    cdef bint native = is_lane_type(grid.array.type)
    cdef intp pixel, channel, at, step = grid.channel if channels > 1 else 1, size = grid.array.itemsize
    if grid.column == 1 and pixels >= LANES and not (step == 1 and channels > 1):
        move_planar(grid, start, pixels, channels, tile, pitch, writes)
        return
    for pixel in range(pixels):
        at = pixel * grid.column
        if native and (step != 1 or channels < LANES):
            for channel in range(channels):
                if writes:
                    cells[at + channel * step] = tile[channel]
                else:
                    tile[channel] = cells[at + channel * step]
        elif writes:
            write_spaced(&grid.array, grid.array.data + (start + at) * size, step * size, channels, tile)
        else:
            read_spaced(&grid.array, grid.array.data + (start + at) * size, step * size, channels, tile)
        tile += pitch


cdef void move_block(const Grid* grid, intp rows, intp columns, intp channels, Pixels tile, bint writes) noexcept nogil:
    """Copy the block at the grid's origin to a dense tile, or if `writes` from it."""
    cdef intp row
    if grid.row == columns * grid.column:
        rows, columns = 1, rows * columns
    for row in range(rows):
        if writes:
            move_row(
                grid, grid.origin + row * grid.row, columns, channels, tile.data + row * tile.row, tile.column, True
            )
        else:
            move_row(
                grid, grid.origin + row * grid.row, columns, channels, tile.data + row * tile.row, tile.column, False
            )
