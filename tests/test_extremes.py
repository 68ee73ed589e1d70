"""No argument crashes, hangs or leaks: each wrong or extreme one gives the right result or a clear error."""

import gc
import inspect
import os
import re
import resource
import sys
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from operators import OPTIONS, backward, first, forward, sample_input
from support import BFLOAT16, LAYOUTS, assert_close, from_layout, guarded, to_layout

import pooling
from pooling import _windows
from pooling._window import plan as _plan

SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")  # AddressSanitizer then caps allocations itself
CAN_CAP = sys.platform == "linux" and not SANITIZED


@contextmanager
def memory_cap(extra_bytes):
    limits = resource.getrlimit(resource.RLIMIT_AS)
    if CAN_CAP:
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + extra_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


NUMBERS = [
    0,
    -1,
    1,
    2,
    3,
    257,
    2**31 - 1,
    2**31,
    2**63,
    -(2**63),
    10**400,
    0.5,
    -0.0,
    1e-300,
    1e300,
    np.nan,
    np.inf,
    -np.inf,
]
WILD = [
    *NUMBERS,
    *[(number, 1) for number in NUMBERS],
    None,
    True,
    1j,
    "",
    "same",
    "full",
    "NHWC",
    "c01b",
    "...L",
    "max",
    b"2",
    (),
    [],
    {},
    [[]],
    (1, 2, 3),
    ((1, 2**31 - 1), (0, 1)),
    [None, 2],
    [[[1]]],
    object(),
    np.float32,
    np.uint8(2),
]


def wild_arrays(array):
    array = np.asarray(array)
    yield from (array[None], array[..., :0], array[..., :1], array.T, array.ravel(), array.shape, array.astype(complex))
    for value in (np.nan, np.inf, -1e300, 1e38, 1e9, -1, -2, 2.0**63):
        yield np.full(array.shape, value)
        yield np.where(np.arange(array.size).reshape(array.shape) % 5 >= 3, np.float64(value), array)
    for value in (-(2**63), 2**63 - 1, -2, -1, 0, 10**6):
        yield np.full(array.shape, value)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("name", [each for name in OPTIONS for each in (name, f"{name}_backward")])
