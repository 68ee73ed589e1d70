"""What users of rasters, volumes and series ask for, against SciPy and small known results."""

import tracemalloc

import numpy as np
import pytest
from support import assert_close, assert_same, guarded

import pooling

pytestmark = pytest.mark.usefixtures("isa")
NAN = np.nan
ROWS = [
    ("avg_pool", [10, 50, NAN], (3,), {"weights": [3, 1, 4], "nodata": NAN}, [20]),
    ("avg_pool", [4, NAN, NAN, 2, 4, NAN], (3,), {"nodata": NAN, "min_count": 2}, [NAN, 3]),
    ("var_pool", 4e6 + np.float32([0, 1, 2, 4]), (3, 1), {}, [2 / 3, 14 / 9]),
    (
        "sum_pool",
        [[9, 0, 0, 3], [6, 3, 0, 12]],
        (3, 1, 1),
        {"border": ("nearest", "wrap")},
        [[45, 27, 21, 42], [54, 27, 33, 48]],
    ),
    ("adaptive_avg_pool", [0, 10, 20], (2,), {"bins": "area"}, [10 / 3, 50 / 3]),
    ("var_pool", [1, 2, 3], (1,), {"ddof": 1}, [NAN] * 3),
    ("std_pool", [1, np.inf, 3, 5], (2, 1), {}, [NAN, NAN, 1]),
    ("max_pool", [1, 2], (2, 1, 5), {"border": "mirror"}, [2] * 11),
    *[("avg_pool", [10, 50], (2,), {"weights": [3 * size, size]}, [20]) for size in (1e-300, 1e-50, 5e307)],
]


@pytest.mark.parametrize(("name", "x", "arguments", "options", "expected"), ROWS, ids=[row[0] for row in ROWS])
def test_known_results(name, x, arguments, options, expected):
    assert_close(getattr(pooling, name)(np.float32(x), *arguments, **options), expected, 0)


def test_a_spike_leaves_no_trace():
    y = pooling.std_pool([3e9, 1, 2, 3, 5, 5, 5], 3, 1, ddof=1)
    np.testing.assert_allclose(y, [1732050806.7, 1, 1.527525, 1.154701, 0], 1e-6)
    x = np.tile([1.0, 3.0], 200)
    x[200] = 1e300
    assert (pooling.var_pool(x, 2)[:100] == 1).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("size", [3, 41, 300])
