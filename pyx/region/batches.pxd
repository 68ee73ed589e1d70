# Cutting a call into tasks, and deciding for each map whether a transposed copy pays for itself.

from libc.stdint cimport INT64_MAX

from region.bins cimport STRIP
from region.job cimport BACKWARD, PACKED_BYTES, SLOPES, TILE_BYTES, Area, Batch, Job, Level, side_of, widest_block
from region.pixels cimport Grid
from region.tables cimport LARGEST_CELL, MEAN, Geometry, Side, bounded, cell_within, is_crop
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div, round_up
from simd.convert cimport is_lane_type
from simd.vector cimport LANES, lane_t

cdef enum:
    WIDEST_BLOCK = 32 * LANES
    BOXES_PER_BATCH = 8         # where maps are read in place

cdef struct Reach:
    Area area
    double taps     # that one channel reads


cdef inline Reach reach_of(const Job* job, const Level* level, intp box) noexcept nogil:
    """Bound the cells that a box touches. Offsets and given indices can point anywhere."""
    cdef const Geometry* geometry = &job.geometry
    cdef Reach reach
    cdef Side side
    cdef intp[2] first
    cdef intp[2] end
    cdef double low, high, scale, margin
    cdef intp length
    cdef int axis
    reach.taps = 1
    for axis in range(2):
        side = side_of(job, level, box, axis, False)
        scale = side.length if is_crop(geometry.kind) else side.scale
        low, high = bounded(min(side.low, side.high) * scale), bounded(max(side.low, side.high) * scale)
        # Room for rounded corners, the far corner's own cell, interpolation, and float32's error.
        margin = 3 + (0 if is_crop(geometry.kind) else 2 * scale) + (high - low + abs(low)) * 1e-5
        first[axis], end[axis] = (
            cell_within(low - margin, side.length - 1), cell_within(high + margin, side.length - 1) + 1
        )
        reach.taps *= min(
            end[axis] - first[axis] + side.bins, 2 * geometry.samples * side.bins if geometry.samples else INT64_MAX
        )
        length = level.width if axis else level.height
        if job.offsets or length != side.length or (job.direction == BACKWARD and geometry.reducer == LARGEST_CELL):
            first[axis], end[axis] = 0, length
    reach.area = Area(first[0], end[0], first[1], end[1])
    return reach


cdef inline intp cells_in(Area area) noexcept nogil:
    return (area.bottom - area.top) * (area.right - area.left)


cdef inline bint converts_as_it_reads(const Job* job, const Grid* grid, double taps, double cells) noexcept nogil:
    """Tell whether boxes read so few elements of another type that converting all `cells` first would be slower.

    Converting one element alone takes about 2 ns. Packing takes 8 ns for a cell, and 0.25 ns for each channel of it.
    """
    cdef double groups = job.groups[0] * job.groups[1], channels = job.class_channels
    return not is_lane_type(grid.array.type) and 2 * taps * channels < groups * cells * (8 + channels / 4)


cdef inline bint must_pack(const Job* job, const Grid* grid, Reach reach, bint by_lane) noexcept nogil:
    """A packed cell costs about as much as two taps read one channel at a time, and fills a whole vector."""
    cdef intp groups = job.groups[0] * job.groups[1]
    if not is_lane_type(grid.array.type):
        return True
    if by_lane and grid.channel == 1 and job.class_channels > 2 * STRIP * LANES:
        # A narrow block of wide pixels would crowd into a few sets of the cache.
        return reach.taps > 4 * cells_in(reach.area)
    if by_lane or (grid.channel * groups == 1 and job.class_channels >= LANES) or job.class_channels < 3:
        return False
    return reach.taps * (job.class_channels - 1.5) > 1.5 * groups * cells_in(reach.area) * round_up(
        job.class_channels, min(<intp>LANES, 8)
    )


