"""The table of operators. The adapters, the general tests and the benchmarks learn from it what each one is."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from pooling._core.layout import axes_or_layout, parse_layout
from pooling._region import align, crop, pool, position_sensitive, precise, rotated
from pooling._window import (
    adaptive,
    extrema,
    fractional,
    global_extrema,
    global_sums,
    modes,
    probabilistic,
    quantiles,
    segments,
    stochastic,
    sums,
    unpool,
    variances,
)
from pooling._window.geometry import arrange, resolve, sliding

type Arguments = Mapping[str, Any]


class Family(Enum):
    """What decides which cells go into one result."""

    SLIDING = auto()
    TILING = auto()
    ADAPTIVE = auto()
    GLOBAL = auto()
    SEGMENTS = auto()
    INDICES = auto()
    BOXES = auto()
    PYRAMID_BOXES = auto()


class Gradient(Enum):
    """What a backward pass needs of the forward one."""

    LINEAR = auto()  # The shape of x.
    SELECTS = auto()  # The indices that the forward call returns.
    READS_X = auto()  # The values of x.


class Merge(Enum):
    """How Dask puts a result together from chunks."""

    HALO = auto()  # Each chunk borrows the cells that its windows still need.
    BINS = auto()  # The same, for bins that depend on the length of the whole axis.
    CROP = auto()  # Each box is pooled from a crop of the chunks that it touches.
    NONE = auto()  # Each plane must lie in one chunk.
    SELECT = auto()  # The operator itself merges the chunks' results.
    SUM = auto()  # The chunks' sums are added.
    VARIANCE = auto()  # The chunks' variances and means are joined.
    DEVIATION = auto()  # The same, with a root at the end.
    MEAN = auto()  # The chunks' means are weighed by their valid cells.
    NORM = auto()  # The chunks' powers are added.


class Operator(NamedTuple):
    """One row of the table."""

    function: Callable[..., Any]
    backward: Callable[..., Any]
    family: Family
    gradient: Gradient
    merge: Merge | None = None
    arrays: tuple[str, ...] = ()  # The arguments besides x that are arrays.
    differentiable: tuple[str, ...] = ()  # Those of them whose gradients `backward` returns after that of x.
    groups: tuple[str, ...] = ()  # The first of these arguments that is given says how many groups share the channels.
    cell_results: int = 0  # The results, after the pooled one, that are shaped like x and have gradients.

    @property
    def name(self) -> str:
        """The public name."""
        return self.function.__name__

    def result_shape(self, shape: Sequence[int], arguments: Arguments) -> list[int]:
        """Return the shape of the pooled result for valid arguments. Lengths may be PyTorch's symbolic integers."""
        if self.family is Family.SEGMENTS:
            axis = arguments["axis"] % len(shape)
            return [*shape[:axis], arguments["offsets"].shape[0] - 1, *shape[axis + 1 :]]
        layout = axes_or_layout(arguments.get("axes"), arguments["layout"])
        if self.family in (Family.SLIDING, Family.TILING):
            defaults = {"kernel_size": None, "stride": None, "padding": 0, "dilation": 1, "convention": "valid"}
            windows = sliding(*[arguments.get(name, default) for name, default in defaults.items()])
            windows, roles = arrange.__wrapped__(windows, layout, tuple(shape))  # Symbols cannot be cache keys.
            return list(resolve(windows, shape, roles.spatial)[1])
        roles, result = parse_layout(layout, shape), list(shape)
        if self.family is Family.GLOBAL:
            kept = [axis for axis in range(len(shape)) if arguments.get("keepdims", True) or axis not in roles.spatial]
            return [1 if axis in roles.spatial else shape[axis] for axis in kept]
        for axis, size in zip(roles.spatial, _each(arguments["output_size"], len(roles.spatial)), strict=True):
            result[axis] = shape[axis] if size is None else size
        if self.family in (Family.BOXES, Family.PYRAMID_BOXES):
            assert roles.batch is not None and roles.channel is not None
            result[roles.batch] = arguments[self.arrays[0]].shape[0]
            given = [arguments[name] for name in self.groups if arguments.get(name) is not None]
            for count in _each(given[0] if given else 1, len(roles.spatial)):
                result[roles.channel] //= count
        return result


def _each(sizes: Any, rank: int) -> Sequence[Any]:
    return sizes if isinstance(sizes, tuple | list) else [sizes] * rank


def _row(module: Any, name: str, *columns: Any, **named: Any) -> Operator:
    return Operator(getattr(module, name), getattr(module, f"{name}_backward"), *columns, **named)