def test_equal_cells_have_no_variance_and_a_large_mean_costs_no_digits(dtype, size):
    rng = np.random.default_rng(0)
    flat = np.repeat(rng.random((2, 2)) * 1e5, 310, 0).repeat(310, 1).astype(dtype)
    y = pooling.var_pool(flat, size, 1)
    assert (y >= 0).all()
    assert not y[: 311 - size, : 311 - size].any()
    assert not y[310:, 310:].any()
    assert not pooling.var_pool_backward(rng.random(y.shape, dtype), flat, size, 1)[: 311 - size, : 311 - size].any()
    noisy = (1e4 + rng.standard_normal((600, 600))).astype(dtype)
    blocks = noisy[: 600 // size * size, : 600 // size * size].astype(float).reshape(600 // size, size, -1, size)
    assert_close(pooling.std_pool(noisy, size), blocks.std((1, 3)), 0)


@pytest.mark.parametrize("border", ["reflect", "mirror", "nearest", "wrap", 2.5])
@pytest.mark.parametrize(
    ("shape", "size"), [((500, 700), 4), ((500, 700), 15), ((3, 5), 9), ((40, 50, 300), (3, 1, 5))]
)
def test_scipys_filters(border, shape, size):
    ndimage = pytest.importorskip("scipy.ndimage")
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    theirs = {"mode": border} if isinstance(border, str) else {"mode": "constant", "cval": border}
    assert_same(pooling.max_pool(x, size, 1, "same_lower", border=border), ndimage.maximum_filter(x, size, **theirs))
    assert_close(pooling.avg_pool(x, size, 1, "same_lower", border=border), ndimage.uniform_filter(x, size, **theirs))


@pytest.mark.parametrize("shape", [(5, 3), (400, 300)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", ["sum_pool", "max_pool", "median_pool", "lp_pool", "var_pool"])
def test_corners_hold_the_constant_of_the_later_axis(name, order, shape):
    x, forward = np.random.default_rng(0).random(shape).copy(order), getattr(pooling, name)
    backward, window = getattr(pooling, f"{name}_backward"), {"kernel_size": 3, "stride": 1}
    padded = np.pad(x, 2, constant_values=[(5, 5), (3, 3)])
    y = forward(padded, **window)
    assert_close(forward(x, **window, padding=2, border=(5, 3)), y)
    assert_close(backward(y, x, **window, padding=2, border=(5, 3)), backward(y, padded, **window)[2:-2, 2:-2])


def test_edges_with_calls_of_their_own_keep_their_gaps():
    rng = np.random.default_rng(0)
    x, mask, weights = rng.random((2, 300, 400)), rng.random((300, 400)) < 0.6, rng.random((1, 300, 1))
    options = {"axes": (2, 1), "min_count": 3, "stride": (2, 1)}
    call = pooling.explain(
        pooling.avg_pool, x, (5, 3), padding=(2, 1), border=("wrap", None), mask=mask, weights=weights, **options
    )
    x, mask = np.pad(x, [(0, 0), (0, 0), (2, 2)], "wrap"), np.pad(mask, [(0, 0), (2, 2)], "wrap")
    assert len(call.steps) > 3
    assert_close(call.result, pooling.avg_pool(x, (5, 3), padding=(0, 1), mask=mask, weights=weights, **options))


def test_a_size_for_every_axis():
    x = np.random.default_rng(0).random((4, 6, 2, 8, 3))
    assert_close(pooling.avg_pool(x, (2, 1, 1, 4, 1)), x.reshape(2, 2, 6, 2, 2, 4, 3).mean((1, 5)))
    assert pooling.output_shape(x.shape, (2, 1, 1, 4, 1)) == (2, 6, 2, 2, 3)
    assert pooling.max_pool(np.ones((1, 32, 32, 3)), (1, 2, 2, 1)).shape == (1, 16, 16, 3)


def test_masked_arrays():
    x = np.ma.array(np.int16([[1, 3, 9, 9, 4, 9]]), mask=[[0, 0, 1, 1, 0, 1]])
    assert pooling.avg_pool(x, (1, 2), dtype="i2").tolist() == [[2, None, 4]]
    assert pooling.max_pool(x, (1, 2), min_count=2).tolist() == [[3, None, None]]
    assert pooling.global_var_pool(x, mask=[[1, 0, 1, 1, 1, 1]]).tolist() == [[2.25]]
    assert np.ma.isMaskedArray(pooling.sum_pool(np.ma.array([1, 2]), 2))
    y = pooling.avg_pool(x, (1, 2))
    assert pooling.avg_pool_backward(y, x, (1, 2)).tolist() == [[1, 1, 0, 0, 4, 0]]


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_sums(dtype):
    rng = np.random.default_rng(0)
    x = (rng.random((6, 8)) + 1j * rng.random((6, 8))).astype(dtype)
    y = pooling.avg_pool(x, 2)
    assert y.dtype == dtype
    np.testing.assert_allclose(y, x.reshape(3, 2, 4, 2).mean((1, 3)), 1e-6)
    np.testing.assert_allclose(pooling.sum_pool_backward(y, x, 2), y.repeat(2, 0).repeat(2, 1))
    cells = np.array([1 + 2j, complex(5, NAN), complex(NAN, 0), NAN], dtype)
    assert pooling.avg_pool(cells, 2, nodata=NAN, empty=7j).tolist() == [1 + 2j, 7j]
    assert pooling.sum_pool(cells[:1], 2, 1, 1, border=1j).tolist() == [1 + 3j] * 2


@pytest.mark.parametrize("name", ["max_pool", "avg_pool", "std_pool"])
@pytest.mark.parametrize(
    ("view", "options"),
    [
        (np.s_[:, 5:-5, 7:-9], {}),
        (np.s_[:, ::2, ::-3], {}),
        (np.s_[1:3], {"border": "wrap"}),
        (np.s_[:], {"border": 0, "nodata": 1}),
    ],
)
def test_views_and_borders_are_not_copied(name, view, options):
    x = np.zeros((4, 900, 900), np.float32)[view]
    out = np.empty((*x.shape[:2], x.shape[2] + 3), np.float32)[..., 3:]
    pooling.set_num_threads(1)
    assert pooling.explain(getattr(pooling, name), x, 3, 1, 1, axes=(1, 2), out=out, **options).copies == []
    tracemalloc.start()
    getattr(pooling, name)(x, 3, 1, 1, axes=(1, 2), out=out, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("axes=.* -2 to 1", lambda x: pooling.max_pool(x, 2, axes=2)),
        ("different axes", lambda x: pooling.max_pool(x, 2, axes=(1, -1))),
        ("leave out one", lambda x: pooling.max_pool(x, 2, axes=0, layout="HW")),
        ("axes=", lambda x: pooling.max_pool(x[None], 2)),
        ("axes=", lambda x: pooling.max_pool(x, 2, axis=0)),
        ("at most three", lambda x: pooling.max_pool(x.reshape(2, 2, 2, 2), (2, 2, 2, 2))),
        ("border must be one of", lambda x: pooling.max_pool(x, 2, border="edge")),
        ("border=0", lambda x: pooling.max_pool(x, 2, border="constant")),
        ("border=.* 3 entries", lambda x: pooling.max_pool(x, 2, border=("wrap",) * 3)),
        ("border=-1 is not a value", lambda x: pooling.max_pool(x.astype("u1"), 2, 1, 1, border=-1)),
        ("min_count must be", lambda x: pooling.max_pool(x, 2, min_count=0)),
        ("weights holds -1", lambda x: pooling.avg_pool(x, 2, weights=-x)),
        ("weights holds nan", lambda x: pooling.avg_pool(x, 2, weights=x * NAN)),
        ("weights has shape", lambda x: pooling.avg_pool(x, 2, weights=[1, 2, 3])),
        ("leave out ddof", lambda x: pooling.var_pool(x, 2, weights=x, ddof=1)),
        ("bins must be", lambda x: pooling.adaptive_avg_pool(x, 2, bins="exact")),
        ("np.abs", lambda x: pooling.max_pool(x * 1j, 2)),
        ("empty=", lambda x: pooling.avg_pool(x.astype("u1"), 2, 1, 1, min_count=3, dtype="u1")),
    ],
)
def test_a_wrong_argument_is_named_with_its_fix(message, call):
    with pytest.raises((ValueError, TypeError), match=message):
        call(np.ones((4, 4)))


@pytest.mark.parametrize("options", [{}, {"nodata": np.nan, "min_count": 9}, {"border": "reflect"}], ids=str)
@pytest.mark.parametrize("name", ["avg", "max", "std", "lp"])
def test_long_windows_down_a_cube(name, options):
    x = np.random.default_rng(0).random((2, 300, 9, 70))
    x[x < 0.01] = np.nan
    function = getattr(pooling, f"{name}_pool")
    along_rows = function(np.moveaxis(x, 1, -1).copy(), 31, 1, "same", axes=-1, **options)
    np.testing.assert_allclose(function(x, 31, 1, "same", axes=1, **options), np.moveaxis(along_rows, -1, 1), 1e-10)


@pytest.mark.parametrize(
    ("shape", "mask_shape", "mask_order"),
    [
        ((1, 290, 530, 3), (1, 290, 530, 1), (3, 2, 1, 0)),
        ((2, 45, 70, 3), (2, 45, 70, 3), (3, 2, 1, 0)),
        ((3, 32, 257, 2), (1, 32, 257, 2), (0, 2, 3, 1)),
        ((3, 20, 15, 33), (3, 20, 15, 33), (0, 3, 1, 2)),
    ],
)
def test_a_transposed_mask_is_copied_into_the_arrays_order(shape, mask_shape, mask_order):
    rng = np.random.default_rng(0)
    x, mask = rng.random(shape, np.float32), rng.integers(3, size=mask_shape, dtype=np.uint8)
    transposed = guarded(mask.transpose(mask_order)).transpose(np.argsort(mask_order))
    call = pooling.explain(pooling.sum_pool, x, 1, layout="NHWC", mask=transposed)
    assert_same(call.result, x * (mask > 0))
    assert len(call.copies) == 1
