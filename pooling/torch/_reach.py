"""Whether a module's own `forward` may make a pooling call, from the names that its code uses.

The search follows methods, helper functions and attributes, but not into the `forward` of a child module, which is
judged on its own. To say yes wrongly only costs a little time.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from torch import Tensor, nn

_FUNCTION = re.compile(r"(\w*(max|avg|lp)_(un)?pool[123]d\w*|(ps_)?roi_(pool|align))")
_PIECE_OF_A_NAME = re.compile(r"\w*_(un)?pool\w*")  # A call may look its function up by a string.
_FOREIGN = re.compile(r"(torch(?!\.nn\.modules\.pooling)|numpy|pooling)(\.|$)")
_LONGEST_COLLECTION = 64


def _is_foreign(module_name: Any) -> bool:
    """Tell whether code belongs to a library that makes no pooling call of its own for a model."""
    name = module_name if isinstance(module_name, str) else ""
    return name.partition(".")[0] in sys.stdlib_module_names or bool(_FOREIGN.match(name))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _namespaces(owner: Any) -> list[Any]:
    """Return where an object's attributes are kept. Reading those runs none of the model's code."""
    classes = owner.__mro__ if isinstance(owner, type) else type(owner).__mro__
    own = [] if isinstance(owner, type) else [getattr(owner, "__dict__", {})]
    children = [owner._modules] if isinstance(owner, nn.Module) else []
    return [*own, *children, *[vars(each) for each in classes if not _is_foreign(each.__module__)]]


class _Search:
    """Each name that reachable code uses is looked up on each reachable object."""

    def __init__(self, module: nn.Module) -> None:
        self.names = {"__call__"}
        self.owners = [_namespaces(module)]
        self.seen: dict[int, Any] = {id(module): module}
        self.pending = [type(module).forward, *[space["forward"] for space in self.owners[0] if "forward" in space]]

    def _learn(self, names: set[str]) -> None:
        names -= self.names
        self.names |= names
        self.pending += [sys.modules.get(name) for name in names]
        for spaces in self.owners:
            self._look_up(spaces, names)

    def _look_up(self, spaces: list[Any], names: set[str]) -> None:
        self.pending += [space[name] for space in spaces for name in names if name in space]

    def _reads_pooling(self, function: FunctionType) -> bool:
        codes = list(_codes(function.__code__))
        names = {name for code in codes for name in code.co_names}
        texts = {each for code in codes for each in code.co_consts if isinstance(each, str)}
        self.pending += [function.__globals__.get(name) for name in names]
        self.pending += [function.__defaults__, function.__kwdefaults__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # A cell may still be empty.
                self.pending.append(cell.cell_contents)
        self._learn(names)
        return any(map(_FUNCTION.fullmatch, names)) or any(map(_PIECE_OF_A_NAME.fullmatch, texts))

    def _is_pooling(self, value: Any) -> bool:
        if isinstance(value, FunctionType | type(len)):
            self.pending.append(getattr(value, "__wrapped__", None))
            if _is_foreign(value.__module__) or not isinstance(value, FunctionType):
                return bool(_FUNCTION.fullmatch(value.__name__)) and not str(value.__module__).startswith("pooling")
            return self._reads_pooling(value)
        if isinstance(value, partial):
            self.pending += [value.func, value.args, value.keywords]
        elif isinstance(value, MethodType | staticmethod | classmethod):
            self.pending += [value.__func__, getattr(value, "__self__", None)]
        elif isinstance(value, property):
            self.pending.append(value.fget)
        elif isinstance(value, list | tuple | dict | nn.ModuleList | nn.ModuleDict):
            items = value.values() if isinstance(value, dict | nn.ModuleDict) else value
            self.pending += list(items) if len(value) <= _LONGEST_COLLECTION else []
        elif not (isinstance(value, ModuleType) and _is_foreign(value.__name__)):
            self.owners.append(_namespaces(value))
            self._look_up(self.owners[-1], self.names)
        return False

    def finds_pooling(self) -> bool:
        """Search until a pooling function turns up, or nothing is left."""
        while self.pending:
            value = self.pending.pop()
            if id(value) not in self.seen and not isinstance(value, Tensor | str | int | float | None):
                self.seen[id(value)] = value
                if self._is_pooling(value):
                    return True
        return False


def may_pool(module: nn.Module) -> bool:
    """Tell whether a module may call one of PyTorch's or torchvision's pooling functions itself."""
    return _Search(module).finds_pooling()
