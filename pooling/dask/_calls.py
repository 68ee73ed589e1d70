"""What the lazy functions share: their signatures, their checks, and their way of running a block."""

from collections.abc import Callable
from copy import deepcopy
from functools import wraps
from inspect import signature
from typing import Any, cast

import dask.array as da
import numpy as np

from pooling._core.arrays import Array, as_array, element_type
from pooling._core.checks import refuse_keywords
from pooling._core.config import thread_limit
from pooling._core.layout import Layout
from pooling._core.validity import mask_shape
from pooling._table import Operator

type Options = dict[str, Any]


def lazy(row: Operator, build: Callable[[Operator, Any, Options], Any], example: str) -> Callable[..., Any]:
    """Return a function with an operator's signature that calls ``build(row, x, other_arguments)``."""
    operator = row.function
    parameters = signature(operator)

    @wraps(operator)
    def function(*arguments: Any, **keywords: Any) -> Any:
        given = parameters.bind(*arguments, **keywords)
        given.apply_defaults()
        options = dict(given.arguments)
        if refused := options.pop("refused", None):
            refuse_keywords(operator.__name__, refused)
        if options.pop("out") is not None:
            raise TypeError("out cannot be filled lazily; leave it out, and store the result with dask.array.store")
        x = as_lazy("x", options.pop("x"))
        # The caller may change a list before the result is computed. Dask itself copies the arrays that it wraps.
        return build(row, x, {name: value if name == "mask" else deepcopy(value) for name, value in options.items()})

    function.__module__ = "pooling.dask"
    function.__doc__ = f"""Do :func:`pooling.{operator.__name__}` lazily on a Dask array, for any chunking.

    Examples
    --------
    >>> x = dask.array.ones((1, 1, 6, 6), chunks=4)
    >>> pooling.dask.{operator.__name__}({example}).compute().shape
    (1, 1, {"1, 1" if example == "x" else "3, 3"})
    """
    return function


def as_lazy(name: str, value: Any) -> Any:
    """Return a Dask array of known shape and a supported type."""
    if np.ma.isMaskedArray(value) or np.ma.isMaskedArray(getattr(value, "_meta", None)):
        raise TypeError(f"{name} is a masked array; pass its data, and for x also mask=~dask.array.ma.getmaskarray(x)")
    is_sliceable = hasattr(value, "shape") and hasattr(value, "__getitem__")  # Such data may lie on a disk.
    array = da.asarray(value if is_sliceable else as_array(name, value))
    if np.isnan(array.shape).any():
        raise ValueError(f"{name} has unknown chunk sizes; call {name}.compute_chunk_sizes() first")
    element_type(name, array.dtype)
    return array.rechunk([tuple(filter(None, sizes)) or (0,) for sizes in array.chunks])


def lazy_mask(mask: Any, x: Any, layout: Layout) -> Any:
    """Return the mask shaped and chunked like x, or None."""
    if mask is None:
        return None
    given = as_lazy("mask", mask)
    given = given.reshape(mask_shape(given.shape, x.shape, layout))
    given = given.rechunk([chunks if size > 1 else (size,) for size, chunks in zip(given.shape, x.chunks, strict=True)])
    return da.broadcast_to(given, x.shape, cast(Any, x.chunks))


def serially(operator: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call an operator on one thread, since Dask already keeps the cores busy."""
    with thread_limit(1):
        return operator(*arguments, **options)


def without_planes(x: Any, layout: Layout) -> Array:
    """Return an empty batch of x's planes, on which an operator checks its arguments and shows its types for free."""
    return np.empty((0, *x.shape[layout.spatial.start : layout.spatial.stop]), x.dtype)


def planes_layout(layout: Layout) -> str:
    """Return the layout of `without_planes`."""
    return "N" + "DHW"[-len(layout.spatial) :]


def in_whole_plane(indices: Array, plane: tuple[int, ...], starts: list[int], whole: tuple[int, ...]) -> Array:
    """Renumber indices from a block's plane, which begins at `starts`, to the whole one."""
    cells = [each + start for each, start in zip(np.unravel_index(indices.clip(0), plane), starts, strict=True)]
    return np.where(indices < 0, -1, np.ravel_multi_index(cells, whole))
