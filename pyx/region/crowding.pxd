# How many bins add to one cell in a backward pass. A float32 sum of too many would drift, so it needs float64.

from libc.math cimport fabs, floor
from libc.stdint cimport uint16_t
from libc.string cimport memset

from region.job cimport Batch, Job, Level, side_of
from region.tables cimport Side, Table, clear, is_crop, list_bins
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div

cdef enum:
    MOST_TERMS = 400    # A float32 sum of this many equal terms is within 1e-5.


cdef inline bint may_add_too_many(const Job* job, const Batch* batch) noexcept nogil:
    """Tell whether a cell could get too many terms if all boxes lay over it. A sample reaches a cell to each side."""
    cdef double bins, extent, terms, total = 0
    cdef intp number
    cdef int axis
    cdef Side side
    for number in range(batch.first, batch.first + batch.count):
        terms = 1
        for axis in range(2):
            side = side_of(job, &job.levels[batch.level], job.order[number], axis, False)
            bins, extent = ceil_div(side.bins, job.groups[axis]), fabs(side.high - side.low) * side.scale - 1
            terms *= bins if is_crop(job.geometry.kind) or extent <= 0 else min(bins, floor(2 * side.bins / extent) + 2)
        total += terms
    return total > MOST_TERMS


cdef inline intp count_bins(
    const Job* job, Table* table, const Side* side, int axis, int* counts, intp* first
) noexcept nogil:
    """Count the bins of one channel that reach each cell of an axis; return the end of the cells that any reaches."""
    cdef intp bin, tap, cell, end = 0
    cdef int most = <int>min(ceil_div(side.bins, job.groups[axis]), MOST_TERMS + 1)
    first[0] = side.length
    for bin in range(side.bins):
        clear(table)
        list_bins(table, &job.geometry, side, bin, bin + 1, 0)
        for tap in range(table.count):
            cell = table.taps[tap].cell
            counts[cell] = min(counts[cell] + 1, most)
            first[0], end = min(first[0], cell), max(end, cell + 1)
    return end


cdef inline bint adds_too_many(
    const Job* job, const Batch* batch, Table* table, int* down, uint16_t* terms
) noexcept nogil:
    cdef const Level* level = &job.levels[batch.level]
    cdef int* across = down + level.height
    cdef intp number, row, column, top, bottom, left, right
    cdef uint16_t* cells
    cdef int total, most = 0
    cdef Side side
    for number in range(batch.first, batch.first + batch.count):
        side = side_of(job, level, job.order[number], 0, False)
        bottom = count_bins(job, table, &side, 0, down, &top)
        side = side_of(job, level, job.order[number], 1, False)
        right = count_bins(job, table, &side, 1, across, &left)
        for row in range(top, bottom):
            cells = terms + row * level.width
            for column in range(left, right if down[row] else left):
                total = cells[column] + down[row] * across[column]
                cells[column], most = <uint16_t>total, max(most, total)
            down[row] = 0
        memset(across + left, 0, max(0, right - left) * sizeof(int))
        if most > MOST_TERMS:
            return True
    return False
