"""Region results recorded from other frameworks, in all three layouts, natively and through `compat`."""

import numpy as np
import pytest
import region_twin as twin
from support import LAYOUTS, assert_same, from_layout, golden, to_layout

import pooling
from pooling.compat import mindspore, mxnet, paddle

pytestmark = pytest.mark.usefixtures("isa")


def assert_recorded(actual, recorded, half=False):
    tolerance = 2e-2 if half else 1e-4
    np.testing.assert_allclose(actual, recorded, tolerance, tolerance / (1 if half else 4))


def check(name, arrays, *arguments, stored="NCHW", second=None, **options):
    """Compare with the sound arrays of a recording, and return our result in its layout."""
    half, has_nan = arrays["x"].dtype == np.float16, np.isnan(arrays["x"]).any()
    for layout in LAYOUTS:
        x = to_layout(from_layout(arrays["x"], stored), layout)
        y = to_layout(from_layout(getattr(pooling, name)(x, *arguments, **options, layout=layout), layout), stored)
        assert np.isnan(y).any() == has_nan
        if "y" in arrays and not has_nan:
            assert_recorded(y, arrays["y"], half)
        if "dx" in arrays and not has_nan:
            grad = to_layout(from_layout(arrays["dy"], stored), layout)
            dx = getattr(pooling, f"{name}_backward")(grad, x, *arguments, **options, layout=layout)
            dx, other = dx if isinstance(dx, tuple) else (dx, None)
            assert_recorded(from_layout(dx, layout), from_layout(arrays["dx"], stored), half)
            if second in arrays:
                assert_recorded(other, arrays[second], half)
    return y


def per_image(arrays):
    return np.split(arrays["boxes"], arrays["boxes_num"].cumsum()[:-1])


@golden("paddle_roi_pool")
def test_paddle_roi_pool(params, arrays):
    y = check("roi_pool", arrays, per_image(arrays), **params)
    size = np.broadcast_to(params["output_size"], 2)
    assert_same(paddle.roi_pool(arrays["x"], arrays["boxes"], *size, params["spatial_scale"], arrays["boxes_num"]), y)
    indices = pooling.roi_pool(arrays["x"], per_image(arrays), **params, return_indices=True)[1]
    np.testing.assert_array_equal(indices[y == y], arrays["argmax"][y == y])


@golden("paddle_roi_align")
def test_paddle_roi_align(params, arrays):
    check("roi_align", arrays, per_image(arrays), **params)


@golden("paddle_psroi_pool")
def test_paddle_ps_roi_pool(params, arrays):
    check("ps_roi_pool", arrays, per_image(arrays), **params)


@golden("mxnet_ROIPooling")
def test_mxnet_roi_pool(params, arrays):
    rois = arrays["rois"].copy()
    stray = (rois[:, 0] < -1) | (rois[:, 0] >= len(arrays["x"]))
    if stray.any():
        with pytest.raises(ValueError, match=f"row {stray.argmax()} "):
            mxnet.ROIPooling(arrays["x"], rois, **params)
        rois[stray, 0] = -1
    y = check("roi_pool", arrays, rois, params["pooled_size"], params["spatial_scale"])
    assert_same(mxnet.ROIPooling(arrays["x"], rois, **params), y)


@golden("mxnet_ROIAlign")
def test_mxnet_roi_align(params, arrays):
    name = "ps_roi_align" if params.get("position_sensitive") else "roi_align"
    arguments = arrays["rois"], params["pooled_size"], params["spatial_scale"], params.get("sample_ratio", -1)
    y = check(name, arrays, *arguments, aligned=params.get("aligned", False))
    assert_recorded(mxnet.ROIAlign(arrays["x"], arrays["rois"], **params), y)
    assert not y[arrays["rois"][:, 0] < 0].any()


@golden("mxnet_PSROIPooling")
def test_mxnet_ps_roi_pool(params, arrays):
    y = check(
        "ps_roi_pool",
        arrays,
        arrays["rois"],
        params["pooled_size"],
        params["spatial_scale"],
        group_size=params.get("group_size") or None,
    )
    assert_recorded(mxnet.PSROIPooling(arrays["x"], arrays["rois"], **params), y)


@golden("mxnet_DeformablePSROIPooling")
def test_mxnet_deformable(params, arrays):
    options = {
        "group_size": params["group_size"],
        "samples": params["sample_per_part"],
        "offset_scale": params["trans_std"],
    }
    arguments = (
        arrays["rois"],
        None if params["no_trans"] else arrays["trans"],
        params["pooled_size"],
        params["spatial_scale"],
    )
    y = check("deformable_ps_roi_pool", arrays, *arguments, second="dtrans", **options)
    assert_recorded(mxnet.DeformablePSROIPooling(arrays["x"], arrays["rois"], arrays.get("trans"), **params), y)


