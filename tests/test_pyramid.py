"""Each level of a pyramid equals pooling the input itself."""

import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, assert_close, assert_same

import pooling
from pooling._window import pyramid as in_memory

REDUCTIONS = ["avg", "avg", "sum", "max", "min", "mode", "median"]
READS = []


class Store:
    shape, dtype, ndim = (100, 100), np.dtype("u1"), 2

    def __getitem__(self, where):
        block = np.ones(self.shape, self.dtype)[where]
        READS.append(block.size)
        return block


@st.composite
def pyramids(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rank, reduction = int(rng.integers(1, 4)), str(rng.choice(REDUCTIONS))
    shape = rng.integers(1, [3000, 120, 30][rank - 1], rank).tolist()
    x = (rng.random([2] * int(rng.integers(2)) + shape) * 9).astype(
        rng.choice(["u1", "i2", "u4", "i8", "f2", "f4", "f8", "?"])
    )
    factors = rng.integers(1, 5, (rng.integers(1, 7), rank))
    options = {"axes": tuple(range(-rank, 0))}
    if rng.random() < 0.3:
        options |= {"mask": rng.random(shape) < rng.choice([0.01, 0.8]), "empty": 1}
    if rng.random() < 0.3:
        options["nodata"] = 0 if x.dtype == bool else int(rng.choice([0, 4]))
    if rng.random() < 0.3:
        options |= {"min_count": int(rng.choice([2, 70])), "empty": 1}
    keeps = {"dtype": x.dtype} if reduction in ("avg", "median") and x.dtype != bool else {}
    function = getattr(pooling, f"{reduction}_pool")
    expected = [function(x, size.tolist(), convention="ceil", **options, **keeps) for size in factors.cumprod(0)]
    return np.asarray(x, order=rng.choice(["C", "F"])), factors.tolist(), options | {"reduction": reduction}, expected


def assert_levels(levels, expected):
    for actual, wanted in zip(levels, expected, strict=True):
        assert actual.dtype == wanted.dtype
        (assert_close if wanted.dtype.kind == "f" else assert_same)(actual, wanted)


@given(case=pyramids())
def test_levels_equal_pooling_the_input(case):
    x, factors, options, expected = case
    assert_levels(pooling.pyramid(x, factors, **options), expected)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(in_memory, "_SLAB_BYTES", 500)
        assert_levels(pooling.pyramid(x, factors, **options), expected)


@given(case=pyramids())
def test_lazy_levels(case):
    da, lazy = pytest.importorskip("dask.array"), pytest.importorskip("pooling.dask")
    x, factors, options, expected = case
    levels = lazy.pyramid(da.from_array(x, [size // 2 + 1 for size in x.shape]), factors, **options)
    assert_levels(da.compute(*levels, scheduler="sync"), expected)


def test_known_levels():
    assert pooling.pyramid(np.uint8([0, 1, 1, 1]), 2)[1] == 1
    assert pooling.pyramid(np.uint8([0, 0, 90]), 2)[1] == 30
    assert pooling.pyramid(np.uint8([10, 0, 40, 70]), 2, nodata=0)[1] == 40
    assert pooling.pyramid([1, 1, 2, 1, 1, 2, 2, 2, 2], 2, 3, reduction="mode")[1] == 2
    assert [level.shape for level in pooling.pyramid(np.ones((4, 6, 3)), 2, (2, 2, 1))] == [(2, 3, 3), (1, 2, 3)]
    assert pooling.pyramid(np.ones((4, 6, 3, 5)), 2, (2, 2, 1, 1))[1].shape == (1, 2, 3, 5)
    assert pooling.pyramid(np.ones(5), 64)[-1] == 1
    assert pooling.pyramid(np.ma.masked_equal([0, 0, 3, 0], 0), 1)[0].tolist() == [None, 3]


def test_float_sums_of_huge_integers_do_not_wrap():
    assert pooling.pyramid(np.full(256, 2**62), [64, 4], reduction="sum", dtype=np.float64)[1] == 2.0**70


def test_an_additive_mask_is_refused_lazily():
    pytest.importorskip("dask.array")
    lazy = pytest.importorskip("pooling.dask")
    with pytest.raises(ValueError, match="mask == 0"):
        lazy.pyramid(np.ones(256), [64, 4], mask=np.full(256, -1))[1].compute()


def test_a_reader_opens_the_example(tmp_path, monkeypatch):
    reader = pytest.importorskip("ngff_zarr")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "docs" / "examples" / "zarr_pyramid.py")
    images = reader.from_ngff_zarr("volume.ome.zarr").images
    assert (images[2].scale, images[2].translation) == ({"z": 2, "y": 2, "x": 2}, {"z": 0, "y": 0.75, "x": 0.75})
    blocks = np.asarray(images[0].data).reshape(64, 16, 16, 16, 16)
    assert_same(np.asarray(images[4].data), blocks.mean((2, 4)).round().astype(np.uint16))


@pytest.mark.parametrize("reduction", ["avg", "mode"])
def test_each_chunk_is_read_once(reduction):
    da, lazy = pytest.importorskip("dask.array"), pytest.importorskip("pooling.dask")
    READS.clear()
    levels = lazy.pyramid(da.from_array(Store(), 25), 5, reduction=reduction)
    assert [level.chunksize[0] for level in levels] == [25, 25, 13, 7, 4]
    assert all(level.all() for level in da.compute(*levels))
    assert sum(READS) == 100 * 100


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", ">i2"])
@pytest.mark.parametrize(
    ("shape", "factors"),
    [
        ((1100, 2051), [2] * 12),
        ((33, 70, 64), [(1, 2, 2), (1, 2, 2), 2, 2]),
        ((90, 75), [3, (5, 1), 1, (1, 5), 7]),
        ((200, 128), [(100, 2), (2, 2)]),
    ],
)
def test_averages_of_small_integers_are_rounded_once(dtype, shape, factors):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    x = np.where(rng.random(shape) < 0.9, limits.max, rng.integers(limits.min, limits.max, shape)).astype(dtype)
    for cells in (x, np.asfortranarray(x)):
        window = np.ones(x.ndim, int)
        for factor, level in zip(factors, pooling.pyramid(cells, factors), strict=True):
            window, sums, counts = window * factor, x.astype(float), np.ones(x.shape)
            for axis, size in enumerate(window):
                sums, counts = (np.add.reduceat(each, range(0, shape[axis], size), axis) for each in (sums, counts))
            assert_same(level, np.rint(sums / counts).astype(x.dtype.newbyteorder("=")))
