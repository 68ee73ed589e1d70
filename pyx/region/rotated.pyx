# Rotated boxes do not separate by axis, so each bin gets one list of (offset in the map, weight).

from libc.math cimport ceil, cos, fabs, floor, sin
from libc.string cimport memset

from region.tables cimport Geometry, Table, Tap, bounded, cell_within
from runtime.arrays cimport intp
from simd.vector cimport lane_t

cdef enum:
    FEW_SAMPLES = 16    # A side with more samples than this is first clipped to the map.

# The cells that the samples of one bin can reach. The last ones are included.
cdef struct Bounds:
    intp top, bottom, left, right

cdef struct Range:
    double first, end


cdef inline double samples_along(const Geometry* geometry, double side, double scale, intp bins) noexcept nogil:
    """Count in the frameworks' type, since a last bit can add a sample."""
    cdef double size = bounded(side * scale)
    if geometry.single:
        size = <float>bounded(<float>side * <float>scale)
    size = max(size, 0 if geometry.aligned else 1)
    return geometry.samples or min(ceil(<float>size / <float>bins if geometry.single else size / bins), 2.0 ** 51)


cdef Turned turn(
    const Geometry* geometry, const double* box, double scale, const intp* bins, intp height, intp width
) noexcept nogil:
    """Place a box of (centre x, centre y, width, height, angle) that has `bins` down and across."""
    cdef double angle = -box[4] if geometry.clockwise else box[4], cosine = cos(angle), sine = sin(angle)
    cdef double wide = bounded(bounded(box[2]) * scale), high = bounded(bounded(box[3]) * scale)
    cdef double shift = 0.5 * geometry.aligned
    cdef Turned turned
    if not geometry.aligned:
        wide, high = max(wide, 1), max(high, 1)
    turned.corner.x = bounded(bounded(box[0]) * scale) - shift - (wide * cosine + high * sine) / 2
    turned.corner.y = bounded(bounded(box[1]) * scale) - shift - (high * cosine - wide * sine) / 2
    turned.across = Point(wide / bins[1] * cosine, -wide / bins[1] * sine)
    turned.down = Point(high / bins[0] * sine, high / bins[0] * cosine)
    turned.columns = samples_along(geometry, bounded(box[2]), scale, bins[1])
    turned.rows = samples_along(geometry, bounded(box[3]), scale, bins[0])
    turned.height, turned.width = height, width
    return turned


cdef inline Range clip(Range numbers, double origin, double step, double low, double high) noexcept nogil:
    """Keep the numbers n for which origin + n * step may lie from `low` to `high`."""
    if step == 0:
        return numbers
    low, high = (low - origin) / step, (high - origin) / step
    return Range(max(numbers.first, floor(min(low, high))), min(numbers.end, ceil(max(low, high)) + 1))


cdef inline intp count_of(Range numbers, const Turned* box) noexcept nogil:
    """Far from the origin, rounding can make a range longer than any line of samples that crosses the map."""
    return <intp>min(max(numbers.end - numbers.first, 0), 2.0 * (box.height + box.width) + 256)


cdef inline Range rows_near(const Turned* box, Point first, Point step, Bounds bounds) noexcept nogil:
    """Return the lines of samples that come near some cells, by projecting those onto the direction of `step`."""
    cdef double middle = step.x * (bounds.left + bounds.right) / 2 + step.y * (bounds.top + bounds.bottom) / 2
    cdef double reach = fabs(step.x) * (bounds.right - bounds.left + 2)
    reach += fabs(step.y) * (bounds.bottom - bounds.top + 2)
    return clip(
        Range(0, box.rows), first.x * step.x + first.y * step.y, step.x * step.x + step.y * step.y, middle - reach / 2,
        middle + reach / 2,
    )


cdef inline Tap* add_tap(Tap* tap, intp cell, double weight) noexcept nogil:
    """A zero weight is left out, so that it lets no NaN in."""
    tap.cell, tap.weight = cell, <lane_t>weight
    return tap + (weight != 0)


