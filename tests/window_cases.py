"""Hypothesis strategies for window calls, each paired with its twin's windows."""

import math
from dataclasses import dataclass

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from support import LAYOUTS, from_layout, named, to_layout
from window_twin import Windows, adaptive_cells, sliding_cells

import pooling


@dataclass
class Case:
    shape: tuple
    layout: str
    family: str
    geometry: dict
    validity: str
    seed: int
    takes_empty: bool = False

    @property
    def axes(self):
        if self.family == "":
            return sliding_cells(self.shape[2:], **self.geometry)
        return adaptive_cells(self.shape[2:], self.geometry.get("output_size", 1))

    @property
    def counts_padding(self):
        return not self.validity and not isinstance(self.geometry.get("padding", "same"), str)

    def prepare(self, x):
        """Draw the mask or nodata for x, poison what they hide, and return the twin's windows."""
        rng, valid = np.random.default_rng(self.seed + 1), np.ones(x.shape, bool)
        self.options, self.nodata = {}, None
        if "mask" in self.validity:
            mask = rng.random([size if rng.random() < 0.7 else 1 for size in x.shape]) < rng.choice([0.2, 0.8])
            self.options["mask"] = to_layout(mask.astype(rng.choice(["?", "i8", "f4", "u2"])), self.layout)
            valid &= mask
            if x.dtype.kind not in "biu":
                x[~valid] = rng.choice([np.nan, np.inf])
        if "nodata" in self.validity:
            self.nodata = self.options["nodata"] = rng.choice([1, np.nan]) if x.dtype.kind not in "biu" else 1
            x[rng.random(x.shape) < 0.4] = self.nodata
            valid &= x == x if np.isnan(self.nodata) else x != self.nodata
        if rng.random() < 0.3 and self.takes_empty:
            self.options["empty"] = 0 if x.dtype.kind == "b" else 7
        return Windows(x, self.axes, valid)

    def fill_empty(self, y, windows, averages=False):
        hole = self.options.get("empty", self.nodata)
        if hole is None and averages and self.validity and y.dtype.kind == "f":
            hole = np.nan
        return y if hole is None else np.where(windows.count == 0, np.array(hole).astype(y.dtype), y)

    def call(self, name, *arrays, **options):
        """Call an operator in the case's layout, on (N, C, ...) arrays."""
        if "indices" in options:
            options["indices"] = to_layout(options["indices"], self.layout)
        result = getattr(pooling, self.family + name)(
            *[to_layout(array, self.layout) for array in arrays],
            layout=named(self.layout, len(self.shape) - 2),
            **self.geometry,
            **self.options,
            **options,
        )
        if isinstance(result, tuple):
            return tuple(from_layout(array, self.layout) for array in result)
        return from_layout(result, self.layout)

    def random(self, dtype, shape=None, specials=False):
        """Return values with many ties; integers span their whole range."""
        rng, shape, dtype = np.random.default_rng(self.seed + bool(shape) * 2), shape or self.shape, np.dtype(dtype)
        if dtype.kind == "b":
            return rng.random(shape) < 0.5
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            return rng.choice(
                np.append(rng.integers(limits.min, limits.max, 40, dtype), np.array([limits.min, limits.max], dtype)),
                shape,
            )
        x = rng.standard_normal(shape)
        if self.seed % 2:
            x = np.round(x * 2) + 0.0
        if specials and self.seed % 3 == 0:
            x = np.where(
                rng.random(shape) < rng.choice([0.003, 0.1, 0.9]),
                rng.choice([np.nan, np.inf, -np.inf, -np.inf], shape),
                x,
            )
        return x.astype(dtype)


def _sliding_geometry(rng, lengths):
    rank = len(lengths)
    largest = rng.choice([3, 3, 5, 16, 40, 300])
    kernel = [int(rng.integers(1, min(largest, length + 3) + 1)) for length in lengths]
    stride = [[1] * rank, [2] * rank, kernel, rng.integers(1, 5, rank).tolist(), rng.integers(1, 13, rank).tolist()][
        rng.integers(5)
    ]
    padding = [
        0,
        [k // 2 for k in kernel],
        [rng.integers(0, k + 2, 2).tolist() for k in kernel],
        "same",
        "same_lower",
    ][rng.choice(5, p=[0.3, 0.3, 0.2, 0.1, 0.1])]
    convention = "valid" if isinstance(padding, str) else str(rng.choice(["valid", "full", "caffe", "ceil"]))
    dilation = rng.integers(1, rng.choice([4, 12]), rank).tolist() if rng.random() < 0.25 else 1
    return {"kernel_size": kernel, "stride": stride, "padding": padding, "dilation": dilation, "convention": convention}


@st.composite
def cases(draw, families=("", "", "", "adaptive_", "global_"), masks=True):
    """Draw from a seed, which reaches the large shapes that cut into tiles far more often than shrinkable parts do."""
    seed = draw(st.integers(0, 2**32))
    rng = np.random.default_rng(seed)
    rank, family = rng.choice([1, 2, 2, 2, 3]), str(rng.choice(families))
    longest = rng.choice({1: [9, 70, 700, 20000], 2: [6, 20, 70, 300], 3: [5, 12, 30]}[rank])
    lengths = [int(rng.integers(1, longest + 1)) for _ in range(rank)]
    others = [int(rng.choice([1, 1, 2, 3])), int(rng.choice([1, 2, 3, 5, 7, 8, 9, 17, 33, 70, 4200]))]
    geometry = {}
    if family == "":
        geometry = _sliding_geometry(rng, lengths)
    elif family == "adaptive_":
        geometry = {"output_size": [int(rng.integers(1, rng.choice([4, 2 * length + 2]))) for length in lengths]}
    validity = str(rng.choice(["", "", "", "mask", "nodata", "mask nodata"])) if masks else ""
    case = Case(
        (*rng.permutation(others).tolist(), *lengths), str(rng.choice(LAYOUTS)), family, geometry, validity, seed, masks
    )
    axes = case.axes
    assume(
        axes is not None
        and math.prod(others) * max(math.prod(lengths), math.prod(cells.size for cells, _ in axes)) < 1_500_000
    )
    return case
