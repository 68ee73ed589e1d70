"""ROI align: boxes that touch the same chunks are pooled together, from a crop of just those chunks."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from pooling._core.arrays import Array, Shape, element_type, float_type
from pooling._region.align import align_settings
from pooling._region.calls import Boxes, Maps, Settings, cells_reached, forward
from pooling._table import Operator
from pooling.dask._calls import Options, is_masked, serially


def _pool_crop(settings: Settings, layout: str, scales: Any, crop: tuple[Shape, Shape], rows: Array, x: Array) -> Array:
    # The boxes keep their coordinates: shifting them would round differently.
    maps = Maps([x], layout, scales, any_rank=True)
    maps.crop = crop
    return serially(forward, settings, maps, Boxes(rows), None)


def build(_operator: Operator, x: Any, options: Options) -> Any:
    """Return the lazy result."""
    if is_masked(x):
        raise TypeError("x is a masked array, but roi_align takes no mask; pass dask.array.ma.filled(x, 0)")
    element_type("x", x.dtype)
    maps = Maps([x.shape], options["layout"], [options["spatial_scale"]], False, any_rank=True)
    names = ("output_size", "sampling_ratio", "aligned", "end_inclusive", "mode")
    settings = align_settings(**{name: options[name] for name in names}, rank=maps.rank)
    batch, _, *spatial = maps.axes
    rows, dtype = maps.boxes(options["rois"]).rows, float_type(x.dtype.newbyteorder("="))
    if not (len(rows) and x.size):
        return da.zeros(maps.pooled_shape(settings, len(rows)), dtype=dtype)
    rows = np.where(rows[:, :1] < 0, [-1] + [0] * 2 * maps.rank, rows)
    # A box that reads nothing along an axis gives zeros, but its crop needs some cell.
    cells = np.maximum(cells_reached(settings, maps, dtype, rows) - [0, 1], 0)
    touched = [np.searchsorted(np.cumsum(x.chunks[axis]), cells[:, at], "right") for at, axis in enumerate(spatial)]
    _, groups, counts = np.unique(
        np.column_stack([rows[:, 0], *touched]), axis=0, return_inverse=True, return_counts=True
    )
    order, results = np.argsort(groups.ravel(), kind="stable"), []
    for members in np.split(order, counts.cumsum()[:-1]):
        own, image = rows[members], max(int(rows[members[0], 0]), 0)
        own[:, 0] = np.minimum(own[:, 0], 0)
        starts, ends = cells[members].min((0, 2)).tolist(), (cells[members].max((0, 2)) + 1).tolist()
        cuts = {batch: slice(image, image + 1)}
        cuts |= {axis: slice(start, end) for axis, start, end in zip(spatial, starts, ends, strict=True)}
        crop = x[tuple(cuts.get(axis, slice(None)) for axis in range(x.ndim))].rechunk(dict.fromkeys(cuts, -1))
        sizes = dict(zip(cuts, (len(own), *settings.bins), strict=True))
        results.append(
            crop.map_blocks(
                partial(_pool_crop, settings, maps.layout, maps.scales, (tuple(starts), maps.sizes(x.shape)), own),
                chunks=tuple(sizes.get(axis, crop.chunks[axis]) for axis in range(x.ndim)),
                meta=np.empty((0,) * x.ndim, dtype),
                token="roi_align",
            )
        )
    return da.take(da.concatenate(results, batch), np.argsort(order), batch)
