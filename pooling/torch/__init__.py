"""Drop-in pooling for PyTorch and torchvision, with autograd and ``torch.compile``."""

from pooling._core.extras import require

require("torch", "torch")

from pooling.torch._extra_operators import (  # noqa: E402
    crop_and_resize,
    deformable_ps_roi_pool,
    multiscale_roi_align,
    precise_roi_pool,
    probabilistic_max_pool,
    roi_align_rotated,
    segment_pool,
    stochastic_pool,
    weighted_pool,
)
from pooling.torch._indexed import (  # noqa: E402
    fractional_max_pool2d,
    fractional_max_pool3d,
    max_unpool1d,
    max_unpool2d,
    max_unpool3d,
)
from pooling.torch._models import accelerate, restore  # noqa: E402
from pooling.torch._ranks import (  # noqa: E402
    global_median_pool,
    global_mode_pool,
    global_quantile_pool,
    median_pool,
    mode_pool,
    quantile_pool,
)
from pooling.torch._report import report  # noqa: E402
from pooling.torch._vision import ps_roi_align, ps_roi_pool, roi_align, roi_pool  # noqa: E402
from pooling.torch._windows import (  # noqa: E402
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)

__all__ = [
    "accelerate",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "crop_and_resize",
    "deformable_ps_roi_pool",
    "fractional_max_pool2d",
    "fractional_max_pool3d",
    "global_median_pool",
    "global_mode_pool",
    "global_quantile_pool",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "median_pool",
    "mode_pool",
    "multiscale_roi_align",
    "precise_roi_pool",
    "probabilistic_max_pool",
    "ps_roi_align",
    "ps_roi_pool",
    "quantile_pool",
    "report",
    "restore",
    "roi_align",
    "roi_align_rotated",
    "roi_pool",
    "segment_pool",
    "stochastic_pool",
    "weighted_pool",
]
