# The walk over the tiles of a result. It cuts the work up, and leaves all arithmetic to a `Reducer`.
#
# A footprint that is out of reach is halved into pieces whose partial results are merged. That bounds scratch, and
# makes long sums pairwise. If tiles are too few for the threads, each is cut into slices in the same way.

from libc.string cimport memcpy

from plan.axis cimport CHANNEL, DEPTH, WIDTH
from plan.boxes cimport Box, footprint, tile_at, volume
from plan.schedule cimport Tiling
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div
from runtime.tasks cimport interrupted
from simd.vector cimport lane_t
from tile.views cimport View, array_view, scratch_view


cdef inline int dim_to_split(const Tiling* tiling, const Box* source) noexcept nogil:
    cdef int dim = DEPTH
    while dim < CHANNEL and source.size[dim] <= tiling.reach[dim]:
        dim += 1
    return dim


cdef void reduce_pieces(const Walk* walk, const Box* source, const Box* target, lane_t* result) noexcept nogil:
    """Halve a footprint until it is within reach, and leave the partial results of a tile in `result`."""
    cdef Box first = source[0], second = source[0]
    cdef View dense
    cdef int dim = dim_to_split(walk.tiling, source)
    cdef intp group = walk.tiling.group
    if dim < CHANNEL:
        first.size[dim] = ceil_div(source.size[dim], 2 * walk.tiling.reach[dim]) * walk.tiling.reach[dim]
    elif group and source.size[WIDTH] > group and source.size[WIDTH] % group:
        dim, first.size[WIDTH] = WIDTH, source.size[WIDTH] // group * group
    else:
        dense = scratch_view(result, target, 0, walk.planes, walk.plane_size)
        walk.reducer.reduce(walk.reducer.state, source, target, &dense)
        return
    second.start[dim] += first.size[dim]
    second.size[dim] -= first.size[dim]
    reduce_pieces(walk, &first, target, result)
    if not interrupted():
        reduce_pieces(walk, &second, target, result + walk.level_size)
        walk.reducer.merge(walk.reducer.state, result, result + walk.level_size, volume(target))


cdef void walk_tiles(const Walk* walk, const Box* region, intp first, intp last) noexcept nogil:
    """Do tiles [first, last) of a region of the result."""
    cdef Box source, target
    cdef View result
    cdef intp number
    for number in range(first, last):
        if number > first and interrupted():
            return
        target = tile_at(region, walk.tiling.tile, number)
        source = footprint(walk.axes, &target)
        if walk.direct == NULL:
            reduce_pieces(walk, &source, &target, walk.result)
            walk.reducer.finish(walk.reducer.state, &target, walk.result)
        else:
            result = array_view(&walk.direct.rows, walk.direct.row_stride, &target)
            walk.reducer.reduce(walk.reducer.state, &source, &target, &result)


cdef void walk_slices(const Walk* walk, const Box* region, intp first, intp last, lane_t* partials) noexcept nogil:
    """Reduce slices [first, last) of the tiles into `partials`, so that a single huge window can use every thread."""
    cdef Box source, target
    cdef intp number, part, cells, slices = walk.tiling.slices
    cdef int dim
    for number in range(first, last):
        target = tile_at(region, walk.tiling.tile, number // slices)
        source = footprint(walk.axes, &target)
        dim = min(dim_to_split(walk.tiling, &source), <int>WIDTH)
        part, cells = number % slices, source.size[dim]
        source.size[dim] = cells * (part + 1) // slices - cells * part // slices
        source.start[dim] += cells * part // slices
        reduce_pieces(walk, &source, &target, walk.result)
        memcpy(partials + number * walk.level_size, walk.result, walk.level_size * sizeof(lane_t))


cdef void merge_slices(const Walk* walk, const Box* region, intp first, intp last, lane_t* partials) noexcept nogil:
    """Finish tiles [first, last) from what `walk_slices` left."""
    cdef Box target
    cdef lane_t* result
    cdef intp number, part
    for number in range(first, last):
        target = tile_at(region, walk.tiling.tile, number)
        result = partials + number * walk.tiling.slices * walk.level_size
        for part in range(1, walk.tiling.slices):
            walk.reducer.merge(walk.reducer.state, result, result + part * walk.level_size, volume(&target))
        walk.reducer.finish(walk.reducer.state, &target, result)
