# A task is a block of channels for a batch of boxes on one map. In backward it owns those channels of that map
# and takes the boxes in order, so there are no atomics and the bits do not depend on the thread count.

from libc.stdint cimport int64_t
from libc.string cimport memset

from region.bins cimport Bins, dot, reduce_bins, scatter_bins
from region.job cimport (
    AXES, BACKWARD, COLUMNS, FORWARD, PACKED_BYTES, ROWS, SHEETS, SLOPES, Area, Batch, Job, Level, cells_in,
    group_count, length_of, turned_box, widest_block,
)
from region.lists cimport Lister, address, bin_number, lay_out_lists, list_axis, list_turned
from region.pixels cimport CONVERTED, PLANAR, WIDE, Access, Grid, Pixels, dense_tile, has_lanes, in_place, move_block
from region.rotated cimport most_turned_taps
from region.tables cimport LARGEST_CELL, MEAN, ROTATED, Reducer
from region.winners cimport send_to_cells, send_to_weighted_winners
from runtime.arrays cimport intp
from runtime.sizes cimport carve, ceil_div, round_up
from runtime.tasks cimport interrupted
from simd.convert cimport is_lane_type
from simd.vector cimport LANES, lane_t

cdef enum:
    TAPS_BETWEEN_POLLS = 4096

# The channels and bins of one task.
cdef struct Unit:
    intp block, box_class, channel, channels
    intp first_group, groups
    Area bins


cdef intp lay_out(Worker* worker, Job* job, char* scratch) noexcept nogil:
    """Share out scratch and return the bytes used; with NULL, only measure."""
    cdef intp used = 0, pixel = widest_block(job) * sizeof(lane_t)
    cdef intp tile = (job.tile_rows * job.bins[COLUMNS] + 1) * pixel
    cdef intp packed = (job.packed_cells * job.band_rows * job.groups[COLUMNS] + 1) * pixel
    worker.job, worker.unpolled = job, 0
    lay_out_lists(&worker.lister, job, scratch, &used)
    worker.lister.bins.empty = job.empty if job.direction == FORWARD else <lane_t>0
    worker.tile = <lane_t*>carve(scratch, &used, tile)
    worker.second_tile = <lane_t*>carve(scratch, &used, tile)
    worker.packed_x = <lane_t*>carve(scratch, &used, packed * job.reads_x)
    worker.packed_gradient = <lane_t*>carve(scratch, &used, packed * (job.direction == BACKWARD))
    return used


cdef Unit unit_at(const Job* job, intp number) noexcept nogil:
    cdef Unit unit
    cdef intp row = number % job.bands * job.band_rows, end = min(row + job.band_rows, job.groups[ROWS])
    cdef int axis
    unit.block, unit.box_class = number // job.bands % job.blocks, number // job.bands // job.blocks
    unit.channel = unit.box_class * job.class_channels + unit.block * job.block_channels
    unit.channels = job.block_channels
    if unit.block == job.blocks - 1:
        unit.channels = job.class_channels - unit.block * job.block_channels
    unit.first_group, unit.groups = row * job.groups[COLUMNS], (end - row) * job.groups[COLUMNS]
    for axis in range(AXES):
        unit.bins.first[axis], unit.bins.end[axis] = 0, job.bins[axis]
    unit.bins.first[ROWS] = ceil_div(row * job.bins[ROWS], job.groups[ROWS])
    unit.bins.end[ROWS] = ceil_div(end * job.bins[ROWS], job.groups[ROWS])
    return unit


cdef inline Grid block_of(const Grid* whole, intp image, intp channel, const Area* area) noexcept nogil:
    cdef Grid grid = whole[0]
    grid.origin = image * grid.image + channel * grid.channel + area.first[SHEETS] * grid.sheet
    grid.origin += area.first[ROWS] * grid.row + area.first[COLUMNS] * grid.column
    return grid


cdef inline void move_part(const Grid* grid, const Bins* bins, intp channels, Pixels tile, bint writes) noexcept nogil:
    move_block(grid, bins.height, bins.width, channels, tile, writes)


