# Cutting a call into tasks, and deciding for each map whether a transposed copy pays for itself.

from libc.stdint cimport INT64_MAX

from region.bins cimport STRIP
from region.job cimport (
    AXES, BACKWARD, COLUMNS, PACKED_BYTES, ROWS, SLOPES, TILE_BYTES, Area, Batch, Job, Level, cells_in, group_count,
    length_of, side_of,
)
from region.pixels cimport Grid
from region.tables cimport LARGEST_CELL, MEAN, Geometry, Side, bounded, cell_within, is_crop
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div, round_up
from simd.convert cimport is_lane_type
from simd.vector cimport LANES, lane_t

cdef enum:
    WIDEST_BLOCK = 32 * LANES
    BOXES_PER_BATCH = 8         # where maps are read in place
    BAND_BYTES = 1 << 21        # A task packs about this much of a position-sensitive map.

cdef struct Reach:
    Area area
    double taps     # that one channel reads


cdef inline Reach reach_of(const Job* job, const Level* level, intp box) noexcept nogil:
    """Bound the cells that a box touches. Offsets and given indices can point anywhere."""
    cdef const Geometry* geometry = &job.geometry
    cdef Reach reach
    cdef Area* area = &reach.area
    cdef Side side
    cdef double low, high, scale, margin
    cdef int axis
    reach.taps = 1
    for axis in range(AXES):
        area.first[axis], area.end[axis] = 0, level.size[axis]
        if axis < AXES - job.rank:
            continue
        side = side_of(job, level, box, axis, False)
        scale = side.length if is_crop(geometry.kind) else side.scale
        low, high = bounded(min(side.low, side.high) * scale), bounded(max(side.low, side.high) * scale)
        # Room for rounded corners, the far corner's own cell, interpolation, and float32's error.
        margin = 3 + (0 if is_crop(geometry.kind) else 2 * scale) + (high - low + abs(low)) * 1e-5
        area.first[axis] = cell_within(low - margin, side.length - 1)
        area.end[axis] = cell_within(high + margin, side.length - 1) + 1
        reach.taps *= min(
            length_of(area, axis) + side.bins, 2 * geometry.samples * side.bins if geometry.samples else INT64_MAX
        )
        if job.offsets or level.size[axis] != side.length or (
            job.direction == BACKWARD and geometry.reducer == LARGEST_CELL
        ):
            area.first[axis], area.end[axis] = 0, level.size[axis]
    return reach


cdef inline bint converts_as_it_reads(const Job* job, const Grid* grid, double taps, double cells) noexcept nogil:
    """Tell whether boxes read so few elements of another type that converting all `cells` first would be slower.

    Converting one element alone takes about 2 ns. Packing takes 8 ns for a cell, and 0.25 ns for each channel of it.
    """
    cdef double channels = job.class_channels
    return not is_lane_type(grid.array.type) and 2 * taps * channels < group_count(job) * cells * (8 + channels / 4)


cdef inline bint must_pack(const Job* job, const Grid* grid, Reach reach, bint by_lane) noexcept nogil:
    """A packed cell costs about as much as two taps read one channel at a time, and fills a whole vector."""
    cdef intp groups = group_count(job)
    if not is_lane_type(grid.array.type):
        return True
    if by_lane and grid.channel == 1 and job.class_channels > 2 * STRIP * LANES:
        # A narrow block of wide pixels would crowd into a few sets of the cache.
        return reach.taps > 4 * cells_in(&reach.area)
    if by_lane or (grid.channel * groups == 1 and job.class_channels >= LANES) or job.class_channels < 3:
        return False
    return reach.taps * (job.class_channels - 1.5) > 1.5 * groups * cells_in(&reach.area) * round_up(
        job.class_channels, min(<intp>LANES, 8)
    )


