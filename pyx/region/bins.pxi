# The loops over the bins of one box: a gather, its transpose, and a search for the maximum.
#
# `wide` loops hold LANES channels in a vector. The others hold one, and need no transposed copy of a planar map.

cdef enum:
    STRIP = 4   # vectors side by side, which share the work of reading a tap

cdef enum Loop:
    GATHER, SCATTER, CELLS, CELLS_AND_WINNERS, CORNERS, SAMPLES

# One tag for each loop, so that each is compiled as a function of its own.
cdef struct Gather:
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
    Scatter
    Cells
    CellsAndWinners
    Corners
    Pairs

cdef struct Bins:
    Table rows, columns
    intp height, width
    bint separable      # else each bin has a list of its own in both tables
    Pixels map          # addressed by the cells in the tables
    Pixels pooled       # addressed by bin
    Pixels winners      # the cell that won, or for weighted taps the pair's number in row-major order; -1 for none
    intp map_width
    lane_t empty

cdef struct Taps:
    const Tap* rows
    const Tap* columns
    intp height, width


cdef inline Taps taps_of(const Bins* bins, intp i, intp j) noexcept nogil:
    cdef const intp* rows = bins.rows.starts + (i if bins.separable else i * bins.width + j)
    cdef const intp* columns = bins.columns.starts + (j if bins.separable else i * bins.width + j)
    return Taps(bins.rows.taps + rows[0], bins.columns.taps + columns[0], rows[1] - rows[0], columns[1] - columns[0])


cdef inline Vec get(const lane_t* first, intp number, intp step, bint wide) noexcept nogil:
    return load_once(first + number * LANES) if wide else splat(first[number * step])


cdef inline void put(lane_t* first, intp number, intp step, Vec value, bint wide) noexcept nogil:
    if wide:
        store(first + number * LANES, value)
    else:
        first[number * step] = first_lane(value)


cdef inline void gather(Pixels map, Taps taps, Vec* total, int count, bint wide) noexcept nogil:
    cdef Vec[STRIP] row_total
    cdef const lane_t* cell
    cdef intp row, column
    cdef int n
    for n in range(count):
        total[n] = splat(0)
    for row in range(taps.height):
        for n in range(count):
            row_total[n] = splat(0)
        for column in range(taps.width):
            cell = map.data + taps.rows[row].cell * map.row + taps.columns[column].cell * map.column
            if wide and count == STRIP:
                prefetch(cell + (STRIP + 1) * LANES)
                prefetch(cell + (STRIP + 3) * LANES)
            for n in range(count):
                row_total[n] = multiply_add(get(cell, n, map.channel, wide), splat(taps.columns[column].weight), row_total[n])
        for n in range(count):
            total[n] = multiply_add(row_total[n], splat(taps.rows[row].weight), total[n])


cdef inline void scatter(Pixels map, Taps taps, const Vec* gradient, int count, bint wide) noexcept nogil:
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
            for n in range(count):
                put(cell, n, map.channel, multiply_add(row_share[n], weight, get(cell, n, map.channel, wide)), wide)


cdef inline Vec candidate(Pixels map, const Tap* row, const Tap* column, intp n, Loop loop, bint wide) noexcept nogil:
    cdef Vec value = get(map.data + row.cell * map.row + column.cell * map.column, n, map.channel, wide)
    cdef Vec total = splat(0)
    cdef int a, b
    if loop == CELLS or loop == CELLS_AND_WINNERS:
        return value
    if row.weight * column.weight == 0:
        return total
    if loop == CORNERS:
        return value * splat(row.weight * column.weight)
    for a in range(2):
        for b in range(2):
            value = get(map.data + row[a].cell * map.row + column[b].cell * map.column, n, map.channel, wide)
            total = total + value * splat(row[a].weight * column[b].weight)
    return total


cdef inline void search(Pixels map, Taps taps, intp map_width, Vec* best, Vec* winner, Loop loop, int count, bint wide) noexcept nogil:
    cdef intp row, column, step = 2 if loop == SAMPLES else 1
    cdef Vec value, position
    cdef Bits wins
    cdef int n
    for n in range(count):
        best[n] = candidate(map, taps.rows, taps.columns, n, loop, wide)
        winner[n] = splat(<lane_t>(taps.rows.cell * map_width + taps.columns.cell if loop == CELLS_AND_WINNERS else 0))
    for row from 0 <= row < taps.height by step:
        for column from 0 <= column < taps.width by step:
            position = splat(<lane_t>(
                taps.rows[row].cell * map_width + taps.columns[column].cell if loop == CELLS_AND_WINNERS
                else row * taps.width + column
            ))
            for n in range(count):
                value = candidate(map, taps.rows + row, taps.columns + column, n, loop, wide)
                if loop == CELLS:
                    best[n] = nan_where(either_nan(value, value), larger(value, best[n]))
                else:
                    wins = ~at_most(value, best[n]) & equal(best[n], best[n])
                    best[n], winner[n] = choose(wins, value, best[n]), choose(wins, position, winner[n])


