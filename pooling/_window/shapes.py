"""Shapes of results, without computing them."""

from collections.abc import Sequence

from pooling._core.arrays import Shape, as_shape
from pooling._core.checks import Sizes
from pooling._core.layout import axes_or_layout
from pooling._window.geometry import Convention, Padding, arrange, resolve, sliding


def output_shape(
    shape: Sequence[int],
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    convention: Convention = "valid",
    layout: str | None = None,
    axes: Sizes | None = None,
) -> Shape:
    """Return the shape that a sliding-window operator gives for an input of `shape`.

    Parameters
    ----------
    shape : sequence of int
        The whole shape of the input.
    kernel_size, stride, padding, dilation, convention, layout
        As in :func:`max_pool`.

    Returns
    -------
    tuple of int

    Examples
    --------
    >>> pooling.output_shape((1, 64, 112, 112), 3, 2, convention="caffe")
    (1, 64, 56, 56)
    """
    lengths = as_shape("shape", shape)
    windows = sliding(kernel_size, stride, padding, dilation, convention)
    windows, roles = arrange(windows, axes_or_layout(axes, layout), lengths)
    return resolve(windows, lengths, roles.spatial)[1]