cdef inline double add_batches(Job* job, Batch* batches, Batch whole, intp threads) noexcept nogil:
    """Add batches for all the boxes of one map, and return the taps that one channel reads."""
    cdef const Level* level = &job.levels[whole.level]
    cdef Reach one, reach = reach_of(job, level, job.order[whole.first])
    cdef intp number, size = whole.count, separate_cells = cells_in(&reach.area)
    cdef Batch* batch
    cdef int axis
    for number in range(whole.first + 1, whole.first + whole.count):
        one = reach_of(job, level, job.order[number])
        for axis in range(AXES):
            reach.area.first[axis] = min(reach.area.first[axis], one.area.first[axis])
            reach.area.end[axis] = max(reach.area.end[axis], one.area.end[axis])
        reach.taps += one.taps
        separate_cells += cells_in(&one.area)
    whole.area = reach.area
    cdef intp packed_cells = cells_in(&reach.area)
    if job.direction != BACKWARD:
        packed_cells = min(packed_cells, separate_cells)
    whole.packs_x = (
        job.reads_x and must_pack(job, &level.x, reach, False)
        and not converts_as_it_reads(job, &level.x, reach.taps, packed_cells)
    )
    whole.packs_gradient = job.direction == BACKWARD and must_pack(
        job, &level.gradient, reach, job.geometry.reducer != MEAN
    )
    cdef bint apart = job.direction != BACKWARD and whole.packs_x and separate_cells < cells_in(&reach.area)
    if job.direction != BACKWARD and not whole.packs_x and group_count(job) == 1:
        size = min(<intp>BOXES_PER_BATCH, ceil_div(whole.count, threads))
    elif job.direction != BACKWARD and job.class_channels < threads * LANES and job.groups[ROWS] == 1:
        size = ceil_div(whole.count, threads)
    for number from 0 <= number < whole.count by (1 if apart else size):
        batch = &batches[job.batch_count]
        batch[0] = whole
        batch.first, batch.count = whole.first + number, 1 if apart else min(size, whole.count - number)
        if apart:
            batch.area = reach_of(job, level, job.order[batch.first]).area
        if whole.packs_x or whole.packs_gradient:
            job.packed_cells = max(job.packed_cells, cells_in(&batch.area))
        job.batch_count += 1
    return reach.taps


cdef inline void choose_blocks(Job* job, intp threads) noexcept nogil:
    """Cut the channels into blocks. Slopes are summed block by block, so there the thread count has no say."""
    cdef intp width = WIDEST_BLOCK, parts = 1, row_cells = job.packed_cells * job.groups[COLUMNS]
    if job.packed_cells:
        width = PACKED_BYTES // <intp>sizeof(lane_t) // row_cells
        # The lists of a rotated box are slow to make, so its blocks are as wide as they may be.
        width = max(width // (1 if job.most_turned_taps else 8), min(width, <intp>(STRIP * LANES)))
        width = min(width, <intp>WIDEST_BLOCK)
        width = max(width // (STRIP * LANES) * STRIP, width // LANES if width < STRIP * LANES else 0, 1) * LANES
    if job.direction == BACKWARD and job.geometry.reducer != MEAN:
        # Winners are scattered one by one, so their map should fit a nearer cache.
        width = min(width, <intp>(STRIP * LANES * (4 if job.pooled.channel == 1 else 1)))
    # The bins of a tile are evened out together, so its shape decides bits and may not follow the thread count.
    cdef intp pixel = round_up(min(width, job.class_channels), LANES) * sizeof(lane_t)
    job.tile_rows = min(max(1, TILE_BYTES // (pixel * job.bins[COLUMNS])), job.bins[ROWS])
    job.bands = max(ceil_div(job.groups[ROWS], max(1, BAND_BYTES // max(1, row_cells * pixel))), 2)
    job.band_rows = ceil_div(job.groups[ROWS], job.bands)
    job.bands = ceil_div(job.groups[ROWS], job.band_rows)
    if job.direction == SLOPES:
        threads = 2
    if job.bands * job.classes == 1 and (job.packed_cells or job.direction == BACKWARD or job.box_count < threads):
        parts = threads
    width = min(width, ceil_div(job.class_channels, round_up(ceil_div(job.class_channels, width), parts)))
    job.block_channels = min(round_up(width, STRIP * LANES if width > STRIP * LANES else LANES), job.class_channels)
    job.blocks = max(1, (job.class_channels - LANES) // job.block_channels + 1)
