"""The forward and backward call that all region operators share."""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

import pooling._kernels as _kernels
from pooling._core.arrays import (
    FLOAT64,
    INT64,
    Array,
    DType,
    Form,
    Shape,
    array_or_shape,
    as_array,
    bad_index,
    deliver,
    element_type,
    float_type,
    index_operand,
)
from pooling._core.checks import frozen, integer, per_axis, real
from pooling._core.explain import note_copy
from pooling._core.layout import memory_order, parse_layout

MOST_SAMPLES = 256
MOST_BINS = 2**16
_POOLED_SHAPE = "the shape of the forward result"


class Settings(NamedTuple):
    """How an operator cuts a box into bins and reduces each; the kernel reads these fields."""

    kind: str
    bins: tuple[int, int]
    reducer: str = "avg"
    groups: tuple[int, int] = (1, 1)
    samples: int = 0
    aligned: bool = False
    end_inclusive: bool = False
    rounds_down: bool = False
    offset_scale: float = 0.0
    empty: float = 0.0


def pair(name: str, value: Any) -> tuple[int, int]:
    """Return a height and a width."""
    height, width = per_axis(name, value if type(value) is int else frozen(name, value), 2)
    return integer(name, height, 1, MOST_BINS), integer(name, width, 1, MOST_BINS)


def scale(name: str, value: Any, least: float = 1e-9) -> float:
    """Return a factor small enough that float32 coordinates stay finite."""
    number = real(name, value)
    if not least <= number <= 1e9:
        raise ValueError(f"{name} must be from {least:g} to 1e9, got {number}")
    return number


@lru_cache(maxsize=64)
def _axes(layout: str, ndim: int) -> tuple[int, int, int, int]:
    if ndim == 4:
        spatial, batch, channel, _ = parse_layout(layout, (1,) * ndim)
        if batch is not None and channel is not None and ("HW" in layout.upper() or "01" in layout):
            return batch, channel, spatial[0], spatial[1]
    raise ValueError(
        f"region operators take a 4-D map with axes N, C, H and W, got {ndim} axes and layout={layout!r}; "
        "use 'NCHW', 'NHWC' or 'c01b', and x[None] for a single image"
    )


