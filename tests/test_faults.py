"""Small inputs for faults that other pooling libraries have shipped. Each runs in every layout and instruction set."""

import numpy as np
import pytest
from support import LAYOUTS, from_layout, named, to_layout

import pooling

pytestmark = pytest.mark.usefixtures("isa")
NAN, INF = np.nan, np.inf
R = np.arange(16.0).reshape(4, 4)


@pytest.fixture(params=[(layout, copies) for layout in LAYOUTS for copies in (1, 11)], ids=str)
def call(request):
    """Call an operator on planes that are repeated along N and C, and return one plane of each result."""
    layout, copies = request.param

    def spread(plane, dtype, images):
        plane = np.asarray(plane, None if isinstance(plane, np.ndarray) and plane.dtype != float else dtype)
        return to_layout(np.tile(plane, (images, copies, *[1] * plane.ndim)), layout)

    def run(name, planes, *arguments, **options):
        planes, images = (
            planes if isinstance(planes, tuple) else (planes,),
            1 if "roi" in name or "crop" in name else copies,
        )
        options = {
            key: spread(value, None, images) if key in ("mask", "indices") else value for key, value in options.items()
        }
        arrays = [spread(plane, np.float32, images) for plane in planes]
        results = getattr(pooling, name)(*arrays, *arguments, layout=named(layout, np.ndim(planes[0])), **options)
        results = [from_layout(y, layout) for y in (results if isinstance(results, tuple) else [results])]
        for y in results:
            np.testing.assert_array_equal(y, np.broadcast_to(y[0, 0], y.shape))
        return results[0][0, 0] if len(results) == 1 else [y[0, 0] for y in results]

    return run


CEIL = {"convention": "ceil"}
ROWS = [
    ("max_pool", [4, -1, 7], (2, 2, 1), CEIL, [4, 7]),
    ("avg_pool", [3, 6, 9, 12], (1, 2), CEIL, [3, 9]),
    ("avg_pool", [2, 4, 6], (5, 5), CEIL, [4]),
    ("lp_pool", [3, 4, 12], (2, 2), CEIL, [5, 12]),
    (
        "avg_pool",
        [[1, 2], [3, 4]],
        (2, 2, 1),
        {"count_include_pad": False, "divisor_override": 2},
        [[0.5, 1], [1.5, 2]],
    ),
    ("avg_pool", [3, 6, 12, 24], (3, 2, "same"), {}, [7, 18]),
    ("max_pool", [-3, -5], (2, 1, 1), {}, [-3, -3, -5]),
    ("max_pool", [-3, -5], (2, 1, ((2, 0),)), {"return_indices": True}, [[-INF, -3, -3], [-1, 0, 0]]),
    ("max_pool", [5, 1, 4, 2, 8, 3], (3, 1, "same", 2), {}, [5, 2, 8, 3, 8, 3]),
    ("max_pool", [5, 1, 4, 2, 8, 3], (3, 1, 2, 2), {}, [5, 2, 8, 3, 8, 3]),
    *[("max_pool", np.where(np.eye(4)[cell], NAN, [1, 2, 5, 3]).reshape(2, 2), (2,), {}, [[NAN]]) for cell in range(4)],
    ("max_pool", [1, 2, NAN, 4, 5], (3, 1, 1), {}, [2, NAN, NAN, NAN, 5]),
    ("max_pool", [1, 2, NAN, 4, 5], (3, 1, 1), {"nodata": NAN}, [2, 2, 4, 5, 5]),
    ("max_pool", [1, 2, -INF, -INF], (2, 2), {"return_indices": True}, [[2, -INF], [1, 2]]),
    ("max_pool_backward", ([1], [2, 9, 9, 9]), (4,), {}, [0, 1, 0, 0]),
    ("global_max_pool_backward", ([1], [2, 9, 9, 9]), (), {}, [0, 1, 0, 0]),
    ("global_max_pool", [-2, -3, 0], (), {"mask": [1, 1, 0]}, [-2]),
    ("avg_pool", np.uint16([[1000, 0], [0, 1004]]), (2,), {"nodata": 0}, [[1002]]),
    ("avg_pool", np.full((48, 48), 40, np.float16), (48,), {}, [[40]]),
    ("avg_pool", np.uint8([9, 10, 10]), (3,), {}, [np.float32(29 / 3)]),
    ("avg_pool", np.uint8([9, 10, 10]), (3,), {"dtype": np.uint8}, [10]),
    ("max_pool", np.int32([16777217, 3]), (2,), {}, [16777217]),
    ("lp_pool", [-3, 4], (2,), {"p": 1}, [7]),
    ("lp_pool_backward", ([1], [0, 0]), (2,), {}, [0, 0]),
    ("weighted_pool", [0, 0, 1, 3], (2,), {}, [0, 2.5]),
    ("adaptive_avg_pool", [0, 7, 14, 21, 28, 35, 42], (3,), {}, [7, 21, 35]),
    ("adaptive_avg_pool", [0, 6], (3,), {}, [0, 3, 6]),
    ("max_unpool", ([10, 20], np.int64([1, 1])), (3,), {}, [0, 20, 0]),
    ("max_unpool_backward", ([1, 1, 1], [10, 20], np.int64([1, 1])), (3,), {}, [0, 1]),
    *[
        ("roi_align", R.astype(features), (np.array([[1, 1, 3, 3]], boxes), 2, 1, 1), {}, [[5, 6], [9, 10]])
        for features, boxes in [("f4", "f4"), ("f4", "f8"), ("f2", "f4")]
    ],
    ("roi_align", np.full((4, 4), 8.0), ([[1, 1, 3, 3]], 1, 1, 1), {"mode": "max"}, [[8]]),
    ("roi_align", R, ([[2, 2, 2, 2]], 1), {}, [[0]]),
    ("ps_roi_align", R, ([[2, 2, 2, 2]], 1), {}, [[0]]),
    ("roi_align", np.ones((64, 64), np.float16), ([[0, 0, 64, 64]], 1), {}, [[1]]),
    ("crop_and_resize", np.ones((8, 1)), ([[0, 0, 1, 1]], [0], (14, 1)), {}, np.ones((14, 1))),
]


