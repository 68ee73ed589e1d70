"""The maximum and the minimum over all spatial axes at once."""

from typing import Literal, TypedDict, Unpack, overload

from numpy.typing import ArrayLike

from pooling._core.arrays import Array, ArrayOrShape
from pooling._core.checks import Sizes
from pooling._window.geometry import whole
from pooling._window.reduction import MAX, MIN, selection
from pooling._windows import backward, forward


class _Options(TypedDict, total=False):
    keepdims: bool
    layout: str | None
    axes: Sizes | None
    mask: ArrayLike | None
    nodata: float | None
    min_count: int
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
    axes: Sizes | None = None,
    return_indices: bool = False,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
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
    return forward(
        selection(MAX, return_indices), x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty
    )


def global_max_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    indices: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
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
    return backward(MAX, grad, x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty, None, indices)


@overload
def global_min_pool(
    x: ArrayLike,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def global_min_pool(
    x: ArrayLike,
    *,
    return_indices: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...
@overload
def global_min_pool(
    x: ArrayLike,
    *,
    return_indices: bool,
    **options: Unpack[_Options],
) -> Array | tuple[Array, Array]: ...
def global_min_pool(
    x: ArrayLike,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    return_indices: bool = False,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """Return the minimum of each plane.

    Parameters
    ----------
    x, layout, return_indices, mask, nodata, empty, out
        As in :func:`max_pool`.
    keepdims
        As in :func:`global_max_pool`.

    Returns
    -------
    y : ndarray
        Of the type and layout of `x`.
    indices : ndarray of int64
        Only with `return_indices`.

    Examples
    --------
    >>> pooling.global_min_pool([[-2, -3, 0]], layout="CL", mask=[1, 1, 0], keepdims=False)
    array([-3])
    """
    return forward(
        selection(MIN, return_indices), x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty
    )


def global_min_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Sizes | None = None,
    indices: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`global_min_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. With `indices`, its shape will do.
    keepdims, layout, mask, nodata, empty, out
        As in :func:`global_min_pool`.
    indices : array_like of int, optional
        The indices that the forward call returned, which saves searching again.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.global_min_pool_backward([1.0], [2.0, 9.0, 9.0], layout="L")
    array([1., 0., 0.])
    """
    return backward(MIN, grad, x, whole(keepdims), layout, axes, out, mask, nodata, min_count, empty, None, indices)
