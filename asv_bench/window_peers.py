"""The other libraries' versions of each window workload.

A peer is a function that builds (call, view); `view` shows the call's result as our first result is shown.
"""

from functools import partial

import cv2
import numpy as np
import numpy_peer
import tinybrain
import torch
from runtimes import onnx_runtime, open_vino
from torch.nn import functional
from torch_peer import pytorch

_ONNX = {
    "max_pool": "MaxPool",
    "avg_pool": "AveragePool",
    "lp_pool": "LpPool",
    "global_avg_pool": "GlobalAveragePool",
    "global_max_pool": "GlobalMaxPool",
}


def each(value, rank):
    return list(value) if isinstance(value, tuple | list) else [value] * rank


def first(result):
    return result[0] if isinstance(result, tuple) else result


def torch_function(workload, rank, lifted, library):
    """Return PyTorch's function of (N, C, ...) tensors; a `lifted` 1-D signal has a height of 1."""
    options, name = workload.options, workload.operator
    indexed = workload.direction != "forward"

    def sized(key, default, unit):
        return [unit] * lifted + each(options.get(key, default), rank)

    def find(operator):
        return getattr(library, f"{operator}{rank + lifted}d")

    window, axes = (
        [sized("kernel_size", 1, 1), sized("stride", 1, 1), sized("padding", 0, 0)],
        list(range(2, 2 + rank + lifted)),
    )
    size, dilation, p = sized("output_size", 1, 1), sized("dilation", 1, 1), options.get("p", 2)
    maximum, average = find("max_pool"), find("avg_pool")
    if name != "max_pool" and name != "min_pool" and max(dilation) > 1:
        raise NotImplementedError("PyTorch dilates only its maximum")
    return {
        "max_pool": lambda x: maximum(x, *window, dilation, return_indices=indexed),
        "min_pool": lambda x: -first(maximum(-x, *window, dilation, return_indices=indexed)),
        "avg_pool": lambda x: average(x, *window),
        "sum_pool": lambda x: average(x, *window, divisor_override=1),
        "lp_pool": lambda x: average(x.pow(p) if p == 2 else x.abs().pow(p), *window, divisor_override=1).pow(1 / p),
        "adaptive_max_pool": lambda x: find("adaptive_max_pool")(x, size, indexed),
        "adaptive_avg_pool": lambda x: find("adaptive_avg_pool")(x, size),
        "global_max_pool": lambda x: find("adaptive_max_pool")(x, 1, True) if indexed else x.amax(axes, True),
        "global_avg_pool": lambda x: x.mean(axes, True),
        "global_lp_pool": lambda x: x.pow(p).mean(axes, True).pow(1 / p),
        "max_unpool": lambda y, indices: functional.max_unpool2d(y, indices, 2, output_size=size),
    }[name]


def torch_peer(problem, lifted, library=functional):
    arrays = [problem.as_peers_see(array) for array in problem.arguments]
    function = torch_function(problem.workload, arrays[0].ndim - 2, lifted, library)
    call, view = pytorch(problem, function, *[array[:, :, None] if lifted else array for array in arrays])
    return call, (lambda result: view(result)[:, :, 0]) if lifted else view


def onnx_attributes(workload):
    rank, options = len(workload.shape) - 2, workload.options
    if workload.operator.startswith("global"):
        return {}
    attributes = {
        "kernel_shape": each(options["kernel_size"], rank),
        "strides": each(options["stride"], rank),
        "pads": each(options["padding"], rank) * 2,
        "dilations": each(options.get("dilation", 1), rank),
    }
    return attributes | {"avg_pool": {"count_include_pad": 1}, "lp_pool": {"p": options.get("p", 2)}}.get(
        workload.operator, {}
    )


