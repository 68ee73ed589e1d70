"""Window pooling: every sliding, adaptive and global operator, forward and backward, on one traversal.

The included files build on each other in this order. docs/design.md follows a call through them.
"""

from libc.string cimport memcmp, memmove

include "convert.pxi"
include "power.pxi"
include "window/axis.pxi"
include "window/rules.pxi"
include "window/fold.pxi"
include "window/reduce.pxi"
include "window/kernels.pxi"
include "window/job.pxi"
include "window/passes.pxi"
include "window/overlap.pxi"
include "window/segments.pxi"
include "window/columns.pxi"
include "window/transfer.pxi"
include "window/careful.pxi"
include "window/stage.pxi"
include "window/finish.pxi"
include "window/tiles.pxi"
include "window/tiling.pxi"
include "window/schedule.pxi"
include "window/scatter.pxi"
include "window/gather.pxi"

cdef dict RULES = {
    "max": MAX, "min": MIN, "sum": SUM, "argmax": ARGMAX, "argmin": ARGMIN, "moments": MOMENTS, "sample": SAMPLE,
}
cdef dict FORMULAS = {"plain": PLAIN, "lp": LP, "weighted": WEIGHTED, "wide_mean": WIDE_MEAN}
cdef dict CARES = {"few windows": FEW_WINDOWS, "rescaled": RESCALED, "every window": EVERY_WINDOW}


cdef Holes read_holes(given) except *:
    """Read a `pooling._core.validity.Holes`."""
    cdef Holes holes
    cdef Array values = view(given.values)
    memset(&holes, 0, sizeof(Holes))
    holes.filled, holes.refused, holes.avoided = values.size > 0, values.size == 0, values.size > 1
    if holes.filled:
        holes.value = read_one(&values, 0)
    if holes.avoided:
        holes.below, holes.nodata, holes.above = read_one(&values, 1), read_one(&values, 2), read_one(&values, 3)
        if LANE_IS_FLOAT:
            holes.low, holes.high = <lane_t><double>given.low, <lane_t><double>given.high
    return holes


cdef Axis read_axis(tuple given):
    cdef Axis axis
    axis.sources, axis.targets, axis.kernel, axis.stride, axis.dilation, axis.before, axis.after = given
    axis.kind = SLIDING if axis.kernel else ADAPTIVE
    return axis


cdef double shared_divisor(const Job* job) noexcept:
    """Return the divisor of an average if all windows have the same one, or else 0."""
    cdef const Axis* axis
    cdef double divisor = 1
    cdef intp first
    cdef int dim
    for dim in range(DEPTH, CHANNEL):
        axis = &job.windows[dim]
        first = counted_cells(axis, 0, job.counts_padding)
        if axis.targets > 1 and not (
            axis.kind == SLIDING and first == axis.kernel == counted_cells(axis, axis.targets - 1, job.counts_padding)
        ):
            return 0
        divisor *= max(first, 1)
    return divisor


cdef int read_mask_layout(Mask* mask, object array, uint64_t bits) except -1:
    cdef Array elements = view(array)
    cdef intp size, stride
    mask.data, mask.itemsize, mask.bits, mask.dims = elements.data, elements.itemsize, bits, 1
    mask.size[0], mask.stride[0] = 1, 0
    for size, stride in zip(reversed(array.shape), reversed(array.strides)):
        if mask.size[mask.dims - 1] == 1:
            mask.size[mask.dims - 1], mask.stride[mask.dims - 1] = size, stride
        elif size == 1 or stride == mask.size[mask.dims - 1] * mask.stride[mask.dims - 1]:
            mask.size[mask.dims - 1] *= size
        else:
            mask.size[mask.dims], mask.stride[mask.dims] = size, stride
            mask.dims += 1
    return 0


cdef bint drop_channels(Mask* mask, intp channels) noexcept:
    """Make a mask that all channels share count pixels, and tell whether it is one."""
    if mask.stride[0] or mask.size[0] != channels or mask.dims == 1:
        return False
    mask.dims -= 1
    memmove(mask.size, &mask.size[1], mask.dims * sizeof(intp))
    memmove(mask.stride, &mask.stride[1], mask.dims * sizeof(intp))
    return True


