"""The Python face of the window kernels: every sliding, adaptive and global operator that merges, both ways.

docs/design.md follows a call from here through the other folders.
"""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memmove

from engines.operands cimport Layouts, attach_cells, attach_results, read_borders
from fold.job cimport Job, Worker
from fold.reducer cimport (
    FINISHES, READS_VALID_PIXELS, SINGLE_PLANES, STAGES, can_read_valid_pixels, finish_slices, plan_job, pool_slices,
    pool_tiles, start_worker,
)
from fold.reduction cimport (
    COUNT, EVERY_WINDOW, FEW_WINDOWS, LP, PLAIN, RESCALED, VARIANCE, WEIGHTED, WIDE_MEAN, Reduction,
)
from fold.rules cimport ARGMAX, ARGMIN, MAX, MIN, MOMENTS, SAMPLE, SUM, has_second
from fold.segments cimport table_bytes, tabulate_segments
from plan.axis cimport CHANNEL, DEPTH, DIMS, OUTER, SLIDING, UNEVEN, WIDTH, Axis, transposed
from plan.boxes cimport all_targets, count_tiles, volume
from plan.geometry cimport dense_strides, read_axes, shared_divisor
from plan.runs cimport MOST_PHASES
from plan.schedule cimport (
    AREAS, COLUMNS, DOUBLING, EDGES, FILTER, GROUPS, MARGINS, SEGMENTS, STUFFING, TAPS, TURNED, VALID_PIXELS, Plan,
)
from plan.tiling cimport reads_per_cell
from pooling._runtime cimport is_interrupted, journal, run, threads_for, type_of, view, view_strided
from runtime.arrays cimport BAD_INDEX, OK, UINT64, UNRESOLVED, Strides, Type, intp
from runtime.tasks cimport connect_interrupts
from scatter.bands cimport cut_into_bands, scatter_bands, scatter_scratch, scatter_work
from scatter.blocks cimport blocks_scratch, can_fill_blocks, count_block_tiles, fill_blocks
from scatter.gather cimport gather_planes
from scatter.sieve cimport Sieve, sieve_scratch, sieve_tiles
from scatter.taps cimport can_collect, collect_rows, count_stretches
from scatter.values cimport BAND_BYTES, Scatter
from simd.vector cimport LANE_IS_FLOAT, VARIANT, lane_t
from tile.borders cimport Border
from tile.cells cimport Cells, has_weights
from tile.reorder cimport Reorder, count_reordered_blocks, reorder_blocks
from tile.results cimport hold_only

connect_interrupts(is_interrupted)
cdef dict RULES = {
    "max": MAX, "min": MIN, "sum": SUM, "argmax": ARGMAX, "argmin": ARGMIN, "moments": MOMENTS, "sample": SAMPLE,
}
cdef dict FORMULAS = {
    "plain": PLAIN, "lp": LP, "weighted": WEIGHTED, "variance": VARIANCE, "count": COUNT, "wide_mean": WIDE_MEAN,
}
cdef dict CARES = {"few windows": FEW_WINDOWS, "rescaled": RESCALED, "every window": EVERY_WINDOW}
cdef dict WAYS = {
    TAPS: "taps", MARGINS: "margins", STUFFING: "stuffing", DOUBLING: "doubling", SEGMENTS: "segments",
    COLUMNS: "columns", GROUPS: "groups", AREAS: "areas", EDGES: "edges", VALID_PIXELS: "valid pixels",
    TURNED: "turned", FILTER: "filter",
}


cdef bint drop_channels(Strides* mask, intp channels) noexcept:
    """Make a mask that all channels share count pixels, and tell whether it is one."""
    if mask.step[0] or mask.size[0] != channels or mask.dims == 1:
        return False
    mask.dims -= 1
    memmove(mask.size, &mask.size[1], mask.dims * sizeof(intp))
    memmove(mask.step, &mask.step[1], mask.dims * sizeof(intp))
    return True


