"""Region pooling: every operator on boxes, forward and backward, on one table builder, gather and scatter."""

from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from libc.stdint cimport int64_t, uint16_t
from libc.string cimport memset

from pooling._runtime cimport is_interrupted, journal, run, threads_for, view
from region.batches cimport add_batches, choose_blocks
from region.crowding cimport adds_too_many, may_add_too_many, turned_add_too_many
from region.job cimport AXES, BACKWARD, COLUMNS, FORWARD, ROWS, SHEETS, SLOPES, Batch, Job, Level, side_of, turned_box
from region.pixels cimport Grid
from region.rotated cimport Turned, most_turned_taps
from region.tables cimport (
    ALIGN, BILINEAR, BILINEAR_V2, DEFORMABLE, LARGEST_CELL, LARGEST_CORNER, LARGEST_SAMPLE, MEAN, NEAREST, POOL,
    PRECISE, RFCN_POOL, ROTATED, TORCHVISION_PS_POOL, Geometry, Side, Table, Tap, clear, list_bins, table_capacity,
)
from region.tasks cimport Worker, lay_out, run_tasks
from runtime.arrays cimport intp
from runtime.tasks cimport connect_interrupts
from simd.vector cimport IS_FLOAT32, VARIANT, lane_t

connect_interrupts(is_interrupted)


cdef inline intp longest_axis(const Job* job) noexcept:
    return max(job.longest[SHEETS], job.longest[ROWS], job.longest[COLUMNS])


cdef bint crowds_a_cell(const Job* job, const Batch* batch) except -1:
    """Tell whether the boxes of one map send more than MOST_TERMS gradients to a cell, were no bin moved by offsets."""
    cdef const intp* size = job.levels[batch.level].size
    cdef intp[2] starts
    if not may_add_too_many(job, batch):
        return False
    cdef intp capacity = job.most_turned_taps or table_capacity(&job.geometry, 1, longest_axis(job))
    cdef intp spare = job.most_turned_taps or size[SHEETS] + size[ROWS] + size[COLUMNS]
    cdef intp cells = size[SHEETS] * size[ROWS] * size[COLUMNS]
    cdef intp needed = (capacity + 1) * sizeof(Tap) + spare * sizeof(double) + cells * sizeof(uint16_t)
    cdef Table table = Table(<Tap*>PyMem_RawCalloc(needed, 1), &starts[0], 0, 0, capacity)
    if table.taps == NULL:
        raise MemoryError(f"cannot allocate {needed} bytes of scratch memory")
    cdef double* scratch = <double*>(table.taps + capacity + 1)
    cdef bint crowded = (
        turned_add_too_many(job, batch, &table, scratch, <uint16_t*>(scratch + spare)) if job.most_turned_taps
        else adds_too_many(job, batch, &table, <int*>scratch, <uint16_t*>(scratch + spare))
    )
    PyMem_RawFree(table.taps)
    return crowded


cdef dict KINDS = {
    "align": ALIGN, "pool": POOL, "rfcn": RFCN_POOL, "torchvision": TORCHVISION_PS_POOL, "deformable": DEFORMABLE,
    "bilinear": BILINEAR, "nearest": NEAREST, "bilinear_v2": BILINEAR_V2, "rotated": ROTATED, "precise": PRECISE,
}
cdef dict REDUCERS = {"avg": MEAN, "cell": LARGEST_CELL, "max": LARGEST_SAMPLE, "onnx_max": LARGEST_CORNER}
cdef dict DIRECTIONS = {"forward": FORWARD, "backward": BACKWARD, "slopes": SLOPES}


cdef int read_sizes(intp* sizes, given, intp absent) except -1:
    cdef int axis, missing = AXES - len(given)
    for axis in range(AXES):
        sizes[axis] = absent if axis < missing else given[axis - missing]
    return 0


cdef int read_job(Job* job, settings, bint single, boxes) except -1:
    memset(job, 0, sizeof(Job))
    job.geometry = Geometry(
        KINDS[settings.kind], REDUCERS[settings.reducer], single, settings.aligned, settings.end_inclusive,
        settings.rounds_down, settings.clockwise, settings.far_corner, settings.samples, settings.offset_scale,
    )
    job.rank, job.empty, job.boxes = len(settings.bins), <lane_t><double>settings.empty, <double*>view(boxes).data
    job.box_count, job.box_size = boxes.shape
    read_sizes(job.bins, settings.bins, 1)
    return read_sizes(job.groups, settings.groups, 1)


cdef int read_level(Job* job, Level* level, sizes, scales, crop) except -1:
    """Read the spatial sizes of a map, and the (start, size of the whole) if it is a crop."""
    cdef int axis
    read_sizes(level.size, sizes, 1)
    read_sizes(level.crop_start, crop[0] if crop else (), 0)
    read_sizes(level.map_size, crop[1] if crop else sizes, 1)
    for axis in range(AXES):
        level.scale[axis] = 1 if axis < AXES - job.rank else scales[axis - AXES + job.rank]
        # Only the cells of a crop are read, but a box may list those of the whole map.
        job.longest[axis] = max(job.longest[axis], level.map_size[axis])
    return 0


cdef Grid read_grid(object array) except *:
    """Describe an (N, C, ...) view with any strides, or None."""
    cdef Grid grid = Grid(view(array), 0, 0, 0, 0, 0, 0)
    cdef intp[AXES] steps
    cdef intp size = grid.array.itemsize
    if array is not None:
        strides = array.strides
        read_sizes(steps, strides[2:], 0)
        grid.image, grid.channel = <intp>strides[0] // size, <intp>strides[1] // size
        grid.sheet, grid.row, grid.column = steps[SHEETS] // size, steps[ROWS] // size, steps[COLUMNS] // size
        # The stride of an axis of length 1 is arbitrary, and kernels rely on rows that follow each other.
        if array.shape[array.ndim - 1] == 1:
            grid.column = grid.row
    return grid


