"""Traversals that only certain sizes, addresses or types reach."""

import numpy as np
import pytest
from support import BFLOAT16, LAYOUTS, assert_close, assert_same, from_layout, guarded, to_layout
from window_twin import Windows, adaptive_cells, sliding_cells

import pooling


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (5, 5), (7, 8), (11, 11), (14, 15), (15, 7), (40, 41)])
@pytest.mark.parametrize("length", [47, 300, 9000])
def test_signals_next_to_unreadable_memory(isa, length, kernel, stride, at_end):
    rng = np.random.default_rng(length)
    x = guarded(rng.standard_normal((2, 3, length), np.float32), at_end)
    windows = Windows(x, sliding_cells([length], [kernel], [stride], 0, 1, "valid"), np.ones(x.shape, bool))
    assert_same(pooling.max_pool(x, kernel, stride, layout="NCL"), windows.extreme("max")[0])
    y = pooling.sum_pool(x, kernel, stride, layout="NCL")
    assert_close(y, windows.values.sum(-1), kernel)
    grad = guarded(rng.standard_normal(y.shape, np.float32), at_end)
    expected = windows.spread(grad.astype(float)[..., None])
    assert_close(pooling.sum_pool_backward(grad, x, kernel, stride, layout="NCL"), expected, kernel)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("width", [3, 7, 15, 16, 17, 33])
def test_uneven_bins_next_to_unreadable_memory(isa, width, at_end):
    x = guarded(np.random.default_rng(width).standard_normal((2, 3, 5, width), np.float32), at_end)
    bins = [3, width // 2 + 1]
    y, indices, _ = Windows(x, adaptive_cells(x.shape[2:], bins), np.ones(x.shape, bool)).extreme("max")
    for ours, expected in zip(pooling.adaptive_max_pool(x, bins, return_indices=True), [y, indices], strict=True):
        assert_same(ours, expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("cells", "bins"), [(26, 25), (55, 27), (25, 26), (9, 31), (401, 100), (300, 299)])
def test_bins_that_are_nearly_even(isa, cells, bins, layout):
    rng = np.random.default_rng(cells)
    x = rng.standard_normal((2, 17, 5, cells), np.float32)
    windows, source = Windows(x, adaptive_cells(x.shape[2:], [4, bins]), np.ones(x.shape, bool)), to_layout(x, layout)
    results = pooling.adaptive_max_pool(source, (4, bins), layout=layout, return_indices=True)
    for ours, expected in zip(results, windows.extreme("max")[:2], strict=True):
        assert_same(from_layout(ours, layout), expected)
    mean = pooling.adaptive_avg_pool(source, (4, bins), layout=layout)
    assert_close(from_layout(mean, layout), windows.values.sum(-1) / windows.count)
    grad = rng.standard_normal(windows.count.shape, np.float32)
    gradient = pooling.adaptive_avg_pool_backward(to_layout(grad, layout), source, (4, bins), layout=layout)
    assert_close(from_layout(gradient, layout), windows.spread((grad / windows.count)[..., None]))


@pytest.mark.parametrize("plane", [0, 3, 2500, 4002])
def test_a_bad_index_is_found_in_any_of_many_small_planes(isa, no_back_off, plane):
    pooling.set_num_threads(2)
    grad, indices = np.ones((1, 4003, 2, 2), np.float32), np.full((1, 4003, 2, 2), -1)
    assert not pooling.max_pool_backward(grad, (1, 4003, 4, 4), 2, indices=indices).any()
    indices[0, plane, 1, 0] = 16
    with pytest.raises(ValueError, match=rf"indices\[0, {plane}, 1, 0\] is 16"):
        pooling.max_pool_backward(grad, (1, 4003, 4, 4), 2, indices=indices)


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_a_scatter_too_large_for_the_caches(isa, layout):
    x = np.random.default_rng(0).permutation(16 * 400 * 400).astype(np.float32)
    x = x.reshape((16, 400, 400) if layout == "CHW" else (400, 400, 16))
    y, indices = pooling.max_pool(x, 2, layout=layout, return_indices=True)
    expected = np.where(x == y.repeat(2, layout.index("H")).repeat(2, layout.index("W")), x, 0)
    assert_same(pooling.max_pool_backward(y, x, 2, layout=layout, indices=indices), expected)


def plain_max(x, stride):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    rows = np.maximum(np.maximum(padded[:, :, :-2], padded[:, :, 1:-1]), padded[:, :, 2:])[:, :, ::stride]
    return np.maximum(np.maximum(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:])[..., ::stride]


@pytest.mark.parametrize("height", [1, 2, 4, 11])
@pytest.mark.parametrize(("layout", "channels", "width"), [("NCHW", 3, 1024), ("NHWC", 32, 32)])
def test_rows_that_share_a_cache_set_with_their_results(isa, layout, channels, width, height):
    x = np.random.default_rng(0).standard_normal((2, channels, height, width), np.float32)
    source = to_layout(x, layout)
    result = pooling.max_pool(source, 3, 1, 1, layout=layout, out=guarded(np.empty_like(source)))
    assert_same(from_layout(result, layout), plain_max(x, 1))


@pytest.mark.parametrize("stride", [1, 2])
def test_long_rows_too_large_for_the_caches(isa, stride):
    x = np.random.default_rng(0).standard_normal((1, 7, 901, 701), np.float32)
    assert_same(pooling.max_pool(guarded(x), 3, stride, 1), plain_max(x, stride))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16, np.float32])
