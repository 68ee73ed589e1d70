"""Boxes on series and volumes, rotated boxes and precise pooling, against plain NumPy, one sample at a time."""

import functools
import math

import numpy as np
import pytest
import region_twin as twin
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FLOATS, LAYOUTS, assert_close, assert_same, from_layout, golden, named, numeric_gradient, to_layout

import pooling

pytestmark = pytest.mark.usefixtures("isa")
few, seeds = settings(max_examples=settings().max_examples * 2 // 5), st.integers(0, 2**32)


def draw_map(rng, rank):
    dtype = [*FLOATS, np.dtype("u1")][rng.choice(5, p=[0.4, 0.3, 0.1, 0.1, 0.1])]
    x = rng.random((2, rng.choice([1, 3, 9, 35]), *rng.integers(1, 12, rank))) * 20
    return x.astype(dtype), np.float64 if dtype == np.float64 else np.float32


def check(name, x, weights_of, rois, size, rng, *arguments, **options):
    """Compare both directions. `weights_of(box, bin, plane)` gives each cell's share in a result."""
    layout, exact = rng.choice(LAYOUTS), x.astype(np.float64)
    options["layout"], given = named(layout, x.ndim - 2), to_layout(x, layout)
    y = from_layout(getattr(pooling, name)(given, rois, size, *arguments, **options), layout)
    grad = rng.standard_normal(y.shape).astype(y.dtype)
    expected, dx = np.zeros(y.shape), np.zeros(x.shape)
    for k, *place in np.ndindex(len(rois), *size):
        for c in range(x.shape[1] if rois[k, 0] >= 0 else 0):
            weights = weights_of(k, tuple(place), exact[int(rois[k, 0]), c])
            expected[k, c, *place] = (weights * exact[int(rois[k, 0]), c]).sum()
            dx[int(rois[k, 0]), c] += weights * float(grad[k, c, *place])
    assert_close(y, expected, 20)
    ours = getattr(pooling, f"{name}_backward")(to_layout(grad, layout), given, rois, size, *arguments, **options)
    if "mode" not in options or x.dtype == np.float64:  # Rounding may choose another of two equal samples.
        assert_close(from_layout(ours[0] if isinstance(ours, tuple) else ours, layout), dx, max(1, np.abs(dx).max()))


def upright_boxes(rng, rank):
    low = rng.uniform(-4, 10, (4, rank))
    return np.column_stack([rng.integers(-1, 2, 4), low, low + rng.uniform(-1, 14, (4, rank))])


def outer(vectors):
    return functools.reduce(np.multiply.outer, vectors)


@few
@given(seeds, st.sampled_from([1, 2, 3]), st.sampled_from(["avg", "avg", "max", "onnx_max"]))
def test_align_on_any_rank(seed, rank, mode):
    rng = np.random.default_rng(seed)
    (x, real), rois, size = draw_map(rng, rank), upright_boxes(rng, rank), tuple(rng.integers(1, 4, rank))
    scales, ratio, aligned = rng.uniform(0.4, 1.3, rank), int(rng.integers(3)), bool(rng.integers(2))
    lists = [
        [
            list(twin.align_bins(*box[rank - at :: rank], x.shape[2 + at], size[at], real, scales[at], ratio, aligned))
            for at in range(rank)
        ]
        for box in rois
    ]

    def weights_of(k, place, plane):
        samples = [each[at] for each, at in zip(lists[k], place, strict=True)]
        if not all(map(len, samples)):
            return np.zeros(plane.shape)
        if mode == "avg":
            return outer([each.mean(0) for each in samples])
        samples = [twin.corners_of(each) for each in samples] if mode == "onnx_max" else samples
        for each in samples:
            plane = np.tensordot(plane, each, (0, 1))
        return outer(
            [each[at] for each, at in zip(samples, np.unravel_index(plane.argmax(), plane.shape), strict=True)]
        )

    check(
        "roi_align",
        x,
        weights_of,
        rois,
        size,
        rng,
        scales,
        ratio,
        aligned=aligned,
        **{"mode": mode} if mode != "avg" else {},
    )


@few
@given(seeds)
def test_rotated(seed):
    rng = np.random.default_rng(seed)
    (x, real), size, scale = draw_map(rng, 2), tuple(rng.integers(1, 4, 2)), rng.uniform(0.4, 1.3)
    sides = rng.uniform(-1, rng.choice([5, 12, 45]), (3, 2))
    rois = np.column_stack([rng.integers(-1, 2, 3), rng.uniform(-2, 12, (3, 2)), sides, rng.uniform(-7, 7, 3)])
    ratio, aligned, clockwise = int(rng.choice([0, 0, 1, 2, 18])), *map(bool, rng.integers(2, size=2))

    @functools.cache
    def weights(k, i, j):
        centre, angle = rois[k, 1:3] * scale - 0.5 * aligned, rois[k, 5] * (-1 if clockwise else 1)
        width, height = rois[k, 3:5] * scale if aligned else np.maximum(rois[k, 3:5] * scale, 1)
        across, down = (ratio or math.ceil(real(side) / bins) for side, bins in [(width, size[1]), (height, size[0])])
        total = np.zeros(x.shape[2:])
        for a, b in np.ndindex(max(down, 0), max(across, 0)):
            u, v = ((j + (b + 0.5) / across) / size[1] - 0.5) * width, ((i + (a + 0.5) / down) / size[0] - 0.5) * height
            column = centre[0] + u * math.cos(angle) + v * math.sin(angle)
            row = centre[1] - u * math.sin(angle) + v * math.cos(angle)
            if -1 <= row <= x.shape[2] and -1 <= column <= x.shape[3]:
                total += np.outer(twin.bilinear(row, x.shape[2]), twin.bilinear(column, x.shape[3])) / (across * down)
        return total

    options = {"aligned": aligned, "clockwise": clockwise}
    check("roi_align_rotated", x, lambda k, place, _: weights(k, *place), rois, size, rng, scale, ratio, **options)


@golden("openvino_ROIAlignRotated")
def test_rotated_against_openvino(params, arrays):
    rois, size = np.column_stack([arrays["batch_indices"], arrays["rois"]]), (params["pooled_h"], params["pooled_w"])
    ours = pooling.roi_align_rotated(
        arrays["x"], rois, size, params["spatial_scale"], params["sampling_ratio"], clockwise=params["clockwise_mode"]
    )
    np.testing.assert_allclose(ours, arrays["y"], atol=1e-4)


def ramp(t):
    """Integrate the bilinear weight of a cell up to the distance t."""
    t = np.clip(t, -1, 1)
    return np.where(t < 0, (t + 1) ** 2 / 2, 1 - (1 - t) ** 2 / 2)


@few
@given(seeds)
def test_precise(seed):
    rng = np.random.default_rng(seed)
    (x, _), rois, size, scales = draw_map(rng, 2), upright_boxes(rng, 2), rng.integers(1, 4, 2), rng.uniform(0.4, 2, 2)

    def weights_of(k, place, plane):
        shares = []
        for axis in range(2):
            low, high = np.linspace(*rois[k, 2 - axis :: 2] * scales[axis], size[axis] + 1)[place[axis] :][:2]
            cells = np.arange(plane.shape[axis])
            shares.append((ramp(high - cells) - ramp(low - cells)) / (high - low) * (high > low))
        return outer(shares)

    check("precise_roi_pool", x, weights_of, rois, tuple(size), rng, scales)


@pytest.mark.parametrize("channels", [2, 300])
def test_the_gradient_of_precise_boxes(channels):
    rng = np.random.default_rng(0)
    x, boxes = rng.standard_normal((1, channels, 9, 8)), upright_boxes(rng, 2)[:, 1:]
    grad, arguments = rng.standard_normal((4, channels, 2, 3)), ((2, 3), (0.7, 0.9))
    expected = numeric_gradient(lambda value: pooling.precise_roi_pool(x, value, *arguments), boxes, grad)
    np.testing.assert_allclose(pooling.precise_roi_pool_backward(grad, x, boxes, *arguments)[1], expected, 1e-5, 1e-6)
    rows = pooling.precise_roi_pool_backward(grad, x, np.pad(boxes, ((0, 0), (1, 0))), *arguments)[1]
    np.testing.assert_allclose(rows, np.pad(expected, ((0, 0), (1, 0))), 1e-5, 1e-6)


def test_volumes_go_to_their_levels():
    levels = [np.full((1, 1, 32 >> level, 32 >> level, 32 >> level), level, np.float32) for level in range(3)]
    boxes = [[1, 1, 1, 1 + side, 1 + side, 1 + side] for side in (3, 8, 15, 16, 30)]
    result = pooling.multiscale_roi_align(levels, boxes, 1, [1, 0.5, 0.25], finest_scale=4)
    assert_close(result.ravel(), [0, 1, 1, 2, 2])


def test_a_volume_is_read_where_it_lies():
    rng = np.random.default_rng(0)
    x, rois = rng.random((2, 9, 14, 15, 16), np.float32), upright_boxes(rng, 3)
    for view in (np.asfortranarray(x), np.pad(x, 1)[1:-1, 1:-1, 1:-1, 1:-1, 1:-1], x[:, :, ::-1].copy()[:, :, ::-1]):
        call = pooling.explain(pooling.roi_align, view, rois, 3)
        assert call.copies == []
        assert_close(call.result, pooling.roi_align(x, rois, 3))


LARGE = {
    "volume": ("roi_align", (1, 40, 20, 30, 30), lambda rng: np.sort(rng.uniform(0, 30, (60, 2, 3)), 1).reshape(60, 6)),
    "rotated": ("roi_align_rotated", (1, 40, 60, 60), lambda rng: rng.uniform(0, 60, (300, 5))),
    "precise": ("precise_roi_pool", (1, 40, 60, 60), lambda rng: rng.uniform(0, 30, (300, 4)) + np.repeat([0, 30], 2)),
    "groups": ("ps_roi_align", (1, 25 * 20, 60, 60), lambda rng: rng.uniform(0, 30, (300, 4)) + np.repeat([0, 30], 2)),
}


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("case", LARGE)
def test_the_same_bits_at_every_thread_count(case, layout, no_back_off):
    (name, shape, boxes), rng, results = LARGE[case], np.random.default_rng(0), []
    planar, rois, layouts = (
        rng.standard_normal(shape, np.float32),
        boxes(rng),
        {"layout": named(layout, len(shape) - 2)},
    )
    x = to_layout(planar, layout)
    for threads in (1, 2, 5):
        pooling.set_num_threads(threads)
        y = getattr(pooling, name)(x, rois, 5, **layouts)
        gradients = getattr(pooling, f"{name}_backward")(y, x, rois, 5, **layouts)
        results.append([y, *(gradients if isinstance(gradients, tuple) else [gradients])])
    for other in results[1:]:
        for mine, theirs in zip(results[0], other, strict=True):
            assert_same(mine, theirs)
    assert_close(from_layout(y, layout), getattr(pooling, name)(planar.astype(float), rois, 5), 3)


@pytest.mark.parametrize(
    ("name", "shape", "box"),
    [
        ("roi_align", (1, 1, 900, 900), [1, 1, 899, 899]),
        ("roi_align", (1, 9, 70, 80, 90), [1, 1, 1, 89, 79, 69]),
        ("roi_align", (1, 1, 500_000), [1, 499_999]),
        ("roi_align_rotated", (1, 1, 900, 900), [450, 450, 600, 600, 0.7]),
        ("precise_roi_pool", (1, 3, 900, 900), [1, 1, 898, 898]),
    ],
)
def test_a_huge_bin_does_not_drift(name, shape, box):
    result = getattr(pooling, name)(np.full(shape, 0.1, np.float32), [box], 1)
    assert_close(result, np.full(result.shape, 0.1))


@pytest.mark.parametrize("name", ["roi_align", "roi_align_rotated"])
def test_gradients_of_many_boxes_do_not_drift(name):
    shape, box = ((1, 1, 2, 2, 2), [0, 0, 0, 2, 2, 2]) if name == "roi_align" else ((1, 1, 2, 2), [1, 1, 2, 2, 0])
    grad = np.full((50_000, *[1] * (len(shape) - 1)), 0.1, np.float32)
    result = getattr(pooling, f"{name}_backward")(grad, shape, [box] * len(grad), 1)
    assert_close(result, np.full(shape, 5000 / math.prod(shape)))


@pytest.mark.timeout(20)
@pytest.mark.parametrize("size", [1e6, 1e17, 1e300])
def test_an_absurd_rotated_box_costs_only_the_map(size):
    x = np.ones((1, 2, 30, 4000), np.float32)
    rois = [[9, 9, size, size, 0.8], [size, -size, size, 2, 0.3], [9, 9, size, 1e-3, size]]
    y = pooling.roi_align_rotated(x, rois, 3)
    assert 0 <= y.min() <= y.max() < 0.01
    assert np.isfinite(pooling.roi_align_rotated_backward(y, x, rois, 3)).all()
