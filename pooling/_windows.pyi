from typing import Any

from pooling._core.arrays import Array
from pooling._window.geometry import Windows
from pooling._window.reduction import Reduction

def forward(
    reduction: Reduction,
    x: Any,
    windows: Windows,
    layout: Any,
    mask: Any = None,
    nodata: Any = None,
    empty: Any = None,
    out: Any = None,
    seed: int = 0,
    draws: Array | None = None,
    unit: float = 1.0,
) -> Any: ...
def backward(
    reduction: Reduction,
    grad: Any,
    x: Any,
    windows: Windows,
    layout: Any,
    mask: Any = None,
    nodata: Any = None,
    out: Any = None,
    indices: Any = None,
    unit: float = 1.0,
) -> Array: ...
def forget_recent_plans() -> None: ...
