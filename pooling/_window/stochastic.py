"""Pooling that weighs cells by their own values: weighted and stochastic (Zeiler and Fergus, 2013)."""

from typing import Literal, TypedDict, Unpack, overload

from numpy.typing import ArrayLike

from pooling._core.arrays import Array, ArrayOrShape
from pooling._core.checks import Sizes
from pooling._core.random import Rng, draw_seed
from pooling._window.geometry import Border, Convention, Padding, sliding
from pooling._window.reduction import STOCHASTIC, WEIGHTED, selection
from pooling._windows import backward, forward


class _Options(TypedDict, total=False):
    convention: Convention
    layout: str | None
    axes: Sizes | None
    border: Border
    rng: Rng
    out: Array | None


def weighted_pool(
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
    out: Array | None = None,
) -> Array:
    """Return ``sum(x ** 2) / sum(x)`` of each sliding window, or 0 where the sum is 0.

    This is the expected value of :func:`stochastic_pool`, and stands in for it at test time.

    Parameters
    ----------
    x : array_like
        The values. A negative one in a window is an error.
    kernel_size, stride, padding, dilation, convention, layout, out
        As in :func:`max_pool`.

    Returns
    -------
    ndarray
        Of the type of a float `x`. Integers give float32, or float64 from 32 bits up.

    Examples
    --------
    >>> pooling.weighted_pool([0.0, 0.0, 1.0, 3.0], 2, layout="L")
    array([0. , 2.5])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return forward(WEIGHTED, x, windows, layout, axes, out)


def weighted_pool_backward(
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
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`weighted_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like
        The forward input.
    kernel_size, stride, padding, dilation, convention, layout, out
        As in :func:`weighted_pool`.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.weighted_pool_backward([1.0], [1.0, 3.0], 2, layout="L")
    array([-0.125,  0.875])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return backward(WEIGHTED, grad, x, windows, layout, axes, out)


@overload
def stochastic_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def stochastic_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    return_indices: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...
@overload
def stochastic_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    return_indices: bool,
    **options: Unpack[_Options],
) -> Array | tuple[Array, Array]: ...
def stochastic_pool(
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
    rng: Rng = None,
    return_indices: bool = False,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """Return one cell of each sliding window, drawn in proportion to its value.

    A window of zeros gives 0 and index -1. A window holds at most 2**20 cells.

    Parameters
    ----------
    x : array_like
        The values. A negative one in a window is an error.
    kernel_size, stride, padding, dilation, convention, layout, return_indices, out
        As in :func:`max_pool`.
    rng : int or numpy.random.Generator, optional
        A seed gives the same draws in every layout and at every thread count. By default each call draws afresh.

    Returns
    -------
    y : ndarray
        Of the float type that :func:`avg_pool` gives.
    indices : ndarray of int64
        Only with `return_indices`.

    Examples
    --------
    >>> pooling.stochastic_pool([0.0, 7.0, 0.0, 0.0], 2, layout="L", rng=0, return_indices=True)
    (array([7., 0.]), array([ 1, -1]))
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return forward(selection(STOCHASTIC, return_indices), x, windows, layout, axes, out, seed=draw_seed(rng))


def stochastic_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    convention: Convention = "valid",
    layout: str | None = None,
    axes: Sizes | None = None,
    border: Border = None,
    indices: ArrayLike,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`stochastic_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input, or its shape.
    kernel_size, stride, padding, dilation, convention, layout, out
        As in :func:`stochastic_pool`.
    indices : array_like of int
        The indices that the forward call returned.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.stochastic_pool_backward([1.0, 1.0], (4,), 2, layout="L", indices=[1, -1])
    array([0., 1., 0., 0.])
    """
    if indices is None:
        raise TypeError(
            "indices is None; pass those of stochastic_pool(..., return_indices=True), which say what was drawn"
        )
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return backward(STOCHASTIC, grad, x, windows, layout, axes, out, indices=indices)
