# Views of arrays and of scratch, and the loops that visit a box of two views at once.

from libc.string cimport memcpy

from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT, OUTER, WIDTH
from plan.boxes cimport Box, offset_in
from runtime.arrays cimport Array, Type, intp
from simd.convert cimport lane_type
from simd.vector cimport LANES, lane_t

cdef struct Loop:
    intp count, source_step, target_step

# Part of an array or of scratch. `data` is the first cell of a Box that travels with it.
cdef struct View:
    char* data
    Type type
    intp itemsize
    intp[DIMS] stride
    int planes
    intp plane          # from one plane to the next
    intp available      # elements that may be loaded from `data` on
    intp behind         # ... and before it
    int streams         # as Fold.prefetches
    intp destination    # if not 0, lanes from a result in scratch to its place in the target
    size_t index_origin  # as in Fold
    intp slack          # lanes after each row that may be overwritten

cdef enum:
    OWN_CACHE_BYTES = 1 << 20
    SHARED_CACHE_BYTES = 1 << 24


cdef inline View array_view(const Array* array, const intp* stride, const Box* box) noexcept nogil:
    cdef View result
    cdef intp start = offset_in(stride, box.start), size = array.size * array.itemsize
    result.data, result.type, result.itemsize = array.data + start * array.itemsize, array.type, array.itemsize
    memcpy(result.stride, stride, sizeof(result.stride))
    result.planes, result.plane, result.available, result.slack = 1, 0, array.size - start, 0
    result.destination = result.index_origin = 0
    result.behind, result.streams = start, (size > OWN_CACHE_BYTES) + (size > SHARED_CACHE_BYTES)
    return result


cdef inline View scratch_view(lane_t* data, const Box* box, intp pitch, int planes, intp plane) noexcept nogil:
    """Return a view whose rows are `pitch` lanes apart, or adjacent if that is 0."""
    cdef View result
    cdef intp row = box.size[WIDTH] * box.size[CHANNEL]
    result.data, result.type, result.itemsize = <char*>data, lane_type(), sizeof(lane_t)
    result.stride[CHANNEL] = 1
    result.stride[WIDTH] = box.size[CHANNEL]
    result.stride[HEIGHT] = max(pitch, row)
    result.stride[DEPTH] = result.stride[HEIGHT] * box.size[HEIGHT]
    result.stride[OUTER] = result.stride[DEPTH] * box.size[DEPTH]
    result.planes, result.plane, result.available = planes, plane, <intp>1 << 40
    result.destination = result.index_origin = 0
    result.behind, result.streams = LANES, False  # the list of taps comes first in scratch
    result.slack = result.stride[HEIGHT] - row
    return result


cdef inline View sheet_of(const View* view, intp plane, intp outer, intp depth) noexcept nogil:
    """Return the rows of a view at one place along the other axes."""
    cdef View sheet = view[0]
    cdef intp start = plane * view.plane + outer * view.stride[OUTER] + depth * view.stride[DEPTH]
    sheet.data += start * view.itemsize
    sheet.planes, sheet.available, sheet.behind = 1, view.available - start, view.behind + start
    return sheet


cdef inline int merge_loops(const Loop* given, Loop* loops, intp* length, bint into_lanes) noexcept nogil:
    """Simplify loops over (outer, D, H, W) around `length` adjacent lanes; `loops` comes innermost first."""
    cdef int dim, count = 0
    cdef Loop loop
    for dim in range(WIDTH, -1, -1):
        loop = given[dim]
        if loop.count == 1:
            continue
        if count == 0 and into_lanes and loop.source_step == length[0] == loop.target_step:
            length[0] *= loop.count
        elif (
            count and loop.source_step == loops[count - 1].count * loops[count - 1].source_step
            and loop.target_step == loops[count - 1].count * loops[count - 1].target_step
        ):
            loops[count - 1].count *= loop.count
        else:
            loops[count] = loop
            count += 1
    for dim in range(count, DIMS):
        loops[dim] = Loop(1, 0, 0)
    return count


cdef inline intp adjacent_cells(const Box* box, const intp* stride) noexcept nogil:
    """Return how many cells of a box lie side by side in a dense array, at the least."""
    return box.size[CHANNEL] * (box.size[WIDTH] if box.size[CHANNEL] == stride[WIDTH] else 1)


cdef inline int loops_over(
    const Box* box, const intp* source_stride, const intp* target_stride, Loop* loops, intp* length
) noexcept nogil:
    cdef Loop[CHANNEL] given
    cdef int dim
    for dim in range(CHANNEL):
        given[dim] = Loop(box.size[dim], source_stride[dim], target_stride[dim])
    length[0] = box.size[CHANNEL]
    return merge_loops(given, loops, length, True)
