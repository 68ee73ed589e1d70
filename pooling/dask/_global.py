"""Global pooling: each chunk gives a value and a tally for each plane, and one more step joins them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

import pooling
from pooling._core.arrays import FLOAT64, Array, DType
from pooling._core.layout import parse_layout
from pooling._core.validity import check_mask, holes_of, nodata_operand
from pooling._table import Merge, Operator
from pooling._window.reduction import empty_integer_mean
from pooling.dask._calls import Options, in_whole_plane, lazy_mask, planes_layout, serially, without_planes


class Call(NamedTuple):
    """What every task knows."""

    operator: Operator
    options: Options
    spatial: tuple[int, ...]
    masked: bool

    def pool(self, x: Array, *names: str, **options: Any) -> Any:
        """Run the operator on one thread, with those of the caller's options that are named."""
        return serially(
            self.operator.function, x, **{name: self.options[name] for name in ("layout", *names)}, **options
        )


def _select(call: Call, x: Array, mask: Array | None, block: Any) -> tuple[Array, Array]:
    """Return the winner and its index in the whole plane."""
    value, indices = call.pool(x, "nodata", mask=mask, return_indices=True)
    plane, whole = ([shape[axis] for axis in call.spatial] for shape in (x.shape, block["shape"]))
    return value, in_whole_plane(
        indices, tuple(plane), [block["array-location"][axis][0] for axis in call.spatial], tuple(whole)
    )


def _valid_cells(call: Call, x: Array, mask: Array | None) -> tuple[Array | None, Array]:
    """Return one mask for both `mask` and `nodata`, and the cells that it leaves in each plane."""
    if mask is not None:
        check_mask(mask)
    if call.options["nodata"] is not None:
        hole = nodata_operand(call.options["nodata"], x.dtype)
        mask = (x == x if hole != hole else x != hole) & (True if mask is None else mask != 0)
    if mask is None:
        return None, np.array(np.prod([x.shape[axis] for axis in call.spatial]))
    return mask, np.count_nonzero(mask, call.spatial, keepdims=True)


def _mean(call: Call, x: Array, mask: Array | None, _block: Any) -> tuple[Array, Array]:
    mask, count = _valid_cells(call, x, mask)
    if x.dtype.kind not in "biu":
        return call.pool(x, mask=mask, dtype=FLOAT64, empty=0), count
    # Sums of integers are exact, so that a mean is rounded once.
    plane = [x.shape[axis] for axis in call.spatial]
    return serially(pooling.sum_pool, x, plane, layout=call.options["layout"], mask=mask, dtype=FLOAT64), count


def _norm(call: Call, x: Array, mask: Array | None, _block: Any) -> tuple[Array, Array]:
    mask, count = _valid_cells(call, x, mask)
    return call.pool(x.astype(FLOAT64), "p", "mean", mask=mask, empty=0), count


def _join_winners(call: Call, values: Array, indices: Array, _source: DType, dtype: DType, locates: bool) -> Array:
    best: Array = call.pool(values, "nodata", "empty", mask=indices >= 0)
    if not locates:
        return best
    wins = ((values == best) | (values != values)) & (indices >= 0)
    first = indices.min(call.spatial, where=wins, initial=2**62, keepdims=True)
    return np.where(wins.any(call.spatial, keepdims=True), first, -1)


def _finish(call: Call, result: Array, counts: Array, dtype: DType, averages: bool) -> Array:
    result = (np.rint(result) if dtype.kind in "iu" else result).astype(dtype)
    holes = holes_of(dtype, averages, call.options["nodata"], call.options["empty"]) if call.masked else None
    is_empty = counts.sum(call.spatial, keepdims=True) == 0
    if holes is None or holes.values.size:
        return holes.mend(result, is_empty) if holes else result
    if is_empty.any():
        raise empty_integer_mean(dtype)
    return result


