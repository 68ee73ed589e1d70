"""Region pooling: every operator on boxes, forward and backward, on one table builder, gather and scatter."""

from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from libc.stdint cimport int64_t, uint16_t
from libc.string cimport memset

from pooling._runtime cimport is_interrupted, journal, run, threads_for, view
from region.batches cimport add_batches, choose_blocks
from region.crowding cimport adds_too_many, may_add_too_many
from region.job cimport BACKWARD, FORWARD, SLOPES, Batch, Job, Level
from region.pixels cimport Grid
from region.tables cimport (
    ALIGN, BILINEAR, BILINEAR_V2, DEFORMABLE, LARGEST_CELL, LARGEST_CORNER, LARGEST_SAMPLE, MEAN, NEAREST, POOL,
    RFCN_POOL, TORCHVISION_PS_POOL, Geometry, Side, Table, Tap, bounded, clear, list_bins, table_capacity,
)
from region.tasks cimport Worker, lay_out, run_tasks
from runtime.arrays cimport intp
from runtime.tasks cimport connect_interrupts
from simd.vector cimport IS_FLOAT32, VARIANT, lane_t

connect_interrupts(is_interrupted)


cdef bint crowds_a_cell(const Job* job, const Batch* batch) except -1:
    """Tell whether the boxes of one map send more than MOST_TERMS gradients to a cell, were no bin moved by offsets."""
    cdef const Level* level = &job.levels[batch.level]
    cdef intp[2] starts
    if not may_add_too_many(job, batch):
        return False
    cdef Table table = Table(NULL, &starts[0], 0, 0, table_capacity(&job.geometry, 1, job.longest))
    cdef intp sides = level.height + level.width
    cdef intp size = table.capacity * sizeof(Tap) + sides * sizeof(int) + level.height * level.width * sizeof(uint16_t)
    table.taps = <Tap*>PyMem_RawCalloc(size, 1)
    if table.taps == NULL:
        raise MemoryError(f"cannot allocate {size} bytes of scratch memory")
    cdef int* counts = <int*>(table.taps + table.capacity)
    cdef bint crowded = adds_too_many(job, batch, &table, counts, <uint16_t*>(counts + sides))
    PyMem_RawFree(table.taps)
    return crowded


cdef dict KINDS = {
    "align": ALIGN, "pool": POOL, "rfcn": RFCN_POOL, "torchvision": TORCHVISION_PS_POOL, "deformable": DEFORMABLE,
    "bilinear": BILINEAR, "nearest": NEAREST, "bilinear_v2": BILINEAR_V2,
}
cdef dict REDUCERS = {"avg": MEAN, "cell": LARGEST_CELL, "max": LARGEST_SAMPLE, "onnx_max": LARGEST_CORNER}
cdef dict DIRECTIONS = {"forward": FORWARD, "backward": BACKWARD, "slopes": SLOPES}


cdef Geometry read_geometry(settings, bint single) except *:
    return Geometry(
        KINDS[settings.kind], REDUCERS[settings.reducer], single, settings.aligned, settings.end_inclusive,
        settings.rounds_down, settings.samples, settings.offset_scale,
    )


cdef Grid read_grid(object array) except *:
    """Describe an (N, C, H, W) view with any strides, or None."""
    cdef Grid grid = Grid(view(array), 0, 0, 0, 0, 0)
    if array is not None:
        grid.image, grid.channel, grid.row, grid.column = array.strides
        grid.image, grid.channel = grid.image // grid.array.itemsize, grid.channel // grid.array.itemsize
        grid.row, grid.column = grid.row // grid.array.itemsize, grid.column // grid.array.itemsize
        # The stride of an axis of length 1 is arbitrary, and kernels rely on rows that follow each other.
        if array.shape[3] == 1:
            grid.column = grid.row
    return grid


