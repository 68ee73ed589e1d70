# How many bins add to one cell in a backward pass. A float32 sum of too many would drift, so it needs float64.

from libc.math cimport fabs, floor
from libc.stdint cimport uint16_t
from libc.string cimport memset

from region.job cimport AXES, COLUMNS, ROWS, SHEETS, Batch, Job, Level, side_of, turned_box
from region.rotated cimport Turned, list_turned_bin
from region.tables cimport ROTATED, Side, Table, clear, is_crop, list_bins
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
    if job.geometry.kind == ROTATED:
        return <double>batch.count * job.bins[ROWS] * job.bins[COLUMNS] * job.most_turned_taps > 4 * MOST_TERMS
    for number in range(batch.first, batch.first + batch.count):
        terms = 1
        for axis in range(AXES - job.rank, AXES):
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
    const Job* job, const Batch* batch, Table* table, int* scratch, uint16_t* terms
) noexcept nogil:
    """Count the terms of each cell in `terms`. Both that and `scratch`, which holds each axis, start as zeros."""
    cdef const Level* level = &job.levels[batch.level]
    cdef int* counts[AXES]
    cdef intp[AXES] first
    cdef intp[AXES] end
    cdef intp number, sheet, row, column
    cdef uint16_t* cells
    cdef int axis, total, factor, most = 0
    cdef Side side
    for axis in range(AXES):
        counts[axis], scratch = scratch, scratch + level.size[axis]
    for number in range(batch.first, batch.first + batch.count):
        for axis in range(AXES):
            side = side_of(job, level, job.order[number], axis, False)
            end[axis] = count_bins(job, table, &side, axis, counts[axis], &first[axis])
        for sheet in range(first[SHEETS], end[SHEETS]):
            for row in range(first[ROWS], end[ROWS]):
                cells = terms + (sheet * level.size[ROWS] + row) * level.size[COLUMNS]
                factor = counts[SHEETS][sheet] * counts[ROWS][row]
                for column in range(first[COLUMNS], end[COLUMNS] if factor else 0):
                    total = cells[column] + factor * counts[COLUMNS][column]
                    cells[column], most = <uint16_t>total, max(most, total)
        if most > MOST_TERMS:
            return True
        for axis in range(AXES):
            memset(counts[axis] + first[axis], 0, max(0, end[axis] - first[axis]) * sizeof(int))
    return False


cdef inline bint turned_add_too_many(
    const Job* job, const Batch* batch, Table* table, double* sums, uint16_t* terms
) noexcept nogil:
    cdef const Level* level = &job.levels[batch.level]
    cdef intp number, i, j, tap
    cdef Turned box
    for number in range(batch.first, batch.first + batch.count):
        box = turned_box(job, level, job.order[number])
        for i in range(job.bins[ROWS]):
            for j in range(job.bins[COLUMNS]):
                clear(table)
                list_turned_bin(table, &box, i, j, box.width, 1, sums)
                for tap in range(table.count):
                    terms[table.taps[tap].cell] += 1
                    if terms[table.taps[tap].cell] > MOST_TERMS:
                        return True
    return False
