"""MXNet's pooling operators. Each docstring names the native call, whose ``_backward`` gives the gradient."""

from typing import Any

from numpy.typing import ArrayLike

import pooling
from pooling._core.arrays import Array, as_array
from pooling._core.checks import Sizes, choice, flag, frozen, integer, per_axis

__all__ = ["DeformablePSROIPooling", "PSROIPooling", "Pooling", "ROIAlign", "ROIPooling"]


def Pooling(
    data: ArrayLike,
    kernel: Sizes = (),
    pool_type: str = "max",
    global_pool: bool = False,
    cudnn_off: bool = False,
    pooling_convention: str = "valid",
    stride: Sizes = (),
    pad: Sizes = (),
    p_value: int | None = None,
    count_include_pad: bool | None = None,
    layout: str | None = None,
) -> Array:
    """Pool as ``mx.nd.Pooling`` does, through :func:`pooling.max_pool` and its siblings.

    Parameters
    ----------
    data : array_like
        A batch with one to three spatial axes.
    kernel, stride, pad : int or sequence of int
        The stride defaults to 1, not to the kernel.
    pool_type : {"max", "avg", "sum", "lp"}
    global_pool : bool
        One window over everything.
    cudnn_off : bool
        Ignored.
    pooling_convention : {"valid", "full", "same"}
        ``"same"`` aligns windows to the start, unlike TensorFlow's.
    p_value : int, optional
        Required for ``"lp"``.
    count_include_pad : bool, optional
        True by default.
    layout : str, optional
        Channels first by default.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> from pooling.compat import mxnet
    >>> mxnet.Pooling([[[1.0, 3.0, 2.0]]], kernel=(2,), stride=(2,), pooling_convention="full")
    array([[[3., 2.]]])
    """
    x = as_array("data", data)
    if not 3 <= x.ndim <= 5:
        raise ValueError(f"data has shape {x.shape}, but must have a batch, channels and one to three spatial axes")
    rank = x.ndim - 2
    options: dict[str, Any] = {"layout": "NC" + "DHW"[-rank:] if layout is None else layout}
    lengths = x.shape[2:] if str(options["layout"]).upper().startswith("NC") else x.shape[1:-1]
    if choice("pool_type", pool_type, ("max", "avg", "sum", "lp")) == "lp":
        if p_value is None:
            raise ValueError("p_value is None, but pool_type='lp' needs it; pass 1, 2 or 3")
        options["p"] = p_value
    operator = getattr(pooling, f"{pool_type}_pool")
    if flag("global_pool", global_pool):
        return operator(x, lengths, **options)
    kernels = per_axis("kernel", frozen("kernel", kernel), rank)
    strides = per_axis("stride", _or_default(frozen("stride", stride), 1), rank)
    padding = _or_default(frozen("pad", pad), 0)
    if choice("pooling_convention", pooling_convention, ("valid", "full", "same")) == "same":
        if padding != 0 and (type(padding) is int or any(padding)):
            raise ValueError(f"pad={pad} cannot go with pooling_convention='same'; leave it out")
        padding = [
            (0, max((length - 1) // integer("stride", step, 1) * step + integer("kernel", size, 1) - length, 0))
            for length, size, step in zip(lengths, kernels, strides, strict=True)
        ]
        count_include_pad = False
    else:
        options["convention"] = pooling_convention
    if pool_type == "avg":
        options["count_include_pad"] = count_include_pad
    return operator(x, kernels, strides, padding, **options)


def _or_default(sizes: Any, default: int) -> Any:
    return default if sizes == () else sizes


def ROIPooling(data: ArrayLike, rois: ArrayLike, pooled_size: Sizes, spatial_scale: float) -> Array:
    """Pool as ``mx.nd.ROIPooling`` does, through :func:`pooling.roi_pool`.

    Examples
    --------
    >>> from pooling.compat import mxnet
    >>> mxnet.ROIPooling([[[[1.0, 2.0]]]], [[0, 0, 0, 1, 0]], (1, 1), 1.0)
    array([[[[2.]]]])
    """
    return pooling.roi_pool(data, rois, pooled_size, spatial_scale, layout="NCHW")


def ROIAlign(
    data: ArrayLike,
    rois: ArrayLike,
    pooled_size: Sizes,
    spatial_scale: float,
    sample_ratio: int = -1,
    position_sensitive: bool = False,
    aligned: bool = False,
) -> Array:
    """Pool as ``mx.nd.contrib.ROIAlign`` does, through :func:`pooling.roi_align` or :func:`pooling.ps_roi_align`.

    Examples
    --------
    >>> from pooling.compat import mxnet
    >>> mxnet.ROIAlign([[[[1.0, 2.0]]]], [[0, 0, 0, 1, 1]], (1, 1), 1.0)
    array([[[[1.5]]]])
    """
    operator = pooling.ps_roi_align if flag("position_sensitive", position_sensitive) else pooling.roi_align
    return operator(data, rois, pooled_size, spatial_scale, sample_ratio, aligned=aligned, layout="NCHW")


def _with_channels(data: ArrayLike, output_dim: int, group_size: int) -> Array:
    x, needed = as_array("data", data), integer("output_dim", output_dim, 1) * integer("group_size", group_size, 1) ** 2
    if x.ndim == 4 and x.shape[1] != needed:
        raise ValueError(
            f"data has {x.shape[1]} channels, but output_dim={output_dim} and group_size={group_size} need {needed}"
        )
    return x


def PSROIPooling(
    data: ArrayLike, rois: ArrayLike, spatial_scale: float, output_dim: int, pooled_size: int, group_size: int = 0
) -> Array:
    """Pool as ``mx.nd.contrib.PSROIPooling`` does, through :func:`pooling.ps_roi_pool`.

    Examples
    --------
    >>> from pooling.compat import mxnet
    >>> mxnet.PSROIPooling([[[[1.0, 2.0]]]], [[0, 0, 0, 1, 0]], 1.0, output_dim=1, pooled_size=1)
    array([[[[1.5]]]])
    """
    groups = group_size or pooled_size
    return pooling.ps_roi_pool(
        _with_channels(data, output_dim, groups), rois, pooled_size, spatial_scale, group_size=groups, layout="NCHW"
    )


def DeformablePSROIPooling(
    data: ArrayLike,
    rois: ArrayLike,
    trans: ArrayLike | None = None,
    spatial_scale: float | None = None,
    output_dim: int | None = None,
    group_size: int | None = None,
    pooled_size: int | None = None,
    part_size: int = 0,
    sample_per_part: int = 1,
    trans_std: float = 0.0,
    no_trans: bool = False,
) -> Array:
    """Pool as ``mx.nd.contrib.DeformablePSROIPooling`` does, through :func:`pooling.deformable_ps_roi_pool`.

    Examples
    --------
    >>> from pooling.compat import mxnet
    >>> sizes = dict(spatial_scale=1.0, output_dim=1, group_size=1, pooled_size=1)
    >>> mxnet.DeformablePSROIPooling([[[[1.0, 2.0]]]], [[0, 1, 0, 1, 0]], no_trans=True, **sizes)
    array([[[[1.5]]]])
    """
    if spatial_scale is None or output_dim is None or group_size is None or pooled_size is None:
        raise TypeError("spatial_scale, output_dim, group_size and pooled_size are all required")
    offsets = None
    if not flag("no_trans", no_trans):
        offsets, parts = as_array("trans", trans), part_size or pooled_size
        if offsets.shape[2:] != (parts, parts):
            raise ValueError(
                f"trans has shape {offsets.shape}, but must end in ({parts}, {parts}); or pass no_trans=True"
            )
    return pooling.deformable_ps_roi_pool(
        _with_channels(data, output_dim, group_size),
        rois,
        offsets,
        pooled_size,
        spatial_scale,
        group_size=group_size,
        samples=sample_per_part,
        offset_scale=trans_std,
        layout="NCHW",
    )
