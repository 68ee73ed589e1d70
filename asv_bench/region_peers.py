"""The other libraries' versions of each region workload, in the form of window_peers.py."""

from functools import partial

import numpy as np
import torch
from runtimes import onnx_runtime, open_vino, open_vino_native
from torch_peer import pytorch
from torchvision import ops


def torchvision_function(problem, library=ops):
    options, rois = problem.options, torch.from_numpy(problem.rois)
    name, size, scale = problem.workload.operator, options["output_size"], options.get("spatial_scale")
    if name == "multiscale_roi_align":
        return partial(pyramid, rois, size, options["spatial_scales"], options["sampling_ratio"])
    extra = {"roi_align": (options.get("sampling_ratio"), True), "ps_roi_align": (options.get("sampling_ratio"),)}
    return lambda x: getattr(library, name)(x, rois, size, scale, *extra.get(name, ()))


def pyramid(rois, size, scales, ratio, *features):
    """Do what MultiScaleRoIAlign does, with aligned boxes."""
    sides = (rois[:, 3:] - rois[:, 1:3]).prod(1).sqrt()
    levels = torch.log2(sides / 56 + 1e-6).floor().clamp(0, len(features) - 1)
    result = torch.zeros(len(rois), features[0].shape[1], size, size)
    for level, (x, scale) in enumerate(zip(features, scales, strict=True)):
        (chosen,) = torch.where(levels == level)
        result[chosen] = ops.roi_align(x, rois[chosen], size, scale, ratio, True)
    return result


def onnx_form(problem, x):
    """Return (operator, attributes, x, constants) where ONNX has the operator."""
    options, rois = problem.options, problem.rois
    size, scale = options["output_size"], float(options.get("spatial_scale", 1))
    if problem.workload.operator == "roi_align":
        attributes = {"output_height": size, "output_width": size, "sampling_ratio": options["sampling_ratio"]}
        return "RoiAlign", attributes | {"spatial_scale": scale}, x, [rois[:, 1:], rois[:, 0].astype(np.int64)]
    if problem.workload.operator == "roi_pool":
        return "MaxRoiPool", {"pooled_shape": [size, size], "spatial_scale": scale}, x, [rois]
    if problem.workload.operator == "crop_and_resize":
        return "CropAndResize", {}, x, [*problem.arguments[1:], np.int32([size, size])], 1, "com.microsoft"
    return None


def open_vino_form(problem, channels):
    """Return the graph builder where only OpenVINO's own operator set has the operator."""
    rois, size, scale = problem.rois, problem.options["output_size"], problem.options.get("spatial_scale")
    return {
        "roi_pool": lambda ops, x: ops.roi_pooling(x, rois, output_roi=[size, size], spatial_scale=scale, method="max"),
        "ps_roi_pool": lambda ops, x: ops.psroi_pooling(x, rois, channels // size**2, size, scale, 1, 1, "average"),
        "deformable_ps_roi_pool": lambda ops, x: ops.deformable_psroi_pooling(
            x, rois, channels // size**2, scale, size, "bilinear_deformable", 4, 4, 0.1, size, problem.arguments[2]
        ),
    }.get(problem.workload.operator)


def grid_sample(problem, x):
    """Crop with PyTorch, whose gradient is the only peer of ours."""
    boxes, size = torch.from_numpy(problem.arguments[1]), problem.options["output_size"]
    steps = torch.linspace(0, 1, size)
    rows, columns = (torch.lerp(boxes[:, i, None], boxes[:, i + 2, None], steps) * 2 - 1 for i in (0, 1))
    grid = torch.stack(torch.broadcast_tensors(columns[:, None, :], rows[:, :, None]), -1).reshape(1, -1, size, 2)

    def crop(x):
        crops = torch.nn.functional.grid_sample(x, grid, align_corners=True)
        return crops.reshape(x.shape[1], -1, size, size).transpose(0, 1)

    return pytorch(problem, crop, x)


def sample_volume(problem, x):
    """Align boxes in a volume as PyTorch's users do: with samples, and then their means."""
    size, ratio = problem.options["output_size"], problem.options["sampling_ratio"]
    count, corners = size * ratio, torch.from_numpy(problem.rois[:, 1:]) * problem.options["spatial_scale"]
    places = torch.lerp(corners[:, :3, None], corners[:, 3:, None], (torch.arange(count) + 0.5) / count)
    across, down, deep = (places * 2 / torch.tensor(x.shape[:1:-1])[:, None] - 1).unbind(1)
    axes = across[:, None, None, :], down[:, None, :, None], deep[:, :, None, None]
    grid = torch.stack(torch.broadcast_tensors(*axes), -1).reshape(1, -1, count, count, 3)

    def align(x):
        samples = torch.nn.functional.grid_sample(x, grid, padding_mode="border", align_corners=False)
        means = torch.nn.functional.avg_pool3d(samples, ratio)
        return means.reshape(x.shape[1], -1, size, size, size).transpose(0, 1)

    return pytorch(problem, align, x)


def rotated_peer(problem, threads, x):
    options, boxes, images = problem.options, problem.rois[:, 1:].copy(), problem.rois[:, 0].astype(np.int32)
    size, ratio, scale = options["output_size"], options["sampling_ratio"], options["spatial_scale"]
    return open_vino_native(
        threads, lambda ops, x: ops.roi_align_rotated(x, boxes, images, size, size, ratio, scale, False), x
    )


def region_peers(problem, threads):
    maps = problem.arguments[0]
    features = [problem.as_peers_see(x) for x in (maps if isinstance(maps, list) else [maps])]
    x, name, peers = features[0], problem.workload.operator, {}
    if x.ndim == 5:
        return {"PyTorch": partial(sample_volume, problem, x)}
    if name == "precise_roi_pool" or (name == "roi_align_rotated" and problem.workload.is_backward):
        return {}
    if name == "roi_align_rotated":
        return {"OpenVINO": partial(rotated_peer, problem, threads, x)}
    if name == "crop_and_resize":
        peers["PyTorch"] = partial(grid_sample, problem, x)
    elif name != "deformable_ps_roi_pool":
        peers["torchvision"] = partial(pytorch, problem, torchvision_function(problem), *features)
    if problem.workload.is_backward:
        if name == "ps_roi_pool":  # its backward clips bins a cell later than its forward: the same job, another result
            return {"torchvision": lambda build=peers["torchvision"]: (build()[0], None)}
        return peers
    if form := onnx_form(problem, x):
        peers["ONNX Runtime"] = partial(onnx_runtime, threads, *form)
        peers["OpenVINO"] = partial(open_vino, threads, *form)
    if (build := open_vino_form(problem, x.shape[1])) and ("deformable" not in name or "group_size" in problem.options):
        peers["OpenVINO"] = partial(open_vino_native, threads, build, x)
    if name == "ps_roi_pool":
        # It has R-FCN's bins, which differ from torchvision's by a cell: the same job, with another result.
        peers["OpenVINO"] = lambda: (open_vino_native(threads, build, x)[0], None)
    return peers
