"""What each window operator computes, in which type, and what type it returns."""

from typing import Any, NamedTuple

import numpy as np

from pooling._core.arrays import FLOAT32, FLOAT64, INT64, DType, float_type
from pooling._core.checks import flag, integer, real

# What the kernels do about sums that leave their range; rescue.py explains it.
FIRST_PASS, RESCALED, EVERY_WINDOW = "few windows", "rescaled", "every window"


class Kind(NamedTuple):
    """One way to reduce a window, with all that plans and calls need to know about it."""

    name: str
    rule: str = "sum"  # This and `formula` are the engine's names.
    formula: str = "plain"
    selects: bool = False  # Its result is one of the cells, and its gradient goes there.
    compares: bool = False  # It only compares cells, so its result keeps their type.
    linear: bool = False  # Its gradient does not depend on the cells.
    positive: bool = False  # It refuses negative cells, and takes no mask.
    draws: bool = False
    counts_valid: bool = False  # Under a mask, it counts the valid cells itself.
    derives_first: bool = False  # Its backward pass starts from arrays that the forward one makes.
    planner: Any = None  # If the fold engine cannot do it, this class plans its forward call.


class Reduction(NamedTuple):
    """A kind and its options. It is a cache key."""

    kind: Kind
    locates: bool = False
    averages: bool = False
    count_include_pad: bool | None = None
    divisor: int = 0
    dtype: DType | None = None
    p: float = 1.0
    areas: bool = False
    ddof: float = 0.0
    takes_root: bool = False
    care: str = FIRST_PASS
    method: str = ""
    q: float = 0.0
    is_crowded: bool = False  # More gradients may meet in one cell than its windows suggest.
    gives_taps: bool = False  # It locates each winner within its window, not within its plane.
    cell_bits: int = 0  # If given, the cells are whole numbers of so many bits for each term, whatever their type.


MAX = Reduction(Kind("max", "max", selects=True, compares=True))
MIN = Reduction(Kind("min", "min", selects=True, compares=True))
STOCHASTIC = Reduction(Kind("stochastic", "sample", selects=True, positive=True, draws=True))
WEIGHTED = Reduction(Kind("weighted", "moments", "weighted", positive=True))
SUM = Reduction(Kind("sum", linear=True, counts_valid=True))
AVG = SUM._replace(averages=True)
#: Whether each window has enough valid cells.
ENOUGH = Reduction(Kind("count", formula="count"), dtype=np.dtype(bool))
_LP = Kind("lp", formula="lp", counts_valid=True)
_VARIANCE = Kind("variance", formula="variance", counts_valid=True, derives_first=True)
_LOCATING = {id(plain): plain._replace(locates=True) for plain in (MAX, MIN, STOCHASTIC)}
_TAPPING = {id(plain): plain._replace(locates=True, gives_taps=True) for plain in (MAX, MIN)}


def selection(plain: Reduction, return_indices: Any, return_taps: Any = False) -> Reduction:
    """Describe an operator that picks a cell."""
    if return_taps is not False and flag("return_taps", return_taps):
        if flag("return_indices", return_indices):
            raise ValueError("return_indices and return_taps both ask where the winners lie; leave out one of them")
        return _TAPPING[id(plain)]
    return plain if return_indices is False or not flag("return_indices", return_indices) else _LOCATING[id(plain)]


def total(dtype: Any) -> Reduction:
    """Describe a sum."""
    return SUM if dtype is None else SUM._replace(dtype=requested_type(dtype))


def average(
    count_include_pad: Any = None, divisor_override: Any = None, dtype: Any = None, areas: bool = False
) -> Reduction:
    """Describe an average."""
    if count_include_pad is divisor_override is dtype is None and not areas:
        return AVG
    return Reduction(
        SUM.kind,
        False,
        True,
        None if count_include_pad is None else flag("count_include_pad", count_include_pad),
        0 if divisor_override is None else integer("divisor_override", divisor_override, 1),
        requested_type(dtype),
        1.0,
        areas,
    )


def norm(p: Any, mean: Any) -> Reduction:
    """Describe an Lp norm or a generalised mean."""
    return Reduction(_LP, False, flag("mean", mean), None, 0, None, real("p", p, positive=True))


