"""One valid call of every public operator, for the rules that hold for all of them."""

import inspect

import numpy as np

import pooling
from pooling._table import OPERATORS, Family

SHAPE = (2, 12, 10, 14)
ROIS = np.array([[0, 1.3, 0.6, 9.2, 7.7], [1, -2.1, 3.3, 6.4, 12.6], [-1, 0, 0, 1, 1], [1, 4.2, 4.4, 5.1, 6.3]])
SLIDING = {"kernel_size": (3, 2), "stride": (2, 1), "padding": (1, 0)}
REGION = {"rois": ROIS, "output_size": (2, 3), "spatial_scale": 0.9}
OPTIONS = {
    **{f"{name}_pool": SLIDING for name in ("max", "min", "avg", "sum", "weighted", "var", "std", "median", "mode")},
    "quantile_pool": SLIDING | {"q": 0.3},
    "global_quantile_pool": {"q": 0.8},
    **{f"global_{name}_pool": {} for name in ("min", "sum", "var", "std", "median", "mode")},
    "lp_pool": SLIDING | {"p": 2.5},
    "stochastic_pool": SLIDING | {"rng": 5},
    "probabilistic_max_pool": {"kernel_size": 2},
    "adaptive_max_pool": {"output_size": (3, 4)},
    "adaptive_avg_pool": {"output_size": (3, 4)},
    "global_max_pool": {},
    "global_avg_pool": {"keepdims": False},
    "global_lp_pool": {"p": 3, "mean": True},
    "max_unpool": {"indices": np.random.default_rng(0).integers(-1, 400, SHAPE), "output_size": 20},
    "roi_pool": REGION,
    "roi_align": REGION,
    "precise_roi_pool": REGION,
    "roi_align_rotated": REGION | {"rois": np.column_stack([ROIS, [0.4, -2.0, 0, 1.1]])},
    "fractional_max_pool": {"kernel_size": (3, 2), "output_size": (5, 9), "rng": 5},
    "segment_pool": {"offsets": [1, 4, 5, 9], "axis": 2},
    "ps_roi_pool": REGION,
    "ps_roi_align": REGION,
    "multiscale_roi_align": {"rois": ROIS, "output_size": 2, "spatial_scales": [0.9]},
    "deformable_ps_roi_pool": REGION
    | {"offsets": np.random.default_rng(0).standard_normal((4, 4, 2, 2)), "group_size": (2, 1)},
    "crop_and_resize": {"boxes": ROIS[:, 1:] / 11, "box_indices": ROIS[:, 0], "output_size": (3, 2), "layout": "NCHW"},
}
assert {name for name in pooling.__all__ if f"{name}_backward" in pooling.__all__} == set(OPERATORS) == set(OPTIONS)
MASKABLE = [name for name in OPTIONS if "mask" in inspect.signature(getattr(pooling, name)).parameters]
LOCATING = [name for name in OPTIONS if "return_indices" in inspect.signature(getattr(pooling, name)).parameters]


def sample_input(dtype=np.float32):
    return (np.random.default_rng(1).random(SHAPE) * 8 + 0.5).astype(dtype)


def first(result):
    return result[0] if isinstance(result, tuple | list) else result


def listed(name, array):
    return [array] if OPERATORS[name].family is Family.PYRAMID_BOXES else array


def options_of(name, extra):
    options = OPTIONS[name] | extra
    if OPERATORS[name].family is Family.SEGMENTS and np.ndim(options.get("mask")) == 3:
        options["mask"] = options["mask"][:, None]  # Segments have no channel axis that a mask could leave out.
    return options


def forward(name, x, **extra):
    return OPERATORS[name].function(listed(name, x), **options_of(name, extra))


def backward(name, grad, x, **extra):
    options = options_of(name, extra)
    if options.pop("rng", None) is not None and "indices" not in options:
        options["indices"] = forward(name, x, return_indices=True)[1]
    if "out" in options:
        options["out"] = listed(name, options["out"])
    grads = [grad] + [np.zeros(SHAPE, np.asarray(grad).dtype) for _ in range(OPERATORS[name].cell_results)]
    return OPERATORS[name].backward(*grads, listed(name, x), **options)
