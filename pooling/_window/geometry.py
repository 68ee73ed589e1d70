"""Where windows fall. Conventions and paddings end here: kernels see only the numbers in an `Axis`."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple, SupportsIndex

import numpy as np

from pooling._core.arrays import Array
from pooling._core.checks import LARGEST_SIZE, Sizes, choice, flag, frozen, integer, per_axis
from pooling._core.layout import Axes, Layout, parse_layout
from pooling._core.validity import as_number
from pooling._operands import are_frozen

type Padding = Sizes | Sequence[SupportsIndex | Sequence[SupportsIndex]] | NamedPadding
type NamedPadding = Literal["valid", "same", "same_lower"]
type Convention = Literal["valid", "full", "caffe", "ceil"]
type OneBorder = Literal["reflect", "mirror", "nearest", "wrap"] | complex | None
type Border = OneBorder | Sequence[OneBorder]
type OutputSize = SupportsIndex | Sequence[SupportsIndex | None]
# A function that gives the axes for some lengths, and its other arguments. It is a cache key.
type Windows = tuple[Any, ...]

CONVENTIONS = ("valid", "full", "caffe", "ceil")
NAMED_PADDINGS = ("valid", "same", "same_lower")
BORDERS = ("reflect", "mirror", "nearest", "wrap")


class Axis(NamedTuple):
    """Window i reads `kernel` cells, `dilation` apart, from ``i * stride - before``. Kernel 0 means adaptive bins.

    A border is no padding here. It makes the axis longer, and position p of that stands for cell ``p + origin`` of
    the `cells` that the array has.
    """

    length: int
    windows: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    border: Any = None
    origin: int = 0
    cells: int = 0
    is_part: bool = False
    wanted: tuple[int, int] | None = None  # If this is given, only so many windows from the first are computed.
    longest: int = 0  # If this is given, bins of at most so many cells lie between edges that come with each call.

    @property
    def stored(self) -> int:
        """The cells that the array has along this axis."""
        return self.cells or self.length

    def part(self, windows: range) -> Axis:
        """Return the axis of some of the windows of a bordered axis."""
        start = windows.start * self.stride
        length = min((len(windows) - 1) * self.stride + self.extent, self.length - start)
        return self._replace(length=length, windows=len(windows), origin=self.origin + start, is_part=True)

    def padded(self) -> Axis:
        """Return the same windows with empty padding in place of a border."""
        if self.border is None:
            return self
        return Axis(self.cells, *self[1:5], -self.origin, self.length - self.cells + self.origin)

    def repeated_cells(self, positions: range) -> Array:
        """Return the cell that each position stands for, or -1 for a constant."""
        cells, length = np.arange(positions.start, positions.stop) + self.origin, self.stored
        if not isinstance(self.border, str):
            return np.where((cells >= 0) & (cells < length), cells, -1)
        if self.border == "nearest" or length == 1:
            return cells.clip(0, length - 1)
        period = {"wrap": length, "reflect": 2 * length, "mirror": 2 * length - 2}[self.border]
        cells %= period
        return np.where(cells < length, cells, period - cells - (self.border == "reflect"))

    @property
    def extent(self) -> int:
        """The cells from a window's first to its last."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        """The cells by which rounding up takes the last sliding window beyond the padding."""
        reach = (self.windows - 1) * self.stride + self.extent
        return max(0, reach - self.before - self.length - self.after) if self.kernel else 0

    @property
    def inner_windows(self) -> range:
        """The sliding windows that lie wholly within the data."""
        first = min(-(-self.before // self.stride), self.windows)
        return range(first, max(first, min(self.windows, (self.before + self.length - self.extent) // self.stride + 1)))

    @property
    def edges(self) -> list[range]:
        """The sliding windows before those and after them, if there are any."""
        inner = self.inner_windows
        return [each for each in (range(inner.start), range(inner.stop, self.windows)) if each and self.kernel]

    def count_cells(self, windows: range) -> Array:
        """Return how many cells of the data each of some sliding windows reads."""
        starts = np.arange(windows.start, windows.stop) * self.stride - self.before
        skipped = -(starts.clip(max=0) // self.dilation)
        return ((-((starts - self.length) // self.dilation)).clip(max=self.kernel) - skipped).clip(0)


def sliding(kernel_size: Any, stride: Any, padding: Any, dilation: Any, convention: Any, border: Any = None) -> Windows:
    """Describe sliding windows."""
    if not are_frozen(kernel_size, 1 if stride is None else stride, padding, dilation):
        kernel_size = frozen("kernel_size", kernel_size)
        stride = None if stride is None else frozen("stride", stride)
        padding = padding if isinstance(padding, str) else frozen("padding", padding)
        dilation = frozen("dilation", dilation)
    if type(convention) is not str:
        convention = choice("convention", convention, CONVENTIONS)
    if border is None:
        return sliding_axes, kernel_size, stride, padding, dilation, convention
    each = isinstance(border, tuple | list) or getattr(border, "ndim", 0) == 1
    border = tuple(map(_one_border, border)) if each else _one_border(border)
    return sliding_axes, kernel_size, stride, padding, dilation, convention, border


def _one_border(border: Any) -> Any:
    if border is None or isinstance(border, str):
        if border == "constant":
            raise ValueError("border='constant' needs its value; pass that number itself, as in border=0")
        return None if border is None else choice("border", border, BORDERS)
    if isinstance(border, complex | np.complexfloating):
        return complex(border) if border.imag else as_number("border", border.real)
    return as_number("border", border)


def part_of_borders(windows: Windows, part: Callable[[Any], Any]) -> Windows:
    """Return the same windows with a function of each constant border."""
    if windows[0] is not sliding_axes or len(windows) < 7:
        return windows

    def change(border: Any) -> Any:
        return border if border is None or isinstance(border, str) else _one_border(part(border))

    return *windows[:6], tuple(map(change, windows[6])) if type(windows[6]) is tuple else change(windows[6])


def has_unequal_constants(windows: Windows) -> bool:
    """Tell whether different constant borders meet, so that the order of the axes decides what fills a corner."""
    if windows[0] is fixed_axes:
        borders = {axis.border for axis in windows[1]}
    elif windows[0] is sliding_axes and len(windows) > 6 and type(windows[6]) is tuple:
        borders = set(windows[6])
    else:
        return False
    return len(borders - {None, *BORDERS}) > 1


class Fixed(tuple[Any, ...]):
    """Windows whose axes are known already. As `output_size`, it stands for some of a larger array's bins."""

    __slots__ = ()


def fixed(axes: Sequence[Axis], counts_padding: bool = False) -> Windows:
    """Describe windows by their axes."""
    return fixed_axes, tuple(axes), counts_padding


def fixed_axes(_lengths: tuple[int, ...], axes: tuple[Axis, ...], _counts_padding: bool) -> list[Axis]:
    """Return the axes that were given."""
    return list(axes)


@lru_cache(maxsize=256)
def arrange(windows: Windows, layout: Any, shape: tuple[int, ...]) -> tuple[Windows, Layout]:
    """Return windows that have sizes only for the spatial axes, and the layout that they go with."""
    ndim = len(shape)
    if layout is not None or ndim < 3 or windows[0] is not sliding_axes:
        return windows, parse_layout(layout, shape)
    if type(windows[1]) is not tuple or len(windows[1]) != ndim:
        return windows, parse_layout(layout, shape)
    names = ("kernel_size", "stride", "padding", "dilation", "convention", "border")
    sizes = {
        name: per_axis(name, value, ndim)
        for name, value in zip(names, windows[1:], strict=False)
        if type(value) is tuple
    }
    plain: dict[str, list[Any]] = {"kernel_size": [1], "stride": [1], "padding": [0, (0, 0)]}
    spatial = [
        axis for axis in range(ndim) if any(sizes[name][axis] not in plain[name] for name in plain if name in sizes)
    ] or [ndim - 1]
    if len(spatial) > 3:
        raise ValueError(f"kernel_size={windows[1]} pools {len(spatial)} axes; at most three entries may be above 1")
    narrowed = [tuple([value[axis] for axis in spatial]) if type(value) is tuple else value for value in windows]
    return tuple(narrowed), parse_layout(Axes(spatial), shape)


def adaptive(output_size: Any) -> Windows:
    """Describe adaptive bins; None keeps an axis as it is."""
    if type(output_size) is Fixed:
        return tuple(output_size)
    if are_frozen(output_size):
        return adaptive_axes, output_size
    if isinstance(output_size, tuple | list) and any(size is None for size in output_size):
        return adaptive_axes, tuple(size if size is None else frozen("output_size", size) for size in output_size)
    return adaptive_axes, frozen("output_size", output_size)


def whole(keepdims: Any) -> Windows:
    """Describe one window over everything."""
    return whole_axes, keepdims is True or flag("keepdims", keepdims)


def drops_axes(windows: Windows) -> bool:
    """Tell whether the result leaves out the spatial axes."""
    return windows[0] is whole_axes and not windows[1]


def pads_by_number(windows: Windows) -> bool:
    """Tell whether padding counts in an average by default."""
    return windows[2] if windows[0] is fixed_axes else windows[0] is sliding_axes and not isinstance(windows[3], str)


@lru_cache(maxsize=256)
def _sizes_by_axis(
    rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any, convention: str
) -> tuple[list[tuple[int, int, int, Any]], bool]:
    """Check what no length affects. Return each axis's sizes, and whether a window must start within the data."""
    choice("convention", convention, CONVENTIONS)
    kernels = per_axis("kernel_size", kernel_size, rank)
    strides = kernels if stride is None else per_axis("stride", stride, rank)
    if isinstance(padding, str):
        choice("padding", padding, NAMED_PADDINGS)
        if convention != "valid":
            raise ValueError(
                f"padding={padding!r} fixes the output length, so it cannot go with convention={convention!r}; "
                "leave out the convention, or give the padding in numbers"
            )
    paddings, gaps = per_axis("padding", padding, rank), per_axis("dilation", dilation, rank)
    sizes = [
        (integer("kernel_size", kernel, 1), integer("dilation", gap, 1), integer("stride", step, 1), pad)
        for kernel, gap, step, pad in zip(kernels, gaps, strides, paddings, strict=True)
    ]
    return sizes, convention == "ceil" or (convention == "caffe" and any(pad not in (0, (0, 0)) for pad in paddings))


def sliding_axes(
    lengths: tuple[int, ...],
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    convention: str,
    border: Any = None,
) -> list[Axis]:
    """Return the axes of sliding windows."""
    sizes, drops_late = _sizes_by_axis(len(lengths), kernel_size, stride, padding, dilation, convention)
    axes = []
    for length, (kernel, gap, step, pad), edge in zip(
        lengths, sizes, per_axis("border", border, len(lengths)), strict=True
    ):
        extent = (kernel - 1) * gap + 1
        before, after = _padding_pair(pad, length, extent, step)
        room = length + before + after - extent
        count = (room // step if convention == "valid" else -(-room // step)) + 1
        if drops_late and (count - 1) * step >= length + before:
            count -= 1
        if count < 1:
            raise ValueError(
                f"kernel_size={kernel_size} with dilation={dilation} spans {extent} cells, more than an axis of length "
                f"{length} with padding={padding!r} has; use a smaller window or more padding, and check the layout"
            )
        if edge is None or not before + after:
            axes.append(Axis(length, count, kernel, step, gap, before, after))
        else:
            axes.append(Axis(before + length + after, count, kernel, step, gap, 0, 0, edge, -before, length))
    return axes


def _padding_pair(padding: Any, length: int, extent: int, stride: int) -> tuple[int, int]:
    if type(padding) is int:
        return integer("padding", padding, 0), padding
    if padding == "valid":
        return 0, 0
    if isinstance(padding, str):
        total = max((length - 1) // stride * stride + extent - length, 0)
        if total > 2 * LARGEST_SIZE:
            raise ValueError(f"padding={padding!r} would add {total} cells; use a smaller kernel_size or dilation")
        before = total // 2 if padding == "same" else total - total // 2
        return before, total - before
    if len(padding) != 2:
        raise ValueError(f"padding has the entry {padding}; each must be an integer or a (before, after) pair")
    return integer("padding", padding[0], 0), integer("padding", padding[1], 0)


def adaptive_axes(lengths: tuple[int, ...], output_size: Any) -> list[Axis]:
    """Return the axes of adaptive bins; bins that divide an axis evenly are sliding windows."""
    axes = []
    for length, size in zip(lengths, per_axis("output_size", output_size, len(lengths)), strict=True):
        count = length if size is None else integer("output_size", size, 1, min(LARGEST_SIZE, 2**61 // length))
        axes.append(Axis(length, count, 0) if length % count else Axis(length, count, length // count, length // count))
    return axes


def whole_axes(lengths: tuple[int, ...], _keepdims: bool) -> list[Axis]:
    """Return the axes of a global pool."""
    return [Axis(length, 1, length, length) for length in lengths]


def resolve(windows: Windows, shape: Sequence[int], spatial: Sequence[int]) -> tuple[list[Axis], tuple[int, ...]]:
    """Return the axes in the order of `spatial`, and the result's shape with all its axes kept."""
    lengths, pooled = tuple([shape[axis] for axis in spatial]), list(shape)
    if 0 in lengths:
        raise ValueError(f"x has shape {shape}, with an empty spatial axis; only N and C may be empty")
    axes: list[Axis] = windows[0](lengths, *windows[1:])
    for number, axis in zip(spatial, axes, strict=True):
        pooled[number] = axis.wanted[1] if axis.wanted else axis.windows
    return axes, tuple(pooled)
