"""A cached plan serves only the call that it was made for."""

import itertools

import numpy as np

import pooling


def test_calls_that_differ_in_one_respect_do_not_share_a_plan():
    base = np.random.default_rng(0).integers(0, 99, (4, 4, 4, 4))
    arrays = [base.astype(np.float32), base.astype(np.int32), base.astype(np.float32).transpose(0, 1, 3, 2)]
    for _, x, layout, name, nodata, grad_type in itertools.product(
        range(2), arrays, ["NCHW", "NHWC"], ["max", "sum"], [None, 7], [np.float32, np.float64]
    ):
        pool, backward = getattr(pooling, f"{name}_pool"), getattr(pooling, f"{name}_pool_backward")
        blocks, axes = ((4, 4, 2, 2, 2, 2), (3, 5)) if layout == "NCHW" else ((4, 2, 2, 2, 2, 4), (2, 4))
        valid = x != nodata
        y = pool(x, 2, layout=layout, nodata=nodata)
        np.testing.assert_array_equal(y, getattr(np.where(valid, x, 0).reshape(blocks), name)(axes))
        grad_x = backward(np.ones(y.shape, grad_type), x, 2, layout=layout, nodata=nodata)
        assert grad_x.dtype == grad_type
        assert grad_x.sum() == (y.size if name == "max" else valid.sum())


def test_an_argument_at_the_address_of_an_earlier_one_gets_its_own_plan():
    x = np.ones(1000, np.float32)
    for size in range(300, 600):
        assert pooling.sum_pool(x, tuple([size]), 1000, layout="L").tolist() == [size]  # noqa: C409