@pytest.mark.parametrize(("name", "planes", "arguments", "options", "expected"), ROWS, ids=[row[0] for row in ROWS])
def test_exact_row(call, name, planes, arguments, options, expected):
    np.testing.assert_array_equal(call(name, planes, *arguments, **options), expected)


@pytest.mark.parametrize(("p", "expected"), [(1.5, 5.58425), (3, 4.49794)])
def test_lp(call, p, expected):
    assert call("lp_pool", [-3, 4], 2, p=p) == pytest.approx([expected], 2e-6)


def test_pool_then_unpool(call):
    y, indices = call("max_pool", [[1, 2, 0], [9, 3, 0]], 2, return_indices=True)
    assert call("max_unpool", (y, indices), (2, 3)).tolist() == [[0, 0, 0], [9, 0, 0]]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("copies", [1, 3, 8])
@pytest.mark.bulky
def test_long_sums_do_not_drift(layout, copies):
    x = np.full(
        {"NCHW": (1, copies, 1024, 1024), "NHWC": (1, 1024, 1024, copies), "CHWN": (1, 1024, 1024, copies)}[layout],
        0.1,
        "f4",
    )
    for window, stride in [(1024, None), (1000, 24), (999, 1), (127, 1), ((1, 1024), 1), ((1024, 1), 1), (128, 128)]:
        np.testing.assert_allclose(pooling.avg_pool(x, window, stride, layout=layout), 0.1, 1e-5)
    np.testing.assert_allclose(pooling.roi_align(x, [[0, 0, 0, 1024, 1024]], 1, layout=layout), 0.1, 1e-5)


def test_a_masked_array_is_never_unmasked():
    x = np.ma.array([2, 100], mask=[0, 1])
    assert pooling.avg_pool(x, 2).tolist() == [2]
    assert pooling.avg_pool([x] * 2, 2, layout="NL").tolist() == [[2], [2]]
    for call in (lambda: pooling.weighted_pool(x, 2), lambda: pooling.roi_pool([[[x]]], [[0, 0, 1, 1]], 1)):
        with pytest.raises(TypeError, match="masked array"):
            call()