@settings(max_examples=settings().max_examples * 2 // 3)
@given(st.data())
def test_wild_arguments(name, data):
    operator, x = name.removesuffix("_backward"), sample_input()
    y = first(forward(operator, x))
    parameters = [
        key
        for key in inspect.signature(getattr(pooling, name)).parameters
        if key not in ("z", "y", "features", "refused")
    ]
    given = {"x": x, "grad": y, "mask": x, "out": y, "indices": np.zeros(y.shape, int)} | OPTIONS[operator]
    options = {}
    for key in data.draw(
        st.sets(st.sampled_from(sorted({"x", *parameters} - {"grad_p", "grad_h"})), min_size=1, max_size=2)
    ):
        arrays = list(wild_arrays(given[key])) if isinstance(given.get(key), np.ndarray) else []
        options[key] = data.draw(st.sampled_from(WILD + arrays * 3))
    source, grad = options.pop("x", x), options.pop("grad", y)
    with memory_cap(2**30), np.errstate(all="ignore"):
        try:
            result = (
                backward(operator, grad, source, **options)
                if name != operator
                else forward(operator, source, **options)
            )
        except (ValueError, TypeError) as error:
            names = {*parameters, "x", "y", "z", "features", "layout", "limit", "indices"}
            assert names & set(re.findall(r"\w+", str(error))), error
        except MemoryError:
            assert options
        else:
            assert isinstance(first(result), np.ndarray)


HUGE = st.sampled_from([1, 1, 2, 3, 7, 1000, 65537, 2**30, 2**30 + 3, 2**31 - 1])


@st.composite
def huge_axes(draw):
    """Return an axis's arguments and, for each window, how often it reads each cell."""
    length, kernel, stride, dilation = draw(st.integers(1, 19)), draw(HUGE), draw(HUGE), draw(st.just(1) | HUGE)
    extent = (kernel - 1) * dilation + 1
    before = min(draw(st.sampled_from([0, extent // 2, extent - 1, extent + stride])), 2**31 - 1)
    after = max(0, extent + stride * draw(st.integers(0, 3)) - before - draw(st.integers(0, length)))
    count = (length + before + after - extent) // stride + 1
    assume(after < 2**31 and 1 <= count <= 40)
    taps = np.array([[cell + before - window * stride for cell in range(length)] for window in range(count)])
    return (kernel, stride, (before, after), dilation), (taps >= 0) & (taps < extent) & (taps % dilation == 0)


@pytest.mark.usefixtures("isa")
@given(huge_axes(), huge_axes(), st.sampled_from(LAYOUTS), st.sampled_from([1, 3, 9]))
def test_huge_windows_on_small_arrays(down, across, layout, channels):
    geometry, reads = (
        list(zip(down[0], across[0], strict=True)),
        down[1][:, None, :, None] & across[1][None, :, None, :],
    )
    x = np.random.default_rng(0).standard_normal((2, channels, *reads.shape[2:]))
    source, sums = to_layout(x, layout), np.einsum("ijhw,nchw->ncij", reads, x)
    counts = np.maximum(reads.sum((2, 3)), 1)
    with memory_cap(2**28):
        results = [
            pooling.max_pool(source, *geometry, layout=layout),
            pooling.avg_pool(source, *geometry, layout=layout, count_include_pad=False),
            pooling.lp_pool(source, *geometry, layout=layout, p=1),
            pooling.sum_pool_backward(to_layout(sums, layout), source, *geometry, layout=layout),
        ]
    expected = [
        np.where(reads, x[:, :, None, None], -np.inf).max((4, 5)),
        sums / counts,
        np.einsum("ijhw,nchw->ncij", reads, np.abs(x)),
        np.einsum("ijhw,ncij->nchw", reads, sums),
    ]
    for actual, wanted in zip(results, expected, strict=True):
        assert_close(from_layout(actual, layout), wanted, 100)


WILD_COORDINATES = st.sampled_from([0, 3.5, -3, 1e4, 1e9, -1e9, 5e8 + 64, 3e38, -3e38, 1e300, -1e300])


@pytest.mark.usefixtures("isa")
@given(
    st.lists(WILD_COORDINATES, min_size=4, max_size=4),
    st.sampled_from([1e-9, 0.25, 1e9]),
    st.sampled_from(["f2", "f4", "f8"]),
)
def test_wild_boxes_cost_no_more_than_the_map(box, scale, dtype):
    x, rois = guarded(np.ones((1, 12, 9, 11), dtype), True), np.array([box, box[::-1]])
    calls = [
        ("roi_pool", (rois, 2, scale), {}),
        *[
            ("roi_align", (rois, 2, scale, ratio), {"mode": mode})
            for ratio in (0, 40)
            for mode in ("avg", "max", "onnx_max")
        ],
        ("ps_roi_align", (rois, 2, scale), {}),
        *[("ps_roi_pool", (rois, 2, scale), {"convention": each}) for each in ("rfcn", "torchvision")],
        ("deformable_ps_roi_pool", (rois, rois.reshape(2, 2, 2, 1), 2, scale), {}),
        *[
            ("crop_and_resize", (rois, [0, 0], 3), {"method": each, "layout": "NCHW"})
            for each in ("bilinear", "nearest", "bilinear_v2")
        ],
    ]
    for name, arguments, options in calls:
        with memory_cap(2**28), np.errstate(over="ignore"):
            y = getattr(pooling, name)(x, *arguments, **options)
            gradient = first(getattr(pooling, f"{name}_backward")(np.ones_like(y), x, *arguments, **options))
        assert y.min() >= 0
        assert y.max() <= 1.001
        assert gradient.sum(dtype=float) == pytest.approx(y.sum(dtype=float), 1e-2, 1e-3)


def test_a_box_a_billion_cells_wide():
    x = np.ones((1, 1, 10, 10))
    assert pooling.roi_align(x, [[-5e8, 0, 5e8, 10]], 1).item() == pytest.approx(12e-9)  # samples at -1, 0, ..., 10
    assert pooling.roi_pool(x, [[-5e8, -5e8, 5e8, 5e8]], 1).item() == 1


@pytest.mark.skipif(not CAN_CAP, reason="needs a cap on the address space")
def test_scratch_that_cannot_be_had_is_a_memory_error():
    x = np.broadcast_to(np.float16(1), (1, 8, 6000, 6000))
    pooling.roi_align(x, [[0, 0, 9, 9]], 1)
    with memory_cap(2**26), pytest.raises(MemoryError, match="scratch"):
        pooling.roi_align(x, [[0, 0, 6000, 6000]], 1)


@pytest.mark.skipif(not CAN_CAP, reason="needs a cap on the address space")
@pytest.mark.parametrize("backward", [pooling.roi_align_backward, pooling.roi_pool_backward])
def test_a_failed_call_leaves_out_as_it_was(backward):
    out = np.ones((1, 8, 3000, 3000), np.float16)
    x, grad = np.broadcast_to(np.float16(1), out.shape), np.ones((1, 8, 1, 1), np.float16)
    backward(grad, x[..., :9, :9], [[0, 0, 9, 9]], 1)
    with memory_cap(2**26), pytest.raises(MemoryError, match="scratch"):
        backward(grad, x, [[0, 0, 3000, 3000]], 1, out=out)
    assert out.view(np.uint16).all()


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", BFLOAT16])
def test_a_few_samples_convert_only_their_cells(isa, dtype):
    x = np.random.default_rng(0).integers(0, 100, (1, 600, 800, 4)).astype(dtype)
    wide = x.astype(np.float64 if x.itemsize > 2 else np.float32)
    for call in [
        lambda x: pooling.crop_and_resize(x, [[0, 0, 1, 1]], [0], 30),
        lambda x: pooling.roi_align(x, [[0, 0, 799, 599]], 7, 1, 2, layout="NHWC"),
        lambda x: pooling.roi_align(x, [[0, 0, 799, 599]], 7, 1, 2, mode="max", layout="NHWC"),
        lambda x: pooling.deformable_ps_roi_pool(x, [[0, 0, 799, 599]], np.ones((1, 2, 1, 1)), 7, layout="NHWC"),
    ]:
        expected = call(wide)
        call(x)
        tracemalloc.start()
        y = call(x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**20
        assert_close(y, expected)


@pytest.mark.parametrize("mode", ["max", "onnx_max"])
def test_a_maximum_of_many_samples_costs_no_more_than_the_map(mode):
    """Visiting each of these samples would take an hour."""
    x = np.arange(32.0 * 32).reshape(1, 1, 32, 32)
    y = pooling.roi_align(x, [[0, 0, 32, 32]] * 1000, 100, 1, 256, mode=mode)
    assert y[-1, 0, -1, -1] == x.max()


def test_a_million_calls_leak_nothing():
    x, calls = np.ones(3000, np.float32), 20_000 if SANITIZED else 1_000_000

    def churn(count):
        for number in range(count):
            pooling.max_pool(x[: 9 + number // 16 % 2900], 2, layout="L")
            if number % 500 == 0:
                for name in ("avg_pool", "roi_align", "max_unpool", "probabilistic_max_pool"):
                    backward(name, first(forward(name, sample_input())), sample_input())
        assert _plan.forward_plan.cache_info().currsize <= _plan.CACHED_PLANS
        _plan.forward_plan.cache_clear()
        _windows.forget_recent_plans()
        gc.collect()

    churn(calls // 10)
    blocks, peak = sys.getallocatedblocks(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    churn(calls)
    assert sys.getallocatedblocks() - blocks < 1000
    assert SANITIZED or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak < 8000
    tracemalloc.start()
    churn(2000)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 2**15
