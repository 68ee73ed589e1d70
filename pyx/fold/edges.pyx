# Bins that lie between the entries of a table, along the width, and the transpose of their sums.
#
# No two such bins make a run, so these loops go from bin to bin themselves.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fold.across cimport across_lanes, join_all, reduce_values
from fold.dispatch cimport run_fold
from fold.folder cimport Folder, Pass
from fold.rules cimport DIVIDE, MAX, MIN, Max, Min, Plain, Scaling, Sum, combine, combine_two, id_of, neutral, unscaled
from fold.runs cimport DENSE, PREFETCH_BYTES, Fold
from fold.sources cimport SUMS, source_t
from plan.axis cimport CHANNEL, OUTER, OWNED, WIDTH
from plan.schedule cimport FEW_VECTORS, MOST_TAPS, STRIP
from runtime.arrays cimport intp
from simd.convert cimport fill, prefetch_vectors, store_some
from simd.vector cimport (
    LANES, LANE_BITS, LANE_IS_FLOAT, Vec, choose, first_lane, lane_ramp, lane_t, less, likely, load, load_once, splat,
    store,
)
from tile.views cimport Loop

# One row of cells and its bins. `source` and `target` are those of the first cell and the first bin, or the reverse.
cdef struct Row:
    const int64_t* edges
    intp bins
    intp first_cell, end_cell
    const lane_t* source
    lane_t* target
    intp source_step, target_step, channels
    const lane_t* array
    const lane_t* array_end
    bint divides


cdef inline intp cell_at(const Row* row, intp edge) noexcept nogil:
    """Return an edge, counted from the first cell of the row and kept inside it."""
    return min(max(<intp>row.edges[edge], row.first_cell), row.end_cell) - row.first_cell


cdef inline lane_t divisor_of(const Row* row, intp bin) noexcept nogil:
    return <lane_t>max(row.edges[bin + 1] - row.edges[bin], 1)


cdef inline Vec divided(const Row* row, intp bin, Vec total) noexcept nogil:
    return total / splat(divisor_of(row, bin)) if LANE_IS_FLOAT and row.divides else total


cdef inline Vec load_near_end(const Row* row, const lane_t* cell) noexcept nogil:
    cdef lane_t[LANES] copy
    if likely(cell + LANES <= row.array_end):
        return load(cell)
    store(copy, splat(0))
    memcpy(copy, cell, (row.array_end - cell) * sizeof(lane_t))
    return load(copy)


cdef inline Vec reduce_short_bin(Plain* rule, const lane_t* cell, intp count) noexcept nogil:
    """Take whole strips and mask what lies beyond the bin, since a branch on its length would often be mispredicted."""
    cdef Vec outside = splat(neutral(id_of(rule))), total = outside, left = splat(<lane_t>count)
    cdef Vec[STRIP] values
    cdef int i
    while count > 0:
        for i in range(STRIP):
            values[i] = choose(less(lane_ramp() + splat(i * LANES), left), load(cell + i * LANES), outside)
        total = combine_two(rule, total, combine(rule, values[0], values[1]), combine(rule, values[2], values[3]))
        cell, count, left = cell + STRIP * LANES, count - STRIP * LANES, left - splat(STRIP * LANES)
    return total


cdef void fold_single_channel(Plain* rule, Row row) noexcept nogil:
    """Run the lanes along each bin, and combine those of a vector of bins in one tree."""
    cdef Vec[LANES] totals
    cdef lane_t[LANES] divisors
    cdef intp first, i, count, start, offset = 0
    cdef Vec results
    cdef Fold fold
    fold.taps.count, fold.taps.offsets, fold.array = 1, &offset, <const char*>row.array
    for first from 0 <= first < row.bins by LANES:
        count = min(row.bins - first, <intp>LANES)
        for i in range(LANES):
            totals[i], divisors[i] = splat(neutral(id_of(rule))), 1
            if i < count:
                start = cell_at(&row, first + i)
                fold.window, divisors[i] = cell_at(&row, first + i + 1) - start, divisor_of(&row, first + i)
                if fold.window < MOST_TAPS and row.source + start + MOST_TAPS <= row.array_end:
                    totals[i] = reduce_short_bin(rule, row.source + start, fold.window)
                elif fold.window:
                    totals[i] = reduce_values(rule, <const source_t*>(row.source + start), &fold, False)
        if LANE_BITS < 32:
            for i in range(count):
                row.target[first + i] = first_lane(across_lanes(rule, totals[i]))
        else:
            results = join_all(rule, totals)
            if LANE_IS_FLOAT and row.divides:
                results = results / load(divisors)
            store_some(row.target + first, results, count)


