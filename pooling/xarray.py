"""The ``pooling`` accessor of xarray's ``DataArray`` and ``Dataset``: their `coarsen` and `rolling` on our kernels.

Importing this module adds it. Arguments, coordinates, attributes and result types are xarray's own, and Dask-backed
data stays lazy.

Examples
--------
>>> import pooling.xarray
>>> series = xarray.DataArray([1.0, 3.0, np.nan, 8.0], dims="time")
>>> series.pooling.coarsen(time=2).mean().values
array([2., 8.])
>>> series.pooling.rolling(time=2, min_periods=1).max().values
array([1., 3., 3., 8.])
"""

from collections.abc import Hashable, Mapping
from importlib import import_module
from math import prod
from typing import Any

import numpy as np

from pooling._core.arrays import FLOAT64, DType, float_type, is_lazy
from pooling._core.extras import require

require("xarray", "xarray")

import xarray  # noqa: E402

__all__ = ["Accessor", "Coarsen", "Rolling"]
_OPERATORS = {"mean": "avg_pool"}  # The others have the name of their method.


def _library(data: Any) -> Any:
    return import_module("pooling.dask" if is_lazy(data) else "pooling")


def _pool(method: str, data: Any, **options: Any) -> Any:
    return getattr(_library(data), _OPERATORS.get(method, f"{method}_pool"))(data, **options)


def _is_float(dtype: DType) -> bool:
    return dtype.kind in "fc"


