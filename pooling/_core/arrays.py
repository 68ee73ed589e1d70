"""From what callers hold to the dense arrays that kernels read and write."""

import sys
from functools import cache
from importlib import import_module
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pooling._core.checks import frozen
from pooling._core.explain import note_copy
from pooling._operands import ALLOCATOR, MOST_ELEMENTS, Dense, view_memory

type Array = NDArray[Any]
type DType = np.dtype[Any]
type Shape = tuple[int, ...]
type ArrayOrShape = ArrayLike | Shape

FLOAT32, FLOAT64, INT64 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)


def _has_masked_cells(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(type(item) not in (int, float) and _has_masked_cells(item) for item in value)
    return bool(np.ma.is_masked(value))


def refuse_masked_cells(name: str, value: Any) -> None:
    """Refuse a masked array, or a list of them, since a conversion would drop the mask."""
    if "numpy.ma" in sys.modules and _has_masked_cells(value):
        raise TypeError(f"{name} is a masked array; pass {name}.data, and for x also mask=~np.ma.getmaskarray(x)")


def _holds_masked_arrays(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(type(item) not in (int, float) and _holds_masked_arrays(item) for item in value)
    return isinstance(value, np.ma.MaskedArray)


def _stack_masked(value: Any) -> Any:
    return np.ma.stack([*map(_stack_masked, value)]) if isinstance(value, list | tuple) and value else value


def as_masked(name: str, value: Any) -> Any:
    """Return a masked array, or a list that holds some, as one masked array; and anything else as None."""
    if type(value) is np.ndarray or "numpy.ma" not in sys.modules or not _holds_masked_arrays(value):
        return None
    try:
        return _stack_masked(value)
    except ValueError as error:
        raise ValueError(f"{name} cannot be made into an array: {error}") from None


def split_masked(name: str, value: Any) -> tuple[Array, Array | None]:
    """Return an array and, if it is a masked array, where it is masked; a mask of no axes hides nothing."""
    masked = as_masked(name, value)
    if masked is None:
        return as_array(name, value), None
    hidden = np.asarray(np.ma.getmask(masked))
    return np.asarray(masked.data), hidden


def is_lazy(value: Any) -> bool:
    """Tell whether Dask holds the data; xarray's objects have the method either way."""
    return hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None


def as_array(name: str, value: Any) -> Array:
    """View a value as a NumPy array, refusing those that would lose their meaning or be loaded whole."""
    if type(value) is np.ndarray:
        return value
    refuse_masked_cells(name, value)
    if is_lazy(value):
        raise TypeError(f"{name} is a Dask array; pass {name}.compute(), or pool a Dask x lazily with pooling.dask")
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        if value.requires_grad or not value.is_cpu:
            raise TypeError(f"{name} needs gradients or is not on the CPU; use pooling.torch, or {name}.detach().cpu()")
        return tensor_to_array(value)
    try:
        only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        return np.from_dlpack(value) if only_dlpack else np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} cannot be made into an array: {error}") from None


@cache
def numpy_type(torch_type: Any) -> DType:
    """Return NumPy's type for one of PyTorch's."""
    name = str(torch_type).removeprefix("torch.")
    return np.dtype(import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def tensor_to_array(tensor: Any) -> Array:
    """View a CPU tensor. Its own `numpy()` would forbid resizing it ever after, and lacks bfloat16."""
    if tensor.is_neg() or tensor.is_conj():
        tensor = tensor.resolve_neg().resolve_conj()
    if tensor.layout is not sys.modules["torch"].strided or not (address := tensor.data_ptr()):
        return np.empty(tensor.shape, numpy_type(tensor.dtype)) if 0 in tensor.shape else tensor.numpy(force=True)
    return view_memory(tensor, address, numpy_type(tensor.dtype), tuple(tensor.shape), tensor.stride())


def as_shape(name: str, value: Any) -> Shape:
    """Return a sequence of lengths as a tuple."""
    shape = frozen(name, value, 1)
    if type(shape) is not tuple or min(shape, default=0) < 0:
        raise ValueError(f"{name} must be a shape, a tuple of lengths that are not negative, got {value!r}")
    if prod(filter(None, shape)) > MOST_ELEMENTS:
        raise ValueError(f"{name} is the shape {shape}, which exceeds the limit of 2**48 elements")
    return shape


def array_or_shape(name: str, value: Any) -> tuple[Array | None, Shape]:
    """Return an array and its shape, or None and a tuple of integers that stands for a shape."""
    if isinstance(value, tuple) and all(isinstance(size, int | np.integer) for size in value):
        return None, as_shape(name, value)
    array = as_array(name, value)
    return array, array.shape


def element_type(name: str, dtype: DType) -> DType:
    """Return a supported type in native byte order."""
    if (dtype.kind in "biuf" and dtype.char != "g" and dtype.isbuiltin != 2) or dtype.name == "bfloat16":
        return dtype if dtype.isnative else dtype.newbyteorder("=")
    raise TypeError(f"{name} has dtype {dtype}; convert it to bool, an integer, float16, bfloat16, float32 or float64")


def float_type(dtype: DType) -> DType:
    """Return the type in which a mean of such elements is given."""
    return dtype if dtype.kind not in "biu" else FLOAT32 if dtype.itemsize < 4 else FLOAT64


class Form(Dense):
    """A dense operand, with the rules for the arrays that callers give for results."""

    __slots__ = ()

    def with_type(self, dtype: DType) -> Form:
        """Return the same form for other elements."""
        return Form(self.shape, dtype, self.order)

    def zeros(self) -> Array:
        """Allocate zeros, whose pages cost nothing until they are touched."""
        if ALLOCATOR.get(None):
            array = self.empty()
            array.fill(0)
            return array
        order = self.order or range(len(self.shape))
        memory = np.zeros([self.shape[axis] for axis in order], self.dtype)
        return memory.transpose(np.argsort(order).tolist()) if self.order else memory

    def target(self, out: Any, *inputs: Array | None, may_fail: bool = False, strided: bool = False) -> Array:
        """Return the array to write: `out` itself only if no input or error can spoil it."""
        return out if out is not None and self.accepts(out, *inputs, strided=strided) and not may_fail else self.empty()

    def accepts(self, out: Any, *inputs: Array | None, strided: bool = False) -> bool:
        """Check `out`, and tell whether a kernel, which may take `strided` views, can write straight into it."""
        if not isinstance(out, np.ndarray) or hasattr(out, "mask"):
            raise TypeError(f"out must be a plain NumPy array, got {type(out).__name__}")
        if out.shape != self.shape:
            raise ValueError(f"out has shape {out.shape}, but must have the result's, {self.shape}")
        if out.dtype != self.dtype and (out.dtype.isnative or out.dtype.newbyteorder("=") != self.dtype):
            raise TypeError(f"out has dtype {out.dtype}, but must have the result's, {self.dtype}")
        if not out.flags.writeable:
            raise ValueError("out is read-only; pass a writeable array, or none")
        fits = self.holds(out) or (strided and out.flags.aligned and out.dtype == self.dtype and 0 not in out.strides)
        return fits and not any(a is not None and np.may_share_memory(out, a) for a in inputs)


def deliver(result: Array, out: Array | None) -> Array:
    """Return the result, through `out` if the caller gave one."""
    if out is None or out is result:
        return result
    out[...] = result
    note_copy("the result, into out", out)
    return out


def index_operand(indices: Any, form: Form, meaning: str) -> Array:
    """Return indices as the int64 array that kernels read."""
    array = indices if type(indices) is np.ndarray else as_array("indices", indices)
    if array.dtype is not INT64 and array.size:
        if array.dtype.kind not in "iu":
            raise TypeError(f"indices has dtype {array.dtype}; pass the integers that the forward call returned")
        if int(array.max()) >= 2**63:
            raise ValueError(f"indices holds {array.max()}, which is outside any plane")
    return form.operand("indices", array, meaning)


def bad_index(indices: Array, cells: int) -> ValueError:
    """Return the error for the first index that lies outside a plane."""
    where = np.unravel_index(np.argmax((indices < -1) | (indices >= cells)), indices.shape)
    return ValueError(
        f"indices[{', '.join(map(str, where))}] is {indices[where]}, outside a plane of {cells} cells; "
        f"use 0 to {cells - 1}, or -1 for none"
    )
