"""Two custom operators, ``pooling::forward`` and ``pooling::backward``, carry every row of the table through PyTorch.

Besides `x`, a call has up to two tensors: the row's `arrays` in their order, and a seed, which always comes last.
Where only autograd watches a call, a plain `Function` takes their place, since it costs a third as much.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pooling._core.arrays import tensor_to_array
from pooling._table import OPERATORS, Family, Gradient, Operator
from pooling.torch._arguments import Options, pack, unpack, unpack_quickly
from pooling.torch._tensors import is_transformed, is_unwatched, memory_format, needs_gradients, run_as_torch, to_tensor

type Others = tuple[Tensor | None, Tensor | None]
_WINDOW = ("kernel_size", "stride", "padding", "dilation")
# A compiler reads these, where it could not look into the table.
_SELECTING = frozenset(name for name, row in OPERATORS.items() if row.gradient is Gradient.SELECTS)


def _arrays(operator: Operator, others: Others) -> Options:
    return {
        name: None if tensor is None else tensor_to_array(tensor)
        for name, tensor in zip(operator.arrays, others, strict=False)
    }


def _format(x: Tensor, contiguous: bool) -> torch.memory_format:
    return torch.contiguous_format if contiguous else memory_format(x)


def _run_forward(
    name: str, x: Tensor, others: Others, options: Options, contiguous: bool, locates: bool
) -> tuple[Tensor, Any]:
    operator, wanted = OPERATORS[name], _format(x, contiguous)
    if operator.arrays:
        options = options | _arrays(operator, others)
    if others[1] is not None and len(operator.arrays) < 2:
        options = options | {"rng": int(others[1])}
    if locates and "return_taps" not in options:
        options = options | {"return_indices": True}
    if contiguous and operator.family is Family.BOXES and x.dim() == len(options["layout"]) and not x.is_contiguous():
        options = options | {"out": tensor_to_array(x.new_empty(operator.result_shape(x.shape, options)))}
    result = run_as_torch(operator.function, tensor_to_array(x), **options)
    if type(result) is tuple:
        return to_tensor(result[-2], wanted), to_tensor(result[-1], wanted)
    return to_tensor(result, wanted), None


@torch.library.custom_op("pooling::forward", mutates_args=(), device_types="cpu")
def forward_op(
    name: str,
    x: Tensor,
    first: Tensor | None,
    second: Tensor | None,
    text: str,
    integers: Sequence[int],
    reals: Sequence[float],
    contiguous: bool,
    locates: bool,
) -> tuple[Tensor, Tensor]:
    """Return the result, and its indices, a result for each cell, or an empty tensor."""
    options = unpack_quickly(text, tuple(integers), tuple(reals))
    y, other = _run_forward(name, x, (first, second), options, contiguous, locates)
    return y, x.new_empty(0, dtype=torch.int64) if other is None else other


@forward_op.register_fake
def _(
    name: str, x: Tensor, first: Any, second: Any, text: str, integers: Any, reals: Any, contiguous: bool, locates: bool
) -> tuple[Tensor, Tensor]:
    operator, wanted = OPERATORS[name], _format(x, contiguous)
    arguments = unpack(text, integers, reals) | dict(zip(operator.arrays, (first, second), strict=False))
    y = torch.empty(operator.result_shape(x.shape, arguments), dtype=x.dtype, device=x.device, memory_format=wanted)
    if operator.cell_results:
        return y, torch.empty_like(x, memory_format=wanted)
    index_type = torch.uint8 if "return_taps" in arguments else torch.int64
    return y, torch.empty_like(y, dtype=index_type) if locates else x.new_empty(0, dtype=torch.int64)


def _differentiable(operator: Operator, others: Others) -> Tensor | None:
    return others[operator.arrays.index(operator.differentiable[0])] if operator.differentiable else None


def _run_backward(
    operator: Operator, grad: Tensor, other: Any, x: Any, wanted: torch.memory_format, others: Others, options: Options
) -> tuple[Tensor, Tensor | None]:
    """Return both gradients. `x` may be a shape, if `grad` has the wanted format."""
    options = options | _arrays(operator, others)
    if operator.gradient is Gradient.SELECTS:
        options["taps" if options.pop("return_taps", False) else "indices"] = tensor_to_array(other)
    grads = [tensor_to_array(each) for each in ((grad, other) if operator.cell_results else (grad,))]
    result = run_as_torch(operator.backward, *grads, x if type(x) is tuple else tensor_to_array(x), **options)
    grad_x = to_tensor(result[0] if type(result) is tuple else result, wanted)
    given = _differentiable(operator, others)
    return grad_x, None if given is None else to_tensor(result[1]).to(given.dtype)


@torch.library.custom_op("pooling::backward", mutates_args=(), device_types="cpu")
def backward_op(
    name: str,
    grad: Tensor,
    other: Tensor,
    x: Tensor,
    first: Tensor | None,
    second: Tensor | None,
    text: str,
    integers: Sequence[int],
    reals: Sequence[float],
) -> tuple[Tensor, Tensor]:
    """Return the gradients of `x` and of the other differentiable input. `other` is winners or a second gradient."""
    options = unpack_quickly(text, tuple(integers), tuple(reals))
    grad_x, grad_given = _run_backward(OPERATORS[name], grad, other, x, memory_format(x), (first, second), options)
    return grad_x, x.new_empty(0) if grad_given is None else grad_given


@backward_op.register_fake
def _(
    name: str, grad: Any, other: Any, x: Tensor, first: Any, second: Any, text: str, integers: Any, reals: Any
) -> tuple[Tensor, Tensor]:
    given = _differentiable(OPERATORS[name], (first, second))
    grad_x = torch.empty_like(x, memory_format=memory_format(x))
    return grad_x, x.new_empty(0) if given is None else given.new_empty(given.shape)


def _save(ctx: Any, name: str, x: Tensor, first: Any, second: Any, other: Any) -> None:
    ctx.operator, ctx.x_shape, ctx.x_format = OPERATORS[name], x.shape, memory_format(x)
    # Otherwise autograd fills a gradient of zeros for the indices, which nothing reads.
    ctx.set_materialize_grads(bool(ctx.operator.cell_results))
    # Where only its shape matters x is not kept, so it may be freed or changed in place.
    kept = x if ctx.operator.gradient is Gradient.READS_X else None
    ctx.save_for_backward(kept, first, second, None if ctx.operator.cell_results else other)


def _save_forward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    name, x, first, second, *ctx.packed, _, _ = inputs
    ctx.options = None
    _save(ctx, name, x, first, second, output[1])


def _differentiate(ctx: Any, grad: Tensor | None, grad_other: Tensor | None) -> tuple[Any, ...]:
    gradients: list[Tensor | None] = [None] * 9
    if grad is not None:
        operator, (x, first, second, indices) = ctx.operator, ctx.saved_tensors
        other = grad_other if operator.cell_results else indices
        is_direct = ctx.options is not None and is_unwatched(grad, other) and not torch.is_grad_enabled()
        is_direct = is_direct and not (is_transformed() or torch._C._functorch.is_legacy_batchedtensor(grad))
        if x is None and is_direct and memory_format(grad) is ctx.x_format:
            x = tuple(ctx.x_shape)
        elif x is None:
            x = torch.empty(ctx.x_shape, dtype=grad.dtype, device=grad.device, memory_format=ctx.x_format)
        if is_direct:
            arguments = grad, other, x, ctx.x_format, (first, second), ctx.options
            gradients[1], grad_given = _run_backward(operator, *arguments)
        else:
            packed = ctx.packed if ctx.options is None else pack(ctx.options)
            other = x.new_empty(0) if other is None else other
            gradients[1], grad_given = backward_op(operator.name, grad, other, x, first, second, *packed)
        if _differentiable(operator, (first, second)) is not None:
            gradients[2 + operator.arrays.index(operator.differentiable[0])] = grad_given
    return tuple(gradients)


class _Pooling(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, name: str, x: Tensor, first: Any, second: Any, options: Options, contiguous: bool, locates: bool
    ) -> Any:
        results = _run_forward(name, x, (first, second), options, contiguous, locates)
        ctx.options = {key: tuple(value) if type(value) is list else value for key, value in options.items()}
        _save(ctx, name, x, first, second, results[1])
        return results

    backward = staticmethod(_differentiate)


def _tapped_cells(grad: Tensor, taps: Tensor, options: Options) -> Tensor:
    """Return the indices that some taps of PyTorch's windows stand for."""
    indices, rest, pitch = torch.zeros_like(taps, dtype=torch.int64), taps.long(), 1
    for axis in range(-1, -1 - len(options["kernel_size"]), -1):
        kernel, stride, padding, dilation = (options[key][axis] for key in _WINDOW)
        starts = torch.arange(taps.shape[axis]).reshape(-1, *[1] * (-1 - axis)) * stride - padding
        indices += (starts + rest % kernel * dilation) * pitch
        rest, pitch = rest // kernel, pitch * grad.shape[axis]
    return indices.masked_fill(rest > 0, -1)


