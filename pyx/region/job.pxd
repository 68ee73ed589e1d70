# What a call asks for, and the batches of boxes into which it is cut.

from region.pixels cimport Grid
from region.tables cimport Geometry, Side, bounded
from runtime.arrays cimport intp
from runtime.sizes cimport round_up
from simd.vector cimport LANES, lane_t

cdef enum Direction:
    FORWARD
    BACKWARD
    SLOPES      # the gradient with respect to where each bin lies

cdef enum:
    TILE_BYTES = 65536
    PACKED_BYTES = 1 << 23      # what is likely to stay in the last-level cache

cdef struct Level:
    Grid x, gradient
    intp height, width
    double scale
    # The arrays may hold just a crop of the map that the boxes refer to.
    intp[2] crop_start
    intp[2] map_size

cdef struct Area:
    intp top, bottom, left, right

cdef struct Batch:
    intp level, image
    intp first, count       # in `order`
    Area area               # the cells that its boxes may touch
    bint packs_x, packs_gradient

cdef struct Job:
    Geometry geometry
    Direction direction
    const Level* levels
    const double* boxes     # rows of (image, x1, y1, x2, y2)
    const double* offsets   # (box, class, x or y, bin row, bin column), or NULL
    const intp* order
    const Batch* batches
    intp box_count, batch_count
    Grid pooled, indices
    double* slopes          # (block, box, class, x or y, bin row, bin column)
    intp[2] bins
    intp[2] groups
    intp classes, class_channels, blocks, block_channels
    lane_t empty
    bint reads_x, bad_index
    intp longest, packed_cells, tile_rows


cdef inline intp widest_block(const Job* job) noexcept nogil:
    """The last block takes in a remainder shorter than a vector."""
    return round_up(max(job.block_channels, job.class_channels - (job.blocks - 1) * job.block_channels), LANES)


cdef inline Side side_of(const Job* job, const Level* level, intp box, int axis, bint slopes) noexcept nogil:
    cdef const double* corners = job.boxes + 5 * box + 2 - axis
    return Side(bounded(corners[0]), bounded(corners[2]), level.scale, level.map_size[axis], job.bins[axis], slopes)
