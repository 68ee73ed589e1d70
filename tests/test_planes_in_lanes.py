"""Many small planes are transposed, so that each lane has one. Every kind of window operator goes that way."""

import numpy as np
import pytest
from support import assert_close, assert_same, guarded
from window_twin import Windows, adaptive_cells, sliding_cells

import pooling

pytestmark = pytest.mark.usefixtures("isa")
# Each has a plane and a window. Some planes, and some results, have fewer cells than a vector has lanes.
CASES = [
    ((9, 5), (2, 2, 1)),
    ((2, 3), (2, 2, 1)),
    ((5,), (4, 1, 2)),
    ((700,), (3, 3, 1)),
    ((90, 61), (5, 3, 2)),
    ((200, 5), (4, 2, 2)),
    ((7, 9, 5), (4, 2, 2)),
    ((30, 30), (2, 4, 3)),
]


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i8"])
@pytest.mark.parametrize(("plane", "window"), CASES)
def test_sliding_windows(isa, plane, window, dtype):
    rng = np.random.default_rng(0)
    x = guarded((rng.random((3, 21, *plane)) * 50 + 1).astype(dtype), True)
    mask, cells = rng.random(x.shape) < 0.7, sliding_cells(plane, *window)
    options = {"layout": "NC" + "DHW"[-len(plane) :]}
    way = pooling.explain(pooling.sum_pool, x, *window, **options).steps[0].way
    assert way == "turned" or (isa, x.itemsize) == ("baseline", 8)  # Even short rows fill vectors of two lanes.
    assert_close(pooling.weighted_pool(x, *window, **options), Windows(x, cells).weighted()[0])
    for valid in (None, mask):
        windows, options["mask"] = Windows(x, cells, True if valid is None else mask), valid
        peaks, indices, _ = windows.extreme("max")
        out = guarded(np.empty_like(peaks), True)
        assert_same(pooling.max_pool(x, *window, out=out, **options), peaks)
        assert_same(pooling.max_pool(x, *window, return_indices=True, **options)[1], indices)
        assert_close(pooling.sum_pool(x, *window, **options).astype("f4"), windows.values.sum(-1), 1e3 * 50)
        assert_close(pooling.lp_pool(x, *window, **options), windows.lp(2)[0])
        grad = guarded(rng.standard_normal(peaks.shape, np.float32), True)
        assert_close(pooling.sum_pool_backward(grad, x, *window, **options), windows.spread(grad[..., None]))
        filled = windows.count > 0
        spread = np.ma.masked_array(windows.values, ~windows.valid).var(-1).filled(0)
        assert_close(pooling.var_pool(x, *window, **options)[filled], spread[filled])


def test_adaptive_bins_of_a_crop():
    x = np.random.default_rng(0).standard_normal((4, 16, 20, 14), np.float32)[:, :, 2:, 1:6]
    windows = Windows(x, adaptive_cells(x.shape[2:], (7, 3)))
    assert_same(pooling.adaptive_max_pool(x, (7, 3)), windows.extreme("max")[0])
    assert_close(pooling.adaptive_avg_pool(x, (7, 3)), windows.values.sum(-1) / windows.count)
