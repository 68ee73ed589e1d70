# The transpose of an overwriting scatter: of the windows that name a cell, the last reads it.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from plan.axis cimport CHANNEL, OUTER
from runtime.arrays cimport BAD_INDEX, intp
from runtime.tasks cimport interrupted
from scatter.values cimport Scatter
from simd.vector cimport lane_t, likely


cdef inline bint gather_plane(
    const lane_t* gradient, const int64_t* indices, lane_t* result, char* claimed, intp pixels, intp channels,
    intp cells,
) noexcept nogil:
    cdef intp pixel, channel, at, cell
    cdef bint in_range = True
    for pixel in range(pixels - 1, -1, -1):
        for channel in range(channels - 1, -1, -1):
            at = pixel * channels + channel
            cell = <intp>(<uint64_t>indices[at] * channels + channel)
            if likely(<uint64_t>indices[at] < <uint64_t>cells and not claimed[cell]):
                result[at], claimed[cell] = gradient[cell], True
            else:
                result[at], in_range = 0, in_range and -1 <= indices[at] < cells
    return in_range


cdef void gather_planes(void* given, intp first, intp last, char* claimed) noexcept nogil:
    cdef Scatter* scatter = <Scatter*>given
    cdef intp plane, channels = scatter.axes[CHANNEL].sources
    cdef intp size = scatter.cell_stride[OUTER], count = scatter.window_stride[OUTER]
    cdef const int64_t* indices
    cdef const lane_t* gradient
    cdef lane_t* result
    # Backwards like each plane, so that memory is walked one way.
    for plane in range(last - 1, first - 1, -1):
        if interrupted():
            return
        indices = <const int64_t*>scatter.indices.data + plane * count
        gradient = <const lane_t*>scatter.values.data + plane * size
        result = <lane_t*>scatter.target.data + plane * count
        memset(claimed, 0, size)
        if not (
            gather_plane(gradient, indices, result, claimed, count, 1, size) if channels == 1
            else gather_plane(gradient, indices, result, claimed, count // channels, channels, size // channels)
        ):
            scatter.status = BAD_INDEX
