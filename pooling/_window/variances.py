"""Variances and standard deviations, sliding and global."""

from numpy.typing import ArrayLike, DTypeLike

from pooling._core.arrays import Array
from pooling._core.checks import Sizes
from pooling._window.geometry import Border, Convention, Padding, sliding, whole
from pooling._window.reduction import variance
from pooling._windows import backward, forward


def var_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    ddof: float = 0,
    convention: Convention = "valid",
    layout: str | None = None,
    axes: Sizes | None = None,
    border: Border = None,
    dtype: DTypeLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the variance of each sliding window.

    It is never negative, is exactly 0 for equal cells, and keeps its accuracy where the mean dwarfs the spread.
    Padding never counts. It is NaN where the valid cells number `ddof` or fewer.

    Parameters
    ----------
    ddof : float
        The divisor is the number of valid cells less this: 0 as in NumPy, or 1 for the sample variance. It must be 0
        with `weights`.
    dtype : dtype, optional
        float32 or float64, in place of the default.

    Returns
    -------
    ndarray
        Of the type of a float `x`. Integers give float32, or float64 from 32 bits up.

    Examples
    --------
    >>> pooling.var_pool([1.0, 5.0], 2)
    array([4.])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    reduction = variance(ddof, False, dtype, weights)
    return forward(reduction, x, windows, layout, axes, out, mask, nodata, min_count, empty, weights)


def var_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    ddof: float = 0,
    convention: Convention = "valid",
    layout: str | None = None,
    axes: Sizes | None = None,
    border: Border = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`var_pool` with respect to `x`.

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
    >>> pooling.var_pool_backward([1.0], [1.0, 5.0], 2)
    array([-2.,  2.])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    reduction = variance(ddof, False, None, weights)
    return backward(reduction, grad, x, windows, layout, axes, out, mask, nodata, min_count, empty, weights)


def std_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    ddof: float = 0,
    convention: Convention = "valid",
    layout: str | None = None,
    axes: Sizes | None = None,
    border: Border = None,
    dtype: DTypeLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the standard deviation of each sliding window.

    Parameters
    ----------
    ddof, dtype
        As in :func:`var_pool`.

    Returns
    -------
    ndarray
        Of the type of a float `x`. Integers give float32, or float64 from 32 bits up.

    Examples
    --------
    >>> pooling.std_pool([1.0, 5.0], 2)
    array([2.])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    reduction = variance(ddof, True, dtype, weights)
    return forward(reduction, x, windows, layout, axes, out, mask, nodata, min_count, empty, weights)


def std_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    ddof: float = 0,
    convention: Convention = "valid",
    layout: str | None = None,
    axes: Sizes | None = None,
    border: Border = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`std_pool` with respect to `x`.

    A window of equal cells, where the root has no derivative, sends none.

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
    >>> pooling.std_pool_backward([1.0], [1.0, 5.0], 2)
    array([-0.5,  0.5])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    reduction = variance(ddof, True, None, weights)
    return backward(reduction, grad, x, windows, layout, axes, out, mask, nodata, min_count, empty, weights)


def global_var_pool(
    x: ArrayLike,
    *,
    ddof: float = 0,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    dtype: DTypeLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the variance of each plane.

    Parameters
    ----------
    ddof, dtype
        As in :func:`var_pool`.
    keepdims
        As in :func:`global_max_pool`.

    Returns
    -------
    ndarray
        Of the type of a float `x`. Integers give float32, or float64 from 32 bits up.

    Examples
    --------
    >>> pooling.global_var_pool([1.0, 5.0])
    array([4.])
    """
    reduction = variance(ddof, False, dtype, weights)
    return forward(reduction, x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty, weights)


def global_var_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    *,
    ddof: float = 0,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`global_var_pool` with respect to `x`.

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
    >>> pooling.global_var_pool_backward([1.0], [1.0, 5.0])
    array([-2.,  2.])
    """
    reduction = variance(ddof, False, None, weights)
    return backward(reduction, grad, x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty, weights)


def global_std_pool(
    x: ArrayLike,
    *,
    ddof: float = 0,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    dtype: DTypeLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the standard deviation of each plane.

    Parameters
    ----------
    ddof, dtype
        As in :func:`var_pool`.
    keepdims
        As in :func:`global_max_pool`.

    Returns
    -------
    ndarray
        Of the type of a float `x`. Integers give float32, or float64 from 32 bits up.

    Examples
    --------
    >>> pooling.global_std_pool([1.0, 5.0])
    array([2.])
    """
    reduction = variance(ddof, True, dtype, weights)
    return forward(reduction, x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty, weights)


def global_std_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    *,
    ddof: float = 0,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`global_std_pool` with respect to `x`.

    A window of equal cells, where the root has no derivative, sends none.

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
    >>> pooling.global_std_pool_backward([1.0], [1.0, 5.0])
    array([-0.5,  0.5])
    """
    reduction = variance(ddof, True, None, weights)
    return backward(reduction, grad, x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty, weights)
