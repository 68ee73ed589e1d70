"""Keywords as a custom operator can carry them.

A compiler may make any number symbolic, so numbers travel in lists. The rest is the text of a dictionary in which
`0` stands for the next integer and `0.0` for the next float.
"""

from ast import literal_eval
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

type Options = dict[str, Any]


def _spell(name: str, value: Any, integers: list[int], reals: list[float]) -> str:
    if value is None or isinstance(value, (bool, str)):
        return repr(value)
    if isinstance(value, (tuple, list)):
        return "(" + "".join([_spell(name, item, integers, reals) + "," for item in value]) + ")"
    if isinstance(value, (int, torch.SymInt)):
        integers.append(value)  # type: ignore[arg-type]
        return "0"
    if isinstance(value, (float, torch.SymFloat)):
        reals.append(float(value))
        return "0.0"
    if isinstance(value, (np.generic, np.ndarray, torch.Tensor)):
        return _spell(name, value.tolist(), integers, reals)
    raise TypeError(f"{name} must be a number, a string or a sequence of numbers, got {value!r}")


def pack(options: Options) -> tuple[str, list[int], list[float]]:
    """Return the text, the integers and the floats."""
    integers: list[int] = []
    reals: list[float] = []
    text = "".join([f"'{name}':{_spell(name, value, integers, reals)}," for name, value in options.items()])
    # Autograd would take an empty list for a list of tensors.
    return "{" + text + "}", [*integers, 0], [*reals, 0.0]


def _fill(value: Any, integers: Iterator[int], reals: Iterator[float]) -> Any:
    if type(value) is tuple:
        return tuple([_fill(item, integers, reals) for item in value])
    return next(integers) if type(value) is int else next(reals) if type(value) is float else value


def unpack(text: str, integers: Sequence[int], reals: Sequence[float]) -> Options:
    """Undo `pack`."""
    numbers = iter(integers), iter(reals)
    return {name: _fill(value, *numbers) for name, value in literal_eval(text).items()}


#: The same for tuples of plain numbers. Callers share the result, and must not change it.
unpack_quickly = lru_cache(maxsize=512)(unpack)