@golden("mindspore_ROIAlign")
def test_mindspore_roi_align(params, arrays):
    y = mindspore.ROIAlign(**params)(arrays["x"], arrays["rois"])
    assert np.isfinite(y).all()
    if "y" in arrays:
        assert_recorded(y, arrays["y"], y.dtype == np.float16)
    if params["sample_num"] > 0:
        if (np.abs(arrays["rois"][:, [1, 3]]) < 0.001).all(1).any():  # MindSpore skips such boxes
            arrays = {key: value for key, value in arrays.items() if key != "dx"}
        arguments = (
            arrays["rois"],
            (params["pooled_height"], params["pooled_width"]),
            params["spatial_scale"],
            params["sample_num"],
        )
        assert_recorded(
            check("roi_align", arrays, *arguments, aligned=False, end_inclusive=params["roi_end_mode"]),
            y,
            y.dtype == np.float16,
        )


@golden("mindspore_SingleRoIExtractor_levels")
def test_mindspore_levels(params, arrays):
    features = [np.full((1, 1, 3, 3), level, np.float32) for level in range(4)]
    y = pooling.multiscale_roi_align(
        features, arrays["rois"][:, -4:], 1, [1e-6] * 4, finest_scale=params["finest_scale"], end_inclusive=True
    )
    if "levels" not in arrays:
        # MindSpore casts NaN to an integer for inverted boxes, so they are held to our documented rule.
        sides = arrays["rois"][:, -2:] - arrays["rois"][:, -4:-2] + 1
        scales = np.sqrt(sides.prod(1).clip(0))
        arrays = {"levels": np.searchsorted(params["finest_scale"] * np.array([2, 4, 8]), scales, "right")}
    np.testing.assert_array_equal(y.ravel().round(), np.ravel(arrays["levels"]))


def with_last_samples_on_the_edge(params, arrays, images):
    """Use the twin where the frameworks, stepping towards a box's far edge, miss it by a bit that matters."""
    low, high = arrays["boxes"].astype(np.float32).reshape(-1, 2, 2).transpose(1, 0, 2)
    last, steps = np.float32(arrays["x"].shape[1:3]) - 1, np.maximum(np.float32(params["crop_size"]) - 1, 1)
    edge, stepped = high * last, low * last + steps * ((high - low) * last / steps)
    on_ties = ((edge != stepped) & np.isclose(2 * edge, np.round(2 * edge))).any(1)
    if params["method"] == "bilinear_v2" or not on_ties.any():
        return arrays
    x, rois, size = (
        from_layout(arrays["x"], "NHWC"),
        np.column_stack([images, arrays["boxes"][:, [1, 0, 3, 2]]]),
        params["crop_size"],
    )
    samples = twin.separable(twin.crop_bins, x, rois, size, np.float32, method=params["method"])
    y, _, dx = twin.pool(
        x, rois, size, samples, empty=params["extrapolation_value"], grad=from_layout(arrays["dy"], "NHWC")
    )
    assert_recorded(to_layout(y, "NHWC")[~on_ties], arrays["y"][~on_ties])
    return {key: value for key, value in arrays.items() if key != "dboxes"} | {
        "y": to_layout(y, "NHWC"),
        "dx": to_layout(dx, "NHWC"),
    }


def check_crop(params, arrays, images):
    arrays = with_last_samples_on_the_edge(params, arrays, images)
    if params["method"] != "bilinear":  # the frameworks give bilinear's gradient; the true one is 0
        arrays = arrays | {"dboxes": np.zeros_like(arrays["boxes"])}
    options = {"method": params["method"], "extrapolation_value": params["extrapolation_value"]}
    check(
        "crop_and_resize",
        arrays,
        arrays["boxes"],
        images,
        params["crop_size"],
        stored="NHWC",
        second="dboxes",
        **options,
    )
    y = mindspore.CropAndResize(**options)(arrays["x"], arrays["boxes"], images, params["crop_size"])
    assert y.dtype == np.float32
    assert_recorded(y, arrays["y"])


@golden("mindspore_CropAndResize")
def test_mindspore_crop(params, arrays):
    check_crop(params, arrays, arrays["box_index"])


@golden("tensorflow_crop_and_resize")
def test_tensorflow_crop(params, arrays):
    check_crop(params, arrays, arrays["box_indices"])


@golden("paddle_prroi_pool")
def test_paddle_precise(params, arrays):
    rois = np.split(arrays["rois"], arrays["batch_roi_nums"].cumsum()[:-1])
    arguments = rois, (params["pooled_height"], params["pooled_width"]), params["spatial_scale"]
    check("precise_roi_pool", arrays, *arguments)
    grad_rois = np.concatenate(pooling.precise_roi_pool_backward(arrays["dy"], arrays["x"], *arguments)[1])
    has_area = (arrays["rois"][:, 2:] > arrays["rois"][:, :2]).all(1)
    assert not grad_rois[~has_area].any()
    if "drois" in arrays:
        np.testing.assert_allclose(grad_rois, arrays["drois"], 2e-3, 2e-3)
