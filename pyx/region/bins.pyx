# The loops over the bins of one box: a gather, its transpose, and a search for the maximum.

from region.pixels cimport CONVERTED, PLANAR, WIDE, Access, Pixels
from region.tables cimport LARGEST_CORNER, LARGEST_SAMPLE, MEAN, Reducer, Table, Tap
from runtime.arrays cimport intp
from simd.convert cimport prefetch_vectors, read_one
from simd.vector cimport (
    LANES, LOWEST, VECTOR_BYTES, Flags, Vec, at_most, choose, equal, every_lane, first_lane, lane_ramp, lane_t, larger,
    load, load_once, multiply_add, nan_if_either, prefetch, splat, store, zero_unless,
)

cdef enum Loop:
    GATHER, LONG_GATHER, SCATTER, CELLS, CELLS_AND_WINNERS, CORNERS, SAMPLES

# One tag for each loop, so that each is compiled as a function of its own.
cdef struct Gather:
    char tag

cdef struct LongGather:
    char tag

cdef struct Scatter:
    char tag

cdef struct Cells:
    char tag

cdef struct CellsAndWinners:
    char tag

cdef struct Corners:
    char tag

cdef struct Pairs:
    char tag

ctypedef fused Tag:
    Gather
    LongGather
    Scatter
    Cells
    CellsAndWinners
    Corners
    Pairs


cdef inline bint weighs_candidates(Loop loop) noexcept nogil:
    return loop == CORNERS or loop == SAMPLES


cdef inline bint finds_winners(Loop loop) noexcept nogil:
    return loop == CELLS_AND_WINNERS or weighs_candidates(loop)


cdef inline Vec get(const lane_t* first, intp number, intp step, Access access) noexcept nogil:
    return load_once(first + number * LANES) if access == WIDE else splat(first[number * step])


cdef inline Vec get_cell(Pixels map, const lane_t* first, intp number, Access access) noexcept nogil:
    if access == CONVERTED:
        return splat(read_one(map.array, first - <const lane_t*>map.array.data + number * map.channel))
    return get(first, number, map.channel, access)


cdef inline void put(lane_t* first, intp number, intp step, Vec value, Access access) noexcept nogil:
    if access == WIDE:
        store(first + number * LANES, value)
    else:
        first[number * step] = first_lane(value)


cdef inline const lane_t* cell_at(const lane_t* row, Pixels map, Taps taps, intp column, int even) noexcept nogil:
    """Evened lists hold offsets in place of cells."""
    return row + taps.columns[column].cell * (1 if even else map.column)


cdef inline void fetch_ahead(const lane_t* cell, Pixels map, intp column, int count, Access access) noexcept nogil:
    cdef int n
    if count == STRIP and access == PLANAR and column == 0:
        for n in range(STRIP):
            prefetch(cell + (STRIP + n) * map.channel)


cdef inline void gather(Pixels map, Taps taps, Vec* total, int count, Access access, int even) noexcept nogil:
    cdef Vec[STRIP] row_total
    cdef Vec value, weight
    cdef const lane_t* cell
    cdef intp row, column
    cdef int n
    for n in range(count):
        total[n] = splat(0)
    for row in range(taps.height):
        for n in range(count):
            row_total[n] = splat(0)
        for column in range(even or taps.width):
            cell = cell_at(map.data + taps.rows[row].cell * map.row, map, taps, column, even)
            weight = splat(taps.columns[column].weight)
            fetch_ahead(cell, map, column, count, access)
            for n in range(count):
                value = get_cell(map, cell, n, access)
                row_total[n] = value * weight if even and column == 0 else multiply_add(value, weight, row_total[n])
        for n in range(count):
            total[n] = multiply_add(row_total[n], splat(taps.rows[row].weight), total[n])