@pytest.mark.parametrize("shape", [(1, 1, 90, 81), (2, 3, 9, 15), (3, 40, 6, 6)])
def test_gradients_of_windows_that_do_not_overlap(isa, shape, dtype, layout):
    rng = np.random.default_rng(0)
    x = to_layout(rng.standard_normal(shape).astype(dtype), layout)
    pooled, indices = pooling.max_pool(x, 3, layout=layout, return_indices=True)
    grad = guarded(rng.standard_normal(pooled.shape).astype(dtype))
    planar = from_layout(grad, layout).astype(np.float64)

    winners = np.zeros((*shape[:2], shape[2] * shape[3]))
    flat = (*shape[:2], -1)
    np.put_along_axis(winners, from_layout(indices, layout).reshape(flat), planar.reshape(flat), -1)
    actual = pooling.max_pool_backward(grad, x, 3, layout=layout, indices=indices)
    assert_same(from_layout(actual, layout), winners.reshape(shape).astype(dtype))

    actual = pooling.avg_pool_backward(grad, x, 3, layout=layout)
    assert_close(from_layout(actual, layout), planar.repeat(3, 2).repeat(3, 3) / 9, 0)

    one = planar[:, :, :1, :1] * 1024
    actual = pooling.global_avg_pool_backward(to_layout(one.astype(dtype), layout), x, layout=layout, keepdims=True)
    assert_close(from_layout(actual, layout), np.broadcast_to(one / (shape[2] * shape[3]), shape), 0)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_half_gradients_sent_to_one_cell_add_up(isa, dtype):
    grad, indices = np.array([[[1.5, -4, 2]]], dtype), np.array([[[1, 1, 5]]])
    actual = pooling.max_pool_backward(grad, (1, 1, 6), 2, layout="NCL", indices=indices)
    assert_same(actual, np.array([[[0, -2.5, 0, 0, 0, 2]]], dtype))
    with pytest.raises(ValueError, match="indices"):
        pooling.max_pool_backward(grad, (1, 1, 6), 2, layout="NCL", indices=indices + 1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("width", [1, 3])
def test_scans_of_short_rows_stay_inside_the_result(isa, dtype, width):
    x = np.random.default_rng(0).random((2, 60, width, 1)).astype(dtype)
    out = guarded(np.zeros((2, 52, width, 1), dtype), True)
    pooling.max_pool(x, (9, 1), 1, layout="NHWC", out=out)
    assert_same(out, np.lib.stride_tricks.sliding_window_view(x, 9, 1).max(-1))


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2"])
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((2, 40, 41, 17), (2, 2, 0)),
        ((9, 5, 6, 32), (2, 2, 1)),
        ((1, 31, 200, 19), (2, (2, 3), 1)),
        ((1, 31, 200, 19), (2, (3, 2), 1)),
        ((2, 5, 6, 7, 16), (2, 2, 0)),
        ((2, 900, 16), (3, 4, 2)),
    ],
)
def test_indices_of_wide_pixels(isa, no_back_off, shape, window, dtype):
    rng, layout = np.random.default_rng(0), "N" + "DHW"[5 - len(shape) :] + "C"
    x = rng.standard_normal(shape).astype(dtype)
    pooled, indices = pooling.max_pool(x, *window, layout=layout, return_indices=True)
    grad, cells = guarded(rng.integers(1, 99, pooled.shape).astype(dtype), True), x[0, ..., 0].size

    def check():
        expected = np.zeros((shape[0], cells + 1, shape[-1]))
        image, *_, channel = np.indices(indices.shape)
        np.add.at(expected, (image, indices, channel), grad)
        call = pooling.explain(pooling.max_pool_backward, grad, x, *window, layout=layout, indices=guarded(indices))
        assert_same(call.result, expected[:, :-1].reshape(shape).astype(dtype))
        return [step.way for step in call.steps]

    assert check() == ["blocks"]
    # An index may name any cell, or none.
    for index in (cells // 2, 0, -1):
        indices.flat[-1] = index
        assert check()[-1] == "scatter"
    for index in (cells, cells - 1 + 2**32, cells - 1 + 2**16, -2):
        indices.flat[-1] = index
        with pytest.raises(ValueError, match="indices"):
            pooling.max_pool_backward(grad, x, *window, layout=layout, indices=indices)


@pytest.mark.parametrize("channels", [9, 19, 70])
@pytest.mark.parametrize("plane", [(37, 41), (10, 13)])
def test_one_gradient_for_many_pixels(isa, plane, channels):
    grad = np.random.default_rng(0).standard_normal((7, 1, 1, channels), np.float32)
    out = guarded(np.empty((7, *plane, channels), np.float32), True)
    pooling.global_sum_pool_backward(grad, out.shape, layout="NHWC", keepdims=True, out=out)
    assert_same(out, np.broadcast_to(grad, out.shape))


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
@pytest.mark.parametrize(("kernel", "stride", "channels"), [(20, 1, 1), (7, 2, 6), (301, 1, 1), (5000, 1, 1)])
def test_long_series_are_read_where_they_lie(isa, kernel, stride, channels, dtype):
    x = guarded(np.random.default_rng(0).integers(200, size=(150_000, channels)).astype(dtype), True)
    totals = np.cumulative_sum(x, axis=0, dtype=int, include_initial=True)
    sums = pooling.sum_pool(x, kernel, stride, axes=0)
    np.testing.assert_array_equal(sums, (totals[kernel:] - totals[:-kernel])[::stride])
    if kernel < 100:
        expected = np.lib.stride_tricks.sliding_window_view(x, kernel, 0)[::stride].max(-1)
        assert_same(pooling.max_pool(x, kernel, stride, axes=0), expected)
    if dtype != "u1":
        x[70_000] = np.nan
        assert np.isnan(pooling.sum_pool(x, kernel, 1, axes=0)[:, 0]).sum() == kernel
