"""The Python face of the window kernels: every sliding, adaptive and global operator that merges, both ways.

docs/design.md follows a call from here through the other folders.
"""

from libc.stdint cimport uint64_t
from libc.string cimport memmove, memset

from fold.job cimport Job, Worker
from fold.reducer cimport can_read_valid_pixels, finish_slices, plan_job, pool_slices, pool_tiles, start_worker
from fold.reduction cimport EVERY_WINDOW, FEW_WINDOWS, LP, PLAIN, RESCALED, WEIGHTED, WIDE_MEAN, Reduction
from fold.rules cimport ARGMAX, ARGMIN, MAX, MIN, MOMENTS, SAMPLE, SUM, has_second
from fold.segments cimport table_bytes, tabulate_segments
from plan.axis cimport CHANNEL, DEPTH, DIMS, OUTER, SLIDING, transposed
from plan.geometry cimport dense_strides, read_axes, shared_divisor
from plan.runs cimport MOST_PHASES
from plan.schedule cimport COLUMNS, DOUBLING, GROUPS, MARGINS, SEGMENTS, STUFFING, TAPS, VALID_PIXELS, Plan
from pooling._runtime cimport is_interrupted, journal, run, threads_for, type_of, view
from runtime.arrays cimport BAD_INDEX, INT64, OK, UINT64, UNRESOLVED, Array, intp
from runtime.tasks cimport connect_interrupts
from scatter.bands cimport cut_into_bands, scatter_bands, scatter_scratch, scatter_work
from scatter.gather cimport gather_planes
from scatter.values cimport Scatter
from simd.convert cimport read_one
from simd.vector cimport LANE_IS_FLOAT, VARIANT, lane_t
from tile.cells cimport Cells, Mask
from tile.results cimport Holes

connect_interrupts(is_interrupted)
cdef dict RULES = {
    "max": MAX, "min": MIN, "sum": SUM, "argmax": ARGMAX, "argmin": ARGMIN, "moments": MOMENTS, "sample": SAMPLE,
}
cdef dict FORMULAS = {"plain": PLAIN, "lp": LP, "weighted": WEIGHTED, "wide_mean": WIDE_MEAN}
cdef dict CARES = {"few windows": FEW_WINDOWS, "rescaled": RESCALED, "every window": EVERY_WINDOW}
cdef dict WAYS = {
    TAPS: "taps", MARGINS: "margins", STUFFING: "stuffing", DOUBLING: "doubling", SEGMENTS: "segments",
    COLUMNS: "columns", GROUPS: "groups", VALID_PIXELS: "valid pixels",
}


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


cdef int attach(Cells* cells, Mask* layout, array, mask, nodata) except -1:
    """Point `cells` at an array, and at what makes some of its cells invalid."""
    cdef Array scalar = view(nodata)
    cells.array = view(array)
    if mask is not None:
        read_mask_layout(layout, mask[0], mask[1])
        cells.mask = layout
    if nodata is not None and LANE_IS_FLOAT and (scalar.type == INT64 or scalar.type == UINT64):
        cells.exact_nodata = <const uint64_t*>scalar.data
    elif nodata is not None:
        cells.has_nodata, cells.nodata = True, read_one(&scalar, 0)
    return 0


cdef int note_fold(log, const Plan* plan) except -1:
    passes = [
        "".join(["DHW"[dim - DEPTH] for dim in range(DEPTH, CHANNEL) if plan.passes.dims[number] >> dim & 1])
        + " by scans" * (plan.passes.dims[number] & plan.passes.scanned_dims != 0)
        for number in range(plan.passes.count)
    ]
    tile = tuple([plan.tiling.tile[dim] for dim in range(DIMS)])
    log.note(
        VARIANT.decode(), WAYS[plan.passes.way], plan.why.decode(), passes=passes, stages=plan.passes.stages,
        finishes=plan.passes.finishes, tile=tile, tiles=plan.tiling.tiles, levels=plan.tiling.levels,
        slices=plan.tiling.slices,
    )
    return 0


cdef int run_scatter(Scatter* scatter, bint interruptible) except -1:
    cdef double work = scatter_work(scatter)
    cdef intp tasks = cut_into_bands(scatter, threads_for(work))
    log = journal()
    if log is not None:
        why = "the winners are found tile by tile" if scatter.indices.data == NULL else "the indices are given"
        log.note(VARIANT.decode(), "scatter", why, bands=scatter.bands)
    return run(scatter_bands, scatter, tasks, work, scatter_scratch(scatter), interruptible)


