"""Lazy pyramids. All levels share the chunks of x, so computing them together reads each chunk once."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

import dask.array as da

import pooling
from pooling._core.arrays import Array
from pooling._core.validity import check_mask
from pooling._window.levels import coarse_levels, describe, fine_level, first_carry
from pooling.dask._calls import as_lazy, is_masked, take_per_cell


def _blockwise(function: Callable[..., Any], dtype: Any, values: Any, counts: Any) -> Any:
    counts = da.broadcast_to(counts, values.shape).rechunk(values.chunks)
    return da.map_blocks(function, values, counts, meta=values._meta.astype(dtype), token="pyramid")


def _checked(mask: Array) -> Array:
    check_mask(mask)
    return mask


def lazy_pyramid(functions: dict[str, Callable[..., Any]]) -> Callable[..., Any]:
    """Return the public function, built on the other lazy ones."""

    def pool(name: str, *arguments: Any, **options: Any) -> Any:
        return functions[name](*arguments, **options)

    @wraps(pooling.pyramid)
    def pyramid(*arguments: Any, **keywords: Any) -> list[Any]:
        given = signature(pooling.pyramid).bind(*arguments, **keywords)
        given.apply_defaults()
        options = dict(given.arguments)
        x, per_cell = as_lazy("x", options.pop("x")), {"mask": options.pop("mask")}
        levels = describe(x.shape, x.dtype, **options)
        mask, count = take_per_cell(per_cell, x, levels.layout).get("mask"), len(levels.windows)
        fine = count if is_masked(x) or not x.size else levels.carried
        results = [fine_level(pool, levels, number, x, mask) for number in range(fine)]
        if fine < count:
            mask = None if mask is None else mask.map_blocks(_checked, meta=mask._meta)
            dtype = fine_level(pool, levels, 0, x, mask).dtype
            results += coarse_levels(pool, _blockwise, levels, x.shape, dtype, *first_carry(pool, levels, x, mask))
        return [level.rechunk(x.chunksize) if x.size else level for level in results]

    pyramid.__module__ = "pooling.dask"
    pyramid.__doc__ = """Do :func:`pooling.pyramid` lazily, with its arguments, for any chunking.

A level's chunks have the size of those of `x` until the level is smaller. A window of a mode or a median must fit in
a worker's memory.

Examples
--------
>>> [level.chunksize for level in pooling.dask.pyramid(dask.array.ones((16, 16), chunks=4), 3)]
[(4, 4), (4, 4), (2, 2)]
"""
    return pyramid
