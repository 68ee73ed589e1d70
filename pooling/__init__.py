"""Fast, exact pooling operators and their gradients for NumPy arrays."""

try:
    import pooling._runtime as _runtime  # noqa: F401
except ModuleNotFoundError:
    raise ImportError(
        f"the kernels of pooling are not compiled in {__path__[0]}; run `pip install -e .` in the checkout, "
        "or, after `pip install .`, start Python in another folder"
    ) from None

from pooling._core.config import VERSION, get_num_threads, set_num_threads, show_config, thread_limit
from pooling._core.docstrings import describe_parameters
from pooling._core.explain import explain
from pooling._region.align import multiscale_roi_align, multiscale_roi_align_backward, roi_align, roi_align_backward
from pooling._region.crop import crop_and_resize, crop_and_resize_backward
from pooling._region.pool import roi_pool, roi_pool_backward
from pooling._region.position_sensitive import (
    deformable_ps_roi_pool,
    deformable_ps_roi_pool_backward,
    ps_roi_align,
    ps_roi_align_backward,
    ps_roi_pool,
    ps_roi_pool_backward,
)
from pooling._region.precise import precise_roi_pool, precise_roi_pool_backward
from pooling._region.rotated import roi_align_rotated, roi_align_rotated_backward
from pooling._window.adaptive import (
    adaptive_avg_pool,
    adaptive_avg_pool_backward,
    adaptive_max_pool,
    adaptive_max_pool_backward,
)
from pooling._window.extrema import max_pool, max_pool_backward, min_pool, min_pool_backward
from pooling._window.fractional import fractional_max_pool, fractional_max_pool_backward
from pooling._window.global_extrema import (
    global_max_pool,
    global_max_pool_backward,
    global_min_pool,
    global_min_pool_backward,
)
from pooling._window.global_sums import (
    global_avg_pool,
    global_avg_pool_backward,
    global_lp_pool,
    global_lp_pool_backward,
    global_sum_pool,
    global_sum_pool_backward,
)
from pooling._window.modes import global_mode_pool, global_mode_pool_backward, mode_pool, mode_pool_backward
from pooling._window.probabilistic import probabilistic_max_pool, probabilistic_max_pool_backward
from pooling._window.pyramid import pyramid
from pooling._window.quantiles import (
    global_median_pool,
    global_median_pool_backward,
    global_quantile_pool,
    global_quantile_pool_backward,
    median_pool,
    median_pool_backward,
    quantile_pool,
    quantile_pool_backward,
)
from pooling._window.segments import segment_pool, segment_pool_backward
from pooling._window.shapes import output_shape
from pooling._window.stochastic import stochastic_pool, stochastic_pool_backward, weighted_pool, weighted_pool_backward
from pooling._window.sums import avg_pool, avg_pool_backward, lp_pool, lp_pool_backward, sum_pool, sum_pool_backward
from pooling._window.unpool import max_unpool, max_unpool_backward
from pooling._window.variances import (
    global_std_pool,
    global_std_pool_backward,
    global_var_pool,
    global_var_pool_backward,
    std_pool,
    std_pool_backward,
    var_pool,
    var_pool_backward,
)

__version__ = VERSION
__all__ = [
    "adaptive_avg_pool",
    "adaptive_avg_pool_backward",
    "adaptive_max_pool",
    "adaptive_max_pool_backward",
    "avg_pool",
    "avg_pool_backward",
    "crop_and_resize",
    "crop_and_resize_backward",
    "deformable_ps_roi_pool",
    "deformable_ps_roi_pool_backward",
    "explain",
    "fractional_max_pool",
    "fractional_max_pool_backward",
    "get_num_threads",
    "global_avg_pool",
    "global_avg_pool_backward",
    "global_lp_pool",
    "global_lp_pool_backward",
    "global_max_pool",
    "global_max_pool_backward",
    "global_median_pool",
    "global_median_pool_backward",
    "global_min_pool",
    "global_min_pool_backward",
    "global_mode_pool",
    "global_mode_pool_backward",
    "global_quantile_pool",
    "global_quantile_pool_backward",
    "global_std_pool",
    "global_std_pool_backward",
    "global_sum_pool",
    "global_sum_pool_backward",
    "global_var_pool",
    "global_var_pool_backward",
    "lp_pool",
    "lp_pool_backward",
    "max_pool",
    "max_pool_backward",
    "max_unpool",
    "max_unpool_backward",
    "median_pool",
    "median_pool_backward",
    "min_pool",
    "min_pool_backward",
    "mode_pool",
    "mode_pool_backward",
    "multiscale_roi_align",
    "multiscale_roi_align_backward",
    "output_shape",
    "precise_roi_pool",
    "precise_roi_pool_backward",
    "probabilistic_max_pool",
    "probabilistic_max_pool_backward",
    "ps_roi_align",
    "ps_roi_align_backward",
    "ps_roi_pool",
    "ps_roi_pool_backward",
    "pyramid",
    "quantile_pool",
    "quantile_pool_backward",
    "roi_align",
    "roi_align_backward",
    "roi_align_rotated",
    "roi_align_rotated_backward",
    "roi_pool",
    "roi_pool_backward",
    "segment_pool",
    "segment_pool_backward",
    "set_num_threads",
    "show_config",
    "std_pool",
    "std_pool_backward",
    "stochastic_pool",
    "stochastic_pool_backward",
    "sum_pool",
    "sum_pool_backward",
    "thread_limit",
    "var_pool",
    "var_pool_backward",
    "weighted_pool",
    "weighted_pool_backward",
]

describe_parameters({name: globals()[name] for name in __all__})
