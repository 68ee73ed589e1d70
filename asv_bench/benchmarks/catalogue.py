"""The workloads that the race and asv both time."""

from dataclasses import replace

from .workload import Workload


def window(name, operator, shape, kernel, stride, padding=0, options=None, **rest):
    geometry = {"kernel_size": kernel, "stride": stride, "padding": padding}
    return Workload(name, operator, shape, geometry | (options or {}), **rest)


def backward(workload, direction="backward"):
    suffixes = {"backward": ", backward", "search": ", backward without indices", "step": ", both ways by taps"}
    return replace(workload, name=workload.name + suffixes[direction], direction=direction)


def both_ways(*workloads):
    return [each for workload in workloads for each in (workload, backward(workload))]


STEM, TWO_LAYOUTS, PLANAR = (1, 64, 112, 112), ("NCHW", "NHWC"), ("NCHW",)

NETWORKS = [
    window("ResNet stem", "max_pool", STEM, 3, 2, 1),
    window("ResNet stem, batch 32", "max_pool", (32, 64, 112, 112), 3, 2, 1),
    window("VGG", "max_pool", (1, 128, 112, 112), 2, 2),
    window("Inception", "max_pool", (1, 480, 14, 14), 3, 1, 1),
    window("YOLO SPPF", "max_pool", (1, 256, 20, 20), 5, 1, 2),
    window("YOLO SPP", "max_pool", (1, 512, 19, 19), 13, 1, 6),
    window("CenterNet peaks", "max_pool", (1, 80, 128, 128), 3, 1, 1),
    window("LeNet", "max_pool", (1, 6, 28, 28), 2, 2),
    window("DenseNet", "avg_pool", (1, 128, 56, 56), 2, 2),
    window("Inception v3", "avg_pool", (1, 288, 35, 35), 3, 1, 1),
    window("C3D", "max_pool", (1, 64, 16, 56, 56), 2, 2),
    window("audio", "max_pool", (8, 128, 4000), 4, 4),
]

NEARBY = [
    window("odd stem", "max_pool", (1, 64, 111, 109), 3, 2, 1),
    window("AlexNet, 13x13 planes", "max_pool", (4, 256, 13, 13), 3, 2),
    window("13x13 planes, stride 1", "avg_pool", (2, 384, 13, 13), 3, 1, 1),
    window("17 channels", "max_pool", (3, 17, 75, 75), 3, 2, 1),
    window("17 channels, avg", "avg_pool", (5, 17, 57, 57), 2, 2),
]

_STEM_8 = window("stem, batch 8", "max_pool", (8, 64, 112, 112), 3, 2, 1)
TRAINING = [
    replace(_STEM_8, name="stem, batch 8, with indices", direction="indices"),
    backward(_STEM_8),
    backward(_STEM_8, "search"),
    backward(window("avg, batch 8", "avg_pool", (8, 64, 112, 112), 2, 2)),
    *[backward(workload) for workload in NETWORKS if "batch" not in workload.name],
    *[backward(workload, "step") for workload in (NETWORKS[0], NETWORKS[2], NETWORKS[3], _STEM_8)],
]

