"""Every region operator against the NumPy twin, over wild boxes, layouts and types."""

from functools import cache

import numpy as np
import pytest
import region_twin as twin
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FLOATS, LAYOUTS, assert_close, assert_same, from_layout, to_layout

import pooling

pytestmark = pytest.mark.usefixtures("isa")
few = settings(max_examples=settings().max_examples // 3)
seeds = st.integers(0, 2**32)


class Scene:
    """Feature maps, and boxes that are ordinary, tiny, inverted, on the grid, far outside or padding."""

    def __init__(self, seed, groups=(1, 1), size=None):
        self.rng = rng = np.random.default_rng(seed)
        self.layout, self.dtype = (
            str(rng.choice(LAYOUTS)),
            [*FLOATS, FLOATS[0], FLOATS[0], np.dtype("u1")][rng.integers(7)],
        )
        self.real = np.float64 if self.dtype == np.float64 else np.float32
        self.size = size or tuple(rng.integers(1, 5, 2).tolist())
        self.channels = int(rng.choice([1, 2, 3, 8, 9, 12] + [37, 70] * (groups == (1, 1))))
        shape = (rng.integers(1, 4), self.channels * groups[0] * groups[1], *rng.integers(1, rng.choice([6, 40]), 2))
        self.x = (rng.integers(0, 256, shape) if self.dtype.kind == "u" else rng.standard_normal(shape)).astype(
            self.dtype
        )
        self.scale, count = float(rng.choice([1, 0.5, 1 / 16, 0.3])), int(rng.integers(0, 9))
        boxes = rng.random((count, 4)) * rng.choice([1, 1, 1.5, 6], (count, 1)) - rng.choice(
            [0, 0, 0.25, 2], (count, 1)
        )
        ordered = np.sort(boxes.reshape(-1, 2, 2), 1).reshape(-1, 4)
        self.unit_boxes = np.where(rng.random((count, 1)) < 0.75, ordered, boxes)
        boxes = self.unit_boxes * np.tile(shape[:1:-1], 2) / self.scale
        boxes = np.where(rng.random((count, 1)) < 0.25, boxes.round(), boxes)
        boxes[:, 2:] = np.where(rng.random((count, 1)) < 0.1, boxes[:, :2], boxes[:, 2:])
        self.rois = np.column_stack([rng.integers(-(rng.random() < 0.3).real, shape[0], count), boxes])
        self.grad = rng.standard_normal((count, self.channels, *self.size)).astype(
            self.dtype if self.dtype in FLOATS else np.float32
        )

    def check(self, name, arguments, options, samples_of, **reduction):
        y, winners, dx = twin.pool(self.x, self.rois, self.size, samples_of, grad=self.grad, **reduction)
        x, grad, options = (
            to_layout(self.x, self.layout),
            to_layout(self.grad, self.layout),
            options | {"layout": self.layout},
        )
        scale = np.abs(self.x.astype(float)).max()
        assert_close(from_layout(getattr(pooling, name)(x, *arguments, **options), self.layout), y, scale)
        actual = getattr(pooling, f"{name}_backward")(grad, x, *arguments, **options)
        if self.dtype in FLOATS[:2] or reduction.get("reducer", "avg") in (
            "avg",
            "cell",
        ):  # rounding breaks weighted ties
            assert_close(
                from_layout(actual[0] if isinstance(actual, tuple) else actual, self.layout),
                dx,
                max(np.abs(dx).max(), 1),
            )
        return winners, dx

    def separable(self, bins, **options):
        return twin.separable(bins, self.x, self.rois, self.size, self.real, **options)


@few
@given(
    seeds,
    st.sampled_from([0, 0, 1, 2, 3, 20]),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["avg", "avg", "max", "onnx_max"]),
)
def test_roi_align(seed, ratio, aligned, end_inclusive, mode):
    scene = Scene(seed)
    options = {
        "spatial_scale": scene.scale,
        "sampling_ratio": ratio,
        "aligned": aligned,
        "end_inclusive": end_inclusive,
    }
    samples = scene.separable(twin.align_bins, **options)
    scene.check("roi_align", (scene.rois, scene.size), options | {"mode": mode}, samples, reducer=mode)


@few
@given(seeds)
def test_roi_pool(seed):
    scene = Scene(seed)
    arguments = scene.rois, scene.size, scene.scale
    winners, dx = scene.check(
        "roi_pool", arguments, {}, scene.separable(twin.pool_bins, spatial_scale=scene.scale), reducer="cell"
    )
    x, grad = to_layout(scene.x, scene.layout), to_layout(scene.grad, scene.layout)
    y, indices = pooling.roi_pool(x, *arguments, layout=scene.layout, return_indices=True)
    assert_same(y, pooling.roi_pool(x, *arguments, layout=scene.layout))
    assert_same(from_layout(indices, scene.layout), winners)
    actual = pooling.roi_pool_backward(grad, x.shape, *arguments, layout=scene.layout, indices=indices)
    assert_close(from_layout(actual, scene.layout), dx)


