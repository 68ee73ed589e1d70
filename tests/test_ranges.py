"""Values at the ends of their types: results stay right, and one odd value costs little."""

import numpy as np
import pytest
from support import BFLOAT16, LAYOUTS, assert_close, assert_same, from_layout, to_layout
from window_twin import Windows, sliding_cells

import pooling
from pooling._window import rescue

pytestmark = pytest.mark.usefixtures("isa")
HUGE = [("f4", 3e38), ("f4", 9.97e36), ("f4", np.finfo("f4").min), ("f8", 1.5e308), ("f8", np.finfo("f8").max)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "value"), [*HUGE, (BFLOAT16, 3e38)])
def test_a_finite_mean_is_finite(dtype, value, layout):
    x = to_layout(np.full((2, 9, 70, 90), value, dtype), layout)
    results = [
        *[pooling.avg_pool(x, *window, layout=layout) for window in [(2,), ((1, 2),), (3, 1, "same"), (31, 1), (7, 3)]],
        pooling.avg_pool(x, 7, layout=layout, mask=np.ones_like(x, bool)),
        pooling.avg_pool(x, 7, layout=layout, nodata=0),
        pooling.adaptive_avg_pool(x, (4, 11), layout=layout),
        pooling.global_avg_pool(x, layout=layout),
        pooling.global_lp_pool(x, mean=True, layout=layout) * x.dtype.type(np.sign(value)),
        pooling.roi_align(x, [[1, 1.3, 2.1, 60.7, 50.2]], 7, layout=layout),
    ]
    for y in results:
        assert_close(y, np.full(y.shape, x.flat[0], float), 0)


@pytest.mark.parametrize(("dtype", "value"), HUGE)
def test_sums_overflow_only_if_their_true_value_does(dtype, value):
    x = np.array([value, value, -value, -value, value], dtype)
    assert_close(pooling.sum_pool(x, 5, layout="L"), x[:1])
    assert pooling.sum_pool(x, 2, 1, layout="L")[1] == 0
    gradient = pooling.avg_pool_backward(np.full(300, value, dtype), (340,), 41, 1, layout="L")
    assert_close(gradient[40:300], np.full(260, x[0], float), 0)


def test_an_overflow_changes_no_other_window():
    x = np.random.default_rng(0).standard_normal((60, 70), np.float32)
    clean = pooling.avg_pool(x, 3, 1, layout="HW")
    x[:2, :2], x[30, 30] = 3e38, np.nan
    y = pooling.avg_pool(x, 3, 1, layout="HW")
    assert np.isnan(y).sum() == 9
    assert y[0, 0] == pytest.approx(4 / 9 * 3e38)
    assert_same(y[2:28], clean[2:28])