def opencv(problem):
    """Serve one image: OpenCV has no batches."""
    options, x = problem.options, problem.as_peers_see(problem.x)
    image, kernel = np.moveaxis(x[0], 0, -1), tuple(each(options["kernel_size"], 2))
    stride, padding = each(options["stride"], 2), each(options["padding"], 2)
    averages = problem.workload.operator == "avg_pool"
    if len(x) > 1 or x.ndim != 4 or not image.flags.c_contiguous or options.get("dilation", 1) != 1:
        raise NotImplementedError
    if stride == [1, 1] and [2 * pad + 1 for pad in padding] == list(kernel):
        call = partial(cv2.dilate, image, np.ones(kernel, np.uint8))
        if averages:
            call = partial(cv2.blur, image, kernel[::-1], borderType=cv2.BORDER_CONSTANT)
    elif averages and stride == list(kernel) and padding == [0, 0]:
        call = partial(
            cv2.resize, image, (x.shape[3] // kernel[1], x.shape[2] // kernel[0]), interpolation=cv2.INTER_AREA
        )
    else:
        raise NotImplementedError
    return call, lambda y: np.moveaxis(np.atleast_3d(y), -1, 0)[None]


def numpy_version(problem):
    x, name, options = problem.as_peers_see(problem.x), problem.workload.operator, problem.options
    kernel, stride = options.get("kernel_size"), options.get("stride")
    grads = [problem.as_peers_see(grad) for grad in problem.ours.args[:-1]]
    if "mask" in options:
        return partial(numpy_peer.masked_mean, x, options["mask"]), first
    if "nodata" in options:
        return partial(numpy_peer.mean_without_holes, x, kernel), first
    if name == "weighted_pool":
        return partial(numpy_peer.weighted, x, kernel, stride, *grads), first
    if name == "probabilistic_max_pool":
        return partial(numpy_peer.probabilistic, x, kernel, *grads), first
    if grads:
        return partial(
            numpy_peer.scatter, *grads, problem.as_peers_see(problem.ours.keywords["indices"]), x.shape
        ), first
    return partial(numpy_peer.stochastic, x, kernel, stride, np.random.default_rng(0)), None


def fractional_peer(problem):
    options, samples = problem.options, torch.from_numpy(problem.keywords["samples"])
    pool = partial(functional.fractional_max_pool2d, _random_samples=samples, **options)
    return pytorch(problem, pool, problem.as_peers_see(problem.x))


def segment_peers(problem):
    x, offsets, name = problem.x[0], problem.keywords["offsets"], problem.options["reduction"].replace("avg", "mean")
    rows, edges, lengths = torch.arange(len(x)), torch.from_numpy(offsets), np.diff(offsets)[:, None].astype(x.dtype)

    def through_torch(pool):
        return pytorch(problem, lambda cells: pool(cells[0].T).T[None], problem.as_peers_see(problem.x))

    def reduce_at():
        result = (np.maximum if name == "max" else np.add).reduceat(x, offsets[:-1])
        return result / lengths if name == "mean" else result

    return {
        "PyTorch": partial(through_torch, lambda cells: functional.embedding_bag(rows, cells, edges[:-1], mode=name)),
        "PyTorch, segment_reduce": partial(
            through_torch, lambda cells: torch.segment_reduce(cells, name, offsets=edges)
        ),
    } | ({} if problem.workload.is_backward else {"NumPy": lambda: (reduce_at, lambda y: y.T[None])})


def window_peers(problem, threads):
    workload, x = problem.workload, problem.as_peers_see(problem.x)
    if workload.segment:
        return segment_peers(problem)
    if workload.operator == "fractional_max_pool":
        return {"PyTorch": partial(fractional_peer, problem)}
    if workload.operator.startswith(("weighted", "stochastic", "probabilistic")) or {"mask", "nodata"} & set(
        problem.options
    ):
        return {"NumPy": partial(numpy_version, problem)}
    if problem.layout == "F":
        downsample = partial(tinybrain.downsample_with_averaging, x[0, 0], (2, 2, 2))
        return {"tinybrain": lambda: (downsample, lambda levels: levels[0][None, None])}
    peers = {"PyTorch": partial(torch_peer, problem, x.ndim == 3)}
    if workload.direction == "forward" and x.ndim == 3:
        peers["PyTorch 1-D"] = partial(torch_peer, problem, False)
    if workload.operator in _ONNX and not workload.is_backward:
        model = threads, _ONNX[workload.operator], onnx_attributes(workload), x
        outputs = 1 + (workload.direction == "indices")
        peers["ONNX Runtime"] = partial(onnx_runtime, *model, outputs=outputs)
        peers["OpenVINO"] = partial(open_vino, *model, outputs=outputs)
    if workload.operator in ("max_pool", "avg_pool") and workload.direction == "forward":
        peers["OpenCV"] = partial(opencv, problem)
    return peers
