"""A second look at windows whose sums left the range of their type.

The kernels add in the narrowest type that serves ordinary data, and notice cheaply when a sum overflowed or a power
underflowed. They redo a few such windows one by one. If there are more, they leave results that are not finite, and
the functions here pool again in float64, with the cells divided by a unit that brings them back into range. Data of
very different sizes needs several units, each for the windows whose largest cell is near it: a band. Only results
that were not finite are replaced, so no window's bits depend on the values outside it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pooling._core.arrays import FLOAT64, Array, DType
from pooling._core.validity import Given, Validity, element_of
from pooling._planner import count_cells
from pooling._window.frame import Frame
from pooling._window.plan import BackwardPlan, ForwardPlan
from pooling._window.reduction import EVERY_WINDOW, MAX, MIN, RESCALED, Reduction, negative_value

# Within a band, powers differ by at most this many bits, which leaves float64 room for a sum and a gradient.
_BAND_BITS = 600
_FLOAT32_BITS = 150  # from 1 down to the least float32; no other type narrower than float64 reaches further
_UNIT_OF_SUMS = 2.0**64  # more than the cells of any window

type Pool = Callable[..., Any]
type Band = tuple[float, Array | bool]


def _bands(
    pool: Pool, reduction: Reduction, frame: Frame, source: DType, validity: Validity | None, wanted: Array | bool
) -> list[Band] | None:
    """Return a unit and the windows of each band, or None if one window at a time is quicker."""
    if reduction.kind.linear:
        return [(_UNIT_OF_SUMS if source == FLOAT64 else 1.0, wanted)]
    power = 2 if reduction.kind.positive else max(reduction.p, 1)
    if source != FLOAT64 and power * _FLOAT32_BITS <= _BAND_BITS:
        return [(1.0, wanted)]
    gaps = (validity or Validity()).at_least(1).filled_with(0)
    peaks = np.maximum(pool(MAX, validity=gaps).astype(FLOAT64), -pool(MIN, validity=gaps).astype(FLOAT64))
    peaks[~np.isfinite(peaks) | (peaks == 0)] = 1  # Any unit gives these windows their result.
    numbers = np.rint(np.log2(peaks) * (min(power, 1e20) / _BAND_BITS))
    bands: list[Band] = []
    left = np.broadcast_to(wanted, peaks.shape).copy()
    while left.any():
        if len(bands) > max(4, count_cells(frame.axes)):
            return None
        band = left & (numbers == numbers.flat[left.argmax()])
        bands.append((float(peaks.max(where=band, initial=0)), band))
        left ^= band
    return bands


def _refuse_negatives(pool: Pool, reduction: Reduction, source: DType) -> None:
    """Raise the error of weighted pooling, whose kernels mark a negative cell with NaN."""
    if reduction.kind.positive:
        nan = None if source.kind in "biu" else element_of("nodata", np.nan, source, "x")
        least = pool(MIN, validity=None if nan is None else Validity(nodata=nan, given=Given.NODATA))
        if (least < 0).any():
            raise negative_value(reduction)


@np.errstate(invalid="ignore")
def redo_forward(pool: Pool, reduction: Reduction, plan: ForwardPlan, validity: Validity | None, result: Array) -> None:
    """Replace the results that are not finite. `pool(reduction, **options)` pools the same input again."""
    source, unresolved = plan.source.dtype, ~np.isfinite(result)
    if not unresolved.any():
        return
    bands = _bands(pool, reduction, plan.frame, source, validity, unresolved)
    if bands is None:
        np.copyto(result, pool(reduction._replace(care=EVERY_WINDOW), validity=validity), where=unresolved)
    for unit, band in bands or ():
        np.copyto(result, pool(reduction._replace(care=RESCALED), validity=validity, unit=unit), where=band)
    if np.isnan(result).any():
        _refuse_negatives(pool, reduction, source)


@np.errstate(invalid="ignore", over="ignore")
def redo_backward(
    pool: Pool,
    spread: Pool,
    reduction: Reduction,
    plan: BackwardPlan,
    validity: Validity | None,
    grad: Array,
    result: Array,
) -> None:
    """Replace the gradients that are not finite. `spread(reduction, grad, **options)` is the backward pass."""
    unresolved = ~np.isfinite(result)
    if not unresolved.any():
        return
    source = plan.gradient.dtype if reduction.kind.linear or plan.x is None else plan.x.dtype
    bands, spread = _bands(pool, reduction, plan.frame, source, validity, True), partial(spread, validity=validity)
    rescaled = reduction._replace(care=RESCALED)
    if bands is None:
        again = spread(reduction._replace(care=EVERY_WINDOW), grad)
    elif len(bands) == 1:
        again = spread(rescaled, grad, unit=bands[0][0])
    else:
        again = sum(spread(rescaled, np.where(band, grad, 0).astype(FLOAT64), unit=unit) for unit, band in bands)
    np.copyto(result, again, "unsafe", unresolved)
    _refuse_negatives(pool, reduction, source)
