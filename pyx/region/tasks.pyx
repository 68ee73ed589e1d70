# A task is a block of channels for a batch of boxes on one map. In backward it owns those channels of that map
# and takes the boxes in order, so there are no atomics and the bits do not depend on the thread count.

from libc.stdint cimport int64_t
from libc.string cimport memset

from region.bins cimport LONGEST_EVEN, Bins, dot, reduce_bins, scatter_bins
from region.job cimport BACKWARD, FORWARD, PACKED_BYTES, SLOPES, Area, Batch, Job, Level, side_of, widest_block
from region.pixels cimport CONVERTED, PLANAR, WIDE, Access, Grid, Pixels, dense_tile, has_lanes, in_place, move_block
from region.tables cimport LARGEST_CELL, MEAN, Reducer, Side, Table, Tap, bounded, clear, list_bins, table_capacity
from region.winners cimport send_to_cells, send_to_weighted_winners
from runtime.arrays cimport intp
from runtime.sizes cimport carve, ceil_div
from runtime.tasks cimport interrupted
from simd.convert cimport is_lane_type
from simd.vector cimport lane_t

cdef enum:
    TAPS_BETWEEN_POLLS = 4096

# The channels and bins of one task.
cdef struct Unit:
    intp block, box_class, channel, channels, source_channel
    Area bins


cdef intp lay_out(Worker* worker, Job* job, char* scratch) noexcept nogil:
    """Share out scratch and return the bytes used; with NULL, only measure."""
    cdef intp used = 0, pixel = widest_block(job) * sizeof(lane_t), tile = (job.tile_rows * job.bins[1] + 1) * pixel
    cdef intp lists = job.tile_rows * job.bins[1] if job.offsets else max(job.tile_rows, job.bins[1])
    cdef Table* table
    cdef int axis
    worker.job, worker.bins.separable = job, job.offsets == NULL
    worker.unpolled = worker.bins.rows.count = worker.bins.columns.count = 0
    worker.bins.empty = job.empty if job.direction == FORWARD else <lane_t>0
    for axis in range(2):
        table = &worker.bins.columns if axis else &worker.bins.rows
        table.capacity = table_capacity(&job.geometry, lists, job.longest)
        table.taps = <Tap*>carve(scratch, &used, table.capacity * sizeof(Tap))
        table.starts = <intp*>carve(scratch, &used, (lists + 1) * sizeof(intp))
    worker.bins.evened = <Tap*>carve(scratch, &used, LONGEST_EVEN * lists * sizeof(Tap))
    worker.tile = <lane_t*>carve(scratch, &used, tile)
    worker.second_tile = <lane_t*>carve(scratch, &used, tile)
    worker.packed_x = <lane_t*>carve(scratch, &used, (job.packed_cells + 1) * pixel * job.reads_x)
    worker.packed_gradient = <lane_t*>carve(
        scratch, &used, (job.packed_cells + 1) * pixel * (job.direction == BACKWARD)
    )
    return used


cdef Unit unit_at(const Job* job, intp number) noexcept nogil:
    cdef Unit unit
    cdef intp groups = job.groups[0] * job.groups[1], group = number % groups
    cdef intp row = group // job.groups[1], column = group % job.groups[1]
    unit.block, unit.box_class = number // groups % job.blocks, number // groups // job.blocks
    unit.channel = unit.box_class * job.class_channels + unit.block * job.block_channels
    unit.channels = job.block_channels
    if unit.block == job.blocks - 1:
        unit.channels = job.class_channels - unit.block * job.block_channels
    unit.source_channel = unit.channel * groups + group
    # Bin i reads group floor(i * groups / bins).
    unit.bins.top, unit.bins.bottom = (
        ceil_div(row * job.bins[0], job.groups[0]), ceil_div((row + 1) * job.bins[0], job.groups[0])
    )
    unit.bins.left = ceil_div(column * job.bins[1], job.groups[1])
    unit.bins.right = ceil_div((column + 1) * job.bins[1], job.groups[1])
    return unit


cdef inline intp bin_number(const Job* job, intp box, intp box_class, int axis, intp i, intp j) noexcept nogil:
    return (((box * job.classes + box_class) * 2 + 1 - axis) * job.bins[0] + i) * job.bins[1] + j