cdef inline Tap* spread_samples(
    Tap* taps, const Turned* box, Point corner, Bounds bounds, intp row_step, intp column_step, double* sums
) noexcept nogil:
    """Add each sample's four corners to `sums`, or if that is NULL to the taps."""
    cdef Point down = Point(box.down.x / box.rows, box.down.y / box.rows), line, at
    cdef Point across = Point(box.across.x / box.columns, box.across.y / box.columns)
    cdef Point first = Point(corner.x + (across.x + down.x) / 2, corner.y + (across.y + down.y) / 2)
    cdef Range columns, rows = rows_near(box, first, down, bounds) if box.rows > FEW_SAMPLES else Range(0, box.rows)
    cdef double right, lower, upper, weight = 1 / (box.rows * box.columns), width = box.width, height = box.height
    cdef intp a, b, row, column, cell
    for a in range(count_of(rows, box)):
        line = Point(first.x + (rows.first + a) * down.x, first.y + (rows.first + a) * down.y)
        columns = Range(0, box.columns)
        if box.columns > FEW_SAMPLES:
            columns = clip(clip(columns, line.x, across.x, -1, width), line.y, across.y, -1, height)
        for b in range(count_of(columns, box)):
            at = Point(line.x + (columns.first + b) * across.x, line.y + (columns.first + b) * across.y)
            if not (-1 <= at.x <= width and -1 <= at.y <= height):
                continue
            at.x = min(max(at.x, <double>bounds.left), <double>bounds.right)
            at.y = min(max(at.y, <double>bounds.top), <double>bounds.bottom)
            row, column = <intp>at.y, <intp>at.x
            right, lower = at.x - column, (at.y - row) * weight
            upper, cell = weight - lower, row * row_step + column * column_step
            if sums != NULL:
                cell -= bounds.top * row_step + bounds.left
                sums[cell] += upper * (1 - right)
                sums[cell + 1] += upper * right
                sums[cell + row_step] += lower * (1 - right)
                sums[cell + row_step + 1] += lower * right
            else:
                taps = add_tap(taps, cell, upper * (1 - right))
                taps = add_tap(taps, cell + column_step, upper * right)
                taps = add_tap(taps, cell + row_step, lower * (1 - right))
                taps = add_tap(taps, cell + row_step + column_step, lower * right)
    return taps


cdef void list_turned_bin(
    Table* table, const Turned* given, intp i, intp j, intp row_step, intp column_step, double* sums
) noexcept nogil:
    """Append one bin's list. Where samples outnumber the cells around them, each cell gets one tap."""
    cdef Turned box = given[0]
    cdef Point corner = Point(
        box.corner.x + i * box.down.x + j * box.across.x, box.corner.y + i * box.down.y + j * box.across.y
    )
    cdef Bounds bounds = Bounds(
        cell_within(corner.y + min(box.down.y, 0) + min(box.across.y, 0), box.height - 1),
        cell_within(corner.y + max(box.down.y, 0) + max(box.across.y, 0) + 1, box.height - 1),
        cell_within(corner.x + min(box.down.x, 0) + min(box.across.x, 0), box.width - 1),
        cell_within(corner.x + max(box.down.x, 0) + max(box.across.x, 0) + 1, box.width - 1),
    )
    # A sample on the last cell adds a weight of 0 beyond it.
    cdef intp row, column, pitch = bounds.right - bounds.left + 2, cells = pitch * (bounds.bottom - bounds.top + 2)
    cdef Tap* taps = table.taps + table.count
    if cells <= 4 * box.rows * box.columns:
        memset(sums, 0, cells * sizeof(double))
        spread_samples(taps, &box, corner, bounds, pitch, 1, sums)
        for row in range(bounds.top, bounds.bottom + 1):
            for column in range(bounds.left, bounds.right + 1):
                taps = add_tap(taps, row * row_step + column * column_step, sums[column - bounds.left])
            sums += pitch
    elif box.rows > 0 and box.columns > 0:
        taps = spread_samples(taps, &box, corner, bounds, row_step, column_step, NULL)
    table.count, table.lists = taps - table.taps, table.lists + 1
    table.starts[table.lists] = table.count
