"""Calls as users of plain arrays make them, and a twin that pads with NumPy and reduces in float64."""

from dataclasses import dataclass

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from support import guarded
from window_twin import Windows, adaptive_cells, sliding_cells

import pooling

NUMPY_MODES = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}


def as_some_view(array, rng):
    """Return the same values as a crop, with steps, reversed or in another order of axes."""
    order = rng.permutation(array.ndim) if rng.random() < 0.4 else np.arange(array.ndim)
    kind = rng.integers(4)
    cuts = [slice(None)] * array.ndim
    for axis in range(array.ndim if kind else 0):
        length = array.shape[order[axis]]
        options = [slice(None), slice(2, 2 + length), slice(0, 2 * length, 2), slice(None, None, -1)]
        cuts[axis] = options[rng.integers(kind + 1)]
    shape = [cut.stop + 1 if cut.stop else array.shape[axis] for cut, axis in zip(cuts, order, strict=True)]
    view = guarded(np.full(shape, 77, array.dtype))[tuple(cuts)].transpose(np.argsort(order))
    view[...] = array
    return view


@dataclass
class ArrayCase:
    """The twin works on (1, planes, *spatial), with the spatial axes in the array's order."""

    seed: int
    shape: tuple
    axes: tuple
    family: str
    geometry: dict  # Its sizes are in the array's order.

    def __post_init__(self):
        self.rng, self.spatial = np.random.default_rng(self.seed), sorted(self.axes)
        self.lengths = [self.shape[axis] for axis in self.spatial]
        self.options = {}

    def planes(self, array):
        moved = np.moveaxis(array, self.spatial, range(-len(self.axes), 0))
        return moved.reshape(1, -1, *moved.shape[-len(self.axes) :])

    def from_planes(self, array):
        others = [size for axis, size in enumerate(self.shape) if axis not in self.spatial]
        return np.moveaxis(array.reshape(*others, *array.shape[2:]), range(-len(self.axes), 0), self.spatial)

    def cells(self):
        if self.family:
            return adaptive_cells(self.lengths, self.geometry.get("output_size", 1))
        return sliding_cells(self.lengths, **{key: value for key, value in self.geometry.items() if key != "border"})

    def bordered(self, planes, constant=None):
        """Pad the axes that have a border. `constant` replaces the border's own."""
        for number, border in enumerate(self.geometry.get("border", ())):
            if border is not None:
                widths = [(0, 0)] * planes.ndim
                widths[2 + number] = self.geometry["padding"][number]
                mode = (
                    {"mode": NUMPY_MODES[border]}
                    if border in NUMPY_MODES
                    else {"constant_values": border if constant is None else constant}
                )
                planes = np.pad(planes, widths, **mode)
        return planes

    def draw_like_a_mask(self, values):
        if self.rng.random() < 0.4:
            given = values(self.lengths)
            return given, np.expand_dims(given, [axis for axis in range(len(self.shape)) if axis not in self.spatial])
        given = values([size if self.rng.random() < 0.8 else 1 for size in self.shape])
        return given, given

    def prepare(self, x, weighs=False):
        """Draw the gaps of x, and return the twin's windows."""
        rng, valid, weights = self.rng, np.ones(x.shape, bool), np.ones(x.shape)
        if rng.random() < 0.3:
            given, full = self.draw_like_a_mask(lambda shape: rng.random(shape) < 0.7)
            self.options["mask"], valid = as_some_view(given, rng), valid & full
        if weighs and rng.random() < 0.4:
            given, full = self.draw_like_a_mask(
                lambda shape: rng.integers(0, 9, shape).astype(rng.choice(["f4", "f8", "u1"]))
            )
            self.options["weights"], weights = as_some_view(given, rng), weights * full
            valid &= weights > 0
        if x.dtype.kind == "f":
            x[~valid] = np.inf
        if rng.random() < 0.3:
            self.options["nodata"] = np.nan if x.dtype.kind == "f" and rng.random() < 0.7 else 101
            holes = rng.random(x.shape) < 0.3
            x[holes], valid = self.options["nodata"], valid & ~holes
        self.is_masked = bool(self.options)
        if rng.random() < 0.3:
            self.options["min_count"] = int(rng.integers(2, 6))
        if rng.random() < 0.3:
            self.options["empty"] = 99
        axes = self.cells()
        for number, border in enumerate(self.geometry.get("border", ())):
            if border is not None:
                axes[number] = axes[number][0] + self.geometry["padding"][number][0], axes[number][1]
        windows = Windows(self.bordered(self.planes(x)), axes, self.bordered(self.planes(valid), True))
        windows.weights = windows.gather(self.bordered(self.planes(weights), 1)) * windows.valid
        windows.is_empty = windows.count < self.options.get("min_count", 1)
        self.origins = self.bordered(np.arange(np.prod(self.lengths)).reshape(1, 1, *self.lengths), -1).ravel()
        return windows

    def fill_empty(self, y, windows, default):
        return np.where(windows.is_empty, self.options.get("empty", self.options.get("nodata", default)), y)

    def gradient(self, windows, slopes, grad):
        """Send each window's gradient along its slopes, and on from the border to the cells that it repeats."""
        terms = np.where(windows.is_empty[..., None], 0, slopes * self.planes(grad).astype(float)[..., None])
        padded = windows.spread(terms).reshape(windows.x_shape[1], -1)
        result = np.zeros((len(padded), np.prod(self.lengths) + 1))
        np.add.at(result, (slice(None), self.origins), padded)
        return self.from_planes(result[:, :-1].reshape(1, -1, *self.lengths))

    def keywords(self):
        """Return the arguments, with sizes in the order of `axes`."""
        places = [self.spatial.index(axis) for axis in self.axes]
        sizes = {
            key: [value[place] for place in places] if isinstance(value, list) else value
            for key, value in self.geometry.items()
        }
        return sizes | self.options | {"axes": [axis - len(self.shape) * (self.seed % 2) for axis in self.axes]}

    def call(self, name, *arrays, **options):
        """Call an operator on views, and check that it writes the same into a view."""
        function, arguments = getattr(pooling, self.family + name), self.keywords() | options
        views = [as_some_view(array, self.rng) for array in arrays]
        results = function(*views, **arguments)
        first = results[0] if isinstance(results, tuple) else results
        out = as_some_view(np.zeros_like(first), self.rng)
        function(*views, **arguments, out=out)
        scale = np.abs(np.nan_to_num(first.astype(float), posinf=0, neginf=0)).max()
        np.testing.assert_allclose(
            out.astype(float),
            first.astype(float),
            0,
            scale * (1e-2 if out.itemsize == 2 else 1e-5) * (out.dtype.kind == "f"),
        )
        return results


