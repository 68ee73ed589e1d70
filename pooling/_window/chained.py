"""Pyramids of averages of small integers without gaps, in which each level's exact sums come from those before it."""

from collections.abc import Sequence
from math import prod

import numpy as np

from pooling._core.arrays import FLOAT32, FLOAT64, Array
from pooling._window.geometry import sliding
from pooling._window.levels import Levels
from pooling._window.reduction import AVG, SUM
from pooling._windows import pool


def can_chain(levels: Levels) -> bool:
    """Tell whether an array without gaps has such a pyramid, and whether its sums would serve more than one level."""
    source = levels.source
    is_small = source.kind in "iu" and source.itemsize <= 2 and prod(levels.windows[-1]) < 2**36
    return levels.reduction == "avg" and is_small and levels.options["dtype"] == source and len(levels.windows) > 1


def climb(levels: Levels, sums: Array, first: int, results: Sequence[Array]) -> Array:
    """Fill in some levels from the sums of the one before, or from x, and return the sums of the last.

    Each sum is divided by the cells of a whole window, so those of short windows at the far ends come out wrong.
    """
    bits, layout = 8 * levels.source.itemsize, levels.layout.name
    windows = [(1,) * len(levels.windows[0]), *levels.windows][first:]
    for before, window, result in zip(windows, windows[1:], results, strict=False):
        factor = tuple([-(-size // last) for size, last in zip(window, before, strict=True)])
        largest = prod(window) << bits
        is_short = largest <= 2**15 and levels.source.kind == "u"
        carrier = np.dtype(np.uint16) if is_short else FLOAT32 if largest <= 2**23 else FLOAT64
        adding = SUM._replace(dtype=carrier, cell_bits=bits + (prod(before) - 1).bit_length())
        sums = pool(adding, sums, sliding(factor, None, 0, 1, "ceil"), layout)
        dividing = AVG._replace(divisor=prod(window), dtype=result.dtype, cell_bits=bits)
        pool(dividing, sums, sliding(1, None, 0, 1, "valid"), layout, None, result)
    return sums
