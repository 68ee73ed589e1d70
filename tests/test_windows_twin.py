"""Every window operator against the NumPy twin, over shapes, layouts, geometries, types and masks."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, INTEGERS, assert_close, assert_same, from_layout, named, to_layout
from window_cases import cases

from pooling import _windows
from pooling._window import geometry as _geometry
from pooling._window import reduction as _reduction

pytestmark = [pytest.mark.usefixtures("isa"), pytest.mark.filterwarnings("ignore:invalid value")]
floats = st.sampled_from([FLOATS[0], *FLOATS])


@given(cases(), st.sampled_from([FLOATS[0]] * 4 + FLOATS + INTEGERS), st.booleans())
def test_extrema(case, dtype, minimum):
    name = "min" if minimum and not case.family else "max"
    x = case.random(dtype, specials=True)
    windows = case.prepare(x)
    y, indices, slopes = windows.extreme(name)
    y = case.fill_empty(y, windows)
    assert_same(case.call(f"{name}_pool", x), y)
    located = case.call(f"{name}_pool", x, return_indices=True)
    assert_same(located[0], y)
    assert_same(located[1], indices)
    grad = case.random(dtype if dtype in FLOATS else np.float32, y.shape)
    expected = windows.spread(slopes * grad.astype(float)[..., None])
    assert_close(case.call(f"{name}_pool_backward", grad, x), expected)
    assert_close(case.call(f"{name}_pool_backward", grad, x, indices=indices), expected)


@given(cases(), floats, st.sampled_from(["default", "sum", "padded", "unpadded", "override"]))
def test_sums_of_floats(case, dtype, variant):
    x = case.random(dtype, specials=True)
    windows = case.prepare(x)
    name, options, divisor = "avg_pool", {}, windows.divisor(case.counts_padding)
    if not case.family and variant == "sum":
        name, divisor = "sum_pool", 1
    elif not case.family and variant == "override":
        options, divisor = {"divisor_override": 3}, 3
    elif not case.family and variant != "default":
        options = {"count_include_pad": variant == "padded"}
        divisor = windows.divisor(variant == "padded" and not case.validity)
    y = case.call(name, x, **options)
    assert y.dtype == dtype
    sizes = np.abs(np.nan_to_num(windows.values, posinf=0, neginf=0)).sum(-1) / divisor
    assert_close(y, case.fill_empty(windows.values.sum(-1) / divisor, windows, name == "avg_pool"), sizes.max())
    grad = case.random(dtype, y.shape, specials=True)
    shares = (grad.astype(float) / divisor)[..., None]
    scale = windows.spread(np.abs(np.nan_to_num(shares, posinf=0, neginf=0))).max()
    assert_close(case.call(f"{name}_backward", grad, x, **options), windows.spread(shares), scale)


@given(cases(), st.sampled_from(INTEGERS))
def test_sums_of_integers(case, dtype):
    x = case.random(dtype)
    windows = case.prepare(x)
    total, divisor = windows.exact_sum(), windows.divisor(case.counts_padding).astype(object)
    mean = case.call("avg_pool", x)
    assert mean.dtype == (np.float32 if dtype.itemsize < 4 else np.float64)
    assert_close(mean, case.fill_empty((total / divisor).astype(float), windows, True), np.abs(windows.values).max())
    if dtype.kind != "b" and total.size < 20000:
        rounded = np.frompyfunc(lambda a, b: round(Fraction(a, b)), 2, 1)(total, divisor).astype(dtype)
        if case.nodata is not None:
            rounded[rounded == case.nodata] += np.where(total < divisor * case.nodata, -1, 1)[
                rounded == case.nodata
            ].astype(dtype)
        if case.validity == "mask" and "empty" not in case.options and not windows.count.all():
            with pytest.raises(ValueError, match="empty="):
                case.call("avg_pool", x, dtype=dtype)
        else:
            assert_same(case.call("avg_pool", x, dtype=dtype), case.fill_empty(rounded, windows))
    if not case.family:
        assert_same(case.call("sum_pool", x), case.fill_empty(windows.raw.sum(-1, where=windows.valid), windows))


@given(
    cases(("", "", "global_")),
    floats,
    st.sampled_from([1, 2, 3, 0.5, 1.5, 2.7, 9, 100]),
    st.booleans(),
    st.sampled_from([1, 1, 1e-24, 1e24]),
)
def test_lp(case, dtype, p, mean, magnitude):
    mean = mean or dtype == np.float16
    x = (case.random(np.float64) * {2: 1, 4: magnitude, 8: magnitude**10}[dtype.itemsize]).astype(dtype)
    windows = case.prepare(x)
    y, slopes = windows.lp(p, windows.divisor(case.counts_padding) if mean else 1)
    assert_close(case.call("lp_pool", x, p=p, mean=mean), case.fill_empty(y, windows, mean), 0)
    grad = case.random(np.float64 if dtype == np.float64 else np.float32, y.shape)
    terms = slopes * grad[..., None]
    scale = windows.spread(np.abs(terms)).max() * max(p / 10, 1)
    assert_close(case.call("lp_pool_backward", grad, x, p=p, mean=mean), windows.spread(terms), scale)


@given(cases(("",), masks=False), floats, st.sampled_from([1, 1, 1e-24, 1e24]))
def test_weighted(case, dtype, magnitude):
    x = (np.maximum(case.random(np.float64), 0) * {2: 1, 4: magnitude, 8: magnitude**10}[dtype.itemsize]).astype(dtype)
    windows = case.prepare(x)
    y, slopes = windows.weighted()
    assert_close(case.call("weighted_pool", x), y, 0)
    grad = case.random(dtype, y.shape)
    terms = slopes * grad.astype(float)[..., None]
    assert_close(
        case.call("weighted_pool_backward", grad, x), windows.spread(terms), windows.spread(np.abs(terms)).max()
    )


@given(cases(("",), masks=False), floats)
def test_stochastic_choice_rule(case, dtype):
    # Small integers and dyadic draws make every sum and product exact, so the twin must agree cell for cell.
    x = np.maximum(np.round(case.random(np.float64) * 2), 0).astype(dtype)
    windows = case.prepare(x)
    draws = np.random.default_rng(case.seed).integers(0, 64, windows.count.shape) / 64
    y, indices, slopes = windows.stochastic(draws)
    geometry = _geometry.sliding(*case.geometry.values())
    layout = named(case.layout, x.ndim - 2)
    actual = _windows.forward(
        _reduction.selection(_reduction.STOCHASTIC, True),
        to_layout(x, case.layout),
        geometry,
        layout,
        None,
        None,
        draws=to_layout(draws, case.layout),
    )
    assert_same(from_layout(actual[0], case.layout), y)
    assert_same(from_layout(actual[1], case.layout), indices)
    grad = case.random(dtype, y.shape)
    expected = windows.spread(slopes * grad.astype(float)[..., None])
    assert_close(case.call("stochastic_pool_backward", grad, x, indices=indices), expected)
