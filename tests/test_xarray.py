"""The accessor against xarray's own `coarsen` and `rolling`."""

import numpy as np
import pytest

xr = pytest.importorskip("xarray")

import pooling.xarray  # noqa: E402, F401

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
METHODS = ["mean", "sum", "max", "min", "var", "std", "median", "count"]
COARSEN = [
    {"lat": 2, "lon": 3},
    {"lat": 4, "lon": 4, "boundary": "trim"},
    {"time": 4, "lon": 4, "boundary": "pad"},
    {"time": 3, "lat": 3, "lon": 2, "boundary": "trim", "side": "right", "coord_func": "max"},
    {"lon": 4, "lat": 4, "boundary": {"lon": "pad", "lat": "trim"}, "side": {"lon": "right", "lat": "left"}},
    {"lon": 99, "boundary": "trim"},
]
ROLLING = [
    {"time": 3},
    {"time": 4, "center": True, "min_periods": 2},
    {"lat": 3, "lon": 2, "center": {"lat": True}, "min_periods": 1},
    {"lon": 3, "time": 2, "center": True},
    {"time": 12, "min_periods": 5},
]
CALLS = [("coarsen", each) for each in COARSEN] + [("rolling", each) for each in ROLLING]


def cube(dtype):
    rng = np.random.default_rng(0)
    values = (rng.random((9, 10, 15)) * 100).astype(dtype)
    if values.dtype.kind == "f":
        values[rng.random(values.shape) < 0.2] = values[:, :4, :4] = np.nan
    coordinates = {
        "time": np.arange("2020-01-01", "2020-01-10", dtype="datetime64[D]").astype("datetime64[ns]"),
        "lat": ("lat", np.arange(10.0), {"units": "degrees_north"}),
        "area": (("lat", "lon"), rng.random((10, 15))),
        "height": 2,
    }
    return xr.DataArray(values, coordinates, ("time", "lat", "lon"), "field", {"units": "K"})


def assert_as_xarray(source, kind, arguments, method, **options):
    with xr.set_options(use_bottleneck=False, use_numbagg=False):
        expected = getattr(getattr(source.compute(), kind)(**arguments), method)(**options)
        actual = getattr(getattr(source.pooling, kind)(**arguments), method)(**options)
    assert bool(actual.chunksizes) == bool(source.chunksizes)
    xr.testing.assert_allclose(actual, expected, rtol=2e-5)
    # xarray's own mean of a lazy coordinate differs in the last bit.
    xr.testing.assert_identical(
        *[xr.zeros_like(each.compute().drop_vars("area", errors="ignore")) for each in (actual, expected)]
    )
    types = [each.dtypes if isinstance(each, xr.Dataset) else each.dtype for each in (actual, expected)]
    assert types[0] == types[1]


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", "i4"])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("kind", "arguments"), CALLS, ids=str)
def test_arrays(kind, arguments, method, dtype):
    assert_as_xarray(cube(dtype), kind, arguments, method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("kind", "arguments"), CALLS[1:4] + CALLS[7:9], ids=str)
def test_chunked_datasets(kind, arguments, method):
    pytest.importorskip("dask")
    field = cube("f4")
    dataset = xr.Dataset(
        {"a": field, "b": cube("i2").isel(time=0, drop=True).drop_vars("area"), "c": ("other", [1, 2])}, attrs={"x": 1}
    )
    if (kind, method) == ("rolling", "count"):
        # xarray takes the values of a variable that it does not roll for counts, and so hides the small ones.
        dataset = dataset[["a"]]
    assert_as_xarray(dataset.chunk(time=4, lat=3), kind, arguments, method)


@pytest.mark.parametrize(
    ("method", "options"),
    [("std", {"ddof": 1}), ("mean", {"keep_attrs": False}), ("max", {"skipna": False}), ("var", {"skipna": False})],
)
@pytest.mark.parametrize(("kind", "arguments"), [("coarsen", COARSEN[2]), ("rolling", ROLLING[1])], ids=str)
def test_options(kind, arguments, method, options):
    assert_as_xarray(cube("f8").drop_vars(["time", "area"]), kind, arguments, method, **options)


def test_the_mode():
    labels = xr.DataArray([7, 3, 7, 3, 1, 2, 2, 9], dims="x")
    assert labels.pooling.coarsen(x=4).mode().values.tolist() == [3, 2]
    huge = labels + 2**60
    assert (huge.pooling.coarsen(x=5, boundary="pad").mode() - 2**60).values.tolist() == [3, 2]
    assert (huge.pooling.rolling(x=3, min_periods=1).mode() - 2**60).values.tolist() == [7, 3, 7, 3, 1, 1, 2, 2]


@pytest.mark.parametrize("chunks", [None, {"lat": 3}])
def test_a_pyramid(chunks):
    field = cube("f8")[:, :8, :12]
    tree = (field.chunk(chunks) if chunks else field).pooling.pyramid(2, lat=2, lon=2)
    assert list(tree) == ["1", "2"]
    xr.testing.assert_allclose(tree["2"].to_dataset()["field"], field.coarsen(lat=4, lon=4).mean())
    assert bool(tree["1"].chunksizes["/1"]) == bool(chunks)
    assert cube("u1").pooling.pyramid(2, lat=2, reduction="mode")["2"]["field"].shape == (9, 3, 15)


def test_a_sum_with_min_count():
    assert_as_xarray(cube("f8").drop_vars(["time", "lat", "area"]), "coarsen", COARSEN[0], "sum", min_count=4)


def test_times_are_left_to_xarray():
    assert_as_xarray(cube("f4").time.drop_vars("time"), "coarsen", {"time": 3}, "max")


def test_mistakes_are_xarrays():
    with pytest.raises(ValueError, match="boundary"):
        cube("f4").drop_vars(["lat", "area"]).pooling.coarsen(lat=4).mean()
    with pytest.raises(KeyError, match="depth"):
        cube("f4").pooling.rolling(depth=3)
