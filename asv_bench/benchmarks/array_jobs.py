"""Jobs on rasters, cubes and series. Each is our call and its rivals: other libraries, or our own plainer call."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

import pooling

from .workload import random_values


class Job(NamedTuple):
    name: str
    target: float  # The least ratio of the fastest rival's time to ours.
    build: Callable  # It returns our call, and the rivals by name.
    agrees: bool = True  # The rivals give our result.


def field(shape, dtype="float32", gaps=0.0):
    rng = np.random.default_rng(0)
    x = random_values(rng, shape, np.dtype(dtype))
    if gaps:
        x[rng.random(shape) < gaps] = np.nan if x.dtype.kind == "f" else 0
    return x


def through_xarray(kind, method, shape, dtype, gaps, options):
    xarray = import_module("xarray")
    import_module("pooling.xarray")
    dims = ("time", "lat", "lon")
    cube = xarray.DataArray(field(shape, dtype, gaps), dict(zip(dims, map(np.arange, shape), strict=True)), dims)

    def call(source, **settings):
        with xarray.set_options(**settings):
            return getattr(getattr(source, kind)(**options), method)()

    return partial(call, cube.pooling), {
        "xarray, numbagg": partial(call, cube, use_numbagg=True, use_bottleneck=True),
        "xarray, bottleneck": partial(call, cube, use_numbagg=False, use_bottleneck=True),
    }


def moving(operator, theirs, length, size, dtype):
    x = field(length, dtype)
    ours = partial(getattr(pooling, operator), x, size, 1, [(size - 1, 0)], min_count=size)
    return ours, {"bottleneck": lambda: getattr(import_module("bottleneck"), theirs)(x, size)}


def moving_mean_with_gaps(length, size):
    x = field(length, "float64", 0.1)
    ours = partial(pooling.avg_pool, x, size, 1, [(size - 1, 0)], nodata=np.nan)
    return ours, {"bottleneck": lambda: import_module("bottleneck").move_mean(x, size, min_count=1)}


def image_filter(kind, channels, dtype, size):
    def theirs():
        cv2 = import_module("cv2")
        return cv2.blur(x, (size, size)) if kind == "box" else cv2.dilate(x, np.ones((size, size), np.uint8))

    x = field((*IMAGE, channels) if channels > 1 else IMAGE, dtype)
    pool = partial(pooling.avg_pool, border="mirror", dtype=dtype) if kind == "box" else pooling.max_pool
    return partial(pool, x, size, 1, size // 2, axes=(0, 1)), {"OpenCV": theirs}


def bordered(operator, shape, dtype, size, border):
    plain = partial(getattr(pooling, operator), field(shape, dtype), size, 1, size // 2, axes=(-2, -1))
    return partial(plain, border=border), {"plain padding": plain}


def cropped(operator, shape, dtype, size, stride):
    view = field(shape, dtype)[..., 5:-19, 7:-21]
    call = partial(getattr(pooling, operator), kernel_size=size, stride=stride, axes=(-2, -1))
    return partial(call, view), {"dense": partial(call, view.copy())}


def with_gaps(operator, shape, dtype, size, stride, keyword):
    x = field(shape, dtype, 0.2)
    call = partial(getattr(pooling, operator), kernel_size=size, stride=stride, axes=(-2, -1))
    nodata = np.nan if x.dtype.kind == "f" else 0
    gaps = {"nodata": nodata} if keyword == "nodata" else {"mask": (x == x) & (x != nodata)}
    return partial(call, x, **gaps), {"no gaps": partial(call, field(shape, dtype))}


def median_filter(shape, dtype, size, rival):
    x = field(shape, dtype)
    ours = partial(pooling.median_pool, x, size, 1, size // 2, border="nearest", dtype=dtype)
    if rival == "OpenCV":
        return ours, {rival: lambda: import_module("cv2").medianBlur(x, size)}
    return ours, {rival: lambda: import_module("scipy.ndimage").median_filter(x, size, mode="nearest")}


def median_blocks(shape, size):
    def theirs():
        library = import_module("tensorstore")
        return library.downsample(library.array(x), [size, size], "median").read().result()

    x = field(shape)
    return partial(pooling.median_pool, x, size, method="lower"), {"TensorStore": theirs}


def labels(shape, dtype, is_noise):
    """Return noise, or cells of about 20 voxels across with uneven walls."""
    rng = np.random.default_rng(0)
    if is_noise:
        return np.asfortranarray(rng.integers(250, size=shape).astype(dtype))
    x, y, z = np.ogrid[tuple(map(slice, shape))]
    place = [
        (a + 4 * np.sin(b / 7) + 3 * np.cos(c / 5) + 8).astype(int) // 20
        for a, b, c in [(x, y, z), (y, z, x), (z, x, y)]
    ]
    return np.asfortranarray(rng.integers(250, size=[size // 20 + 2 for size in shape]).astype(dtype)[tuple(place)])


def levels(reduction, shape, dtype, factor, count, is_noise=True):
    x, name = labels(shape, dtype, is_noise), "segmentation" if reduction == "mode" else "with_averaging"
    ours = partial(pooling.pyramid, x, count, factor, reduction=reduction)
    return ours, {
        "tinybrain": lambda: getattr(import_module("tinybrain"), f"downsample_{name}")(x, factor, num_mips=count)
    }


CUBE, IMAGE, STACK = (12, 360, 720), (720, 1280), (6, 301, 517)
BLOCKS = {"lat": 4, "lon": 4}
JOBS = [
    *[
        Job(f"{name} {method}, {dtype}", 10, partial(through_xarray, kind, method, shape, dtype, gaps, given))
        for name, kind, method, shape, dtype, gaps, given in [
            ("coarsen 4x4", "coarsen", "mean", CUBE, "float32", 0.3, BLOCKS),
            ("coarsen 4x4", "coarsen", "std", CUBE, "float32", 0.3, BLOCKS),
            ("coarsen 4x4", "coarsen", "max", CUBE, "float64", 0.3, BLOCKS),
            ("coarsen 3x5", "coarsen", "mean", STACK, "float64", 0.3, {"lat": 3, "lon": 5, "boundary": "trim"}),
            ("coarsen 7 days", "coarsen", "sum", (364, 60, 90), "float32", 0.3, {"time": 7}),
            ("rolling 3x3", "rolling", "mean", CUBE, "float32", 0.3, {"lat": 3, "lon": 3, "min_periods": 1}),
            ("rolling 5x5", "rolling", "std", STACK, "float64", 0.3, {"lat": 5, "lon": 5, "min_periods": 9}),
            ("rolling 31 days", "rolling", "mean", (364, 60, 90), "float32", 0.1, {"time": 31, "min_periods": 20}),
            ("rolling 31 days", "rolling", "std", (364, 60, 90), "float32", 0.1, {"time": 31, "min_periods": 20}),
        ]
    ],
    *[
        Job(f"moving std of {size}, {dtype}", 2, partial(moving, "std_pool", "move_std", 10**6, size, dtype))
        for size, dtype in [(25, "float32"), (25, "float64"), (200, "float64")]
    ],
    *[
        Job(f"{name} {size}x{size} {border}, {dtype}", 1 / 1.15, partial(bordered, name, shape, dtype, size, border))
        for name, shape, dtype, size, border in [
            ("avg_pool", IMAGE, "float32", 3, "reflect"),
            ("avg_pool", STACK, "float64", 9, "wrap"),
            ("max_pool", IMAGE, "uint8", 5, "nearest"),
            ("max_pool", IMAGE, "float32", 21, "mirror"),
        ]
    ],
    *[
        Job(f"{name} {size}x{size} of a crop, {dtype}", 0.8, partial(cropped, name, shape, dtype, size, stride))
        for name, shape, dtype, size, stride in [
            ("max_pool", IMAGE, "float32", 2, 2),
            ("avg_pool", STACK, "float64", 3, 1),
            ("max_pool", IMAGE, "uint8", 3, 2),
        ]
    ],
    *[
        Job(f"{name} {size}x{size} {how}, {dtype}", 1 / 1.7, partial(with_gaps, name, shape, dtype, size, stride, how))
        for name, shape, dtype, size, stride in [
            ("avg_pool", IMAGE, "float32", 4, 4),
            ("avg_pool", IMAGE, "uint16", 2, 2),
            ("avg_pool", STACK, "float64", 3, 1),
            ("max_pool", IMAGE, "float32", 2, 2),
        ]
        for how in ("nodata", "mask")
    ],
    *[
        Job(f"median {size}x{size}, {dtype}", target, partial(median_filter, shape, dtype, size, rival))
        for shape, dtype, size, rival, target in [
            (IMAGE, "uint8", 3, "OpenCV", 1),
            (IMAGE, "uint16", 5, "OpenCV", 1.5),
            (IMAGE, "float32", 5, "OpenCV", 1.5),
            (IMAGE, "uint8", 7, "OpenCV", 2),
            (IMAGE, "uint8", 21, "OpenCV", 1),
            (IMAGE, "uint8", 51, "OpenCV", 1),
            ((200, 300), "float32", 7, "SciPy", 20),
            ((200, 300), "float32", 19, "SciPy", 20),
        ]
    ],
    *[
        # OpenCV rounds some means of integers the other way.
        Job(
            f"{kind} filter {size}x{size}, {name}", 2, partial(image_filter, kind, channels, dtype, size), kind == "max"
        )
        for kind in ("box", "max")
        for name, channels, dtype, size in [
            ("uint8", 1, "uint8", 3),
            ("uint8", 1, "uint8", 15),
            ("uint8 RGB", 3, "uint8", 5),
            ("uint16", 1, "uint16", 7),
            ("float32", 1, "float32", 9),
        ]
    ],
    *[
        Job(f"long mean of {size}, float64", 1.5, partial(moving, "avg_pool", "move_mean", 3 * 10**6, size, "float64"))
        for size in (20, 1000)
    ],
    *[
        Job(f"long mean of {size} with NaN, float64", 1, partial(moving_mean_with_gaps, 3 * 10**6, size))
        for size in (20, 1000)
    ],
    Job("moving median of 25, float64", 2, partial(moving, "median_pool", "move_median", 400_000, 25, "float64")),
    Job("median of 8x8 blocks, float32", 4, partial(median_blocks, (1024, 1024), 8)),
    # tinybrain breaks ties in another way, takes modes of modes, and rounds means down.
    *[
        Job(
            f"mode 2x2x{depth} of {'noise' if is_noise else 'labels'}, {dtype}",
            2,
            partial(levels, "mode", (256, 256, 64), dtype, (2, 2, depth), 1, is_noise),
            False,
        )
        for dtype in ("uint8", "uint64")
        for depth in (1, 2)
        for is_noise in (False, True)
    ],
    Job("3 levels of mode, uint64", 1, partial(levels, "mode", (256, 256, 64), "uint64", (2, 2, 1), 3, False), False),
    Job("4 levels of avg 2x2x1, uint8", 2, partial(levels, "avg", (512, 512, 48), "uint8", (2, 2, 1), 4), False),
    Job("4 levels of avg 2x2x2, uint16", 2, partial(levels, "avg", (512, 512, 48), "uint16", (2, 2, 2), 4), False),
]