_C01B = {"layouts": ("c01b", "NCHW"), "values": "relu"}
FAMILY = both_ways(
    Workload("classifier head", "global_avg_pool", (1, 2048, 7, 7), layouts=TWO_LAYOUTS),
    Workload("squeeze-excite", "global_avg_pool", (1, 96, 112, 112), layouts=TWO_LAYOUTS),
    Workload("global max", "global_max_pool", (8, 512, 28, 28), layouts=TWO_LAYOUTS),
    Workload("GeM", "global_lp_pool", (4, 2048, 14, 14), {"p": 2.9, "mean": True}, layouts=TWO_LAYOUTS, values="relu"),
    Workload("PSPNet bins", "adaptive_avg_pool", (1, 512, 65, 65), {"output_size": 6}, layouts=TWO_LAYOUTS),
    Workload("adaptive max", "adaptive_max_pool", (4, 256, 25, 38), {"output_size": 7}, layouts=TWO_LAYOUTS),
    window("min", "min_pool", STEM, 3, 2, 1, layouts=TWO_LAYOUTS),
    window("sum", "sum_pool", STEM, 3, 2, 1, layouts=TWO_LAYOUTS),
    window("L2", "lp_pool", STEM, 3, 2, layouts=TWO_LAYOUTS),
    Workload("SegNet unpool", "max_unpool", (2, 64, 112, 112), {"output_size": 112}, layouts=TWO_LAYOUTS),
    window("weighted", "weighted_pool", (64, 48, 32, 32), 3, 2, **_C01B),
    window("stochastic", "stochastic_pool", (64, 48, 32, 32), 3, 2, options={"rng": 0}, **_C01B),
    Workload("probabilistic", "probabilistic_max_pool", (64, 48, 32, 32), {"kernel_size": 2}, layouts=("c01b", "NCHW")),
)


def segments(name, channels, length, mean, reduction="avg"):
    options = {"reduction": reduction}
    return Workload(name, "segment_pool", (1, channels, length), options, layouts=("NHWC",), segment=mean)


def fractional(name, shape, kernel, size):
    return Workload(
        name, "fractional_max_pool", shape, {"kernel_size": kernel, "output_size": size}, layouts=TWO_LAYOUTS
    )


UNEVEN = [
    *both_ways(
        segments("sentences", 384, 6000, 30),
        segments("documents", 384, 6000, 1000),
        segments("molecules", 64, 40_000, 4, "sum"),
        segments("point clouds", 3, 500_000, 2000),
        segments("months of a series", 1, 2_000_000, 30),
        segments("years of a series", 1, 2_000_000, 365),
        fractional("fractional 2x2", STEM, 2, 80),
        fractional("fractional 3x3, batch 16", (16, 96, 32, 32), 3, 22),
    ),
    segments("sentences, max", 384, 6000, 30, "max"),
]

