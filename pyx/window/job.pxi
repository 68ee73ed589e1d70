# The state of one call: what to compute (Job), in which steps (Schedule), and in whose scratch (Worker).

from libc.math cimport frexp

cdef enum Formula:
    PLAIN       # the rule's own result
    LP          # a sum of powers, and its root
    WEIGHTED    # the second moment over the first
    WIDE_MEAN   # the exact mean of 64-bit integers, from sums of their halves

cdef enum Status:
    OK, NEGATIVE_VALUE, BAD_INDEX, CLASH, EMPTY_WINDOW
    UNRESOLVED  # Some results that are not finite may have a finite true value.

# What a job does about sums that leave the range of their type. pooling/_window/rescue.py tells the whole story.
cdef enum Care:
    FEW_WINDOWS     # It redoes a few windows of each tile one by one, and leaves the others unresolved.
    RESCALED        # It divides the cells by a unit that the caller chose, and checks nothing.
    EVERY_WINDOW    # It redoes all such windows one by one.

# What stands in the result for a window without valid cells.
cdef struct Holes:
    bint filled, refused
    lane_t value
    # Averages from `low` to `high` would round to `nodata`, so they move to the value below or above it.
    bint avoided
    lane_t low, nodata, high, below, above

cdef enum:
    MOST_MASK_DIMS = 64

# A mask as a virtual array shaped like x, its axes merged where they can be, innermost first.
cdef struct Mask:
    const char* data
    intp itemsize
    uint64_t bits       # those that make an element nonzero: all but a float's sign
    int dims
    intp[MOST_MASK_DIMS] size
    intp[MOST_MASK_DIMS] stride

cdef struct Schedule:
    int passes
    int[3] pass_dims        # per pass, a bit for each axis that it folds
    int scanned_dims        # folded by prefix and suffix scans
    int gapped_dims         # along which a backward pass leaves cells that no window holds
    bint overlaps           # some cells lie in many windows
    bint columns            # the last pass folds height and width together, column by column
    bint tabled             # the pass along the width follows the job's segments
    bint margins            # the pass along the width reads rows that are padded with the neutral value
    bint stuffs             # ... and spread out with zeros between their cells
    bint doubles            # ... and builds long windows from shorter ones
    bint skips              # one pass over the valid pixels alone, under a mask that all channels share
    bint stages, finishes   # elementwise work before and after the passes
    intp[DIMS] tile         # targets in a tile
    intp[DIMS] reach        # source cells that one piece of a tile may span
    intp group              # pixels of one long window that are first folded as one wide row, or 0
    int levels              # partial results alive while pieces are merged
    int slices              # tasks that share one tile's windows
    # Scratch, in lanes per plane:
    intp staged_size, work_size, result_size, doubling_size, masks_size
    intp most_taps
    intp tiles, scratch_bytes
    double work

cdef struct Job:
    Axis[DIMS] windows      # the forward geometry
    Axis[DIMS] axes         # the same, or transposed for a backward pass
    intp[DIMS] source_stride
    intp[DIMS] target_stride
    RuleId rule
    Formula formula
    bint backward
    bint masked             # some cells may be invalid
    bint counts             # a last plane counts the valid cells
    int planes              # that the passes carry
    bint flips_sign_bit     # orders uint64 in int64 lanes
    bint averages, counts_padding
    double divisor          # 0 where it varies from window to window
    double p
    bint has_nodata
    lane_t nodata
    const uint64_t* exact_nodata    # given where the lanes cannot tell all 64-bit integers apart
    Holes holes
    Care care
    double unit
    bint restores_unit
    intp[2] draw_strides    # of outer and channel, in the numbering of planes that every layout shares
    Schedule schedule
    Segments segments
    # Set per call:
    Array source, target
    Array indices
    Array totals            # per window, the valid cells or the first moment: forward writes, backward reads
    Array x, pooled         # backward: the forward input and result
    Array draws             # recorded draws that replace the generator's
    uint64_t seed
    const Job* forward      # backward: if given, it makes `pooled` and `totals` anew for each tile
    const Mask* mask
    lane_t* partials        # the results of slices
    Status status
    bint unresolved

cdef struct Worker:
    Job* job
    lane_t* staged
    lane_t* result
    lane_t* table
    lane_t* doubling
    lane_t* masks
    lane_t* work[2]
    intp* offsets
    lane_t* codes
    char* spare
    Worker* forward
    Array pooled, totals    # the job's, or parts of them in scratch
    intp[DIMS] pooled_stride
    Box tabulated
    Scaling scaling

# Part of an array or of scratch. `data` is the first cell of a Box that travels with it.
cdef struct View:
    char* data
    Type type
    intp itemsize
    intp[DIMS] stride
    int planes
    intp plane          # from one plane to the next
    intp available      # elements that may be loaded from `data` on
    intp behind         # ... and before it
    int streams         # as Fold.prefetches
    intp destination    # if not 0, lanes from a result in scratch to its place in the target
    size_t index_origin  # as in Fold
    intp slack          # lanes after each row that may be overwritten

cdef enum:
    # The most planes that elementwise work uses: backward's two sums, x and its mask.
    ELEMENTWISE_PLANES = 4
    OWN_CACHE_BYTES = 1 << 20
    SHARED_CACHE_BYTES = 1 << 24


cdef inline int spare_planes(const Job* job) noexcept nogil:
    """Return how many planes a staged or finished tile has room for."""
    return ELEMENTWISE_PLANES if job.masked or job.formula != PLAIN or job.rule == SAMPLE else job.planes


cdef inline bint needs_totals(const Job* job) noexcept nogil:
    return job.formula == WEIGHTED or (job.masked and job.averages and job.divisor == 0)