class Maps:
    """The feature maps of a call, one for each pyramid level. In backward, shapes may stand in for arrays."""

    crop: tuple[int, int, int, int] | None = None  # (top, left, height, width) if x is part of a larger map

    def __init__(
        self, features: Sequence[Any], layout: Any, scales: Sequence[float], needs_values: bool = True
    ) -> None:
        name = "x" if len(features) == 1 else "features"
        given = [array_or_shape(name, x) for x in features]
        self.shapes, self.scales = [shape for _, shape in given], scales
        if type(layout) is not str:
            layout = str(parse_layout(layout, self.shapes[0] if len(self.shapes[0]) == 4 else (1,) * 4).name)
        self.axes = batch, channel, row, column = _axes(layout, len(self.shapes[0]))
        self.images, self.channels = self.shapes[0][batch], self.shapes[0][channel]
        for x, shape in given:
            if x is None and needs_values:
                raise TypeError(f"{name} is the shape {shape}, but this result depends on values; pass the array")
            if len(shape) != 4 or (shape[batch], shape[channel]) != (self.images, self.channels):
                raise ValueError(f"features has shapes {self.shapes}; all levels must have the same batch and channels")
            if not shape[row] * shape[column]:
                raise ValueError(f"{name} has shape {shape}, with an empty spatial axis; only N and C may be empty")
        self.model = given[0][0]
        self.arrays = [_readable(name, x) for x, _ in given if x is not None and needs_values]
        if len({x.dtype for x in self.arrays}) > 1:
            raise TypeError(f"features has dtypes {[x.dtype.name for x in self.arrays]}; give all levels the same one")

    def shapes_only(self) -> Maps:
        """Return the same maps for a kernel that must not read their values."""
        bare = copy(self)
        bare.arrays = []
        return bare

    def order(self, model: Array) -> tuple[int, ...] | None:
        """Return the memory order of results: that of the first map, or of `model` if only shapes were given."""
        model = model if self.model is None else self.model
        if model.flags.c_contiguous or model.ndim != 4:
            return None
        return memory_order(model.shape, model.strides, self.axes[2:], True)

    def pooled_shape(self, settings: Settings, boxes: int) -> Shape:
        """Return the shape of the forward result."""
        groups = settings.groups[0] * settings.groups[1]
        if self.channels % groups:
            raise ValueError(
                f"x has {self.channels} channels, which {settings.groups[0]}x{settings.groups[1]} groups do not "
                "divide; give it one channel for each output channel and group, or change output_size"
            )
        sizes = dict(zip(self.axes, (boxes, self.channels // groups, *settings.bins), strict=True))
        return sizes[0], sizes[1], sizes[2], sizes[3]

    def planar(self, array: Array | None) -> Array | None:
        """View an array in the caller's layout as (N, C, H, W)."""
        return None if array is None else array.transpose(self.axes)


def cells_reached(settings: Settings, maps: Maps, dtype: DType, rows: Array) -> Array:
    """Return the (top, bottom, left, right) of the cells that each box reads from a map; the ends are exclusive."""
    cells, single = np.empty((len(rows), 4), INT64), float_type(dtype).itemsize < 8
    height, width = (maps.shapes[0][axis] for axis in maps.axes[2:])
    engine = _kernels.load("region", "float32" if single else "float64")
    engine.cells_reached(settings, single, maps.scales[0], height, width, np.ascontiguousarray(rows), cells)
    return cells


def _readable(name: str, x: Array) -> Array:
    """Return x as it is, whatever its strides, unless it is unaligned or byte-swapped."""
    dtype = element_type(name, x.dtype)
    if x.flags.aligned and x.dtype.isnative:
        return x
    note_copy("an unaligned or byte-swapped map", x)
    return x.astype(dtype)


class Boxes(NamedTuple):
    """Checked rows, each box's pyramid level, and each bin's offsets."""

    rows: Array
    levels: Array | None = None
    offsets: Array | None = None


def _run(
    direction: str,
    settings: Settings,
    maps: Maps,
    boxes: Boxes,
    pooled: Array,
    indices: Array | None = None,
    gradients: Sequence[Array] = (),
    **options: Any,
) -> Any:
    levels, long_sums, cells = [], False, 0
    for number, (shape, spatial_scale) in enumerate(zip(maps.shapes, maps.scales, strict=True)):
        height, width = maps.crop[2:] if maps.crop else (shape[maps.axes[2]], shape[maps.axes[3]])
        x = maps.planar(maps.arrays[number]) if maps.arrays else None
        levels.append((x, maps.planar(gradients[number]) if gradients else None, spatial_scale, maps.crop))
        long_sums |= max(height, width) > 2048 or height // settings.bins[0] + width // settings.bins[1] > 256
        cells = max(cells, (height + 2) * (width + 2))
    single = float_type((pooled if maps.model is None else maps.model).dtype).itemsize < 8
    # float32 lanes would let the sums of huge bins drift, and could not count the cells of a huge map.
    if settings.reducer == "avg":
        precise = long_sums and not settings.samples and settings.kind in ("align", "rfcn", "torchvision")
    else:
        precise = cells >= 2**24 // (1 if settings.reducer == "cell" else 16)
    narrow = single and not precise and float_type(pooled.dtype) != FLOAT64
    arguments = direction, settings, single, levels, *boxes, maps.planar(pooled), maps.planar(indices)
    outcome = _kernels.load("region", "float32" if narrow else "float64").pool(*arguments, **options)
    if type(outcome) is str and outcome == "crowded":
        return _kernels.load("region", "float64").pool(*arguments, **options)
    return outcome


def _redo_overflows(settings: Settings, maps: Maps, boxes: Boxes, result: Array) -> None:
    """Mend means of the very largest floats, which overflow where rounding makes their weights add up to over 1."""
    if np.isfinite(result).all():
        return
    halved, halves, most = copy(maps), np.empty_like(result), np.finfo(result.dtype).max / 2
    halved.arrays = [x / 2 for x in maps.arrays]
    _run("forward", settings, halved, boxes, halves)
    np.copyto(result, halves.clip(-most, most) * 2, where=~np.isfinite(result) & np.isfinite(halves))


def forward(settings: Settings, maps: Maps, boxes: Boxes, out: Any, locates: bool = False) -> Any:
    """Pool each box."""
    x = maps.arrays[0]
    # The kernels write any order, so a C-ordered `out` needs no temporary whatever x's order is.
    order = None if isinstance(out, np.ndarray) and out.flags.c_contiguous else maps.order(x)
    form = Form(maps.pooled_shape(settings, len(boxes.rows)), float_type(x.dtype), order)
    result = form.target(out, *maps.arrays, *boxes)
    indices = form.with_type(INT64).empty() if locates else None
    if form.size:
        outcome = _run("forward", settings, maps, boxes, result, indices, interruptible=result is not out)
        if outcome == "overflow" and indices is None and x.dtype.kind == "f":
            _redo_overflows(settings, maps, boxes, result)
        padding = boxes.rows[:, 0] < 0
        if padding.any():
            result.transpose(maps.axes)[padding] = 0
            if indices is not None:
                indices.transpose(maps.axes)[padding] = -1
    result = deliver(result, out)
    return result if indices is None else (result, indices)


def gradient_operand(settings: Settings, maps: Maps, boxes: Boxes, grad: Any) -> tuple[Array, Form]:
    """Return `grad` as a dense array, and its form."""
    grad = as_array("grad", grad)
    order = memory_order(grad.shape, grad.strides, maps.axes[2:], True) if grad.ndim == 4 else None
    form = Form(maps.pooled_shape(settings, len(boxes.rows)), element_type("grad", grad.dtype), order)
    return form.operand("grad", grad, _POOLED_SHAPE), form


def backward(
    settings: Settings, maps: Maps, boxes: Boxes, grad: Any, outs: Sequence[Any], indices: Any = None
) -> list[Array]:
    """Return the gradient of each map."""
    grad, form = gradient_operand(settings, maps, boxes, grad)
    if indices is not None:
        indices = index_operand(indices, form.with_type(INT64), _POOLED_SHAPE)
    dtype: DType = float_type(grad.dtype)
    results, direct = [], None
    for shape, out in zip(maps.shapes, outs, strict=True):
        target = Form(shape, dtype, maps.order(grad))
        # An error may still come from a later level's `out`, or from an index.
        if out is not None and target.accepts(out, grad, *maps.arrays, *boxes) and indices is None and len(outs) == 1:
            direct = out
            results.append(out)
        else:
            results.append(target.zeros())
    # `out` is cleared only once the kernel has its scratch, so that a failed call leaves it as it was.
    options: dict[str, Any] = {} if direct is None else {"ready": partial(direct.fill, 0), "interruptible": False}
    if not (form.size and maps.images):
        for result in results:
            result.fill(0)
    elif _run("backward", settings, maps, boxes, grad, indices, results, **options) == "bad index":
        indices = np.where(
            boxes.rows[:, 0].reshape([-1 if axis == maps.axes[0] else 1 for axis in range(4)]) < 0, -1, indices
        )
        raise bad_index(indices, shape[maps.axes[2]] * shape[maps.axes[3]])
    return [deliver(result, out) for result, out in zip(results, outs, strict=True)]


def slopes(settings: Settings, maps: Maps, boxes: Boxes, grad: Any) -> Array:
    """Return the float64 gradient with respect to where each bin lies, shaped (K, 2 * classes, height, width)."""
    grad, form = gradient_operand(settings, maps, boxes, grad)
    shape = (len(boxes.rows), 2, *settings.bins) if boxes.offsets is None else boxes.offsets.shape
    if not (form.size and maps.images):
        return np.zeros(shape)
    by_block: Array = _run("slopes", settings, maps, boxes, grad, new_slopes=lambda blocks: np.zeros((blocks, *shape)))
    return by_block.sum(0)
