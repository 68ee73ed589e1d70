"""Medians, quantiles and modes, with the arguments of the NumPy functions of the same names."""

from typing import Any

from torch import Tensor

from pooling.torch._extra_operators import call_extra, sliding_options
from pooling.torch._windows import Size


def median_pool(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Any = 0,
    dilation: Size = 1,
    *,
    method: str = "linear",
    convention: str = "valid",
    border: Any = None,
    layout: str | None = None,
    axes: Size | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
) -> Tensor:
    """Do :func:`pooling.median_pool` on a tensor, with autograd.

    Examples
    --------
    >>> pooling.torch.median_pool(torch.tensor([3.0, 9.0, 3.0]), 3)
    tensor([3.])
    """
    options = {
        "method": method,
        "border": border,
        "axes": axes,
        "nodata": nodata,
        "min_count": min_count,
        "empty": empty,
    }
    return call_extra(
        "median_pool", input, options | sliding_options(kernel_size, stride, padding, dilation, convention, layout)
    )[0]


def quantile_pool(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Any = 0,
    dilation: Size = 1,
    *,
    q: float,
    method: str = "linear",
    convention: str = "valid",
    border: Any = None,
    layout: str | None = None,
    axes: Size | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
) -> Tensor:
    """Do :func:`pooling.quantile_pool` on a tensor, with autograd.

    Examples
    --------
    >>> pooling.torch.quantile_pool(torch.tensor([3.0, 9.0, 3.0]), 3, q=0.25)
    tensor([3.])
    """
    options = {
        "q": q,
        "method": method,
        "border": border,
        "axes": axes,
        "nodata": nodata,
        "min_count": min_count,
        "empty": empty,
    }
    return call_extra(
        "quantile_pool", input, options | sliding_options(kernel_size, stride, padding, dilation, convention, layout)
    )[0]


def mode_pool(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Any = 0,
    dilation: Size = 1,
    *,
    convention: str = "valid",
    border: Any = None,
    layout: str | None = None,
    axes: Size | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
) -> Tensor:
    """Do :func:`pooling.mode_pool` on a tensor, with autograd.

    Examples
    --------
    >>> pooling.torch.mode_pool(torch.tensor([3.0, 9.0, 3.0]), 3)
    tensor([3.])
    """
    options = {"border": border, "axes": axes, "nodata": nodata, "min_count": min_count, "empty": empty}
    return call_extra(
        "mode_pool", input, options | sliding_options(kernel_size, stride, padding, dilation, convention, layout)
    )[0]


def global_median_pool(
    input: Tensor,
    *,
    method: str = "linear",
    keepdims: bool = True,
    layout: str | None = None,
    axes: Size | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
) -> Tensor:
    """Do :func:`pooling.global_median_pool` on a tensor, with autograd.

    Examples
    --------
    >>> pooling.torch.global_median_pool(torch.tensor([3.0, 9.0, 3.0]))
    tensor([3.])
    """
    options = {
        "method": method,
        "keepdims": keepdims,
        "layout": layout,
        "axes": axes,
        "nodata": nodata,
        "min_count": min_count,
        "empty": empty,
    }
    return call_extra("global_median_pool", input, options)[0]


def global_quantile_pool(
    input: Tensor,
    *,
    q: float,
    method: str = "linear",
    keepdims: bool = True,
    layout: str | None = None,
    axes: Size | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
) -> Tensor:
    """Do :func:`pooling.global_quantile_pool` on a tensor, with autograd.

    Examples
    --------
    >>> pooling.torch.global_quantile_pool(torch.tensor([3.0, 9.0, 3.0]), q=0.25)
    tensor([3.])
    """
    options = {
        "q": q,
        "method": method,
        "keepdims": keepdims,
        "layout": layout,
        "axes": axes,
        "nodata": nodata,
        "min_count": min_count,
        "empty": empty,
    }
    return call_extra("global_quantile_pool", input, options)[0]


def global_mode_pool(
    input: Tensor,
    *,
    keepdims: bool = True,
    layout: str | None = None,
    axes: Size | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
) -> Tensor:
    """Do :func:`pooling.global_mode_pool` on a tensor, with autograd.

    Examples
    --------
    >>> pooling.torch.global_mode_pool(torch.tensor([3.0, 9.0, 3.0]))
    tensor([3.])
    """
    options = {
        "keepdims": keepdims,
        "layout": layout,
        "axes": axes,
        "nodata": nodata,
        "min_count": min_count,
        "empty": empty,
    }
    return call_extra("global_mode_pool", input, options)[0]
