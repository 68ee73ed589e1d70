from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_ELEMENTS: int
ALLOCATOR: ContextVar[Callable[[Dense], NDArray[Any]]]

def are_frozen(*values: Any) -> bool: ...
def view_memory(
    owner: object, address: int, dtype: np.dtype[Any], shape: tuple[int, ...], steps: tuple[int, ...]
) -> NDArray[Any]: ...

class Dense:
    shape: tuple[int, ...]
    element_strides: tuple[int, ...]
    order: tuple[int, ...] | None
    dtype: np.dtype[Any]
    size: int
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], order: tuple[int, ...] | None = None) -> None: ...
    def empty(self) -> NDArray[Any]: ...
    def holds(self, array: NDArray[Any]) -> bool: ...
    def conform(self, array: NDArray[Any]) -> NDArray[Any]: ...
    def operand(self, name: str, array: NDArray[Any], meaning: str) -> NDArray[Any]: ...
