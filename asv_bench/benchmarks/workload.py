"""A workload names a job; a problem is that job's arrays in one layout, with our call bound to them."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

import pooling
from pooling._table import OPERATORS, Family, Gradient

LAYOUTS = ("NCHW", "NHWC", "c01b")


@dataclass(frozen=True)
class Workload:
    name: str
    operator: str
    shape: tuple  # as (N, C, *spatial)
    options: dict = field(default_factory=dict)
    direction: str = "forward"  # or "indices", "backward", "search" (backward without indices), "step" (both, by taps)
    dtype: str = "float32"
    layouts: tuple = LAYOUTS  # may also hold "F", for Fortran order
    values: str = "normal"  # or "relu", "nan", "constant", "tiny", "holes" or "tokens"
    mask: str = ""  # or "full", "pixels", "fortran" or "nodata"
    boxes: int = 0
    segment: int = 0  # the mean length of a segment

    @property
    def row(self):
        return OPERATORS[self.operator]

    @property
    def is_backward(self):
        return self.direction in ("backward", "search", "step")


def element_type(name):
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name)


def random_values(rng, shape, dtype, kind="normal"):
    if dtype.kind in "iu":
        x = rng.integers(1, min(np.iinfo(dtype).max, 4000), shape, dtype)
        return x * (rng.random(shape, np.float32) > 0.2) if kind == "holes" else x
    x = rng.standard_normal(shape, np.float32)
    if kind == "nan":
        x[x > 0.5] = np.nan
    changes = {"relu": lambda: np.maximum(x, 0), "constant": lambda: x * 0 + 1, "tiny": lambda: np.abs(x) * 1e-30}
    return changes.get(kind, lambda: x)().astype(dtype)


def random_boxes(rng, count, images, lengths):
    """Return proposals in image pixels, their sides spread from a twentieth of the image to most of it."""
    rank = len(lengths)
    size = np.exp(rng.uniform(np.log(0.05), np.log(0.7), (count, 1)) + rng.uniform(-0.35, 0.35, (count, rank)))
    corner = rng.random((count, rank)) * (1 - size)
    boxes = np.hstack([corner, corner + size]) * np.tile(lengths[::-1], 2)
    return np.hstack([np.sort(rng.integers(images, size=(count, 1)), 0), boxes]).astype(np.float32)


class Problem:
    def __init__(self, workload, layout):
        self.workload, self.layout, self.rng = workload, layout, np.random.default_rng(0)
        self.dtype, self.options = element_type(workload.dtype), dict(workload.options)
        rank = len(workload.shape) - 2
        spatial = list(range(2, 2 + rank))
        self.axes = {"NHWC": [0, *spatial, 1], "c01b": [1, *spatial, 0]}.get(layout, [0, 1, *spatial])
        self.x = self.array(workload.shape, workload.values)
        self.arguments = [self.x]
        if workload.boxes:
            self.add_boxes()
        if workload.values == "tokens":
            batch, _, length = workload.shape
            lengths = self.rng.integers(length // 2, length + 1, (batch, 1))
            self.options["mask"] = (np.arange(length) < lengths).astype(np.int64)
        if workload.mask:
            self.add_mask()
        self.keywords = {**self.options, "layout": "".join(("NC" + "DHW"[-rank:])[axis] for axis in self.axes)}
        if workload.segment:
            length = workload.shape[2]
            cuts = np.sort(self.rng.integers(length, size=length // workload.segment - 1))
            self.keywords = {**self.options, "offsets": np.unique([0, *cuts, length]), "axis": self.axes.index(2)}
        if "samples" in workload.row.arrays:
            self.keywords["samples"] = self.rng.random((*workload.shape[:2], rank), np.float32)
        self.ours = self.bind(workload.row, workload.direction)

    def array(self, shape, kind="normal"):
        x = random_values(self.rng, [shape[axis] for axis in self.axes], self.dtype, kind)
        return np.asfortranarray(x) if self.layout == "F" else x

    def add_mask(self):
        kind, channel = self.workload.mask, self.axes.index(1)
        shape = [1 if kind == "pixels" and axis == channel else size for axis, size in enumerate(self.x.shape)]
        mask = np.array(self.rng.random(shape) < 0.8, order="F" if kind == "fortran" else "C")
        self.options |= {"nodata": 0} if kind == "nodata" else {"mask": mask}

    def add_boxes(self):
        images, channels, *lengths = self.workload.shape
        height, width = lengths[-2:]
        scale = self.options.get("spatial_scale") or self.options.get("spatial_scales", [1])[0]
        self.rois = random_boxes(self.rng, self.workload.boxes, images, np.divide(lengths, scale))
        if self.workload.operator == "roi_align_rotated":
            near, far, angles = self.rois[:, 1:3], self.rois[:, 3:], self.rng.uniform(0, np.pi, (len(self.rois), 1))
            self.rois = np.hstack([self.rois[:, :1], (near + far) / 2, far - near, angles], dtype=np.float32)
        self.arguments.append(self.rois)
        if self.workload.row.family is Family.PYRAMID_BOXES:
            smaller = [self.array((images, channels, -(-height >> level), -(-width >> level))) for level in (1, 2, 3)]
            self.arguments[0] = [self.x, *smaller]
        elif "offsets" in self.workload.row.arrays:
            size = self.options["output_size"]
            self.arguments.append(self.rng.standard_normal((len(self.rois), 2, size, size), np.float32))
        elif "box_indices" in self.workload.row.arrays:
            corners = self.rois[:, [2, 1, 4, 3]] / np.float32([height, width, height, width])
            self.arguments[1:] = corners, self.rois[:, 0].astype(np.int32)

    def bind(self, row, direction):
        arguments, keywords, unpools = self.arguments, self.keywords, row.family is Family.INDICES
        if unpools:
            arguments[:] = pooling.max_pool(self.x, 2, layout=keywords["layout"], return_indices=True)
        forward = partial(row.function, *arguments, **keywords)
        self.inputs = [*arguments[0]] if isinstance(arguments[0], list) else arguments[: 1 + unpools]
        if not self.workload.is_backward:
            return partial(forward, return_indices=True) if direction == "indices" else forward
        results = forward()
        grads = [
            random_values(self.rng, y.shape, y.dtype) for y in (results if isinstance(results, tuple) else [results])
        ]
        self.grad, keywords = grads[0], {key: value for key, value in keywords.items() if key != "rng"}
        reads_x = direction in ("search", "step") or (row.gradient is Gradient.READS_X and not self.workload.segment)
        self.inputs = grads + self.inputs * reads_x
        if direction == "step":
            return lambda: row.backward(*grads, *arguments, **keywords, taps=forward(return_taps=True)[1])
        if unpools:
            self.inputs.append(arguments[1])
        elif direction == "backward" and row.gradient is Gradient.SELECTS:
            keywords["indices"] = forward(return_indices=True)[1]
            self.inputs.append(keywords["indices"])
        return partial(row.backward, *grads, *arguments, **keywords)

    def as_peers_see(self, array):
        """View an array as (N, C, ...). For windows, c01b is the peers' NHWC on the same memory."""
        if self.layout == "c01b" and not self.workload.boxes:
            return np.moveaxis(array, -1, 1)
        return array.transpose(np.argsort(self.axes))
