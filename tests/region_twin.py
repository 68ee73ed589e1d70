"""Region pooling in plain NumPy, one sample at a time, on (N, C, H, W). It shares no code with the package.

An operator is described by `bins(box, axis, ...)`: for each bin, the weights that each of its samples gives the cells.
Geometry is in `real`, as the formulas require; everything else is float64.
"""

import math

import numpy as np


def half_away(value):
    return math.copysign(math.floor(abs(float(value)) + 0.5), value)


def bilinear(position, length):
    weights, position = np.zeros(length), min(max(float(position), 0), length - 1)
    cell = math.floor(position)
    weights[cell] = 1 - (position - cell)
    weights[min(cell + 1, length - 1)] += position - cell
    return weights


def cells(start, end, length, limit=None):
    limit = length if limit is None else limit
    return np.eye(length)[int(min(max(start, 0), limit)) : int(min(max(end, 0), limit))]


def align_bins(low, high, length, bins, real, spatial_scale=1, sampling_ratio=0, aligned=True, end_inclusive=False):
    scale, shift = real(spatial_scale), real(0.5 * aligned)
    start = real(low) * scale - shift
    extent = (real(high) + real(end_inclusive)) * scale - shift - start
    size = (extent if aligned or end_inclusive else max(extent, real(1))) / real(bins)
    count = sampling_ratio if sampling_ratio > 0 else math.ceil(size)
    for i in range(bins):
        positions = [start + real(i) * size + real(j + 0.5) * size / real(count) for j in range(count)]
        yield np.array([bilinear(t, length) * (-1 <= t <= length) for t in positions]).reshape(-1, length)


def pool_bins(low, high, length, bins, real, spatial_scale=1):
    start, end = (half_away(real(edge) * real(spatial_scale)) for edge in (low, high))
    size = np.float32(max(end - start + 1, 1)) / np.float32(bins)
    for i in range(bins):
        yield cells(start + math.floor(np.float32(i) * size), start + math.ceil(np.float32(i + 1) * size), length)


def rfcn_box(low, high, real, scale, shift):
    start = real(half_away(real(low))) * real(scale) - real(shift)
    return start, max((real(half_away(real(high))) + real(1)) * real(scale) - real(shift) - start, real(0.1))


def rfcn_bins(low, high, length, bins, real, spatial_scale=1):
    start, extent = rfcn_box(low, high, real, spatial_scale, 0)
    size = extent / real(bins)
    for i in range(bins):
        yield cells(math.floor(real(i) * size + start), math.ceil(real(i + 1) * size + start), length)


def deformed_bin(low, high, length, bins, real, i, offset, spatial_scale, samples, offset_scale):
    start, extent = rfcn_box(low, high, real, spatial_scale, 0.5)
    size = extent / real(bins)
    first = (real(i) * size + start) + real(offset) * real(offset_scale) * extent
    positions = [first + real(m) * (size / real(samples)) for m in range(samples)]
    return np.array([bilinear(t, length) for t in positions if -0.5 <= t <= length - 0.5]).reshape(-1, length)


def crop_bins(low, high, length, bins, real, method="bilinear"):
    low, high, last = real(low), real(high), real(length - 1)
    for i in range(bins):
        if method == "bilinear_v2":
            start = math.trunc(float(low * real(length)))
            size = max(math.trunc(float(high * real(length))) - start + 1, 1)
            t = min(max(float(real(i + 0.5) * (real(size) / real(bins)) - real(0.5)), 0), size - 1)
            yield bilinear(start + t, length)[None]
            continue
        t = (
            real(0.5) * (low + high) * last
            if bins == 1
            else low * last + real(i) * ((high - low) * last / real(bins - 1))
        )
        if bins > 1:
            t = high * last if i == bins - 1 else np.clip(t, *sorted([low * last, high * last]))
        yield bilinear(half_away(t) if method == "nearest" else t, length)[None][: int(0 <= t <= last)]


def pool(x, rois, size, samples_of, reducer="avg", groups=(1, 1), empty=0, grad=None):
    """Return the result, the winning cells, and the gradient of x. `samples_of(k, c, i, j)` gives the weights."""
    x, channels = x.astype(np.float64), x.shape[1] // math.prod(groups)
    y = np.zeros((len(rois), channels, *size))
    winners, dx = np.full(y.shape, -1), np.zeros(x.shape)
    for k, i, j in np.ndindex(len(rois), *size):
        for c in range(channels if rois[k][0] >= 0 else 0):
            plane = int(rois[k][0]), (c * groups[0] + i * groups[0] // size[0]) * groups[1] + j * groups[1] // size[1]
            rows, columns = samples_of(k, c, i, j)
            if not (len(rows) and len(columns)):
                y[k, c, i, j] = empty
                continue
            if reducer == "avg":
                weights = np.outer(rows.mean(0), columns.mean(0))
            else:
                if reducer == "onnx_max":
                    rows, columns = (corners_of(each) for each in (rows, columns))
                a, b = np.unravel_index((rows @ x[plane] @ columns.T).argmax(), (len(rows), len(columns)))
                weights = np.outer(rows[a], columns[b])
            y[k, c, i, j], winners[k, c, i, j] = (weights * x[plane]).sum(), weights.argmax()
            if grad is not None:
                dx[plane] += weights * float(grad[k, c, i, j])
    return y, winners, dx


def corners_of(samples):
    """Give each weight of each sample a row of its own; a sample with fewer than two has a corner of weight 0."""
    rows = [np.diag(sample)[sample != 0] for sample in samples]
    return np.concatenate(rows + [np.zeros((1, samples.shape[1]))] * any(len(each) < 2 for each in rows))


def separable(bins, x, rois, size, real, **options):
    rows = [list(bins(box[2], box[4], x.shape[2], size[0], real, **options)) for box in rois]
    columns = [list(bins(box[1], box[3], x.shape[3], size[1], real, **options)) for box in rois]
    return lambda k, c, i, j: (rows[k][i], columns[k][j])
