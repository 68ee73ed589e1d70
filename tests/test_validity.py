"""Masks, `nodata` and `empty`: a hole never looks like data, nor data like a hole."""

import numpy as np
import pytest
from operators import MASKABLE, backward, first, forward, sample_input
from support import BFLOAT16, assert_same

import pooling

pytestmark = pytest.mark.usefixtures("isa")
AVERAGES = [
    lambda x, **options: pooling.avg_pool(x, len(x), layout="L", **options),
    lambda x, **options: pooling.adaptive_avg_pool(x, 1, layout="L", **options),
    lambda x, **options: pooling.global_avg_pool(x, layout="L", **options),
]


def test_a_mean_that_equals_nodata_survives_the_next_level():
    x = np.int16([-3, 3, 8, 8])
    for _ in range(2):
        x = pooling.avg_pool(x, 2, layout="L", nodata=0, dtype=np.int16)
    assert x.tolist() == [4]


@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u8"])
def test_an_integer_mean_moves_to_the_nearer_neighbour(average, dtype):
    for cells, expected in [([3, 7], 6), ([3, 4, 7], 4), ([3, 6, 7], 6), ([2, 6], 4)]:
        assert average(np.array(cells, dtype), nodata=5, dtype=dtype).tolist() == [expected]


@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", BFLOAT16])
def test_a_float_mean_moves_by_one_step(average, dtype):
    assert_same(average(np.array([1, 3], dtype), nodata=2), np.nextafter(np.array([2], dtype), np.array(3, dtype)))
    smallest = np.finfo(np.float32 if dtype is BFLOAT16 else dtype).smallest_normal
    assert average(np.array([-1, 1], dtype), nodata=0).tolist() == [smallest]


def test_sums_stay_exact_and_generalised_means_move():
    assert pooling.sum_pool([-3.0, 3.0], 2, layout="L", nodata=0).tolist() == [0]
    assert pooling.lp_pool([1.0, 7.0], 2, layout="L", mean=True, nodata=5) == np.nextafter(5, 6)
    saturated = pooling.avg_pool(np.uint8([200, 200]), 2, layout="L", divisor_override=1, nodata=255, dtype="u1")
    assert saturated.tolist() == [254]


@pytest.mark.parametrize(("source", "target"), [("f4", "f8"), ("f2", "f4"), ("f2", "f8"), ("f8", "f4")])
def test_a_hole_is_nodata_in_the_type_of_the_result(source, target):
    for operator in (pooling.avg_pool, pooling.sum_pool):
        y = operator(np.full(2, -9999.9, source), 2, layout="L", nodata=-9999.9, dtype=target)
        assert y.dtype == target
        assert y == -9999.9


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_64_bit_nodata_is_compared_exactly(dtype):
    most = int(np.iinfo(dtype).max)
    x, options = np.array([most, most - 1, most - 1], dtype), {"layout": "L", "nodata": most}
    assert pooling.avg_pool_backward([1.0], x, 3, **options).tolist() == [0, 0.5, 0.5]
    assert pooling.lp_pool_backward([1.0], x, 3, p=1, **options).tolist() == [0, 1, 1]
    assert pooling.lp_pool(x, 3, p=40, **options) == pytest.approx(most * 2 ** (1 / 40))
    assert pooling.sum_pool(x, 3, dtype=np.float64, **options).tolist() == [2.0 * most]


@pytest.mark.parametrize("average", AVERAGES)
def test_nothing_valid(average):
    assert np.isnan(average(np.float32([1, 2]), mask=[0, 0])).all()
    assert average(np.float32([1, 2]), mask=[0, 0], empty=0).tolist() == [0]
    assert average(np.uint8([1, 1]), nodata=1, empty=9, dtype="u1").tolist() == [9]
    out = np.uint8([77])
    with pytest.raises(ValueError, match="empty="):
        average(np.uint8([1, 2]), mask=[0, 0], dtype="u1", out=out)
    assert out.tolist() == [77]
    with pytest.raises(ValueError, match="empty=-1"):
        average(np.uint8([1, 2]), mask=[1, 1], dtype="u1", empty=-1)


def test_a_sum_holds_any_empty_of_its_type():
    assert pooling.sum_pool(np.uint8([1, 2]), 2, layout="L", mask=[0, 0], empty=2**64 - 3).tolist() == [2**64 - 3]


@pytest.mark.parametrize("name", ["global_max_pool", "global_avg_pool"])
def test_a_sequence_without_tokens(name):
    tokens, mask = np.ones((2, 5, 64), np.float32), [[0] * 5, [1, 1, 0, 0, 0]]
    y = getattr(pooling, name)(tokens, layout="NLC", mask=mask, empty=-2, keepdims=False)
    assert y.tolist() == [[-2] * 64, [1] * 64]


def test_windows_in_the_padding():
    assert pooling.avg_pool([4.0], 1, 1, 1, layout="L").tolist() == [0, 4, 0]
    assert pooling.avg_pool([4.0], 2, 1, 2, layout="L", empty=-1).tolist() == [-1, 2, 2, -1]


@pytest.mark.parametrize("name", MASKABLE)
@pytest.mark.parametrize("odd", [-np.inf, 0.25, np.nan, np.float16(2), -10000, np.int8(-1)])
def test_additive_masks_and_weights_are_refused(name, odd):
    x = sample_input()
    mask = np.ones(x.shape, np.asarray(odd).dtype)
    mask[-1, -1, -1, -1] = odd
    with pytest.raises(ValueError, match="mask == 0"):
        forward(name, x, mask=mask)
    with pytest.raises(ValueError, match="mask > 0"):
        backward(name, first(forward(name, x)), x, mask=mask)