class _Windows:
    """The reductions that both kinds of window share. `theirs` is xarray's object, which has checked the arguments."""

    def __init__(self, theirs: Any, windows: Mapping[Hashable, int]) -> None:
        self._theirs, self._windows = theirs, windows

    def __repr__(self) -> str:
        return f"pooling's {self._theirs!r}"

    def _pool_variable(self, method: str, variable: Any, dims: list[Hashable], options: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _coordinates(self, keep_attrs: bool, options: dict[str, Any]) -> Any:
        return self._theirs.obj.coords

    def _their_result(self, method: str, array: Any, keep_attrs: bool, options: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _reduce_array(self, method: str, array: Any, keep_attrs: bool, options: dict[str, Any]) -> Any:
        variable, dims = array.variable, [dim for dim in array.dims if dim in self._windows]
        if not dims:
            return xarray.Variable(variable.dims, variable.data, variable.attrs if keep_attrs else None)
        kinds = "biufc" if method in ("mean", "sum", "count") else "biuf"
        is_served = (
            isinstance(variable.dtype, np.dtype) and variable.dtype.kind in kinds and variable.dtype.char not in "gG"
        )
        if not (is_served and len(dims) <= 3 and variable.size):
            # Times, strings and more than three dimensions are xarray's to pool or to refuse.
            if method == "mode":
                raise TypeError(
                    f"mode takes numbers in one to three dimensions, but {array.name} is {array.dtype} in {dims}"
                )
            return self._their_result(method, array, keep_attrs, options).variable
        data = self._pool_variable(method, variable, dims, dict(options))
        if variable.chunks and data.shape == variable.shape:
            data = data.rechunk(variable.chunks)
        return xarray.Variable(variable.dims, data, variable.attrs if keep_attrs else None)

    def _reduce(self, method: str, keep_attrs: bool | None, **given: Any) -> Any:
        source, options = self._theirs.obj, {name: value for name, value in given.items() if value is not None}
        if keep_attrs is None:
            keep_attrs = xarray.get_options()["keep_attrs"] is not False
        coordinates = self._coordinates(keep_attrs, options)
        if isinstance(source, xarray.DataArray):
            result = xarray.DataArray(self._reduce_array(method, source, keep_attrs, options), coordinates)
            return result.rename(source.name).unify_chunks()
        arrays = {name: self._reduce_array(method, array, keep_attrs, options) for name, array in source.items()}
        return xarray.Dataset(arrays, coordinates, source.attrs if keep_attrs else None).unify_chunks()

    def mean(self, keep_attrs: bool | None = None, *, skipna: bool | None = None) -> Any:
        """Return the mean of each window."""
        return self._reduce("mean", keep_attrs, skipna=skipna)

    def sum(self, keep_attrs: bool | None = None, *, skipna: bool | None = None, min_count: int | None = None) -> Any:
        """Return the sum of each window, which is NaN if it has fewer values than a `min_count` that is given."""
        return self._reduce("sum", keep_attrs, skipna=skipna, min_count=min_count)

    def max(self, keep_attrs: bool | None = None, *, skipna: bool | None = None) -> Any:
        """Return the maximum of each window."""
        return self._reduce("max", keep_attrs, skipna=skipna)

    def min(self, keep_attrs: bool | None = None, *, skipna: bool | None = None) -> Any:
        """Return the minimum of each window."""
        return self._reduce("min", keep_attrs, skipna=skipna)

    def var(self, keep_attrs: bool | None = None, *, skipna: bool | None = None, ddof: float | None = None) -> Any:
        """Return the variance of each window; `ddof` is 0 by default."""
        return self._reduce("var", keep_attrs, skipna=skipna, ddof=ddof)

    def std(self, keep_attrs: bool | None = None, *, skipna: bool | None = None, ddof: float | None = None) -> Any:
        """Return the standard deviation of each window; `ddof` is 0 by default."""
        return self._reduce("std", keep_attrs, skipna=skipna, ddof=ddof)

    def median(self, keep_attrs: bool | None = None, *, skipna: bool | None = None) -> Any:
        """Return the median of each window."""
        return self._reduce("median", keep_attrs, skipna=skipna)

    def mode(self, keep_attrs: bool | None = None, *, skipna: bool | None = None) -> Any:
        """Return the most frequent value of each window, and of tied ones the smallest.

        Integers keep their type, unless `rolling` has a `min_periods` above 1, for which it needs NaN.
        """
        return self._reduce("mode", keep_attrs, skipna=skipna)

    def count(self, keep_attrs: bool | None = None) -> Any:
        """Return how many values in each window are not NaN."""
        return self._reduce("count", keep_attrs)


def _types(method: str, dtype: DType) -> dict[str, Any]:
    """Return the option that gives integers NumPy's type of result."""
    return {"dtype": FLOAT64} if method in ("mean", "var", "std", "median") and not _is_float(dtype) else {}


class Coarsen(_Windows):
    """Blocks that do not overlap, as ``coarsen`` gives them."""

    def _coordinates(self, keep_attrs: bool, options: dict[str, Any]) -> Any:
        theirs, skips = self._theirs, {name: options[name] for name in options.keys() & {"skipna"}}
        return {
            name: each.variable.coarsen(
                self._windows, theirs.coord_func[name], theirs.boundary, theirs.side, keep_attrs, **skips
            )
            if set(each.dims) & set(self._windows)
            else each
            for name, each in theirs.obj.coords.items()
        }

    def _their_result(self, method: str, array: Any, keep_attrs: bool, options: dict[str, Any]) -> Any:
        windows = {dim: size for dim, size in self._windows.items() if dim in array.dims}
        blocks = array.coarsen(windows, self._theirs.boundary, self._theirs.side)
        return getattr(blocks, method)(keep_attrs, **options)

    def _cut(self, dim: Hashable, length: int) -> tuple[slice, tuple[int, int]]:
        """Return the cells to keep along a dimension, and the padding."""
        size, boundary, side = self._windows[dim], self._theirs.boundary, self._theirs.side
        boundary = boundary.get(dim, "exact") if isinstance(boundary, Mapping) else boundary
        is_left = (side.get(dim, "left") if isinstance(side, Mapping) else side) == "left"
        if size <= 0:
            raise ValueError(f"window must be > 0, got {size} for dimension {dim}")
        rest = length % size
        if boundary == "pad":
            return slice(None), (0, -rest % size) if is_left else (-rest % size, 0)
        if boundary not in ("trim", "exact"):
            raise TypeError(f"boundary must be 'exact', 'trim' or 'pad', got {boundary!r}")
        if boundary == "exact" and rest:
            raise ValueError(
                f"a window of {size} does not divide {dim}, of length {length}; pass boundary='trim' or 'pad'"
            )
        return slice(length - rest) if is_left else slice(rest, None), (0, 0)

    def _pool_variable(self, method: str, variable: Any, dims: list[Hashable], options: dict[str, Any]) -> Any:
        cuts = {dim: self._cut(dim, variable.sizes[dim]) for dim in dims}
        data = variable.data[tuple(cuts[dim][0] if dim in cuts else slice(None) for dim in variable.dims)]
        padding = [each for _, each in cuts.values()]
        if 0 in data.shape:
            return self._their_result(method, xarray.DataArray(variable), False, options).data
        geometry = {
            "kernel_size": [self._windows[dim] for dim in dims],
            "padding": padding,
            "axes": variable.get_axis_num(dims),
        }
        if method == "count":
            return _pool("sum", data == data, **geometry)
        is_padded, least = any(map(any, padding)), options.pop("min_count", 0)
        if method == "mode" and not _is_float(data.dtype):
            return _pool(method, data, **geometry)
        if (is_padded or least) and not _is_float(data.dtype):
            # xarray pads with NaN, for which it makes integers floats.
            data = data.astype(float_type(data.dtype) if is_padded else FLOAT64)
        if options.pop("skipna", True) and _is_float(data.dtype):
            options |= {
                "nodata": np.nan,
                "min_count": max(least, 1),
                "empty": 0 if method == "sum" and not least else None,
            }
        elif is_padded:
            options["border"] = np.nan
        return _pool(method, data, **geometry, **options, **_types(method, data.dtype))


class Rolling(_Windows):
    """A window that ends or is centred at each cell, as ``rolling`` gives it."""

    def _their_result(self, method: str, array: Any, keep_attrs: bool, options: dict[str, Any]) -> Any:
        centred = {
            dim: each for dim, each in zip(self._theirs.dim, self._theirs.center, strict=True) if dim in array.dims
        }
        windows = {dim: self._windows[dim] for dim in centred}
        return getattr(array.rolling(windows, self._least, centred), method)(keep_attrs, **options)

    def __init__(self, theirs: Any, least: int | None) -> None:
        super().__init__(theirs, dict(zip(theirs.dim, theirs.window, strict=True)))
        self._least = least

    def _pool_variable(self, method: str, variable: Any, dims: list[Hashable], options: dict[str, Any]) -> Any:
        sizes, data = [self._windows[dim] for dim in dims], variable.data
        centred = dict(zip(self._theirs.dim, self._theirs.center, strict=True))
        padding = [
            (size // 2, (size - 1) // 2) if centred[dim] else (size - 1, 0)
            for dim, size in zip(dims, sizes, strict=True)
        ]
        geometry = {"kernel_size": sizes, "stride": 1, "padding": padding, "axes": variable.get_axis_num(dims)}
        least = max(self._least or prod(sizes), options.pop("min_count", 0))
        if method == "count":
            present = data == data
            return _pool("sum", present, mask=present, **geometry, dtype=FLOAT64, min_count=least, empty=np.nan)
        if method == "mode" and least == 1 and not _is_float(data.dtype):
            return _pool(method, data, **geometry)
        if not _is_float(data.dtype):
            data = data.astype(FLOAT64 if method in ("sum", "mean") else float_type(data.dtype))
        # xarray's rolling sums and extremes skip NaN whatever `skipna` says.
        skips = options.pop("skipna", True) or method in ("sum", "mean", "max", "min")
        if (skips and least != prod(sizes)) or data.dtype.kind == "c":
            options |= {"nodata": np.nan, "min_count": least}
        else:
            # One NaN spoils a window, which is what happens anyway, and faster.
            options |= {"border": np.nan, "min_count": least if least > prod(sizes) else 1}
        return _pool(method, data, **geometry, **options)


@xarray.register_dataarray_accessor("pooling")
@xarray.register_dataset_accessor("pooling")
class Accessor:
    """What ``array.pooling`` and ``dataset.pooling`` are."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def coarsen(self, *arguments: Any, **keywords: Any) -> Coarsen:
        """Take the arguments of xarray's ``coarsen``, and return blocks to reduce."""
        theirs = self._source.coarsen(*arguments, **keywords)
        return Coarsen(theirs, theirs.windows)

    def rolling(self, dim: Any = None, min_periods: int | None = None, center: Any = False, **windows: int) -> Rolling:
        """Take the arguments of xarray's ``rolling``, and return windows to reduce."""
        return Rolling(self._source.rolling(dim, min_periods, center, **windows), min_periods)

    def pyramid(self, levels: int, *, reduction: str = "avg", nodata: float | None = None, **factors: int) -> Any:
        """Return a ``DataTree`` of coarser levels, named from "1", as :func:`pooling.pyramid` makes them.

        Each keyword names a dimension and its factor. Floats skip NaN, unless another `nodata` is given. Coordinates
        are the means of their blocks.
        """
        source = self._source
        dataset = source if isinstance(source, xarray.Dataset) else source.to_dataset(name=source.name or "data")
        if not factors or factors.keys() - dataset.sizes.keys():
            raise ValueError(f"give a factor for some of the dimensions {list(dataset.sizes)}, got {factors}")
        pooled = {}
        for name, array in dataset.items():
            if dims := [dim for dim in array.dims if dim in factors]:
                hole = np.nan if nodata is None and _is_float(array.dtype) else nodata
                options = {"reduction": reduction, "axes": array.get_axis_num(dims), "nodata": hole}
                pooled[name] = _library(array.data).pyramid(
                    array.data, levels, [factors[dim] for dim in dims], **options
                )
        tree = {}
        for level in range(levels):
            blocks = {dim: min(factor ** (level + 1), dataset.sizes[dim]) for dim, factor in factors.items()}
            coordinates = dataset.pooling.coarsen(blocks, boundary="pad")._coordinates(True, {})
            arrays = {
                name: (array.dims, pooled[name][level] if name in pooled else array.data, array.attrs)
                for name, array in dataset.items()
            }
            tree[str(level + 1)] = xarray.Dataset(arrays, coordinates, dataset.attrs).unify_chunks()
        return xarray.DataTree.from_dict(tree)