LARGE_WINDOWS = [
    window(f"image {name}, {size}x{size}", f"{name}_pool", (1, 1, 1080, 1920), size, 1, size // 2, layouts=PLANAR)
    for name in ("max", "avg")
    for size in (15, 31, 101)
]

TYPES = [
    window("uint8 RGB", "avg_pool", (1, 3, 1080, 1920), 2, 2, 0, {"dtype": "uint8"}, dtype="uint8", layouts=("NHWC",)),
    window(
        "uint16 volume", "avg_pool", (1, 1, 512, 512, 64), 2, 2, 0, {"dtype": "uint16"}, dtype="uint16", layouts=("F",)
    ),
    Workload("masked token mean", "global_avg_pool", (32, 384, 256), values="tokens", layouts=("NHWC",)),
    window(
        "depth map",
        "avg_pool",
        (1, 1, 720, 1280),
        2,
        2,
        0,
        {"nodata": 0},
        dtype="uint16",
        values="holes",
        layouts=PLANAR,
    ),
    *[
        window(f"ResNet stem, {dtype}", "max_pool", STEM, 3, 2, 1, dtype=dtype, layouts=TWO_LAYOUTS)
        for dtype in ("float16", "bfloat16", "uint8")
    ],
]


def region(name, operator, shape, boxes, size, layouts=TWO_LAYOUTS, **options):
    return Workload(name, operator, shape, {"output_size": size, **options}, layouts=layouts, boxes=boxes)


def align(name, shape, boxes, size, scale, ratio=2):
    return region(name, "roi_align", shape, boxes, size, spatial_scale=scale, sampling_ratio=ratio)


_PYRAMID = {"spatial_scales": (1 / 4, 1 / 8, 1 / 16, 1 / 32), "sampling_ratio": 2}
DETECTORS = both_ways(
    align("ROI align, 1000 boxes", (1, 256, 200, 304), 1000, 7, 1 / 4),
    align("ROI align, 100 masks", (1, 256, 100, 152), 100, 14, 1 / 8),
    align("ROI align, 1024 channels, adaptive", (1, 1024, 38, 50), 128, 14, 1 / 16, 0),
    align("ROI align, 2000 boxes", (2, 64, 100, 152), 2000, 7, 1 / 8),
    region("pyramid ROI align", "multiscale_roi_align", (1, 256, 200, 304), 1000, 7, **_PYRAMID),
)

REGIONS = both_ways(
    align("ROI align, 1 box", (1, 256, 200, 304), 1, 7, 1 / 4),
    align("ROI align, 8 boxes", (1, 256, 200, 304), 8, 7, 1 / 4),
    align("ROI align, 1 channel", (4, 1, 400, 600), 128, 28, 1),
    align("ROI align, RGB", (1, 3, 480, 640), 16, 64, 1),
    region("ROI pool, 300 boxes", "roi_pool", (1, 512, 38, 50), 300, 7, spatial_scale=1 / 16),
    region("R-FCN pool", "ps_roi_pool", (1, 1029, 38, 50), 300, 7, spatial_scale=1 / 16, convention="torchvision"),
    region("Light-Head align", "ps_roi_align", (1, 490, 50, 76), 1000, 7, spatial_scale=1 / 16, sampling_ratio=2),
    region("SNIPER head", "deformable_ps_roi_pool", (1, 256, 32, 32), 300, 7, spatial_scale=1 / 16),
    region("deformable R-FCN", "deformable_ps_roi_pool", (1, 1029, 38, 50), 300, 7, spatial_scale=1 / 16, group_size=7),
    region("crop and resize", "crop_and_resize", (1, 256, 50, 76), 300, 14),
)

_AERIAL = {"spatial_scale": 1 / 8, "sampling_ratio": 2}
OTHER_BOXES = both_ways(
    *[
        workload
        for count, boxes in ((1, "1 box"), (1000, "1000 boxes"))
        for workload in (
            region(f"upright, {boxes}", "roi_align", (1, 256, 128, 128), count, 7, **_AERIAL),
            region(f"rotated, {boxes}", "roi_align_rotated", (1, 256, 128, 128), count, 7, **_AERIAL),
            region(f"precise, {boxes}", "precise_roi_pool", (1, 256, 38, 50), count, 7, spatial_scale=1 / 16),
            align(f"volume, {boxes}", (1, 16, 24, 40, 40), count, 5, 1 / 4),
        )
    ],
    align("volume, 40 boxes", (1, 32, 32, 48, 48), 40, 7, 1 / 4),
)

GROUPS = {
    "networks": NETWORKS,
    "nearby": NEARBY,
    "training": TRAINING,
    "family": FAMILY,
    "uneven": UNEVEN,
    "large": LARGE_WINDOWS,
    "types": TYPES,
    "detectors": DETECTORS,
    "regions": REGIONS,
    "boxes": OTHER_BOXES,
}

# The race leaves these to arrays.py or has no peer for them, but asv tracks them too.
_RASTER = (2, 4, 256, 256)
UNRACED = both_ways(
    *[
        window(f"{name} 5x5", f"{name}_pool", _RASTER, 5, 2, layouts=PLANAR)
        for name in ("var", "std", "median", "mode")
    ],
    window("quantile 5x5", "quantile_pool", _RASTER, 5, 2, 0, {"q": 0.9}, layouts=PLANAR),
    Workload("global quantile", "global_quantile_pool", _RASTER, {"q": 0.9}, layouts=PLANAR),
    *[
        Workload(f"global {name}", f"global_{name}_pool", _RASTER, layouts=PLANAR)
        for name in ("min", "sum", "var", "std", "median", "mode")
    ],
)
