"""Sums, means and norms over all spatial axes at once."""

from numpy.typing import ArrayLike, DTypeLike

from pooling._core.arrays import Array, ArrayOrShape
from pooling._core.checks import Sizes
from pooling._window.geometry import whole
from pooling._window.reduction import AVG, SUM, average, norm, total
from pooling._windows import backward, forward


def global_avg_pool(
    x: ArrayLike,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    dtype: DTypeLike | None = None,
    mask: ArrayLike | None = None,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: complex | None = None,
    out: Array | None = None,
) -> Array:
    """Return the mean of each plane's valid cells.

    Parameters
    ----------
    x, keepdims, layout, mask, nodata, empty, out
        As in :func:`global_max_pool`.
    dtype : dtype, optional
        float32, float64, or an integer `x`'s own type, rounded to nearest with ties to even.

    Returns
    -------
    ndarray
        Of the type of a float `x`. Integers give float32, or float64 from 32 bits up.

    Examples
    --------
    >>> tokens = np.array([[[1.0, 2.0], [3.0, 6.0], [9.0, 9.0]]])
    >>> pooling.global_avg_pool(tokens, layout="NLC", mask=[[1, 1, 0]], keepdims=False)
    array([[2., 4.]])
    """
    return forward(
        average(None, None, dtype), x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty, weights
    )


def global_avg_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    mask: ArrayLike | None = None,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: complex | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`global_avg_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. Its shape will do, unless `nodata` is given.
    keepdims, layout, mask, nodata, empty, out
        As in :func:`global_avg_pool`.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.global_avg_pool_backward([1.0], (3,), layout="L", mask=[1, 1, 0])
    array([0.5, 0.5, 0. ])
    """
    return backward(AVG, grad, x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty, weights)


def global_sum_pool(
    x: ArrayLike,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    dtype: DTypeLike | None = None,
    mask: ArrayLike | None = None,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: complex | None = None,
    out: Array | None = None,
) -> Array:
    """Return the sum of each plane's valid cells.

    Parameters
    ----------
    x, keepdims, layout, mask, nodata, empty, out
        As in :func:`global_max_pool`.
    dtype : dtype, optional
        float32 or float64, in place of the default.

    Returns
    -------
    ndarray
        Of the type that ``np.sum`` gives; with `weights`, of an average's.

    Examples
    --------
    >>> tokens = np.array([[[1.0, 2.0], [3.0, 6.0], [9.0, 9.0]]])
    >>> pooling.global_sum_pool(tokens, layout="NLC", mask=[[1, 1, 0]], keepdims=False)
    array([[4., 8.]])
    """
    return forward(total(dtype), x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty, weights)


def global_sum_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    mask: ArrayLike | None = None,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: complex | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`global_sum_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. Its shape will do, unless `nodata` is given.
    keepdims, layout, mask, nodata, empty, out
        As in :func:`global_sum_pool`.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.global_sum_pool_backward([1.0], (3,), layout="L", mask=[1, 1, 0])
    array([1., 1., 0.])
    """
    return backward(SUM, grad, x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty, weights)


def global_lp_pool(
    x: ArrayLike,
    *,
    p: float = 2.0,
    mean: bool = False,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the Lp norm of each plane, or with `mean` its generalised mean (GeM).

    Parameters
    ----------
    x, keepdims, layout, mask, nodata, empty, out
        As in :func:`global_max_pool`.
    p, mean
        As in :func:`lp_pool`.

    Returns
    -------
    ndarray
        Of the type of a float `x`. Integers give float32, or float64 from 32 bits up.

    Examples
    --------
    >>> pooling.global_lp_pool([1.0, 7.0], p=2, mean=True, layout="L")
    array([5.])
    """
    return forward(norm(p, mean), x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty)


def global_lp_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    *,
    p: float = 2.0,
    mean: bool = False,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`global_lp_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like
        The forward input.
    p, mean, keepdims, layout, mask, nodata, empty, out
        As in :func:`global_lp_pool`.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.global_lp_pool_backward([1.0], [-3.0, 4.0], layout="L")
    array([-0.6,  0.8])
    """
    return backward(norm(p, mean), grad, x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty)