cdef inline bint serves_in_place(const Grid* grid, intp channels, bint wide) noexcept nogil:
    return has_lanes(grid, channels) if wide else is_lane_type(grid.array.type)


cdef void forward_part(Worker* worker, const Unit* unit, const Area* part) noexcept nogil:
    cdef const Job* job = worker.job
    cdef Bins* bins = &worker.lister.bins
    cdef Grid grid = block_of(&job.pooled, worker.lister.box, unit.channel, part)
    cdef bint direct = serves_in_place(&grid, unit.channels, worker.x_access == WIDE)
    cdef bint locates = job.indices.array.data != NULL
    address(&worker.lister, worker.x)
    bins.pooled = in_place(&grid) if direct else dense_tile(worker.tile, bins.width, unit.channels)
    reduce_bins(bins, unit.channels, job.geometry.reducer, locates, worker.x_access)
    if not direct:
        move_part(&grid, bins, unit.channels, bins.pooled, True)
    if locates:
        grid = block_of(&job.indices, worker.lister.box, unit.channel, part)
        move_part(&grid, bins, unit.channels, bins.winners, True)


cdef void backward_part(Worker* worker, const Unit* unit, const Area* part) noexcept nogil:
    cdef Job* job = worker.job
    cdef Bins* bins = &worker.lister.bins
    cdef Reducer reducer = job.geometry.reducer
    cdef Grid grid = block_of(&job.pooled, worker.lister.box, unit.channel, part)
    cdef intp cells = worker.lister.level.size[ROWS] * worker.lister.level.size[COLUMNS]
    bins.pooled = dense_tile(worker.tile, bins.width, unit.channels)
    if job.reads_x:
        address(&worker.lister, worker.x)
        reduce_bins(bins, unit.channels, reducer, True, worker.x_access)
    address(&worker.lister, worker.gradient)
    if serves_in_place(&grid, unit.channels, worker.gradient_access == WIDE and reducer == MEAN):
        bins.pooled = in_place(&grid)
    else:
        move_part(&grid, bins, unit.channels, bins.pooled, False)
    if reducer == MEAN:
        scatter_bins(bins, unit.channels, worker.gradient_access)
    elif reducer != LARGEST_CELL:
        send_to_weighted_winners(bins, unit.channels, reducer)
    elif job.reads_x:
        send_to_cells[lane_t](bins, bins.winners.data, 1, bins.winners.column, unit.channels, cells)
    else:
        grid = block_of(&job.indices, worker.lister.box, unit.channel, part)
        if not send_to_cells[int64_t](
            bins, <int64_t*>grid.array.data + grid.origin, grid.channel, grid.column, unit.channels, cells
        ):
            job.bad_index = True


cdef void slopes_part(Worker* worker, const Unit* unit, const Area* part) noexcept nogil:
    cdef const Job* job = worker.job
    cdef Lister* lister = &worker.lister
    cdef Bins* bins = &lister.bins
    cdef Grid grid = block_of(&job.pooled, lister.box, unit.channel, part)
    cdef Pixels gradient = bins.winners
    cdef double* slopes = job.slopes + unit.block * job.box_count * job.classes * 2 * job.bins[ROWS] * job.bins[COLUMNS]
    cdef intp i, j, at
    cdef int axis
    move_part(&grid, bins, unit.channels, gradient, False)
    address(lister, worker.x)
    bins.pooled = dense_tile(worker.tile, bins.width, unit.channels)
    for axis in range(ROWS, AXES):
        list_axis(lister, part, ROWS, axis == ROWS)
        list_axis(lister, part, COLUMNS, axis == COLUMNS)
        reduce_bins(bins, unit.channels, MEAN, False, worker.x_access)
        for i in range(bins.height):
            for j in range(bins.width):
                at = i * gradient.row + j * gradient.column
                slopes[bin_number(lister, axis, part.first[ROWS] + i, part.first[COLUMNS] + j)] = dot(
                    gradient.data + at, bins.pooled.data + at, unit.channels
                )


cdef inline bint is_stopped(Worker* worker) noexcept nogil:
    """Ask about interrupts only after some work, since a part may be a single small bin."""
    worker.unpolled += 1 + worker.lister.bins.rows.count * worker.lister.bins.columns.count
    if worker.unpolled < TAPS_BETWEEN_POLLS:
        return False
    if not interrupted():
        worker.unpolled = 0
    return worker.unpolled > 0