cdef inline void fold_block(
    Plain* rule, const Row* row, const lane_t* cell, intp count, const intp* at, Vec* totals, int vectors
) noexcept nogil:
    cdef intp step = row.source_step
    cdef Vec earlier, later
    cdef int i
    for i in range(vectors):
        totals[i] = splat(neutral(id_of(rule)))
    while vectors == 1 and count and cell + (count - 1) * step + LANES > row.array_end:
        count -= 1
        totals[0] = combine(rule, totals[0], load_near_end(row, cell + count * step))
    # Few vectors need more cells at a time, to hide the latency of combining.
    while vectors <= 2 and count >= 4:
        for i in range(vectors):
            earlier = combine(rule, load_once(cell + at[i]), load_once(cell + at[i] + step))
            later = combine(rule, load_once(cell + at[i] + 2 * step), load_once(cell + at[i] + 3 * step))
            totals[i] = combine_two(rule, totals[i], earlier, later)
        cell, count = cell + 4 * step, count - 4
    for _ in range(count):
        prefetch_vectors(<const char*>cell + PREFETCH_BYTES, vectors)
        for i in range(vectors):
            totals[i] = combine(rule, totals[i], load_once(cell + at[i]))
        cell += step


cdef inline void fold_few_channels(Plain* rule, Row row, int vectors) noexcept nogil:
    """Keep a whole pixel in registers; its last vectors may overlap. Blocks of cells keep sums from drifting."""
    cdef Vec[FEW_VECTORS] totals
    cdef Vec[FEW_VECTORS] block
    cdef intp[FEW_VECTORS] at
    cdef intp bin, start, end, most = MOST_TAPS, lanes = min(row.channels, <intp>LANES) if vectors == 1 else LANES
    cdef int i
    for i in range(vectors):
        at[i] = i * LANES if 2 * i < vectors else min(i * LANES, row.channels - LANES)
    for bin in range(row.bins):
        start, end = cell_at(&row, bin), cell_at(&row, bin + 1)
        fold_block(rule, &row, row.source + start * row.source_step, min(end - start, most), at, totals, vectors)
        while end - start > most:
            start += most
            fold_block(rule, &row, row.source + start * row.source_step, min(end - start, most), at, block, vectors)
            for i in range(vectors):
                totals[i] = combine(rule, totals[i], block[i])
        for i in range(vectors):
            store_some(row.target + at[i], divided(&row, bin, totals[i]), lanes)
        row.target += row.target_step


cdef void fold_narrow(Plain* rule, const Row* row) noexcept nogil:
    if row.source_step == 1 == row.target_step:
        fold_single_channel(rule, row[0])
    elif row.channels <= LANES:
        fold_few_channels(rule, row[0], 1)
    elif row.channels <= 2 * LANES:
        fold_few_channels(rule, row[0], 2)
    elif row.channels <= 4 * LANES:
        fold_few_channels(rule, row[0], 4)
    else:
        fold_few_channels(rule, row[0], FEW_VECTORS)


cdef void fold_wide(Folder* folder, const Pass* step, const Row* row, const char* source) noexcept nogil:
    """Hand each bin to the usual kernels, with as many of the same taps as it has cells."""
    cdef intp bin, start, tap, pixel = row.source_step * step.source.itemsize
    cdef Fold fold
    for tap in range(min(folder.buffers.most_taps, row.end_cell - row.first_cell)):
        folder.offsets[tap] = tap * row.source_step
    fold.rows = fold.sheets = Loop(1, 0, 0)
    fold.mode, fold.length, fold.taps.offsets, fold.scaling = DENSE, row.channels, folder.offsets, unscaled()
    fold.prefetches, fold.target_ahead, fold.shares_cells = step.source.streams, 0, False
    for bin in range(row.bins):
        start = cell_at(row, bin)
        fold.source, fold.target = source + start * pixel, row.target + bin * row.target_step
        fold.taps.count = cell_at(row, bin + 1) - start
        fold.source_ahead = max(<intp>PREFETCH_BYTES, fold.taps.count * pixel)
        if row.divides:
            fold.scaling = Scaling(DIVIDE, 0, 0, splat(divisor_of(row, bin)))
        run_fold(step.rule, step.source.type, &fold)