def _save_backward(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    name, _, other, _, first, second, *ctx.packed = inputs
    ctx.operator = OPERATORS[name]
    ctx.save_for_backward(other, first, second)


def _differentiate_twice(ctx: Any, grad: Tensor, _unused: Tensor) -> tuple[Any, ...]:
    """Apply the transpose of a backward pass, as gradient penalties need."""
    operator, (indices, first, second) = ctx.operator, ctx.saved_tensors
    options = unpack(*ctx.packed)
    layout = options.get("layout") or ""
    if "return_taps" in options:
        indices = _tapped_cells(grad, indices, options)
    if operator.gradient is Gradient.LINEAR:
        result = forward_op(operator.name, grad, first, second, *ctx.packed, False, False)[0]
    elif operator.gradient is Gradient.SELECTS and layout.startswith("...") and not {*layout.upper()} & {"N", "C"}:
        planes = (*indices.shape[: len("...") - len(layout)], -1)
        winners = grad.reshape(planes).gather(-1, indices.reshape(planes).clamp_min(0))
        result = winners.reshape(indices.shape).masked_fill(indices < 0, 0)
    else:
        raise NotImplementedError(f"{operator.name} has no second derivative")
    return None, result, None, None, None, None, None, None, None


forward_op.register_autograd(_differentiate, setup_context=_save_forward)
backward_op.register_autograd(_differentiate_twice, setup_context=_save_backward)


def call(
    name: str,
    x: Tensor,
    options: Options,
    others: Others = (None, None),
    contiguous: bool = False,
    locates: bool = False,
) -> tuple[Tensor, Tensor]:
    """Run an operator, through the dispatcher if autograd or a compiler needs to see it.

    The result has the memory format of x, unless it is to be `contiguous`: models call `view` on the results that
    PyTorch always gives that way.
    """
    records = needs_gradients(x, *others)
    locates = locates or (name in _SELECTING and records)
    if not is_unwatched(x, *others):
        return forward_op(name, x, *others, *pack(options), contiguous, locates)
    if records:
        return _Pooling.apply(name, x, *others, options, contiguous, locates)
    return _run_forward(name, x, others, options, contiguous, locates)
