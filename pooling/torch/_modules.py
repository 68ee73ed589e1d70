"""Subclasses of PyTorch's pooling modules that differ only in `forward`."""

import sys
from importlib import import_module
from typing import Any, TypeVar

from torch import Tensor, nn

from pooling.torch import _windows

Model = TypeVar("Model", bound=nn.Module)


class Accelerated(nn.Module):
    """Calls `function` with the attributes named in `arguments`."""

    function: Any
    arguments: tuple[str, ...]

    def forward(self, input: Tensor, *rois: Any, **named_rois: Any) -> Any:
        return type(self).function(
            input, *rois, *named_rois.values(), *[getattr(self, name) for name in self.arguments]
        )


REPLACEMENTS: dict[type, type] = {}


def replace(original: type, function: Any, arguments: tuple[str, ...], namespace: dict[str, Any]) -> None:
    """Define the replacement of a module under the same name in `namespace`, where pickle will look for it."""
    members = {"function": function, "arguments": arguments, "__module__": namespace["__name__"]}
    namespace[original.__name__] = REPLACEMENTS[original] = type(original.__name__, (Accelerated, original), members)


for _rank in (1, 2, 3):
    _window = ("kernel_size", "stride", "padding")
    for _module, _function, _arguments in [
        ("MaxPool", "max_pool", (*_window, "dilation", "ceil_mode", "return_indices")),
        ("AvgPool", "avg_pool", (*_window, "ceil_mode", "count_include_pad", "divisor_override")[: 5 + (_rank > 1)]),
        ("AdaptiveMaxPool", "adaptive_max_pool", ("output_size", "return_indices")),
        ("AdaptiveAvgPool", "adaptive_avg_pool", ("output_size",)),
    ]:
        replace(getattr(nn, f"{_module}{_rank}d"), getattr(_windows, f"{_function}{_rank}d"), _arguments, globals())


def accelerate[Model: nn.Module](model: Model) -> Model:
    """Switch a model's max, average, adaptive and ROI pooling modules to our kernels, in place.

    Hooks and ``state_dict`` stay as they were. The model can still be copied, pickled, and moved to another device,
    where PyTorch's own kernels run.
    Subclasses and functional calls are left alone.

    Parameters
    ----------
    model : torch.nn.Module

    Returns
    -------
    torch.nn.Module
        The same model.

    Examples
    --------
    >>> model = pooling.torch.accelerate(torch.nn.Sequential(torch.nn.MaxPool2d(2)))
    >>> model(torch.ones(1, 1, 4, 4)).shape
    torch.Size([1, 1, 2, 2])
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    if "torchvision" in sys.modules:
        import_module("pooling.torch._vision_modules")
    for module in model.modules():
        if type(module) in REPLACEMENTS:
            module.__class__ = REPLACEMENTS[type(module)]
    return model
