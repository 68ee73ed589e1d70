"""Pooling over all spatial axes at once."""

from typing import Literal, TypedDict, Unpack, overload

from numpy.typing import ArrayLike, DTypeLike

from pooling._core.arrays import Array, ArrayOrShape
from pooling._window.geometry import whole
from pooling._window.reduction import AVG, MAX, average, norm, selection
from pooling._windows import backward, forward


class _Options(TypedDict, total=False):
    keepdims: bool
    layout: str | None
    mask: ArrayLike | None
    nodata: float | None
    empty: float | None
    out: Array | None


@overload
def global_max_pool(
    x: ArrayLike,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def global_max_pool(
    x: ArrayLike,
    *,
    return_indices: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...
@overload
def global_max_pool(
    x: ArrayLike,
    *,
    return_indices: bool,
    **options: Unpack[_Options],
) -> Array | tuple[Array, Array]: ...
def global_max_pool(
    x: ArrayLike,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    return_indices: bool = False,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    empty: float | None = None,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """Return the maximum of each plane.

    Parameters
    ----------
    x, layout, return_indices, mask, nodata, empty, out
        As in :func:`max_pool`.
    keepdims : bool
        Keep the spatial axes, with length 1.

    Returns
    -------
    y : ndarray
        Of the type and layout of `x`.
    indices : ndarray of int64
        Only with `return_indices`.

    Examples
    --------
    >>> pooling.global_max_pool([[-2, -3, 0]], layout="CL", mask=[1, 1, 0], keepdims=False)
    array([-2])
    """
    return forward(selection(MAX, return_indices), x, whole(keepdims), layout, mask, nodata, empty, out)


def global_max_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    indices: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`global_max_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. With `indices`, its shape will do.
    keepdims, layout, mask, nodata, empty, out
        As in :func:`global_max_pool`.
    indices : array_like of int, optional
        The indices that the forward call returned, which saves searching again.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.global_max_pool_backward([1.0], [2.0, 9.0, 9.0], layout="L")
    array([0., 1., 0.])
    """
    return backward(MAX, grad, x, whole(keepdims), layout, mask, nodata, out, indices)


def global_avg_pool(
    x: ArrayLike,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    dtype: DTypeLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    empty: float | None = None,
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
    return forward(average(None, None, dtype), x, whole(keepdims), layout, mask, nodata, empty, out)


def global_avg_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    empty: float | None = None,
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
    return backward(AVG, grad, x, whole(keepdims), layout, mask, nodata, out)


def global_lp_pool(
    x: ArrayLike,
    *,
    p: float = 2.0,
    mean: bool = False,
    keepdims: bool = True,
    layout: str | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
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
    return forward(norm(p, mean), x, whole(keepdims), layout, mask, nodata, empty, out)


def global_lp_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    *,
    p: float = 2.0,
    mean: bool = False,
    keepdims: bool = True,
    layout: str | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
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
    return backward(norm(p, mean), grad, x, whole(keepdims), layout, mask, nodata, out)
