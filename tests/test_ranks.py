"""Medians, quantiles and modes against NumPy, by each search, forward and backward."""

import numpy as np
import pytest
from array_cases import array_cases
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, assert_same, guarded

import pooling
from pooling import _windows
from pooling._window import plan, rank_plan

pytestmark = [pytest.mark.usefixtures("isa"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]
types = st.sampled_from(["f4", "f4", "f8", "f2", "u1", "i1", "u2", "i4", "i8", "u8"]).map(np.dtype)
METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]
SEARCHES = {
    "network": "_by_network",
    "histogram": "_by_histogram",
    "tallies": "_by_tallies",
    "one by one": "_one_by_one",
}
RNG = np.random.default_rng(0)


@pytest.fixture(params=SEARCHES)
def search(request, monkeypatch):
    """Make one search the cheapest wherever it can serve."""
    cost = getattr(rank_plan, SEARCHES[request.param])
    monkeypatch.setattr(rank_plan, SEARCHES[request.param], lambda *given: (s := cost(*given)) and s._replace(work=0.1))
    for _ in range(2):
        plan.forward_plan.cache_clear()
        _windows.forget_recent_plans()
        if not _:
            yield request.param


def first_holding(windows, value):
    holds = windows.valid & (
        (windows.values == value[..., None]) | (np.isnan(windows.values) & np.isnan(value)[..., None])
    )
    return holds & (holds.cumsum(-1) == 1)


def twin(windows, q, method):
    """Return each window's result, and its slope for each cell."""
    valid = np.broadcast_to(windows.valid, windows.values.shape)
    cells, count = np.sort(np.where(valid, windows.values, np.nan), -1), np.maximum(valid.sum(-1), 1)
    if method == "mode":
        repeats = np.stack([(cells == cells[..., [rank]]).sum(-1) for rank in range(cells.shape[-1])], -1)
        place = repeats.argmax(-1)
    else:
        place = np.array([np.quantile(np.arange(size), q, method=method) for size in range(1, count.max() + 1)])[
            count - 1
        ]
    has_nan = (np.isnan(windows.values) & valid).any(-1)
    low, high = (
        np.where(has_nan, np.nan, np.take_along_axis(cells, side(place).astype(int)[..., None], -1)[..., 0])
        for side in (np.floor, np.ceil)
    )
    share = place % 1
    slopes = first_holding(windows, low) * (1 - share[..., None]) + first_holding(windows, high) * share[..., None]
    return low + (high - low) * share, slopes


@given(
    case=array_cases(("", "", "", "global_"), 30_000),
    dtype=types,
    q=st.sampled_from([0.5, 0.5, 0.25, 0.875, 0, 1]),
    method=st.sampled_from([*METHODS, "mode", "mode"]),
)
def test_against_the_twin(search, case, dtype, q, method):
    if search == "tallies":
        dtype = np.dtype("u1" if dtype.kind == "f" else "i1")
    x = (case.rng.random(case.shape) * case.rng.choice([4, 60]) - 2 * (dtype.kind != "u")).round(case.seed % 2)
    x = x.astype(dtype)
    if dtype.kind == "f" and case.seed % 5 == 0:
        x[case.rng.random(x.shape) < 0.01] = np.nan
    windows = case.prepare(x)
    if case.options.get("nodata", 0) != case.options.get("nodata", 0):
        windows.valid = windows.valid & ~np.isnan(windows.values)
        windows.is_empty = windows.valid.sum(-1) < case.options.get("min_count", 1)
    y, slopes = twin(windows, q, method)
    name, options = ("mode_pool", {}) if method == "mode" else ("quantile_pool", {"q": q, "method": method})
    picks = method not in ("linear", "midpoint")
    y = case.from_planes(case.fill_empty(y, windows, np.nan))
    if picks and dtype.kind != "f" and np.isnan(y).any():
        with pytest.raises(ValueError, match="empty="):
            case.call(name, x, **options)
    elif picks:
        assert_same(case.call(name, x, **options), y.astype(dtype))
    else:
        assert_close(case.call(name, x, **options), y)
    grad = case.rng.standard_normal(y.shape)
    scale = case.gradient(windows, slopes, np.abs(grad)).max()
    assert_close(case.call(f"{name}_backward", grad, x, **options), case.gradient(windows, slopes, grad), scale)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8", "i8"])
@pytest.mark.parametrize("size", [2, 3, 5, 8, 19])
def test_scipys_median_filter(search, dtype, size):
    ndimage = pytest.importorskip("scipy.ndimage")
    x = (RNG.random((70, 331)) * 250).astype(dtype)
    call = pooling.explain(pooling.median_pool, x, size, 1, "same_lower", border="reflect", method="higher")
    assert [step.way for step in call.steps] == [search] or (search == "tallies" and dtype != "u1")
    assert_same(call.result, ndimage.median_filter(x, size))


