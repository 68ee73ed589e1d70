# What a call asks for, and the batches of boxes into which it is cut.
#
# Every map has the three axes SHEETS, ROWS and COLUMNS. Those that it really lacks are one cell long.

from region.pixels cimport Grid
from region.rotated cimport Turned, turn
from region.tables cimport ROTATED, Geometry, Side, bounded
from runtime.arrays cimport intp
from runtime.sizes cimport round_up
from simd.vector cimport LANES, lane_t

cdef enum Direction:
    FORWARD
    BACKWARD
    SLOPES      # the gradient with respect to where each bin lies

cdef enum:
    SHEETS, ROWS, COLUMNS, AXES

cdef enum:
    TILE_BYTES = 65536
    PACKED_BYTES = 1 << 23      # what is likely to stay in the last-level cache

cdef struct Level:
    Grid x, gradient
    intp[AXES] size
    double[AXES] scale
    # The arrays may hold just a crop of the map that the boxes refer to.
    intp[AXES] crop_start
    intp[AXES] map_size

cdef struct Area:
    intp[AXES] first
    intp[AXES] end

cdef struct Batch:
    intp level, image
    intp first, count       # in `order`
    Area area               # the cells that its boxes may touch
    bint packs_x, packs_gradient

cdef struct Job:
    Geometry geometry
    Direction direction
    int rank
    const Level* levels
    const double* boxes     # Each row is an image and two corners, x first; or an image and a rotated box.
    const double* offsets   # (box, class, x or y, bin row, bin column), or NULL
    const intp* order
    const Batch* batches
    intp box_count, box_size, batch_count
    Grid pooled, indices
    double* slopes          # (block, box, class, x or y, bin row, bin column)
    intp[AXES] bins
    intp[AXES] groups
    intp[AXES] longest      # This is the largest size of any map.
    intp classes, class_channels, blocks, block_channels
    intp bands, band_rows   # A task takes this many rows of position-sensitive groups.
    lane_t empty
    bint reads_x, bad_index
    intp packed_cells, tile_rows
    intp most_turned_taps


cdef inline intp length_of(const Area* area, int axis) noexcept nogil:
    return area.end[axis] - area.first[axis]


cdef inline intp cells_in(const Area* area) noexcept nogil:
    return length_of(area, SHEETS) * length_of(area, ROWS) * length_of(area, COLUMNS)


cdef inline intp group_count(const Job* job) noexcept nogil:
    return job.groups[ROWS] * job.groups[COLUMNS]


cdef inline intp widest_block(const Job* job) noexcept nogil:
    """The last block takes in a remainder shorter than a vector."""
    return round_up(max(job.block_channels, job.class_channels - (job.blocks - 1) * job.block_channels), LANES)


cdef inline Turned turned_box(const Job* job, const Level* level, intp box) noexcept nogil:
    return turn(
        &job.geometry, job.boxes + job.box_size * box + 1, level.scale[COLUMNS], &job.bins[ROWS], level.size[ROWS],
        level.size[COLUMNS],
    )


cdef inline Side side_of(const Job* job, const Level* level, intp box, int axis, bint slopes) noexcept nogil:
    """Return one axis of an upright box, or the cells that a rotated one spans along it."""
    cdef const double* corners = job.boxes + job.box_size * box + AXES - axis
    cdef Side side = Side(0, 0, level.scale[axis], level.map_size[axis], job.bins[axis], slopes, False)
    cdef double down, across
    cdef Turned turned
    if axis < AXES - job.rank:
        side.is_absent = True
    elif job.geometry.kind == ROTATED:
        turned, side.scale = turned_box(job, level, box), 1
        down = (turned.down.y if axis == ROWS else turned.down.x) * job.bins[ROWS]
        across = (turned.across.y if axis == ROWS else turned.across.x) * job.bins[COLUMNS]
        side.low = (turned.corner.y if axis == ROWS else turned.corner.x) + min(down, 0) + min(across, 0)
        side.high = side.low + abs(down) + abs(across)
    else:
        side.low, side.high = bounded(corners[0]), bounded(corners[job.rank])
    return side
