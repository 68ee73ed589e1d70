"""The random operators: their frequencies, their seeds, and probabilistic pooling against the twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, LAYOUTS, assert_close, from_layout, named, to_layout
from window_twin import probabilistic

import pooling
from pooling.compat import pylearn2

pytestmark = pytest.mark.usefixtures("isa")


def assert_frequencies(counts, shares):
    """Allow five standard deviations."""
    total, shares = counts.sum(), np.asarray(shares)
    assert (np.abs(counts - total * shares) <= 5 * np.sqrt(total * shares * (1 - shares))).all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_stochastic_frequencies_and_independence(layout):
    x = to_layout(np.tile(np.float32([[1, 2], [0, 5]]), (9, 11, 40, 40)), layout)
    y = from_layout(pooling.stochastic_pool(x, 2, layout=layout, rng=0), layout)
    shares = np.array([0, 1, 2, 0, 0, 5]) / 8
    assert_frequencies(np.bincount(y.astype(int).ravel()), shares)
    other_seed = from_layout(pooling.stochastic_pool(x, 2, layout=layout, rng=1), layout)
    for neighbours in [other_seed, *(np.roll(y, 1, axis) for axis in range(4))]:
        assert_frequencies(np.bincount((y * 6 + neighbours).astype(int).ravel()), np.outer(shares, shares).ravel())


def test_a_seed_gives_the_same_draws_in_every_layout():
    x = np.random.default_rng(0).random((3, 9, 12, 13), np.float32)
    results = [
        from_layout(pooling.stochastic_pool(to_layout(x, layout), 3, 2, layout=layout, rng=7), layout)
        for layout in LAYOUTS
    ]
    np.testing.assert_array_equal(results, [results[0]] * 3)


def test_calls_draw_afresh_unless_seeded():
    x, rng = np.random.default_rng(0).random((4, 20, 20, 4)), np.random.default_rng(0)
    for seed, repeats in [(None, False), (rng, False), (3, True)]:
        draws = [pylearn2.stochastic_max_pool_c01b(x, (2, 2), (2, 2), seed=seed) for _ in range(2)]
        assert np.array_equal(*draws) == repeats


def test_stochastic_windows_that_are_not_finite():
    x = np.float32([1, np.nan, np.nan, 1, np.inf, np.inf, 0, 3e38, 3e38])
    y, indices = pooling.stochastic_pool(np.tile(x, (4000, 1)), 3, layout="CL", rng=0, return_indices=True)
    np.testing.assert_array_equal(y, np.broadcast_to(x[[1, 4, 7]], y.shape))
    assert (indices[:, :2] == [1, 4]).all()
    assert_frequencies(np.bincount(indices[:, 2] - 7), [0.5, 0.5])


@pytest.mark.parametrize("size", [2, 9])
def test_pylearn2_weighted_is_the_ratio_of_moments(size):
    x = np.random.default_rng(0).uniform(0.1, 1, (10, size, size, 16)).astype(np.float32)
    expected = (x.astype(float) ** 2).sum((1, 2), keepdims=True) / x.astype(float).sum((1, 2), keepdims=True)
    assert_close(pylearn2.weighted_max_pool_c01b(x, (size, size), (size, size)), expected)


@given(st.integers(0, 2**32), st.sampled_from(FLOATS), st.sampled_from(LAYOUTS))
def test_probabilistic_twin(seed, dtype, layout):
    rng = np.random.default_rng(seed)
    rank = rng.integers(1, 4)
    kernel, pools = (
        rng.integers(1, 4, rank) if seed % 2 else np.full(rank, 2),
        rng.integers(1, [700, 22, 5][rank - 1], rank),
    )
    others = rng.permutation([rng.integers(1, 3), rng.choice([1, 3, 8, 19, 700 if pools.prod() < 20 else 2])])
    z, top_down = (rng.standard_normal((*others, *shape)) * rng.choice([1, 100]) for shape in (pools * kernel, pools))
    z, top_down = z.astype(dtype), top_down.astype(dtype)
    results = pooling.probabilistic_max_pool(
        to_layout(z, layout), kernel, top_down=to_layout(top_down, layout), layout=named(layout, rank)
    )
    for actual, expected in zip(results, probabilistic(z, kernel.tolist(), top_down.astype(float)), strict=True):
        assert_close(from_layout(actual, layout), expected, 1)


def test_probabilistic_samples():
    z = np.tile(np.log(np.float32([[1, 2], [3, 2]])), (5, 7, 50, 50))
    _, _, p_sample, h_sample = pooling.probabilistic_max_pool(z, 2, top_down=np.full((5, 7, 50, 50), -np.log(2)), rng=0)
    np.testing.assert_array_equal(pooling.sum_pool(h_sample, 2), p_sample)
    counts = np.append(h_sample.reshape(-1, 2, 50, 2).sum((0, 2)), (p_sample == 0).sum())
    assert_frequencies(counts, [0.1, 0.2, 0.3, 0.2, 0.2])


def test_probabilistic_extremes():
    p, h = pooling.probabilistic_max_pool(
        [np.inf, 0, -np.inf, -np.inf, np.nan, 0, 5, 5], 2, top_down=[0, 0, 0, -np.inf], layout="L"
    )
    np.testing.assert_array_equal(p, [1, 0, np.nan, 0])
    np.testing.assert_array_equal(h, [1, 0, 0, 0, np.nan, np.nan, 0, 0])