cdef inline void visit_strip(const Bins* bins, intp channel, Loop loop, int count, bint wide, Bits unseen) noexcept nogil:
    """Do all bins for `count` vectors from `channel` on. Only `unseen` lanes may be added to the map."""
    cdef Pixels map = bins.map, pooled = bins.pooled, winners = bins.winners
    cdef Vec[STRIP] values
    cdef Vec[STRIP] winner
    cdef Taps taps
    cdef lane_t* bin
    cdef intp i, j
    cdef int n
    map.data += channel * map.channel
    for i in range(bins.height):
        for j in range(bins.width):
            taps = taps_of(bins, i, j)
            bin = pooled.data + channel * pooled.channel + i * pooled.row + j * pooled.column
            if loop == SCATTER:
                for n in range(count):
                    values[n] = zero_unless(unseen, get(bin, n, pooled.channel, wide))
                scatter(map, taps, values, count, wide)
                continue
            if taps.height == 0 or taps.width == 0:
                for n in range(count):
                    values[n], winner[n] = splat(bins.empty), splat(-1)
            elif loop == GATHER:
                gather(map, taps, values, count, wide)
            else:
                search(map, taps, bins.map_width, values, winner, loop, count, wide)
            for n in range(count):
                put(bin, n, pooled.channel, values[n], wide)
                if loop > CELLS:
                    put(winners.data + channel + i * winners.row + j * winners.column, n, 1, winner[n], wide)


cdef inline void visit_channels(const Bins* given, intp channels, Loop loop, bint wide) noexcept nogil:
    cdef Bins bins = given[0]
    cdef intp at, done = 0, step = LANES if wide else 1
    while loop <= CELLS_AND_WINNERS and done + STRIP * step <= channels:
        visit_strip(&bins, done, loop, STRIP, wide, splat_bits(-1))
        done += STRIP * step
    while done < channels:
        at = min(done, channels - step)
        visit_strip(&bins, at, loop, 1, wide, at_most(splat(<lane_t>(done - at)), lane_ramp()))
        done += step


cdef void visit_as(Tag* _tag, const Bins* bins, intp channels, bint wide) noexcept nogil:
    cdef Loop loop = (
        GATHER if Tag is Gather else SCATTER if Tag is Scatter else CELLS if Tag is Cells
        else CELLS_AND_WINNERS if Tag is CellsAndWinners else CORNERS if Tag is Corners else SAMPLES
    )
    if wide:
        visit_channels(bins, max(channels, <intp>LANES), loop, True)
    else:
        visit_channels(bins, channels, loop, False)


cdef void reduce_bins(const Bins* bins, intp channels, Reducer reducer, bint locates, bint wide) noexcept nogil:
    if reducer == MEAN:
        visit_as(<Gather*>NULL, bins, channels, wide)
    elif reducer == LARGEST_CORNER:
        visit_as(<Corners*>NULL, bins, channels, wide)
    elif reducer == LARGEST_SAMPLE:
        visit_as(<Pairs*>NULL, bins, channels, wide)
    elif locates:
        visit_as(<CellsAndWinners*>NULL, bins, channels, wide)
    else:
        visit_as(<Cells*>NULL, bins, channels, wide)


cdef void send_to_weighted_winners(const Bins* bins, intp channels, Reducer reducer) noexcept nogil:
    cdef intp i, j, channel, winner, corners = 2 if reducer == LARGEST_SAMPLE else 1
    cdef const Tap* row
    cdef const Tap* column
    cdef lane_t gradient
    cdef Taps taps
    cdef int a, b
    for i in range(bins.height):
        for j in range(bins.width):
            taps = taps_of(bins, i, j)
            for channel in range(channels if taps.height and taps.width else 0):
                winner = <intp>bins.winners.data[i * bins.winners.row + j * bins.winners.column + channel]
                row, column = taps.rows + winner // taps.width, taps.columns + winner % taps.width
                gradient = bins.pooled.data[i * bins.pooled.row + j * bins.pooled.column + channel * bins.pooled.channel]
                for a in range(corners if row.weight * column.weight != 0 else 0):
                    for b in range(corners):
                        bins.map.data[row[a].cell * bins.map.row + column[b].cell * bins.map.column + channel * bins.map.channel] += (
                            gradient * row[a].weight * column[b].weight
                        )


ctypedef fused Index:
    int64_t
    lane_t


cdef inline bint send_along(
    const Index* indices, intp index_step, const lane_t* gradient, intp step, intp count, lane_t* map, intp map_step,
    intp pitch, intp cells,
) noexcept nogil:
    cdef bint in_range = True
    cdef int64_t index
    cdef intp i
    for i in range(count):
        index = <int64_t>indices[i * index_step]
        if <uint64_t>index < <uint64_t>cells:
            map[index * pitch + i * map_step] += gradient[i * step]
        elif index != -1:
            in_range = False
    return in_range


cdef bint send_to_cells(const Bins* bins, const Index* indices, intp index_channel, intp index_bin, intp channels, intp cells) noexcept nogil:
    """Add each bin's gradient to the cell at its index in a map of whole rows; tell whether all were in range."""
    cdef Pixels map = bins.map, pooled = bins.pooled
    cdef intp n, count = bins.height * bins.width
    cdef bint in_range = True
    if pooled.column == 1 == index_bin == map.column:
        for n in range(channels):
            in_range &= send_along(indices + n * index_channel, 1, pooled.data + n * pooled.channel, 1, count, map.data + n * map.channel, 0, 1, cells)
    else:
        for n in range(count):
            in_range &= send_along(
                indices + n * index_bin, index_channel, pooled.data + n * pooled.column, pooled.channel, channels,
                map.data, map.channel, map.column, cells,
            )
    return in_range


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
