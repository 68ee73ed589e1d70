"""A call as a custom operator can carry it: a name, a layout, and flat lists of integers and floats."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import pooling
from pooling._core.layout import parse_layout
from pooling._window.geometry import CONVENTIONS, resolve, sliding

CROP_METHODS = ("bilinear", "nearest", "bilinear_v2")
SELECTING = ("max_pool", "adaptive_max_pool", "stochastic_pool", "roi_pool")
REGIONS = ("roi_pool", "roi_align", "ps_roi_pool", "ps_roi_align", "deformable_ps_roi_pool", "crop_and_resize")
_RULES = (*CONVENTIONS, "same", "same_lower")


def sliding_numbers(
    kernel: Sequence[int],
    stride: Sequence[int],
    before: Sequence[int],
    after: Sequence[int],
    dilation: Sequence[int],
    rule: str,
) -> tuple[int, ...]:
    """Flatten a sliding geometry; `rule` is a convention or a named padding. `keywords` undoes this."""
    return (*kernel, *stride, *before, *after, *dilation, _RULES.index(rule))


def _sliding_keywords(numbers: Sequence[int], rank: int) -> dict[str, Any]:
    kernel, stride, before, after, dilation = (tuple(numbers[i * rank : (i + 1) * rank]) for i in range(5))
    rule = _RULES[numbers[5 * rank]]
    padding = before if before == after else tuple(zip(before, after, strict=True))
    return {
        "kernel_size": kernel,
        "stride": stride,
        "padding": padding if rule in CONVENTIONS else rule,
        "dilation": dilation,
        "convention": rule if rule in CONVENTIONS else "valid",
    }


def keywords(name: str, layout: str, numbers: Sequence[int], reals: Sequence[float], ndim: int) -> dict[str, Any]:
    """Return the keywords of the NumPy function `name`."""
    options: dict[str, Any] = {}
    if name.startswith("adaptive"):
        options = {"output_size": tuple(numbers)}
    elif name == "probabilistic_max_pool":
        options = {"kernel_size": tuple(numbers)}
    elif name == "crop_and_resize":
        options = {
            "output_size": tuple(numbers[:2]),
            "method": CROP_METHODS[numbers[2]],
            "extrapolation_value": reals[0],
        }
    elif name in REGIONS:
        options = {"output_size": tuple(numbers[:2]), "spatial_scale": reals[0]}
        if name == "ps_roi_pool":
            options["convention"] = "torchvision"
        elif name == "deformable_ps_roi_pool":
            options |= {"group_size": tuple(numbers[2:4]), "samples": numbers[4], "offset_scale": reals[1]}
        elif name != "roi_pool":
            options |= {"sampling_ratio": numbers[2], "aligned": numbers[3]}
    else:
        options = _sliding_keywords(numbers, len(parse_layout(layout, ndim).spatial))
        if name == "avg_pool":
            options |= {"count_include_pad": numbers[-2], "divisor_override": numbers[-1] or None}
    return options | {"layout": layout}


@lru_cache(maxsize=512)
def bound(
    name: str, suffix: str, layout: str, numbers: tuple[int, ...], reals: tuple[float, ...], ndim: int
) -> Callable[..., Any]:
    """Return a NumPy function, or with `suffix` its backward, that lacks only its arrays."""
    options = keywords(name, layout, numbers, reals, ndim)
    # One integer for all axes is the quickest to look up.
    options = {
        key: value[0] if type(value) is tuple and {*value} == {value[0]} and type(value[0]) is int else value
        for key, value in options.items()
    }
    return partial(getattr(pooling, name + suffix), **options)


def result_shape(name: str, layout: str, numbers: Sequence[int], shape: Sequence[int], boxes: int) -> list[int]:
    """Return the shape of a forward result; lengths may be symbolic."""
    roles, result = parse_layout(layout, len(shape)), list(shape)
    spatial = slice(roles.spatial.start, roles.spatial.stop)
    if name in REGIONS:
        assert roles.batch is not None and roles.channel is not None
        groups = numbers[:2] if name.startswith("ps_") else numbers[2:4] if name.startswith("deformable") else (1, 1)
        result[spatial], result[roles.batch] = numbers[:2], boxes
        result[roles.channel] //= groups[0] * groups[1]
    elif name.startswith("adaptive"):
        result[spatial] = numbers
    elif name == "probabilistic_max_pool":
        result[spatial] = [length // size for length, size in zip(result[spatial], numbers, strict=True)]
    else:
        windows = sliding(*_sliding_keywords([int(number) for number in numbers], len(roles.spatial)).values())
        result = list(resolve(windows, tuple(shape), roles.spatial)[1])
    return result
