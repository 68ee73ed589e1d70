"""An array as users hold it gives the result of a clean one, for every operator and operand."""

import tracemalloc

import numpy as np
import pytest
from operators import LOCATING, MASKABLE, OPTIONS, SHAPE, backward, first, forward, sample_input
from support import BFLOAT16, INTEGERS, assert_close, assert_same, guarded

import pooling

pytestmark = pytest.mark.usefixtures("isa")


def in_order(*order):
    def reorder(array):
        axes = [axis for axis in order if axis < array.ndim]
        return guarded(array.transpose(axes), True).transpose(np.argsort(axes))

    return reorder


def unaligned(array):
    view = guarded(np.zeros(array.nbytes + 1, np.uint8), False)[1:].view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


WRITEABLE_VIEWS = {
    "fortran": in_order(3, 2, 1, 0),
    "channels last": in_order(0, 2, 3, 1),
    "batch last": in_order(1, 2, 3, 0),
    "planes last": in_order(2, 3, 0, 1),
    "spatial axes apart": in_order(0, 2, 1, 3),
    "strided": lambda array: guarded(np.repeat(array, 2, -1), True)[..., ::2],
    "reversed": lambda array: np.flip(guarded(np.flip(array), False)),
    "unaligned": unaligned,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "at the start of a page": lambda array: guarded(array, False),
}
VIEWS = WRITEABLE_VIEWS | {"read-only": lambda array: np.broadcast_to(guarded(array, True), array.shape)}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", OPTIONS)
def test_inputs(name, view):
    x, hold = sample_input(), VIEWS[view]
    y = first(forward(name, x))
    held = {key: hold(value) for key, value in OPTIONS[name].items() if isinstance(value, np.ndarray)}
    assert_close(first(forward(name, hold(x), **held)), y)
    expected = first(backward(name, y, x))
    for grad, source in [(hold(y), x), (y, hold(x)), (hold(y), hold(x))]:
        assert_close(first(backward(name, grad, source, **held)), expected)
    if name in LOCATING:
        indices = forward(name, x.round(), return_indices=True)[1]
        assert_same(forward(name, hold(x.round()), return_indices=True)[1], indices)
        assert_same(
            backward(name, hold(y), SHAPE if name != "stochastic_pool" else x, indices=hold(indices)),
            backward(name, y, x, indices=indices),
        )


@pytest.mark.parametrize("view", WRITEABLE_VIEWS)
@pytest.mark.parametrize("name", OPTIONS)
def test_out(name, view):
    x = sample_input()
    y = first(forward(name, x))
    if "probabilistic" not in name:
        out = VIEWS[view](np.full_like(y, 7))
        assert forward(name, x, out=out) is out
        np.testing.assert_array_equal(out, y)
    out = VIEWS[view](np.full_like(x, 7))
    assert first(backward(name, y, x, out=out)) is out
    np.testing.assert_array_equal(out, first(backward(name, y, x)))


@pytest.mark.parametrize("name", [name for name in OPTIONS if name not in ("probabilistic_max_pool", "max_unpool")])
def test_out_may_overlap_the_input(name):
    x, clobbered = sample_input(), sample_input()
    y = forward(name, x)
    assert_same(forward(name, clobbered, out=clobbered.reshape(-1)[: y.size].reshape(y.shape)), y)
    clobbered = sample_input()
    assert_same(first(backward(name, y, clobbered, out=clobbered)), first(backward(name, y, x)))


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", MASKABLE)
def test_masks(name, view):
    x, mask = sample_input(), np.random.default_rng(2).random((2, 10, 14)) < 0.6
    y = forward(name, x, mask=mask)
    held = VIEWS[view](np.where(mask, 1, -0.0).astype(np.float32))
    poisoned = np.where(mask[:, None], x, np.nan)
    for source in (poisoned, VIEWS[view](poisoned)):
        assert_close(forward(name, source, mask=held), y)
        assert_close(backward(name, np.ones_like(y), source, mask=held), backward(name, np.ones_like(y), x, mask=mask))


