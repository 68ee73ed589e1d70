"""Lazy results equal in-memory ones, for any chunking."""

import inspect

import numpy as np
import pytest
from array_cases import array_cases
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import LAYOUTS, assert_close, assert_same, named, to_layout
from window_cases import cases

da = pytest.importorskip("dask.array")

import pooling  # noqa: E402
import pooling.dask as lazy  # noqa: E402

few = settings(max_examples=settings().max_examples * 2 // 3)


def chunked(array, rng):
    cuts = [
        np.unique([0, length, *rng.integers(0, length + 1, rng.integers(4 if axis < 4 else 2))])
        for axis, length in enumerate(array.shape)
    ]
    return da.from_array(array.copy(), tuple(tuple(np.diff(each).tolist()) for each in cuts))


def assert_equal_when_computed(lazily, expected, exact):
    for result, array in zip(
        *[each if isinstance(each, tuple) else [each] for each in (lazily, expected)], strict=True
    ):
        assert (result.shape, result.dtype) == (array.shape, array.dtype)
        (assert_same if exact or array.dtype.kind in "iu" else assert_close)(result.compute(scheduler="sync"), array)


@pytest.mark.filterwarnings("ignore:invalid value")
@few
@given(
    cases(("", "", "global_")),
    st.sampled_from(["max", "max", "min", "avg", "avg", "sum", "lp", "weighted"]),
    st.sampled_from(["f4", "f4", "u2"]),
    st.booleans(),
)
def test_windows(case, kind, dtype, option):
    name, rng = f"{case.family}{kind}_pool", np.random.default_rng(case.seed)
    assume(name in lazy.__all__ and not (kind == "weighted" and case.validity))
    x = np.abs(case.random(dtype, specials=kind in ("max", "min")))
    case.prepare(x)
    options = case.geometry | case.options | {"layout": named(case.layout, x.ndim - 2)}
    options |= {"lp": {"p": 3, "mean": option}, "avg": {"dtype": dtype if option else None}}.get(kind, {})
    options |= {"return_indices": option} if kind in ("max", "min") else {}
    options |= {"keepdims": case.seed % 2} if case.family else {}
    x = to_layout(x, case.layout)
    options |= {"empty": 9} if kind == "avg" and option and case.validity == "mask" else {}
    options = {key: value for key, value in options.items() if kind != "weighted" or key != "empty"}
    lazy_options = options | ({"mask": chunked(options["mask"], rng)} if "mask" in options else {})
    assert_equal_when_computed(
        getattr(lazy, name)(chunked(x, rng), **lazy_options),
        getattr(pooling, name)(x, **options),
        kind in ("max", "min"),
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(
    array_cases(),
    st.sampled_from(["max", "min", "avg", "avg", "sum", "var", "std", "lp"]),
    st.sampled_from(["f4", "f8", "u2", "c8", "masked"]),
)
def test_plain_arrays(case, kind, dtype):
    name = f"{case.family}{kind}_pool"
    assume(name in lazy.__all__ and (dtype != "c8" or kind in ("avg", "sum")))
    x = (case.rng.random(case.shape) * 40).astype("f4" if dtype in ("c8", "masked") else dtype)
    case.prepare(x, kind in ("avg", "sum", "var", "std"))
    x = np.ma.masked_less(x, 9) if dtype == "masked" else x + np.complex64(2j) if dtype == "c8" else x
    options = case.keywords() | ({"bins": "area"} if name == "adaptive_avg_pool" and case.seed % 2 else {})
    options |= {"return_indices": True} if kind in ("max", "min") else {}
    lazily = {key: chunked(value, case.rng) if key in ("mask", "weights") else value for key, value in options.items()}
    results = [getattr(lazy, name)(chunked(x, case.rng), **lazily), getattr(pooling, name)(x, **options)]
    for result, expected in zip(*[each if isinstance(each, tuple) else [each] for each in results], strict=True):
        computed = result.compute(scheduler="sync")
        assert (result.shape, result.dtype, type(computed)) == (expected.shape, expected.dtype, type(expected))
        assert_same(np.ma.getmaskarray(computed), np.ma.getmaskarray(expected))
        np.testing.assert_allclose(
            np.ma.filled(computed, 0), np.ma.filled(expected, 0), 1e-5 * (kind not in ("max", "min"))
        )


@few
@given(
    st.integers(0, 2**32), st.sampled_from(LAYOUTS), st.sampled_from(["avg", "max"]), st.booleans(), st.integers(0, 2)
)
def test_roi_align(seed, layout, mode, aligned, ratio):
    rng = np.random.default_rng(seed)
    x, count = to_layout(rng.standard_normal((2, 9, 30, 41), np.float32), layout), rng.integers(6)
    rois = np.column_stack([rng.integers(-1, 2, count), rng.uniform(-20, 150, (count, 4)).round(seed % 2)])
    arguments, options = (rois, (2, 3), 0.3, ratio), {"mode": mode, "aligned": aligned, "layout": layout}
    assert_equal_when_computed(
        lazy.roi_align(chunked(x, rng), *arguments, **options), pooling.roi_align(x, *arguments, **options), True
    )


def test_nothing_is_read_early_and_a_box_reads_only_its_chunks():
    read = []

    def load(block, block_id=None):
        read.append(block_id)
        return block

    x = da.ones((2, 1, 40, 40), chunks=(1, 1, 10, 10)).map_blocks(load, meta=np.empty((0,) * 4))
    lazy.max_pool(x, 3)
    lazy.global_avg_pool(x)
    crops = lazy.roi_align(x, [[1, 11, 1, 19, 9], [0, 25, 31, 35, 39]], 2)
    assert read == []
    assert (crops.compute(scheduler="sync") == 1).all()
    assert sorted(read) == [(0, 0, 3, 2), (0, 0, 3, 3), (1, 0, 0, 1)]


def test_refusals():
    x = da.ones((1, 1, 8, 8), chunks=4)
    for error, message, call in [
        (TypeError, "pooling.dask", lambda: pooling.max_pool(x, 2)),
        (TypeError, "pooling.dask", lambda: pooling.roi_align(x, [[0, 0, 1, 1]], 2)),
        (TypeError, "stochastic_pool cannot be done lazily", lambda: lazy.stochastic_pool(x, 2)),
        (TypeError, "max_pool_backward cannot be done lazily", lambda: lazy.max_pool_backward(x, x, 1)),
        (TypeError, "out cannot be filled", lambda: lazy.max_pool(x, 1, out=np.ones(x.shape))),
        (TypeError, "masked array", lambda: lazy.roi_align(da.ma.masked_equal(x, 0), [[0, 0, 1, 1]], 2)),
        (TypeError, "mask=", lambda: lazy.weighted_pool(da.ma.masked_equal(x, 1), 2).compute()),
        (ValueError, "NHWC", lambda: lazy.avg_pool(da.ones((1, 32, 32, 3)), 2)),
        (ValueError, "unknown chunk sizes", lambda: lazy.max_pool(x[x[:, 0, 0, 0] > 0], 2)),
        (ValueError, "stride must be", lambda: lazy.max_pool(x, 2, 0)),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert inspect.signature(lazy.avg_pool) == inspect.signature(pooling.avg_pool)


def test_arguments_are_taken_at_the_call():
    x, size, boxes = da.arange(16.0, chunks=5), [2], [[0.0, 0, 2, 2]]
    pooled, crops = lazy.max_pool(x, size, layout="L"), lazy.roi_align(x.reshape(1, 1, 4, 4), boxes, 1)
    size[0], boxes[0][2] = 1, 4.0
    assert pooled.compute().tolist() == list(range(1, 16, 2))
    assert crops.compute().item() == 2.5


def test_holes_and_huge_values():
    for value in (np.float32(3e38), np.finfo(float).max):
        assert lazy.global_avg_pool(da.full(10, value, chunks=3), layout="L").compute() == value
    x = da.from_array(np.int16([-3, 3]), 1)
    assert lazy.global_avg_pool(x, layout="L", nodata=0, dtype="i2").compute() == 1
    for operator, arguments in [(lazy.global_avg_pool, ()), (lazy.avg_pool, (2,))]:
        assert np.isnan(operator(x, *arguments, layout="L", mask=[0, 0]).compute())
        with pytest.raises(ValueError, match="empty="):
            operator(x, *arguments, layout="L", mask=[0, 0], dtype="i2").compute()
        with pytest.raises(ValueError, match="additive"):
            operator(x, *arguments, layout="L", mask=[0, -np.inf]).compute()
    assert lazy.lp_pool(x, 2, 1, "same", 5, mean=True, layout="L").compute().tolist() == [0, 0]


def test_blocks_use_one_thread(monkeypatch):
    seen, forward = set(), pooling._window.extrema.forward
    pooled = lazy.max_pool(da.ones((1, 1, 8, 8), chunks=4), 2)
    monkeypatch.setattr(
        "pooling._window.extrema.forward", lambda *arguments: seen.add(pooling.get_num_threads()) or forward(*arguments)
    )
    pooling.set_num_threads(4)
    pooled.compute()
    assert seen == {1}


def test_on_a_cluster_of_two_processes():
    distributed = pytest.importorskip("distributed")
    rng = np.random.default_rng(0)
    x, rois = rng.standard_normal((2, 3, 90, 70), np.float32), [[0, 3, 4, 50, 60], [1, 30, 2, 69, 33]]
    mask = rng.random((2, 90, 70)) < 0.7
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster) as client:
        assert len(client.nthreads()) == 2
        source = da.from_array(x, (1, 2, 31, 17))
        assert_same(lazy.max_pool(source, 5, 2, 2, mask=mask).compute(), pooling.max_pool(x, 5, 2, 2, mask=mask))
        assert_close(lazy.global_avg_pool(source, mask=mask).compute(), pooling.global_avg_pool(x, mask=mask))
        assert_same(lazy.roi_align(source, rois, 7).compute(), pooling.roi_align(x, rois, 7))


def test_a_generalised_mean_with_a_tiny_p():
    assert lazy.global_lp_pool(da.ones(8, chunks=1), p=0.002, mean=True, layout="L").compute() == pytest.approx([1])


@pytest.mark.parametrize("shape", [(2, 3, 40), (2, 3, 12, 14, 16)])
def test_boxes_in_series_and_volumes(shape):
    rng, rank, reads = np.random.default_rng(0), len(shape) - 2, []
    x, low = rng.standard_normal(shape, np.float32), rng.uniform(-3, 12, (9, rank))
    rois = np.column_stack([rng.integers(-1, 2, 9), low, low + rng.uniform(0, 9, (9, rank))])
    scales, lazy = (0.7, 1, 0.9)[:rank], da.from_array(x, 5)
    np.testing.assert_array_equal(pooling.dask.roi_align(lazy, rois, 2, scales), pooling.roi_align(x, rois, 2, scales))
    watched = lazy.map_blocks(lambda block: reads.append(block.shape) or block, meta=x[:0])
    pooling.dask.roi_align(watched, [[0, *[1] * rank, *[3] * rank]], 2).compute(scheduler="sync")
    assert len(reads) == 1


def test_taps():
    x = np.random.default_rng(0).standard_normal((2, 3, 17, 19))
    for options in ({}, {"border": "wrap"}):
        lazy = pooling.dask.max_pool(da.from_array(x, 5), 3, 2, 1, return_taps=True, **options)
        for ours, expected in zip(lazy, pooling.max_pool(x, 3, 2, 1, return_taps=True, **options), strict=True):
            np.testing.assert_array_equal(ours.compute(), expected, strict=True)