cdef inline void gather_blocks(Pixels map, Taps taps, Vec* total, int count, Access access) noexcept nogil:
    """Gather block by block, and add the blocks' sums in pairs, as a binary counter carries."""
    cdef Vec[48 * STRIP] pending
    cdef intp top, left, carries, blocks = 0, depth = 0, longest = LONGEST_SUM
    cdef Taps block
    cdef int n
    for top from 0 <= top < taps.height by LONGEST_SUM:
        for left from 0 <= left < taps.width by LONGEST_SUM:
            block.rows, block.height = taps.rows + top, min(taps.height - top, longest)
            block.columns, block.width = taps.columns + left, min(taps.width - left, longest)
            gather(map, block, total, count, access, 0)
            carries, blocks = blocks, blocks + 1
            if top + longest >= taps.height and left + longest >= taps.width:
                carries = (<intp>1 << depth) - 1
            while carries & 1:
                carries, depth = carries >> 1, depth - 1
                for n in range(count):
                    total[n] = pending[depth * STRIP + n] + total[n]
            for n in range(count):
                pending[depth * STRIP + n] = total[n]
            depth += 1


cdef inline void scatter(Pixels map, Taps taps, const Vec* gradient, int count, Access access) noexcept nogil:
    cdef Vec[STRIP] row_share
    cdef Vec weight
    cdef lane_t* cell
    cdef intp row, column
    cdef int n
    for row in range(taps.height):
        for n in range(count):
            row_share[n] = gradient[n] * splat(taps.rows[row].weight)
        for column in range(taps.width):
            cell = map.data + taps.rows[row].cell * map.row + taps.columns[column].cell * map.column
            weight = splat(taps.columns[column].weight)
            fetch_ahead(cell, map, column, count, access)
            for n in range(count):
                put(cell, n, map.channel, multiply_add(row_share[n], weight, get_cell(map, cell, n, access)), access)


cdef inline void largest_cell(Pixels map, Taps taps, Vec* best, int count, Access access, int even) noexcept nogil:
    """Take the columns two at a time; one that is taken twice changes nothing."""
    cdef const lane_t* first
    cdef const lane_t* second
    cdef intp row, column, width = even or taps.width
    cdef Vec a, b
    cdef int n
    for n in range(count):
        best[n] = splat(LOWEST)
    for row in range(taps.height):
        for column from 0 <= column < width by 2:
            first = cell_at(map.data + taps.rows[row].cell * map.row, map, taps, column, even)
            second = cell_at(map.data + taps.rows[row].cell * map.row, map, taps, min(column + 1, width - 1), even)
            for n in range(count):
                a, b = get_cell(map, first, n, access), get_cell(map, second, n, access)
                best[n] = nan_if_either(a, b, larger(larger(b, a), best[n]))


cdef inline Vec candidate(
    Pixels map, const Tap* row, const Tap* column, intp row_corners, intp n, Loop loop, Access access
) noexcept nogil:
    cdef Vec value = get_cell(map, map.data + row.cell * map.row + column.cell * map.column, n, access)
    cdef Vec total = splat(0)
    cdef int a, b
    if loop == CELLS_AND_WINNERS:
        return value
    if row.weight * column.weight == 0:
        return total
    if loop == CORNERS:
        return value * splat(row.weight * column.weight)
    for a in range(row_corners):
        for b in range(2):
            value = get_cell(map, map.data + row[a].cell * map.row + column[b].cell * map.column, n, access)
            total = total + value * splat(row[a].weight * column[b].weight)
    return total


cdef inline void search(
    Pixels map, Taps taps, const Bins* bins, Vec* best, Vec* winner, Loop loop, int count, Access access
) noexcept nogil:
    cdef intp row, column, step = 2 if loop == SAMPLES else 1, row_step = bins.row_corners if loop == SAMPLES else 1
    cdef intp map_width = bins.map_width
    cdef Vec value, position
    cdef Flags wins
    cdef int n
    for n in range(count):
        best[n] = candidate(map, taps.rows, taps.columns, row_step, n, loop, access)
        winner[n] = splat(<lane_t>(taps.rows.cell * map_width + taps.columns.cell if loop == CELLS_AND_WINNERS else 0))
    for row from 0 <= row < taps.height by row_step:
        for column from 0 <= column < taps.width by step:
            position = splat(<lane_t>(
                taps.rows[row].cell * map_width + taps.columns[column].cell if loop == CELLS_AND_WINNERS
                else row * taps.width + column
            ))
            for n in range(count):
                value = candidate(map, taps.rows + row, taps.columns + column, row_step, n, loop, access)
                wins = ~at_most(value, best[n]) & equal(best[n], best[n])
                best[n], winner[n] = choose(wins, value, best[n]), choose(wins, position, winner[n])