def variance(ddof: Any, takes_root: bool, dtype: Any = None, weights: Any = None) -> Reduction:
    """Describe a variance or a standard deviation."""
    lost = real("ddof", ddof)
    if lost < 0:
        raise ValueError(f"ddof must not be negative, got {ddof}")
    if lost and weights is not None:
        raise ValueError(f"ddof={ddof} cannot go with weights, which are not counts of cells; leave out ddof")
    return Reduction(_VARIANCE, dtype=requested_type(dtype), ddof=lost, takes_root=takes_root)


def negative_value(reduction: Reduction) -> ValueError:
    """Return the error of an operator that takes no negative cell."""
    return ValueError(
        f"x has a negative value in a window, but {reduction.kind.name}_pool weighs cells by their values; "
        "pass non-negative activations, such as np.maximum(x, 0)"
    )


def empty_integer_mean() -> ValueError:
    """Return the error for a window without a result, in a type without NaN."""
    return ValueError(
        "a window has too few valid cells, and the result's integer dtype has no NaN to say so; "
        "pass empty= with the value that such a window should give"
    )


def requested_type(dtype: Any) -> DType | None:
    """Return the type that ``dtype=`` names."""
    try:
        return None if dtype is None else np.dtype(dtype)
    except TypeError, ValueError:
        raise TypeError(f"dtype must be a NumPy type such as np.float32, got {dtype!r}") from None


def result_type(reduction: Reduction, source: DType, weighs: bool) -> DType:
    """Return the type of the result for elements of type `source`."""
    if reduction.kind.compares:
        return source
    default, asked = float_type(source), reduction.dtype
    if reduction.kind.linear and not (reduction.averages or weighs) and source.kind in "biu":
        default = np.dtype(np.uint64) if source.kind == "u" else INT64
    if asked is None:
        return default
    # Weights need float lanes, which cannot hold every 64-bit integer.
    rounds = reduction.averages and source.kind != "b" and not ((weighs or reduction.areas) and source.itemsize == 8)
    if (
        asked in (default, FLOAT32, FLOAT64)
        or (asked == source and rounds)
        or reduction.kind is ENOUGH.kind
        or reduction.cell_bits
    ):
        return asked
    raise TypeError(
        f"dtype={asked} is not offered for x of dtype {source}; use float32, float64 or, for an average, x's own type "
        "(but for 64-bit integers with weights or area bins)"
    )


def extreme_value(reduction: Reduction, dtype: DType) -> Any:
    """Return what a window of no cells gives, unless the operator has NaN for that."""
    if not reduction.kind.compares:
        return 0
    limits = (-np.inf, np.inf) if dtype.kind not in "biu" else (False, True) if dtype.kind == "b" else None
    return (limits or (np.iinfo(dtype).min, np.iinfo(dtype).max))[reduction.kind is MIN.kind]


def comparing_lane(reduction: Reduction, source: DType, precise: bool, marked: bool) -> str:
    """Return the narrowest lane type in which a maximum is exact. `marked` cells have a mask, a border or the like."""
    if source.kind not in "biu":
        if source.itemsize == 2 and not (reduction.locates or marked):
            return "uint16"  # Half floats go as ordered keys, as do signed integers.
        return "float64" if precise or source == FLOAT64 else "float32"
    if source.itemsize == 8:
        return "int64"
    if not (reduction.locates or (source.kind == "i" and marked)):
        return f"uint{8 * source.itemsize}"
    return "float64" if precise or source.itemsize == 4 else "float32"


def _divides_exactly(largest_sum: int, divisor: int) -> bool:
    """Tell whether 16-bit lanes get every quotient right by multiplying with a rounded reciprocal."""
    unit = 2 ** (15 + divisor.bit_length())
    return divisor > 0 and largest_sum < 2**16 and largest_sum * (-unit % divisor) < unit


def integer_sum_lane(source: DType, terms: int, divisor: int, bits: int) -> str:
    """Return the narrowest lane type in which a sum of integers, or its rounded quotient by `divisor`, is exact."""
    largest_sum = terms << (bits or 8 * source.itemsize)
    if source.kind in "bu" and (
        largest_sum <= 2**15 if divisor.bit_count() == 1 else _divides_exactly(largest_sum, divisor)
    ):
        return "uint16"
    # One spare bit keeps a rounded quotient on the right side of a tie.
    return "float32" if largest_sum <= 2**23 else "float64" if largest_sum <= 2**52 else "int64"
