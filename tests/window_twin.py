"""Window pooling in plain float64 NumPy, on arrays shaped (N, C, *spatial). It shares no code with the package."""

import math
from fractions import Fraction

import numpy as np


def each(value, rank):
    return list(value) if isinstance(value, tuple | list) else [value] * rank


def sliding_cells(lengths, kernel_size, stride=None, padding=0, dilation=1, convention="valid"):
    """Per axis, the cell under each tap of each window, and whether that tap is within the padded length."""
    rank = len(lengths)
    kernels, pads = each(kernel_size, rank), each(padding, rank)
    axes = []
    for length, k, s, d, pad in zip(
        lengths, kernels, each(stride or kernels, rank), each(dilation, rank), pads, strict=True
    ):
        span = (k - 1) * d + 1
        needed = max((math.ceil(length / s) - 1) * s + span - length, 0)
        named = {
            "valid": (0, 0),
            "same": (needed // 2, math.ceil(needed / 2)),
            "same_lower": (math.ceil(needed / 2), needed // 2),
        }
        before, after = named[pad] if isinstance(pad, str) else each(pad, 2)
        count = (math.floor if convention == "valid" else math.ceil)(Fraction(length + before + after - span, s)) + 1
        drops = convention == "ceil" or (convention == "caffe" and any(any(each(p, 2)) for p in pads))
        count -= drops and (count - 1) * s >= length + before
        if count < 1:
            return None
        cells = np.arange(count)[:, None] * s - before + np.arange(k) * d
        axes.append((cells, cells < length + after))
    return axes


def adaptive_cells(lengths, output_size):
    axes = []
    for length, count in zip(lengths, each(output_size, len(lengths)), strict=True):
        bins = [range(i * length // count, math.ceil(Fraction((i + 1) * length, count))) for i in range(count)]
        widest = max(map(len, bins))
        cells = np.array([[*cells, *[-1] * (widest - len(cells))] for cells in bins])
        axes.append((cells, cells >= 0))
    return axes


class Windows:
    """The windows of x as a trailing axis of taps, in row-major order."""

    def __init__(self, x, axes, valid=True):
        rank = len(axes)
        flat, inside, padded = 0, True, True
        for axis, (cells, within) in enumerate(axes):
            shape = [1] * 2 * rank
            shape[axis], shape[rank + axis] = cells.shape
            cells = cells.reshape(shape)
            flat = flat * x.shape[2 + axis] + cells
            inside = inside & (cells >= 0) & (cells < x.shape[2 + axis])
            padded = padded & within.reshape(shape)
        shape = (*flat.shape[:rank], -1)
        self.x_shape, self.padded_count = x.shape, padded.reshape(shape).sum(-1)
        self.cells = np.where(inside, flat, 0).reshape(shape)
        self.valid = self.gather(np.broadcast_to(valid, x.shape)) & inside.reshape(shape)
        self.count = self.valid.sum(-1)
        self.raw = self.gather(x)
        self.values = np.where(self.valid, self.raw.astype(np.float64), 0)

    def gather(self, array):
        return array.reshape(*array.shape[:2], math.prod(array.shape[2:]))[:, :, self.cells]

    def spread(self, per_tap):
        """Add each tap's number to its cell."""
        planes, cells = math.prod(self.x_shape[:2]), math.prod(self.x_shape[2:])
        places = np.arange(planes)[:, None] * cells + self.cells.ravel()
        shares = np.where(self.valid, per_tap, 0)
        return np.bincount(places.ravel(), shares.ravel(), planes * cells).astype(float).reshape(self.x_shape)

    def choose(self, winners, empty):
        """Return the first winner of each window, its index, and its one-hot slopes."""
        tap, found = winners.argmax(-1)[..., None], winners.any(-1)
        value = np.take_along_axis(self.raw, tap, -1)[..., 0]
        index = np.take_along_axis(np.broadcast_to(self.cells, self.raw.shape), tap, -1)[..., 0]
        slopes = (np.arange(winners.shape[-1]) == tap) & winners
        return np.where(found, value, np.array(empty, value.dtype)), np.where(found, index, -1), slopes

    def extreme(self, name):
        kind = self.raw.dtype.kind
        limits = (False, True) if kind == "b" else (-np.inf, np.inf)
        if kind in "iu":
            limits = np.iinfo(self.raw.dtype).min, np.iinfo(self.raw.dtype).max
        empty = limits[name == "min"]
        values = self.raw if kind in "biu" else self.values
        best = getattr(np, name)(values, -1, where=self.valid, initial=empty, keepdims=True)
        return self.choose(self.valid & ((values == best) | (values != values)), empty)

    def stochastic(self, draws):
        running = self.values.cumsum(-1)
        return self.choose(running > draws[..., None] * running[..., -1:], 0)

    def divisor(self, counts_padding):
        return np.maximum(self.padded_count if counts_padding else self.count, 1)

    def lp(self, p, divisor=1):
        """Return the norms and each tap's slope."""
        size = np.abs(self.values)
        scale = np.where(size.max(-1) > 0, size.max(-1), 1)
        y = scale * (((size / scale[..., None]) ** p).sum(-1) / divisor) ** (1 / p)
        with np.errstate(all="ignore"):
            slopes = np.sign(self.values) * (size / y[..., None]) ** (p - 1) / np.asarray(divisor)[..., None]
        return y, np.where(size > 0, slopes, 0)

    def weighted(self):
        total = self.values.sum(-1, keepdims=True)
        total = np.where(total == 0, 1, total)
        y = (self.values * (self.values / total)).sum(-1)
        return y, (2 * self.values - y[..., None]) / total

    def exact_sum(self):
        return np.where(self.valid, self.raw, 0).astype(object).sum(-1)


def probabilistic(z, kernel_size, top_down):
    """Return p and h."""
    windows = Windows(z, sliding_cells(z.shape[2:], kernel_size))
    logits = np.concatenate([windows.values, -np.broadcast_to(top_down, windows.count.shape)[..., None]], -1)
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    shares = (weights / weights.sum(-1, keepdims=True))[..., :-1]
    return shares.sum(-1), windows.spread(shares)
