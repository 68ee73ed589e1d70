# A scatter for small windows that do not overlap, which writes each cell once, a vector of channels at a time.
#
# Each window owns a block of cells that is one stride long on each axis. A cell takes its owner's value if the owner's
# index names it. Should fewer cells do so than there are windows, some index lies elsewhere, and the caller scatters.
# For narrow pixels, the permutations that this would need measured no faster than scattering.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from fold.runs cimport TARGET_AHEAD_BYTES
from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT, OUTER, SLIDING, WIDTH, Axis, extent
from plan.boxes cimport Box, all_targets, count_tiles, offset_in, tile_at, volume
from runtime.arrays cimport BAD_INDEX, intp
from runtime.tasks cimport interrupted
from scatter.values cimport Scatter
from simd.convert cimport is_lane_type, read_lanes, store_some
from simd.vector cimport (
    LANES, LANE_BITS, VECTOR_BYTES, Bits, bits_t, evens, from_bits, in_order, lane_numbers, lane_t, less_bits,
    load_bits, load_once, prefetch, same_bits, splat_bits, store,
)

cdef enum:
    LARGEST_BLOCK = 8   # For larger ones, clearing the cells and storing one value is less work...
    FEWEST_CHANNELS = 16    # ... as it is for narrower pixels.
    TILE_VALUES = 2048

# Some windows of a tile, with their indices narrowed to the width of a lane.
cdef struct Owners:
    const lane_t* values
    const bits_t* indices
    const lane_t* next_values   # These are the same places in the next tile, which is fetched meanwhile.
    const int64_t* next_indices


cdef bint can_fill_blocks(const Scatter* scatter) noexcept nogil:
    cdef const Axis* axes = scatter.axes
    cdef intp channels = axes[CHANNEL].sources
    cdef double block = 1
    cdef int dim
    if LANE_BITS < 16 or scatter.indices.data == NULL or scatter.indices.itemsize != 8:
        return False
    for dim in range(DEPTH, CHANNEL):
        if axes[dim].kind != SLIDING or extent(&axes[dim]) > axes[dim].stride or axes[dim].before >= axes[dim].stride:
            return False
        block *= axes[dim].stride
    # A lane must hold any index, and any count of a tile's values.
    return (
        is_lane_type(scatter.target.type) and block <= LARGEST_BLOCK
        and max(<intp>LANES, <intp>FEWEST_CHANNELS) <= channels <= 8 * TILE_VALUES
        and scatter.cell_stride[OUTER] // channels <= <intp>1 << min(<int>LANE_BITS, 32) - 1
    )


