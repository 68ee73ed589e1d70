"""Global pooling: each chunk gives a record for each plane, and one more step joins the records."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

import pooling
from pooling._core.arrays import FLOAT64, Array, DType, split_masked
from pooling._core.checks import flag
from pooling._core.layout import axes_or_layout, parse_layout
from pooling._core.validity import as_number, check_mask, complex_holes, element_of, holes_of
from pooling._table import Merge, Operator
from pooling._window.reduction import empty_integer_mean
from pooling.dask._calls import Options, in_whole_plane, is_masked, serially, take_per_cell, try_on_nothing

type Fields = dict[str, Any]


class Call(NamedTuple):
    """What every task knows."""

    operator: Operator
    options: Options
    axes: tuple[int, ...]
    names: tuple[str, ...]  # These arguments come in chunks along with x.
    source: DType
    target: DType
    masked: bool  # x is a masked array.

    def run(self, function: Callable[..., Any], x: Array, *names: str, **options: Any) -> Any:
        """Run a global operator on one thread, with those of the caller's options that are named."""
        return serially(function, x, axes=self.axes, **{name: self.options[name] for name in names}, **options)

    def total(self, values: Array) -> Array:
        """Add up the chunks."""
        return values.sum(self.axes, keepdims=True)


def _valid_cells(call: Call, x: Array, hidden: Array | None, mask: Array | None, weights: Array | None) -> Array | None:
    """Return one mask for all that makes a cell invalid."""
    nodata, masks = call.options["nodata"], [] if weights is None else [weights != 0]
    if mask is not None:
        check_mask(mask)
        masks.append(mask != 0)
    if x.dtype.kind == "c":
        hidden = complex_holes(x, hidden, nodata, None)[0]
    elif nodata is not None:
        hole = element_of("nodata", nodata, x.dtype, "x")
        masks.append(x == x if hole != hole else x != hole)
    if hidden is not None:
        masks.append(np.broadcast_to(~hidden, x.shape))
    return np.logical_and.reduce(masks) if masks else None


def _winner(call: Call, x: Array, block: Any, **gaps: Any) -> Fields:
    value, indices = call.run(call.operator.function, x, return_indices=True, **gaps)
    cells = [np.arange(*block["array-location"][axis]) for axis in call.axes]
    return {"value": value, "index": in_whole_plane(indices, cells, [block["shape"][axis] for axis in call.axes])}


def _wide(x: Array) -> DType:
    return np.dtype(np.complex128) if x.dtype.kind == "c" else FLOAT64


def _sum(call: Call, x: Array, _block: Any, **gaps: Any) -> Fields:
    return {"value": call.run(pooling.global_sum_pool, x, dtype=None if call.target.kind in "iu" else _wide(x), **gaps)}


def _adds_integers(call: Call) -> bool:
    """Tell whether a mean comes from exact sums, so that it is rounded once."""
    return call.source.kind in "biu" and "weights" not in call.names


def _mean(call: Call, x: Array, _block: Any, **gaps: Any) -> Fields:
    function = pooling.global_sum_pool if _adds_integers(call) else pooling.global_avg_pool
    return {"value": call.run(function, x, dtype=_wide(x), empty=0, **gaps)}


def _spread(call: Call, x: Array, _block: Any, **gaps: Any) -> Fields:
    """Return the variance, and the mean as one valid cell and the rest, which keeps it exact for equal cells."""
    centre = call.run(pooling.global_max_pool, x, mask=gaps["mask"], empty=0).astype(FLOAT64)
    with np.errstate(invalid="ignore", over="ignore"):
        offset = call.run(pooling.global_avg_pool, x - centre, empty=0, **gaps)
    variance = call.run(pooling.global_var_pool, x, dtype=FLOAT64, empty=0, **gaps)
    return {"value": variance, "centre": centre, "offset": offset}


def _norm(call: Call, x: Array, _block: Any, **gaps: Any) -> Fields:
    return {"value": call.run(call.operator.function, x.astype(FLOAT64), "p", "mean", empty=0, **gaps)}


def _shares(call: Call, records: Array) -> Array:
    total = call.total(records["weight"])
    return records["weight"] / np.where(total > 0, total, 1)


def _join_winners(call: Call, records: Array) -> Array:
    return call.run(call.operator.function, records["value"], mask=records["count"] > 0)


def _join_sums(call: Call, records: Array) -> Array:
    return call.run(pooling.global_sum_pool, records["value"])


def _join_means(call: Call, records: Array) -> Array:
    if _adds_integers(call):
        return call.total(records["value"]) / np.maximum(call.total(records["count"]), 1)
    values, counts = records["value"], records["count"] > 0
    mean = call.total(values * _shares(call, records))
    if values.dtype.kind == "c":
        return mean
    # The shares add up to 1 only roughly, which must not take the mean outside the range of the chunks' means.
    least, most = (call.run(each, values, mask=counts) for each in (pooling.global_min_pool, pooling.global_max_pool))
    return mean.clip(least, most)


def _join_variances(call: Call, records: Array) -> Array:
    shares, counts = _shares(call, records), records["count"] > 0
    centre = call.run(pooling.global_max_pool, records["centre"], mask=counts, empty=0)
    means = np.where(counts, (records["centre"] - centre) + records["offset"], 0)
    variance = call.total(np.where(counts, shares * (records["value"] + (means - call.total(shares * means)) ** 2), 0))
    count, ddof = call.total(records["count"]), call.options["ddof"]
    return np.where(count > ddof, variance * (count / (count - ddof)), np.nan)


def _join_deviations(call: Call, records: Array) -> Array:
    return np.sqrt(_join_variances(call, records))