@few
@given(seeds, st.tuples(st.integers(1, 4), st.integers(1, 3)))
def test_ps_roi_pool(seed, groups):
    scene = Scene(seed, groups)
    samples = scene.separable(twin.rfcn_bins, spatial_scale=scene.scale)
    scene.check("ps_roi_pool", (scene.rois, scene.size, scene.scale), {"group_size": groups}, samples, groups=groups)


@few
@given(seeds, st.tuples(st.integers(1, 4), st.integers(1, 3)), st.integers(0, 2), st.booleans())
def test_ps_roi_align(seed, size, ratio, aligned):
    scene = Scene(seed, size, size)
    options = {"spatial_scale": scene.scale, "sampling_ratio": ratio, "aligned": aligned}
    scene.check("ps_roi_align", (scene.rois, size), options, scene.separable(twin.align_bins, **options), groups=size)


@few
@given(seeds, st.integers(1, 3), st.integers(1, 4), st.integers(0, 3), st.sampled_from([1, 2, 4]))
def test_deformable(seed, group, samples, classes, parts):
    scene = Scene(seed, (group, group))
    classes = classes if classes == 0 or scene.channels % classes == 0 else 1
    offsets = scene.rng.standard_normal((len(scene.rois), 2 * classes, parts, parts)) * 2
    options = {"spatial_scale": scene.scale, "samples": samples, "offset_scale": 0.1}

    @cache
    def samples_of_class(k, kind, i, j):
        _, x1, y1, x2, y2 = scene.rois[k]
        dx, dy = (
            offsets[k, 2 * kind : 2 * kind + 2, i * parts // scene.size[0], j * parts // scene.size[1]]
            if classes
            else (0, 0)
        )
        return (
            twin.deformed_bin(y1, y2, scene.x.shape[2], scene.size[0], scene.real, i, dy, **options),
            twin.deformed_bin(x1, x2, scene.x.shape[3], scene.size[1], scene.real, j, dx, **options),
        )

    scene.check(
        "deformable_ps_roi_pool",
        (scene.rois, offsets if classes else None, scene.size),
        options | {"group_size": group},
        lambda k, c, i, j: samples_of_class(k, c * classes // scene.channels, i, j),
        groups=(group, group),
    )


@few
@given(seeds, st.sampled_from(["bilinear", "nearest", "bilinear_v2"]))
def test_crop_and_resize(seed, method):
    scene = Scene(seed)
    scene.rois[:, 1:] = scene.unit_boxes
    arguments = scene.rois[:, [2, 1, 4, 3]], scene.rois[:, 0], scene.size
    options = {"method": method, "extrapolation_value": -3.0}
    scene.check("crop_and_resize", arguments, options, scene.separable(twin.crop_bins, method=method), empty=-3)


@few
@given(seeds, st.sampled_from(["avg", "max"]), st.booleans())
def test_multiscale_is_roi_align_on_each_level(seed, mode, end_inclusive):
    scene = Scene(seed)
    levels = [scene.x[:, :, :: 2**level, :: 2**level] for level in range(3)]
    scales = [scene.scale / 2**level for level in range(3)]
    features, grad = [to_layout(x, scene.layout) for x in levels], to_layout(scene.grad, scene.layout)
    options = {"mode": mode, "end_inclusive": end_inclusive, "layout": scene.layout}
    finest = 3.3 / scene.scale
    y = pooling.multiscale_roi_align(features, scene.rois, scene.size, scales, finest_scale=finest, **options)
    dx = pooling.multiscale_roi_align_backward(
        grad, features, scene.rois, scene.size, scales, finest_scale=finest, **options
    )
    areas = (scene.rois[:, 3:] - scene.rois[:, 1:3] + end_inclusive).prod(1)
    chosen, expected = np.floor(np.log2(np.sqrt(areas.clip(0)) / finest + 1e-6)).clip(0, 2), 0
    for level, x in enumerate(features):
        rois = np.column_stack([np.where(chosen == level, scene.rois[:, 0], -1), scene.rois[:, 1:]])
        expected = expected + pooling.roi_align(x, rois, scene.size, scales[level], 2, **options).astype(float)
        assert_close(dx[level], pooling.roi_align_backward(grad, x, rois, scene.size, scales[level], 2, **options))
    assert_close(y, expected)