cdef class Engine:
    """An immutable plan for one operator on one shape and pair of types.

    It trusts its caller: arrays are non-empty, dense, aligned and of the shapes and types it was made for.
    `axes` holds (sources, targets, kernel, stride, dilation, before, after) for D, H and W; kernel 0 adapts.
    """

    cdef Job job
    cdef Plan skipping          # If its way is VALID_PIXELS, this plan serves masks that all channels share.
    cdef bytearray table        # This holds the segments.

    def __init__(
        self, intp outer, axes, intp channels, source, target, str rule, str formula="plain", bint backward=False,
        bint masked=False, bint counts=False, bint averages=False, bint counts_padding=False, double divisor=0,
        double p=1, draw_strides=(0, 0), str care="few windows",
    ):
        cdef Job* job = &self.job
        cdef Reduction* reduction = &job.reduction
        cdef Job other
        cdef int dim
        read_axes(job.windows, outer, axes, channels)
        for dim in range(DIMS):
            job.plan.axes[dim] = transposed(&job.windows[dim]) if backward else job.windows[dim]
        dense_strides(job.plan.axes, job.source.stride, job.target.stride)
        dense_strides(job.windows, job.x.stride, job.pooled.stride)
        reduction.rule, reduction.formula, reduction.care = RULES[rule], FORMULAS[formula], CARES[care]
        reduction.backward, reduction.masked, reduction.counts, reduction.p = backward, masked, counts, p
        reduction.averages, reduction.counts_padding = averages, counts_padding
        reduction.planes = 1 + counts + (has_second(reduction.rule) or reduction.formula in (WEIGHTED, WIDE_MEAN))
        reduction.flips_sign_bit = not LANE_IS_FLOAT and type_of(source) == UINT64 and reduction.rule != SUM
        reduction.divisor = divisor or (shared_divisor(job.windows, counts_padding) if averages and not masked else 0)
        job.draws.channels, job.draws.cells = channels, job.pooled.stride[OUTER] // channels
        job.draws.strides[0], job.draws.strides[1] = draw_strides
        other = job[0]
        plan_job(job, type_of(source), type_of(target), False)
        if can_read_valid_pixels(job, type_of(source)):
            plan_job(&other, type_of(source), type_of(target), True)
            self.skipping = other.plan
        if job.plan.passes.way == SEGMENTS:
            self.table = bytearray(table_bytes(&job.plan))
            tabulate_segments(&job.plan, &job.segments, self.table)

    @property
    def work(self):
        """The vector operations that a call takes, roughly."""
        return self.job.plan.work

    @property
    def can_redo_forward(self):
        """Whether each tile of a backward pass holds enough whole windows to pool them again by itself."""
        return self.job.plan.tiling.levels == 1 and all([
            self.job.windows[dim].kind == SLIDING and self.job.windows[dim].stride <= MOST_PHASES for dim in range(DIMS)
        ])

    def pool(
        self, source, target, indices=None, mask=None, nodata=None, totals=None, x=None, pooled=None,
        uint64_t seed=0, draws=None, Engine forward=None, holes=None, bint interruptible=True, double unit=1,
        bint restores_unit=True,
    ):
        """Fill `target` and return a status. `mask` is (array shaped like x in memory order, its value bits)."""
        cdef Job forward_job, job = self.job
        cdef Mask layout
        cdef Worker measured
        cdef intp scratch = 0
        job.target.values, job.target.indices = view(target), view(indices)
        job.draws.seed, job.draws.recorded = seed, view(draws)
        job.reduction.unit, job.reduction.restores_unit = unit, restores_unit
        if job.reduction.backward:
            attach(&job.x, &layout, x, mask, nodata)
            job.source.array, job.pooled.values, job.pooled.totals = view(source), view(pooled), view(totals)
        else:
            attach(&job.source, &layout, source, mask, nodata)
            job.target.totals = view(totals)
        if holes is not None:
            job.target.holes = read_holes(holes)
        if forward is not None:
            forward_job, job.forward = forward.job, &forward_job
            forward_job.source, forward_job.reduction.unit = job.x, unit
            scratch = start_worker(&measured, &forward_job, NULL)
            job.plan.work += forward_job.plan.work
        if self.skipping.passes.way == VALID_PIXELS and source is not None and nodata is None and drop_channels(
            &layout, job.plan.axes[CHANNEL].sources
        ):
            job.plan = self.skipping
        scratch += start_worker(&measured, &job, NULL)
        log = journal()
        if log is not None:
            note_fold(log, &job.plan)
        cdef intp tiles = job.plan.tiling.tiles, slices = job.plan.tiling.slices
        cdef bint overflowed
        if slices == 1:
            overflowed = run(pool_tiles, &job, tiles, job.plan.work, scratch, interruptible)
        else:
            partials = bytearray(tiles * slices * measured.walk.level_size * sizeof(lane_t))
            job.partials = <lane_t*><char*>partials
            overflowed = run(pool_slices, &job, tiles * slices, job.plan.work, scratch)
            overflowed |= run(finish_slices, &job, tiles, 0, scratch, False)
        # Asking the processor whether any sum overflowed costs nothing for each window.
        overflowed &= job.reduction.rule == SUM and job.reduction.formula == PLAIN
        return job.outcome.status or (UNRESOLVED if job.outcome.unresolved or overflowed else OK)

    cdef Scatter scatter_of(self, values, target, indices) noexcept:
        cdef Scatter scatter
        scatter.axes, scatter.search, scatter.status = &self.job.windows[0], NULL, OK
        scatter.cell_stride, scatter.window_stride = &self.job.x.stride[0], &self.job.pooled.stride[0]
        scatter.values, scatter.indices, scatter.target = view(values), view(indices), view(target)
        return scatter

    def scatter(
        self, values, target, indices, x=None, mask=None, nodata=None, bint overwrites=False, bint interruptible=True
    ):
        """Send one value per window to its index in `target`; without `indices`, to the window's winner in `x`."""
        cdef Job search
        cdef Mask layout
        cdef Scatter scatter = self.scatter_of(values, target, indices)
        if indices is None:
            search, scatter.search = self.job, &search
            attach(&search.source, &layout, x, mask, nodata)
        scatter.anywhere = scatter.overwrites = overwrites
        run_scatter(&scatter, interruptible)
        if scatter.status == BAD_INDEX and scatter.bands > 1 and not scatter.anywhere:
            # Perhaps the index is only outside its own window, so let every band see every index.
            scatter.anywhere, scatter.status = True, OK
            run_scatter(&scatter, interruptible)
        return scatter.status

    def gather(self, values, target, indices):
        """Give each window the value at its index, or 0 where a later window has the same index."""
        cdef Scatter scatter = self.scatter_of(values, target, indices)
        log = journal()
        if log is not None:
            log.note(VARIANT.decode(), "gather", "the indices are given")
        run(gather_planes, &scatter, scatter.axes[OUTER].sources, 4.0 * scatter.target.size, scatter.cell_stride[OUTER])
        return scatter.status
