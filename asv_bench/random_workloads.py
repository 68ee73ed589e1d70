"""Workloads drawn from a seed, to time shapes that nobody tuned for."""

import math

import numpy as np
from benchmarks.workload import LAYOUTS, Workload

OPERATORS = {
    "max_pool": 0.42,
    "avg_pool": 0.28,
    "min_pool": 0.03,
    "sum_pool": 0.03,
    "lp_pool": 0.04,
    "adaptive_max_pool": 0.04,
    "adaptive_avg_pool": 0.05,
    "global_max_pool": 0.04,
    "global_avg_pool": 0.07,
}
TYPES = {"float32": 0.76, "float64": 0.08, "float16": 0.06, "bfloat16": 0.06, "uint8": 0.04}
SIDES = {1: (64, 200_000), 2: (6, 2160), 3: (6, 96)}
MOST_ELEMENTS, MOST_TAPS = 26_000_000, 400_000_000  # so that the peers finish


def weighted_choice(rng, weights):
    return str(rng.choice(list(weights), p=list(weights.values())))


def log_uniform(rng, low, high):
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def sliding_options(rng, operator, lengths):
    rank = len(lengths)
    kernel = [log_uniform(rng, 2, 15 if rank < 3 else 5) for _ in lengths]
    kernel = kernel if rng.random() < 0.25 else kernel[:1] * rank
    stride = kernel if rng.random() < 0.25 else [int(rng.choice([1, 1, 2, 2, 2, 3, 4, kernel[0] + 1]))] * rank
    options = {"kernel_size": tuple(kernel), "stride": tuple(stride)}
    options["padding"] = tuple(k // 2 for k in kernel) if rng.random() < 0.5 else 0
    if operator in ("max_pool", "min_pool") and rng.random() < 0.15:
        options["dilation"] = int(rng.integers(2, 4))
    fits = all((k - 1) * options.get("dilation", 1) < length for k, length in zip(kernel, lengths, strict=True))
    return options, math.prod(kernel) / math.prod(stride) if fits else math.inf


def draw(rng, only_type):
    """Return a workload, or None if it came out too large."""
    operator, rank = weighted_choice(rng, OPERATORS), int(rng.choice([1, 2, 3], p=[0.13, 0.75, 0.12]))
    side = log_uniform(rng, *SIDES[rank])
    lengths = (
        [side] * rank if rng.random() < 0.5 else [max(6, round(side * rng.uniform(0.6, 1.8))) for _ in range(rank)]
    )
    channels = int(
        rng.choice([1, 3, 8 * log_uniform(rng, 1, 128), 8 * log_uniform(rng, 1, 128), log_uniform(rng, 2, 600)])
    )
    shape = (1 if rng.random() < 0.35 else log_uniform(rng, 2, 128), channels, *lengths)
    options, taps = {}, 1
    if operator.startswith("adaptive"):
        options = {"output_size": log_uniform(rng, 2, min(*lengths, 64))}
    elif not operator.startswith("global"):
        options, taps = sliding_options(rng, operator, lengths)
    if math.prod(shape) > MOST_ELEMENTS or math.prod(shape) * taps > MOST_TAPS:
        return None
    selects = "max" in operator or "min" in operator
    direction = str(rng.choice(["forward"] * 3 + (["indices", "backward", "search"] if selects else ["backward"] * 2)))
    dtype = weighted_choice(rng, TYPES)
    if only_type:
        dtype, direction = only_type, direction if "float" in only_type else "forward"
        if "int" in dtype and operator not in ("max_pool", "avg_pool"):
            return None
        options |= {"dtype": dtype} if "int" in dtype and operator == "avg_pool" else {}
    elif dtype == "uint8" and (operator != "max_pool" or direction != "forward"):
        dtype = "float32"
    values = str(rng.choice(["normal", "relu", "nan"], p=[0.6, 0.3, 0.1])) if selects else "normal"
    sizes = " ".join(f"{key[0]}={value}".replace(" ", "") for key, value in options.items())
    name = f"{operator} {direction} {dtype} {values} {'x'.join(map(str, shape))} {sizes}"
    return Workload(name, operator, shape, options, direction, dtype, (str(rng.choice(LAYOUTS)),), values)


def draw_layer(rng):
    """Return a float32 maximum or average of planes that are 6 to 160 cells across, as in networks."""
    operator, lengths = str(rng.choice(["max_pool", "avg_pool"])), [log_uniform(rng, 6, 160) for _ in range(2)]
    shape = (log_uniform(rng, 1, 8), log_uniform(rng, 8, 512), *lengths)
    kernel, stride = int(rng.choice([2, 2, 3, 3, 3, 4, 5])), int(rng.choice([1, 2, 2, 3, 4]))
    options = {"kernel_size": kernel, "stride": stride, "padding": int(rng.integers(2)) * (kernel // 2)}
    name = f"{operator} {'x'.join(map(str, shape))} k={kernel} s={stride} p={options['padding']}"
    return Workload(name, operator, shape, options, layouts=("NCHW",)) if math.prod(shape) < 8_000_000 else None


def random_workloads(seed, count, kind=None):
    """Draw workloads of mixed types, of one type, or of the kind "layers"."""
    rng, workloads = np.random.default_rng([seed, *(kind or "").encode()]), []
    while len(workloads) < count:
        workloads += filter(None, [draw_layer(rng) if kind == "layers" else draw(rng, kind)])
    return workloads
