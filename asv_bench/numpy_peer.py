"""Vectorised NumPy versions of the operators that no library has, one strided slice per tap."""

import itertools
from functools import reduce

import numpy as np


def taps(x, kernel, stride):
    """Return, for (N, C, H, W), the view of each tap across all windows."""
    ends = [(length - kernel) // stride * stride + 1 for length in x.shape[2:]]
    return [
        x[:, :, i : i + ends[0] : stride, j : j + ends[1] : stride]
        for i, j in itertools.product(range(kernel), repeat=2)
    ]


def total(arrays):
    first, second, *rest = arrays
    result = first + second
    for array in rest:
        result += array
    return result


def weighted(x, kernel, stride, grad=None):
    sums = total(taps(x, kernel, stride))
    sums[sums == 0] = 1
    y = total(taps(x * x, kernel, stride)) / sums
    if grad is None:
        return y
    share, result = grad / sums, np.zeros_like(x)
    for cell, target in zip(taps(x, kernel, stride), taps(result, kernel, stride), strict=True):
        target += share * (2 * cell - y)
    return result


def stochastic(x, kernel, stride, rng):
    cells = taps(x, kernel, stride)
    left = total(cells)
    left *= (
        rng.random(left.size, np.float32)
        .reshape([left.shape[i] for i in np.argsort(left.strides)[::-1]])
        .transpose(np.argsort(np.argsort(left.strides)[::-1]))
    )
    y = cells[0].copy(order="K")
    for previous, cell in itertools.pairwise(cells):
        left -= previous
        y = np.where(left >= 0, cell, y)
    return y


def scatter(grad, indices, shape):
    planes = np.arange(shape[0] * shape[1]).reshape(*shape[:2], 1, 1) * (shape[2] * shape[3])
    sums = np.bincount(
        (indices + planes + 1).clip(0).ravel("K"), (grad * (indices >= 0)).ravel("K"), np.prod(shape) + 1
    )
    return sums[1:].astype(grad.dtype).reshape(shape)


def probabilistic(z, kernel, grad_p=None, grad_h=None):
    cells, h = taps(z, kernel, kernel), np.empty_like(z)
    shares, largest = taps(h, kernel, kernel), reduce(np.maximum, cells, 0)
    for cell, share in zip(cells, shares, strict=True):
        np.exp(cell - largest, out=share)
    on = total(shares)
    scale = 1 / (on + np.exp(-largest))
    for share in shares:
        share *= scale
    if grad_p is None:
        return on * scale, h
    slopes = [grad + grad_p for grad in taps(grad_h, kernel, kernel)]
    mean = total([share * slope for share, slope in zip(shares, slopes, strict=True)])
    for share, slope in zip(shares, slopes, strict=True):
        share *= slope - mean
    return h, mean * (1 - on * scale)


def mean_without_holes(x, kernel):
    counts = total([(cell != 0).view(np.uint8) for cell in taps(x, kernel, kernel)])
    return total([cell.astype(np.float32) for cell in taps(x, kernel, kernel)]) / np.maximum(counts, 1)


def masked_mean(x, mask):
    """For (N, C, L) stored channels last."""
    weights = mask.astype(np.float32)
    return (weights[:, None, :] @ x.transpose(0, 2, 1) / weights.sum(1)[:, None, None]).transpose(0, 2, 1)
