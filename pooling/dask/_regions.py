"""ROI align: boxes that touch the same chunks are pooled together, from a crop of just those chunks."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from pooling._core.arrays import Array, float_type
from pooling._region.align import align_settings
from pooling._region.boxes import box_rows
from pooling._region.calls import Boxes, Maps, Settings, forward, scale
from pooling._table import Operator
from pooling.dask._calls import Options, serially


def _cells_reached(low: Array, high: Array, settings: Settings, spatial_scale: float, length: int) -> Array:
    """Return the first and last cell that each box can sample along one axis."""
    start, end = (
        edge.clip(-1e18, 1e18) * spatial_scale - settings.aligned / 2 for edge in (low, high + settings.end_inclusive)
    )
    if not (settings.aligned or settings.end_inclusive):
        end = np.maximum(end, start + 1)
    rounding = 1e-6 * (np.abs(start) + np.abs(end))
    cells = np.floor(np.minimum(start, end) - rounding), np.ceil(np.maximum(start, end) + rounding)
    return np.stack(cells, 1).clip(0, length - 1).astype(np.int64)


def _pool_crop(
    settings: Settings, layout: str, spatial_scale: float, crop: tuple[int, int, int, int], rows: Array, x: Array
) -> Array:
    # The boxes keep their coordinates: shifting them would round differently.
    maps = Maps([x], layout, [spatial_scale])
    maps.crop = crop
    return serially(forward, settings, maps, Boxes(rows), None)


def build(_operator: Operator, x: Any, options: Options) -> Any:
    """Return the lazy result."""
    settings = align_settings(
        *[options[key] for key in ("output_size", "sampling_ratio", "aligned", "end_inclusive", "mode")]
    )
    spatial_scale = scale("spatial_scale", options["spatial_scale"])
    maps = Maps([x.shape], options["layout"], [spatial_scale], False)
    options["layout"] = options["layout"] or "NCHW"
    batch, _, down, across = maps.axes
    rows, dtype = box_rows(options["rois"], maps.images), float_type(x.dtype.newbyteorder("="))
    if not (len(rows) and x.size):
        return da.zeros(maps.pooled_shape(settings, len(rows)), dtype=dtype)
    rows = np.where(rows[:, :1] < 0, [-1, 0, 0, 0, 0], rows)
    cells = [
        _cells_reached(rows[:, i], rows[:, i + 2], settings, spatial_scale, x.shape[axis])
        for i, axis in ((2, down), (1, across))
    ]
    touched = [
        np.searchsorted(np.cumsum(x.chunks[axis]), each, "right")
        for each, axis in zip(cells, (down, across), strict=True)
    ]
    _, groups, counts = np.unique(
        np.column_stack([rows[:, 0], *touched]), axis=0, return_inverse=True, return_counts=True
    )
    order, results = np.argsort(groups.ravel(), kind="stable"), []
    for members in np.split(order, counts.cumsum()[:-1]):
        own, image = rows[members], max(int(rows[members[0], 0]), 0)
        own[:, 0] = np.minimum(own[:, 0], 0)
        top, left = (int(each[members].min()) for each in cells)
        bottom, right = (int(each[members].max()) + 1 for each in cells)
        cuts = {batch: slice(image, image + 1), down: slice(top, bottom), across: slice(left, right)}
        crop = x[tuple(cuts.get(axis, slice(None)) for axis in range(4))].rechunk(dict.fromkeys(cuts, -1))
        sizes = {batch: (len(own),), down: settings.bins[:1], across: settings.bins[1:]}
        results.append(
            crop.map_blocks(
                partial(
                    _pool_crop,
                    settings,
                    options["layout"],
                    spatial_scale,
                    (top, left, x.shape[down], x.shape[across]),
                    own,
                ),
                chunks=tuple(sizes.get(axis, crop.chunks[axis]) for axis in range(4)),
                meta=np.empty((0,) * 4, dtype),
                token="roi_align",
            )
        )
    return da.take(da.concatenate(results, batch), np.argsort(order), batch)
