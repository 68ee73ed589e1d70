"""Each mistake gets an error that names the argument, its value and the fix."""

import re

import numpy as np
import pytest

import pooling
from pooling.compat import mxnet, paddle, pylearn2

X = np.ones((2, 4, 6, 6), np.float32)
Y = np.ones((2, 4, 3, 3), np.float32)
BOX = [[0, 0, 0, 3, 3]]
READ_ONLY = np.broadcast_to(np.float32(0), Y.shape)

MISTAKES = [
    (lambda: pooling.max_pool(X, 0), ValueError, "kernel_size must be from 1 to 2147483647, got 0"),
    (lambda: pooling.max_pool(X, 2, 0), ValueError, "stride must be from 1"),
    (lambda: pooling.global_sum_pool_backward(X, (2**63, 1), min_count=2), ValueError, "exceeds the limit"),
    (lambda: pooling.max_pool(X, 2, 2**63), ValueError, f"stride must be from 1 to 2147483647, got {2**63}"),
    (lambda: pooling.max_pool(X, 2, padding=-1), ValueError, "padding must be from 0"),
    (lambda: pooling.max_pool(X, 2, dilation=0), ValueError, "dilation must be from 1"),
    (
        lambda: pooling.max_pool(X, 2.0),
        TypeError,
        "kernel_size must be an integer or a short sequence of integers, got 2.0",
    ),
    (lambda: (pooling.max_pool(X, (2, 2)), pooling.max_pool(X, (2.0, 2.0))), TypeError, "got 2.0"),
    (lambda: pooling.max_pool(X, True), TypeError, "got True"),
    (lambda: pooling.max_pool(X, (2, 2, 2)), ValueError, "kernel_size=(2, 2, 2) has 3 entries, but the layout has 2"),
    (lambda: pooling.max_pool(X, 7), ValueError, "kernel_size=7 with dilation=1 spans 7 cells"),
    (lambda: pooling.max_pool(X, 2, padding=[(1, 2, 3), 0]), ValueError, "(before, after) pair"),
    (
        lambda: pooling.max_pool(X, 2, padding="SAME"),
        ValueError,
        "padding must be one of 'valid', 'same', 'same_lower'",
    ),
    (lambda: pooling.max_pool(X, 2, padding="same", convention="ceil"), ValueError, "cannot go with convention='ceil'"),
    (lambda: pooling.max_pool(X, 2, convention="floor"), ValueError, "'caffe', 'ceil', got 'floor'"),
    (lambda: pooling.max_pool(X, 2, ceil_mode=True), TypeError, "convention='ceil'"),
    (lambda: pooling.max_pool(X, 2, padding=2**31 - 1), ValueError, "limit of 2**48 elements"),
    (lambda: pooling.max_pool(X[0, 0], 2, layout="NCHW"), ValueError, "the array has 2; use layout='HW'"),
    (lambda: pooling.max_pool(X, 2, layout="NHCW"), ValueError, "separates its spatial axes"),
    (lambda: pooling.max_pool(X, 2, layout="BCHW"), ValueError, "layout='BCHW' is not a layout"),
    (lambda: pooling.max_pool(X, 2, layout=["N"]), TypeError, "layout must be a string"),
    (lambda: pooling.max_pool(X[:, :, :0], 2), ValueError, "empty spatial axis"),
    (lambda: pooling.max_pool(X.astype(complex), 2), TypeError, "x has dtype complex128"),
    (lambda: pooling.max_pool(X.astype(object), 2), TypeError, "x has dtype object"),
    (lambda: pooling.roi_align(X.astype("U3"), BOX, 2), TypeError, "x has dtype <U3"),
    (lambda: pooling.max_pool([[1], [1, 2]], 1, layout="HW"), ValueError, "x cannot be made into an array"),
    (
        lambda: pooling.max_pool(X, 2, out=X),
        ValueError,
        "out has shape (2, 4, 6, 6), but must have the result's, (2, 4, 3, 3)",
    ),
    (lambda: pooling.max_pool(X, 2, out=Y.astype(float)), TypeError, "out has dtype float64"),
    (lambda: pooling.max_pool(X, 2, out=READ_ONLY), ValueError, "out is read-only"),
    (lambda: pooling.max_pool(X, 2, out=[]), TypeError, "out must be a plain NumPy array"),
    (lambda: pooling.max_pool(X, 2, mask=np.ones((6, 5))), ValueError, "mask has shape (6, 5)"),
    (
        lambda: pooling.max_pool(X.astype("u1"), 2, nodata=-1),
        ValueError,
        "nodata=-1 is not a value of x's dtype, uint8",
    ),
    (lambda: pooling.max_pool(X.astype("f2"), 2, nodata=1e9), ValueError, "is not a value of x's dtype, float16"),
    (lambda: pooling.avg_pool(X, 2, divisor_override=0), ValueError, "divisor_override must be from 1"),
    (lambda: pooling.avg_pool(X, 2, dtype=np.uint8), TypeError, "dtype=uint8 is not offered for x of dtype float32"),
    (lambda: pooling.lp_pool(X, 2, p=0), ValueError, "p must be a finite positive number, got 0"),
    (lambda: pooling.weighted_pool(-X, 2), ValueError, "x has a negative value in a window"),
    (lambda: pooling.weighted_pool_backward(Y, -X, 2), ValueError, "x has a negative value in a window"),
    (lambda: pooling.stochastic_pool(-X, 2), ValueError, "x has a negative value in a window"),
    (lambda: pooling.stochastic_pool(X, 2, rng="seed"), TypeError, "rng must be a non-negative seed"),
    (lambda: pooling.stochastic_pool_backward(Y, X, 2, indices=None), TypeError, "return_indices=True"),
    (
        lambda: pooling.max_pool_backward(X, X, 2),
        ValueError,
        "grad has shape (2, 4, 6, 6), but must have the shape of the forward",
    ),
    (lambda: pooling.max_pool_backward(Y, X.shape, 2), TypeError, "pass indices= or the array x"),
    (lambda: pooling.max_pool_backward(Y, X, 2, indices=Y), TypeError, "indices has dtype float32"),
    (lambda: pooling.max_pool_backward(Y, X, 2, indices=Y.astype(int) * 36), ValueError, "indices[0, 0, 0, 0] is 36"),
    (lambda: pooling.adaptive_avg_pool(X, 0), ValueError, "output_size must be from 1"),
    (lambda: pooling.probabilistic_max_pool(X, 4), ValueError, "kernel_size=4 does not tile z"),
    (lambda: pooling.probabilistic_max_pool(X, 2, top_down=X), ValueError, "top_down has shape"),
    (lambda: pooling.roi_pool(X[None], BOX, 2), ValueError, "region operators take a 4-D map"),
    (lambda: pooling.roi_align(X[None], BOX, 2), ValueError, "rows of (image, x1, y1, z1, x2, y2, z2)"),
    (lambda: pooling.roi_align(X[0], BOX, 2), ValueError, "an image without a batch axis needs x[None]"),
    (lambda: pooling.roi_align(X, BOX, 2, (1, 1, 1)), ValueError, "spatial_scale=(1.0, 1.0, 1.0) has 3 entries"),
    (lambda: pooling.roi_align_rotated(X, BOX, 2), ValueError, "(image, centre x, centre y, width, height, angle)"),
    (lambda: pooling.roi_align_rotated(X, [[0, 1, 1, 1, 1, np.nan]], 2), ValueError, "row 0 of rois holds nan"),
    (lambda: pooling.fractional_max_pool(X, 2, 6), ValueError, "has room for 5 windows"),
    (lambda: pooling.fractional_max_pool(X, 2, 3, samples=[0.5, np.nan]), ValueError, "numbers from 0 to 1"),
    (lambda: pooling.fractional_max_pool(X, 2, 3, samples=np.zeros((4, 2))), ValueError, "must be (2, 4, 2)"),
    (lambda: pooling.segment_pool(X, [0, 2, 1]), ValueError, "offsets[2] is 1; offsets must never decrease"),
    (lambda: pooling.segment_pool(X, [0, 3]), ValueError, "must lie from 0 to 2"),
    (lambda: pooling.segment_pool(X, [0.0, 2.0]), TypeError, "offsets has dtype float64"),
    (lambda: pooling.segment_pool(X, [0, 2], "max", weights=[1, 2]), ValueError, "takes no weights"),
    (lambda: pooling.max_pool(X, 2, return_taps=True, return_indices=True), ValueError, "leave out one"),
    (lambda: pooling.max_pool_backward(Y, X, 2, taps=Y.astype("u1") * 4), ValueError, "taps[0, 0, 0, 0] is 4"),
    (lambda: pooling.max_pool_backward(Y, X, 2, taps=Y), TypeError, "taps has dtype float32"),
    (lambda: pooling.roi_align(X, [[0, 0, 3, 3]], 2), ValueError, "rois has shape (1, 4) for a batch of 2"),
    (
        lambda: pooling.roi_align(X, [np.ones((1, 4))], 2),
        ValueError,
        "rois lists boxes for 1 images, but the batch has 2",
    ),
    (lambda: pooling.roi_align(X, BOX, 2, 0), ValueError, "spatial_scale must be from 1e-09 to 1e9, got 0"),
    (lambda: pooling.roi_align(X, BOX, 2, 1, 257), ValueError, "to 256, got 257"),
    (
        lambda: pooling.roi_pool_backward(Y[:1], X.shape, BOX, 3, indices=Y[:1].astype(int) * 99),
        ValueError,
        "is 99, outside a plane",
    ),
    (lambda: pooling.ps_roi_pool(X, BOX, 3), ValueError, "x has 4 channels, which 3x3 groups do not divide"),
    (
        lambda: pooling.deformable_ps_roi_pool(X, BOX, np.full((1, 2, 1, 1), np.nan), 1),
        ValueError,
        "row 0 of offsets holds nan",
    ),
    (
        lambda: pooling.deformable_ps_roi_pool(X, BOX, np.ones((1, 6, 1, 1)), 1),
        ValueError,
        "offsets has shape (1, 6, 1, 1)",
    ),
    (lambda: pooling.multiscale_roi_align([X, X], BOX, 2, [1]), ValueError, "one number for each of the 2 levels"),
    (lambda: pooling.multiscale_roi_align([X], BOX, 2, [1], levels=[1]), ValueError, "row 0 of levels has level 1"),
    (lambda: pooling.crop_and_resize(X, [[0, 0, 1, 1]], [2], 2), ValueError, "row 0 of box_indices has image index 2"),
    (lambda: pooling.set_num_threads(0), ValueError, "n must be from 1 to 1024, got 0"),
    (lambda: mxnet.Pooling(X, (2, 2), "lp"), ValueError, "p_value is None"),
    (lambda: paddle.roi_pool(X, [[0, 0, 1, 1]]), ValueError, "rois_num is None"),
    (lambda: pylearn2.weighted_max_pool_bc01(X, (2, 2), (2, 2), (5, 5)), ValueError, "image_shape=(5, 5)"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES, ids=[row[2][:40] for row in MISTAKES])
def test_mistake(mistake, error, message):
    with pytest.raises(error, match=re.escape(message)):
        mistake()


@pytest.mark.parametrize("operator", [pooling.weighted_pool, pooling.stochastic_pool])
def test_a_late_error_leaves_out_alone(operator):
    x, out = X.copy(), np.full_like(Y, 7)
    x[-1, -1, -1, -1] = -1
    with pytest.raises(ValueError, match="negative"):
        operator(x, 2, out=out)
    assert (out == 7).all()
    assert operator(x, 5).shape == (2, 4, 1, 1)  # the negative cell is in no window


@pytest.mark.parametrize("layout", ["NLD", "NLH", "...LW"])
def test_an_embedding_axis_is_not_pooled(layout):
    with pytest.raises(ValueError, match="'NLC'"):
        pooling.global_avg_pool(np.ones((2, 5, 8)), layout=layout)


@pytest.mark.parametrize("colours", [3, 4])
def test_pictures_need_their_layout(colours):
    x = np.ones((1, 32, 40, colours))
    for call in [
        lambda **options: pooling.max_pool(x, 2, **options).shape,
        lambda **options: pooling.output_shape(x.shape, 2, **options),
        lambda **options: pooling.global_avg_pool_backward(x[..., :1, :1], x.shape, **options).shape,
        lambda **options: pooling.roi_align(x, [[0, 0, 1, 1]], 2, **options).shape,
    ]:
        with pytest.raises(ValueError, match="'NHWC'"):
            call()
        assert call(layout="NCHW")[1] == 32
    assert pooling.max_pool(x[:, :31], 2).shape[1] == 31