cdef inline void repeat(const Row* row, intp start, intp end, intp at, Vec value) noexcept nogil:
    """Give some cells a value from channel `at` on. A store may run past a bin, since later ones repair that."""
    cdef intp cell, cells = row.end_cell - row.first_cell, lanes = min(row.channels - at, <intp>LANES)
    cdef int i
    if row.target_step == 1 and end + STRIP * LANES <= cells:
        value = splat(first_lane(value))
        for cell from start <= cell < end by STRIP * LANES:
            for i in range(STRIP):
                store(row.target + cell + i * LANES, value)
    elif row.target_step == 1:
        fill(row.target + start, end - start, first_lane(value))
    elif lanes == LANES or (row.target_step == row.channels < LANES and end + LANES <= cells):
        for cell in range(start, end):
            store(row.target + cell * row.target_step + at, value)
    else:
        for cell in range(start, end):
            store_some(row.target + cell * row.target_step + at, value, lanes)


cdef void spread_bins(Row row) noexcept nogil:
    """Give each cell its bin's value, or 0 if it lies in none of these bins."""
    cdef intp bin, at, cell, start = 0, end = cell_at(&row, 0), cells = row.end_cell - row.first_cell
    cdef intp pixel_bytes = row.channels * sizeof(lane_t)
    cdef bint is_wide = row.channels > FEW_VECTORS * LANES
    cdef const lane_t* source
    cdef Vec value = splat(0)
    for bin in range(-1, row.bins + 1):
        source = row.source + bin * row.source_step
        for at from 0 <= at < row.channels * (start < end) by LANES:
            value = divided(&row, bin, load_near_end(&row, source + at)) if 0 <= bin < row.bins else splat(0)
            repeat(&row, start, start + 1 if is_wide else end, at, value)
        for cell in range(start + 1, end if is_wide else 0):
            memcpy(row.target + cell * row.target_step, row.target + start * row.target_step, pixel_bytes)
        start, end = end, cell_at(&row, bin + 2) if bin + 1 < row.bins else cells


cdef void fold_edges(Folder* folder, const Pass* step) noexcept nogil:
    cdef bint spreads = folder.axes[WIDTH].kind == OWNED
    cdef const char* source
    cdef intp plane, outer
    cdef Row row
    row.edges = folder.axes[WIDTH].edges + (step.source_box.start[WIDTH] if spreads else step.target_box.start[WIDTH])
    row.bins = step.source_box.size[WIDTH] if spreads else step.target_box.size[WIDTH]
    row.first_cell = step.target_box.start[WIDTH] if spreads else step.source_box.start[WIDTH]
    row.end_cell = row.first_cell + (step.target_box.size[WIDTH] if spreads else step.source_box.size[WIDTH])
    row.source_step, row.target_step = step.source.stride[WIDTH], step.target.stride[WIDTH]
    row.channels, row.divides = step.target_box.size[CHANNEL], folder.divides
    row.array = <const lane_t*>step.source.data - step.source.behind
    row.array_end = <const lane_t*>step.source.data + step.source.available
    for plane in range(step.source.planes):
        for outer in range(step.target_box.size[OUTER]):
            source = step.source.data
            source += (plane * step.source.plane + outer * step.source.stride[OUTER]) * step.source.itemsize
            row.source = <const lane_t*>source
            row.target = <lane_t*>step.target.data + plane * step.target.plane + outer * step.target.stride[OUTER]
            if spreads:
                spread_bins(row)
            elif row.channels > FEW_VECTORS * LANES:
                fold_wide(folder, step, &row, source)
            elif step.rule == MAX:
                fold_narrow(<Max*>NULL, &row)
            elif step.rule == MIN:
                fold_narrow(<Min*>NULL, &row)
            elif SUMS:
                fold_narrow(<Sum*>NULL, &row)
