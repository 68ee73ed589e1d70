# Windows at a stride of 1 over long rows, as in the filter of an image.
#
# A batch of rows is folded along the height and at once along the width, so that it never leaves the core's caches.
# Padding and borders cost next to nothing: a table says where each row lies, and margins are filled after the height.

from fold.dispatch cimport run_fold
from fold.doubling cimport double_lines
from fold.folder cimport Folder, Pass
from fold.passes cimport fold_axes
from fold.rules cimport neutral, unscaled
from fold.runs cimport Fold, one_row
from fold.stacks cimport Stack, fold_stack
from plan.axis cimport CHANNEL, DEPTH, HEIGHT, OUTER, WIDTH, Axis, Span, padded_range
from plan.boxes cimport Box
from plan.runs cimport Run
from plan.schedule cimport (
    BATCH_BYTES, MOST_TAPS, STRIP, TALLEST_BATCH, TALLEST_STACK, filter_pitch, kept_totals, stack_height,
)
from runtime.arrays cimport Array, intp
from runtime.sizes cimport round_up
from simd.convert cimport fill, write_lanes
from simd.vector cimport LANES, lane_t
from tile.borders cimport Border, copy_pixel, repeated_cell
from tile.views cimport scratch_view, sheet_of

# The scratch of a piece. Its rows are `pitch` lanes apart.
cdef struct Batch:
    lane_t* rows        # Each holds the positions `held`. Its `length` lanes of cells start `before` lanes in.
    Span held
    intp before, length, pitch, height
    const char* blank   # This row stands for padding. If it is NULL, only unwanted windows lack rows.
    lane_t* totals      # This is a ring of one row more than a stack reads.


