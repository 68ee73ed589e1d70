"""Every backward is the true gradient of its forward, by finite differences."""

import numpy as np
import pytest
from operators import MASKABLE, OPTIONS, SHAPE, backward, first, forward, sample_input
from support import numeric_gradient

import pooling

pytestmark = pytest.mark.usefixtures("isa")
VARIANTS = [
    *[(name, {}) for name in OPTIONS],
    *[(name, {"mask": np.random.default_rng(2).random((2, 10, 14)) < 0.6}) for name in MASKABLE],
    *[("lp_pool", {"p": p, "mean": True, "padding": "same"}) for p in (0.5, 1, 2, 3)],
    *[("roi_align", {"mode": mode, "sampling_ratio": 2}) for mode in ("max", "onnx_max")],
    *[("crop_and_resize", {"method": method}) for method in ("nearest", "bilinear_v2")],
    *[("segment_pool", {"reduction": name}) for name in ("sum", "max", "min", "var", "std")],
    ("ps_roi_pool", {"convention": "torchvision"}),
    ("avg_pool", {"convention": "full", "stride": 3, "dilation": 2}),
]


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_gradient_of_x(name, options):
    rng, x = np.random.default_rng(3), sample_input(np.float64)
    grad = rng.standard_normal(first(forward(name, x, **options)).shape)
    gradient = first(backward(name, grad, x, **options))
    for direction in rng.standard_normal((3, *SHAPE)) * 1e-7:
        change = first(forward(name, x + direction, **options)) - first(forward(name, x - direction, **options))
        # The mean of a window with no valid cell is NaN, whatever x is.
        assert (gradient * direction).sum() == pytest.approx(np.nansum(change * grad) / 2, 1e-5)


@pytest.mark.parametrize(("name", "argument"), [("deformable_ps_roi_pool", "offsets"), ("crop_and_resize", "boxes")])
def test_gradient_of_geometry(name, argument):
    x = sample_input(np.float64)
    grad = np.random.default_rng(3).standard_normal(forward(name, x).shape)
    expected = numeric_gradient(lambda value: forward(name, x, **{argument: value}), OPTIONS[name][argument], grad)
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(backward(name, grad, x)[1], expected, 1e-5, 1e-6)


def test_offsets_of_many_channels():
    rng = np.random.default_rng(4)
    x, offsets, rois = (
        rng.standard_normal((1, 700, 6, 7)),
        rng.standard_normal((2, 2, 2, 2)),
        [[0, 1, 4, 5], [2, 1, 6, 3]],
    )
    grad = rng.standard_normal((2, 700, 2, 2))
    expected = numeric_gradient(lambda value: pooling.deformable_ps_roi_pool(x, rois, value, 2), offsets, grad)
    np.testing.assert_allclose(
        pooling.deformable_ps_roi_pool_backward(grad, x, rois, offsets, 2)[1], expected, 1e-5, 1e-6
    )


@pytest.mark.parametrize(
    ("kernel", "layout", "shape"), [((2, 3), "CHW", (2, 4, 6)), (2, "HW", (4, 10)), (2, "HWC", (2, 4, 5))]
)
def test_probabilistic_gradients(kernel, layout, shape):
    z, grad_h = np.random.default_rng(5).standard_normal((2, *shape))
    top_down, grad_p = np.random.default_rng(6).standard_normal(
        (2, *pooling.output_shape(shape, kernel, layout=layout))
    )

    def loss(z, top_down):
        p, h = pooling.probabilistic_max_pool(z, kernel, top_down=top_down, layout=layout)
        return (p * grad_p).sum() + (h * grad_h).sum()

    grad_z, grad_top_down = pooling.probabilistic_max_pool_backward(
        grad_p, grad_h, z, kernel, top_down=top_down, layout=layout
    )
    np.testing.assert_allclose(grad_z, numeric_gradient(lambda z: loss(z, top_down), z, 1), 1e-5, 1e-8)
    np.testing.assert_allclose(grad_top_down, numeric_gradient(lambda value: loss(z, value), top_down, 1), 1e-5, 1e-8)