cdef inline void visit_bin(
    const Bins* bins, Taps taps, intp i, intp j, intp channel, Loop loop, int count, Access access, int even,
    Flags unseen,
) noexcept nogil:
    """Do one bin for `count` vectors from `channel` on. Only `unseen` lanes may be added to the map."""
    cdef Pixels map = bins.map, pooled = bins.pooled, winners = bins.winners
    cdef lane_t* bin = (
        pooled.data + channel * (1 if access == WIDE else pooled.channel) + i * pooled.row + j * pooled.column
    )
    cdef Vec[STRIP] values
    cdef Vec[STRIP] winner
    cdef int n
    map.data += channel * (1 if access == WIDE else map.channel)
    if loop == SCATTER:
        for n in range(count):
            values[n] = zero_unless(unseen, get(bin, n, pooled.channel, access))
        scatter(map, taps, values, count, access)
        return
    if taps.height == 0 or taps.width == 0:
        for n in range(count):
            values[n], winner[n] = splat(bins.empty), splat(-1)
    elif loop == GATHER:
        gather(map, taps, values, count, access, even)
    elif loop == LONG_GATHER:
        gather_blocks(map, taps, values, count, access)
    elif loop == CELLS:
        largest_cell(map, taps, values, count, access, even)
    else:
        search(map, taps, bins, values, winner, loop, count, access)
    for n in range(count):
        put(bin, n, pooled.channel, values[n], access)
        if finds_winners(loop):
            put(winners.data + channel + i * winners.row + j * winners.column, n, 1, winner[n], access)


cdef inline void fetch_strip(Pixels map, Taps taps, intp channel) noexcept nogil:
    cdef const lane_t* cell
    cdef intp row, column
    for row in range(taps.height):
        for column in range(taps.width):
            cell = map.data + taps.rows[row].cell * map.row + taps.columns[column].cell * map.column + channel
            prefetch_vectors(cell, STRIP)


cdef inline void visit_vectors(const Bins* bins, intp channels, Loop loop, int even) noexcept nogil:
    """Go bin by bin, since a pixel's channels are adjacent."""
    cdef intp i, j, at, done
    cdef const char* ahead = bins.ahead
    cdef Taps taps, following
    for i in range(bins.height):
        for j in range(bins.width):
            taps, done = taps_of(bins, i, j, even), 0
            if bins.streams:
                following = taps_of(bins, i + (j + 1 == bins.width and i + 1 < bins.height), (j + 1) % bins.width, 0)
            while not weighs_candidates(loop) and done + STRIP * LANES <= channels:
                if ahead != NULL:
                    prefetch_vectors(ahead, STRIP)
                    ahead += STRIP * VECTOR_BYTES
                if bins.streams:
                    fetch_strip(bins.map, following, done)
                visit_bin(bins, taps, i, j, done, loop, STRIP, WIDE, even, every_lane(True))
                done += STRIP * LANES
            if loop == GATHER and channels - done >= 2 * LANES:
                visit_bin(bins, taps, i, j, done, loop, 2, WIDE, even, every_lane(True))
                done += 2 * LANES
            while done < channels:
                at = min(done, channels - LANES)
                visit_bin(bins, taps, i, j, at, loop, 1, WIDE, even, at_most(splat(<lane_t>(done - at)), lane_ramp()))
                done += LANES


cdef inline intp visit_planes(
    const Bins* bins, intp done, intp channels, Loop loop, int count, Access access, int even
) noexcept nogil:
    """Go `count` channels at a time while that many are left, and return how many are then done."""
    cdef intp i, j
    while done + count <= channels:
        for i in range(bins.height):
            for j in range(bins.width):
                visit_bin(bins, taps_of(bins, i, j, even), i, j, done, loop, count, access, even, every_lane(True))
        done += count
    return done


cdef inline void visit(const Bins* given, intp channels, Loop loop, Access access, int even) noexcept nogil:
    cdef Bins bins = given[0]
    cdef intp done = 0
    if access == WIDE:
        visit_vectors(&bins, max(channels, <intp>LANES), loop, even)
        return
    if not finds_winners(loop):
        done = visit_planes(&bins, 0, channels, loop, STRIP, PLANAR, even) if loop != LONG_GATHER else 0
        done = visit_planes(&bins, done, channels, loop, 3, PLANAR, even)
    visit_planes(&bins, done, channels, loop, 1, PLANAR, even)