cdef intp size_tile(const Scatter* scatter, intp* tile) noexcept nogil:
    """Choose a tile whose values are adjacent, and return how many it holds."""
    cdef intp values = scatter.axes[CHANNEL].targets
    cdef int dim
    tile[CHANNEL] = values
    for dim in range(CHANNEL):
        tile[dim] = min(max(TILE_VALUES // scatter.window_stride[dim], 1), scatter.axes[dim].targets)
        values *= tile[dim]
    return values


cdef intp count_block_tiles(const Scatter* scatter) noexcept nogil:
    cdef intp[DIMS] tile
    cdef Box windows = all_targets(scatter.axes)
    size_tile(scatter, tile)
    return count_tiles(&windows, tile)


cdef intp blocks_scratch(const Scatter* scatter) noexcept nogil:
    cdef intp[DIMS] tile
    return 2 * (size_tile(scatter, tile) + LANES) * sizeof(lane_t)


cdef inline Bits put_named(Owners owners, intp at, Bits own, lane_t* cells, intp lanes) noexcept nogil:
    """Store some channels of a cell, and return -1 in the lanes that took their value."""
    cdef Bits named = same_bits(load_bits(owners.indices + at), own)
    if lanes < LANES:
        named &= less_bits(lane_numbers(), splat_bits(lanes))
    prefetch(owners.next_values + at)
    prefetch(owners.next_indices + at)
    prefetch(<char*>cells + TARGET_AHEAD_BYTES)
    store_some(cells, from_bits(load_bits(owners.values + at) & named), lanes)
    return named


cdef inline Bits fill_row(
    Owners owners, intp first, const Axis* axes, intp place, lane_t* cells, intp index, intp pixels
) noexcept nogil:
    """Write pixels from number `index` on, the first at `place` in its block. Count the values taken in each lane."""
    cdef intp pixel, at, channels = axes[CHANNEL].sources, stride = axes[WIDTH].stride, rest = channels % LANES
    cdef Bits found = splat_bits(0)
    for pixel in range(index, index + pixels):
        for at from first <= at < first + channels - rest by LANES:
            found -= put_named(owners, at, splat_bits(pixel), cells, LANES)
            cells += LANES
        if rest:
            found -= put_named(owners, first + channels - rest, splat_bits(pixel), cells, rest)
        cells, place = cells + rest, place + 1
        if place == stride:
            first, place = first + channels, 0
    return found


cdef inline Box owned_cells(const Axis* axes, const Box* windows) noexcept nogil:
    """Return the blocks of some windows. The last ones also take the cells that are left over."""
    cdef Box cells
    cdef intp end
    cdef int dim
    for dim in range(DIMS):
        end = windows.start[dim] + windows.size[dim]
        end = axes[dim].sources if end == axes[dim].targets else end * axes[dim].stride - axes[dim].before
        cells.start[dim] = max(windows.start[dim] * axes[dim].stride - axes[dim].before, 0)
        cells.size[dim] = min(end, axes[dim].sources) - cells.start[dim]
    return cells


cdef inline intp place_in(const Axis* axes, const Box* windows, int dim, intp cell) noexcept nogil:
    """Return how far a cell lies from the start of the first block."""
    return cell + axes[dim].before - windows.start[dim] * axes[dim].stride


cdef intp fill_tile(const Scatter* scatter, const Box* windows, Owners owners) noexcept nogil:
    """Write the cells of a tile, and return how many of them took a value."""
    cdef const Axis* axes = scatter.axes
    cdef const intp* stride = scatter.window_stride
    cdef Box cells = owned_cells(axes, windows)
    cdef intp outer, d, h, sheet, row, index, done, lane, total = 0, channels = axes[CHANNEL].sources
    cdef intp place = place_in(axes, windows, WIDTH, cells.start[WIDTH])
    cdef intp pixels = min(cells.size[WIDTH], windows.size[WIDTH] * axes[WIDTH].stride - place)
    cdef Bits found = splat_bits(0)
    cdef bits_t[LANES] counts
    cdef lane_t* target
    for outer in range(cells.size[OUTER] if pixels > 0 else 0):
        for d in range(cells.start[DEPTH], cells.start[DEPTH] + cells.size[DEPTH]):
            sheet = place_in(axes, windows, DEPTH, d) // axes[DEPTH].stride
            for h in range(cells.start[HEIGHT], cells.start[HEIGHT] + cells.size[HEIGHT]):
                row, done = place_in(axes, windows, HEIGHT, h) // axes[HEIGHT].stride, 0
                index = (d * axes[HEIGHT].sources + h) * axes[WIDTH].sources + cells.start[WIDTH]
                target = <lane_t*>scatter.target.data + (cells.start[OUTER] + outer) * scatter.cell_stride[OUTER]
                target += index * channels
                if sheet < windows.size[DEPTH] and row < windows.size[HEIGHT]:
                    done = pixels
                    found += fill_row(
                        owners, outer * stride[OUTER] + sheet * stride[DEPTH] + row * stride[HEIGHT], axes, place,
                        target, index, pixels,
                    )
                if done < cells.size[WIDTH]:
                    memset(target + done * channels, 0, (cells.size[WIDTH] - done) * channels * sizeof(lane_t))
    store(counts, from_bits(found))
    for lane in range(LANES):
        total += counts[lane]
    return total


cdef inline bint narrow_indices(const int64_t* indices, bits_t* narrowed, intp count) noexcept nogil:
    """Narrow indices to the width of a lane, and tell whether all of them fit."""
    cdef uint64_t[LANES] words
    cdef uint64_t seen = 0
    cdef intp i, whole = count // LANES * LANES if LANE_BITS == 32 else 0
    cdef Bits all_bits = splat_bits(0)
    for i from 0 <= i < whole by LANES:
        all_bits |= load_bits(indices + i) | load_bits(indices + i + LANES // 2)
        store(narrowed + i, in_order(evens(load_once(indices + i), load_once(indices + i + LANES // 2))))
    store(words, from_bits(all_bits))
    for i in range(VECTOR_BYTES // 8):
        seen |= words[i]
    for i in range(whole, count):
        seen, narrowed[i] = seen | <uint64_t>indices[i], <bits_t>indices[i]
    return not seen >> LANE_BITS - 1


cdef void fill_blocks(void* given, intp first, intp last, char* scratch) noexcept nogil:
    """Do some tiles. The status becomes BAD_INDEX if an index lies outside its block."""
    cdef Scatter* scatter = <Scatter*>given
    cdef intp[DIMS] tile
    cdef intp number, start, count
    cdef lane_t* values = <lane_t*>scratch
    cdef bits_t* narrowed = <bits_t*>(values + size_tile(scatter, tile) + LANES)
    cdef const int64_t* indices = <const int64_t*>scatter.indices.data
    cdef const char* following
    cdef Box windows, everything = all_targets(scatter.axes)
    for number in range(first, last if LANE_BITS >= 16 else first):
        if interrupted():
            return
        windows = tile_at(&everything, tile, number)
        start, count = offset_in(scatter.window_stride, windows.start), volume(&windows)
        following = scatter.values.data + (start + count) * scatter.values.itemsize
        read_lanes(&scatter.values, start, count, values)
        if not narrow_indices(indices + start, narrowed, count) or count != fill_tile(
            scatter, &windows, Owners(values, narrowed, <const lane_t*>following, indices + start + count)
        ):
            scatter.status = BAD_INDEX
            return
