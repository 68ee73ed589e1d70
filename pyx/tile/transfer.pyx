# Boxes of arrays to and from dense tiles of scratch.

from libc.string cimport memset

from plan.axis cimport DIMS
from plan.boxes cimport Box, volume
from runtime.arrays cimport intp
from simd.vector cimport lane_t
from tile.views cimport Loop, View, loops_over, scratch_view


cdef void walk_from(
    Transfer transfer, const void* operand, intp origin, const intp* stride, const Box* box, lane_t* tile
) noexcept nogil:
    """Call `transfer` on each stretch of a box that is adjacent in its array."""
    cdef Loop[DIMS] loops
    cdef intp length, a, b, c, d, start
    if volume(box) == 0:
        return
    loops_over(box, stride, scratch_view(tile, box, 0, 1, 0).stride, loops, &length)
    for a in range(loops[3].count):
        for b in range(loops[2].count):
            for c in range(loops[1].count):
                start = origin + a * loops[3].source_step + b * loops[2].source_step + c * loops[1].source_step
                for d in range(loops[0].count):
                    transfer(operand, start + d * loops[0].source_step, length, tile)
                    tile += length


cdef void clear_stretch(const void* lanes, intp start, intp count, lane_t* _row) noexcept nogil:
    memset(<lane_t*>lanes + start, 0, count * sizeof(lane_t))


cdef void clear(const View* view, const Box* box) noexcept nogil:
    cdef lane_t* lanes
    cdef int plane
    for plane in range(view.planes):
        lanes = <lane_t*>view.data + plane * view.plane
        walk_from(clear_stretch, lanes, 0, view.stride, box, lanes)
