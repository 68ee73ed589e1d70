# Long overlapping windows along the width, built from shorter ones at a cost that grows with their logarithm.
#
# Unlike a running sum, every partial result lies inside each window that uses it.

from fold.folder cimport Folder, Pass
from fold.lines cimport Lines, fold_lines, packs_into
from fold.passes cimport fold_flat, fold_runs
from fold.rules cimport SUM, RuleId, has_second
from fold.runs cimport Taps
from fold.sideways cimport scan_sideways
from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT, OUTER, WIDTH, Axis, Span
from plan.boxes cimport Box, count_tiles, tile_at
from plan.runs cimport Run, whole_run
from plan.schedule cimport DOUBLING_BLOCK, MOST_SEEDS, MOST_TAPS
from runtime.arrays cimport Array, intp
from runtime.sizes cimport ceil_div, round_up
from simd.convert cimport is_lane_type, write_lanes
from simd.vector cimport (
    IS_FLOAT32, LANES, LANE_BITS, LANE_IS_FLOAT, Vec, lane_numbers, lane_t, load, load_once, permute, shifted, splat,
    splat_bits, store,
)
from tile.views cimport Loop, View

cdef enum:
    LEAST_SCANNED_VECTORS = 16  # From this length on, prefix sums within vectors cost less than more levels.
    LEAST_SIDEWAYS = 17         # From this length on, transposing rows for scans costs less than doubling...
    LEAST_SIDEWAYS_SUM = 9      # ... or from this, where shorter windows may not overlap.
    MOST_UNDOUBLED = 5          # A window of up to this many cells is quicker tap by tap.
    LONG_ROW = 8                # Rows of so many vectors lose little by going two vectors at a time.

# Few taps that stand for a long window.
cdef struct Seeds:
    intp count
    intp[MOST_SEEDS] offsets
    lane_t[MOST_SEEDS] codes
    intp positions      # Their positions lie this far after their values.


cdef intp parts_of(intp cells, bint exact) noexcept nogil:
    """Return into how many shorter windows to cut one; a sum needs cells left over to be added one by one."""
    cdef intp parts, best = 3
    if not exact:
        return 3 if cells <= 15 else 4 if cells <= 20 else 5
    for parts in range(4, 6):
        if parts + cells % parts <= MOST_UNDOUBLED and cells % parts <= cells % best:
            best = parts
    return best


