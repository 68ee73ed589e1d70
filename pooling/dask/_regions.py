"""ROI align: boxes that touch the same chunks are pooled together, from a crop of just those chunks."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from pooling._core.arrays import Array, element_type, float_type
from pooling._region.align import align_settings
from pooling._region.boxes import box_rows
from pooling._region.calls import Boxes, Maps, Settings, cells_reached, forward, scale
from pooling._table import Operator
from pooling.dask._calls import Options, is_masked, serially


def _pool_crop(
    settings: Settings, layout: str, spatial_scale: float, crop: tuple[int, int, int, int], rows: Array, x: Array
) -> Array:
    # The boxes keep their coordinates: shifting them would round differently.
    maps = Maps([x], layout, [spatial_scale])
    maps.crop = crop
    return serially(forward, settings, maps, Boxes(rows), None)


def build(_operator: Operator, x: Any, options: Options) -> Any:
    """Return the lazy result."""
    if is_masked(x):
        raise TypeError("x is a masked array, but roi_align takes no mask; pass dask.array.ma.filled(x, 0)")
    element_type("x", x.dtype)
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
    reached = cells_reached(settings, maps, dtype, rows)
    # A box that reads nothing along an axis gives zeros, but its crop needs some cell.
    cells = [np.maximum(reached[:, first : first + 2] - [0, 1], 0) for first in (0, 2)]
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
