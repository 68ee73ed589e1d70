"""Probabilistic max pooling (Lee et al., 2009), as in pylearn2."""

from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

import pooling._kernels as _kernels
from pooling._core.arrays import FLOAT32, FLOAT64, Array, Form, as_array, deliver, element_type, float_type
from pooling._core.checks import Sizes
from pooling._core.layout import axes_or_layout, memory_order
from pooling._core.random import Rng, generator
from pooling._window.frame import Frame
from pooling._window.geometry import arrange, sliding

LARGEST_POOL = 2**20
_POOLED_SHAPE = "the shape of p"


def _frame(z: Array, kernel_size: Any, layout: Any) -> Frame:
    windows, roles = arrange(sliding(kernel_size, None, 0, 1, "valid"), layout, z.shape)
    frame = Frame(windows, roles, z.shape, memory_order(z.shape, z.strides, roles.spatial, True))
    if any(axis.windows * axis.kernel != axis.length for axis in frame.axes):
        raise ValueError(
            f"kernel_size={kernel_size} does not tile z of shape {z.shape}; it must divide each spatial axis"
        )
    if frame.axes[0].kernel * frame.axes[1].kernel * frame.axes[2].kernel > LARGEST_POOL:
        raise ValueError(f"kernel_size={kernel_size} is too large; a pool holds at most 2**20 cells")
    return frame


def _operand(name: str, value: Any, like: Form, meaning: str) -> Array:
    array = as_array(name, value)
    return like.with_type(element_type(name, array.dtype)).operand(name, array, meaning)


def _run(frame: Frame, z: Array, top_down: Array | None, per_pool: Array, per_cell: Array, **others: Any) -> None:
    if z.size:
        lane = "float64" if FLOAT64 in (float_type(z.dtype), per_pool.dtype) else "float32"
        _kernels.load("probabilistic", lane).pool(frame.axes, frame.inner, z, top_down, per_pool, per_cell, **others)


@overload
def probabilistic_max_pool(
    z: ArrayLike,
    kernel_size: Sizes,
    *,
    top_down: ArrayLike | None = None,
    rng: None = None,
    layout: str | None = None,
    axes: Sizes | None = None,
) -> tuple[Array, Array]: ...
@overload
def probabilistic_max_pool(
    z: ArrayLike,
    kernel_size: Sizes,
    *,
    top_down: ArrayLike | None = None,
    rng: int | np.random.Generator,
    layout: str | None = None,
    axes: Sizes | None = None,
) -> tuple[Array, Array, Array, Array]: ...
def probabilistic_max_pool(
    z: ArrayLike,
    kernel_size: Sizes,
    *,
    top_down: ArrayLike | None = None,
    rng: Rng = None,
    layout: str | None = None,
    axes: Sizes | None = None,
) -> tuple[Array, ...]:
    """Return the softmax over the cells of each pool and a state in which all are off.

    Parameters
    ----------
    z : array_like
        The logits of the cells.
    kernel_size : int or sequence of int
        The size of a pool, at most 2**20 cells. Pools must tile `z`.
    top_down : array_like, optional
        Shaped like `p`: the logit of "off" is its negative. It is 0 by default.
    rng : int or numpy.random.Generator, optional
        Also draw one state for each pool.
    layout
        As in :func:`max_pool`.

    Returns
    -------
    p : ndarray
        The probability that each pool is on.
    h : ndarray
        Shaped like `z`: the probability that each cell is the one that is on.
    p_sample, h_sample : ndarray
        Only with `rng`: zeros and ones, shaped like `p` and `h`.

    Examples
    --------
    >>> pooling.probabilistic_max_pool([0.0, 0.0, 0.0], 3, layout="L")
    (array([0.75]), array([0.25, 0.25, 0.25]))
    """
    return pool_with_draws(
        z, kernel_size, top_down, axes_or_layout(axes, layout), None if rng is None else generator(rng).random
    )


def pool_with_draws(z: Any, kernel_size: Any, top_down: Any, layout: Any, draw: Any) -> tuple[Array, ...]:
    """Pool, and sample if `draw(shape, dtype)` is there to give one uniform number for each pool."""
    z = as_array("z", z)
    frame, dtype = _frame(z, kernel_size, layout), element_type("z", z.dtype)
    pools, cells = frame.pooled_form(float_type(dtype)), frame.cells_form(float_type(dtype))
    top_down = None if top_down is None else _operand("top_down", top_down, pools, _POOLED_SHAPE)
    z, p, h = frame.cells_form(dtype).conform(z), pools.empty(), cells.empty()
    if draw is None:
        _run(frame, z, top_down, p, h)
        return p, h
    draws, p_sample, h_sample = (
        pools.with_type(FLOAT32).conform(draw(pools.shape, FLOAT32)),
        pools.empty(),
        cells.empty(),
    )
    _run(frame, z, top_down, p, h, draws=draws, p_sample=p_sample, h_sample=h_sample)
    return p, h, p_sample, h_sample


def probabilistic_max_pool_backward(
    grad_p: ArrayLike,
    grad_h: ArrayLike,
    z: ArrayLike,
    kernel_size: Sizes,
    *,
    top_down: ArrayLike | None = None,
    layout: str | None = None,
    axes: Sizes | None = None,
    out: Array | None = None,
) -> tuple[Array, Array]:
    """Return the gradients of :func:`probabilistic_max_pool` with respect to `z` and `top_down`.

    Parameters
    ----------
    grad_p, grad_h : array_like
        The gradients of `p` and `h`.
    z, kernel_size, top_down, layout
        As in :func:`probabilistic_max_pool`.
    out : ndarray, optional
        Receives the gradient of `z`.

    Returns
    -------
    grad_z, grad_top_down : ndarray
        Shaped like `z` and `p`, of `grad_h`'s float type.

    Examples
    --------
    >>> pooling.probabilistic_max_pool_backward([1.0], [0.0], [0.0], 1, layout="L")
    (array([0.25]), array([0.25]))
    """
    z = as_array("z", z)
    frame = _frame(z, kernel_size, axes_or_layout(axes, layout))
    z = _operand("z", z, frame.cells_form(FLOAT32), "its own shape")
    grad_h = _operand("grad_h", grad_h, frame.cells_form(FLOAT32), "the shape of z")
    pools = frame.pooled_form(float_type(grad_h.dtype))
    grad_p = _operand("grad_p", grad_p, pools, _POOLED_SHAPE)
    top_down = None if top_down is None else _operand("top_down", top_down, pools, _POOLED_SHAPE)
    grad_z, grad_top_down = frame.cells_form(pools.dtype).target(out, z, top_down, grad_p, grad_h), pools.empty()
    _run(frame, z, top_down, grad_top_down, grad_z, grad_p=grad_p, grad_h=grad_h, interruptible=grad_z is not out)
    return deliver(grad_z, out), grad_top_down
