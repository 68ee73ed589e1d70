# From the lists of each axis to the two tables that the loops of bins.pyx follow.
#
# Those loops know only rows and columns. Sheets, position-sensitive groups and rotation reach them as taps that hold
# offsets in place of cells, on a map whose steps are 1.

from region.bins cimport LONGEST_EVEN, Bins
from region.job cimport COLUMNS, ROWS, SHEETS, Area, Job, Level, group_count, side_of
from region.pixels cimport Pixels
from region.rotated cimport list_turned_bin
from region.tables cimport LARGEST_SAMPLE, ROTATED, Side, Table, Tap, bounded, clear, list_bins, table_capacity
from runtime.arrays cimport intp
from runtime.sizes cimport carve

cdef enum:
    TURNED_TAPS = 4096  # A table of rotated bins holds this many taps, or else one bin's.


cdef inline void lay_out_table(Table* table, intp lists, intp capacity, char* scratch, intp* used) noexcept nogil:
    table.capacity, table.lists, table.count = capacity, 0, 0
    table.taps = <Tap*>carve(scratch, used, (capacity + 1) * sizeof(Tap))
    table.starts = <intp*>carve(scratch, used, (lists + 1) * sizeof(intp))


cdef void lay_out_lists(Lister* lister, const Job* job, char* scratch, intp* used) noexcept nogil:
    """Take the scratch of the tables; with NULL, only measure."""
    cdef Bins* bins = &lister.bins
    cdef bint turns = job.geometry.kind == ROTATED
    lister.job, bins.separable, bins.row_corners = job, job.offsets == NULL and not turns, 1 << job.rank - 1
    cdef intp i, lists = max(job.tile_rows, job.bins[COLUMNS]) if bins.separable else job.tile_rows * job.bins[COLUMNS]
    cdef intp rows = table_capacity(&job.geometry, job.tile_rows if bins.separable else lists, job.longest[ROWS])
    cdef intp columns = table_capacity(&job.geometry, lists, job.longest[COLUMNS])
    if job.rank == 3:
        lay_out_table(&lister.sheets, 1, table_capacity(&job.geometry, 1, job.longest[SHEETS]), scratch, used)
        lay_out_table(&lister.heights, lists, rows, scratch, used)
        rows *= lister.sheets.capacity
    if turns:
        rows, columns = lists, max(job.most_turned_taps, <intp>TURNED_TAPS)
    lay_out_table(&bins.rows, lists, rows, scratch, used)
    lay_out_table(&bins.columns, lists, columns, scratch, used)
    bins.evened = <Tap*>carve(scratch, used, LONGEST_EVEN * lists * sizeof(Tap))
    lister.sums = <double*>carve(scratch, used, job.most_turned_taps * sizeof(double))
    if turns and scratch != NULL:
        bins.rows.count = 1
        for i in range(lists + 1):
            bins.rows.starts[i], bins.rows.taps[i].cell, bins.rows.taps[i].weight = i, 0, 1


cdef inline void place_in_group(Lister* lister, Table* table, intp first, intp end, intp bin, int axis) noexcept nogil:
    """Turn the cells of some taps into offsets. Bin i reads group floor(i * groups / bins)."""
    cdef const Job* job = lister.job
    cdef intp group = bin if job.groups[axis] == job.bins[axis] else bin * job.groups[axis] // job.bins[axis]
    cdef intp tap, step = lister.map.row if axis == ROWS else lister.map.column
    group *= lister.map.group * (job.groups[COLUMNS] if axis == ROWS else 1)
    for tap in range(first, end):
        table.taps[tap].cell = table.taps[tap].cell * step + group


cdef void list_axis(Lister* lister, const Area* part, int axis, bint slopes) noexcept nogil:
    cdef const Job* job = lister.job
    cdef const Level* level = lister.level
    cdef Table* table = &lister.bins.columns if axis == COLUMNS else &lister.bins.rows
    cdef Side side = side_of(job, level, lister.box, axis, slopes)
    cdef intp i, j, bin, first, length = level.size[axis]
    cdef bint has_groups = group_count(job) > 1
    cdef double offset
    if job.rank == 3 and axis != COLUMNS:
        table = &lister.sheets if axis == SHEETS else &lister.heights
    clear(table)
    if job.offsets == NULL:
        list_bins(table, &job.geometry, &side, part.first[axis], part.end[axis], 0)
        for i in range(table.lists * has_groups):
            place_in_group(lister, table, table.starts[i], table.starts[i + 1], part.first[axis] + i, axis)
    else:
        for i in range(part.first[ROWS], part.end[ROWS]):
            for j in range(part.first[COLUMNS], part.end[COLUMNS]):
                bin, first = j if axis == COLUMNS else i, table.count
                offset = bounded(job.offsets[bin_number(lister, axis, i, j)])
                list_bins(table, &job.geometry, &side, bin, bin + 1, offset)
                if has_groups:
                    place_in_group(lister, table, first, table.count, bin, axis)
    for i in range(table.count if length != side.length else 0):
        table.taps[i].cell = min(max(table.taps[i].cell - level.crop_start[axis], 0), length - 1)


cdef void list_turned(Lister* lister, const Area* part) noexcept nogil:
    cdef intp i, j
    clear(&lister.bins.columns)
    for i in range(part.first[ROWS], part.end[ROWS]):
        for j in range(part.first[COLUMNS], part.end[COLUMNS]):
            list_turned_bin(&lister.bins.columns, &lister.turned, i, j, lister.map.row, lister.map.column, lister.sums)


cdef inline void join_sheets(Lister* lister, Pixels map) noexcept nogil:
    """List each row of each sheet. The corners of one sample stay together."""
    cdef const Table* heights = &lister.heights
    cdef const Tap* sheets = lister.sheets.taps
    cdef Table* rows = &lister.bins.rows
    cdef Tap* tap = rows.taps
    cdef intp number, sheet, row, a, b, corners = 2 if lister.job.geometry.reducer == LARGEST_SAMPLE else 1
    clear(rows)
    for number in range(heights.lists):
        for sheet from 0 <= sheet < lister.sheets.count by corners:
            for row from heights.starts[number] <= row < heights.starts[number + 1] by corners:
                for a in range(sheet, sheet + corners):
                    for b in range(row, row + corners):
                        tap.cell = sheets[a].cell * map.sheet + heights.taps[b].cell * map.row
                        tap.weight = sheets[a].weight * heights.taps[b].weight
                        tap += 1
        rows.starts[number + 1] = tap - rows.taps
    rows.lists, rows.count = heights.lists, tap - rows.taps


cdef void address(Lister* lister, Pixels map) noexcept nogil:
    """Point the tables at a map."""
    if lister.job.rank == 3:
        join_sheets(lister, map)
        map.row = 1
    elif group_count(lister.job) > 1 or lister.job.geometry.kind == ROTATED:
        map.row = map.column = 1
    lister.bins.map = map
