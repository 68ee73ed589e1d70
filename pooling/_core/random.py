"""From a caller's generator to the seed of the kernels' counter-based draws."""

from typing import Any

import numpy as np

type Rng = int | np.random.Generator | None


def generator(rng: Any) -> np.random.Generator:
    """Return `rng` if it is a generator, or one seeded by it."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be a non-negative seed, a np.random.Generator or None, got {rng!r}") from None


def draw_seed(rng: Any) -> int:
    """Return 64 random bits, advancing `rng` if it is a generator."""
    return int(generator(rng).integers(2**64, dtype=np.uint64))
