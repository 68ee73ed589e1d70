"""Rounding float32 to half floats, which the kernels do many times as fast as NumPy."""

import pooling._kernels as _kernels
from pooling._core.arrays import Array, Form

_UNPOOLED = (1, 1, 1, 1, 1, 0, 0)


def narrowed(array: Array, form: Form) -> Array:
    """Return a dense array in the type of a form that has its shape and order."""
    result = form.empty()
    if form.size:
        engine = _kernels.load("window", "float32").Engine
        engine(1, [_UNPOOLED] * 3, form.size, array.dtype, form.dtype, "sum").pool(array, result)
    return result