cdef class Engine:
    """An immutable schedule for one operator on one shape and pair of types.

    It trusts its caller: arrays are non-empty, dense, aligned and of the shapes and types it was made for.
    `axes` holds (sources, targets, kernel, stride, dilation, before, after) for D, H and W; kernel 0 adapts.
    """

    cdef Job job
    cdef Schedule skipping      # serves masks that all channels share, if `skips` is set
    cdef bytearray table        # holds the segments

    def __init__(
        self, intp outer, axes, intp channels, source, target, str rule, str formula="plain", bint backward=False,
        bint masked=False, bint counts=False, bint averages=False, bint counts_padding=False, double divisor=0,
        double p=1, draw_strides=(0, 0), str care="few windows",
    ):
        cdef Job* job = &self.job
        cdef int dim
        job.windows[OUTER], job.windows[CHANNEL] = unpooled(outer), unpooled(channels)
        for dim in range(DEPTH, CHANNEL):
            job.windows[dim] = read_axis(tuple(axes[dim - DEPTH]))
        for dim in range(DIMS - 1, -1, -1):
            job.axes[dim] = transposed(&job.windows[dim]) if backward else job.windows[dim]
            job.source_stride[dim] = job.source_stride[dim + 1] * job.axes[dim + 1].sources if dim < CHANNEL else 1
            job.target_stride[dim] = job.target_stride[dim + 1] * job.axes[dim + 1].targets if dim < CHANNEL else 1
        job.rule, job.formula, job.backward, job.p = RULES[rule], FORMULAS[formula], backward, p
        job.masked, job.counts, job.averages, job.counts_padding = masked, counts, averages, counts_padding
        job.care = CARES[care]
        job.planes = 1 + counts + (has_second(job.rule) or job.formula == WEIGHTED or job.formula == WIDE_MEAN)
        job.flips_sign_bit = not LANE_IS_FLOAT and type_of(source) == UINT64 and job.rule != SUM
        job.divisor = divisor or (shared_divisor(job) if averages and not masked else 0)
        job.draw_strides[0], job.draw_strides[1] = draw_strides
        if masked and can_skip(job, type_of(source)):
            job.schedule.skips = True
            make_schedule(job, type_of(source), type_of(target))
            self.skipping = job.schedule
            memset(&job.schedule, 0, sizeof(Schedule))
        make_schedule(job, type_of(source), type_of(target))
        if job.schedule.tabled:
            self.table = tabulate_segments(job)

    @property
    def schedule(self):
        """The passes and tiles that were chosen, for tests and tuning."""
        return self.job.schedule

    @property
    def work(self):
        """The vector operations that a call takes, roughly."""
        return self.job.schedule.work

    @property
    def can_redo_forward(self):
        """Whether each tile of a backward pass holds enough whole windows to pool them again by itself."""
        return self.job.schedule.levels == 1 and all([
            self.job.windows[dim].kind == SLIDING and self.job.windows[dim].stride <= MOST_PHASES for dim in range(DIMS)
        ])

    cdef int prepare(self, Job* job, Mask* layout, source, mask, nodata) except -1:
        job[0] = self.job
        job.source = view(source)
        cdef Array scalar = view(nodata)
        if mask is not None:
            read_mask_layout(layout, mask[0], mask[1])
            job.mask = layout
        if nodata is not None and LANE_IS_FLOAT and (scalar.type == INT64 or scalar.type == UINT64):
            job.exact_nodata = <const uint64_t*>scalar.data
        elif nodata is not None:
            job.has_nodata, job.nodata = True, read_one(&scalar, 0)
        return 0

    def pool(
        self, source, target, indices=None, mask=None, nodata=None, totals=None, x=None, pooled=None,
        uint64_t seed=0, draws=None, Engine forward=None, holes=None, bint interruptible=True, double unit=1,
        bint restores_unit=True,
    ):
        """Fill `target` and return a status. `mask` is (array shaped like x in memory order, its value bits)."""
        cdef Job job, forward_job
        cdef Mask layout
        self.prepare(&job, &layout, source, mask, nodata)
        job.target, job.indices, job.totals = view(target), view(indices), view(totals)
        job.x, job.pooled, job.seed, job.draws = view(x), view(pooled), seed, view(draws)
        job.unit, job.restores_unit = unit, restores_unit
        if holes is not None:
            job.holes = read_holes(holes)
        if forward is not None:
            forward.prepare(&forward_job, &layout, x, mask, nodata)
            job.forward, forward_job.unit = &forward_job, unit
            job.schedule.scratch_bytes += forward_job.schedule.scratch_bytes
            job.schedule.work += forward_job.schedule.work
        if self.skipping.skips and source is not None and nodata is None and drop_channels(
            &layout, job.axes[CHANNEL].sources
        ):
            job.schedule = self.skipping
        cdef intp tiles = job.schedule.tiles, slices = job.schedule.slices, scratch = job.schedule.scratch_bytes
        cdef bint overflowed
        if slices == 1:
            overflowed = run(pool_tiles, &job, tiles, job.schedule.work, scratch, interruptible)
        else:
            partials = bytearray(tiles * slices * level_size(&job) * sizeof(lane_t))
            job.partials = <lane_t*><char*>partials
            overflowed = run(pool_slices, &job, tiles * slices, job.schedule.work, scratch)
            overflowed |= run(merge_slices, &job, tiles, 0, scratch, False)
        # Asking the processor whether any sum overflowed costs nothing for each window.
        if job.status == OK and (job.unresolved or (overflowed and job.rule == SUM and job.formula == PLAIN)):
            return UNRESOLVED
        return job.status

    def scatter(
        self, values, target, indices, x=None, mask=None, nodata=None, bint overwrites=False, bint interruptible=True
    ):
        """Send one value per window to its index in `target`; without `indices`, to the window's winner in `x`."""
        cdef Job job
        cdef Mask layout
        cdef Scatter scatter
        self.prepare(&job, &layout, x, mask, nodata)
        scatter.job, scatter.values, scatter.indices, scatter.target = &job, view(values), view(indices), view(target)
        scatter.anywhere = scatter.overwrites = overwrites
        scatter.status = OK
        run_scatter(&scatter, interruptible)
        if scatter.status == BAD_INDEX and scatter.bands > 1 and not scatter.anywhere:
            # Perhaps the index is only outside its own window, so let every band see every index.
            scatter.anywhere, scatter.status = True, OK
            run_scatter(&scatter, interruptible)
        return scatter.status

    def gather(self, values, target, indices):
        """Give each window the value at its index, or 0 where a later window has the same index."""
        cdef Scatter scatter
        scatter.job, scatter.values, scatter.indices, scatter.target = (
            &self.job, view(values), view(indices), view(target)
        )
        scatter.status = OK
        run(
            gather_planes, &scatter, self.job.axes[OUTER].sources, 4.0 * scatter.target.size,
            self.job.source_stride[OUTER]
        )
        return scatter.status
