"""Where windows fall. Conventions and paddings end here: kernels see only the numbers in an `Axis`."""

from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from pooling._core.arrays import Array
from pooling._core.checks import LARGEST_SIZE, Sizes, choice, flag, frozen, integer, per_axis
from pooling._operands import are_frozen

type Padding = Sizes | Sequence[SupportsIndex | Sequence[SupportsIndex]] | str
type OutputSize = SupportsIndex | Sequence[SupportsIndex | None]
# A function that gives the axes for some lengths, and its other arguments. It is a cache key.
type Windows = tuple[Any, ...]

CONVENTIONS = ("valid", "full", "caffe", "ceil")
NAMED_PADDINGS = ("valid", "same", "same_lower")


class Axis(NamedTuple):
    """Window i reads `kernel` cells, `dilation` apart, from ``i * stride - before``. Kernel 0 means adaptive bins."""

    length: int
    windows: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def extent(self) -> int:
        """The cells from a window's first to its last."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        """The cells by which rounding up takes the last sliding window beyond the padding."""
        reach = (self.windows - 1) * self.stride + self.extent
        return max(0, reach - self.before - self.length - self.after) if self.kernel else 0

    def empty_windows(self) -> Array:
        """Tell for each sliding window whether it reads no cell of the data."""
        starts = np.arange(self.windows) * self.stride - self.before
        skipped = -(starts.clip(max=0) // self.dilation)
        return (skipped >= self.kernel) | (starts + skipped * self.dilation >= self.length)


def sliding(kernel_size: Any, stride: Any, padding: Any, dilation: Any, convention: Any) -> Windows:
    """Describe sliding windows."""
    if not are_frozen(kernel_size, 1 if stride is None else stride, padding, dilation):
        kernel_size = frozen("kernel_size", kernel_size)
        stride = None if stride is None else frozen("stride", stride)
        padding = padding if isinstance(padding, str) else frozen("padding", padding)
        dilation = frozen("dilation", dilation)
    if type(convention) is not str:
        convention = choice("convention", convention, CONVENTIONS)
    return sliding_axes, kernel_size, stride, padding, dilation, convention


def adaptive(output_size: Any) -> Windows:
    """Describe adaptive bins; None keeps an axis as it is."""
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
    return windows[0] is sliding_axes and not isinstance(windows[3], str)


def sliding_axes(
    lengths: tuple[int, ...], kernel_size: Any, stride: Any, padding: Any, dilation: Any, convention: str
) -> list[Axis]:
    """Return the axes of sliding windows."""
    rank = len(lengths)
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
    paddings = per_axis("padding", padding, rank)
    caffe_drops = convention == "caffe" and any(pad not in (0, (0, 0)) for pad in paddings)
    axes = []
    for length, kernel, step, gap, pad in zip(
        lengths, kernels, strides, per_axis("dilation", dilation, rank), paddings, strict=True
    ):
        extent = (integer("kernel_size", kernel, 1) - 1) * integer("dilation", gap, 1) + 1
        integer("stride", step, 1)
        before, after = _padding_pair(pad, length, extent, step)
        room = length + before + after - extent
        count = (room // step if convention == "valid" else -(-room // step)) + 1
        if (caffe_drops or convention == "ceil") and (count - 1) * step >= length + before:
            count -= 1
        if count < 1:
            raise ValueError(
                f"kernel_size={kernel_size} with dilation={dilation} spans {extent} cells, more than an axis of length "
                f"{length} with padding={padding!r} has; use a smaller window or more padding, and check the layout"
            )
        axes.append(Axis(length, count, kernel, step, gap, before, after))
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


def resolve(windows: Windows, shape: tuple[int, ...], spatial: range) -> tuple[list[Axis], tuple[int, ...]]:
    """Return the spatial axes for an input shape, and the result's shape with all its axes kept."""
    lengths = shape[spatial.start : spatial.stop]
    if 0 in lengths:
        raise ValueError(f"x has shape {shape}, with an empty spatial axis; only N and C may be empty")
    axes: list[Axis] = windows[0](lengths, *windows[1:])
    return axes, (*shape[: spatial.start], *[axis.windows for axis in axes], *shape[spatial.stop :])
