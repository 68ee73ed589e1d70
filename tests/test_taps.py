"""Taps say the same as indices, and long windows find the same winners as a plain search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from support import FLOATS, LAYOUTS, assert_close, assert_same, from_layout, named, to_layout

import pooling

pytestmark = pytest.mark.usefixtures("isa")


def first_winners(keys, valid, kernel, stride, padding, dilation, border):
    """Return each window's tap, or -1. The first NaN wins, or else the first largest key."""
    pads, axes = [(0, 0), (0, 0), *zip(padding, padding, strict=True)], tuple(range(2, keys.ndim))
    mode = {None: "constant", "wrap": "wrap", "nearest": "edge"}[border]
    ranks = np.where(valid, np.where(np.isnan(keys), 99, keys) + 100, 0)
    windows = sliding_window_view(np.pad(ranks, pads, mode), (kernel - 1) * dilation + 1, axes)
    windows = windows[:, :, *[np.s_[::each] for each in (*stride, *dilation)]]
    flat = windows.reshape(*windows.shape[: keys.ndim], -1)
    return np.where(flat.max(-1) > 0, flat.argmax(-1), -1)


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 2, 3]), st.sampled_from(["max", "min"]), st.booleans())
def test_taps(seed, rank, name, is_long):
    rng = np.random.default_rng(seed)
    kernel = rng.integers(1, (300, 30, 14)[rank - 1] if is_long else 5, rank)
    kernel[rng.random(rank) < 0.6 * (rank == 3)] = 2
    stride, padding = rng.choice([1, 1, 2, 3], rank), rng.integers(kernel + 1) * rng.integers(2)
    dilation = rng.choice([1, 1, 1, 1, 2], rank)
    shape = (rng.integers(1, 3), rng.choice([1, 1, 3, 9] if is_long else [1, 3, 8, 37]))
    shape += tuple((kernel - 1) * dilation + rng.integers(1, (60, 20, 7)[rank - 1], rank))
    dtype, layout = rng.choice([*FLOATS, *FLOATS[:2], np.dtype("i2"), np.dtype("i8")]), rng.choice(LAYOUTS)
    planar = rng.integers(-40, 40, shape).astype(dtype)
    if dtype.kind != "i" and rng.integers(2):
        planar[rng.random(shape) < 0.5 / kernel.prod()] = np.nan
    valid, border = rng.random(shape) < rng.choice([1, 1, 0.3]), rng.choice([None, None, None, "wrap", "nearest"])
    options = {
        "layout": named(layout, rank),
        "border": border,
        "mask": None if valid.all() else to_layout(valid, layout),
    }
    function, backward = getattr(pooling, f"{name}_pool"), getattr(pooling, f"{name}_pool_backward")
    x, window = to_layout(planar, layout), (kernel, stride, padding, dilation)
    y, taps = function(x, *window, return_taps=True, **options)
    expected = first_winners(planar.astype(float) * (1 if name == "max" else -1), valid, *window, border)
    assert_same(from_layout(taps, layout), expected.astype(np.uint8 if kernel.prod() < 256 else np.uint16))
    same, indices = function(x, *window, return_indices=True, **options)
    assert_same(y, same)
    grad = rng.integers(1, 4, y.shape).astype(dtype if dtype in FLOATS else np.float32)
    by_indices = backward(grad, x.shape, *window, indices=indices, **options)
    assert_close(backward(grad, x.shape, *window, taps=taps, **options), by_indices)
    assert_close(backward(grad, x, *window, **options), by_indices)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("window", [(3, 2, 1), (2, 2), (3, 1, 1), (7, 1), (2, 3)])
def test_large_maps_at_every_thread_count(layout, window, no_back_off):
    x = to_layout(np.random.default_rng(0).standard_normal((1, 21, 60, 300), np.float32), layout)
    y, taps = pooling.max_pool(x, *window, layout=layout, return_taps=True)
    expected = pooling.max_pool_backward(y, x, *window, layout=layout)
    results = []
    for threads in (1, 2, 5):
        pooling.set_num_threads(threads)
        results.append(pooling.max_pool_backward(y, x.shape, *window, layout=layout, taps=taps))
        assert_same(results[-1], results[0])
    assert_close(results[0], expected)


@pytest.mark.parametrize(("size", "dtype"), [(255, "u1"), (256, "u2"), (65535, "u2"), (65536, "u4")])
def test_the_narrowest_type_has_room_for_none(size, dtype):
    x, mask = np.arange(2.0 * size, dtype=np.float32), np.arange(2 * size) < size
    taps = pooling.max_pool(x, size, mask=mask, return_taps=True)[1]
    assert_same(taps, np.array([size - 1, np.iinfo(dtype).max], dtype))
    assert pooling.max_pool_backward([1.0, 2.0], x.shape, size, taps=taps).nonzero()[0].tolist() == [size - 1]
    assert pooling.max_pool(x, size, mask=mask, min_count=size + 1, return_taps=True)[1].min() == np.iinfo(dtype).max


@pytest.mark.parametrize("channels", [1, 16])
def test_a_tap_in_the_padding_gets_nothing(channels):
    grad, taps = np.ones((2, 2, channels), np.float32), np.zeros((2, 2, channels), np.uint8)
    gradient = pooling.max_pool_backward(grad, (3, 3, channels), 3, 2, 1, layout="HWC", taps=taps)
    assert gradient.sum() == gradient[1, 1].sum() == channels