@np.errstate(over="ignore", invalid="ignore")
def _join_means(call: Call, values: Array, counts: Array, source: DType, dtype: DType, _locates: bool) -> Array:
    count = np.maximum(counts.sum(call.spatial, keepdims=True), 1)
    if source.kind in "biu":
        return _finish(call, values.sum(call.spatial, keepdims=True) / count, counts, dtype, True)
    mean = (values * (counts / count)).sum(call.spatial, keepdims=True)
    # The shares add up to 1 only roughly, which must not take the mean outside the range of the chunks' means.
    least = values.min(call.spatial, where=counts > 0, initial=np.inf, keepdims=True)
    most = values.max(call.spatial, where=counts > 0, initial=-np.inf, keepdims=True)
    return _finish(call, mean.clip(least, most), counts, dtype, True)


@np.errstate(over="ignore")
def _join_norms(call: Call, values: Array, counts: Array, _source: DType, dtype: DType, _locates: bool) -> Array:
    if not call.options["mean"]:
        return _finish(call, call.pool(values, "p"), counts, dtype, False)
    count, p = np.maximum(counts.sum(call.spatial, keepdims=True), 1), call.options["p"]
    largest = np.where(np.isfinite(values), values, 0).max(call.spatial, keepdims=True).clip(np.finfo(FLOAT64).tiny)
    powers = (counts * (values / largest) ** p).sum(call.spatial, keepdims=True)
    return _finish(call, largest * (powers / count) ** (1 / p), counts, dtype, True)


#: For each way to merge, what a chunk computes and what joins the chunks.
MERGES: dict[Merge | None, tuple[Callable[..., tuple[Array, Array]], Callable[..., Array]]] = {
    Merge.SELECT: (_select, _join_winners),
    Merge.MEAN: (_mean, _join_means),
    Merge.NORM: (_norm, _join_norms),
}


def _pool_chunk(call: Call, record: DType, x: Array, mask: Array | None = None, block_info: Any = None) -> Array:
    value, tally = MERGES[call.operator.merge][0](call, x, mask, block_info[0])
    records = np.empty(value.shape, record)
    records["value"], records["tally"] = value, tally
    return records


def _join(call: Call, source: DType, dtype: DType, locates: bool, records: Array) -> Array:
    return MERGES[call.operator.merge][1](call, records["value"], records["tally"], source, dtype, locates)


def build(operator: Operator, x: Any, options: Options) -> Any:
    """Return the lazy result, with its indices if they are asked for."""
    layout = parse_layout(options["layout"], x.shape)
    spatial, mask = tuple(layout.spatial), lazy_mask(options.pop("mask"), x, layout)
    example = operator.function(without_planes(x, layout), **options | {"layout": planes_layout(layout)})
    examples = example if isinstance(example, tuple) else (example,)
    if operator.merge is Merge.MEAN and examples[0].dtype.kind in "iu" and x.dtype.itemsize == 8:
        raise TypeError(
            f"dtype={examples[0].dtype} needs sums beyond 64 bits, which cannot be joined lazily; use float64"
        )
    call = Call(operator, options | {"layout": layout.name}, spatial, mask is not None or options["nodata"] is not None)
    record = np.dtype(
        [("value", examples[0].dtype if operator.merge is Merge.SELECT else FLOAT64), ("tally", np.int64)]
    )
    records = da.map_blocks(
        partial(_pool_chunk, call, record),
        *[array for array in (x, mask) if array is not None],
        chunks=tuple((1,) * len(sizes) if axis in spatial else sizes for axis, sizes in enumerate(x.chunks)),
        meta=np.empty((0,) * x.ndim, record),
        token=operator.name,
    ).rechunk(dict.fromkeys(spatial, -1))
    results = []
    for locates, each in enumerate(examples):
        result = records.map_blocks(
            partial(_join, call, x.dtype, each.dtype, bool(locates)),
            chunks=tuple((1,) if axis in spatial else sizes for axis, sizes in enumerate(records.chunks)),
            meta=np.empty((0,) * x.ndim, each.dtype),
        )
        results.append(result if options["keepdims"] else result.squeeze(spatial))
    return tuple(results) if isinstance(example, tuple) else results[0]
