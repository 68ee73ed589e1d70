"""The Python face of the rank kernels: quantiles and modes of sliding and global windows."""

from libc.math cimport NAN
from libc.stdint cimport int64_t

from engines.operands cimport Layouts, attach_cells, attach_results, read_borders
from plan.axis cimport DIMS, Axis
from plan.boxes cimport Box, all_targets, count_tiles
from plan.geometry cimport dense_strides, read_axes
from pooling._runtime cimport is_interrupted, journal, run, type_of, view
from rank.job cimport (
    HIGHER, HISTOGRAM, LINEAR, LOWER, MIDPOINT, MOST_FREQUENT, NEAREST_RANK, NETWORK, ONE_BY_ONE, TALLIES, Comparison,
    Network, RankJob, Ranker, Ranks, Wire, ranks_of,
)
from rank.ranker cimport rank_tiles, start_ranker
from runtime.arrays cimport UINT64, Array, Strides, intp
from runtime.tasks cimport connect_interrupts
from simd.vector cimport LANES, LANE_IS_FLOAT, LOWEST, VARIANT, lane_t
from tile.borders cimport Border
from tile.results cimport Holes

connect_interrupts(is_interrupted)
cdef dict METHODS = {
    "linear": LINEAR, "lower": LOWER, "higher": HIGHER, "nearest": NEAREST_RANK, "midpoint": MIDPOINT,
    "mode": MOST_FREQUENT,
}
cdef dict SEARCHES = {"network": NETWORK, "histogram": HISTOGRAM, "tallies": TALLIES, "one by one": ONE_BY_ONE}
VECTOR_LANES = LANES


def ranks(str method, double q, intp count):
    """Return the two ranks that a quantile of so many cells uses, and its place between them."""
    cdef Ranks found = ranks_of(METHODS[method], q, count)
    return found.low, found.high, found.fraction


cdef Network read_network(network) noexcept:
    cdef Array steps = view(network.steps), wires = view(network.ranks)
    return Network(<const Comparison*>steps.data, steps.size * steps.itemsize // sizeof(Comparison), <Wire*>wires.data)


cdef inline lane_t flipped(lane_t value) noexcept:
    return <lane_t>(<int64_t>value ^ <int64_t>LOWEST)


cdef class Engine:
    """The immutable plan for one order statistic on one shape. It trusts its caller, like that of window.pyx."""

    cdef RankJob job
    cdef Border[DIMS] borders
    cdef object schedule

    def __init__(
        self, intp outer, axes, intp channels, source, target, str method, double q, bint masked, borders, schedule
    ):
        cdef RankJob* job = &self.job
        cdef Axis[DIMS] stored
        cdef int dim
        read_axes(job.axes, outer, axes, channels)
        for dim in range(DIMS):
            stored[dim] = job.axes[dim]
            job.tiling.tile[dim], job.tiling.reach[dim] = schedule.tile[dim], job.axes[dim].sources
        if borders is not None:
            read_borders(self.borders, borders, stored)
            job.cells.borders = self.borders
        dense_strides(stored, job.cells.stride, job.results.stride)
        job.method, job.q, job.masked, job.search = METHODS[method], q, masked, SEARCHES[schedule.search]
        job.flips, job.rounds = not LANE_IS_FLOAT and type_of(source) == UINT64, target.kind in "biu"
        job.results.holes.refused, job.results.holes.min_count = job.rounds, 1
        job.results.holes.value = <lane_t>(NAN if LANE_IS_FLOAT else 0)
        if job.search == NETWORK:
            job.whole, job.partial = read_network(schedule.whole), read_network(schedule.partial)
            job.rows, job.strip = max(schedule.whole.rows, schedule.partial.rows), schedule.strip
        self.schedule = schedule

    @property
    def work(self):
        """The cycles that a call takes, roughly."""
        return self.schedule.work

    cdef int run_job(self, RankJob* job, source, validity, bint interruptible) except -1:
        cdef Layouts layouts
        cdef Ranker measured
        cdef Box everything = all_targets(job.axes)
        attach_cells(&job.cells, &layouts.source, &layouts, source, validity)
        log = journal()
        if log is not None:
            log.note(VARIANT.decode(), self.schedule.search, "it is the cheapest search", tile=self.schedule.tile)
        run(
            rank_tiles, job, count_tiles(&everything, job.tiling.tile), self.schedule.work,
            start_ranker(&measured, job, NULL), interruptible,
        )
        return job.outcome.status

    def pool(self, source, target, indices, validity, holes, bint interruptible, *unused):
        """Fill `target` and return a status. The arguments are those of the window engine."""
        cdef RankJob job = self.job
        cdef Holes* own = &job.results.holes
        cdef Strides strides
        attach_results(&job.results, &strides, target, holes)
        if job.flips:
            own.value, own.nodata = flipped(own.value), flipped(own.nodata)
            own.below, own.above = flipped(own.below), flipped(own.above)
        return self.run_job(&job, source, validity, interruptible)

    def find_cells(self, source, validity, lows, highs, fractions):
        """Fill in the indices of the two cells that each result uses, and the weight of the second."""
        cdef RankJob job = self.job
        job.lows, job.highs, job.fractions = view(lows), view(highs), view(fractions)
        job.results.holes.min_count = 1 if validity is None else validity.min_count
        self.run_job(&job, source, validity, True)
