"""Subclasses of PyTorch's pooling modules that differ only in `forward`."""

from typing import Any

from torch import Tensor, nn
from torch.compiler import is_compiling

from pooling.torch import _indexed, _windows


class Accelerated(nn.Module):
    """Calls `function` with the attributes named in `arguments`."""

    function: Any
    arguments: tuple[str, ...]

    def forward(self, input: Tensor, *rois: Any, **named_rois: Any) -> Any:
        settings = [getattr(self, name) for name in self.arguments]
        if rois or named_rois:
            return type(self).function(input, *rois, *named_rois.values(), *settings)
        if is_compiling():
            # The compiler fuses a window with the operations around it, which gains more than our kernel would.
            return super().forward(input)
        return type(self).function(input, *settings)


class _Unpooling(Accelerated):
    def forward(self, input: Tensor, indices: Tensor, output_size: Any = None) -> Any:
        if is_compiling():
            return super(Accelerated, self).forward(input, indices, output_size)
        return type(self).function(input, indices, *[getattr(self, name) for name in self.arguments], output_size)


REPLACEMENTS: dict[type, type] = {}


def replace(
    original: type, function: Any, arguments: tuple[str, ...], namespace: dict[str, Any], base: type = Accelerated
) -> None:
    """Define the replacement of a module under the same name in `namespace`, where pickle will look for it."""
    members = {"function": function, "arguments": arguments, "__module__": namespace["__name__"]}
    members["_pooling_original"] = original
    namespace[original.__name__] = REPLACEMENTS[original] = type(original.__name__, (base, original), members)


for _rank in (1, 2, 3):
    _window = ("kernel_size", "stride", "padding")
    for _module, _function, _arguments in [
        ("MaxPool", "max_pool", (*_window, "dilation", "ceil_mode", "return_indices")),
        ("AvgPool", "avg_pool", (*_window, "ceil_mode", "count_include_pad", "divisor_override")[: 5 + (_rank > 1)]),
        ("AdaptiveMaxPool", "adaptive_max_pool", ("output_size", "return_indices")),
        ("AdaptiveAvgPool", "adaptive_avg_pool", ("output_size",)),
    ]:
        replace(getattr(nn, f"{_module}{_rank}d"), getattr(_windows, f"{_function}{_rank}d"), _arguments, globals())
    _unpool = getattr(_indexed, f"max_unpool{_rank}d")
    replace(getattr(nn, f"MaxUnpool{_rank}d"), _unpool, _window, globals(), _Unpooling)

_FRACTIONAL = ("kernel_size", "output_size", "output_ratio", "return_indices", "_random_samples")
replace(nn.FractionalMaxPool2d, _indexed.fractional_max_pool2d, _FRACTIONAL, globals())
replace(nn.FractionalMaxPool3d, _indexed.fractional_max_pool3d, _FRACTIONAL, globals())
