"""The mode that hands PyTorch's functional calls to our kernels, while some module's `forward` runs.

PyTorch keeps a stack of such modes for each thread. Ours is on it at most once, and only while it is needed, since it
slows every operation a little and turns off PyTorch's fused attention.
"""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import update_wrapper
from typing import Any, Protocol

import torch
from torch import Tensor
from torch._C import (
    _get_function_stack_at,
    _len_torch_function_stack,
    _pop_torch_function_stack,
    _push_on_torch_function_stack,
)
from torch._C._autograd import _top_saved_tensors_default_hooks
from torch.compiler import is_compiling
from torch.nn import functional
from torch.overrides import TorchFunctionMode, redispatch_function

from pooling.torch._break_even import LEAST, pays

type Function = Callable[..., Any]


class Watcher(Protocol):
    """What `report` puts in `WATCHER`."""

    def __call__(self, name: str, function: Function, arguments: Any, options: Any, excuse: str | None) -> Any:
        """Make a pooling call. `excuse` says why it is PyTorch's, if that is decided already."""


WATCHER: ContextVar[Watcher | None] = ContextVar("pooling_watcher", default=None)
#: For each function of PyTorch's, its name and what takes its place.
REPLACED: dict[Any, tuple[str, Function]] = {}
#: The same for torchvision's operators, by name, since they exist only once it is imported.
REPLACED_IN_VISION: dict[str, Function] = {}
# These call an average, which the mode sees only if it stays on inside them.
_COMPOSED = {functional.lp_pool1d, functional.lp_pool2d, functional.lp_pool3d}
_OPERATOR = torch._ops.OpOverloadPacket


class Serving(TorchFunctionMode):
    """One run of a module's `forward`. Unless it `serves`, it is there only for a watcher."""

    def __init__(self, serves: bool) -> None:
        self.serves, self.calls, self.paying_calls = serves, 0, 0
        self.hooks = _top_saved_tensors_default_hooks(True)

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if is_compiling():
            return function(*arguments, **options or {})
        if function in REPLACED:
            return self._offer(*REPLACED[function], function, arguments, options or {})
        if type(function) is _OPERATOR and function.__name__ in REPLACED_IN_VISION:
            # Ours lack the second result, which only torchvision's own functions are sure to drop.
            if sys._getframe(2).f_globals["__name__"].startswith("torchvision.ops"):
                name = function.__name__
                return self._offer(name, REPLACED_IN_VISION[name], function, arguments, options or {})
        elif function in _COMPOSED:
            with self:
                return redispatch_function(function, types, arguments, options or {})  # type: ignore[no-untyped-call]
        return function(*arguments, **options) if options else function(*arguments)

    def _offer(self, name: str, ours: Function, theirs: Function, arguments: Any, options: Any) -> Any:
        excuse = None
        if not self.serves:
            excuse = "accelerate has not reached this call"
        elif _top_saved_tensors_default_hooks(True) != self.hooks:
            excuse = "a checkpoint will repeat this call outside the module"
        x = arguments[0] if arguments else options.get("input")
        self.calls += 1
        self.paying_calls += name not in LEAST or type(x) is not Tensor or pays(name, x, arguments, options)
        function, watcher = theirs if excuse else ours, WATCHER.get()
        return watcher(name, function, arguments, options, excuse) if watcher else function(*arguments, **options)


def is_inside_mode() -> bool:
    """Tell whether our mode is the innermost one."""
    depth = _len_torch_function_stack()
    return depth > 0 and type(_get_function_stack_at(depth - 1)) is Serving


def run_with(mode: Serving | None, function: Function, /, *arguments: Any, **options: Any) -> Any:
    """Call a function under a mode, or under none of ours, and put back what was there before."""
    outer = _pop_torch_function_stack() if is_inside_mode() else None
    try:
        # Another library's mode must see PyTorch's own calls.
        if mode is None or _len_torch_function_stack():
            return function(*arguments, **options)
        with mode:
            return function(*arguments, **options)
    finally:
        if outer is not None:
            _push_on_torch_function_stack(outer)


def outside_mode(name: str, function: Function, /, *arguments: Any, **options: Any) -> Any:
    """Make one of our own calls from inside the mode, which would otherwise see each step of it."""
    watcher = WATCHER.get()
    if watcher:
        return run_with(None, watcher, name, function, arguments, options, None)
    return run_with(None, function, *arguments, **options)


def drop_in[Call: Function](function: Call) -> Call:
    """Make a function the replacement of PyTorch's of the same name, which still gets the calls that it does faster."""
    name = function.__name__
    theirs, direct = getattr(functional, name), getattr(torch, name) if name.startswith("max_pool") else None

    def call(*arguments: Any, **options: Any) -> Any:
        if not is_compiling():
            if _len_torch_function_stack() and is_inside_mode():
                return outside_mode(name, call, *arguments, **options)
            x = arguments[0] if arguments else options.get("input")
            if type(x) is Tensor and (x.numel() < LEAST[name][0] or not pays(name, x, arguments, options)):
                if options:
                    return theirs(*arguments, **options)
                # PyTorch's own function takes a microsecond to find this one, which pays for our choice.
                if direct and (len(arguments) < 7 or arguments[6] is False):
                    return direct(*arguments[:6])
                return theirs(*arguments)
        return function(*arguments, **options)

    def with_indices(*arguments: Any, **options: Any) -> Any:
        takes = function.__code__.co_varnames.index("return_indices")
        if len(arguments) > takes:
            return call(*arguments[:takes], True, *arguments[takes + 1 :], **options)
        return call(*arguments, **options | {"return_indices": True})

    # A compiler keeps only a few versions of one piece of code.
    call.__code__ = call.__code__.replace(co_name=name)
    update_wrapper(call, function)
    REPLACED[theirs] = name, call
    if indexed := getattr(functional, f"{name}_with_indices", None):
        REPLACED[indexed] = name, with_indices
    if direct:
        REPLACED[direct] = name, call
    return call  # type: ignore[return-value]
