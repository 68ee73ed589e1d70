"""Subclasses of a model's own modules, whose `forward` turns the serving of functional calls on or off."""

import copyreg
from functools import cache, update_wrapper
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

from pooling.torch._serving import WATCHER, Serving, run_with

# For each module, the latest input with which all its pooling calls were too small for our kernels.
_too_small: WeakKeyDictionary[nn.Module, Any] = WeakKeyDictionary()


def _serve(forward: Any, module: nn.Module, arguments: Any, options: Any) -> Any:
    x, key = arguments[0] if arguments else None, None
    if type(x) is Tensor and WATCHER.get() is None:
        key = x.shape, x.stride(), module.training, torch.is_grad_enabled()
        if not x.is_cpu or _too_small.get(module) == key:
            return forward(module, *arguments, **options)
    mode = Serving(True)
    result = run_with(mode, forward, module, *arguments, **options)
    if key and mode.calls and not mode.paying_calls and type(module).__hash__ is object.__hash__:
        _too_small[module] = key
    return result


def revive(original: Any, serves: bool) -> nn.Module:
    """Return an empty module of a scoped class. Stored models name this function, so it must stay as it is."""
    scoped_class: Any = scoped(original, serves)
    return scoped_class.__new__(scoped_class)


@cache
def scoped(original: Any, serves: bool) -> type[nn.Module]:
    """Return the subclass that `serves` the calls of its `forward`, or that keeps the mode out of it."""

    def forward(self: nn.Module, *arguments: Any, **options: Any) -> Any:
        if is_compiling():
            return original.forward(self, *arguments, **options)
        if serves:
            return run_with(None, _serve, original.forward, self, arguments, options)
        return run_with(Serving(False) if WATCHER.get() else None, original.forward, self, *arguments, **options)

    def reduce(self: nn.Module, protocol: int) -> Any:
        recipe = original.__reduce_ex__(self, protocol)
        is_usual = recipe[0] in (copyreg.__newobj__, copyreg._reconstructor) and recipe[1][0] is subclass  # type: ignore[attr-defined]
        return (revive, (original, serves), *recipe[2:]) if is_usual else recipe

    # A compiler keeps only a few versions of one piece of code.
    forward.__code__ = forward.__code__.replace(co_name="forward")
    update_wrapper(forward, original.forward)
    members = {name: getattr(original, name) for name in ("__module__", "__qualname__", "__doc__")}
    members |= {"forward": forward, "__reduce_ex__": reduce, "_pooling_original": original}
    subclass: type[nn.Module] = type(original)(original.__name__, (original,), members)
    return subclass
