# Turning a box of single-channel planes, so that they become the channels of one plane, and turning it back.
#
# Once each lane has a plane of its own, vectors are full whatever the rows, strides, dilation and padding.

from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT, OUTER, WIDTH
from plan.boxes cimport Box
from runtime.arrays cimport intp
from runtime.sizes cimport round_up
from simd.transposes cimport transpose_planes
from simd.vector cimport LANES, lane_t
from tile.views cimport Loop, View, loops_over, scratch_view


cdef inline void move_stretch(
    const View* flat, lane_t* cells, intp count, intp length, lane_t* tile, intp channels, bint writes
) noexcept nogil:
    """Move `length` adjacent cells of each of `count` planes. Spare lanes repeat the last plane."""
    cdef lane_t* planes[LANES]
    cdef intp first, pixel, apart = flat.stride[OUTER]
    # What comes next is the following planes if these are nearly whole, and else their following rows.
    cdef intp ahead = 0 if not flat.streams else count * apart if 2 * length > apart else length
    cdef int i
    for first from 0 <= first < count by LANES:
        for i in range(LANES):
            planes[i] = cells + min(first + i, count - 1) * apart
        if length >= LANES:
            transpose_planes(planes, length, tile + first, channels, writes, ahead)
        for pixel in range(length if length < LANES else 0):
            for i in range(LANES):
                if writes:
                    planes[i][pixel] = tile[pixel * channels + first + i]
                else:
                    tile[pixel * channels + first + i] = planes[i][pixel]


cdef inline void move_planes(const View* flat, const Box* box, const View* turned, bint writes) noexcept nogil:
    cdef Box plane = box[0]
    cdef Loop[DIMS] loops
    cdef intp[DIMS] pixel_stride
    cdef intp number, i, j, length, channels = turned.stride[WIDTH]
    cdef lane_t* cells
    cdef lane_t* tile
    cdef int dim
    for dim in range(CHANNEL):
        pixel_stride[dim] = turned.stride[dim] // channels
    plane.size[OUTER] = 1
    if not writes and pixel_stride[HEIGHT] == flat.stride[HEIGHT]:
        plane.size[WIDTH] += (plane.size[HEIGHT] - 1) * flat.stride[HEIGHT]
        plane.size[HEIGHT] = 1
    loops_over(&plane, flat.stride, pixel_stride, loops, &length)
    for number in range(flat.planes):
        for i in range(loops[1].count):
            for j in range(loops[0].count):
                cells = <lane_t*>flat.data + number * flat.plane + i * loops[1].source_step + j * loops[0].source_step
                tile = <lane_t*>turned.data + number * turned.plane
                tile += (i * loops[1].target_step + j * loops[0].target_step) * channels
                move_stretch(flat, cells, box.size[OUTER], length, tile, channels, writes)


cdef inline void turn(View* view, Box* box, lane_t* work, intp plane) noexcept nogil:
    """Replace a view and its box by a turned copy in `work`, whose planes lie `plane` apart."""
    cdef Box turned = box[0]
    turned.size[OUTER], turned.size[CHANNEL] = 1, round_up(box.size[OUTER], LANES)
    # Rows that lie less than a vector apart keep their gaps, and so move in one stretch.
    cdef bint keeps_gaps = 0 <= view.stride[HEIGHT] - box.size[WIDTH] <= LANES
    cdef intp pitch = keeps_gaps * view.stride[HEIGHT] * turned.size[CHANNEL]
    cdef View copy = scratch_view(work, &turned, pitch, view.planes, plane)
    if box.size[DEPTH] * box.size[HEIGHT] * box.size[WIDTH]:
        move_planes(view, box, &copy, False)
    view[0], box[0] = copy, turned


cdef inline void turn_back(const View* turned, const View* result, const Box* box) noexcept nogil:
    move_planes(result, box, turned, True)
