"""Lazy pooling of Dask arrays, with the signatures of the NumPy functions. Each task uses one thread."""

from collections.abc import Callable
from typing import Any, NoReturn

import pooling
from pooling._core.extras import require

require("dask.array", "dask")

from pooling.dask._global import global_avg_pool, global_lp_pool, global_max_pool  # noqa: E402
from pooling.dask._regions import roi_align  # noqa: E402
from pooling.dask._sliding import avg_pool, lp_pool, max_pool, min_pool, sum_pool, weighted_pool  # noqa: E402

__all__ = [
    "avg_pool",
    "global_avg_pool",
    "global_lp_pool",
    "global_max_pool",
    "lp_pool",
    "max_pool",
    "min_pool",
    "roi_align",
    "sum_pool",
    "weighted_pool",
]


def __getattr__(name: str) -> Callable[..., NoReturn]:
    """Refuse, by name, the operators that have no lazy form."""
    if not hasattr(pooling, name.removesuffix("_backward") + "_backward"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def refuse(*_arguments: Any, **_options: Any) -> NoReturn:
        raise TypeError(
            f"{name} cannot be done lazily; call pooling.{name} on a computed array, "
            f"or use one of pooling.dask's {', '.join(__all__)}"
        )

    return refuse