@pytest.mark.parametrize("name", OPTIONS)
def test_lists_broadcasts_and_files(name, tmp_path):
    x = np.broadcast_to(sample_input(np.float64)[:1, :, :1], SHAPE)
    np.save(tmp_path / "x.npy", x)
    expected = first(forward(name, x.copy()))
    for held in (x, x.tolist(), np.load(tmp_path / "x.npy", mmap_mode="r"), np.ma.array(x)):
        assert_same(first(forward(name, held)), expected)


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16, *INTEGERS], ids=str)
@pytest.mark.parametrize("name", OPTIONS)
def test_every_type(name, dtype):
    x = sample_input(dtype)
    y, expected = first(forward(name, x)), first(forward(name, x.astype(np.float64)))
    keeps_type = dtype.kind not in "biu" or name in (
        "max_pool",
        "min_pool",
        "adaptive_max_pool",
        "fractional_max_pool",
        "global_max_pool",
        "global_min_pool",
        "mode_pool",
        "global_mode_pool",
        "max_unpool",
    )
    wanted = (
        dtype
        if keeps_type
        else x.sum().dtype
        if name in ("sum_pool", "global_sum_pool")
        else np.float32
        if dtype.itemsize < 4
        else np.float64
    )
    assert y.dtype == wanted
    assert_close(y.astype(np.float32) if y.dtype.kind in "biu" or y.itemsize == 8 else y, expected)
    grad = np.ones(y.shape, np.float32 if dtype.kind in "biu" else dtype)
    gradient = first(backward(name, grad, x))
    assert gradient.dtype == grad.dtype
    assert_close(gradient, first(backward(name, grad.astype(np.float64), x.astype(np.float64))))


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("axis", [0, 1])
def test_empty_batch_or_channels(name, axis):
    x = sample_input().take([], axis)
    options = {key: value.take([], axis) for key, value in OPTIONS[name].items() if key == "indices"}
    if axis == 0:
        options |= {key: value[:0] for key, value in OPTIONS[name].items() if isinstance(value, np.ndarray)}
    y = first(forward(name, x, **options))
    assert y.shape[axis] == 0
    if "probabilistic" not in name:
        assert first(backward(name, y, x, **options)).shape == x.shape


def extra_bytes(call):
    """Take the lesser of two warm calls, since the tracer also sees what other threads allocate."""
    call()
    extras = []
    for _ in range(2):
        tracemalloc.start()
        size = call().nbytes
        extras.append(tracemalloc.get_traced_memory()[1] - size)
        tracemalloc.stop()
    return min(extras)


@pytest.mark.parametrize("order", ["C", "F", "channels last"])
@pytest.mark.parametrize("dtype", ["f4", "f2", "u2", "i4"])
@pytest.mark.bulky
def test_dense_input_is_never_copied(order, dtype):
    pooling.set_num_threads(1)
    x = np.ones((2, 9, 500, 600), dtype, order="F" if order == "F" else "C")
    x, mask = VIEWS[order](x) if order in VIEWS else x, np.ones((2, 500, 600), bool)
    grad = pooling.avg_pool(x, 3, 1, 1)
    calls = [
        lambda: pooling.max_pool(x, 3, 2, 1),
        lambda: pooling.max_pool(x, 101, 1, 50, nodata=0),
        lambda: pooling.avg_pool(x, 3, 1, 1, mask=mask),
        lambda: pooling.avg_pool(x, 31, 1, "same"),
        lambda: pooling.lp_pool(x, 15, 1, p=1.5, mean=True, mask=mask),
        lambda: pooling.global_avg_pool(x, mask=mask),
        lambda: pooling.adaptive_avg_pool(x, 7),
        lambda: pooling.weighted_pool(x, 3, 2),
        lambda: pooling.avg_pool_backward(grad, x, 3, 1, 1),
        lambda: pooling.sum_pool_backward(grad, x, 3, 1, 1, mask=mask),
        lambda: pooling.avg_pool_backward(grad, x, 3, 1, 1, mask=mask),
        lambda: pooling.avg_pool_backward(grad, x, 3, 1, 1, nodata=0),
        lambda: pooling.lp_pool_backward(grad, x, 3, 1, 1),
    ]
    if order != "F":  # in Fortran order the spatial axes are reversed, and the first of tied cells must win
        calls.append(lambda: pooling.max_pool_backward(grad, x, 3, 1, 1, mask=mask))
    assert [number for number, call in enumerate(calls) if extra_bytes(call) > 2**20] == []


@pytest.mark.parametrize(("shape", "size", "stride"), [((1000, 1000), 25, 2), ((350, 350, 8), 96, 1)])
def test_large_staged_windows_keep_within_their_scratch(shape, size, stride):
    pooling.set_num_threads(1)
    x = np.ones(shape, np.float32)
    assert extra_bytes(lambda: pooling.lp_pool(x, size, stride, size // 2, axes=(0, 1))) < 2**20


def test_an_object_with_only_dlpack():
    class Exported:
        __dlpack__ = staticmethod(np.float32([1, 4, 2, 3]).__dlpack__)

    assert pooling.max_pool(Exported(), 2, layout="L").tolist() == [4, 3]


def test_a_data_array_in_memory():
    xarray = pytest.importorskip("xarray")
    x, mask = xarray.DataArray([1, 4, 2, 3]), xarray.DataArray([1, 0, 1, 1])
    assert pooling.max_pool(x, 2, layout="L", mask=mask).tolist() == [1, 3]