def ranked(x, kernel, stride, method):
    """Pool the first axes of x with NumPy alone, at a quantile of a half."""
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel, range(len(kernel)))
    windows = windows[tuple(slice(None, None, step) for step in stride)]
    cells = np.sort(windows.reshape(*windows.shape[: x.ndim], -1))
    if method != "mode":
        return np.quantile(cells, 0.5, -1, method=method)
    return np.take_along_axis(cells, (cells[..., None] == cells[..., None, :]).sum(-1).argmax(-1)[..., None], -1)[
        ..., 0
    ]


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8", "i8", "u8"])
@pytest.mark.parametrize(
    ("shape", "kernel", "stride"),
    [
        ((9, 4100), (2, 2), (2, 2)),
        ((7, 9, 131), (2, 2, 2), (1, 2, 2)),
        ((21, 70), (4, 2), (3, 2)),
        ((8, 2100), (3, 3), (1, 1)),
        ((12, 700, 3), (5, 5), (2, 1)),
        ((9, 3, 40), (5, 1, 5), (1, 1, 1)),
    ],
)
def test_small_windows_in_registers(dtype, shape, kernel, stride):
    values = np.array([0, 1, 7, 200, *[2**63, 2**64 - 1] * (dtype == "u8")], dtype)
    x, axes = guarded(RNG.choice(values, shape), at_end=True), tuple(range(len(kernel)))
    for cells in (x, x[1:, 1:]):
        assert_same(pooling.mode_pool(cells, kernel, stride, axes=axes), ranked(cells, kernel, stride, "mode"))
        for method in ("lower", "higher"):
            y = pooling.median_pool(cells, kernel, stride, axes=axes, method=method)
            assert_same(y, ranked(cells, kernel, stride, method))
        y = pooling.median_pool(cells, kernel, stride, axes=axes)
        assert_close(y, ranked(cells.astype(float), kernel, stride, "linear"))
    padded = pooling.median_pool(x, kernel, stride, [(step, 0) for step in stride], axes=axes, method="lower", empty=0)
    assert_same(padded[(np.s_[1:],) * len(kernel)], ranked(x, kernel, stride, "lower"))


def test_the_median_of_five_by_five_for_all_columns_of_bits():
    """By the zero-one principle, comparisons that serve all of these serve any values."""
    ones = np.indices((6,) * 5).reshape(5, -1).T
    x = RNG.permuted(np.arange(5)[:, None] < ones.ravel(), axis=0).astype(np.uint8)
    assert pooling.median_pool(x, 5, 1)[0, ::5].tolist() == (ones.sum(1) > 12).tolist()


@pytest.mark.parametrize("dtype", ["u1", "i1"])
@pytest.mark.parametrize(
    ("shape", "kernel", "stride"),
    [((270, 290), (15, 16), (1, 1)), ((40, 330, 3), (15, 15), (2, 3)), ((262, 264), (257, 257), (1, 1))],
)
def test_large_windows_of_bytes(dtype, shape, kernel, stride):
    x = (RNG.integers(90, size=shape).T + np.arange(shape[0])).T.astype(dtype)
    for method in ("lower", "linear"):
        call = pooling.explain(pooling.median_pool, x, kernel, stride, axes=(0, 1), method=method)
        assert [step.way for step in call.steps] == ["tallies"]
        assert np.array_equal(call.result, ranked(x.astype(np.int16), kernel, stride, method))


@pytest.mark.parametrize(
    ("name", "x", "options", "expected"),
    [
        ("median", [1.0, 2, 10, 20], {}, 6),
        ("median", [1, 2, 10, 20], {"method": "lower"}, 2),
        ("median", [1, 2, 10, 20], {"method": "higher"}, 10),
        ("median", [1, np.nan, 3], {}, np.nan),
        ("median", [1, np.nan, 3], {"nodata": np.nan}, 2),
        ("median", [-np.inf, 3], {}, -np.inf),
        ("median", [np.inf, np.inf], {}, np.inf),
        ("median", [-1.7e308, 1.7e308], {}, 0),
        ("median", np.uint8([9, 1, 200]), {}, 9),
        ("median", np.uint8([1, 2]), {"dtype": np.uint8}, 2),
        ("median", np.uint8([2, 3]), {"dtype": np.uint8}, 2),
        ("median", np.uint8([4, 6]), {"dtype": np.uint8, "nodata": 5}, 6),
        ("median", np.uint64([2**64 - 1, 2**64 - 4]), {"dtype": np.uint64}, 2**64 - 2),
        ("median", np.int64([-(2**63), 2**63 - 1]), {"dtype": np.int64}, 0),
        ("mode", [7, 3, 7, 3], {}, 3),
        ("mode", [0.0, -0.0, -1], {}, 0),
        ("mode", np.uint64([2**64 - 2, 2**64 - 1, 2**64 - 1, 5]), {}, 2**64 - 1),
        ("mode", np.uint64([2**63 + 1, 2**63 + 1, 2**63]), {"nodata": 2**63 + 1}, 2**63),
        ("mode", np.uint64([2**63 + 1]), {"nodata": 2**63 + 1}, 2**63 + 1),
    ],
)
def test_known_results(search, name, x, options, expected):
    for cells in (x, x[::-1]):
        (actual,) = getattr(pooling, f"{name}_pool")(cells, len(x), **options).tolist()
        assert actual == expected or np.isnan([actual, expected]).all()