_SLIDING, _ADAPTIVE, _GLOBAL, _BOXES = Family.SLIDING, Family.ADAPTIVE, Family.GLOBAL, Family.BOXES
_LINEAR, _SELECTS, _READS_X = Gradient.LINEAR, Gradient.SELECTS, Gradient.READS_X
_ROIS = ("rois",)
_ROWS = [
    _row(extrema, "max_pool", _SLIDING, _SELECTS, Merge.HALO),
    _row(extrema, "min_pool", _SLIDING, _SELECTS, Merge.HALO),
    _row(sums, "avg_pool", _SLIDING, _LINEAR, Merge.HALO),
    _row(sums, "sum_pool", _SLIDING, _LINEAR, Merge.HALO),
    _row(sums, "lp_pool", _SLIDING, _READS_X, Merge.HALO),
    _row(variances, "var_pool", _SLIDING, _READS_X, Merge.HALO),
    _row(variances, "std_pool", _SLIDING, _READS_X, Merge.HALO),
    _row(quantiles, "median_pool", _SLIDING, _READS_X, Merge.HALO),
    _row(quantiles, "quantile_pool", _SLIDING, _READS_X, Merge.HALO),
    _row(modes, "mode_pool", _SLIDING, _READS_X, Merge.HALO),
    _row(stochastic, "weighted_pool", _SLIDING, _READS_X, Merge.HALO),
    _row(stochastic, "stochastic_pool", _SLIDING, _SELECTS),
    _row(
        probabilistic,
        "probabilistic_max_pool",
        Family.TILING,
        _READS_X,
        arrays=("top_down",),
        differentiable=("top_down",),
        cell_results=1,
    ),
    _row(adaptive, "adaptive_max_pool", _ADAPTIVE, _SELECTS, Merge.BINS),
    _row(adaptive, "adaptive_avg_pool", _ADAPTIVE, _LINEAR, Merge.BINS),
    _row(fractional, "fractional_max_pool", _ADAPTIVE, _SELECTS, arrays=("samples",)),
    _row(segments, "segment_pool", Family.SEGMENTS, _READS_X, arrays=("offsets",)),
    _row(global_extrema, "global_max_pool", _GLOBAL, _SELECTS, Merge.SELECT),
    _row(global_extrema, "global_min_pool", _GLOBAL, _SELECTS, Merge.SELECT),
    _row(global_sums, "global_sum_pool", _GLOBAL, _LINEAR, Merge.SUM),
    _row(variances, "global_var_pool", _GLOBAL, _READS_X, Merge.VARIANCE),
    _row(variances, "global_std_pool", _GLOBAL, _READS_X, Merge.DEVIATION),
    _row(global_sums, "global_avg_pool", _GLOBAL, _LINEAR, Merge.MEAN),
    _row(global_sums, "global_lp_pool", _GLOBAL, _READS_X, Merge.NORM),
    _row(quantiles, "global_median_pool", _GLOBAL, _READS_X, Merge.NONE),
    _row(quantiles, "global_quantile_pool", _GLOBAL, _READS_X, Merge.NONE),
    _row(modes, "global_mode_pool", _GLOBAL, _READS_X, Merge.NONE),
    _row(unpool, "max_unpool", Family.INDICES, _LINEAR, arrays=("indices",)),
    _row(pool, "roi_pool", _BOXES, _SELECTS, arrays=_ROIS),
    _row(align, "roi_align", _BOXES, _LINEAR, Merge.CROP, _ROIS),
    _row(align, "multiscale_roi_align", Family.PYRAMID_BOXES, _LINEAR, arrays=_ROIS),
    _row(rotated, "roi_align_rotated", _BOXES, _LINEAR, arrays=_ROIS),
    _row(precise, "precise_roi_pool", _BOXES, _READS_X, arrays=_ROIS, differentiable=_ROIS),
    _row(position_sensitive, "ps_roi_pool", _BOXES, _LINEAR, arrays=_ROIS, groups=("group_size", "output_size")),
    _row(position_sensitive, "ps_roi_align", _BOXES, _LINEAR, arrays=_ROIS, groups=("output_size",)),
    _row(
        position_sensitive,
        "deformable_ps_roi_pool",
        _BOXES,
        _READS_X,
        arrays=("rois", "offsets"),
        differentiable=("offsets",),
        groups=("group_size",),
    ),
    _row(crop, "crop_and_resize", _BOXES, _READS_X, arrays=("boxes", "box_indices"), differentiable=("boxes",)),
]
OPERATORS = {row.name: row for row in _ROWS}
