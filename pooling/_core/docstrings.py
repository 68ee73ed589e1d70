"""Each parameter is described once in the source, and in full in every `help()`.

An entry whose text is "As in :func:`other`." takes that function's. A parameter without an entry takes that of the
forward function, if this is a backward one, or else that of the first of `_MODELS` which has one.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

_MODELS = ("max_pool", "avg_pool", "global_max_pool")
_HEADING = "Parameters\n----------\n"
_BORROWED = re.compile(r" +As in :func:`(\w+)`\.\n")


def describe_parameters(functions: Mapping[str, Callable[..., Any]]) -> None:
    """Rewrite the section of parameters in each function's docstring."""
    parts = {}
    for name, function in functions.items():
        before, heading, rest = (function.__doc__ or "").partition(_HEADING)
        section, gap, after = rest.partition("\n\n")
        if heading and not hasattr(function, "__wrapped__"):
            entries = re.findall(r"^(\S[^:\n]*)(.*\n)((?: .*\n)+)", section + "\n", re.MULTILINE)
            own = {each.strip(): (kind, text) for names, kind, text in entries for each in names.split(",")}
            parts[name] = before + heading, own, gap + after

    @cache
    def entry(name: str, parameter: str) -> str:
        own = parts[name][1]
        if parameter not in own:
            forward = name.removesuffix("_backward")
            models = [forward] if forward != name else [each for each in _MODELS if parameter in parts[each][1]]
            return entry(models[0], parameter) if models else ""
        kind, text = own[parameter]
        borrowed = _BORROWED.fullmatch(text)
        return entry(borrowed[1], parameter) if borrowed else f"{parameter}{' ' * (len(kind) > 1)}{kind}{text}"

    for name, (before, own, after) in parts.items():
        code = functions[name].__code__
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if own.keys() <= {*parameters}:
            functions[name].__doc__ = before + "".join([entry(name, each) for each in parameters])[:-1] + after
