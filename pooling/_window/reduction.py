"""What each window operator computes, in which type, and what type it returns."""

from typing import Any, NamedTuple

import numpy as np

from pooling._core.arrays import FLOAT32, FLOAT64, INT64, DType, float_type
from pooling._core.checks import flag, integer, real

# What the kernels do about sums that leave their range; rescue.py explains it.
FIRST_PASS, RESCALED, EVERY_WINDOW = "few windows", "rescaled", "every window"


class Reduction(NamedTuple):
    """An operator and its options. It is a cache key."""

    name: str  # "max", "min", "sum", "lp", "weighted" or "stochastic"
    locates: bool = False
    averages: bool = False
    count_include_pad: bool | None = None
    divisor: int = 0
    dtype: DType | None = None
    p: float = 1.0
    care: str = FIRST_PASS


SELECTING = ("max", "min", "stochastic")  # their result is one of the window's cells
MAX, ARGMAX = Reduction("max"), Reduction("max", locates=True)
MIN, ARGMIN = Reduction("min"), Reduction("min", locates=True)
STOCHASTIC, ARG_STOCHASTIC = Reduction("stochastic"), Reduction("stochastic", locates=True)
SUM, AVG, WEIGHTED = Reduction("sum"), Reduction("sum", averages=True), Reduction("weighted")


def selection(plain: Reduction, return_indices: Any) -> Reduction:
    """Describe an operator that picks a cell."""
    if return_indices is False or not flag("return_indices", return_indices):
        return plain
    return ARGMAX if plain is MAX else ARGMIN if plain is MIN else ARG_STOCHASTIC


def total(dtype: Any) -> Reduction:
    """Describe a sum."""
    return SUM if dtype is None else Reduction("sum", dtype=_requested(dtype))


def average(count_include_pad: Any = None, divisor_override: Any = None, dtype: Any = None) -> Reduction:
    """Describe an average."""
    if count_include_pad is divisor_override is dtype is None:
        return AVG
    return Reduction(
        "sum",
        False,
        True,
        None if count_include_pad is None else flag("count_include_pad", count_include_pad),
        0 if divisor_override is None else integer("divisor_override", divisor_override, 1),
        None if dtype is None else _requested(dtype),
    )


def norm(p: Any, mean: Any) -> Reduction:
    """Describe an Lp norm or a generalised mean."""
    return Reduction("lp", False, flag("mean", mean), None, 0, None, real("p", p, positive=True))


def negative_value(reduction: Reduction) -> ValueError:
    """Return the error of an operator that takes no negative cell."""
    return ValueError(
        f"x has a negative value in a window, but {reduction.name}_pool weighs cells by their values; "
        "pass non-negative activations, such as np.maximum(x, 0)"
    )


def empty_integer_mean(dtype: DType | None) -> ValueError:
    """Return the error for a mean of no cells in a type without NaN."""
    return ValueError(
        f"a window has no valid cell under mask, and dtype={dtype} has no NaN to say so; "
        "pass empty= with the value that such a window should give"
    )


def _requested(dtype: Any) -> DType:
    try:
        return np.dtype(dtype)
    except TypeError, ValueError:
        raise TypeError(f"dtype must be a NumPy type such as np.float32, got {dtype!r}") from None


def result_type(reduction: Reduction, source: DType) -> DType:
    """Return the type of the result for elements of type `source`."""
    if reduction.name in ("max", "min"):
        return source
    default = float_type(source)
    if reduction.name == "sum" and not reduction.averages and source.kind in "biu":
        default = np.dtype(np.uint64) if source.kind == "u" else INT64
    asked = reduction.dtype
    if asked is None:
        return default
    if asked in (default, FLOAT32, FLOAT64) or (asked == source and reduction.averages and source.kind != "b"):
        return asked
    raise TypeError(
        f"dtype={asked} is not offered for x of dtype {source}; use float32, float64 or, for an average, x's own type"
    )


def lane_type(
    reduction: Reduction, source: DType, target: DType, cells: int, precise: bool, divisor: int, masked: bool
) -> str:
    """Return the narrowest type in which the result is exact, or as exact as promised.

    `cells` bounds a window, `precise` rules float32 out, and `divisor` is that of every window, or 0.
    """
    if reduction.name in ("max", "min") and source.kind in "biu":
        if source.itemsize == 8:
            return "int64"
        if source.kind != "i" and source.itemsize <= 2 and not reduction.locates:
            return "uint8" if source.itemsize == 1 else "uint16"
        return "float64" if precise or source.itemsize == 4 else "float32"
    if reduction.name in ("max", "min") and source.itemsize == 2 and not (reduction.locates or masked):
        return "uint16"  # half floats, as ordered keys
    if reduction.name == "sum" and source.kind in "biu":
        largest_sum = max(cells, reduction.divisor) << 8 * source.itemsize
        if target.kind not in "iu":
            return "float32" if target == FLOAT32 and source.itemsize < 4 and not precise else "float64"
        if source.kind != "i" and largest_sum <= 2**15 and divisor.bit_count() == 1:
            return "uint16"
        # One spare bit keeps a rounded quotient on the right side of a tie.
        return "float32" if largest_sum <= 2**23 else "float64" if largest_sum <= 2**52 else "int64"
    return "float64" if precise or FLOAT64 in (float_type(source), target) else "float32"