cdef inline void visit_converted(const Bins* given, intp channels, Loop loop) noexcept nogil:
    cdef Bins bins = given[0]
    cdef intp done = visit_planes(&bins, 0, channels, loop, 3, CONVERTED, 0) if loop == GATHER else 0
    visit_planes(&bins, done, channels, loop, 1, CONVERTED, 0)


cdef intp longest_list(const Table* table) noexcept nogil:
    cdef intp number, longest = 0
    for number in range(table.lists):
        longest = max(longest, table.starts[number + 1] - table.starts[number])
    return longest


cdef inline bint has_long_list(const Table* table) noexcept nogil:
    return table.count > LONGEST_SUM and longest_list(table) > LONGEST_SUM


cdef int even_out(const Bins* bins) noexcept nogil:
    """Repeat taps until all short lists of columns are equally long, and return that length, or 0 if any is long.

    Loops of one fixed length are unrolled, and never mispredicted.
    """
    cdef const Table* table = &bins.columns
    cdef Tap* evened
    cdef intp number, tap, count, longest = longest_list(table)
    if longest > LONGEST_EVEN:
        return 0
    longest = 2 if longest <= 2 else LONGEST_EVEN
    for number in range(table.lists):
        evened, count = bins.evened + number * longest, table.starts[number + 1] - table.starts[number]
        for tap in range(count):
            evened[tap] = table.taps[table.starts[number] + tap]
            evened[tap].cell *= bins.map.column
        for tap in range(count, longest if count else 0):
            # Halves add up exactly, where a weight of zero would turn an infinity into NaN.
            evened[tap - 1].weight /= 2
            evened[tap] = evened[tap - 1]
    return <int>longest


cdef void visit_as(Tag* _tag, const Bins* bins, intp channels, Access access) noexcept nogil:
    cdef Loop loop = (
        GATHER if Tag is Gather else LONG_GATHER if Tag is LongGather else SCATTER if Tag is Scatter
        else CELLS if Tag is Cells else CELLS_AND_WINNERS if Tag is CellsAndWinners else CORNERS if Tag is Corners
        else SAMPLES
    )
    if Tag is not Scatter and access == CONVERTED:
        visit_converted(bins, channels, loop)
        return
    cdef int even = even_out(bins) if loop == GATHER or loop == CELLS else 0
    if even == 2:
        visit(bins, channels, loop, access, 2)
    elif even:
        visit(bins, channels, loop, access, LONGEST_EVEN)
    else:
        visit(bins, channels, loop, access, 0)


cdef void reduce_bins(const Bins* bins, intp channels, Reducer reducer, bint locates, Access access) noexcept nogil:
    if reducer == MEAN and (has_long_list(&bins.rows) or has_long_list(&bins.columns)):
        visit_as(<LongGather*>NULL, bins, channels, access)
    elif reducer == MEAN:
        visit_as(<Gather*>NULL, bins, channels, access)
    elif reducer == LARGEST_CORNER:
        visit_as(<Corners*>NULL, bins, channels, access)
    elif reducer == LARGEST_SAMPLE:
        visit_as(<Pairs*>NULL, bins, channels, access)
    elif locates:
        visit_as(<CellsAndWinners*>NULL, bins, channels, access)
    else:
        visit_as(<Cells*>NULL, bins, channels, access)


cdef void scatter_bins(const Bins* bins, intp channels, Access access) noexcept nogil:
    visit_as(<Scatter*>NULL, bins, channels, access)


cdef double dot(const lane_t* a, const lane_t* b, intp count) noexcept nogil:
    cdef lane_t[LANES] lanes
    cdef Vec total = splat(0)
    cdef double result = 0
    cdef intp i, whole = count // LANES * LANES
    for i from 0 <= i < whole by LANES:
        total = multiply_add(load(a + i), load(b + i), total)
    store(lanes, total)
    for i in range(LANES):
        result += lanes[i]
    for i in range(whole, count):
        result += a[i] * b[i]
    return result