cdef inline intp level_size(const Job* job) noexcept nogil:
    return spare_planes(job) * job.schedule.result_size


cdef Scaling scaling_of(const Job* job) noexcept nogil:
    """Return the division by a divisor that all windows share; a power of two is an exact multiplication."""
    cdef int exponent
    if job.divisor == 0 or job.divisor == 1 or job.formula == WIDE_MEAN:
        return unscaled()
    if frexp(job.divisor, &exponent) != 0.5:
        return Scaling(DIVIDE, 0, splat(<lane_t>job.divisor))
    return Scaling(MULTIPLY, exponent - 1, splat(<lane_t>(1 / job.divisor if LANE_IS_FLOAT else job.divisor / 2 - 1)))


cdef intp lay_out(Worker* worker, Job* job, char* scratch) noexcept nogil:
    """Share out scratch and return the bytes used; with NULL, only measure."""
    cdef const Schedule* schedule = &job.schedule
    cdef intp used = 0, lane = sizeof(lane_t)
    cdef intp table = schedule.staged_size if job.backward else schedule.result_size
    cdef intp work = job.planes * schedule.work_size * lane
    cdef bint tabulates = (job.averages and job.divisor == 0) or gives_positions(job.rule)
    worker.job, worker.scaling = job, scaling_of(job)
    worker.offsets = <intp*>carve(scratch, &used, schedule.most_taps * sizeof(intp))
    worker.codes = <lane_t*>carve(scratch, &used, schedule.most_taps * lane)
    worker.work[0] = <lane_t*>carve(scratch, &used, work)
    worker.work[1] = <lane_t*>carve(scratch, &used, work if schedule.passes > 2 or schedule.stuffs else 0)
    worker.doubling = <lane_t*>carve(scratch, &used, 2 * schedule.doubling_size * lane)
    worker.masks = <lane_t*>carve(scratch, &used, schedule.masks_size * lane)
    worker.staged = <lane_t*>carve(scratch, &used, spare_planes(job) * schedule.staged_size * lane)
    worker.result = <lane_t*>carve(scratch, &used, schedule.levels * level_size(job) * lane)
    worker.table = <lane_t*>carve(scratch, &used, 2 * table * lane if tabulates else 0)
    worker.spare = carve(scratch, &used, schedule.most_taps * (VECTOR_BYTES + sizeof(intp)))
    worker.tabulated.size[OUTER] = 0
    worker.pooled, worker.totals = job.pooled, job.totals
    memcpy(worker.pooled_stride, job.source_stride, sizeof(job.source_stride))
    return used


cdef inline intp offset_in(const intp* stride, const intp* position) noexcept nogil:
    cdef intp offset = 0
    cdef int dim
    for dim in range(DIMS):
        offset += position[dim] * stride[dim]
    return offset


cdef inline View array_view(const Array* array, const intp* stride, const Box* box) noexcept nogil:
    cdef View result
    cdef intp start = offset_in(stride, box.start), size = array.size * array.itemsize
    result.data, result.type, result.itemsize = array.data + start * array.itemsize, array.type, array.itemsize
    memcpy(result.stride, stride, sizeof(result.stride))
    result.planes, result.plane, result.available, result.slack = 1, 0, array.size - start, 0
    result.destination = result.index_origin = 0
    result.behind, result.streams = start, (size > OWN_CACHE_BYTES) + (size > SHARED_CACHE_BYTES)
    return result


cdef inline View scratch_view(lane_t* data, const Box* box, intp pitch, int planes, intp plane) noexcept nogil:
    """Return a view whose rows are `pitch` lanes apart, or adjacent if that is 0."""
    cdef View result
    cdef intp row = box.size[WIDTH] * box.size[CHANNEL]
    result.data, result.type, result.itemsize = <char*>data, lane_type(), sizeof(lane_t)
    result.stride[CHANNEL] = 1
    result.stride[WIDTH] = box.size[CHANNEL]
    result.stride[HEIGHT] = max(pitch, row)
    result.stride[DEPTH] = result.stride[HEIGHT] * box.size[HEIGHT]
    result.stride[OUTER] = result.stride[DEPTH] * box.size[DEPTH]
    result.planes, result.plane, result.available = planes, plane, <intp>1 << 40
    result.destination = result.index_origin = 0
    result.behind, result.streams = LANES, False  # the list of taps comes first in scratch
    result.slack = result.stride[HEIGHT] - row
    return result


cdef inline int merge_loops(const Loop* given, Loop* loops, intp* length, bint into_lanes) noexcept nogil:
    """Simplify loops over (outer, D, H, W) around `length` adjacent lanes; `loops` comes innermost first."""
    cdef int dim, count = 0
    cdef Loop loop
    for dim in range(WIDTH, -1, -1):
        loop = given[dim]
        if loop.count == 1:
            continue
        if count == 0 and into_lanes and loop.source_step == length[0] == loop.target_step:
            length[0] *= loop.count
        elif (
            count and loop.source_step == loops[count - 1].count * loops[count - 1].source_step
            and loop.target_step == loops[count - 1].count * loops[count - 1].target_step
        ):
            loops[count - 1].count *= loop.count
        else:
            loops[count] = loop
            count += 1
    for dim in range(count, DIMS):
        loops[dim] = Loop(1, 0, 0)
    return count


cdef int loops_over(
    const Box* box, const intp* source_stride, const intp* target_stride, Loop* loops, intp* length
) noexcept nogil:
    cdef Loop[CHANNEL] given
    cdef int dim
    for dim in range(CHANNEL):
        given[dim] = Loop(box.size[dim], source_stride[dim], target_stride[dim])
    length[0] = box.size[CHANNEL]
    return merge_loops(given, loops, length, True)
