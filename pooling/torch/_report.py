"""Telling who serves each pooling call of a model."""

import time
from contextlib import ExitStack
from functools import partial
from threading import get_ident
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pooling._core.explain import explain
from pooling.torch._break_even import LEAST, pays
from pooling.torch._models import require_module
from pooling.torch._serving import WATCHER, Function, Serving, run_with
from pooling.torch._tensors import FLOATS


class Row(NamedTuple):
    """One pooling call."""

    module: str
    name: str
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    served_by: str
    why: str
    seconds: float


class Report(list[Row]):
    """A model's pooling calls in their order, which print as a table.

    Each has its `module`, `name`, `input_shape`, `output_shape`, `served_by`, `why` and `seconds`.
    """

    seconds = 0.0

    def __repr__(self) -> str:
        table = [("module", "call", "input", "output", "served by", "why", "µs")]
        for row in self:
            shapes = ["x".join(map(str, shape)) for shape in (row.input_shape, row.output_shape)]
            table.append((row.module, row.name, *shapes, row.served_by, row.why, f"{row.seconds * 1e6:,.0f}"))  # type: ignore[arg-type]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        pattern = "".join([f"{{:{width}}}  " for width in widths[:-1]]) + f"{{:>{widths[-1]}}}"
        lines = [pattern.format(*line) for line in table]
        served, pooling = sum(row.served_by == "pooling" for row in self), sum(row.seconds for row in self)
        times = f"pooling took {pooling * 1e3:.2f} of {self.seconds * 1e3:.2f} ms"
        return "\n".join([*lines, f"{served} of {len(self)} calls served; {times}"])


def _first_tensor(value: Any) -> Any:
    while isinstance(value, tuple | list | dict) and value:
        value = next(iter(value.values() if isinstance(value, dict) else value))
    return value


def _why_not(name: str, x: Any, arguments: Any, options: Any) -> str:
    if not (isinstance(x, Tensor) and x.is_cpu and x.dtype in FLOATS):
        return "our kernels take only float tensors on the CPU"
    if name in LEAST and not pays(name, x, arguments, options):
        return "PyTorch is faster at this size"
    return "our kernels do not take this tensor, these arguments or this mode"


class _Watcher:
    def __init__(self) -> None:
        self.rows, self.modules, self.thread = Report(), [""], get_ident()

    def enter(self, name: str, *_call: Any) -> None:
        if not torch.compiler.is_compiling() and get_ident() == self.thread:
            self.modules.append(name)

    def leave(self, *_call: Any) -> None:
        if not torch.compiler.is_compiling() and get_ident() == self.thread:
            self.modules.pop()

    def __call__(self, name: str, function: Function, arguments: Any, options: Any, excuse: str | None) -> Any:
        x, began = _first_tensor([*arguments, *options.values()]), time.perf_counter()
        call = explain(function, *arguments, **options)
        seconds = time.perf_counter() - began
        shapes = [tuple(getattr(each, "shape", ())) for each in (x, _first_tensor(call.result))]
        who, why = "pooling", "our kernel is faster"
        if not call.steps:
            who, why = "PyTorch", excuse or _why_not(name, x, arguments, options)
        self.rows.append(Row(self.modules[-1] or "(model)", name, shapes[0], shapes[1], who, why, seconds))
        return call.result


def report(model: nn.Module, *inputs: Any, **options: Any) -> Report:
    """Run a model once, and tell for each of its pooling calls who served it, why, and how long it took.

    A first run includes the time to load kernels and make plans. Compiled parts run uncompiled.

    Parameters
    ----------
    model : torch.nn.Module
        It need not be accelerated.
    *inputs, **options
        The model's arguments.

    Returns
    -------
    Report
        A list that prints as a table. Each row has its `module`, `name`, `input_shape`, `output_shape`, `served_by`
        ("pooling" or "PyTorch"), `why` and `seconds`.

    Examples
    --------
    >>> model = pooling.torch.accelerate(torch.nn.Sequential(torch.nn.MaxPool2d(8), torch.nn.AvgPool2d(2)))
    >>> pooling.torch.report(model, torch.ones(1, 8, 128, 128))
    module  call        input        output     served by  why                             µs
    0       max_pool2d  1x8x128x128  1x8x16x16  pooling    our kernel is faster ...
    1       avg_pool2d  1x8x16x16    1x8x8x8    PyTorch    PyTorch is faster at this size ...
    1 of 2 calls served; pooling took ... ms
    """
    require_module(model)
    watcher = _Watcher()
    with ExitStack() as stack, WATCHER.set(watcher), torch.compiler.set_stance("force_eager"):
        for name, module in model.named_modules():
            stack.enter_context(module.register_forward_pre_hook(partial(watcher.enter, name)))
            stack.enter_context(module.register_forward_hook(watcher.leave, always_call=True))
        began = time.perf_counter()
        run_with(Serving(False), model, *inputs, **options)
        watcher.rows.seconds = time.perf_counter() - began
    return watcher.rows
