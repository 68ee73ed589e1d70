"""Medium arrays against the twin, on both sides of each of the planner's thresholds, and at several thread counts."""

import ml_dtypes
import numpy as np
import pytest
from support import BFLOAT16, LAYOUTS, assert_close, assert_same, from_layout, named, to_layout
from window_twin import Windows, sliding_cells

import pooling

pytestmark = [pytest.mark.usefixtures("no_back_off"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

# Each entry gives (N, C, *spatial) and a window for a number, and the numbers around the thresholds that it crosses.
SWEEPS = {
    "square windows": (lambda k: ((2, 5, 41, 67), (k, 1, k // 2)), [2, 3, 4, 5, 6, 7, 8, 9, 10]),
    "strided windows": (lambda k: ((2, 5, 61, 131), (k, 2, k // 2)), [2, 3, 4, 5, 6, 7, 8, 9, 10]),
    "strides": (lambda s: ((2, 3, 70, 301), (s, s)), [3, 4, 5, 8, 9]),
    "groups of four": (lambda k: ((1, 2, 30, 301), (k, 4, k // 2)), [4, 5, 7, 9]),
    "windows side by side": (lambda n: ((3, 7, n), (n,)), [128, 129, 256, 257, 6144, 6177]),
    "taps in a pass": (lambda k: ((1, 3, 400, 19), ((k, 1), (k // 4, 1))), [128, 129]),
    "tall windows": (lambda k: ((1, 1, 300, 33), ((k, 1), 1)), [128, 129, 169, 170]),
    "long windows": (lambda k: ((1, 3, 1500), (k, 1, k // 2)), [15, 16, 20, 21, 63, 64, 127, 128, 129, 1024, 1025]),
    "long series": (lambda k: ((1, 1, 70_000), (k, 1, k // 2)), [10, 70]),
    "sideways windows": (lambda k: ((1, 1, 21, 301), ((3, k), 1, (1, k // 2))), [8, 9, 16, 17, 18, 25, 128, 129]),
    "strips of winners": (lambda c: ((1, c, 9, 11), ((5, 2), (5, 2))), [31, 32, 33, 71]),
    "repeated pixels": (lambda c: ((2, c, 300), (300,)), [3, 4, 8, 13, 1100]),
    "planes to turn": (lambda n: ((1, n, 33, 50), (3, 3, 1)), [3, 4, 6, 7, 8, 13, 16, 43]),
    "rows to turn": (lambda w: ((2, 8, 50, w), (5, 3, 2)), [12, 13, 320, 321]),
    "windows to turn": (lambda k: ((2, 8, 300), (k, 3, k // 2)), [24, 25]),
    "short rows": (lambda w: ((4, 30, 21, w), (3, 2, 1)), [7, 8, 9, 15, 16, 17]),
    "short padded rows": (lambda w: ((4, 30, 21, w), (4, 1, 2)), [3, 4, 7, 8, 9]),
    "channels": (lambda c: ((1, c, 19, 23), (3, 1, 1)), [7, 8, 9, 31, 32, 33]),
    "wide pixels": (lambda c: ((1, c, 9, 11), (3, 1, 1)), [256, 257, 512, 513]),
    "rows of five": (lambda w: ((1, 4, 20, w), (5, 1, 2)), [64, 65, 128, 129]),
    "rows of a page": (lambda w: ((1, 1, 40, w), (3, 1, 1)), [1023, 1024]),
    "one window": (lambda n: ((2, 3, n), (n,)), [32, 33, 128, 129, 16384, 16385, 32768, 32769]),
    "volumes": (lambda k: ((1, 2, 14, 15, 33), (k, 2, 1)), [3, 4, 5, 6]),
}
CASES = [pytest.param(*make(n), id=f"{name} {n}") for name, (make, numbers) in SWEEPS.items() for n in numbers]
TYPES = ["f4", "f8", "f2", BFLOAT16, "u1", "i2", "u4", "i8"]


def hard_values(rng, shape, dtype):
    """Return ordinary values, with patches of the type's extremes and, for floats, of denormals, infinities and NaN."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        x, odd = rng.integers(limits.min, limits.max, shape, dtype), [limits.min, limits.max]
    else:
        limits = ml_dtypes.finfo(dtype)
        x = rng.standard_normal(shape).astype(dtype)
        odd = [limits.min, limits.max, limits.smallest_subnormal, np.inf, -np.inf, np.nan]
    for value in odd:
        start = rng.integers(x.size)
        x.reshape(-1)[start : start + 5] = value
    return x


def at_any_thread_count(function, arrays, window, layout):
    results = []
    for threads in (1, 2, 5):
        pooling.set_num_threads(threads)
        results.append(
            function(*[to_layout(array, layout) for array in arrays], *window, layout=named(layout, arrays[0].ndim - 2))
        )
    assert len({result.tobytes() for result in results}) == 1
    return from_layout(results[0], layout)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize(("shape", "window"), CASES)
def test_both_sides_of_a_threshold(shape, window, layout, each_isa):
    rng = np.random.default_rng([*shape, len(str(window)), LAYOUTS.index(layout)])
    for dtype in map(np.dtype, [TYPES[0], TYPES[rng.integers(1, len(TYPES))]]):
        x = hard_values(rng, shape, dtype)
        windows = Windows(x, sliding_cells(shape[2:], *window))
        peaks, _, slopes = windows.extreme("max")
        shares = windows.values / windows.padded_count[..., None] / 2
        # Each window is held to the size of its own cells, so that a huge one hides no error elsewhere.
        size = np.abs(shares).sum(-1)
        size = np.where(np.isfinite(size), size, 1).clip(1e-3)
        grad = rng.standard_normal(peaks.shape, np.float32)
        to_peaks, to_all = windows.spread(slopes * grad[..., None]), windows.spread(grad[..., None].astype(float))
        for _ in each_isa():
            assert_same(at_any_thread_count(pooling.max_pool, [x], window, layout), peaks)
            mean = at_any_thread_count(pooling.avg_pool, [x], window, layout)
            assert_close((mean.astype(float) / 2 / size).astype(mean.dtype), shares.sum(-1) / size, 1)
            assert_close(at_any_thread_count(pooling.max_pool_backward, [grad, x], window, layout), to_peaks)
            assert_close(at_any_thread_count(pooling.sum_pool_backward, [grad, x], window, layout), to_all)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4"])
@pytest.mark.parametrize("channels", [16, 17, 80])
@pytest.mark.parametrize("window", [(2, 2), (3, 2, 1), ((1, 3), 1), (7, 8, 3), (13, 1, 6)], ids=str)
def test_indices_of_wide_pixels(window, channels, dtype):
    x = hard_values(np.random.default_rng(channels), (2, channels, 15, 18), np.dtype(dtype))
    windows = Windows(x, sliding_cells(x.shape[2:], *window))
    for name in ("max", "min"):
        results = getattr(pooling, f"{name}_pool")(to_layout(x, "NHWC"), *window, layout="NHWC", return_indices=True)
        for actual, expected in zip(results, windows.extreme(name)[:2], strict=True):
            assert_same(from_layout(actual, "NHWC"), expected)
