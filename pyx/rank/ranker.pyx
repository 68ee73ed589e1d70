# The rank engine as the tile walk sees it. Ranks cannot be merged, so a tile's whole footprint is staged at once.

from libc.string cimport memcpy

from plan.axis cimport CHANNEL, DIMS, OUTER, WIDTH
from plan.boxes cimport Box, all_targets, holds_whole_windows, offset_in, volume
from rank.histogram cimport measure_histogram, slide_histograms
from rank.job cimport HISTOGRAM, NAN_MARK, NETWORK, TALLIES, RankJob, Ranker, widest_footprint
from rank.network cimport measure_network, sort_windows
from rank.single cimport measure_single, search_singly
from rank.tallies cimport measure_tallies, slide_tallies
from rank.unrolled cimport can_unroll, sort_unrolled
from runtime.arrays cimport intp
from runtime.sizes cimport carve
from simd.convert cimport flip_sign_bits, is_lane_type
from simd.vector cimport (
    HIGHEST, LANES, LANE_IS_FLOAT, Flags, any_lane, choose, either_nan, every_lane, lane_t, load, splat, store,
)
from tile.cells cimport read_cells, read_valid_cells, view_of_cells
from tile.transfer cimport write_tile
from tile.views cimport View, scratch_view
from tile.walk cimport Reducer, Walk, walk_tiles


cdef inline bint holds_nan(const lane_t* values, intp count) noexcept nogil:
    cdef Flags found = every_lane(False)
    cdef intp i
    for i from 0 <= i < count by LANES:
        found = found | either_nan(load(values + i), load(values + i))
    return any_lane(found)


cdef inline void stage_ranked(Ranker* ranker) noexcept nogil:
    """Read a footprint. Invalid cells and NaN get the highest value, and marks that say what they are."""
    cdef const RankJob* job = ranker.job
    cdef intp i, count = volume(ranker.source)
    cdef lane_t* values = ranker.values
    cdef lane_t* marks = ranker.marks
    cdef Flags is_nan
    ranker.is_marked = job.masked
    if count == 0:
        return
    if job.masked:
        read_valid_cells(&job.cells, ranker.source, values, marks, <lane_t>-1 if job.flips else HIGHEST, 1, 0, False)
    else:
        read_cells(&job.cells, ranker.source, values)
    store(values + count, splat(0))
    if job.flips:
        flip_sign_bits(values, count)
    if LANE_IS_FLOAT and holds_nan(values, count):
        for i from 0 <= i < count by LANES:
            is_nan = either_nan(load(values + i), load(values + i))
            store(marks + i, choose(is_nan, splat(<lane_t>NAN_MARK), load(marks + i) if job.masked else splat(1)))
            store(values + i, choose(is_nan, splat(HIGHEST), load(values + i)))
        ranker.is_marked = True


cdef inline bint sorts_in_place(const Ranker* ranker) noexcept nogil:
    """Do a tile of blocks straight from the array, if its cells cannot be NaN and no load would pass its end."""
    cdef const RankJob* job = ranker.job
    cdef intp[DIMS] last
    cdef int dim
    if LANE_IS_FLOAT or job.axes[WIDTH].stride == 1 or job.cells.rows.data == NULL or job.cells.borders != NULL:
        return False
    cdef View cells = view_of_cells(&job.cells, ranker.source)
    for dim in range(DIMS):
        last[dim] = ranker.source.size[dim] - 1
    if not (is_lane_type(cells.type) or job.flips) or cells.stride[WIDTH] != 1:
        return False
    if offset_in(cells.stride, last) + 2 * LANES > cells.available:
        return False
    sort_unrolled(ranker, &cells, ranker.target, ranker.result, job.flips)
    return True


cdef void rank_tile(void* state, const Box* source, const Box* target, View* result) noexcept nogil:
    cdef Ranker* ranker = <Ranker*>state
    cdef View cells = scratch_view(ranker.values, source, 0, 1, 0)
    memcpy(ranker.stride, cells.stride, sizeof(cells.stride))
    ranker.source, ranker.target, ranker.result = source, target, <lane_t*>result.data
    cdef bint unrolls_all = ranker.unrolls and holds_whole_windows(ranker.job.axes, source, target)
    if unrolls_all and sorts_in_place(ranker):
        return
    stage_ranked(ranker)
    if unrolls_all and not ranker.is_marked:
        sort_unrolled(ranker, &cells, target, ranker.result, False)
    elif ranker.job.search == NETWORK:
        sort_windows(ranker)
    elif ranker.job.search == HISTOGRAM:
        slide_histograms(ranker)
    elif ranker.job.search == TALLIES:
        slide_tallies(ranker)
    else:
        search_singly(ranker)


cdef void write_ranked(void* state, const Box* target, lane_t* result) noexcept nogil:
    cdef const RankJob* job = (<Ranker*>state).job
    if job.flips:
        flip_sign_bits(result, volume(target))
    write_tile(&job.results.values, job.results.stride, target, result)


cdef intp start_ranker(Ranker* ranker, RankJob* job, char* scratch) noexcept nogil:
    """Share out scratch and return the bytes used; with NULL, only measure."""
    cdef intp used = 0, results = 1, staged = (widest_footprint(job, OUTER, CHANNEL) + 4 * LANES) * sizeof(lane_t)
    cdef int dim
    for dim in range(DIMS):
        results *= job.tiling.tile[dim]
    ranker.job, ranker.unrolls = job, job.search == NETWORK and can_unroll(job)
    ranker.values = <lane_t*>carve(scratch, &used, staged)
    ranker.marks = <lane_t*>carve(scratch, &used, staged if job.masked or LANE_IS_FLOAT else 0)
    ranker.walk = Walk(
        &job.axes[0], &job.tiling, Reducer(ranker, rank_tile, NULL, write_ranked), NULL,
        <lane_t*>carve(scratch, &used, (results + LANES) * sizeof(lane_t)), 1, 0, 0,
    )
    ranker.scratch = carve(scratch, &used, 0)
    if job.search == NETWORK:
        measure_network(job, &used)
    elif job.search == HISTOGRAM:
        measure_histogram(job, &used)
    elif job.search == TALLIES:
        measure_tallies(job, &used)
    else:
        measure_single(job, &used)
    return used


cdef void rank_tiles(void* given, intp first, intp last, char* scratch) noexcept nogil:
    cdef RankJob* job = <RankJob*>given
    cdef Box everything = all_targets(job.axes)
    cdef Ranker ranker
    start_ranker(&ranker, job, scratch)
    walk_tiles(&ranker.walk, &everything, first, last)