cdef void sort_boxes(Job* job, const int64_t* box_levels, intp images, intp maps, intp* ends, intp* order) noexcept:
    """Sort the boxes by map, keeping their order and leaving out padding; `ends` starts as zeros."""
    cdef intp box, map, sweep
    for sweep in range(2):
        for box in range(job.box_count):
            if job.boxes[5 * box] >= 0:
                map = (box_levels[box] * images if box_levels else 0) + <intp>job.boxes[5 * box]
                if sweep:
                    order[ends[map]] = box
                ends[map + 1 - sweep] += 1
        for map in range(0 if sweep else maps):
            ends[map + 1] += ends[map]


def cells_reached(settings, bint single, double scale, height, width, boxes, cells):
    """Fill int64 rows of (top, bottom, left, right) with the cells that each box reads, or zeros if it reads none."""
    cdef Geometry geometry = read_geometry(settings, single)
    cdef const double* corners = <double*>view(boxes).data
    cdef int64_t* found = <int64_t*>view(cells).data
    cdef intp[2] starts
    cdef intp box, bin, tap, first, end
    cdef int axis
    cdef Side side
    cdef Table table = Table(NULL, &starts[0], 0, 0, table_capacity(&geometry, 1, max(height, width)))
    memory = bytearray(table.capacity * sizeof(Tap))
    table.taps = <Tap*><char*>memory
    for box in range(len(boxes)):
        for axis in range(2):
            side = Side(
                bounded(corners[5 * box + 2 - axis]), bounded(corners[5 * box + 4 - axis]), scale,
                width if axis else height, settings.bins[axis], False,
            )
            first, end = side.length, 0
            for bin in range(side.bins):
                clear(&table)
                list_bins(&table, &geometry, &side, bin, bin + 1, 0)
                for tap in range(table.count):
                    first, end = min(first, table.taps[tap].cell), max(end, table.taps[tap].cell + 1)
            found[4 * box + 2 * axis], found[4 * box + 2 * axis + 1] = min(first, end), end


def pool(
    str direction, settings, bint single, list maps, boxes, box_levels, offsets, pooled, indices, new_slopes=None,
    bint interruptible=True, ready=None,
):
    """Run one direction of an operator. Return the slopes, or else a word for what went wrong, if anything did.

    `ready()` is called just before the first write. It trusts its caller. `maps` holds (x, zeroed gradient, scale,
    crop) for each level; arrays are aligned (N, C, H, W) views or None. `boxes` and `offsets` are dense float64.
    `new_slopes(blocks)` allocates zeros.
    """
    cdef Job job
    cdef Worker measured
    cdef Level* level
    cdef intp number, images = 0
    memset(&job, 0, sizeof(Job))
    job.geometry = read_geometry(settings, single)
    job.direction, job.empty = DIRECTIONS[direction], <lane_t><double>settings.empty
    job.groups[0], job.groups[1] = settings.groups
    job.box_count, job.class_channels, job.bins[0], job.bins[1] = pooled.shape
    job.classes = 1 if offsets is None else offsets.shape[1] // 2
    job.class_channels //= job.classes
    job.boxes, job.offsets = <double*>view(boxes).data, <double*>view(offsets).data
    job.pooled, job.indices = read_grid(pooled), read_grid(indices)
    job.reads_x = maps[0][0] is not None

    level_memory = bytearray(len(maps) * sizeof(Level))
    cdef Level* levels = <Level*><char*>level_memory
    for number, (x, gradient, scale, crop) in enumerate(maps):
        level = &levels[number]
        level.x, level.gradient, level.scale = read_grid(x), read_grid(gradient), scale
        images, _, level.height, level.width = (x if job.reads_x else gradient).shape
        level.crop_start[0], level.crop_start[1], level.map_size[0], level.map_size[1] = (
            crop or (0, 0, level.height, level.width)
        )
        # Only the cells of a crop are read, but a box may list those of the whole map.
        job.longest = max(job.longest, level.map_size[0], level.map_size[1])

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
        run_tasks, &job, job.batch_count * job.classes * job.blocks * job.groups[0] * job.groups[1],
        work + job.pooled.array.size / 2.0, lay_out(&measured, &job, NULL), interruptible, ready,
    )
    return slopes if job.direction == SLOPES else "bad index" if job.bad_index else "overflow" if overflowed else None
