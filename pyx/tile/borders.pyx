# Padding that holds something: the cells of the array again, or a constant.
#
# Windows slide over a longer axis that has no padding, and each of its positions stands for a cell of the array.

from plan.axis cimport CHANNEL, DEPTH, HEIGHT, OUTER, WIDTH, Axis
from plan.boxes cimport Box
from runtime.arrays cimport intp
from simd.convert cimport fill
from simd.vector cimport lane_t
from tile.transfer cimport Transfer, walk


cdef inline void read_row(
    Transfer transfer, const void* operand, const intp* stride, const Border* border, const Box* box, intp start,
    lane_t constant, lane_t* row,
) noexcept nogil:
    """Read one row of a box. `start` is the number of the row's first element in the array, for the box's channels."""
    cdef intp pixel, cell, width = box.size[WIDTH], channels = box.size[CHANNEL]
    cdef intp first = box.start[WIDTH] + border.origin
    cdef intp low = min(max(-first, 0), width), high = min(max(border.length - first, low), width)
    cdef intp together = high - low if channels == stride[WIDTH] else 1
    for pixel from low <= pixel < high by max(together, 1):
        transfer(operand, start + (first + pixel) * stride[WIDTH], together * channels, row + pixel * channels)
    pixel = 0 if low else high
    while pixel < width:
        cell = repeated_cell(border, box.start[WIDTH] + pixel)
        if cell < 0:
            fill(row + pixel * channels, channels, constant)
        elif low <= cell - first < high:
            copy_pixel(row + pixel * channels, row + (cell - first) * channels, channels)
        else:
            transfer(operand, start + cell * stride[WIDTH], channels, row + pixel * channels)
        pixel = high if pixel + 1 == low else pixel + 1


cdef void walk_bordered(
    Transfer transfer, const void* operand, const intp* stride, const Border* borders, const lane_t* constants,
    const Box* box, lane_t* tile,
) noexcept nogil:
    """Read a box of positions. Where constants meet, that of the later axis holds, as if each were added in turn."""
    cdef Box shifted = box[0]
    cdef intp outer, d, h, w, plane, row, channels = box.size[CHANNEL]
    cdef bint inside = True
    cdef int dim
    for dim in range(DEPTH, CHANNEL):
        shifted.start[dim] += borders[dim].origin
        inside = inside and 0 <= shifted.start[dim] <= borders[dim].length - box.size[dim]
    if inside:
        walk(transfer, operand, stride, &shifted, tile)
        return
    for outer in range(box.start[OUTER], box.start[OUTER] + box.size[OUTER]):
        for d in range(box.start[DEPTH], box.start[DEPTH] + box.size[DEPTH]):
            plane = repeated_cell(&borders[DEPTH], d)
            for h in range(box.start[HEIGHT], box.start[HEIGHT] + box.size[HEIGHT]):
                row = repeated_cell(&borders[HEIGHT], h)
                if plane >= 0 and row >= 0:
                    read_row(
                        transfer, operand, stride, &borders[WIDTH], box,
                        outer * stride[OUTER] + plane * stride[DEPTH] + row * stride[HEIGHT] + box.start[CHANNEL],
                        constants[WIDTH], tile,
                    )
                else:
                    fill(tile, box.size[WIDTH] * channels, constants[HEIGHT if row < 0 else DEPTH])
                    for w in range(box.size[WIDTH] if borders[WIDTH].mode == CONSTANT else 0):
                        if repeated_cell(&borders[WIDTH], box.start[WIDTH] + w) < 0:
                            fill(tile + w * channels, channels, constants[WIDTH])
                tile += box.size[WIDTH] * channels


cdef void index_repeated_cells(const Border* borders, const Axis* axes, lane_t* positions, intp count) noexcept nogil:
    """Turn flat positions in the bordered plane into indices of the array's own; a constant has index -1."""
    cdef intp i, rest, w, h, d, width = axes[WIDTH].sources, height = axes[HEIGHT].sources
    for i in range(count):
        if positions[i] >= 0:
            rest = <intp>positions[i] // width
            w = repeated_cell(&borders[WIDTH], <intp>positions[i] - rest * width)
            d = 0 if rest < height else rest // height
            d, h = repeated_cell(&borders[DEPTH], d), repeated_cell(&borders[HEIGHT], rest - d * height)
            rest = (d * borders[HEIGHT].length + h) * borders[WIDTH].length + w
            positions[i] = <lane_t>(-1 if min(d, h, w) < 0 else rest)