cdef void sort_boxes(Job* job, const int64_t* box_levels, intp images, intp maps, intp* ends, intp* order) noexcept:
    """Sort the boxes by map, keeping their order and leaving out padding; `ends` starts as zeros."""
    cdef intp box, map, sweep
    for sweep in range(2):
        for box in range(job.box_count):
            if job.boxes[job.box_size * box] >= 0:
                map = (box_levels[box] * images if box_levels else 0) + <intp>job.boxes[job.box_size * box]
                if sweep:
                    order[ends[map]] = box
                ends[map + 1 - sweep] += 1
        for map in range(0 if sweep else maps):
            ends[map + 1] += ends[map]


def cells_reached(settings, bint single, scales, sizes, boxes, cells):
    """Fill int64 (box, axis, first or end) with the cells that each box reads, or zeros if it reads none."""
    cdef Job job
    cdef Level level
    cdef int64_t* found = <int64_t*>view(cells).data
    cdef intp[2] starts
    cdef intp box, bin, tap, first, end
    cdef int axis
    cdef Side side
    read_job(&job, settings, single, boxes)
    read_level(&job, &level, sizes, scales, None)
    cdef Table table = Table(NULL, &starts[0], 0, 0, table_capacity(&job.geometry, 1, longest_axis(&job)))
    memory = bytearray(table.capacity * sizeof(Tap))
    table.taps = <Tap*><char*>memory
    for box in range(job.box_count):
        for axis in range(AXES - job.rank, AXES):
            side = side_of(&job, &level, box, axis, False)
            first, end = side.length, 0
            for bin in range(side.bins):
                clear(&table)
                list_bins(&table, &job.geometry, &side, bin, bin + 1, 0)
                for tap in range(table.count):
                    first, end = min(first, table.taps[tap].cell), max(end, table.taps[tap].cell + 1)
            found[0], found[1] = min(first, end), end
            found += 2


def pool(
    str direction, settings, bint single, list maps, boxes, box_levels, offsets, pooled, indices, new_slopes=None,
    bint interruptible=True, ready=None,
):
    """Run one direction of an operator. Return the slopes, or else a word for what went wrong, if anything did.

    `ready()` is called just before the first write. It trusts its caller. `maps` holds (x, zeroed gradient, scales,
    crop) for each level; arrays are aligned (N, C, ...) views or None. `boxes` and `offsets` are dense float64.
    `new_slopes(blocks)` allocates zeros.
    """
    cdef Job job
    cdef Worker measured
    cdef Level* level
    cdef Turned turned
    cdef intp number, images = 0
    read_job(&job, settings, single, boxes)
    job.direction, job.offsets = DIRECTIONS[direction], <double*>view(offsets).data
    job.classes = 1 if offsets is None else offsets.shape[1] // 2
    job.class_channels = pooled.shape[1] // job.classes
    job.pooled, job.indices = read_grid(pooled), read_grid(indices)
    job.reads_x = maps[0][0] is not None

    level_memory = bytearray(len(maps) * sizeof(Level))
    cdef Level* levels = <Level*><char*>level_memory
    for number, (x, gradient, scales, crop) in enumerate(maps):
        level, shape = &levels[number], (x if job.reads_x else gradient).shape
        level.x, level.gradient, images = read_grid(x), read_grid(gradient), shape[0]
        read_level(&job, level, shape[2:], scales, crop)
    for number in range(job.box_count if job.geometry.kind == ROTATED else 0):
        turned = turned_box(&job, levels, number)
        job.most_turned_taps = max(job.most_turned_taps, most_turned_taps(&turned))

    cdef intp map_count = len(maps) * images
    memory = bytearray((map_count + 1 + job.box_count) * sizeof(intp) + job.box_count * sizeof(Batch))
    cdef intp* ends = <intp*><char*>memory
    cdef intp* order = ends + map_count + 1
    cdef Batch* batches = <Batch*>(order + job.box_count)
    cdef Batch whole
    cdef double work = 0
    cdef intp threads = threads_for(<double>job.pooled.array.size)
    job.levels, job.order, job.batches = levels, order, batches
    sort_boxes(&job, <int64_t*>view(box_levels).data, images, map_count, ends, order)
    for number in range(map_count):
        whole.level, whole.image, whole.first = number // images, number % images, ends[number - 1] if number else 0
        whole.count = ends[number] - whole.first
        if IS_FLOAT32 and job.direction == BACKWARD and crowds_a_cell(&job, &whole):
            return "crowded"
        if whole.count:
            work += add_batches(&job, batches, whole, threads) * (2 + job.class_channels * job.classes / 4.0)
    choose_blocks(&job, threads)
    log = journal()
    if log is not None:
        way, why = "in place", "the channels already fill vectors, or the boxes read too little to pay for a copy"
        if job.packed_cells:
            way, why = "packed", "the boxes read enough of a map to pay for a copy with its channels in the lanes"
        log.note(VARIANT.decode(), way, why, batches=job.batch_count, block_channels=job.block_channels)
    if job.direction == SLOPES:
        slopes = new_slopes(job.blocks)
        job.slopes = <double*>view(slopes).data
    cdef bint overflowed = run(
        run_tasks, &job, job.batch_count * job.classes * job.blocks * job.bands,
        work + job.pooled.array.size / 2.0, lay_out(&measured, &job, NULL), interruptible, ready,
    )
    return slopes if job.direction == SLOPES else "bad index" if job.bad_index else "overflow" if overflowed else None
