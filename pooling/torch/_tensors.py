"""Which tensors our kernels take, and how a NumPy function runs on them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Parameter

from pooling._core.arrays import Array, DType, tensor_to_array
from pooling._operands import ALLOCATOR, Dense, view_memory
from pooling._runtime import LIMIT

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def is_transformed() -> bool:
    """Tell whether `torch.func` or forward-mode differentiation is at work; neither sees into a custom operator."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_served(x: Any) -> bool:
    """Tell whether our kernels take a tensor. Overrides, exports, transforms and other devices need PyTorch's."""
    if not (isinstance(x, Tensor) and x.is_cpu and x.dtype in FLOATS and x.layout is torch.strided and not x.is_nested):
        return False
    return not (torch.overrides.has_torch_function_unary(x) or is_transformed() or torch.compiler.is_exporting())


def is_unwatched(*tensors: Tensor | None) -> bool:
    """Tell whether no compiler, mode or subclass watches these tensors, so that the dispatcher can be left out."""
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack():
        return False
    for tensor in tensors:
        if tensor is not None and type(tensor) is not Tensor and type(tensor) is not Parameter:
            return False
    return True


def needs_gradients(*tensors: Tensor | None) -> bool:
    """Tell whether autograd must record a call on these tensors."""
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def memory_format(x: Tensor) -> torch.memory_format:
    """Return channels last only if x is, and is not contiguous as well."""
    last = None if x.is_contiguous() else _CHANNELS_LAST.get(x.dim())
    return last if last and x.is_contiguous(memory_format=last) else torch.contiguous_format


@cache
def _torch_type(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


def _allocate(form: Dense) -> Array:
    """Make a result in PyTorch's memory, since a tensor on NumPy's could never be resized."""
    tensor = torch.empty_strided(form.shape, form.element_strides, dtype=_torch_type(form.dtype), device="cpu")
    return view_memory(tensor, tensor.data_ptr(), form.dtype, form.shape, form.element_strides)


def run_as_torch(function: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
    """Call a NumPy function on at most ``torch.get_num_threads()`` threads, with its results in PyTorch's memory."""
    with LIMIT.set(min(LIMIT.get(), torch.get_num_threads())), ALLOCATOR.set(_allocate):
        return function(*arrays, **options)


def to_tensor(array: Array, wanted: torch.memory_format = torch.contiguous_format) -> Tensor:
    """Return a result of `run_as_torch` as a tensor, without a copy if it has the wanted format."""
    tensor: Any = array.base
    if not isinstance(tensor, Tensor):
        tensor = torch.empty(array.shape, dtype=_torch_type(array.dtype), device="cpu", memory_format=wanted)
        tensor_to_array(tensor)[...] = array
    return tensor.contiguous(memory_format=wanted)