cdef inline void visit_part(Worker* worker, const Unit* unit, const Area* part, intp tile_rows) noexcept nogil:
    """List the axes along which this part differs from the one before it, and do its bins."""
    cdef const Job* job = worker.job
    cdef Lister* lister = &worker.lister
    cdef bint starts_sheet = part.first[ROWS] == unit.bins.first[ROWS], starts_box = part.first[SHEETS] == 0
    lister.bins.height, lister.bins.width = length_of(part, ROWS), length_of(part, COLUMNS)
    lister.bins.winners = dense_tile(worker.second_tile, lister.bins.width, unit.channels)
    if job.geometry.kind == ROTATED:
        list_turned(lister, part)
    elif job.direction != SLOPES and (job.reads_x or job.geometry.reducer == MEAN):
        if job.rank == 3 and starts_sheet:
            list_axis(lister, part, SHEETS, False)
        if starts_box or tile_rows < job.bins[ROWS]:
            list_axis(lister, part, ROWS, False)
        if (starts_box and starts_sheet) or job.offsets:
            list_axis(lister, part, COLUMNS, False)
    if job.direction == FORWARD:
        forward_part(worker, unit, part)
    elif job.direction == BACKWARD:
        backward_part(worker, unit, part)
    else:
        slopes_part(worker, unit, part)


