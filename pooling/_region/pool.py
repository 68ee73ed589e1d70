"""ROI max pooling (Fast R-CNN)."""

from typing import Literal, TypedDict, Unpack, overload

from numpy.typing import ArrayLike

from pooling._core.arrays import Array, ArrayOrShape
from pooling._core.checks import Sizes, flag
from pooling._region.boxes import Rois
from pooling._region.calls import Maps, Scale, Settings, backward, bin_counts, forward


class _Options(TypedDict, total=False):
    layout: str | None
    out: Array | None


@overload
def roi_pool(
    x: ArrayLike,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: Scale = 1.0,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def roi_pool(
    x: ArrayLike,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: Scale = 1.0,
    *,
    return_indices: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...
@overload
def roi_pool(
    x: ArrayLike,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: Scale = 1.0,
    *,
    return_indices: bool,
    **options: Unpack[_Options],
) -> Array | tuple[Array, Array]: ...
def roi_pool(
    x: ArrayLike,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: Scale = 1.0,
    *,
    layout: str | None = None,
    return_indices: bool = False,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """Return the maximum of each bin of each box, with corners rounded to whole cells.

    An empty bin gives 0 and index -1.

    Parameters
    ----------
    x : array_like
        A batch of feature maps.
    rois : array_like or list of array_like
        ``(K, 5)`` rows of (image, x1, y1, x2, y2); or one ``(k, 4)`` array for each image; or ``(K, 4)`` for a
        single image. Image -1 marks a padding row, which gives zeros.
    output_size : int or (int, int)
        The bins of a box, down and across.
    spatial_scale : float or sequence of float
        Cells of the map for each unit of the boxes, such as 1 / 16: one number, or one for each spatial axis in the
        array's order.
    layout : str
        ``"NCHW"``, ``"NHWC"``, ``"c01b"`` or another order of those four axes.
    return_indices : bool
        Also return where each bin's first maximum lies in its plane, as ``h * W + w``.
    out : ndarray, optional
        Receives the result.

    Returns
    -------
    y : ndarray
        In the layout of `x`, with the boxes in place of the images. Integers give floats.
    indices : ndarray of int64
        Only with `return_indices`.

    Examples
    --------
    >>> x = np.arange(16.0).reshape(1, 1, 4, 4)
    >>> pooling.roi_pool(x, [[0, 0, 3, 3]], 2)
    array([[[[ 5.,  7.],
             [13., 15.]]]])
    """
    maps = Maps([x], layout, [spatial_scale])
    settings = Settings("pool", bin_counts("output_size", output_size), "cell")
    return forward(settings, maps, maps.boxes(rois), out, flag("return_indices", return_indices))


def roi_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: Scale = 1.0,
    *,
    layout: str | None = None,
    indices: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`roi_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. With `indices`, its shape will do.
    rois, output_size, spatial_scale, layout, out
        As in :func:`roi_pool`.
    indices : array_like of int, optional
        The indices that the forward call returned, which saves searching again.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> x = np.arange(16.0).reshape(1, 1, 4, 4)
    >>> pooling.roi_pool_backward([[[[2.0]]]], x, [[0, 0, 1, 1]], 1)[0, 0, :2, :2]
    array([[0., 0.],
           [0., 2.]])
    """
    maps = Maps([x], layout, [spatial_scale], indices is None)
    settings = Settings("pool", bin_counts("output_size", output_size), "cell")
    return backward(settings, maps, maps.boxes(rois), grad, [out], indices)[0]