def odd_maps(dtype):
    rng = np.random.default_rng(0)
    x, tiny = rng.random((1, 2, 40, 50)) + 0.1, 1e-20 if dtype == "f4" else 1e-170
    logits = rng.standard_normal(x.shape).cumsum(-1) * (4 if dtype == "f4" else 30)
    yield (x * tiny).astype(dtype)
    yield (x / tiny).astype(dtype)
    yield np.exp(logits - logits.max()).astype(dtype)
    yield np.where(np.arange(50) < 25, x * tiny, x / tiny).astype(dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("p", [None, 2, 2.5, 9, 100, 1e5])
@pytest.mark.parametrize("window", [(2, 2), (9, 1)])
def test_powers_of_any_size(dtype, p, window):
    name, options = ("weighted_pool", {}) if p is None else ("lp_pool", {"p": p})
    for x in odd_maps(dtype):
        windows = Windows(x, sliding_cells(x.shape[2:], *window))
        y, slopes = windows.weighted() if p is None else windows.lp(p)
        normal = y > np.finfo(dtype).smallest_normal
        assert_close(getattr(pooling, name)(x, *window, **options)[normal], y[normal], 0)
        gradient = getattr(pooling, f"{name}_backward")(normal.astype(dtype), x, *window, **options)
        assert_close(gradient, windows.spread(slopes * normal[..., None]), window[0] ** 2 * max(1, (p or 1) / 10))


@pytest.mark.parametrize("odd", [np.inf, np.nan])
@pytest.mark.parametrize("name", ["lp_pool", "weighted_pool"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("size", [2, 21])
def test_one_odd_value_stays_in_its_windows(name, odd, dtype, size):
    x = np.random.default_rng(0).random((128, 128)).astype(dtype)
    forward, backward = getattr(pooling, name), getattr(pooling, f"{name}_backward")
    expected = forward(x, size, 1, layout="HW")
    grad = np.ones_like(expected)
    expected_gradient = backward(grad, x, size, 1, layout="HW")
    x[64, 64] = expected[65 - size : 65, 65 - size : 65] = odd
    expected_gradient[65 - size : 64 + size, 65 - size : 64 + size] = np.nan
    assert_same(forward(x, size, 1, layout="HW"), expected)
    assert_same(backward(grad, x, size, 1, layout="HW"), expected_gradient)


def test_ordinary_data_takes_no_second_look(monkeypatch):
    monkeypatch.setattr(rescue, "_bands", lambda *_: pytest.fail("looked again"))
    x = np.random.default_rng(0).random((4, 100, 100), np.float32)
    assert np.isfinite(pooling.lp_pool_backward(pooling.lp_pool(x, 3, layout="CHW"), x, 3, layout="CHW")).all()


def test_a_negative_value_is_found_among_nans():
    x = np.full((90, 90), np.nan, np.float32)
    x[80, 80] = -1
    for operator in (pooling.weighted_pool, pooling.stochastic_pool):
        with pytest.raises(ValueError, match="negative"):
            operator(x, 9, 1, layout="HW")


def test_draws_from_windows_whose_sum_is_not_finite():
    x = np.float32([[1, np.inf, np.nan, np.nan], [1, np.inf, 2, np.inf], [0, 3e38, 0, 3e38]] * 200)
    y, indices = pooling.stochastic_pool(x, 4, layout="CL", rng=0, return_indices=True)
    assert_same(y, np.float32([[np.nan], [np.inf], [3e38]] * 200))
    assert [set(indices[row::3, 0]) for row in range(3)] == [{2}, {1}, {1, 3}]


@pytest.mark.bulky
@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_gradients_do_not_drift(layout):
    def check(gradient, terms):
        assert from_layout(gradient, layout).max() == pytest.approx(terms * float(np.float32(0.1)), 1e-5)

    def tenths(*shape):
        return to_layout(np.full(shape, 0.1, np.float32), layout)

    peak = np.zeros((1, 2, 401, 401), np.float32)
    peak[..., 200, 200] = 1
    peak, small = to_layout(peak, layout), to_layout(np.ones((1, 2, 2, 2), np.float32), layout)
    indices = pooling.max_pool(peak, 101, 1, layout=layout, return_indices=True)[1]
    for options in ({}, {"indices": indices}):
        check(pooling.max_pool_backward(tenths(1, 2, 301, 301), peak, 101, 1, layout=layout, **options), 101**2)
    for backward in (pooling.adaptive_max_pool_backward, pooling.adaptive_avg_pool_backward):
        check(backward(tenths(1, 2, 4000, 4000), small, 4000, layout=layout), 2000**2)
    for count in (390, 2000, 10_000):
        for backward in (pooling.roi_pool_backward, pooling.ps_roi_pool_backward):
            check(backward(tenths(count, 2, 1, 1), small, [[0, 0, 0, 0]] * count, 1, layout=layout), count)
        check(
            pooling.roi_align_backward(tenths(count, 2, 1, 1), small, [[0, 0, 1, 1]] * count, 1, layout=layout), count
        )
    crop = pooling.crop_and_resize_backward(tenths(1, 2, 300, 300), small, [[0, 0, 0, 0]], [0], 300, layout=layout)
    check(crop[0], 300**2)


@pytest.mark.parametrize("size", [3, 5, 6, 7, 10, 12, 25, 49, 100, 121, 127, 129, 169, 196, 225, 254, 255])
def test_every_mean_of_bytes_is_rounded_to_even(size):
    totals = np.arange(255 * size + 1)
    x = ((totals + np.arange(size)[:, None]) // size).astype(np.uint8)
    np.testing.assert_array_equal(pooling.avg_pool(x, size, axes=0, dtype=np.uint8)[0], np.rint(totals / size))


@pytest.mark.parametrize("size", [129, 1000, 6400, 6401])
def test_tall_overlapping_sums_do_not_drift(size):
    means = pooling.avg_pool(np.full((size + 300, 40), 0.1, np.float32), (size, 3), 1)
    np.testing.assert_allclose(means, 0.1, 1e-5)


def test_long_weighted_windows():
    x = np.random.default_rng(0).random((150, 160))
    windows = np.lib.stride_tricks.sliding_window_view(x, (140, 131))
    expected = (windows**2).sum((2, 3)) / windows.sum((2, 3))
    np.testing.assert_allclose(pooling.weighted_pool(x.astype(np.float32), (140, 131), 1), expected, 1e-5)
    x[7, 9] = -1
    with pytest.raises(ValueError, match="negative"):
        pooling.weighted_pool(x, (140, 131), 1)
