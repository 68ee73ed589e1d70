"""A cached plan serves only the call that it was made for, and each way of cutting a job gives the twin's result."""

import itertools

import numpy as np
import pytest
from support import assert_close, assert_same, guarded
from window_twin import Windows, adaptive_cells, sliding_cells

import pooling


def test_calls_that_differ_in_one_respect_do_not_share_a_plan():
    base = np.random.default_rng(0).integers(0, 99, (4, 4, 4, 4))
    arrays = [base.astype(np.float32), base.astype(np.int32), base.astype(np.float32).transpose(0, 1, 3, 2)]
    for _, x, layout, name, nodata, grad_type in itertools.product(
        range(2), arrays, ["NCHW", "NHWC"], ["max", "sum"], [None, 7], [np.float32, np.float64]
    ):
        pool, backward = getattr(pooling, f"{name}_pool"), getattr(pooling, f"{name}_pool_backward")
        blocks, axes = ((4, 4, 2, 2, 2, 2), (3, 5)) if layout == "NCHW" else ((4, 2, 2, 2, 2, 4), (2, 4))
        valid = x != nodata
        y = pool(x, 2, layout=layout, nodata=nodata)
        np.testing.assert_array_equal(y, getattr(np.where(valid, x, 0).reshape(blocks), name)(axes))
        grad_x = backward(np.ones(y.shape, grad_type), x, 2, layout=layout, nodata=nodata)
        assert grad_x.dtype == grad_type
        assert grad_x.sum() == (y.size if name == "max" else valid.sum())


def test_an_argument_at_the_address_of_an_earlier_one_gets_its_own_plan():
    x = np.ones(1000, np.float32)
    for size in range(300, 600):
        assert pooling.sum_pool(x, tuple([size]), 1000, layout="L").tolist() == [size]  # noqa: C409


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
