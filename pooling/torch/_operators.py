"""Two custom operators, ``pooling::forward`` and ``pooling::backward``, carry every function through PyTorch.

A call has up to three tensors: `x`; `fixed`, which has no gradient (boxes, image indices or a seed); and
`second`, which may have one (offsets, crop boxes or top-down input).
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from pooling._core.arrays import Array, tensor_to_array
from pooling._runtime import swap_local_limit
from pooling.torch._arguments import REGIONS, SELECTING, bound, result_shape

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
_LINEAR = ("avg_pool", "adaptive_avg_pool", "roi_align", "ps_roi_pool", "ps_roi_align")
_TORCHVISION = ("roi_pool", "roi_align", "ps_roi_pool", "ps_roi_align")
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def is_served(x: Any) -> bool:
    """Tell whether our kernels take a tensor. Traces, transforms and other devices need PyTorch's own operators."""
    if not (isinstance(x, Tensor) and x.is_cpu and x.dtype in FLOATS and x.layout is torch.strided and not x.is_nested):
        return False
    if torch.compiler.is_compiling():
        return not torch.compiler.is_exporting()
    return not (torch._C._is_tracing() or torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0)


def memory_format(x: Tensor) -> torch.memory_format:
    """Return channels last only if x is, and is not contiguous as well."""
    last = None if x.is_contiguous() else _CHANNELS_LAST.get(x.dim())
    return last if last and x.is_contiguous(memory_format=last) else torch.contiguous_format


def result_format(name: str, layout: str, x: Tensor) -> torch.memory_format:
    """Return the format of a forward result. Models call `view` on those that PyTorch always gives contiguous."""
    if name in _TORCHVISION or (layout == "...DHW" and (name != "max_pool" or x.dim() == 4)):
        return torch.contiguous_format
    return memory_format(x)


def to_tensor(array: Array, wanted: torch.memory_format = torch.contiguous_format) -> Tensor:
    """Return a result as a tensor, without a copy if it has the wanted format."""
    if array.dtype.kind in "fi":
        tensor = torch.from_numpy(array)
    else:
        tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return tensor.contiguous(memory_format=wanted)