cdef Batch start_batch(const Folder* folder, const Pass* step) noexcept nogil:
    """Lay out the scratch, and fill in the padding. A border may repeat any cell, so there rows are whole."""
    cdef const Axis* width = &folder.axes[WIDTH]
    cdef intp row, first = step.source_box.start[WIDTH], cells = step.source_box.size[WIDTH]
    cdef intp channels = step.target_box.size[CHANNEL], stack = stack_height(&folder.axes[HEIGHT])
    cdef Batch batch
    batch.held = padded_range(width, step.target_box.start[WIDTH], step.target_box.size[WIDTH])
    if folder.borders != NULL:
        batch.held = padded_range(width, 0, width.targets)
        first, cells = -folder.borders[WIDTH].origin, folder.borders[WIDTH].length
    batch.before, batch.length = (first - batch.held.first) * channels * (cells > 0), cells * channels
    batch.pitch = filter_pitch(batch.held.count * channels, sizeof(lane_t))
    batch.height = min(BATCH_BYTES // <intp>sizeof(lane_t) // batch.pitch, <intp>TALLEST_BATCH) // stack * stack
    batch.height = min(max(batch.height, stack), round_up(step.target_box.size[HEIGHT], stack))
    # Unaligned stores cost double, so it is the cells that start on a vector, not the margin.
    batch.rows = folder.filtering + (-batch.before & LANES - 1)
    batch.totals = folder.filtering + (batch.height + 1) * batch.pitch
    batch.blank = <char*>(batch.totals + (kept_totals(&folder.axes[HEIGHT]) + 1) * batch.pitch)
    cdef Array blank = Array(<char*>batch.blank, 0, step.source.itemsize, step.source.type, NULL)
    if step.source_box.size[HEIGHT] == step.target_box.size[HEIGHT] + folder.axes[HEIGHT].kernel - 1:
        batch.blank = NULL
    elif batch.length:
        fill(batch.totals, batch.length, neutral(step.rule))
        write_lanes(&blank, 0, batch.length, batch.totals)
    for row in range(batch.height):
        fill(batch.rows + row * batch.pitch, batch.before, neutral(step.rule))
        fill(
            batch.rows + row * batch.pitch + batch.before + batch.length, batch.pitch - batch.before - batch.length,
            neutral(step.rule),
        )
    return batch


cdef void list_rows(
    const Folder* folder, const Pass* step, const Batch* batch, intp first, intp count, const char** rows
) noexcept nogil:
    """Find the rows at `count` positions from `first` on."""
    cdef const Box* box = &step.source_box
    cdef const char* origin = step.source.data
    cdef intp i, row, apart = step.source.stride[HEIGHT] * step.source.itemsize
    if folder.borders != NULL:
        origin -= box.start[WIDTH] * step.source.stride[WIDTH] * step.source.itemsize
    for i in range(count):
        row = first + i if folder.borders == NULL else repeated_cell(&folder.borders[HEIGHT], first + i)
        rows[i] = origin + (row - box.start[HEIGHT]) * apart
        if not 0 <= first + i - box.start[HEIGHT] < box.size[HEIGHT]:
            rows[i] = rows[0] if batch.blank == NULL else batch.blank


cdef void total_rows(const Pass* step, const char** rows, lane_t* total, intp length) noexcept nogil:
    """Make one of the totals that the first stack of a plane needs."""
    cdef intp[TALLEST_STACK] offsets
    cdef Fold fold = one_row(rows[0], total, length, TALLEST_STACK, offsets)
    cdef int i
    for i in range(TALLEST_STACK):
        offsets[i] = (rows[i] - rows[0]) // step.source.itemsize
    run_fold(step.rule, step.source.type, &fold)


cdef void fold_stacks(const Folder* folder, const Pass* step, const Batch* batch, intp top, intp count) noexcept nogil:
    """Fold the height of `count` rows of windows into the batch. `top` counts from the first row of the piece."""
    cdef const char* rows[MOST_TAPS + TALLEST_BATCH]
    cdef const lane_t* totals[MOST_TAPS]
    cdef const Axis* axis = &folder.axes[HEIGHT]
    cdef intp i, row, oldest
    cdef Stack stack
    stack.height, stack.kernel, stack.count = stack_height(axis), axis.kernel, kept_totals(axis)
    stack.length, stack.pitch, stack.totals = batch.length, batch.pitch, totals
    list_rows(
        folder, step, batch, step.target_box.start[HEIGHT] + top - axis.before,
        round_up(count, stack.height) + axis.kernel, rows,
    )
    for i in range(0 if top else stack.count):
        row = axis.kernel - (stack.count - i) * stack.height
        total_rows(step, rows + row, batch.totals + i * batch.pitch, batch.length)
    for row from 0 <= row < count by stack.height:
        if stack.count:
            oldest = (top + row) // TALLEST_STACK
            for i in range(stack.count):
                totals[i] = batch.totals + (oldest + i) % (stack.count + 1) * batch.pitch
            stack.total = batch.totals + (oldest + stack.count) % (stack.count + 1) * batch.pitch
        stack.rows, stack.target = rows + row, batch.rows + row * batch.pitch + batch.before
        fold_stack(step.rule, step.source.type, &stack)


cdef void fold_short_rows(Folder* folder, const Pass* across, const Pass* whole, const Batch* batch) noexcept nogil:
    """Do the same tap by tap, for a sliver of a plane."""
    cdef Run[CHANNEL] runs
    cdef Pass step = whole[0]
    step.target, step.target_box, step.scaling = across.source, across.source_box, unscaled()
    step.target.data += batch.before * sizeof(lane_t)
    step.target.slack = 0
    step.target_box.start[WIDTH] = step.source_box.start[WIDTH]
    step.target_box.size[WIDTH] = step.source_box.size[WIDTH]
    fold_axes(folder, &step, folder.axes, 1 << HEIGHT, runs, DEPTH)


cdef void repeat_columns(const Border* border, const Axis* axis, const Batch* batch, intp channels) noexcept nogil:
    """Fill the margins that a border makes."""
    cdef lane_t* cells = batch.rows + batch.before
    cdef lane_t* target
    cdef const lane_t* source
    cdef intp margin, position, row
    for margin in range(axis.sources - border.length):
        position = margin if margin < -border.origin else margin + border.length
        source = cells + repeated_cell(border, position) * channels
        target = cells + (position + border.origin) * channels
        for row in range(batch.height):
            copy_pixel(target + row * batch.pitch, source + row * batch.pitch, channels)


cdef void filter_plane(Folder* folder, const Pass* step, const Batch* batch) noexcept nogil:
    cdef Pass across = step[0]
    cdef intp top, count, channels = step.target_box.size[CHANNEL]
    across.source_box = step.target_box
    across.source_box.start[WIDTH] -= folder.axes[WIDTH].before
    across.source_box.size[WIDTH] += folder.axes[WIDTH].dilation * (folder.axes[WIDTH].kernel - 1)
    across.source = scratch_view(
        batch.rows + (across.source_box.start[WIDTH] - batch.held.first) * channels, &across.source_box, batch.pitch,
        1, 0,
    )
    for top from 0 <= top < step.target_box.size[HEIGHT] by batch.height:
        count = min(batch.height, step.target_box.size[HEIGHT] - top)
        across.source_box.start[HEIGHT] = across.target_box.start[HEIGHT] = step.target_box.start[HEIGHT] + top
        across.source_box.size[HEIGHT] = across.target_box.size[HEIGHT] = count
        across.target.data = step.target.data + top * step.target.stride[HEIGHT] * step.target.itemsize
        if batch.length >= STRIP * LANES:
            fold_stacks(folder, step, batch, top, count)
        elif batch.length:
            fold_short_rows(folder, &across, step, batch)
        if folder.borders != NULL:
            repeat_columns(&folder.borders[WIDTH], &folder.axes[WIDTH], batch, channels)
        double_lines(folder, &across, &folder.axes[WIDTH])


cdef void filter_planes(Folder* folder, const Pass* step) noexcept nogil:
    """Fold height and width together, for rows that hold all channels."""
    cdef Batch batch = start_batch(folder, step)
    cdef Pass one = step[0]
    cdef intp plane, outer, sheet
    one.source_box.size[OUTER] = one.source_box.size[DEPTH] = 1
    one.target_box.size[OUTER] = one.target_box.size[DEPTH] = 1
    for plane in range(step.source.planes):
        for outer in range(step.target_box.size[OUTER]):
            for sheet in range(step.target_box.size[DEPTH]):
                one.source = sheet_of(&step.source, plane, outer, sheet)
                one.target = sheet_of(&step.target, plane, outer, sheet)
                filter_plane(folder, &one, &batch)
