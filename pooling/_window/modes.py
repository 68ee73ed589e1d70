"""The most frequent value, sliding and global."""

from numpy.typing import ArrayLike

from pooling._core.arrays import Array
from pooling._core.checks import Sizes
from pooling._window.geometry import Border, Convention, Padding, sliding, whole
from pooling._window.ranking import MODE, rank_backward
from pooling._windows import forward


def mode_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    convention: Convention = "valid",
    layout: str | None = None,
    axes: Sizes | None = None,
    border: Border = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the most frequent value of each sliding window, and of tied ones the smallest.

    Padding without a `border` holds no cells. NaN propagates unless it is `nodata`. An empty window gives NaN, or in
    integers an error, unless `empty` or `nodata` is given.

    Parameters
    ----------
    x : array_like
        Labels, or any other real values.

    Returns
    -------
    ndarray
        Of `x`'s type.

    Examples
    --------
    >>> pooling.mode_pool([7, 3, 7, 3], 4)
    array([3])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return forward(MODE, x, windows, layout, axes, out, mask, nodata, min_count, empty)


def mode_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    convention: Convention = "valid",
    layout: str | None = None,
    axes: Sizes | None = None,
    border: Border = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`mode_pool` with respect to `x`.

    It goes to the first cell, row-major, that holds each value used.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like
        The forward input.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.mode_pool_backward([1.0], [7, 3, 7, 3], 4)
    array([0., 1., 0., 0.])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return rank_backward(MODE, grad, x, windows, layout, axes, out, mask, nodata, min_count, empty)


def global_mode_pool(
    x: ArrayLike,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the most frequent value of each plane, and of tied ones the smallest.

    Parameters
    ----------
    keepdims
        As in :func:`global_max_pool`.

    Returns
    -------
    ndarray
        Of `x`'s type.

    Examples
    --------
    >>> pooling.global_mode_pool([7, 3, 7, 3])
    array([3])
    """
    windows = whole(keepdims)
    return forward(MODE, x, windows, layout, axes, out, mask, nodata, min_count, empty)


def global_mode_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`global_mode_pool` with respect to `x`.

    It goes to the first cell, row-major, that holds each value used.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like
        The forward input.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.global_mode_pool_backward([1.0], [7, 3, 7, 3])
    array([0., 1., 0., 0.])
    """
    windows = whole(keepdims)
    return rank_backward(MODE, grad, x, windows, layout, axes, out, mask, nodata, min_count, empty)
