"""Lazy pooling of Dask arrays, with the signatures of the NumPy functions. Each task uses one thread."""

from collections.abc import Callable
from typing import Any, NoReturn

from pooling._core.extras import require
from pooling._table import OPERATORS, Merge

require("dask.array", "dask")

from pooling.dask import _global, _planes, _pyramid, _regions, _sliding  # noqa: E402
from pooling.dask._calls import lazy as _lazy  # noqa: E402

# For each way to merge, what builds the graph and the arguments of the example in the docstring.
_BUILDERS = {
    Merge.HALO: (_sliding.build, "x, 2"),
    Merge.BINS: (_sliding.build_bins, "x, 3"),
    Merge.NONE: (_planes.build, "x.rechunk(-1)"),
    Merge.CROP: (_regions.build, "x, [[0, 0, 5, 5]], 3"),
    **dict.fromkeys(_global.MERGES, (_global.build, "x")),
}
_FUNCTIONS = {name: _lazy(row, *_BUILDERS[row.merge]) for name, row in OPERATORS.items() if row.merge}
_FUNCTIONS["pyramid"] = _pyramid.lazy_pyramid(_FUNCTIONS)
globals().update(_FUNCTIONS)
__all__ = sorted(_FUNCTIONS)


def __getattr__(name: str) -> Callable[..., Any]:
    """Refuse, by name, the operators that have no lazy form."""
    if name.removesuffix("_backward") not in OPERATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def refuse(*_arguments: Any, **_options: Any) -> NoReturn:
        raise TypeError(
            f"{name} cannot be done lazily; call pooling.{name} on a computed array, "
            f"or use one of pooling.dask's {', '.join(__all__)}"
        )

    return refuse
