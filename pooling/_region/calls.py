"""The forward and backward call that all region operators share."""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

import pooling._kernels as _kernels
from pooling._core.arrays import (
    FLOAT32,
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
from pooling._core.narrowing import narrowed
from pooling._region.boxes import CORNERS, box_rows

MOST_SAMPLES = 256
MOST_BINS = 2**16
_POOLED_SHAPE = "the shape of the forward result"

type Scale = float | Sequence[float]


class Settings(NamedTuple):
    """How an operator cuts a box into bins and reduces each; the kernel reads these fields."""

    kind: str
    bins: Shape
    reducer: str = "avg"
    groups: Shape = (1, 1)
    samples: int = 0
    aligned: bool = False
    end_inclusive: bool = False
    rounds_down: bool = False
    offset_scale: float = 0.0
    empty: float = 0.0
    clockwise: bool = False
    far_corner: bool = False


def bin_counts(name: str, value: Any, rank: int = 2) -> Shape:
    """Return one count for each spatial axis."""
    sizes = per_axis(name, value if type(value) is int else frozen(name, value), rank)
    return tuple([integer(name, size, 1, MOST_BINS) for size in sizes])


def scale(name: str, value: Any, least: float = 1e-9) -> float:
    """Return a factor small enough that float32 coordinates stay finite."""
    number = real(name, value)
    if not least <= number <= 1e9:
        raise ValueError(f"{name} must be from {least:g} to 1e9, got {number}")
    return number


def _scales(name: str, value: Any, rank: int) -> tuple[float, ...]:
    if isinstance(value, tuple | list) or getattr(value, "ndim", 0) == 1:
        return per_axis(name, tuple([scale(name, each) for each in value]), rank)
    return (scale(name, value),) * rank


@lru_cache(maxsize=64)
def _axes(layout: str, ndim: int, any_rank: bool) -> Shape:
    """Return the axes in the order of (N, C, ...)."""
    if ndim == 4 or (any_rank and ndim in (3, 5)):
        spatial, batch, channel, _ = parse_layout(layout, (1,) * ndim)
        is_ordered = len(spatial) == 1 or "DHW"[-len(spatial) :] in layout.upper() or "01" in layout
        if batch is not None and channel is not None and len(spatial) == ndim - 2 and is_ordered:
            return batch, channel, *spatial
    raise ValueError(
        f"region operators take a 4-D map with axes N, C, H and W, got {ndim} axes and layout={layout!r}; "
        "use 'NCHW', 'NHWC' or 'c01b', and x[None] for a single image"
        "; roi_align also takes series and volumes with axes N and C, such as 'NCL' and 'NCDHW'"
    )


class Maps:
    """The feature maps of a call, one for each pyramid level. In backward, shapes may stand in for arrays."""

    crop: tuple[Shape, Shape] | None = None  # If x is part of a larger map, this is its start and that map's size.

    def __init__(
        self,
        features: Sequence[Any],
        layout: Any,
        scales: Sequence[Any],
        needs_values: bool = True,
        any_rank: bool = False,
        scale_name: str = "spatial_scale",
    ) -> None:
        name = "x" if len(features) == 1 else "features"
        given = [array_or_shape(name, x) for x in features]
        self.shapes, ndim = [shape for _, shape in given], len(given[0][1])
        if layout is None and any_rank and ndim in (3, 5):
            layout = "NCL" if ndim == 3 else "NCDHW"
        elif type(layout) is not str:
            layout = str(parse_layout(layout, self.shapes[0] if ndim == 4 else (1,) * 4).name)
        self.layout, self.axes, self.rank = layout, _axes(layout, ndim, any_rank), ndim - 2
        self.scales = [_scales(scale_name, each, self.rank) for each in scales]
        batch, channel = self.axes[:2]
        self.images, self.channels = self.shapes[0][batch], self.shapes[0][channel]
        for x, shape in given:
            if x is None and needs_values:
                raise TypeError(f"{name} is the shape {shape}, but this result depends on values; pass the array")
            if len(shape) != ndim or (shape[batch], shape[channel]) != (self.images, self.channels):
                raise ValueError(f"features has shapes {self.shapes}; all levels must have the same batch and channels")
            if 0 in shape and 0 in self.sizes(shape):
                raise ValueError(f"{name} has shape {shape}, with an empty spatial axis; only N and C may be empty")
        self.model = given[0][0]
        self.arrays = [_readable(name, x) for x, _ in given if x is not None and needs_values]
        if len({x.dtype for x in self.arrays}) > 1:
            raise TypeError(f"features has dtypes {[x.dtype.name for x in self.arrays]}; give all levels the same one")

    def sizes(self, shape: Shape) -> Shape:
        """Return the spatial part of a shape."""
        return shape[self.axes[2] : self.axes[-1] + 1]

    def boxes(self, rois: Any) -> Boxes:
        """Check upright boxes on these maps."""
        return Boxes(box_rows(rois, self.images, CORNERS[self.rank]))

    def shapes_only(self) -> Maps:
        """Return the same maps for a kernel that must not read their values."""
        bare = copy(self)
        bare.arrays = []
        return bare

    def order(self, model: Array) -> tuple[int, ...] | None:
        """Return the memory order of results: that of the first map, or of `model` if only shapes were given."""
        model = model if self.model is None else self.model
        if model.flags.c_contiguous or model.ndim != len(self.axes):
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
        return tuple([sizes[axis] for axis in range(len(sizes))])

    def planar(self, array: Array | None) -> Array | None:
        """View an array in the caller's layout as (N, C, ...)."""
        return None if array is None else array.transpose(self.axes)


def cells_reached(settings: Settings, maps: Maps, dtype: DType, rows: Array) -> Array:
    """Return, for each box and spatial axis, the first cell that it reads from a map and the one after its last."""
    cells, single = np.empty((len(rows), maps.rank, 2), INT64), float_type(dtype).itemsize < 8
    engine = _kernels.load("region", "float32" if single else "float64")
    sizes = maps.sizes(maps.shapes[0])
    engine.cells_reached(settings, single, maps.scales[0], sizes, np.ascontiguousarray(rows), cells)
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
    levels, precise = [], False
    for number, (shape, scales) in enumerate(zip(maps.shapes, maps.scales, strict=True)):
        x = maps.planar(maps.arrays[number]) if maps.arrays else None
        levels.append((x, maps.planar(gradients[number]) if gradients else None, scales, maps.crop))
        if settings.reducer != "avg":
            # float32 lanes could not count the cells or the samples of a huge map.
            cells = prod([size + 2 for size in (maps.crop[1] if maps.crop else maps.sizes(shape))])
            precise |= cells >= 2**24 // (1 if settings.reducer == "cell" else 4**maps.rank)
    single = float_type((pooled if maps.model is None else maps.model).dtype).itemsize < 8
    narrow = single and not precise and float_type(pooled.dtype) != FLOAT64
    arguments = direction, settings, single, levels, *boxes, maps.planar(pooled), maps.planar(indices)
    outcome = _kernels.load("region", "float32" if narrow else "float64").pool(*arguments, **options)
    if type(outcome) is str and outcome == "crowded":
        return _kernels.load("region", "float64").pool(*arguments, **options)
    return outcome


@np.errstate(over="ignore", invalid="ignore")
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
        if outcome == "overflow" and settings.reducer != "cell" and x.dtype.kind == "f":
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
    order = memory_order(grad.shape, grad.strides, maps.axes[2:], True) if grad.ndim == len(maps.axes) else None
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
    # Half floats are added up in a packed copy of all cells between the boxes. That copy pads few channels to a whole
    # vector, and for indices spans the map, so there a float32 gradient is quicker.
    widens = dtype.itemsize == 2 and (indices is not None or maps.channels < 8)
    results, direct = [], None
    for shape, out in zip(maps.shapes, outs, strict=True):
        target = Form(shape, dtype, maps.order(grad))
        # An error may still come from a later level's `out`, or from an index.
        is_safe = out is not None and target.accepts(out, grad, *maps.arrays, *boxes)
        if widens:
            results.append(target.with_type(FLOAT32).zeros())
        elif is_safe and indices is None and len(outs) == 1:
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
        raise bad_index(indices, prod(maps.sizes(shape)))
    if widens:
        results = [narrowed(result, Form(result.shape, dtype, maps.order(grad))) for result in results]
    return [deliver(result, out) for result, out in zip(results, outs, strict=True)]


def slopes(settings: Settings, maps: Maps, boxes: Boxes, grad: Any) -> Array:
    """Return the float64 gradient with respect to where each bin lies, shaped (K, 2 * classes, height, width)."""
    grad, form = gradient_operand(settings, maps, boxes, grad)
    shape = (len(boxes.rows), 2, *settings.bins) if boxes.offsets is None else boxes.offsets.shape
    if not (form.size and maps.images):
        return np.zeros(shape)
    by_block: Array = _run("slopes", settings, maps, boxes, grad, new_slopes=lambda blocks: np.zeros((blocks, *shape)))
    return by_block.sum(0)
