"""Medians and other quantiles, sliding and global."""

from numpy.typing import ArrayLike, DTypeLike

from pooling._core.arrays import Array
from pooling._core.checks import Sizes
from pooling._window.geometry import Border, Convention, Padding, sliding, whole
from pooling._window.ranking import Method, quantile, rank_backward
from pooling._windows import forward


def median_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    method: Method = "linear",
    convention: Convention = "valid",
    layout: str | None = None,
    axes: Sizes | None = None,
    border: Border = None,
    dtype: DTypeLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the median of each sliding window.

    Padding without a `border` holds no cells. NaN propagates unless it is `nodata`. An empty window gives NaN, or in
    integers an error, unless `empty` or `nodata` is given.

    Parameters
    ----------
    method : {"linear", "lower", "higher", "nearest", "midpoint"}
        What a place between two cells gives, as in ``np.quantile``. SciPy's filters take "higher".
    dtype : dtype, optional
        For "linear" and "midpoint": float32, float64, or the type of an integer `x`, rounded to nearest even.

    Returns
    -------
    ndarray
        Of the type of an average if `method` interpolates, and otherwise of `x`'s.

    Examples
    --------
    >>> pooling.median_pool([1.0, 20.0, 2.0, 10.0], 4)
    array([6.])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return forward(quantile(0.5, method, dtype), x, windows, layout, axes, out, mask, nodata, min_count, empty)


def median_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    method: Method = "linear",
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
    """Return the gradient of :func:`median_pool` with respect to `x`.

    It goes to the first cell, row-major, that holds each value used, times its weight in the interpolation.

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
    >>> pooling.median_pool_backward([1.0], [1.0, 20.0, 2.0, 10.0], 4)
    array([0. , 0. , 0.5, 0.5])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return rank_backward(quantile(0.5, method), grad, x, windows, layout, axes, out, mask, nodata, min_count, empty)


def quantile_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    q: float,
    method: Method = "linear",
    convention: Convention = "valid",
    layout: str | None = None,
    axes: Sizes | None = None,
    border: Border = None,
    dtype: DTypeLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return a quantile of each sliding window.

    Padding without a `border` holds no cells. NaN propagates unless it is `nodata`. An empty window gives NaN, or in
    integers an error, unless `empty` or `nodata` is given.

    Parameters
    ----------
    q : float
        The quantile, from 0 for the minimum to 1 for the maximum.
    method, dtype
        As in :func:`median_pool`.

    Returns
    -------
    ndarray
        Of the type of an average if `method` interpolates, and otherwise of `x`'s.

    Examples
    --------
    >>> pooling.quantile_pool([1.0, 20.0, 2.0, 10.0], 4, q=0.25)
    array([1.75])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return forward(quantile(q, method, dtype), x, windows, layout, axes, out, mask, nodata, min_count, empty)


def quantile_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    q: float,
    method: Method = "linear",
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
    """Return the gradient of :func:`quantile_pool` with respect to `x`.

    It goes to the first cell, row-major, that holds each value used, times its weight in the interpolation.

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
    >>> pooling.quantile_pool_backward([1.0], [1.0, 20.0, 2.0, 10.0], 4, q=0.25)
    array([0.25, 0.  , 0.75, 0.  ])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return rank_backward(quantile(q, method), grad, x, windows, layout, axes, out, mask, nodata, min_count, empty)


def global_median_pool(
    x: ArrayLike,
    *,
    method: Method = "linear",
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    dtype: DTypeLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the median of each plane.

    Parameters
    ----------
    method, dtype
        As in :func:`median_pool`.
    keepdims
        As in :func:`global_max_pool`.

    Returns
    -------
    ndarray
        Of the type of an average if `method` interpolates, and otherwise of `x`'s.

    Examples
    --------
    >>> pooling.global_median_pool([1.0, 20.0, 2.0, 10.0])
    array([6.])
    """
    windows = whole(keepdims)
    return forward(quantile(0.5, method, dtype), x, windows, layout, axes, out, mask, nodata, min_count, empty)


def global_median_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    *,
    method: Method = "linear",
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`global_median_pool` with respect to `x`.

    It goes to the first cell, row-major, that holds each value used, times its weight in the interpolation.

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
    >>> pooling.global_median_pool_backward([1.0], [1.0, 20.0, 2.0, 10.0])
    array([0. , 0. , 0.5, 0.5])
    """
    windows = whole(keepdims)
    return rank_backward(quantile(0.5, method), grad, x, windows, layout, axes, out, mask, nodata, min_count, empty)


def global_quantile_pool(
    x: ArrayLike,
    *,
    q: float,
    method: Method = "linear",
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    dtype: DTypeLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return a quantile of each plane.

    Parameters
    ----------
    q : float
        As in :func:`quantile_pool`.
    method, dtype
        As in :func:`median_pool`.
    keepdims
        As in :func:`global_max_pool`.

    Returns
    -------
    ndarray
        Of the type of an average if `method` interpolates, and otherwise of `x`'s.

    Examples
    --------
    >>> pooling.global_quantile_pool([1.0, 20.0, 2.0, 10.0], q=0.25)
    array([1.75])
    """
    windows = whole(keepdims)
    return forward(quantile(q, method, dtype), x, windows, layout, axes, out, mask, nodata, min_count, empty)


def global_quantile_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    *,
    q: float,
    method: Method = "linear",
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`global_quantile_pool` with respect to `x`.

    It goes to the first cell, row-major, that holds each value used, times its weight in the interpolation.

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
    >>> pooling.global_quantile_pool_backward([1.0], [1.0, 20.0, 2.0, 10.0], q=0.25)
    array([0.25, 0.  , 0.75, 0.  ])
    """
    windows = whole(keepdims)
    return rank_backward(quantile(q, method), grad, x, windows, layout, axes, out, mask, nodata, min_count, empty)
