"""Taps: where each winner lies within its window, in a type much narrower than that of indices."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from pooling._core.arrays import Array, DType, Form, as_array
from pooling._window.frame import Frame
from pooling._window.geometry import Axis


class Taps(NamedTuple):
    """An argument that goes where indices do, but holds taps."""

    array: Array


def given_taps(taps: Any, indices: Any) -> Taps:
    """Mark the argument ``taps=``."""
    if indices is not None:
        raise ValueError("indices and taps both say where the winners lie; leave out one of them")
    return Taps(as_array("taps", taps))


def tap_type(axes: list[Axis]) -> DType:
    """Return the narrowest type that holds each tap, and a larger value for an empty window."""
    taps = prod([axis.kernel for axis in axes])
    if taps >= 2**32:
        raise ValueError(f"a window of {taps} cells has more taps than 32 bits can count; use indices instead")
    return np.min_scalar_type(taps)


def tap_operand(taps: Array, form: Form, frame: Frame, meaning: str) -> Array:
    """Return taps as the kernels read them. Under a border, which repeats cells, they become indices."""
    if taps.dtype.kind not in "iu" and taps.size:
        raise TypeError(f"taps has dtype {taps.dtype}; pass the integers that the forward call returned")
    form.check("taps", taps, meaning)
    count, empty = prod([axis.kernel for axis in frame.axes]), 256**form.dtype.itemsize - 1
    if taps.size and (taps.max() >= count or (taps.dtype.kind == "i" and taps.min() < 0)):
        wrong = (taps < 0) | ((taps >= count) & (taps != empty))
        if wrong.any():
            where = np.unravel_index(wrong.argmax(), taps.shape)
            raise ValueError(
                f"taps[{', '.join(map(str, where))}] is {taps[where]}, outside a window of {count} cells; "
                f"use 0 to {count - 1}, or {empty} for none"
            )
    taps = form.conform(taps)
    return _as_indices(taps, form, frame) if frame.borders and taps.size else taps


def _as_indices(taps: Array, form: Form, frame: Frame) -> Array:
    indices, rest, pitch = form.with_type(np.dtype(np.int64)).zeros(), taps.astype(np.int64), 1
    is_none = np.zeros(taps.shape, bool)
    for number, axis in sorted(zip(frame.layout.spatial, frame.given_axes, strict=True), reverse=True):
        rest, tap = np.divmod(rest, axis.kernel)
        starts = np.arange(axis.windows).reshape(-1, *[1] * (taps.ndim - 1 - number)) * axis.stride - axis.before
        positions = starts + tap * axis.dilation
        cells = axis.repeated_cells(range(axis.length)).take(positions, mode="clip")
        is_none |= (positions < 0) | (positions >= axis.length) | (cells < 0)
        indices += cells * pitch
        pitch *= axis.stored
    indices[is_none | (rest > 0)] = -1
    return indices
