"""Pooling to a given output size."""

from typing import Any, Literal, TypedDict, Unpack, overload

from numpy.typing import ArrayLike, DTypeLike

from pooling._core.arrays import Array, ArrayOrShape
from pooling._core.checks import Sizes, choice
from pooling._window.geometry import OutputSize, adaptive
from pooling._window.reduction import MAX, average, selection
from pooling._windows import backward, forward


class _Options(TypedDict, total=False):
    layout: str | None
    axes: Sizes | None
    mask: ArrayLike | None
    nodata: float | None
    min_count: int
    empty: float | None
    out: Array | None


@overload
def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    return_indices: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...
@overload
def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    return_indices: bool,
    **options: Unpack[_Options],
) -> Array | tuple[Array, Array]: ...
def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    layout: str | None = None,
    axes: Sizes | None = None,
    return_indices: bool = False,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """Return the maximum of each of `output_size` bins.

    Bin ``i`` of ``n`` on an axis of length ``L`` is ``[floor(i * L / n), ceil((i + 1) * L / n))``, as in PyTorch.

    Parameters
    ----------
    x, layout, return_indices, mask, nodata, empty, out
        As in :func:`max_pool`.
    output_size : int or sequence of int or None
        The bins along each spatial axis. ``None`` in a sequence leaves that axis as it is.

    Returns
    -------
    y : ndarray
        Of the type and layout of `x`.
    indices : ndarray of int64
        Only with `return_indices`.

    Examples
    --------
    >>> pooling.adaptive_max_pool([1, 5, 2, 4, 3], 2, layout="L")
    array([5, 4])
    """
    return forward(
        selection(MAX, return_indices), x, adaptive(output_size), layout, axes, out, mask, nodata, min_count, empty
    )


def adaptive_max_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    output_size: OutputSize,
    *,
    layout: str | None = None,
    axes: Sizes | None = None,
    indices: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`adaptive_max_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. With `indices`, its shape will do.
    output_size, layout, mask, nodata, empty, out
        As in :func:`adaptive_max_pool`.
    indices : array_like of int, optional
        The indices that the forward call returned, which saves searching again.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.adaptive_max_pool_backward([1.0, 1.0], [1.0, 5.0, 2.0], 2, layout="L")
    array([0., 2., 0.])
    """
    return backward(
        MAX, grad, x, adaptive(output_size), layout, axes, out, mask, nodata, min_count, empty, None, indices
    )


def _by_area(bins: Any) -> bool:
    return choice("bins", bins, ("torch", "area")) == "area"


def adaptive_avg_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    bins: Literal["torch", "area"] = "torch",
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
    """Return the mean of each of `output_size` bins.

    Parameters
    ----------
    x, output_size, layout, mask, nodata, empty, out
        As in :func:`adaptive_max_pool`.
    bins : {"torch", "area"}
        With ``"torch"``, each cell that a bin touches counts in full. With ``"area"``, it counts by its overlap with
        the bin, as in OpenCV's ``INTER_AREA`` and GDAL's ``average``, so that the mean of the plane is kept.
    dtype : dtype, optional
        float32, float64, or an integer `x`'s own type, rounded to nearest with ties to even.

    Returns
    -------
    ndarray
        Of the type of a float `x`. Integers give float32, or float64 from 32 bits up.

    Examples
    --------
    >>> pooling.adaptive_avg_pool([0.0, 6.0], 3, layout="L")
    array([0., 3., 6.])
    """
    return forward(
        average(None, None, dtype, _by_area(bins)),
        x,
        adaptive(output_size),
        layout,
        axes,
        out,
        mask,
        nodata,
        min_count,
        empty,
        weights,
    )


def adaptive_avg_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    output_size: OutputSize,
    *,
    bins: Literal["torch", "area"] = "torch",
    layout: str | None = None,
    axes: Sizes | None = None,
    mask: ArrayLike | None = None,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: complex | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`adaptive_avg_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. Its shape will do, unless `nodata` is given.
    output_size, layout, mask, nodata, empty, out
        As in :func:`adaptive_avg_pool`.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.adaptive_avg_pool_backward([2.0, 2.0], (3,), 2, layout="L")
    array([1., 2., 1.])
    """
    return backward(
        average(areas=_by_area(bins)),
        grad,
        x,
        adaptive(output_size),
        layout,
        axes,
        out,
        mask,
        nodata,
        min_count,
        empty,
        weights,
    )
