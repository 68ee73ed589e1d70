# Box geometry, written once for every direction: each bin of each axis becomes a list of (cell, weight).
# The arithmetic keeps the frameworks' type and order of operations, since a last bit can move a bin's edge.

from libc.math cimport ceil, fabs, floor, round, trunc

from runtime.arrays cimport intp
from simd.vector cimport lane_t

# Where the samples of one bin lie.
cdef struct Samples:
    double start, size, count


cdef inline void append(Table* table, intp cell, double weight) noexcept nogil:
    if table.count < table.capacity:
        table.taps[table.count].cell, table.taps[table.count].weight = cell, <lane_t>weight
        table.count += 1


cdef inline void accumulate(Table* table, intp cell, double weight) noexcept nogil:
    """Add to a recent tap on the same cell if there is one. A zero weight is left out, so that it lets no NaN in."""
    cdef intp tap
    if weight == 0:
        return
    for tap in range(max(table.starts[table.lists], table.count - 3), table.count):
        if table.taps[tap].cell == cell:
            table.taps[tap].weight += <lane_t>weight
            return
    append(table, cell, weight)


cdef inline void interpolate(
    Table* table, Reducer reducer, const Side* side, double position, double weight
) noexcept nogil:
    position = min(max(position, 0), <double>(side.length - 1))
    cdef intp cell = <intp>position
    cdef double fraction = position - cell
    if side.slopes:
        accumulate(table, cell, -weight * (fraction != 0))
        accumulate(table, cell + 1, weight * (fraction != 0))
    elif reducer == MEAN:
        accumulate(table, cell, weight * (1 - fraction))
        accumulate(table, cell + 1, weight * fraction)
    elif fraction != 0:
        append(table, cell, 1 - fraction)
        append(table, cell + 1, fraction)
    else:
        append(table, cell, 0.5 if reducer == LARGEST_SAMPLE else 1)
        append(table, cell, 0.5 if reducer == LARGEST_SAMPLE else 0)


cdef inline void drop_middle_sample(Table* table) noexcept nogil:
    """Of three samples between the same two cells, drop the middle one: it cannot be the largest.

    So a maximum costs at most a few samples for each cell, however many were asked for.
    """
    if table.count - table.starts[table.lists] < 6:
        return
    cdef Tap* taps = table.taps + table.count - 6
    if taps[0].cell == taps[2].cell == taps[4].cell and taps[1].cell == taps[3].cell == taps[5].cell:
        taps[2], taps[3] = taps[4], taps[5]
        table.count -= 2


cdef inline void cover(Table* table, Reducer reducer, double start, double end, intp limit) noexcept nogil:
    cdef intp cell, first = cell_within(start, limit), last = cell_within(end, limit)
    cdef double weight = 1.0 / max(last - first, 1) if reducer == MEAN else 1
    for cell in range(first, last):
        append(table, cell, weight)


cdef inline double sample_at(real* _type, Samples samples, double number) noexcept nogil:
    return <real>samples.start + (<real>number + <real>0.5) * <real>samples.size / <real>samples.count


cdef double first_sample_above(real* type, Samples samples, double low, double bound) noexcept nogil:
    """Return the number of the first sample from `low` on that lies above `bound`; positions never fall."""
    cdef double middle, high = samples.count
    while low < high:
        middle = floor((low + high) / 2)
        if sample_at(type, samples, middle) > bound:
            high = middle
        else:
            low = middle + 1
    return low


cdef inline void sample_bin(
    real* type, Table* table, Reducer reducer, const Side* side, Samples samples
) noexcept nogil:
    """Visit only the samples on the map, and those that rounding puts at one place only once."""
    cdef bint many = samples.count > 16 and samples.size > 0
    cdef double number = first_sample_above(type, samples, 0, -2) if many else 0
    cdef double position, following, weight = 1 / samples.count
    cdef bint some_outside = number > 0
    while number < samples.count:
        position, following = sample_at(type, samples, number), number + 1
        if -1 <= position <= side.length:
            if many and sample_at(type, samples, following) == position:
                following = first_sample_above(type, samples, following, position)
            interpolate(table, reducer, side, position, weight * (following - number))
            if reducer != MEAN:
                drop_middle_sample(table)
        else:
            some_outside = True
            if many:
                following = samples.count if position > 0 else first_sample_above(type, samples, following, position)
        number = following
    if some_outside and reducer != MEAN:
        # A sample of weight zero, on a cell that the box reaches.
        append(table, cell_within(samples.start, side.length - 1), 0)
        append(table, cell_within(samples.start, side.length - 1), 0)


cdef inline void align_bin(
    real* type, Table* table, const Geometry* geometry, const Side* side, intp bin
) noexcept nogil:
    cdef real scale = <real>side.scale, shift = 0.5 * geometry.aligned
    cdef real start = <real>bounded(<real>side.low * scale) - shift
    cdef real extent = <real>bounded((<real>side.high + <real>geometry.end_inclusive) * scale) - shift - start
    if not (geometry.aligned or geometry.end_inclusive):
        extent = max(extent, <real>1)
    cdef real size = extent / <real>side.bins
    cdef double count = geometry.samples
    if not count:
        count = min(max(floor(size), 1) if geometry.rounds_down else ceil(size), 2.0 ** 51)
    if count > 0:
        sample_bin(type, table, geometry.reducer, side, Samples(start + <real>bin * size, size, count))


cdef inline double hat(double distance) noexcept nogil:
    return max(1 - fabs(distance), 0)