cdef int note_fold(log, const Plan* plan) except -1:
    passes = [
        "".join(["DHW"[dim - DEPTH] for dim in range(DEPTH, CHANNEL) if plan.passes.dims[number] >> dim & 1])
        + " by scans" * (plan.passes.dims[number] & plan.passes.scanned_dims != 0)
        + " without invalid cells" * (number == 0 and plan.needs.hidden_dim != 0)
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
    log = journal()
    if can_collect(scatter):
        if log is not None:
            log.note(VARIANT.decode(), "collect", "a vector of channels can compare its taps at once")
        return run(collect_rows, scatter, count_stretches(scatter), work / 3, 0, interruptible)
    cdef intp tasks
    if can_fill_blocks(scatter):
        if log is not None:
            log.note(VARIANT.decode(), "blocks", "each cell can be named only by the one window that holds it")
        run(fill_blocks, scatter, count_block_tiles(scatter), work / 2, blocks_scratch(scatter), interruptible)
        if scatter.status == OK:
            return 0
        scatter.status = OK
    tasks = cut_into_bands(scatter, threads_for(work))
    if log is not None:
        why = "the winners are found tile by tile" if scatter.indices.data == NULL else "the indices are given"
        log.note(VARIANT.decode(), "scatter", why, bands=scatter.bands)
    return run(scatter_bands, scatter, tasks, work, scatter_scratch(scatter), interruptible)


cdef int narrow_to(Job* job, region) except -1:
    """Make a job fill an array that holds only part of its targets."""
    cdef double whole = volume(&job.region)
    cdef int dim
    for dim in range(DEPTH, CHANNEL):
        job.region.start[dim], job.region.size[dim] = region[dim - DEPTH]
    hold_only(&job.target, &job.region)
    job.plan.work *= volume(&job.region) / whole
    return 0


cdef int attach_edges(Job* job, validity) except -1:
    """Give a planned job the edges of its bins, if those are uneven."""
    if job.windows[WIDTH].kind == UNEVEN:
        job.windows[WIDTH].edges = job.plan.axes[WIDTH].edges = <const int64_t*>view(validity.edges).data
    return 0


def reorder(rows, columns, target_rows):
    """Copy bytes, given as views of the first column and the first row, and of the target's first column."""
    cdef Strides[3] strides
    cdef Reorder job = Reorder(
        view_strided(rows, &strides[0]), view_strided(columns, &strides[1]), view_strided(target_rows, &strides[2])
    )
    run(reorder_blocks, &job, count_reordered_blocks(&job), job.rows.size * job.columns.size / 4.0, 0, False)


cdef class Planned:
    """A job with its plan, and the memory that its segments point into."""

    cdef Job job
    cdef bytearray table


cdef class Engine:
    """The immutable plans for one operator on one shape and pair of types.

    It trusts its caller: arrays are non-empty, aligned and of the shapes and types it was made for.
    `axes` holds (sources, targets, kernel, stride, dilation, before, after) for D, H and W; kernel 0 adapts.
    """

    cdef Job job                # This has no plan yet.
    cdef Border[DIMS] borders
    cdef Type source, target
    cdef Planned usual
    cdef dict others            # These are made when a call first has such demands.
    cdef bint can_skip

    def __init__(
        self, intp outer, axes, intp channels, source, target, str rule, str formula="plain", bint backward=False,
        bint masked=False, bint counts=False, bint averages=False, bint counts_padding=False, double divisor=0,
        double p=1, draw_strides=(0, 0), str care="few windows", borders=None, bint areas=False, double ddof=0,
        bint takes_root=False, bint counts_taps=False,
    ):
        cdef Job* job = &self.job
        cdef Reduction* reduction = &job.reduction
        cdef Axis[DIMS] stored
        cdef int dim
        read_axes(job.windows, outer, axes, channels)
        for dim in range(DIMS):
            stored[dim] = job.windows[dim]
            job.plan.axes[dim] = transposed(&job.windows[dim]) if backward else job.windows[dim]
        if borders is not None:
            read_borders(self.borders, borders, stored)
            job.x.borders = self.borders
        dense_strides(stored, job.x.stride, job.pooled.stride)
        dense_strides(job.plan.axes, job.source.stride, job.target.stride)
        if not backward:
            job.source = job.x
        job.region = all_targets(job.plan.axes)
        reduction.rule, reduction.formula, reduction.care = RULES[rule], FORMULAS[formula], CARES[care]
        reduction.backward, reduction.masked, reduction.counts, reduction.p = backward, masked, counts, p
        reduction.averages, reduction.counts_padding, reduction.areas = averages, counts_padding, areas
        reduction.ddof, reduction.takes_root = ddof, takes_root
        job.plan.needs.counts_taps = counts_taps
        job.plan.needs.divides = averages and not masked and job.windows[WIDTH].kind == UNEVEN
        reduction.planes = 1 + counts + (
            has_second(reduction.rule) or reduction.formula in (WEIGHTED, VARIANCE, WIDE_MEAN)
        )
        reduction.flips_sign_bit = not LANE_IS_FLOAT and type_of(source) == UINT64 and reduction.rule != SUM
        reduction.divisor = divisor or (shared_divisor(job.windows, counts_padding) if averages and not masked else 0)
        job.draws.channels, job.draws.cells = channels, job.pooled.stride[OUTER] // channels
        job.draws.strides[0], job.draws.strides[1] = draw_strides
        self.source, self.target, self.others = type_of(source), type_of(target), {}
        self.usual = self.plan_for(0)
        self.can_skip = can_read_valid_pixels(&self.usual.job, self.source)

    cdef Planned plan_for(self, int demands):
        cdef Planned planned = Planned.__new__(Planned)
        planned.job = self.job
        plan_job(&planned.job, self.source, self.target, demands)
        if planned.job.plan.passes.way == SEGMENTS:
            planned.table = bytearray(table_bytes(&planned.job.plan))
            tabulate_segments(&planned.job.plan, &planned.job.segments, planned.table)
        return planned

    cdef int fit_plan(self, Job* job, Strides* mask, bint in_bands=False) except -1:
        """Give a copy of the usual job another plan if its operands need one."""
        cdef const Cells* cells = &job.source
        cdef bint is_readable = cells.rows.data != NULL and not has_weights(cells)
        cdef bint has_mask = cells.mask.array.data != NULL, has_nodata = cells.has_nodata or cells.exact_nodata != NULL
        cdef int demands = 0
        if self.can_skip and mask != NULL and is_readable and has_mask and not has_nodata and drop_channels(
            mask, job.plan.axes[CHANNEL].sources
        ):
            demands = READS_VALID_PIXELS
        elif not job.plan.passes.stages and (not is_readable or (job.plan.needs.hidden_dim and has_mask == has_nodata)):
            demands = STAGES
        if job.target.rows.data == NULL and (demands or not job.plan.passes.finishes):
            demands |= FINISHES | STAGES * (job.plan.passes.stages and demands != READS_VALID_PIXELS)
        if in_bands and (demands or job.plan.passes.way == TURNED):
            demands |= SINGLE_PLANES | STAGES * job.plan.passes.stages
        if demands:
            planned = self.others.get(demands) or self.others.setdefault(demands, self.plan_for(demands))
            job.plan, job.segments = (<Planned>planned).job.plan, (<Planned>planned).job.segments
        return 0

    @property
    def work(self):
        """The vector operations that a call takes, roughly."""
        return self.usual.job.plan.work

    @property
    def stagings(self):
        """How often each cell of even a dense source is first copied into a tile."""
        return reads_per_cell(&self.usual.job.plan) if self.usual.job.plan.passes.stages else 0

    @property
    def can_redo_forward(self):
        """Whether each tile of a backward pass holds enough whole windows to pool them again by itself."""
        return self.usual.job.plan.tiling.levels == 1 and all([
            self.job.windows[dim].kind == SLIDING and self.job.windows[dim].stride <= MOST_PHASES for dim in range(DIMS)
        ])

    def pool(
        self, source, target, indices=None, validity=None, holes=None, bint interruptible=True, double unit=1,
        uint64_t seed=0, draws=None, totals=None, means=None, region=None, x=None, pooled=None, Engine forward=None,
        bint restores_unit=True,
    ):
        """Fill `target` and return a status. With a `region` of (start, size) for D, H and W, it holds just that."""
        cdef Job forward_job, job = self.usual.job
        cdef Layouts layouts
        cdef Worker measured
        cdef intp scratch = 0
        attach_cells(&job.source, &layouts.source, &layouts, source, None if job.reduction.backward else validity)
        attach_results(&job.target, &layouts.target, target, holes)
        job.target.indices, job.draws.seed, job.draws.recorded = view(indices), seed, view(draws)
        job.reduction.unit, job.reduction.restores_unit = unit, restores_unit
        if job.reduction.backward:
            attach_cells(&job.x, &layouts.x, &layouts, x, validity)
            job.pooled.values, job.pooled.totals = view(pooled), view(totals)
        else:
            job.target.totals, job.target.means = view(totals), view(means)
        if region is not None:
            narrow_to(&job, region)
        self.fit_plan(&job, &layouts.mask)
        attach_edges(&job, validity)
        if forward is not None:
            forward_job, job.forward = forward.usual.job, &forward_job
            forward_job.source, forward_job.reduction.unit = job.x, unit
            forward_job.target.rows.data = NULL
            forward.fit_plan(&forward_job, NULL)
            scratch = start_worker(&measured, &forward_job, NULL)
            job.plan.work += forward_job.plan.work
        scratch += start_worker(&measured, &job, NULL)
        log = journal()
        if log is not None:
            note_fold(log, &job.plan)
        cdef intp tiles = count_tiles(&job.region, job.plan.tiling.tile), slices = job.plan.tiling.slices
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

    def sieve(self, source, target, indices, tuple starts, bint interruptible):
        """Keep only some windows of each plane. For D, H and W, `starts` has int64 rows of them in ascending order."""
        cdef Job job = self.usual.job
        cdef Layouts layouts
        cdef Sieve sieve
        cdef int dim
        attach_cells(&job.source, &layouts.source, &layouts, source, None)
        attach_results(&job.target, &layouts.target, target, None)
        job.target.indices, sieve.job = view(indices), &job
        self.fit_plan(&job, NULL)
        for dim in range(DEPTH, CHANNEL):
            sieve.starts[dim], sieve.kept[dim] = <int64_t*>view(starts[dim - DEPTH]).data, starts[dim - DEPTH].shape[1]
        log = journal()
        if log is not None:
            note_fold(log, &job.plan)
        cdef intp tiles = count_tiles(&job.region, job.plan.tiling.tile)
        run(sieve_tiles, &sieve, tiles, job.plan.work + 2.0 * target.size, sieve_scratch(&job), interruptible)

    def scatter(self, values, target, indices, x=None, validity=None, bint overwrites=False, bint interruptible=True):
        """Send one value per window to its index or tap in `target`; without those, to the window's winner in `x`."""
        cdef Job job = self.usual.job
        cdef Layouts layouts
        cdef Scatter scatter = self.scatter_of(values, target, indices)
        if indices is None:
            scatter.search = &job
            attach_cells(&job.source, &layouts.source, &layouts, x, validity)
            self.fit_plan(&job, NULL, scatter.cell_stride[OUTER] * sizeof(lane_t) > BAND_BYTES)
        attach_edges(&job, validity)
        scatter.axes, scatter.anywhere, scatter.overwrites = &job.windows[0], overwrites, overwrites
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