cdef void list_axis(
    Worker* worker, const Level* level, const Unit* unit, Area part, intp box, int axis, bint slopes
) noexcept nogil:
    cdef const Job* job = worker.job
    cdef Table* table = &worker.bins.columns if axis else &worker.bins.rows
    cdef Side side = side_of(job, level, box, axis, slopes)
    cdef intp i, j, bin, length = level.width if axis else level.height
    clear(table)
    if job.offsets == NULL:
        list_bins(table, &job.geometry, &side, part.left if axis else part.top, part.right if axis else part.bottom, 0)
    else:
        for i in range(part.top, part.bottom):
            for j in range(part.left, part.right):
                bin = j if axis else i
                list_bins(
                    table, &job.geometry, &side, bin, bin + 1,
                    bounded(job.offsets[bin_number(job, box, unit.box_class, axis, i, j)])
                )
    for i in range(table.count if length != side.length else 0):
        table.taps[i].cell = min(max(table.taps[i].cell - level.crop_start[axis], 0), length - 1)


cdef inline Grid block_of(const Grid* whole, intp image, intp channel, intp channel_step, Area area) noexcept nogil:
    cdef Grid grid = whole[0]
    grid.origin = image * grid.image + channel * grid.channel + area.top * grid.row + area.left * grid.column
    grid.channel *= channel_step
    return grid


cdef inline Grid map_block(const Job* job, const Grid* whole, const Batch* batch, const Unit* unit) noexcept nogil:
    return block_of(whole, batch.image, unit.source_channel, job.groups[0] * job.groups[1], batch.area)


cdef inline Pixels by_cell(Pixels block, Area area) noexcept nogil:
    block.data -= area.top * block.row + area.left * block.column
    return block


cdef inline void move_area(const Grid* grid, Area area, intp channels, Pixels tile, bint writes) noexcept nogil:
    move_block(grid, area.bottom - area.top, area.right - area.left, channels, tile, writes)


cdef inline bint serves_in_place(const Grid* grid, intp channels, bint wide) noexcept nogil:
    return has_lanes(grid, channels) if wide else is_lane_type(grid.array.type)


cdef void forward_part(Worker* worker, const Unit* unit, Area part, intp box) noexcept nogil:
    cdef const Job* job = worker.job
    cdef Bins* bins = &worker.bins
    cdef Grid grid = block_of(&job.pooled, box, unit.channel, 1, part)
    cdef bint direct = serves_in_place(&grid, unit.channels, worker.x_access == WIDE)
    cdef bint locates = job.indices.array.data != NULL
    bins.map, bins.pooled = worker.x, in_place(&grid) if direct else dense_tile(worker.tile, bins.width, unit.channels)
    reduce_bins(bins, unit.channels, job.geometry.reducer, locates, worker.x_access)
    if not direct:
        move_area(&grid, part, unit.channels, bins.pooled, True)
    if locates:
        grid = block_of(&job.indices, box, unit.channel, 1, part)
        move_area(&grid, part, unit.channels, bins.winners, True)


cdef void backward_part(Worker* worker, const Level* level, const Unit* unit, Area part, intp box) noexcept nogil:
    cdef Job* job = worker.job
    cdef Bins* bins = &worker.bins
    cdef Reducer reducer = job.geometry.reducer
    cdef Grid grid = block_of(&job.pooled, box, unit.channel, 1, part)
    cdef intp cells = level.height * level.width
    bins.pooled = dense_tile(worker.tile, bins.width, unit.channels)
    if job.reads_x:
        bins.map = worker.x
        reduce_bins(bins, unit.channels, reducer, True, worker.x_access)
    bins.map = worker.gradient
    if serves_in_place(&grid, unit.channels, worker.gradient_access == WIDE and reducer == MEAN):
        bins.pooled = in_place(&grid)
    else:
        move_area(&grid, part, unit.channels, bins.pooled, False)
    if reducer == MEAN:
        scatter_bins(bins, unit.channels, worker.gradient_access)
    elif reducer != LARGEST_CELL:
        send_to_weighted_winners(bins, unit.channels, reducer)
    elif job.reads_x:
        send_to_cells[lane_t](bins, bins.winners.data, 1, bins.winners.column, unit.channels, cells)
    else:
        grid = block_of(&job.indices, box, unit.channel, 1, part)
        if not send_to_cells[int64_t](
            bins, <int64_t*>grid.array.data + grid.origin, grid.channel, grid.column, unit.channels, cells
        ):
            job.bad_index = True


cdef void slopes_part(Worker* worker, const Level* level, const Unit* unit, Area part, intp box) noexcept nogil:
    cdef const Job* job = worker.job
    cdef Bins* bins = &worker.bins
    cdef Grid grid = block_of(&job.pooled, box, unit.channel, 1, part)
    cdef Pixels gradient = bins.winners
    cdef double* slopes = job.slopes + unit.block * job.box_count * job.classes * 2 * job.bins[0] * job.bins[1]
    cdef intp i, j, at
    cdef int axis
    move_area(&grid, part, unit.channels, gradient, False)
    bins.map, bins.pooled = worker.x, dense_tile(worker.tile, bins.width, unit.channels)
    for axis in range(2):
        list_axis(worker, level, unit, part, box, 0, axis == 0)
        list_axis(worker, level, unit, part, box, 1, axis == 1)
        reduce_bins(bins, unit.channels, MEAN, False, worker.x_access)
        for i in range(bins.height):
            for j in range(bins.width):
                at = i * gradient.row + j * gradient.column
                slopes[bin_number(job, box, unit.box_class, axis, part.top + i, part.left + j)] = dot(
                    gradient.data + at, bins.pooled.data + at, unit.channels
                )


