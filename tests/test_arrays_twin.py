"""Axes, borders, gaps, weights, views and variances against the twin, forward and backward."""

import numpy as np
import pytest
from array_cases import array_cases
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, assert_same

pytestmark = [pytest.mark.usefixtures("isa"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]
types = st.sampled_from(["f4", "f4", "f4", "f8", "f2", "u1", "i2", "u2", "i8"]).map(np.dtype)


def values(case, dtype):
    return (case.rng.random(case.shape) * 40).round(case.seed % 2).astype(dtype)


def check_gradient(case, name, x, y, windows, slopes, **options):
    grad = case.rng.standard_normal(y.shape).astype("f8" if x.dtype == "f8" else "f4")
    scale = case.gradient(windows, np.abs(slopes), np.abs(grad)).max()
    assert_close(case.call(f"{name}_pool_backward", grad, x, **options), case.gradient(windows, slopes, grad), scale)


@given(array_cases(), types, st.sampled_from(["max", "min"]))
def test_extrema(case, dtype, name):
    name = "max" if case.family == "adaptive_" else name
    x = values(case, dtype)
    windows = case.prepare(x)
    y, indices, slopes = windows.extreme(name)
    nothing = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    y = case.from_planes(case.fill_empty(y, windows, nothing[name == "min"])).astype(dtype)
    indices = case.from_planes(np.where(windows.is_empty, -1, case.origins[indices]))
    assert_same(case.call(f"{name}_pool", x), y)
    for actual, expected in zip(case.call(f"{name}_pool", x, return_indices=True), (y, indices), strict=True):
        assert_same(actual, expected)
    check_gradient(case, name, x, y, windows, slopes)
    check_gradient(case, name, x, y, windows, slopes, indices=indices)


@given(array_cases(), types, st.sampled_from(["avg", "avg", "sum"]))
def test_sums(case, dtype, name):
    name = "avg" if case.family == "adaptive_" or dtype == "f2" else name
    x = values(case, dtype)
    windows = case.prepare(x, True)
    divisor = 1 if name == "sum" else windows.weights.sum(-1) if case.is_masked else windows.padded_count
    slopes = windows.weights / np.maximum(divisor, 1)[..., None]
    has_nan = name == "avg" and (case.is_masked or "min_count" in case.options)
    y = case.from_planes(case.fill_empty((slopes * windows.values).sum(-1), windows, np.nan if has_nan else 0))
    actual = case.call(f"{name}_pool", x)
    assert_close(actual.astype(float) if actual.dtype.kind in "iu" else actual, y)
    check_gradient(case, name, x, y, windows, slopes)


@given(array_cases(("adaptive_",)), types)
def test_area_bins(case, dtype):
    x = values(case, dtype)
    windows, overlaps = case.prepare(x, True), 1
    for number, ((cells, inside), length) in enumerate(zip(case.cells(), case.lengths, strict=True)):
        edges = np.linspace(0, length, len(cells) + 1)[:, None]
        shape = [1] * 2 * len(case.axes)
        shape[number], shape[len(case.axes) + number] = cells.shape
        overlaps = overlaps * ((np.minimum(cells + 1, edges[1:]) - np.maximum(cells, edges[:-1])) * inside).reshape(
            shape
        )
    weights = windows.weights * overlaps.reshape(windows.cells.shape)
    slopes = np.nan_to_num(weights / weights.sum(-1, keepdims=True))
    y = case.from_planes(case.fill_empty((slopes * windows.values).sum(-1), windows, np.nan))
    assert_close(case.call("avg_pool", x, bins="area"), y)
    check_gradient(case, "avg", x, y, windows, slopes, bins="area")


@given(array_cases(("", "", "global_")), types, st.sampled_from([1, 2, 2.5]))
def test_norms(case, dtype, p):
    x = values(case, "f4" if dtype == "f2" else dtype)
    windows = case.prepare(x)
    y, slopes = windows.lp(p)
    y = case.from_planes(case.fill_empty(y, windows, 0))
    assert_close(case.call("lp_pool", x, p=p), y)
    check_gradient(case, "lp", x, y, windows, slopes, p=p)


@given(array_cases(("", "", "global_")), types, st.sampled_from(["var", "std"]), st.integers(0, 1))
def test_variances(case, dtype, name, ddof):
    x = values(case, dtype)
    if dtype in ("f4", "f8") and case.seed % 3 == 0:
        # Plateaus far from each other leave many windows with a mean that dwarfs their spread.
        x += (1e4 * (np.indices(x.shape)[case.axes[0]] // 7 % 3)).astype(dtype)
    windows = case.prepare(x, True)
    ddof *= "weights" not in case.options
    total, weights = windows.weights.sum(-1, keepdims=True), windows.weights
    shifted = windows.values - np.take_along_axis(windows.values, weights.argmax(-1)[..., None], -1)
    deviations = shifted - (weights * shifted).sum(-1, keepdims=True) / total
    y = np.where(total > ddof, (weights * deviations**2).sum(-1, keepdims=True) / (total - ddof), np.nan)
    slopes = 2 * weights * deviations / (total - ddof)
    if name == "std":
        y, slopes = np.sqrt(y), slopes / (2 * np.sqrt(y))
    expected = case.from_planes(case.fill_empty(y[..., 0], windows, np.nan))
    actual = case.call(f"{name}_pool", x, ddof=ddof)
    assert_close(actual, expected.astype(actual.dtype), 0, 10)
    check_gradient(case, name, x, expected, windows, np.where(np.isfinite(slopes), slopes, 0), ddof=ddof)
