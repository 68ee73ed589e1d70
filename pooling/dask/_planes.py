"""Global operators whose results cannot be joined from parts, so that each plane must lie in one chunk."""

from functools import partial
from typing import Any

import dask.array as da

from pooling._core.arrays import Array
from pooling._core.checks import flag
from pooling._core.layout import axes_or_layout, parse_layout
from pooling._table import Operator
from pooling.dask._calls import Options, serially, take_per_cell, try_on_nothing


def _pool_chunk(operator: Operator, options: Options, x: Array, mask: Array | None = None) -> Any:
    return serially(operator.function, x, mask=mask, **options)


def build(operator: Operator, x: Any, options: Options) -> Any:
    """Return the lazy result."""
    layout = parse_layout(axes_or_layout(options["axes"], options["layout"]), x.shape)
    if cut := [axis for axis in layout.spatial if x.numblocks[axis] > 1]:
        raise ValueError(
            f"{operator.name} needs all cells of a plane at once, but x has several chunks along axes {cut}; "
            f"if a plane fits in memory, pass x.rechunk({dict.fromkeys(cut, -1)})"
        )
    per_cell, keeps = take_per_cell(options, x, layout), flag("keepdims", options["keepdims"])
    options |= {"keepdims": True, "layout": None, "axes": layout.spatial}
    result = da.map_blocks(
        partial(_pool_chunk, operator, options),
        x,
        *per_cell.values(),
        chunks=tuple((1,) if axis in layout.spatial else sizes for axis, sizes in enumerate(x.chunks)),
        meta=try_on_nothing(operator, x, layout, options, per_cell)[0],
        token=operator.name,
    )
    return result if keeps else result.squeeze(layout.spatial)
