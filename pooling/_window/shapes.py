"""Shapes of results, without computing them."""

from collections.abc import Sequence

from pooling._core.arrays import Shape, as_shape
from pooling._core.checks import Sizes
from pooling._core.layout import parse_layout
from pooling._window.geometry import Padding, resolve, sliding


def output_shape(
    shape: Sequence[int],
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    convention: str = "valid",
    layout: str | None = None,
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
    return resolve(windows, lengths, parse_layout(layout, lengths).spatial)[1]