cdef inline double add_batches(Job* job, Batch* batches, Batch whole, intp threads) noexcept nogil:
    """Add batches for all the boxes of one map, and return the taps that one channel reads."""
    cdef const Level* level = &job.levels[whole.level]
    cdef Reach one, reach = Reach(Area(level.height, 0, level.width, 0), 0)
    cdef intp number, size = whole.count, separate_cells = 0
    cdef Batch* batch
    for number in range(whole.first, whole.first + whole.count):
        one = reach_of(job, level, job.order[number])
        reach.area = Area(
            min(reach.area.top, one.area.top), max(reach.area.bottom, one.area.bottom),
            min(reach.area.left, one.area.left), max(reach.area.right, one.area.right),
        )
        reach.taps += one.taps
        separate_cells += cells_in(one.area)
    whole.area = reach.area
    cdef intp packed_cells = cells_in(reach.area)
    if job.direction != BACKWARD:
        packed_cells = min(packed_cells, separate_cells)
    whole.packs_x = (
        job.reads_x and must_pack(job, &level.x, reach, False)
        and not converts_as_it_reads(job, &level.x, reach.taps, packed_cells)
    )
    whole.packs_gradient = job.direction == BACKWARD and must_pack(
        job, &level.gradient, reach, job.geometry.reducer != MEAN
    )
    cdef bint apart = job.direction != BACKWARD and whole.packs_x and separate_cells < cells_in(reach.area)
    if job.direction != BACKWARD and not whole.packs_x:
        size = min(<intp>BOXES_PER_BATCH, ceil_div(whole.count, threads))
    elif job.direction != BACKWARD and job.class_channels < threads * LANES and job.groups[0] == 1:
        size = ceil_div(whole.count, threads)
    for number from 0 <= number < whole.count by (1 if apart else size):
        batch = &batches[job.batch_count]
        batch[0] = whole
        batch.first, batch.count = whole.first + number, 1 if apart else min(size, whole.count - number)
        if apart:
            batch.area = reach_of(job, level, job.order[batch.first]).area
        if whole.packs_x or whole.packs_gradient:
            job.packed_cells = max(job.packed_cells, cells_in(batch.area))
        job.batch_count += 1
    return reach.taps


cdef inline void choose_blocks(Job* job, intp threads) noexcept nogil:
    """Cut the channels into blocks. Slopes are summed block by block, so there the thread count has no say."""
    cdef intp width = WIDEST_BLOCK, groups = job.groups[0] * job.groups[1], parts = 1
    if job.packed_cells:
        width = PACKED_BYTES // <intp>sizeof(lane_t) // job.packed_cells
        width = min(max(width // 8, min(width, <intp>(STRIP * LANES))), <intp>WIDEST_BLOCK)
        width = max(width // (STRIP * LANES) * STRIP, width // LANES if width < STRIP * LANES else 0, 1) * LANES
    if job.direction == BACKWARD and job.geometry.reducer != MEAN:
        # Winners are scattered one by one, so their map should fit a nearer cache.
        width = min(width, <intp>(STRIP * LANES * (4 if job.pooled.channel == 1 else 1)))
    cdef intp widest_possible = min(width, job.class_channels)
    if job.direction == SLOPES:
        threads = 2
    if groups * job.classes == 1 and (job.packed_cells or job.direction == BACKWARD or job.box_count < threads):
        parts = threads
    width = min(width, ceil_div(job.class_channels, round_up(ceil_div(job.class_channels, width), parts)))
    job.block_channels = min(round_up(width, STRIP * LANES if width > STRIP * LANES else LANES), job.class_channels)
    job.blocks = max(1, (job.class_channels - LANES) // job.block_channels + 1)
    # With offsets, the bins of a tile are evened out together, so its height decides bits and may not follow threads.
    width = round_up(widest_possible, LANES) if job.offsets else widest_block(job)
    job.tile_rows = min(max(1, TILE_BYTES // (width * job.bins[1] * <intp>sizeof(lane_t))), job.bins[0])
