"""What the lazy functions share: their signatures, their checks, and their way of running a block."""

import re
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import wraps
from inspect import signature
from typing import Any, cast

import dask.array as da
import numpy as np

from pooling._core.arrays import Array, as_array, as_masked, element_type
from pooling._core.checks import refuse_keywords
from pooling._core.config import thread_limit
from pooling._core.layout import Layout
from pooling._core.validity import mask_shape
from pooling._table import Family, Operator

type Options = dict[str, Any]
PER_CELL = ("mask", "weights")  # These arguments are cut into chunks along with x.


def _parameters(operator: Callable[..., Any]) -> str:
    """Return a function's section of parameters, but for `out`."""
    found = re.search(r"^Parameters\n.*?\n\n", operator.__doc__ or "", re.MULTILINE | re.DOTALL)
    return re.sub(r"^out :.*\n( .*\n)+", "", found[0], flags=re.MULTILINE) if found else ""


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
        return build(row, x, {name: value if name in PER_CELL else deepcopy(value) for name, value in options.items()})

    function.__module__ = "pooling.dask"
    function.__doc__ = f"""Do :func:`pooling.{operator.__name__}` lazily on a Dask array, for any chunking.

{_parameters(operator)}
Examples
--------
>>> x = dask.array.ones((1, 1, 6, 6), chunks=4)
>>> pooling.dask.{operator.__name__}({example}{", q=0.9" * ("q" in parameters.parameters)}).compute().shape
(1, 1, {"1, 1" if row.family is Family.GLOBAL else "3, 3"})
"""
    return function


def is_masked(array: Any) -> bool:
    """Tell whether the chunks of a Dask array are masked arrays."""
    return bool(np.ma.isMaskedArray(array._meta))


def as_lazy(name: str, value: Any) -> Any:
    """Return a Dask array of known shape and a supported type."""
    if (masked := as_masked(name, value)) is not None:
        array = da.from_array(masked)
    else:
        is_sliceable = hasattr(value, "shape") and hasattr(value, "__getitem__")  # Such data may lie on a disk.
        array = da.asarray(value if is_sliceable else as_array(name, value))
    if np.isnan(array.shape).any():
        raise ValueError(f"{name} has unknown chunk sizes; call {name}.compute_chunk_sizes() first")
    if name != "x" or array.dtype.kind != "c":
        element_type(name, array.dtype)
    return array.rechunk([tuple(filter(None, sizes)) or (0,) for sizes in array.chunks])


def take_per_cell(options: Options, x: Any, layout: Layout) -> dict[str, Any]:
    """Take the mask and the weights out of the options, and return those that are given, shaped and chunked like x."""
    arrays = {}
    for name in PER_CELL:
        if (value := options.pop(name, None)) is not None:
            given = as_lazy(name, value)
            given = (da.ma.filled(given, 0) if is_masked(given) else given).reshape(
                mask_shape(given.shape, x.shape, layout, name)
            )
            given = given.rechunk(
                [each if size > 1 else (size,) for size, each in zip(given.shape, x.chunks, strict=True)]
            )
            arrays[name] = da.broadcast_to(given, x.shape, cast(Any, x.chunks))
    return arrays


def serially(operator: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call an operator on one thread, since Dask already keeps the cores busy."""
    with thread_limit(1):
        return operator(*arguments, **options)


def try_on_nothing(
    operator: Operator, x: Any, layout: Layout, options: Options, names: Iterable[str]
) -> tuple[Array, ...]:
    """Return the results for an empty batch of x, so that the operator checks its arguments and shows its types."""
    nothing = np.empty((0, *x.shape), x.dtype)
    per_cell = dict.fromkeys(names, np.empty(nothing.shape, bool))
    arguments = options | per_cell | {"layout": None, "axes": [axis + 1 for axis in layout.spatial]}
    results = operator.function(np.ma.MaskedArray(nothing) if is_masked(x) else nothing, **arguments)
    return tuple([each.reshape((0,) * x.ndim) for each in (results if isinstance(results, tuple) else [results])])


def in_whole_plane(indices: Array, cells: Sequence[Array], whole: Sequence[int]) -> Array:
    """Renumber indices from a block's plane to the whole one. Along each axis, `cells` are the block's, or -1."""
    places = np.unravel_index(indices.clip(0), [len(each) for each in cells])
    found = [each[place] for each, place in zip(cells, places, strict=True)]
    return np.where(np.min([indices, *found], 0) < 0, -1, np.ravel_multi_index(found, tuple(whole), "clip"))