cdef inline intp rows_in_block(intp pitch) noexcept nogil:
    return max(1, DOUBLING_BLOCK // <intp>sizeof(lane_t) // pitch)


cdef inline void add_seed(Seeds* seeds, const Folder* folder, intp origin, intp cell, intp step) noexcept nogil:
    seeds.offsets[seeds.count] = origin + cell * step
    seeds.codes[seeds.count] = <lane_t>(cell * folder.code_steps[WIDTH])
    seeds.count += 1


cdef inline Vec running_sums(Vec values, int direction) noexcept nogil:
    """Add to each lane those before it, or if `direction` is -1, those after it."""
    cdef int level
    for level in range(5):
        if 1 << level < LANES:
            values = values + shifted(values, lane_numbers() - splat_bits(direction * (1 << level)))
    return values


cdef void sum_by_scans(const lane_t* cells, lane_t* sums, intp count, intp window) noexcept nogil:
    """Give `count` windows of whole vectors, each as a suffix of one block plus a prefix of the next."""
    cdef intp block, at
    cdef Vec carry, part
    for block from 0 <= block < count by window:
        carry = splat(0)
        for at from block + window - LANES >= at >= block by LANES:
            part = running_sums(load_once(cells + at), -1)
            if at < count:
                store(sums + at, part + carry)
            carry = carry + permute(part, splat_bits(0))
        carry = splat(0)
        for at from block <= at < min(block + window, count) by LANES:
            part = running_sums(load_once(cells + at + window), 1)
            store(sums + at, load(sums + at) + (carry + shifted(part, lane_numbers() - splat_bits(1))))
            carry = carry + permute(part, splat_bits(LANES - 1))


cdef void double_window(
    Folder* folder, RuleId rule, const lane_t* rows, intp length, intp cells, intp step, int level, Seeds* seeds
) noexcept nogil:
    """List few taps, relative to `rows`, that stand for `cells` cells `step` lanes apart.

    Most taps point at windows a third to a fifth as long, which are made here in the same way.
    """
    cdef bint exact = rule == SUM
    cdef intp tap, parts = parts_of(cells, exact) if cells > MOST_UNDOUBLED else 0, part = 0
    cdef intp size = folder.buffers.doubling_size
    cdef lane_t* shorter = folder.doubling + level % 2 * size
    cdef Taps taps
    if LANE_IS_FLOAT and exact and step == 1 and LEAST_SCANNED_VECTORS * LANES <= cells <= MOST_TAPS * LANES:
        parts, part = 1, cells // LANES * LANES
        sum_by_scans(rows, shorter, length - part + 1, part)
    elif parts:
        part = cells // parts if exact else ceil_div(cells, parts)
        double_window(folder, rule, rows, length, part, step, level + 1, seeds)
        taps.count, taps.offsets, taps.codes = seeds.count, &seeds.offsets[0], &seeds.codes[0]
        taps.positions, seeds.positions = seeds.positions, 2 * size
        fold_flat(rule, rows, shorter, length - (part - 1) * step, &taps, seeds.positions)
    seeds.count = 0
    for tap in range(parts):
        add_seed(seeds, folder, shorter - rows, min(tap * part, cells - part), step)
    for tap in range(parts * part, cells):
        add_seed(seeds, folder, 0, tap, step)


cdef intp scan_lines(const Folder* folder, const Pass* step, const Axis* axis) noexcept nogil:
    """Do as many rows sideways as that suits, and count them. The stretches of a long row may stand for rows."""
    cdef const View* target = &step.target
    cdef intp top = 0, height = step.target_box.size[HEIGHT], length = step.target_box.size[WIDTH], kernel = axis.kernel
    cdef intp least = LEAST_SIDEWAYS_SUM if step.rule == SUM else LEAST_SIDEWAYS
    cdef Lines lines
    if LANE_BITS < 32 or axis.dilation * step.source.stride[WIDTH] > 1 or not is_lane_type(target.type):
        return 0
    if not max(least, LANES + 1) <= kernel <= min(length, folder.buffers.doubling_size // LANES - LANES):
        return 0
    if IS_FLOAT32 and step.rule == SUM and kernel > MOST_TAPS:
        return 0
    lines.scaling = step.scaling
    while top < height:
        lines.source = <const lane_t*>step.source.data + top * step.source.stride[HEIGHT]
        lines.target = target.data + top * target.stride[HEIGHT] * sizeof(lane_t)
        if top + LANES <= height:
            lines.rows, lines.length = Loop(LANES, step.source.stride[HEIGHT], target.stride[HEIGHT]), length
            top += LANES
        elif length >= LANES * kernel:
            lines.rows = Loop(LANES, length // LANES, length // LANES)
            top, lines.length = top + 1, length // LANES + length % LANES
        else:
            break
        lines.rows.target_step *= sizeof(lane_t)
        scan_sideways(step.rule, &lines, kernel, folder.doubling)
    return top


cdef void double_lines(Folder* folder, const Pass* step, const Axis* axis) noexcept nogil:
    """Fold one sheet of long rows at a stride of 1. Types that no kernel stores go through a row of scratch."""
    cdef const View* target = &step.target
    cdef Array array = Array(target.data, 0, target.itemsize, target.type, NULL)
    cdef intp top, row, count, height = step.target_box.size[HEIGHT], pitch = step.source.stride[HEIGHT]
    cdef intp length = step.target_box.size[WIDTH] * step.target_box.size[CHANNEL]
    cdef intp together = height if axis.kernel <= MOST_UNDOUBLED else rows_in_block(pitch)
    cdef bint is_direct = length >= 2 * LANES and (is_lane_type(target.type) or packs_into(target.type))
    cdef Seeds seeds
    cdef Lines lines
    lines.rows = Loop(1, pitch, target.stride[HEIGHT] * target.itemsize)
    lines.length, lines.packs = length, is_direct and packs_into(target.type)
    lines.offsets, lines.scaling = &seeds.offsets[0], step.scaling
    if not is_direct:
        lines.target = <char*>(folder.doubling + folder.buffers.doubling_size)  # The last level is in the other half.
        lines.length = round_up(length, 2 * LANES)
    for top from scan_lines(folder, step, axis) <= top < height by together:
        lines.source, count = <const lane_t*>step.source.data + top * pitch, min(together, height - top)
        double_window(
            folder, step.rule, lines.source, count * pitch, axis.kernel, axis.dilation * step.source.stride[WIDTH], 0,
            &seeds,
        )
        lines.taps = seeds.count
        if is_direct:
            lines.target, lines.rows.count = target.data + top * lines.rows.target_step, count
            fold_lines(step.rule, &lines)
        for row in range(top, top if is_direct else top + count):
            fold_lines(step.rule, &lines)
            write_lanes(&array, row * target.stride[HEIGHT], length, <lane_t*>lines.target)
            lines.source += pitch


cdef void double_block(Folder* folder, const Pass* whole, const Axis* axis, const Box* block, int plane) noexcept nogil:
    cdef Seeds seeds
    cdef Run[CHANNEL] runs
    cdef Pass step = whole[0]
    cdef intp first = plane * step.source.plane
    cdef int dim
    step.target_box = block[0]
    step.target.data += plane * step.target.plane * sizeof(lane_t)
    for dim in range(WIDTH):
        runs[dim] = whole_run(block, dim)
        step.source_box.start[dim] = block.start[dim]
        first += (block.start[dim] - whole.target_box.start[dim]) * step.source.stride[dim]
        step.target.data += (block.start[dim] - whole.target_box.start[dim]) * step.target.stride[dim] * sizeof(lane_t)
    runs[WIDTH] = Run(
        block.start[WIDTH], block.size[WIDTH], 1, axis.stride, Span(step.source_box.start[WIDTH], 1, 1, 0), 0
    )
    step.source.data += first * sizeof(lane_t)
    if (
        axis.stride == 1 == block.size[OUTER] * block.size[DEPTH] and not has_second(step.rule)
        and step.target.stride[WIDTH] == block.size[CHANNEL]
        and block.size[WIDTH] * block.size[CHANNEL] >= LONG_ROW * LANES
    ):
        double_lines(folder, &step, axis)
        return
    seeds.positions = step.source.plane
    double_window(
        folder, step.rule, <lane_t*>step.source.data,
        block.size[OUTER] * block.size[DEPTH] * block.size[HEIGHT] * step.source.stride[HEIGHT],
        axis.kernel, axis.dilation * step.source.stride[WIDTH], 0, &seeds,
    )
    step.source.planes, step.source.plane = 1 + has_second(step.rule), seeds.positions
    step.seeds, step.seed_offsets, step.seed_codes = seeds.count, &seeds.offsets[0], &seeds.codes[0]
    fold_runs(folder, &step, runs)


cdef void double_axis(Folder* folder, const Pass* step, const Axis* axis) noexcept nogil:
    """Fold the width of rows that have margins, a few rows at a time, at a cost that grows as log(window)."""
    cdef intp[DIMS] size
    cdef Box block
    cdef intp number, rows = rows_in_block(step.source.stride[HEIGHT])
    cdef int dim, plane
    size[WIDTH], size[CHANNEL] = step.target_box.size[WIDTH], step.target_box.size[CHANNEL]
    for dim in range(HEIGHT, -1, -1):
        size[dim] = max(1, min(rows, step.target_box.size[dim]))
        rows //= step.target_box.size[dim]
    for number in range(count_tiles(&step.target_box, size)):
        block = tile_at(&step.target_box, size, number)
        for plane in range(1 if has_second(step.rule) else step.source.planes):
            double_block(folder, step, axis, &block, plane)
