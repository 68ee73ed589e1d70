"""Sliding maximum and minimum."""

from typing import Literal, Never, TypedDict, Unpack, overload

from numpy.typing import ArrayLike

from pooling._core.arrays import Array, ArrayOrShape
from pooling._core.checks import Sizes, refuse_keywords
from pooling._window.geometry import Border, Convention, Padding, sliding
from pooling._window.reduction import MAX, MIN, selection
from pooling._window.taps import given_taps
from pooling._windows import backward, forward


class _Options(TypedDict, total=False):
    convention: Convention
    layout: str | None
    axes: Sizes | None
    border: Border
    mask: ArrayLike | None
    nodata: float | None
    min_count: int
    empty: float | None
    out: Array | None


@overload
def max_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    return_indices: Literal[False] = False,
    return_taps: Literal[False] = False,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def max_pool(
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
def max_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    return_taps: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...
@overload
def max_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    return_indices: bool = False,
    return_taps: bool = False,
    **options: Unpack[_Options],
) -> Array | tuple[Array, Array]: ...
def max_pool(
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
    return_indices: bool = False,
    return_taps: bool = False,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
    **refused: Never,
) -> Array | tuple[Array, Array]:
    """Return the maximum of each sliding window.

    Padding never wins, NaN propagates, and an empty window gives -inf (integers: the type's minimum).

    Parameters
    ----------
    x : array_like
        Bool, integer or float values; sums and averages take complex ones too. It is never changed. A masked array
        gives a masked array.
    kernel_size : int or sequence of int
        The cells in a window: one number, or one for each spatial axis. With neither `layout` nor `axes`, it may
        also have one entry for each axis of `x`, at most three of them above 1.
    stride : int or sequence of int, optional
        The step between windows; `kernel_size` by default.
    padding : int, sequence or {"valid", "same", "same_lower"}
        The cells added at both ends of each axis, or one ``(before, after)`` pair for each axis.
        ``"same"`` gives ``ceil(length / stride)`` windows and puts an odd cell last; ``"same_lower"`` puts it first.
    dilation : int or sequence of int
        The step between the cells of a window.
    convention : {"valid", "full", "caffe", "ceil"}
        How the number of windows is rounded. ``"ceil"`` is PyTorch's and ONNX's ``ceil_mode``.
    layout : str, optional
        The axes of `x` by letter: N for the batch, C for channels, and D, H, W or L for the spatial axes, which are
        pooled. For example ``"NHWC"``, ``"HWC"``, ``"NLC"`` or ``"...HW"``. By default a 1-D or 2-D array is pooled
        along all its axes, and a 4-D one is ``"NCHW"``.
    axes : int or sequence of int, optional
        One to three spatial axes by number, instead of `layout`. Sizes follow their order.
    border : {"reflect", "mirror", "nearest", "wrap"}, number, or one for each spatial axis, optional
        What the padding holds: the array's cells again, as in SciPy, or a constant. By default it holds no cells.
    return_indices : bool
        Also return where each window's first maximum lies in its plane (``h * W + w``), or -1 if it is empty.
    return_taps : bool
        Return instead where it lies in its window, row by row, in the narrowest unsigned type whose largest value is
        left for an empty window. Taps are an eighth the size of indices, and make the backward pass faster.
    mask : array_like, optional
        True, 1 or any positive integer where a cell is valid. It has the axes of `x`, all but the channel, or just
        the spatial ones; length 1 broadcasts.
    nodata : number, optional
        A value to ignore, NaN allowed. A window with no valid cell gives it.
    min_count : int
        A window with fewer valid cells than this is empty.
    empty : number, optional
        The result of an empty window. It outranks `nodata`.
    out : ndarray, optional
        Receives the result. It may be strided, and may overlap `x`.

    Returns
    -------
    y : ndarray
        Of the type and layout of `x`.
    indices or taps : ndarray of int
        Only with `return_indices`, as int64, or with `return_taps`.

    Examples
    --------
    >>> x = np.arange(16.0).reshape(4, 4)
    >>> pooling.max_pool(x, 2, layout="HW")
    array([[ 5.,  7.],
           [13., 15.]])
    """
    if refused:
        refuse_keywords("max_pool", refused)
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    reduction = selection(MAX, return_indices, return_taps)
    return forward(reduction, x, windows, layout, axes, out, mask, nodata, min_count, empty)


def max_pool_backward(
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
    indices: ArrayLike | None = None,
    taps: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`max_pool` with respect to `x`.

    Of tied cells, the first in row-major order alone gets the gradient.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. With `indices` or `taps`, its shape will do.
    kernel_size, stride, padding, dilation, convention, layout, mask, nodata, empty, out
        As in :func:`max_pool`.
    indices : array_like of int, optional
        The indices that the forward call returned, which saves searching again.
    taps : array_like of int, optional
        The taps that it returned instead. One that lies in the padding gets no gradient.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.max_pool_backward([1.0], [2.0, 9.0, 9.0], 3, layout="L")
    array([0., 1., 0.])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    winners = indices if taps is None else given_taps(taps, indices)
    return backward(MAX, grad, x, windows, layout, axes, out, mask, nodata, min_count, empty, None, winners)


@overload
def min_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    return_indices: Literal[False] = False,
    return_taps: Literal[False] = False,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def min_pool(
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
def min_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    return_taps: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...
@overload
def min_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    *,
    return_indices: bool = False,
    return_taps: bool = False,
    **options: Unpack[_Options],
) -> Array | tuple[Array, Array]: ...
def min_pool(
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
    return_indices: bool = False,
    return_taps: bool = False,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """Return the minimum of each sliding window.

    An empty window gives +inf (integers: the type's maximum).

    Parameters
    ----------
    x, kernel_size, stride, padding, dilation, convention, layout, return_indices, mask, nodata, empty, out
        As in :func:`max_pool`.

    Returns
    -------
    y : ndarray
        Of the type and layout of `x`.
    indices or taps : ndarray of int
        Only with `return_indices`, as int64, or with `return_taps`.

    Examples
    --------
    >>> pooling.min_pool([3, 1, 4, 2], 2, layout="L")
    array([1, 2])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    reduction = selection(MIN, return_indices, return_taps)
    return forward(reduction, x, windows, layout, axes, out, mask, nodata, min_count, empty)


def min_pool_backward(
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
    indices: ArrayLike | None = None,
    taps: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`min_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. With `indices` or `taps`, its shape will do.
    kernel_size, stride, padding, dilation, convention, layout, mask, nodata, empty, out
        As in :func:`min_pool`.
    indices : array_like of int, optional
        The indices that the forward call returned, which saves searching again.
    taps : array_like of int, optional
        The taps that it returned instead. One that lies in the padding gets no gradient.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.min_pool_backward([5.0], (3,), 3, layout="L", indices=[2])
    array([0., 0., 5.])
    """
    windows = sliding(kernel_size, stride, padding, dilation, convention, border)
    winners = indices if taps is None else given_taps(taps, indices)
    return backward(MIN, grad, x, windows, layout, axes, out, mask, nodata, min_count, empty, None, winners)
