"""pylearn2's pooling. All of it is the convention ``"full"``; a negative `start` is padding before the data."""

from typing import Any

from numpy.typing import ArrayLike

import pooling
from pooling._core.arrays import Array, as_array
from pooling._core.checks import LARGEST_SIZE, Sizes, frozen, integer
from pooling._core.random import Rng

__all__ = [
    "max_pool_c01b",
    "stochastic_max_pool_bc01",
    "stochastic_max_pool_c01b",
    "weighted_max_pool_bc01",
    "weighted_max_pool_c01b",
]


def _c01b(operator: Any, c01b: ArrayLike, pool_shape: Sizes, pool_stride: Sizes, start: int, **options: Any) -> Array:
    x = as_array("c01b", c01b)
    if x.ndim != 4:
        raise ValueError(f"c01b has shape {x.shape}, but must be (channels, rows, columns, batch)")
    start = integer("start", start, -LARGEST_SIZE, min(x.shape[1:3]) - 1)
    skipped, padding = max(start, 0), [(max(-start, 0), 0)] * 2
    pooled: Array = operator(
        x[:, skipped:, skipped:], pool_shape, pool_stride, padding, convention="full", layout="c01b", **options
    )
    return pooled


def _bc01(bc01: ArrayLike, image_shape: Sizes) -> Array:
    x = as_array("bc01", bc01)
    if frozen("image_shape", image_shape) != x.shape[2:]:
        raise ValueError(f"image_shape={image_shape} is not the last two axes of bc01, which has shape {x.shape}")
    return x


def max_pool_c01b(
    c01b: ArrayLike, pool_shape: Sizes, pool_stride: Sizes, image_shape: Any = None, start: int = 0
) -> Array:
    """Pool as cuda-convnet's ``max_pool_c01b`` does. :func:`pooling.max_pool_backward` gives the gradient.

    Parameters
    ----------
    c01b : array_like
        Shaped (channels, rows, columns, batch).
    pool_shape, pool_stride : (int, int)
    image_shape
        Ignored, as in the original.
    start : int
        Where the first window starts on both axes.

    Examples
    --------
    >>> from pooling.compat import pylearn2
    >>> pylearn2.max_pool_c01b(np.arange(9.0).reshape(1, 3, 3, 1), (2, 2), (2, 2)).ravel()
    array([4., 5., 7., 8.])
    """
    return _c01b(pooling.max_pool, c01b, pool_shape, pool_stride, start)


def weighted_max_pool_c01b(c01b: ArrayLike, pool_shape: Sizes, pool_stride: Sizes, start: int = 0) -> Array:
    """Return ``sum(x ** 2) / sum(x)`` of each window. :func:`pooling.weighted_pool_backward` gives the gradient.

    Examples
    --------
    >>> from pooling.compat import pylearn2
    >>> pylearn2.weighted_max_pool_c01b(np.array([1.0, 3, 0, 0]).reshape(1, 2, 2, 1), (2, 2), (2, 2)).ravel()
    array([2.5])
    """
    return _c01b(pooling.weighted_pool, c01b, pool_shape, pool_stride, start)


def stochastic_max_pool_c01b(
    c01b: ArrayLike, pool_shape: Sizes, pool_stride: Sizes, start: int = 0, seed: Rng = None
) -> Array:
    """Draw one cell of each window, afresh unless `seed` is given. For gradients use :func:`pooling.stochastic_pool`.

    Examples
    --------
    >>> from pooling.compat import pylearn2
    >>> pylearn2.stochastic_max_pool_c01b(np.array([0.0, 3, 0, 0]).reshape(1, 2, 2, 1), (2, 2), (2, 2)).ravel()
    array([3.])
    """
    return _c01b(pooling.stochastic_pool, c01b, pool_shape, pool_stride, start, rng=seed)


def weighted_max_pool_bc01(
    bc01: ArrayLike, pool_shape: Sizes, pool_stride: Sizes, image_shape: Sizes, rng: Any = None
) -> Array:
    """Do :func:`weighted_max_pool_c01b` on (batch, channels, rows, columns); `rng` is unused, as in the original.

    Examples
    --------
    >>> from pooling.compat import pylearn2
    >>> pylearn2.weighted_max_pool_bc01([[[[1.0, 3.0]]]], (1, 2), (1, 2), (1, 2))
    array([[[[2.5]]]])
    """
    return pooling.weighted_pool(_bc01(bc01, image_shape), pool_shape, pool_stride, convention="full", layout="NCHW")


def stochastic_max_pool_bc01(
    bc01: ArrayLike, pool_shape: Sizes, pool_stride: Sizes, image_shape: Sizes, rng: Rng = None
) -> Array:
    """Do :func:`stochastic_max_pool_c01b` on (batch, channels, rows, columns).

    Examples
    --------
    >>> from pooling.compat import pylearn2
    >>> pylearn2.stochastic_max_pool_bc01([[[[0.0, 3.0]]]], (1, 2), (1, 2), (1, 2))
    array([[[[3.]]]])
    """
    return pooling.stochastic_pool(
        _bc01(bc01, image_shape), pool_shape, pool_stride, convention="full", layout="NCHW", rng=rng
    )
