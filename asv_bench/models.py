"""Time whole models before and after `pooling.torch.accelerate`, and print a Markdown table of times as fast.

It needs timm. Weights are random, which changes no model's speed but a detector's, whose proposals they spread widely.
"""

import argparse
import copy
import re
import statistics
import time
from functools import partial

import timm
import torch
from torch import nn
from torchvision import models

import pooling.torch

FORMATS = (torch.contiguous_format, torch.channels_last)


class SPPF(nn.Module):
    """YOLO's fast spatial pyramid: three 5x5 maxima in a row, between two convolutions."""

    def __init__(self):
        super().__init__()
        self.narrow, self.pool, self.join = nn.Conv2d(256, 128, 1), nn.MaxPool2d(5, 1, 2), nn.Conv2d(512, 256, 1)

    def forward(self, x):
        maps = [nn.functional.silu(self.narrow(x))]
        for _ in range(3):
            maps.append(self.pool(maps[-1]))
        return self.join(torch.cat(maps, 1))


def detector():
    return models.detection.fasterrcnn_resnet50_fpn(weights_backbone=None, min_size=480, box_score_thresh=0.0)


PICTURE = (3, 224, 224)
MODELS = {
    "AlexNet": (models.alexnet, PICTURE),
    "VGG-11": (models.vgg11, PICTURE),
    "SqueezeNet 1.1": (models.squeezenet1_1, PICTURE),
    "GoogLeNet": (partial(models.googlenet, init_weights=False), PICTURE),
    "Inception v3": (partial(models.inception_v3, init_weights=False), (3, 299, 299)),
    "ResNet-18": (models.resnet18, PICTURE),
    "DenseNet-121": (models.densenet121, PICTURE),
    "MobileNet v2": (models.mobilenet_v2, PICTURE),
    "ShuffleNet v2": (models.shufflenet_v2_x1_0, PICTURE),
    **{
        f"timm {name}": (partial(timm.create_model, name), PICTURE)
        for name in ("poolformer_s12", "resnet26d", "efficientnet_b0", "vit_tiny_patch16_224")
    },
    "SPPF": (SPPF, (256, 20, 20)),
    "Faster R-CNN": (detector, (3, 480, 640)),
}


def seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def speedup(before, after, budget):
    """Return the median ratio of runs that follow each other, in both orders."""
    ratios, began = [], time.perf_counter()
    while len(ratios) < 4 or time.perf_counter() - began < budget:
        first, second = (before, after) if len(ratios) % 2 else (after, before)
        ratio = seconds(first) / seconds(second)
        ratios.append(ratio if first is before else 1 / ratio)
    return statistics.median(ratios)


def comparable(result):
    """Near ties may swap two detections, so those are compared by their scores."""
    return result[0]["scores"] if isinstance(result, list) else result


def measure(build, shape, memory_format, options):
    torch.manual_seed(0)
    before = build().eval().to(memory_format=memory_format)
    # The copy shares the weights, so that both find the same ones in the cache.
    after = pooling.torch.accelerate(copy.deepcopy(before, {id(each): each for each in before.parameters()}))
    x = torch.rand(1, *shape).contiguous(memory_format=memory_format)
    for threads in options.threads:
        torch.set_num_threads(threads)
        torch.compiler.reset()
        calls = [partial(torch.compile(each) if options.compiled else each, x) for each in (before, after)]
        with torch.no_grad():
            torch.testing.assert_close(*[comparable(call()) for call in calls], rtol=1e-3, atol=1e-4)
            yield speedup(*calls, options.seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", help="a pattern for the names of models")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=2.5, help="for each figure")
    parser.add_argument("--compiled", action="store_true", help="put both models through torch.compile")
    options = parser.parse_args()
    heads = [f"{name}, {threads}" for name in ("contiguous", "channels last") for threads in options.threads]
    print(f"| model | {' | '.join(heads)} |\n|---|{'--:|' * len(heads)}")
    for name, model in MODELS.items():
        if re.search(options.match, name):
            ratios = [ratio for memory_format in FORMATS for ratio in measure(*model, memory_format, options)]
            cells = [f"**{ratio:.2f}**" if round(ratio, 2) < 0.98 else f"{ratio:.2f}" for ratio in ratios]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
