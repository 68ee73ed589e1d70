"""Global pooling: each chunk gives a value and a tally for each plane, and one more step joins them."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

import pooling
from pooling._core.arrays import Array, DType
from pooling._core.layout import parse_layout
from pooling._core.validity import nodata_operand
from pooling.dask._calls import (
    Operator,
    Options,
    in_whole_plane,
    lazy,
    lazy_mask,
    planes_layout,
    serially,
    without_planes,
)


def _partial_type(operator: Operator, dtype: DType) -> DType:
    """Return the record of a chunk's value and its tally: the winner's index, or the count of valid cells."""
    return np.dtype([("value", dtype if operator is pooling.global_max_pool else np.float64), ("tally", np.int64)])


def _pool_chunk(
    operator: Operator, options: Options, spatial: range, x: Array, mask: Array | None = None, block_info: Any = None
) -> Array:
    plane, layout, nodata = x.shape[spatial.start : spatial.stop], options["layout"], options["nodata"]
    if operator is pooling.global_max_pool:
        value, indices = serially(operator, x, layout=layout, mask=mask, nodata=nodata, return_indices=True)
        starts = [block_info[0]["array-location"][axis][0] for axis in spatial]
        tally = in_whole_plane(indices, plane, starts, block_info[0]["shape"][spatial.start : spatial.stop])
    else:
        if nodata is not None:
            hole = nodata_operand(nodata, x.dtype)
            mask = (x == x if hole != hole else x != hole) & (True if mask is None else mask != 0)
        tally = np.array(np.prod(plane)) if mask is None else np.count_nonzero(mask, tuple(spatial), keepdims=True)
        if operator is pooling.global_lp_pool:
            value = serially(
                operator, x.astype(np.float64), layout=layout, mask=mask, p=options["p"], mean=options["mean"]
            )
        else:
            value = serially(pooling.sum_pool, x, plane, layout=layout, mask=mask, dtype=np.float64)
    record = np.empty(value.shape, _partial_type(operator, value.dtype))
    record["value"], record["tally"] = value, tally
    return record


def _join(
    operator: Operator, options: Options, axes: tuple[int, ...], dtype: DType, locates: bool, records: Array
) -> Array:
    values, tallies, layout = records["value"], records["tally"], options["layout"]
    if operator is pooling.global_max_pool:
        best: Array = serially(operator, values, layout=layout, mask=tallies >= 0, nodata=options["nodata"])
        if not locates:
            return best
        wins = ((values == best) | (values != values)) & (tallies >= 0)
        return np.where(wins.any(axes, keepdims=True), tallies.min(axes, where=wins, initial=2**62, keepdims=True), -1)
    count = tallies.sum(axes, keepdims=True)
    if operator is pooling.global_avg_pool:
        result = values.sum(axes, keepdims=True) / np.maximum(count, 1)
    elif options["mean"]:
        largest = np.where(np.isfinite(values), values, 0).max(axes, keepdims=True).clip(np.finfo(np.float64).tiny)
        with np.errstate(over="ignore"):
            powers = (tallies * (values / largest) ** options["p"]).sum(axes, keepdims=True)
            result = largest * (powers / np.maximum(count, 1)) ** (1 / options["p"])
    else:
        result = serially(operator, values, layout=layout, p=options["p"])
    with np.errstate(over="ignore"):
        result = (np.rint(result) if dtype.kind in "iu" else result).astype(dtype)
    return result if options["nodata"] is None else np.where(count, result, options["nodata_element"].astype(dtype))


def _build(operator: Operator, x: Any, options: Options) -> Any:
    layout = parse_layout(options["layout"], x.ndim)
    spatial, mask = layout.spatial, lazy_mask(options.pop("mask"), x, layout)
    example = operator(without_planes(x, layout), **options | {"layout": planes_layout(layout)})
    examples = example if isinstance(example, tuple) else (example,)
    if operator is pooling.global_avg_pool and examples[0].dtype.kind in "iu" and x.dtype.itemsize == 8:
        raise TypeError(
            f"dtype={examples[0].dtype} needs sums beyond 64 bits, which cannot be joined lazily; use float64"
        )
    if options["nodata"] is not None:
        options["nodata_element"] = nodata_operand(options["nodata"], x.dtype)
    chunks = [(1,) * len(sizes) if axis in spatial else sizes for axis, sizes in enumerate(x.chunks)]
    records = da.map_blocks(
        partial(_pool_chunk, operator, options, spatial),
        *[array for array in (x, mask) if array is not None],
        chunks=tuple(chunks),
        meta=np.empty((0,) * x.ndim, _partial_type(operator, examples[0].dtype)),
        token=operator.__name__,
    ).rechunk(dict.fromkeys(spatial, -1))
    results = []
    for locates, each in enumerate(examples):
        result = records.map_blocks(
            partial(_join, operator, options, tuple(spatial), each.dtype, bool(locates)),
            chunks=tuple((1,) if axis in spatial else sizes for axis, sizes in enumerate(records.chunks)),
            meta=np.empty((0,) * x.ndim, each.dtype),
        )
        results.append(result if options["keepdims"] else result.squeeze(tuple(spatial)))
    return tuple(results) if isinstance(example, tuple) else results[0]


global_max_pool = lazy(pooling.global_max_pool, _build, "x")
global_avg_pool = lazy(pooling.global_avg_pool, _build, "x")
global_lp_pool = lazy(pooling.global_lp_pool, _build, "x")