def _join_norms(call: Call, records: Array) -> Array:
    values, p = records["value"], call.options["p"]
    if not call.options["mean"]:
        return call.run(call.operator.function, values, "p")
    largest = np.where(np.isfinite(values), values, 0).max(call.axes, keepdims=True).clip(np.finfo(FLOAT64).tiny)
    powers = call.total(records["count"] * (values / largest) ** p)
    return largest * (powers / np.maximum(call.total(records["count"]), 1)) ** (1 / p)


class Steps(NamedTuple):
    """What a chunk computes, and what joins the chunks."""

    reduce: Callable[..., Fields]
    join: Callable[[Call, Array], Array]


MERGES: dict[Merge | None, Steps] = {
    Merge.SELECT: Steps(_winner, _join_winners),
    Merge.SUM: Steps(_sum, _join_sums),
    Merge.MEAN: Steps(_mean, _join_means),
    Merge.VARIANCE: Steps(_spread, _join_variances),
    Merge.DEVIATION: Steps(_spread, _join_deviations),
    Merge.NORM: Steps(_norm, _join_norms),
}


def _record_type(call: Call) -> DType:
    is_exact = call.operator.merge is Merge.SELECT or (call.operator.merge is Merge.SUM and call.target.kind in "iu")
    value = call.target if is_exact else np.complex128 if call.source.kind == "c" else FLOAT64
    floats = [(name, FLOAT64) for name in ("weight", "centre", "offset")]
    return np.dtype([("value", value), ("count", np.int64), ("index", np.int64), *floats], align=True)


def _pool_chunk(call: Call, chunk: Array, *per_cell: Array, block_info: Any = None) -> Array:
    (x, hidden), given = split_masked("x", chunk), dict(zip(call.names, per_cell, strict=True))
    valid = _valid_cells(call, x, hidden, given.get("mask"), given.get("weights"))
    fields = MERGES[call.operator.merge].reduce(call, x, block_info[0], **given | {"mask": valid})
    records = np.zeros(fields["value"].shape, _record_type(call))
    cells = np.prod([x.shape[axis] for axis in call.axes])
    fields["count"] = fields["weight"] = cells if valid is None else np.count_nonzero(valid, call.axes, keepdims=True)
    if "weights" in given:
        fields["weight"] = call.run(pooling.global_sum_pool, given["weights"], mask=valid, dtype=FLOAT64)
    for name, values in fields.items():
        records[name] = values
    return records


def _mark_holes(call: Call, exact: Array, is_empty: Array) -> Array:
    rounds = call.target.kind in "iu" and exact.dtype.kind == "f"
    result = (np.rint(exact) if rounds else exact).astype(call.target)
    merge, options = call.operator.merge, call.options
    averages = merge is Merge.MEAN or bool(options.get("mean"))
    has_nan = averages or merge in (Merge.VARIANCE, Merge.DEVIATION)
    fill = options["nodata"] if options["empty"] is None else options["empty"]
    if result.dtype.kind == "c":
        default = complex(np.nan, np.nan) if has_nan else 0
        return np.where(is_empty, result.dtype.type(default if fill is None else fill), result)
    nodata, empty = (None if options[name] is None else as_number(name, options[name]) for name in ("nodata", "empty"))
    holes = holes_of(call.target, has_nan, averages, nodata, empty, 1)
    if holes is None:
        # The operator itself knows what a window of no cells gives.
        nothing = call.operator.function(np.zeros(1, call.source), mask=[False]).astype(call.target)
        return np.where(is_empty, nothing[0], result)
    if holes.refuses and is_empty.any() and not call.masked:
        raise empty_integer_mean()
    return result if holes.refuses else holes.mend(result, is_empty, exact)


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def _join(call: Call, locates: bool, records: Array) -> Array:
    result = MERGES[call.operator.merge].join(call, records)
    is_empty = call.total(records["count"]) < call.options["min_count"]
    if locates:
        values, indices = records["value"], records["index"]
        wins = ((values == result) | (values != values)) & (indices >= 0)
        return np.where(is_empty, -1, indices.min(call.axes, where=wins, initial=2**62, keepdims=True))
    result = _mark_holes(call, result, is_empty)
    return np.ma.MaskedArray(result, is_empty) if call.masked else result


def build(operator: Operator, x: Any, options: Options) -> Any:
    """Return the lazy result, with its indices if they are asked for."""
    layout = parse_layout(axes_or_layout(options["axes"], options["layout"]), x.shape)
    axes, per_cell = tuple(sorted(layout.spatial)), take_per_cell(options, x, layout)
    examples = try_on_nothing(operator, x, layout, options | {"keepdims": True}, per_cell)
    if operator.merge is Merge.MEAN and examples[0].dtype.kind in "iu" and x.dtype.itemsize == 8:
        raise TypeError(
            f"dtype={examples[0].dtype} needs sums beyond 64 bits, which cannot be joined lazily; use float64"
        )
    call = Call(operator, options, axes, (*per_cell,), x.dtype, examples[0].dtype, is_masked(x))
    records = da.map_blocks(
        partial(_pool_chunk, call),
        x,
        *per_cell.values(),
        chunks=tuple((1,) * len(sizes) if axis in axes else sizes for axis, sizes in enumerate(x.chunks)),
        meta=np.empty((0,) * x.ndim, _record_type(call)),
        token=operator.name,
    ).rechunk(dict.fromkeys(axes, -1))
    chunks = tuple((1,) if axis in axes else sizes for axis, sizes in enumerate(records.chunks))
    results = [
        records.map_blocks(partial(_join, call, bool(locates)), chunks=chunks, meta=meta)
        for locates, meta in enumerate(examples)
    ]
    results = [result if flag("keepdims", options["keepdims"]) else result.squeeze(axes) for result in results]
    return tuple(results) if len(results) > 1 else results[0]
