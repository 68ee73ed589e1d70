"""Masks that lie in another order than their array, which kernels could only read one byte at a time."""

from math import prod
from typing import Any

import numpy as np

import pooling._kernels as _kernels
from pooling._core.arrays import Array
from pooling._core.explain import note_copy

_FEWEST_CELLS = 2**14
_LARGEST_COPY = 2**19  # A copy of so many bytes counts as scratch.
_SIDE = 32  # The widest vector of bytes transposes squares of this side.


def in_c_order(mask: Array) -> Array:
    """Return a copy in C order of a transposed mask of bytes where that pays, and any other mask as it is."""
    if mask.size < _FEWEST_CELLS or mask.itemsize != 1 or mask.strides[-1] == 1:
        return mask
    distinct = mask[tuple([slice(None if stride else 1) for stride in mask.strides])]
    ends = [axis for axis in range(1, mask.ndim) if prod(distinct.shape[axis:]) >= _SIDE]
    if not ends or distinct.size > _LARGEST_COPY:
        return mask
    outer, run = sorted(range(ends[-1]), key=lambda axis: -mask.strides[axis]), 1
    for axis in reversed(outer):
        if distinct.shape[axis] > 1 and mask.strides[axis] != run:
            break
        run *= distinct.shape[axis]
    if run < _SIDE:
        return mask
    first_column: Any = (..., *[0] * (mask.ndim - len(outer)))
    rows = distinct[first_column].transpose(outer)
    copy = np.empty(distinct.shape, mask.dtype)
    _kernels.load("window", "uint8").reorder(rows, distinct[(0,) * len(outer)], copy[first_column].transpose(outer))
    note_copy("a mask in another memory order than x", copy)
    return np.broadcast_to(copy, mask.shape)