def test_indices_of_bytes_are_int64():
    x = np.random.default_rng(0).integers(256, size=(1, 20, 20, 3), dtype=np.uint8)
    y, indices = pooling.max_pool(x, 2, layout="NHWC", return_indices=True)
    assert indices.dtype == np.int64
    np.testing.assert_array_equal(np.take_along_axis(x.reshape(400, 3), indices.reshape(100, 3), 0), y.reshape(100, 3))


def test_strided_out():
    buffer = np.zeros(4, np.float32)
    pooling.max_pool(np.float32([1, 4, 2, 3]), 2, layout="L", out=buffer[::2])
    assert buffer.tolist() == [4, 0, 3, 0]


def test_empty_batches_and_boxes():
    assert pooling.max_pool(np.zeros((0, 2, 4, 4)), 2).shape == (0, 2, 2, 2)
    assert pooling.roi_align(R[None, None], np.zeros((0, 5)), (2, 3)).shape == (0, 1, 2, 3)
    assert pooling.roi_align_backward(np.zeros((0, 1, 2, 3)), R[None, None], np.zeros((0, 5)), (2, 3)).tolist() == [
        [[[0] * 4] * 4]
    ]


@pytest.mark.bulky
def test_more_than_two_billion_elements(tmp_path):
    x = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=(2100, 1, 1024, 1024))
    x[-1, -1, -1, -1] = 9
    assert pooling.global_max_pool(x).ravel().tolist() == [0] * 2099 + [9]
    assert pooling.roi_pool(x, [[2099, 1020, 1020, 1023, 1023]], 1).item() == 9
    assert pooling.max_pool(x.reshape(-1), 1, x.size // 2 - 1, ((0, 1),), layout="L").tolist() == [0, 0, 0]
    y, indices = pooling.max_pool(x.reshape(-1), 2, x.size // 2 - 1, layout="L", return_indices=True)
    assert (y[-1], indices[-1]) == (9, x.size - 1)


@pytest.mark.parametrize("index", [5, -2])
def test_a_bad_index_writes_nothing(index):
    out = np.full(2, 7.0)
    with pytest.raises(ValueError, match=rf"indices\[1\] is {index}"):
        pooling.max_unpool([1.0, 2.0], [0, index], 2, layout="L", out=out)
    assert out.tolist() == [7, 7]


@pytest.mark.parametrize(
    "row", [[1, 0, 0, 1, 1], [0.9, 0, 0, 1, 1], [0, 0, NAN, 1, 1], [-2, 0, 0, 1, 1], [0, 0, 0, INF, 1]]
)
@pytest.mark.parametrize("operator", [pooling.roi_align, pooling.roi_pool, pooling.ps_roi_pool])
def test_a_bad_box_is_named(operator, row):
    with pytest.raises(ValueError, match="row 1 of rois"):
        operator(R[None, None], [[0, 0, 0, 1, 1], row], 1)


def test_any_nonzero_byte_is_true():
    x = np.full((1, 1, 4, 40), 255, np.uint8).view(bool)  # as Pillow stores them
    for y in (
        pooling.avg_pool(x, 2),
        pooling.sum_pool(x, 1),
        pooling.lp_pool(x, 1),
        pooling.roi_pool(x, [[0, 0, 3, 3]], 1),
    ):
        assert (y == 1).all()
    assert (pooling.max_pool(x, 2, nodata=True, return_indices=True)[1] == -1).all()


@pytest.mark.parametrize(("dtype", "largest"), [("f4", 3e38), ("f8", 1.5e308)])
def test_gradients_where_sums_overflow(dtype, largest):
    x, one = np.array([largest, largest], dtype), np.ones(1, dtype)
    np.testing.assert_allclose(pooling.weighted_pool_backward(one, x, 2, layout="L"), 0.5, 1e-6)
    np.testing.assert_allclose(pooling.weighted_pool_backward(one * 1e-10, x / 3000, 2, layout="L"), 5e-11, 1e-6)
    np.testing.assert_allclose(pooling.lp_pool_backward(one, x, 2, layout="L"), 0.5**0.5, 1e-6)
