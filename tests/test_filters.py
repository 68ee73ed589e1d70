"""Windows at a stride of 1 over long rows, against NumPy's padding and exact sums."""

import numpy as np
import pytest
from array_cases import NUMPY_MODES, as_some_view
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from support import BFLOAT16, assert_close, assert_same, guarded

import pooling

pytestmark = [pytest.mark.usefixtures("isa"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]
TYPES = ["f4", "f4", "f8", "f2", BFLOAT16, "u1", "u1", "i1", "u2", "i2", "u4", "i8"]


def filtered(x, reduce, nothing, kernel_size, padding, dilation, border):
    """Filter (N, H, W, C) in float64, one axis at a time."""
    y = x.astype(float)
    for axis, size, pair, gap, mode in zip((1, 2), kernel_size, padding, dilation, border, strict=True):
        widths = [pair if each == axis else (0, 0) for each in range(4)]
        y = np.pad(y, widths, NUMPY_MODES[mode]) if mode else np.pad(y, widths, constant_values=nothing)
        y = reduce(sliding_window_view(y, (size - 1) * gap + 1, axis)[..., ::gap], -1)
    return y


def check(x, **window):
    options = {"stride": 1, "layout": "NHWC", **window}
    rounds = x.dtype.kind in "iu"
    limits = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if rounds else (-np.inf, np.inf)
    for pool, reduce, nothing in zip((pooling.max_pool, pooling.min_pool), (np.max, np.min), limits, strict=True):
        assert_same(pool(x, **options).astype(float), filtered(x, reduce, nothing, **window))
    means = filtered(x, np.sum, 0, **window) / np.prod(window["kernel_size"])
    assert_close(pooling.avg_pool(x, **options), means)
    if rounds:
        out = guarded(np.zeros(means.shape, x.dtype))
        assert_same(pooling.avg_pool(x, **options, dtype=x.dtype, out=out), means.round().astype(x.dtype))


@given(st.integers(0, 2**32))
def test_any_filter(seed):
    rng = np.random.default_rng(seed)
    dtype, channels = np.dtype(TYPES[rng.integers(len(TYPES))]), int(rng.choice([1, 1, 3, 40]))
    kernel = rng.integers(2, rng.choice([6, 12, 40], 2)).tolist()
    shape = (
        int(rng.integers(1, 3)),
        int(rng.integers(kernel[0], 70)),
        int(rng.integers(80, 80 + 900 // channels)),
        channels,
    )
    x = rng.integers(-100 * (dtype.kind != "u"), 128, shape).astype(dtype)
    if dtype.kind not in "iu":
        x.reshape(-1)[rng.integers(x.size, size=3)] = [np.nan, np.inf, -np.inf]
    check(
        as_some_view(x, rng) if rng.random() < 0.3 else guarded(x),
        kernel_size=kernel,
        padding=[tuple(rng.integers(size + 2, size=2).tolist()) for size in kernel],
        dilation=[1, int(rng.choice([1, 1, 2]))],
        border=[[*NUMPY_MODES, None, None, None][each] for each in rng.integers(7, size=2)],
    )


@pytest.mark.parametrize("dtype", ["f4", "u1"])
@pytest.mark.parametrize("height", [3, 4, 7, 8, 23, 24, 31, 32, 128, 129])
def test_each_height_of_a_stack(height, dtype):
    x = guarded(np.random.default_rng(height).integers(256, size=(1, 301, 530, 1)).astype(dtype))
    check(x, kernel_size=[height, 5], padding=[(height // 2, 3), (2, 2)], dilation=[1, 1], border=["mirror", "wrap"])
    assert (pooling.explain(pooling.max_pool, x, (height, 5), 1, layout="NHWC").steps[0].way == "filter") == (
        height <= 128
    )


@pytest.mark.parametrize("dtype", ["f4", "f2", "u1"])
@pytest.mark.parametrize("cells", [0, 1, 5, 11, 43])
def test_a_tile_that_holds_few_cells_or_none(cells, dtype):
    x = guarded(np.random.default_rng(0).integers(100, size=(1, 20, 600, 3)).astype(dtype))
    (step,) = pooling.explain(pooling.max_pool, x, (4, 3), 1, [(1, 2), (30_000, 0)], layout="NHWC").steps
    before = step.details["tile"][3] + 2 - cells
    assert step.way == "filter"
    check(x, kernel_size=[4, 3], padding=[(1, 2), (before, 30_000 - before)], dilation=[1, 1], border=[None, None])


@pytest.mark.parametrize("order", ["C", "F"])
def test_channels_go_singly_under_a_huge_window_with_gaps(order):
    x = np.array(np.random.default_rng(0).integers(5, size=(330, 340, 3)), np.float64, order=order)
    x = x if order == "C" else np.asfortranarray(x.transpose(2, 0, 1)).transpose(1, 2, 0)
    call = pooling.explain(pooling.avg_pool, x, 171, 1, axes=(0, 1), nodata=0)
    assert len(call.steps) == 3
    sums, counts = (np.pad(each.cumsum(0).cumsum(1), [(1, 0), (1, 0), (0, 0)]) for each in (x, x != 0))
    sums, counts = (s[171:, 171:] - s[:-171, 171:] - s[171:, :-171] + s[:-171, :-171] for s in (sums, counts))
    assert_close(call.result, sums / counts)
