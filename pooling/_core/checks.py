"""Checks of scalar arguments. Each error names the argument, its value and what would do."""

import math
from collections.abc import Collection, Sequence
from operator import index
from typing import Any, NoReturn, SupportsIndex

import numpy as np

from pooling._operands import are_frozen

LARGEST_SIZE = 2**31 - 1

type Sizes = SupportsIndex | Sequence[SupportsIndex]


def integer(name: str, value: Any, least: int, most: int = LARGEST_SIZE) -> int:
    """Return an int within [least, most]."""
    number = value if type(value) is int else frozen(name, value)
    if type(number) is not int:
        raise TypeError(f"{name} must be one integer, got {value!r}")
    if not least <= number <= most:
        raise ValueError(f"{name} must be from {least} to {most}, got {number}")
    return number


def frozen(name: str, value: Any, depth: int = 2) -> Any:
    """Return integers and sequences of them as ints and tuples, which can be cache keys."""
    if are_frozen(value):
        return value
    if depth and (isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) in (1, 2)) and len(value) <= 64:
        return tuple([item if type(item) is int else frozen(name, item, depth - 1) for item in value])
    if not isinstance(value, bool | np.bool_):
        try:
            return index(value)
        except TypeError:
            pass
    raise TypeError(f"{name} must be an integer or a short sequence of integers, got {value!r:.200}")


def per_axis(name: str, value: Any, rank: int) -> tuple[Any, ...]:
    """Return one item of a frozen value for each spatial axis."""
    if type(value) is not tuple:
        return (value,) * rank
    if len(value) != rank:
        raise ValueError(
            f"{name}={value} has {len(value)} entries, but the layout has {rank} spatial axes; "
            "give one value, or one for each spatial axis"
        )
    return value


def real(name: str, value: Any, *, finite: bool = True, positive: bool = False) -> float:
    """Return a real number as a float."""
    if type(value) is not float:
        if isinstance(value, str | bytes | bool | complex | np.complexfloating) or getattr(value, "ndim", 0) != 0:
            raise TypeError(f"{name} must be a real number, got {value!r}")
        try:
            value = float(value)
        except TypeError, OverflowError:
            raise TypeError(f"{name} must be a real number, got {value!r}") from None
    if (finite and not math.isfinite(value)) or (positive and value <= 0):
        raise ValueError(f"{name} must be a finite{' positive' * positive} number, got {value}")
    return value


def flag(name: str, value: Any) -> bool:
    """Return a truth value; strings and arrays are mistakes."""
    if isinstance(value, int | np.bool_ | np.integer) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{name} must be True or False, got {value!r}")


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """Return one of some names."""
    if isinstance(value, str) and value in options:
        return str(value)
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}")


_OUR_SPELLINGS = {
    "axis": "axes=",
    "block_size": "kernel_size=",
    "cval": "border=",
    "min_periods": "min_count=",
    "mode": "border=",
    "size": "kernel_size=",
    "window": "kernel_size=",
    "ceil_mode": "convention='ceil'",
    "data_format": "layout=",
    "exclusive": "count_include_pad=",
    "ksize": "kernel_size=",
    "norm_type": "p=",
    "return_mask": "return_indices=",
    "strides": "stride=",
}


def refuse_keywords(function: str, keywords: Collection[str]) -> NoReturn:
    """Refuse an unknown keyword, giving our spelling if it is another library's."""
    keyword = next(iter(keywords))
    advice = f"; use {_OUR_SPELLINGS[keyword]}" if keyword in _OUR_SPELLINGS else ""
    raise TypeError(f"{function}() got an unexpected keyword argument {keyword!r}{advice}")