@st.composite
def array_cases(draw, families=("", "", "", "adaptive_", "global_"), largest=400_000):
    seed = draw(st.integers(0, 2**32))
    rng = np.random.default_rng(seed)
    rank, family = int(rng.choice([1, 2, 2, 3])), str(rng.choice(families))
    ndim = rank + int(rng.integers(3))
    axes = tuple(rng.permutation(ndim)[:rank].tolist())
    longest = rng.choice({1: [9, 70, 3000], 2: [6, 30, 300], 3: [5, 14, 30]}[rank])
    shape = tuple(
        int(rng.integers(1, longest + 1) if axis in axes else rng.choice([1, 2, 3, 9, 40])) for axis in range(ndim)
    )
    geometry = {}
    if family == "adaptive_":
        geometry = {"output_size": [int(rng.integers(1, 2 * shape[axis] + 1)) for axis in sorted(axes)]}
    elif not family:
        kernel = rng.integers(1, rng.choice([4, 4, 8, 30]), rank).tolist()
        geometry = {
            "kernel_size": kernel,
            "stride": [[1] * rank, kernel, rng.integers(1, 4, rank).tolist()][rng.integers(3)],
            "padding": [tuple(rng.integers(0, size + 1, 2).tolist()) for size in kernel],
            "dilation": rng.integers(1, rng.choice([2, 2, 4]), rank).tolist(),
            "convention": str(rng.choice(["valid", "valid", "full"])),
        }
        if rng.random() < 0.6:
            geometry["border"] = [[*NUMPY_MODES, None, 3, 5][rng.integers(7)] for _ in range(rank)]
    case = ArrayCase(seed, shape, axes, family, geometry)
    cells = case.cells()
    assume(cells is not None and np.prod(shape) < largest)
    assume(np.prod(shape) / np.prod(case.lengths) * np.prod([float(each.size) for each, _ in cells]) < largest)
    return case