def with_torch_threads(function: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
    """Call a NumPy function on at most ``torch.get_num_threads()`` threads."""
    previous = swap_local_limit(torch.get_num_threads())
    try:
        return function(*arrays, **options)
    finally:
        swap_local_limit(previous)


def _array(tensor: Tensor | None) -> Array | None:
    return None if tensor is None else tensor_to_array(tensor.detach())


def _other_arrays(name: str, fixed: Tensor | None, second: Tensor | None) -> tuple[Array | None, ...]:
    if name == "crop_and_resize":
        return _array(second), _array(fixed)
    if name == "deformable_ps_roi_pool":
        return _array(fixed), _array(second)
    return (_array(fixed),) if name in REGIONS else ()


def _run_forward(
    name: str,
    layout: str,
    x: Tensor,
    fixed: Tensor | None,
    second: Tensor | None,
    numbers: Sequence[int],
    reals: Sequence[float],
    locates: bool,
) -> tuple[Tensor, Any]:
    function = bound(name, "", layout, tuple(numbers), tuple(reals), x.dim())
    options: dict[str, Any] = {"return_indices": True} if locates else {}
    if name == "probabilistic_max_pool":
        options["top_down"] = _array(second)
    if fixed is not None and name not in REGIONS:
        options["rng"] = int(fixed)
    others = () if fixed is None else _other_arrays(name, fixed, second)
    array, wanted = tensor_to_array(x), result_format(name, layout, x)
    if name in _TORCHVISION and fixed is not None and x.dim() == 4 and not x.is_contiguous():
        options["out"] = np.empty(result_shape(name, layout, numbers, x.shape, len(fixed)), array.dtype)
    result = with_torch_threads(function, array, *others, **options)
    if type(result) is tuple:
        return to_tensor(result[-2], wanted), to_tensor(result[-1], wanted)
    return to_tensor(result, wanted), None


@torch.library.custom_op("pooling::forward", mutates_args=(), device_types="cpu")
def forward_op(
    name: str,
    layout: str,
    x: Tensor,
    fixed: Tensor | None,
    second: Tensor | None,
    numbers: Sequence[int],
    reals: Sequence[float],
    locates: bool,
) -> tuple[Tensor, Tensor]:
    """Return the result, and its indices, `h`, or an empty tensor."""
    y, other = _run_forward(name, layout, x.detach(), fixed, second, numbers, reals, locates)
    return y, torch.empty(0, dtype=torch.int64) if other is None else other


@forward_op.register_fake
def _(
    name: str, layout: str, x: Tensor, fixed: Any, second: Any, numbers: Any, reals: Any, locates: bool
) -> tuple[Tensor, Tensor]:
    shape = result_shape(name, layout, numbers, x.shape, fixed.shape[0] if name in REGIONS else 0)
    y = torch.empty(shape, dtype=x.dtype, memory_format=result_format(name, layout, x))
    if name == "probabilistic_max_pool":
        return y, torch.empty_like(x, memory_format=result_format(name, layout, x))
    return y, torch.empty_like(y, dtype=torch.int64) if locates else torch.empty(0, dtype=torch.int64)


@torch.library.custom_op("pooling::backward", mutates_args=(), device_types="cpu")
def backward_op(
    name: str,
    layout: str,
    grad: Tensor,
    other: Tensor,
    x: Tensor,
    fixed: Tensor | None,
    second: Tensor | None,
    numbers: Sequence[int],
    reals: Sequence[float],
) -> tuple[Tensor, Tensor]:
    """Return the gradients of `x` and `second`. `other` is the indices, or the gradient of `h`."""
    function = bound(name, "_backward", layout, tuple(numbers), tuple(reals), x.dim())
    if name == "probabilistic_max_pool":
        result = with_torch_threads(function, _array(grad), _array(other), _array(x), top_down=_array(second))
    else:
        options = {"indices": _array(other)} if name in SELECTING else {}
        result = with_torch_threads(function, _array(grad), _array(x), *_other_arrays(name, fixed, second), **options)
    grad_x = to_tensor(result[0] if type(result) is tuple else result, memory_format(x))
    if second is None:
        return grad_x, x.new_empty(0)
    return grad_x, to_tensor(result[1]).to(second.dtype)


@backward_op.register_fake
def _(
    name: str, layout: str, grad: Any, other: Any, x: Tensor, fixed: Any, second: Any, numbers: Any, reals: Any
) -> tuple[Tensor, Tensor]:
    return torch.empty_like(x, memory_format=memory_format(x)), x.new_empty(0) if second is None else second.new_empty(
        second.shape
    )


def _save_forward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.name, ctx.layout, x, fixed, second, ctx.numbers, ctx.reals, _ = inputs
    ctx.x_shape, ctx.x_format = x.shape, memory_format(x)
    # Otherwise autograd fills a gradient of zeros for the indices, which nothing reads.
    ctx.set_materialize_grads(output[1].is_floating_point())
    # Where only its shape matters x is not kept, so it may be freed or changed in place.
    kept = None if ctx.name in _LINEAR or ctx.name in SELECTING else x
    ctx.save_for_backward(kept, fixed, second, None if output[1].is_floating_point() else output[1])


def _differentiate(ctx: Any, grad: Tensor | None, grad_other: Tensor | None) -> tuple[Any, ...]:
    if grad is None:
        return (None,) * 8
    x, fixed, second, indices = ctx.saved_tensors
    if x is None:
        x = torch.empty(ctx.x_shape, dtype=grad.dtype, memory_format=ctx.x_format)
    other = grad_other if indices is None else indices
    grad_x, grad_second = backward_op(ctx.name, ctx.layout, grad, other, x, fixed, second, ctx.numbers, ctx.reals)
    return None, None, grad_x, None, None if second is None else grad_second, None, None, None


def _save_backward(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.name, ctx.layout, _, other, _, fixed, _, ctx.numbers, ctx.reals = inputs
    ctx.save_for_backward(other, fixed)


def _differentiate_twice(ctx: Any, grad: Tensor, _unused: Tensor) -> tuple[Any, ...]:
    """Apply the transpose of a backward pass, as gradient penalties need."""
    indices, fixed = ctx.saved_tensors
    if ctx.name in _LINEAR:
        result = forward_op(ctx.name, ctx.layout, grad, fixed, None, ctx.numbers, ctx.reals, False)[0]
    elif ctx.name in ("max_pool", "adaptive_max_pool"):
        first = -len(ctx.layout.removeprefix("..."))
        planes = (*indices.shape[:first], -1)
        winners = grad.reshape(planes).gather(-1, indices.reshape(planes).clamp_min(0))
        result = winners.reshape(indices.shape) * (indices >= 0)
    else:
        raise NotImplementedError(f"{ctx.name} has no second derivative")
    return None, None, result, None, None, None, None, None, None


forward_op.register_autograd(_differentiate, setup_context=_save_forward)
backward_op.register_autograd(_differentiate_twice, setup_context=_save_backward)


def is_plain_inference(*tensors: Tensor | None) -> bool:
    """Tell whether nothing watches these tensors, so that the dispatcher's ten microseconds can be saved."""
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack():
        return False
    for tensor in tensors:
        if tensor is not None and (type(tensor) is not Tensor or (tensor.requires_grad and torch.is_grad_enabled())):
            return False
    return True


def call(
    name: str,
    layout: str,
    x: Tensor,
    numbers: Sequence[int],
    reals: Sequence[float] = (),
    fixed: Tensor | None = None,
    second: Tensor | None = None,
    locates: bool = False,
) -> tuple[Tensor, Tensor]:
    """Run an operator, through the dispatcher if autograd or a compiler needs to see it."""
    if is_plain_inference(x, second):
        return _run_forward(name, layout, x, fixed, second, numbers, reals, locates)
    locates = locates or (name in SELECTING and x.requires_grad)
    fixed = None if fixed is None else fixed.detach()
    # Autograd would take an empty list for a list of tensors.
    return forward_op(name, layout, x, fixed, second, list(numbers), list(reals) or [0.0], locates)