cdef void visit_box(Worker* worker, const Unit* unit) noexcept nogil:
    """Cut a box into parts whose bins fit a tile, and whose lists fit the tables."""
    cdef const Job* job = worker.job
    cdef Lister* lister = &worker.lister
    cdef intp sheet, top, left, fitting, rows = job.tile_rows, columns = job.bins[COLUMNS]
    cdef Area part
    if job.geometry.kind == ROTATED:
        lister.turned = turned_box(job, lister.level, lister.box)
        fitting = lister.bins.columns.capacity // most_turned_taps(&lister.turned)
        rows, columns = min(max(fitting // columns, 1), rows), min(fitting, columns)
    for sheet in range(job.bins[SHEETS]):
        for top from unit.bins.first[ROWS] <= top < unit.bins.end[ROWS] by rows:
            for left from 0 <= left < job.bins[COLUMNS] by columns:
                if is_stopped(worker):
                    return
                part.first[SHEETS], part.end[SHEETS] = sheet, sheet + 1
                part.first[ROWS], part.end[ROWS] = top, min(top + rows, unit.bins.end[ROWS])
                part.first[COLUMNS], part.end[COLUMNS] = left, min(left + columns, job.bins[COLUMNS])
                visit_part(worker, unit, &part, rows)


cdef inline Grid map_block(const Job* job, const Grid* whole, const Batch* batch, const Unit* unit) noexcept nogil:
    """Return the cells of a batch, in the channels of a unit's first group."""
    cdef Grid grid = block_of(whole, batch.image, unit.channel * group_count(job) + unit.first_group, &batch.area)
    grid.channel *= group_count(job)
    return grid


cdef inline bint interleaves_groups(const Job* job, const Grid* whole) noexcept nogil:
    """Tell whether the groups of a cell lie side by side, which they then also do once they are packed."""
    return whole.channel == 1 and group_count(job) > 1


cdef Pixels pixels_of(
    const Job* job, const Grid* whole, const Batch* batch, const Unit* unit, lane_t* packed
) noexcept nogil:
    """Return a map's block as it lies, or as it is laid out in `packed`."""
    cdef Grid grid = map_block(job, whole, batch, unit)
    cdef Pixels block = in_place(&grid)
    cdef bint interleaves = interleaves_groups(job, whole)
    cdef intp pixel = round_up(unit.channels, LANES)
    block.group = whole.channel
    if packed != NULL:
        block = dense_tile(packed, length_of(&batch.area, COLUMNS), pixel * (unit.groups if interleaves else 1))
        block.sheet = block.row * length_of(&batch.area, ROWS)
        block.group = pixel if interleaves else pixel * cells_in(&batch.area)
    block.array = &whole.array
    return block


cdef void move_map(
    const Job* job, const Grid* whole, const Batch* batch, const Unit* unit, Pixels block, bint writes
) noexcept nogil:
    """Pack a block of a map, or if `writes` unpack it."""
    cdef Grid part, grid = map_block(job, whole, batch, unit)
    cdef intp i, sheet, rows = length_of(&batch.area, ROWS), columns = length_of(&batch.area, COLUMNS)
    cdef Pixels tile
    if interleaves_groups(job, whole):
        # Each cell is a small matrix of channels by groups, which is transposed like a row of a planar map.
        for i in range(rows):
            part, tile = grid, dense_tile(block.data + i * block.row, unit.groups, unit.channels)
            part.origin, part.row, part.column = grid.origin + i * grid.row, grid.column, 1
            move_block(&part, columns, unit.groups, unit.channels, tile, writes)
        return
    for i in range(unit.groups):
        for sheet in range(length_of(&batch.area, SHEETS)):
            part, tile = grid, block
            part.origin += i * whole.channel + sheet * grid.sheet
            tile.data += i * block.group + sheet * block.sheet
            move_block(&part, rows, columns, unit.channels, tile, writes)


cdef inline Pixels by_cell(Pixels block, const Area* area, const Unit* unit) noexcept nogil:
    block.data -= area.first[SHEETS] * block.sheet + area.first[ROWS] * block.row + area.first[COLUMNS] * block.column
    block.data -= unit.first_group * block.group
    return block


cdef inline Access access_to(Pixels block, intp channels, bint packed) noexcept nogil:
    if not (packed or is_lane_type(block.array.type)):
        return CONVERTED
    return WIDE if packed or (block.channel == 1 and channels >= LANES) else PLANAR


cdef void run_task(Worker* worker, const Batch* batch, const Unit* unit) noexcept nogil:
    cdef const Job* job = worker.job
    cdef const Level* level = &job.levels[batch.level]
    cdef Lister* lister = &worker.lister
    cdef Pixels block = dense_tile(NULL, 0, 0)
    cdef intp number, box, start
    if job.reads_x:
        block = pixels_of(job, &level.x, batch, unit, worker.packed_x if batch.packs_x else NULL)
        if batch.packs_x:
            move_map(job, &level.x, batch, unit, block, False)
        worker.x, worker.x_access = by_cell(block, &batch.area, unit), access_to(block, unit.channels, batch.packs_x)
    if job.direction == BACKWARD:
        block = pixels_of(job, &level.gradient, batch, unit, worker.packed_gradient if batch.packs_gradient else NULL)
        if batch.packs_gradient:
            memset(block.data, 0, cells_in(&batch.area) * unit.groups * round_up(unit.channels, LANES) * sizeof(lane_t))
        worker.gradient = by_cell(block, &batch.area, unit)
        worker.gradient_access = access_to(block, unit.channels, batch.packs_gradient)
    lister.level, lister.box_class, lister.map = level, unit.box_class, block
    lister.bins.map_width = level.size[COLUMNS]
    lister.bins.streams = job.geometry.reducer == MEAN and job.rank == 2 and (
        level.size[ROWS] * block.row * <intp>sizeof(lane_t) > PACKED_BYTES
    )
    for number in range(batch.first, batch.first + batch.count):
        # Forward writes this box's block next, and backward reads the following box's.
        box = job.order[min(number + (job.direction != FORWARD), batch.first + batch.count - 1)]
        lister.box, lister.bins.ahead = job.order[number], NULL
        if job.pooled.column == 1 and job.tile_rows == job.bins[ROWS] and job.bins[SHEETS] * job.bands == 1:
            start = box * job.pooled.image + unit.channel * job.pooled.channel
            lister.bins.ahead = job.pooled.array.data + start * job.pooled.array.itemsize
        visit_box(worker, unit)
    if job.direction == BACKWARD and batch.packs_gradient:
        move_map(job, &level.gradient, batch, unit, block, True)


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
        if length_of(&unit.bins, ROWS):
            run_task(&worker, &job.batches[number % job.batch_count], &unit)
