"""Find cliffs: vary one thing at a time, and list the neighbouring calls whose cost for each cell differs most."""

import argparse
import inspect
import math
import re
import time
from dataclasses import replace
from itertools import pairwise

import numpy as np
from benchmarks.workload import Problem, Workload

import pooling
from pooling._table import OPERATORS, Family

CELLS = 400_000
TYPES = ["uint8", "int8", "uint16", "int16", "float16", "bfloat16", "float32", "int32", "uint32", "float64", "int64"]
WINDOWS = [2, 3, 4, 5, 6, 7, 9, 11, 15, 16, 17, 23, 32, 33, 48, 64, 65, 96, 128, 129, 190]
# Their cost must grow with the window's area, or its side, so they stop at small ones.
SMALL_WINDOWS_ONLY = "median|quantile|mode|stochastic|probabilistic"


def usual(name, row, layout, direction):
    """Return the workload from which each series departs."""
    options, rest = {}, {}
    if row.family in (Family.SLIDING, Family.TILING):
        options = {"kernel_size": 2} if row.family is Family.TILING else {"kernel_size": 3, "stride": 2, "padding": 1}
    elif row.family is Family.SEGMENTS:
        return Workload(name, name, (1, 16, CELLS // 16), {}, direction, layouts=(layout,), values="relu", segment=16)
    elif row.family in (Family.BOXES, Family.PYRAMID_BOXES):
        options, rest = {"output_size": 2 if "ps_" in name else 7}, {"boxes": 100}
        options |= {"spatial_scales": (1, 1 / 2, 1 / 4, 1 / 8)} if row.family is Family.PYRAMID_BOXES else {}
    elif row.family is not Family.GLOBAL:
        options = {"output_size": 112 if row.family is Family.INDICES else 7}
    parameters = inspect.signature(row.function).parameters
    options |= {key: value for key, value in {"q": 0.3, "kernel_size": 3}.items() if key in parameters.keys() - options}
    options |= {"rng": 0} if name == "stochastic_pool" else {}
    return Workload(name, name, (2, 16, 112, 112), options, direction, layouts=(layout,), values="relu", **rest)


def series(base):
    """Yield what varies, and the (label, workload) of each step."""
    row, parameters = base.row, inspect.signature(base.row.function).parameters

    def with_options(shape=base.shape, **options):
        return replace(base, shape=shape, options=base.options | options)

    def sized(channels, *lengths):
        shape = (max(1, round(CELLS / channels / math.prod(lengths))), channels, *lengths)
        return with_options(shape, **{"output_size": lengths} if row.family is Family.INDICES else {})

    if row.family is Family.SLIDING:
        sizes = [k for k in WINDOWS if k < 12 or not re.search(SMALL_WINDOWS_ONLY, base.operator)]
        large = (1, 3 if base.layouts == ("NHWC",) else 1, 400, 400)
        yield "window", [(k, with_options(large, kernel_size=k, stride=1, padding=k // 2)) for k in sizes]
        yield "block", [(k, with_options(kernel_size=k, stride=k, padding=0)) for k in WINDOWS[:12]]
        yield "stride", [(s, with_options(kernel_size=5, stride=s)) for s in (1, 2, 3, 4, 5)]
    if row.family is Family.ADAPTIVE or base.boxes:
        yield (
            "bins",
            [(n, with_options(output_size=n)) for n in (2, 3, 5, 7, 8, 9, 14, 15, 28) if "ps_" not in base.name],
        )
    if base.segment:
        yield "segment", [(n, replace(base, segment=n)) for n in (2, 4, 8, 16, 32, 64, 128, 256, 1024)]
        yield "channels", [(n, with_options((1, n, CELLS // n))) for n in (1, 2, 3, 4, 7, 8, 9, 16, 33, 64, 65, 200)]
    else:
        step = 4 if "ps_" in base.name else 1
        yield "channels", [(n * step, sized(n * step, 112, 112)) for n in (1, 2, 3, 4, 7, 8, 9, 16, 17, 32, 33)]
        widths = (10, 14, 16, 18, 30, 32, 34, 64, 126, 128, 130, 510, 512, 1022, 1024, 1026)
        yield "width", [(n, sized(16, 24, n)) for n in widths if not base.boxes]
        yield "map", [(n, sized(16, n, n)) for n in (10, 14, 20, 28, 40, 56, 80, 112, 160, 250, 260, 360)]
    yield "type", [(name, replace(base, dtype=name)) for name in TYPES if "float" in name or not base.is_backward]
    yield (
        "layout",
        [(name, replace(base, layouts=(name,))) for name in ("NCHW", "NHWC", "c01b", "F")[: 2 if base.segment else 4]],
    )
    kinds = ["relu", "constant", "tiny", *["normal", "nan"] * (row.name not in ("weighted_pool", "stochastic_pool"))]
    yield "values", [(kind, replace(base, values=kind)) for kind in kinds]
    if "mask" in parameters:
        yield "mask", [(kind, replace(base, mask=kind)) for kind in ("", "full", "pixels", "fortran", "full", "nodata")]


def cost(workload):
    """Return the nanoseconds for each cell that a call reads or writes."""
    problem, best, began = Problem(workload, workload.layouts[0]), math.inf, time.perf_counter()
    result = problem.ours()
    pooled = problem.grad if workload.is_backward else result[0] if isinstance(result, tuple) else result
    for round_number in range(20):
        start = time.perf_counter()
        problem.ours()
        best = min(best, time.perf_counter() - start)
        if round_number and time.perf_counter() - began > 0.003:
            break
    return 1e9 * best / (problem.x.size + np.size(pooled))


def cliffs(name, steps, factor):
    for (before, one), (after, other) in pairwise([(label, (each, cost(each))) for label, each in steps]):
        if max(one[1], other[1]) > factor * min(one[1], other[1]):
            # A second look rules out a hiccup of the machine.
            a, b = (min(first, cost(workload)) for workload, first in (one, other))
            if max(a, b) > factor * min(a, b):
                yield max(a / b, b / a), f"{name} {before or 'none'} to {after}: {a:.2f} to {b:.2f} ns"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", help="a pattern for operators")
    parser.add_argument("--factor", type=float, default=3, help="the least ratio that counts as a cliff")
    options, found, pairs = parser.parse_args(), [], 0
    pooling.set_num_threads(1)
    for name, row in OPERATORS.items():
        locates = "return_indices" in inspect.signature(row.function).parameters
        for direction in ["forward", "backward", *["indices"] * locates] * bool(re.search(options.match, name)):
            for layout in ("NCHW", "NHWC"):
                for varied, steps in series(usual(name, row, layout, direction)):
                    if varied != "layout" or layout == "NCHW":
                        found += cliffs(f"{name} {direction} {layout}, {varied}", steps, options.factor)
                        pairs += max(len(steps) - 1, 0)
    for ratio, text in sorted(found, reverse=True):
        print(f"{ratio:6.1f}  {text}")
    print(f"{len(found)} of {pairs} pairs of neighbours differ more than {options.factor:g} times")


if __name__ == "__main__":
    main()
