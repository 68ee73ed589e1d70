"""Layouts, tolerances, recorded cases and guarded memory, shared by the tests."""

import ctypes
import json
import mmap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.float16), BFLOAT16]
INTEGERS = [np.dtype(name) for name in ("?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8")]
LAYOUTS = ("NCHW", "NHWC", "CHWN")
ROOT = Path(__file__).parent.parent
_TOLERANCES = {"float64": 1e-11, "float32": 1e-5, "float16": 1e-3, "bfloat16": 8e-3}
_mprotect = ctypes.CDLL(None).mprotect


def named(layout, rank):
    """Return one of LAYOUTS for another number of spatial axes."""
    return layout.replace("HW", "DHW"[-rank:])


def to_layout(array, layout):
    """Return an (N, C, ...) array as a dense array in one of LAYOUTS."""
    rank = array.ndim - 2
    return guarded(array.transpose([named("NCHW", rank).index(name) for name in named(layout, rank)]))


def from_layout(array, layout):
    rank = array.ndim - 2
    return array.transpose([named(layout, rank).index(name) for name in named("NCHW", rank)])


def guarded(array, at_end=None):
    """Return a copy that touches an unreadable page, so that a load past that end crashes."""
    array, page = np.asarray(array), mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for offset in (0, page + size):
        assert _mprotect(ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(page), 0) == 0
    at_end = array.size % 5 != 0 if at_end is None else at_end
    start = page + (size - array.nbytes) * at_end
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def assert_close(actual, expected, scale=None, slack=1):
    """Compare within the rounding of `actual`'s type, relative to `scale` or to the largest expected value."""
    tolerance = _TOLERANCES[actual.dtype.name] * (slack if actual.itemsize == 8 else 1)
    expected = np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    if scale is None:
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(
        actual.astype(np.float64), expected, tolerance, tolerance * scale + 1e-7 * (actual.itemsize == 2)
    )


def assert_same(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    wide = np.float32 if actual.dtype == BFLOAT16 else actual.dtype
    np.testing.assert_array_equal(actual.astype(wide), expected.astype(wide))


def golden(name, keep=lambda params: True):
    """Parametrize a test over recorded cases, as (params, arrays); spoilt arrays are left out."""
    folder = Path(__file__).parent / "golden"
    cases = []
    with np.load(folder / f"{name}.npz") as arrays:
        for case in json.loads((folder / f"{name}.json").read_text())["cases"]:
            sound = {
                key: arrays[f"{case['name']}/{key}"]
                for key in case["arrays"]
                if key not in case.get("suspect_arrays", ())
            }
            if keep(case["params"]):
                cases.append(pytest.param(case["params"], sound, id=case["name"]))
    return pytest.mark.parametrize(("params", "arrays"), cases)


def numeric_gradient(function, x, weights, step=1e-6):
    """Differentiate sum(function(x) * weights) by central differences."""
    result = np.zeros_like(x)
    for where in np.ndindex(x.shape):
        nudge = np.zeros_like(x)
        nudge[where] = step
        result[where] = ((function(x + nudge) - function(x - nudge)) * weights).sum() / (2 * step)
    return result
