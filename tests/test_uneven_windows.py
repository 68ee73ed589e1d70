"""Segments and fractional windows, against one slice of NumPy for each result."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, INTEGERS, assert_close, assert_same, guarded

import pooling

pytestmark = pytest.mark.usefixtures("isa")
seeds = st.integers(0, 2**32)


def draw_values(rng, shape):
    dtype = rng.choice([*FLOATS, *INTEGERS], p=[0.34, 0.2, 0.05, 0.05, *[0.04] * 9])
    x = (
        rng.integers(2 if dtype.kind == "b" else 100, size=shape) + rng.random(shape) * (dtype.kind not in "biu")
    ).astype(dtype)
    form = rng.integers(4)
    return np.asfortranarray(x) if form == 0 else np.pad(x, 1)[(slice(1, -1),) * x.ndim] if form == 1 else guarded(x)


def segment_twin(cells, weights, reduction, grad):
    """Reduce the first axis of one segment, and return the gradient too."""
    total = weights.sum(0)
    if reduction in ("max", "min"):
        sign = 1 if reduction == "max" else -1
        keys = np.concatenate([np.where(weights > 0, sign * cells, -np.inf), np.full((1, *total.shape), -np.inf)])
        is_first = np.moveaxis(np.arange(len(cells)) == keys.argmax(0)[..., None], -1, 0)
        return sign * keys.max(0), is_first * grad * (total > 0)
    if reduction == "sum":
        return (cells * weights).sum(0), weights * grad
    shares = np.nan_to_num(weights / total)
    mean = (cells * weights).sum(0) / total
    variance = (weights * (cells - mean) ** 2).sum(0) / total
    if reduction == "avg":
        return mean, shares * grad
    slope = np.nan_to_num(2 * shares * (cells - mean) * grad)
    if reduction == "var":
        return variance, slope
    return np.sqrt(variance), np.where(variance > 1e-20, slope / (2 * np.sqrt(variance)), 0)


@pytest.mark.parametrize("reduction", ["avg", "sum", "max", "min", "var", "std"])
@given(seed=seeds)
@np.errstate(divide="ignore", invalid="ignore")
def test_segments(reduction, seed):
    rng = np.random.default_rng(seed)
    inner, longest = rng.choice([1, 1, 3, 8, 21, 70, 600]), rng.choice([2, 9, 40, 300])
    lengths = rng.integers(longest + 1, size=rng.integers(1, 2 + 3000 // (longest * min(inner, 21) + 40)))
    offsets = np.cumsum([rng.integers(3), *lengths])
    x = draw_values(rng, (rng.integers(1, 3), offsets[-1] + rng.integers(1, 3), inner))
    options, weights = {"axis": 1}, np.ones(x.shape)
    if (gaps := rng.integers(4)) == 0:
        options["mask"] = rng.random(x.shape[1] if rng.integers(2) else x.shape) < 0.7
    elif gaps == 1 and reduction not in ("max", "min"):
        options["weights"] = rng.integers(4, size=x.shape[1]) / 2
    for given_weights in options.keys() & {"mask", "weights"}:
        weights = weights * options[given_weights].reshape(x.shape if options[given_weights].ndim > 1 else (-1, 1))
    if reduction in ("max", "min"):
        options["empty"] = 0
    y = pooling.segment_pool(x, offsets, reduction, **options)
    grad = rng.standard_normal(y.shape).astype(x.dtype if x.dtype in FLOATS else np.float64)
    expected, dx = np.zeros(y.shape), np.zeros(x.shape)
    for number in range(len(lengths)):
        cut = slice(offsets[number], offsets[number + 1])
        parts = [each[:, cut].swapaxes(0, 1).astype(np.float64) for each in (x, weights)]
        expected[:, number], dx.swapaxes(0, 1)[cut] = segment_twin(*parts, reduction, grad[:, number].astype(float))
    expected[np.isinf(expected)] = 0
    if y.dtype.kind in "biu":
        np.testing.assert_array_equal(y, expected)
    else:
        assert_close(y, expected, slack=1e3)
    assert_close(pooling.segment_pool_backward(grad, x, offsets, reduction, **options), dx, slack=1e6)


def test_empty_segments():
    x, offsets = np.array([-4.0, -2, -9, 30]), [0, 2, 2, 3]
    assert_same(pooling.segment_pool(x, offsets), np.array([-3, np.nan, -9]))
    assert pooling.segment_pool(x, offsets, "max").tolist() == [-2, -np.inf, -9]
    assert pooling.segment_pool(x, offsets, "sum", empty=7).tolist() == [-6, 7, -9]
    assert pooling.segment_pool(x, offsets, nodata=-2).tolist() == [-4, -2, -9]
    assert pooling.segment_pool(np.ma.masked_equal(x, -9), offsets).tolist() == [-3, None, None]
    assert pooling.segment_pool(x * 1j, [0, 2, 3], "sum").tolist() == [-6j, -9j]
    assert pooling.segment_pool(x, [2]).shape == (0,)
    assert pooling.segment_pool(np.ones((0, 2)), [0, 0], "sum").tolist() == [[0, 0]]
    assert pooling.segment_pool_backward([], x, [2]).tolist() == [0] * 4


@pytest.mark.parametrize("channels", [1, 3, 100])
def test_skewed_segments_are_exact_at_every_thread_count(channels, no_back_off):
    offsets = np.cumsum([0, *[2] * 3000, 1_000_000 // channels, *[0] * 5000, 3])
    x, results = np.full((offsets[-1], channels), 0.1, np.float32), []
    for threads in (1, 2, 5):
        pooling.set_num_threads(threads)
        y = pooling.segment_pool(x, offsets, empty=0.1)
        results.append(np.concatenate([y, pooling.segment_pool_backward(y, x, offsets, "sum")]))
    assert_close(results[0], np.full(results[0].shape, 0.1))
    assert_same(results[1], results[0])
    assert_same(results[2], results[0])


def test_segment_means_do_not_overflow():
    assert_close(pooling.segment_pool(np.float32([3e38, 3e38, 1, 2]), [0, 2, 4]) / np.float32([3e38, 1.5]), [1, 1])


@given(seeds, st.sampled_from([1, 2, 3]))
def test_fractional(seed, rank):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, (400, 60, 12)[rank - 1], rank)
    kernel = np.minimum(rng.integers(1, rng.choice([4, 20]), rank), lengths)
    size = rng.integers(1, np.minimum(lengths - kernel + 1, (200, 9, 4)[rank - 1]) + 1)
    planar, samples = (
        draw_values(rng, (2, channels := rng.choice([1, 3, 9]), *lengths)),
        rng.random((2, channels, rank)),
    )
    real = np.float64 if planar.dtype == np.float64 else np.float32
    expected, winners = np.zeros((2, channels, *size), planar.dtype), np.zeros((2, channels, *size), np.int64)
    for n, c, *place in np.ndindex(expected.shape):
        window = []
        for axis, u in enumerate(samples[n, c, :: -1 if rank == 2 else 1].astype(real)):
            last = lengths[axis] - kernel[axis]
            step = real(last) / real(max(size[axis] - 1, 1))
            start = last if place[axis] == size[axis] - 1 else int((real(place[axis]) + u) * step) - int(u * step)
            window.append(slice(start, start + kernel[axis]))
        cells = planar[n, c, *window].astype(np.float64)
        expected[n, c, *place] = cells.max()
        winners[n, c, *place] = np.arange(lengths.prod()).reshape(lengths)[*window].flat[cells.argmax()]
    order = [[0, 1, *range(2, 2 + rank)], [0, *range(2, 2 + rank), 1], [1, *range(2, 2 + rank), 0]][rng.integers(3)]
    x, layout = planar.transpose(order), "".join(("NC" + "DHW"[-rank:])[axis] for axis in order)
    x, options = guarded(x) if rng.integers(2) else x, {"samples": samples, "layout": layout}
    assert_same(pooling.fractional_max_pool(x, kernel, size, **options), expected.transpose(order))
    y, indices = pooling.fractional_max_pool(x, kernel, size, return_indices=True, **options)
    assert_same(y, expected.transpose(order))
    assert_same(indices, winners.transpose(order))
    counts = [np.bincount(each.ravel(), minlength=lengths.prod()) for each in winners.reshape(2 * channels, -1)]
    gradient = pooling.fractional_max_pool_backward(np.ones(y.shape), x, kernel, size, indices=indices, layout=layout)
    assert_close(gradient, np.reshape(counts, planar.shape).transpose(order))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_fractional_windows_of_many_tiles(layout, no_back_off):
    x = np.random.default_rng(0).random((2, 24, 150, 170) if layout == "NCHW" else (2, 150, 170, 24), np.float32)
    dense = pooling.max_pool(x, 3, 1, layout=layout)
    for threads in (1, 2, 5):
        pooling.set_num_threads(threads)
        assert_same(pooling.fractional_max_pool(x, 3, (148, 168), rng=1, layout=layout), dense)
        halves = pooling.fractional_max_pool(x, (2, 2), (75, 85), samples=[0, 0], layout=layout)
        assert_same(halves, pooling.max_pool(x, 2, layout=layout))