cdef inline double mean_of_hat(double low, double high) noexcept nogil:
    """Return the mean of a cell's bilinear weight between two distances from it."""
    cdef double start, end, total = 0
    cdef int half
    if low == high:
        return hat(low)
    for half in range(2):
        start, end = max(low, half - 1), min(high, half)
        total += max(end - start, 0) * hat((start + end) / 2)
    return total / (high - low)


cdef inline void precise_bin(Table* table, const Geometry* geometry, const Side* side, intp bin) noexcept nogil:
    """Integrate the bilinear surface. That has no steps for rounding to move, so it is always done in float64."""
    cdef double start = bounded(side.low * side.scale), size = (bounded(side.high * side.scale) - start) / side.bins
    cdef double weight, low = start + bin * size, high = start + (bin + 1) * size
    # These say how far each edge of the bin moves with the corner.
    cdef double near = <double>(bin if geometry.far_corner else side.bins - bin) / side.bins
    cdef double far = near + (1.0 if geometry.far_corner else -1.0) / side.bins
    cdef intp cell
    for cell in range(cell_within(low, side.length), cell_within(high + 2, side.length) if size > 0 else 0):
        weight = mean_of_hat(low - cell, high - cell)
        if side.slopes:
            weight = (far * (hat(high - cell) - weight) + near * (weight - hat(low - cell))) * side.scale / size
        if weight != 0:
            append(table, cell, weight)


cdef inline void pool_bin(
    real* _type, Table* table, const Geometry* geometry, const Side* side, intp bin
) noexcept nogil:
    cdef bint inclusive = geometry.kind == POOL
    cdef double start = round(bounded(<real>side.low * <real>side.scale))
    cdef real size = <real>max(round(bounded(<real>side.high * <real>side.scale)) - start + inclusive, 1)
    cdef double low, high
    if inclusive:
        # The frameworks cut these bins in float32 whatever the type of the features.
        low = floor(<float>bin * (<float>size / <float>side.bins))
        high = ceil(<float>(bin + 1) * (<float>size / <float>side.bins))
    else:
        low, high = floor(<real>bin * (size / <real>side.bins)), ceil(<real>(bin + 1) * (size / <real>side.bins))
    cover(table, geometry.reducer, start + low, start + high, side.length - (not inclusive))


cdef inline void rfcn_bin(
    real* _type, Table* table, const Geometry* geometry, const Side* side, intp bin, double offset
) noexcept nogil:
    cdef real scale = <real>side.scale, shift = 0.5 * (geometry.kind == DEFORMABLE)
    cdef real start = <real>bounded(<real>round(<real>side.low) * scale) - shift
    cdef real extent = max(<real>bounded((<real>round(<real>side.high) + <real>1) * scale) - shift - start, <real>0.1)
    cdef real position, size = extent / <real>side.bins
    cdef intp number, kept = 0, first = table.count
    if geometry.kind == RFCN_POOL:
        cover(table, MEAN, floor(<real>bin * size + start), ceil(<real>(bin + 1) * size + start), side.length)
        return
    start = (<real>bin * size + start) + <real>bounded(<real>offset * <real>geometry.offset_scale) * extent
    for number in range(geometry.samples):
        position = start + <real>number * (size / <real>geometry.samples)
        if -0.5 <= position <= side.length - 0.5:
            interpolate(table, MEAN, side, position, geometry.offset_scale * extent if side.slopes else 1)
            kept += 1
    for number in range(first, table.count):
        table.taps[number].weight /= <lane_t>kept


cdef inline void crop_bin(
    real* _type, Table* table, const Geometry* geometry, const Side* side, intp bin
) noexcept nogil:
    cdef real low = <real>side.low, high = <real>side.high, last = <real>(side.length - 1), position
    cdef double start, size
    if geometry.kind == BILINEAR_V2:
        start = trunc(low * <real>side.length)
        size = max(trunc(high * <real>side.length) - start + 1, 1)
        position = (<real>bin + <real>0.5) * (<real>size / <real>side.bins) - <real>0.5
        interpolate(table, MEAN, side, start + min(max(<double>position, 0), size - 1), 1)
        return
    if side.bins == 1:
        position = <real>0.5 * (low + high) * last
    elif bin == side.bins - 1:
        position = high * last
    else:
        position = low * last + <real>bin * ((high - low) * last / <real>(side.bins - 1))
        # Rounding must not carry a sample past the edges of the box.
        position = min(max(position, min(low, high) * last), max(low, high) * last)
    if 0 <= position <= last:
        interpolate(
            table, MEAN, side, round(position) if geometry.kind == NEAREST else position, last if side.slopes else 1
        )


cdef void list_bins_as(
    real* type, Table* given, const Geometry* settings, const Side* box_side, intp first, intp end, double offset
) noexcept nogil:
    cdef Table table = given[0]
    cdef Geometry geometry = settings[0]
    cdef Side side = box_side[0]
    cdef intp bin
    for bin in range(first, end):
        if side.is_absent:
            append(&table, 0, 1)
        elif geometry.kind == ALIGN:
            align_bin(type, &table, &geometry, &side, bin)
        elif geometry.kind == PRECISE:
            precise_bin(&table, &geometry, &side, bin)
        elif geometry.kind == POOL or geometry.kind == TORCHVISION_PS_POOL:
            pool_bin(type, &table, &geometry, &side, bin)
        elif geometry.kind == RFCN_POOL or geometry.kind == DEFORMABLE:
            rfcn_bin(type, &table, &geometry, &side, bin, offset)
        else:
            crop_bin(type, &table, &geometry, &side, bin)
        table.lists += 1
        table.starts[table.lists] = table.count
    given.lists, given.count = table.lists, table.count