cdef inline bint is_stopped(Worker* worker) noexcept nogil:
    """Ask about interrupts only after some work, since a part may be a single small bin."""
    worker.unpolled += 1 + worker.bins.rows.count * worker.bins.columns.count
    if worker.unpolled < TAPS_BETWEEN_POLLS:
        return False
    if not interrupted():
        worker.unpolled = 0
    return worker.unpolled > 0


cdef void visit_box(Worker* worker, const Level* level, const Unit* unit, intp box) noexcept nogil:
    cdef const Job* job = worker.job
    cdef Area part = unit.bins
    while part.top < unit.bins.bottom and not is_stopped(worker):
        part.bottom = min(part.top + job.tile_rows, unit.bins.bottom)
        worker.bins.height = part.bottom - part.top
        if job.direction != SLOPES and (job.reads_x or job.geometry.reducer == MEAN):
            list_axis(worker, level, unit, part, box, 0, False)
            if part.top == unit.bins.top or job.offsets:
                list_axis(worker, level, unit, part, box, 1, False)
        if job.direction == FORWARD:
            forward_part(worker, unit, part, box)
        elif job.direction == BACKWARD:
            backward_part(worker, level, unit, part, box)
        else:
            slopes_part(worker, level, unit, part, box)
        part.top = part.bottom


cdef inline Access access_to(const Grid* grid, intp channels, bint packed) noexcept nogil:
    if packed or has_lanes(grid, channels):
        return WIDE
    return PLANAR if is_lane_type(grid.array.type) else CONVERTED


cdef void run_task(Worker* worker, const Batch* batch, const Unit* unit) noexcept nogil:
    cdef const Job* job = worker.job
    cdef const Level* level = &job.levels[batch.level]
    cdef Area area = batch.area
    cdef Grid grid
    cdef Pixels block = Pixels(NULL, 0, 0, 0, NULL)
    cdef intp number, box, start
    worker.bins.width, worker.bins.map_width = unit.bins.right - unit.bins.left, level.width
    worker.bins.winners = dense_tile(worker.second_tile, worker.bins.width, unit.channels)
    if job.reads_x:
        grid = map_block(job, &level.x, batch, unit)
        block = dense_tile(worker.packed_x, area.right - area.left, unit.channels) if batch.packs_x else in_place(&grid)
        if batch.packs_x:
            move_area(&grid, area, unit.channels, block, False)
        worker.x, worker.x_access = by_cell(block, area), access_to(&grid, unit.channels, batch.packs_x)
        worker.x.array = &level.x.array
    if job.direction == BACKWARD:
        grid = map_block(job, &level.gradient, batch, unit)
        block = in_place(&grid)
        if batch.packs_gradient:
            block = dense_tile(worker.packed_gradient, area.right - area.left, unit.channels)
            memset(block.data, 0, (area.bottom - area.top) * block.row * sizeof(lane_t))
        worker.gradient = by_cell(block, area)
        worker.gradient_access = access_to(&grid, unit.channels, batch.packs_gradient)
    worker.bins.streams = (
        level.height * block.row * <intp>sizeof(lane_t) > PACKED_BYTES and job.geometry.reducer == MEAN
    )
    for number in range(batch.first, batch.first + batch.count):
        # Forward writes this box's block next, and backward reads the following box's.
        box = job.order[min(number + (job.direction != FORWARD), batch.first + batch.count - 1)]
        worker.bins.ahead = NULL
        if job.pooled.column == 1 and job.tile_rows == job.bins[0]:
            start = box * job.pooled.image + unit.channel * job.pooled.channel
            worker.bins.ahead = job.pooled.array.data + start * job.pooled.array.itemsize
        visit_box(worker, level, unit, job.order[number])
    if job.direction == BACKWARD and batch.packs_gradient:
        move_area(&grid, area, unit.channels, block, True)


cdef void run_tasks(void* given, intp first, intp last, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>given
    cdef Worker worker
    cdef Unit unit
    cdef intp number
    lay_out(&worker, job, scratch)
    for number in range(first, last):
        if interrupted():
            return
        unit = unit_at(job, number // job.batch_count)
        if unit.bins.left < unit.bins.right and unit.bins.top < unit.bins.bottom:
            run_task(&worker, &job.batches[number % job.batch_count], &unit)
