"""Time single calls of `pooling.torch` against PyTorch's, from tiny tensors to large ones, as times as fast."""

import argparse
import math
from functools import partial

import torch
from race import time_alternately
from torch.nn import functional

import pooling.torch
from pooling.torch import _break_even

SHAPES = [
    (8, 8, 8),
    (32, 10, 10),
    (64, 14, 14),
    (64, 28, 28),
    (2048, 7, 7),
    (64, 56, 56),
    (64, 112, 112),
    (256, 112, 112),
]
CALLS = {
    "max 2x2": ("max_pool2d", 2),
    "max 3x3, stride 2": ("max_pool2d", 3, 2, 1),
    "max 3x3, stride 1": ("max_pool2d", 3, 1, 1),
    "max with indices": ("max_pool2d", 2, 2, 0, 1, False, True),
    "max 1-D": ("max_pool1d", 2),
    "avg 2x2": ("avg_pool2d", 2),
    "avg 3x3, stride 1": ("avg_pool2d", 3, 1, 1),
    "avg 1-D": ("avg_pool1d", 2),
    "global avg": ("adaptive_avg_pool2d", 1),
    "adaptive avg": ("adaptive_avg_pool2d", 7),
    "global max": ("adaptive_max_pool2d", 1),
    "fractional": ("fractional_max_pool2d", 2, None, (0.7, 0.7)),
    "unpool": ("max_unpool2d", 2),
}


def first(result):
    return result[0] if isinstance(result, tuple) else result


def ratio(name, *arguments, shape, memory_format, trains):
    x = torch.rand(1, *shape).contiguous(memory_format=memory_format)
    if "unpool" in name:
        larger = functional.interpolate(x, scale_factor=2)
        arguments = functional.max_pool2d(torch.rand_like(larger), 2, return_indices=True)[1], *arguments
    x = (x.flatten(2) if "1d" in name else x).requires_grad_(trains)
    calls = {
        key: partial(getattr(each, name), x, *arguments)
        for key, each in [("ours", pooling.torch), ("peer", functional)]
    }
    if trains:
        grad = torch.ones_like(first(calls["peer"]()))
        calls = {key: lambda call=call: torch.autograd.grad(first(call()), x, grad) for key, call in calls.items()}
    times = time_alternately(calls, 1, 2)
    return times["peer"] / times["ours"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--always", action="store_true", help="use our kernels at every size")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    if options.always:
        _break_even.SERVES_ALL = True
        _break_even.LEAST.update(dict.fromkeys(_break_even.LEAST, (0,) * 5))
    for trains in (False, True):
        for memory_format in (torch.contiguous_format, torch.channels_last):
            print(
                f"\n{memory_format}{', with backward' * trains}\n{'cells':18}", *[f"{math.prod(s):7}" for s in SHAPES]
            )
            for label, call in CALLS.items():
                ratios = [ratio(*call, shape=shape, memory_format=memory_format, trains=trains) for shape in SHAPES]
                print(f"{label:18}", *[f"{each:7.2f}" for each in ratios], flush=True)
