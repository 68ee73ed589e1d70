"""Switching whole models over, and back."""

import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from pooling.torch._modules import REPLACEMENTS
from pooling.torch._reach import may_pool
from pooling.torch._scopes import scoped


def require_module(model: Any) -> None:
    """Refuse anything but a module."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")


def _original(module: nn.Module) -> Any:
    return vars(type(module)).get("_pooling_original", type(module))


def _called_children(module: nn.Module) -> Iterator[nn.Module]:
    """Yield the children, looking through lists and other modules that only hold some."""
    for child in module.children():
        if type(child).forward is nn.Module.forward:
            yield from _called_children(child)
        else:
            yield child


def _can_scope(module: nn.Module) -> bool:
    # Removing a parametrization relies on the class that it made, and a `forward` of the instance hides ours.
    return not is_parametrized(module) and "forward" not in vars(module)


def accelerate[Model: nn.Module](model: Model) -> Model:
    """Switch the pooling of a model to our kernels, in place: its modules, their subclasses, and functional calls.

    No other model is affected. Hooks and ``state_dict`` stay as they were. The model can still be copied, pickled,
    exported, compiled and moved to another device. PyTorch keeps the calls that it does faster; :func:`report` tells
    which those are.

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
    require_module(model)
    if sys.modules.get("torchvision"):
        import_module("pooling.torch._vision_modules")
    fresh = [module for module in model.modules() if _original(module) is type(module)]
    classes = {id(module): REPLACEMENTS[type(module)] for module in fresh if type(module) in REPLACEMENTS}
    candidates = {id(module): module for module in fresh if id(module) not in classes and _can_scope(module)}
    callers = [module for module in candidates.values() if may_pool(module)]
    # A single layer makes too few calls for it to pay to turn the mode off.
    for child in [child for caller in callers for child in _called_children(caller)]:
        if id(child) in candidates and next(child.children(), None) is not None:
            classes[id(child)] = scoped(_original(child), False)
    classes |= {id(caller): scoped(_original(caller), True) for caller in callers}
    for module in fresh:
        module.__class__ = classes.get(id(module), type(module))
    return model


def restore[Model: nn.Module](model: Model) -> Model:
    """Undo :func:`accelerate`, in place.

    Parameters
    ----------
    model : torch.nn.Module

    Returns
    -------
    torch.nn.Module
        The same model, which no longer needs this library.

    Examples
    --------
    >>> type(pooling.torch.restore(pooling.torch.accelerate(torch.nn.MaxPool2d(2)))) is torch.nn.MaxPool2d
    True
    """
    require_module(model)
    for module in model.modules():
        module.__class__ = _original(module)
    return model
