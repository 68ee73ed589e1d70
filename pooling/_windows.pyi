from typing import Any

from pooling._core.arrays import Array
from pooling._window.geometry import Windows
from pooling._window.reduction import Reduction

def forward(
    reduction: Reduction,
    x: Any,
    windows: Windows,
    layout: Any,
    axes: Any,
    out: Any,
    mask: Any = None,
    nodata: Any = None,
    min_count: Any = 1,
    empty: Any = None,
    weights: Any = None,
    seed: int = 0,
    draws: Array | None = None,
) -> Any: ...
def backward(
    reduction: Reduction,
    grad: Any,
    x: Any,
    windows: Windows,
    layout: Any,
    axes: Any,
    out: Any,
    mask: Any = None,
    nodata: Any = None,
    min_count: Any = 1,
    empty: Any = None,
    weights: Any = None,
    indices: Any = None,
) -> Array: ...
def pool(reduction: Reduction, x: Array, *arguments: Any, **options: Any) -> Any: ...
def spread(reduction: Reduction, grad: Array, *arguments: Any, **options: Any) -> Array: ...
def forget_recent_plans() -> None: ...
