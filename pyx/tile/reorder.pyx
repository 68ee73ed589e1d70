# Copying bytes into another order of axes, by transposing squares of them.
#
# The source has runs of at least LANES adjacent rows, and the target at least LANES columns.

from runtime.arrays cimport MOST_AXES, intp
from runtime.sizes cimport ceil_div
from simd.transposes cimport transpose
from simd.vector cimport LANES, LANE_BITS, Vec, load, store
from tile.strided cimport locate_element

cdef enum:
    SIDE = 256  # A block of so many rows and columns stays in the cache, and pays for its tables.


cdef intp count_reordered_blocks(const Reorder* job) noexcept nogil:
    cdef intp run = job.rows.strides.size[0]
    return job.rows.size // run * ceil_div(run, SIDE) * ceil_div(job.columns.size, SIDE)


cdef void reorder_block(const Reorder* job, intp row, intp rows, intp column, intp columns) noexcept nogil:
    cdef intp[MOST_AXES] at
    cdef const char* sources[SIDE]
    cdef char* targets[LANES]
    cdef Vec[LANES] square
    cdef intp i, j, top, left, origin = locate_element(&job.rows, row, at) - job.columns.data
    cdef int lane
    for j in range(columns):
        sources[j] = locate_element(&job.columns, column + j, at) + origin
    for i from 0 <= i < rows by LANES:
        top = min(i, rows - LANES)
        for j in range(LANES):
            targets[j] = locate_element(&job.target_rows, row + top + j, at) + column
        for j from 0 <= j < columns by LANES:
            left = min(j, columns - LANES)
            for lane in range(LANES):
                square[lane] = load(sources[left + lane] + top)
            transpose(square)
            for lane in range(LANES):
                store(targets[lane] + left, square[lane])


cdef void reorder_blocks(void* given, intp first, intp last, char* _scratch) noexcept nogil:
    """Copy some blocks. One that is too short at the end of an axis overlaps the one before it."""
    cdef const Reorder* job = <const Reorder*>given
    cdef intp number, row, column, run = job.rows.strides.size[0], across = ceil_div(job.columns.size, SIDE)
    if LANE_BITS == 8:
        for number in range(first, last):
            row = min(number // across % ceil_div(run, SIDE) * SIDE, run - LANES)
            column = min(number % across * SIDE, job.columns.size - LANES)
            reorder_block(
                job, number // across // ceil_div(run, SIDE) * run + row, min(run - row, <intp>SIDE), column,
                min(job.columns.size - column, <intp>SIDE),
            )