def test_large_planes():
    x = RNG.standard_normal((3, 400, 500))
    assert_close(pooling.global_median_pool(x, axes=(1, 2), keepdims=False), np.median(x, (1, 2)))
    labels = RNG.integers(50, size=200_000)
    assert pooling.global_mode_pool(labels) == np.bincount(labels).argmax()


def test_mistakes():
    with pytest.raises(ValueError, match=r"at most 2\*\*28"):
        pooling.global_median_pool(np.broadcast_to(np.uint8(1), (2**15, 2**15)))
    with pytest.raises(ValueError, match="percentile"):
        pooling.quantile_pool([1.0], 1, q=50)
    with pytest.raises(TypeError, match="dtype"):
        pooling.median_pool([1], 1, method="lower", dtype=np.float32)


def test_masked_labels():
    y = pooling.mode_pool(np.ma.masked_equal([0, 0, 0, 4], 0), 2)
    assert y.tolist() == [None, 4]


def test_lazily():
    da, lazy = pytest.importorskip("dask.array"), pytest.importorskip("pooling.dask")
    x = RNG.integers(5, size=(3, 31, 40))
    for name, options in [("median", {}), ("mode", {"border": "wrap"}), ("quantile", {"q": 0.2, "nodata": 0})]:
        calls = [getattr(each, f"{name}_pool") for each in (lazy, pooling)]
        results = [
            call(each, 4, 1, 2, axes=(1, 2), **options)
            for call, each in zip(calls, (da.from_array(x, 7), x), strict=True)
        ]
        assert_same(results[0].compute(), results[1])
    planes = lazy.global_median_pool(da.from_array(x, (1, -1, -1)), axes=(1, 2), keepdims=False, mask=x >= 0)
    assert_same(planes.compute(), np.median(x, (1, 2)))
    with pytest.raises(ValueError, match=r"global_mode_pool.*rechunk"):
        lazy.global_mode_pool(da.from_array(x, 7), axes=1)


@pytest.mark.parametrize(("name", "options"), [("median", {}), ("quantile", {"q": 0.3}), ("mode", {})])
def test_autograd(name, options):
    torch = pytest.importorskip("torch")
    ours = pytest.importorskip("pooling.torch")
    x = torch.from_numpy(RNG.standard_normal((1, 2, 5, 6))).requires_grad_()
    for prefix, arguments in [("", (3, 2, 1)), ("global_", ())]:

        def call(x, library=ours, function=f"{prefix}{name}_pool", arguments=arguments):
            return getattr(library, function)(x, *arguments, **options)

        assert_same(call(x).detach().numpy(), call(x.detach().numpy(), pooling))
        assert torch.autograd.gradcheck(call, x)
        assert torch.equal(torch.compile(call, backend="aot_eager", fullgraph=True)(x), call(x))


@pytest.mark.parametrize("name", ["median_pool", "mode_pool"])
def test_huge_geometries_cost_only_the_data(search, name):
    function, x, most = getattr(pooling, name), np.float32([[1, 5, 5], [5, 2, 9]]), 2**31 - 1
    assert function(x, most, 1, "same").tolist() == [[5] * 3] * 2
    assert function(x, 1, most).tolist() == [[1]]
    assert_same(function(x, 3, 1, "same", 2**29), x)
    assert_same(function(x, 1, 2**30, 2**30, empty=0)[:2, :2], np.float32([[0, 0], [0, 1]]))


@pytest.mark.parametrize("name", ["median_pool", "mode_pool"])
def test_threads_change_nothing(search, name, no_back_off):
    x, results = RNG.integers(9, size=(150, 700)).astype(np.float32), []
    for threads in (1, 2):
        pooling.set_num_threads(threads)
        results.append(getattr(pooling, name)(x, 6, 1, "same", nodata=0))
    assert_same(*results)


def test_the_mode_of_many_values(search):
    x = RNG.integers(3000, size=(40, 300))
    windows = np.lib.stride_tricks.sliding_window_view(x, (20, 20))[::5]
    expected = [[np.bincount(window.ravel()).argmax() for window in row] for row in windows]
    assert pooling.mode_pool(x, 20, (5, 1)).tolist() == expected
