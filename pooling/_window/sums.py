"""Sliding sums: average, sum and Lp norm."""

from typing import Never

from numpy.typing import ArrayLike, DTypeLike

from pooling._core.arrays import Array, ArrayOrShape
from pooling._core.checks import Sizes, refuse_keywords
from pooling._window.geometry import Border, Convention, Padding, sliding
from pooling._window.reduction import SUM, average, norm, total
from pooling._windows import backward, forward


def avg_pool(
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
    count_include_pad: bool | None = None,
    divisor_override: int | None = None,
    dtype: DTypeLike | None = None,
    mask: ArrayLike | None = None,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: complex | None = None,
    out: Array | None = None,
    **refused: Never,
) -> Array:
    """Return the mean of each sliding window.

    With `mask` or `nodata`, the divisor is the number of valid cells, and a window with none gives `empty`, or else
    `nodata`, or else NaN. A mean that would equal `nodata` moves to a neighbouring value.

    Parameters
    ----------
    x, kernel_size, stride, padding, dilation, convention, layout, mask, nodata, empty, out
        As in :func:`max_pool`.
    count_include_pad : bool, optional
        Whether padding counts in the divisor. By default it does if given in numbers, and does not for ``"same"``.
        Overhang from rounding up never counts.
    divisor_override : int, optional
        A positive divisor for every window.
    weights : array_like, optional
        A finite weight for each cell that is not negative, shaped like a `mask`. A cell of weight 0 is invalid.
    dtype : dtype, optional
        float32, float64, or an integer `x`'s own type, rounded to nearest with ties to even.

    Returns
    -------
    ndarray
        Of the type of a float `x`. Integers give float32, or float64 from 32 bits up.

    Examples
    --------
    >>> pooling.avg_pool([3.0, 6.0, 12.0, 24.0], 3, 2, "same", layout="L")
    array([ 7., 18.])
    """
    if refused:
        refuse_keywords("avg_pool", refused)
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return forward(
        average(count_include_pad, divisor_override, dtype),
        x,
        windows,
        layout,
        axes,
        out,
        mask,
        nodata,
        min_count,
        empty,
        weights,
    )


def avg_pool_backward(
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
    count_include_pad: bool | None = None,
    divisor_override: int | None = None,
    mask: ArrayLike | None = None,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: complex | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`avg_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. Its shape will do, unless `nodata` is given.
    kernel_size, stride, padding, dilation, convention, layout, count_include_pad, divisor_override
        As in :func:`avg_pool`.
    mask, nodata, empty, out
        As in :func:`avg_pool`.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.avg_pool_backward([2.0, 6.0], (4,), 2, layout="L")
    array([1., 1., 3., 3.])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return backward(
        average(count_include_pad, divisor_override),
        grad,
        x,
        windows,
        layout,
        axes,
        out,
        mask,
        nodata,
        min_count,
        empty,
        weights,
    )


def sum_pool(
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
    dtype: DTypeLike | None = None,
    mask: ArrayLike | None = None,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: complex | None = None,
    out: Array | None = None,
) -> Array:
    """Return the sum of each sliding window.

    Parameters
    ----------
    x, kernel_size, stride, padding, dilation, convention, layout, mask, nodata, empty, out
        As in :func:`max_pool`.
    dtype : dtype, optional
        float32 or float64, in place of the default.

    Returns
    -------
    ndarray
        Of the type that ``np.sum`` gives; with `weights`, of an average's.

    Examples
    --------
    >>> pooling.sum_pool([1, 2, 3, 4], 2, 1, layout="L")
    array([3, 5, 7])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return forward(total(dtype), x, windows, layout, axes, out, mask, nodata, min_count, empty, weights)


def sum_pool_backward(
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
    mask: ArrayLike | None = None,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    min_count: int = 1,
    empty: complex | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`sum_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. Its shape will do, unless `nodata` is given.
    kernel_size, stride, padding, dilation, convention, layout, mask, nodata, empty, out
        As in :func:`sum_pool`.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.sum_pool_backward([1.0, 1.0], (3,), 2, 1, layout="L")
    array([1., 2., 1.])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return backward(SUM, grad, x, windows, layout, axes, out, mask, nodata, min_count, empty, weights)


def lp_pool(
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
    p: float = 2.0,
    mean: bool = False,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
    **refused: Never,
) -> Array:
    """Return the Lp norm of each sliding window, ``sum(abs(x) ** p) ** (1 / p)``.

    The powers cannot overflow or underflow on the way.

    Parameters
    ----------
    x, kernel_size, stride, padding, dilation, convention, layout, mask, nodata, empty, out
        As in :func:`max_pool`.
    p : float
        Any finite positive exponent.
    mean : bool
        Take the mean of the powers, with :func:`avg_pool`'s default divisor. This is generalised-mean (GeM) pooling.

    Returns
    -------
    ndarray
        Of the type of a float `x`. Integers give float32, or float64 from 32 bits up.

    Examples
    --------
    >>> pooling.lp_pool([-3.0, 4.0], 2, layout="L")
    array([5.])
    """
    if refused:
        refuse_keywords("lp_pool", refused)
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return forward(norm(p, mean), x, windows, layout, axes, out, mask, nodata, min_count, empty)


def lp_pool_backward(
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
    p: float = 2.0,
    mean: bool = False,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`lp_pool` with respect to `x`.

    A cell that is 0 gets 0, for every `p`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like
        The forward input.
    kernel_size, stride, padding, dilation, convention, layout, p, mean, mask, nodata, empty, out
        As in :func:`lp_pool`.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.lp_pool_backward([1.0], [-3.0, 4.0], 2, layout="L")
    array([-0.6,  0.8])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    return backward(norm(p, mean), grad, x, windows, layout, axes, out, mask, nodata, min_count, empty)
