"""Time whole models before and after `pooling.torch.accelerate`. Needs timm, and downloads ResNet-18's weights."""

import copy
import statistics
import time

import timm
import torch
import torchvision

import pooling.torch

MODELS = {
    "ResNet-18": (lambda: timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True), 224, 40),
    "GoogLeNet": (lambda: torchvision.models.googlenet(init_weights=False), 224, 30),
    "Faster R-CNN": (lambda: torchvision.models.detection.fasterrcnn_resnet50_fpn(weights_backbone=None), 800, 3),
}


def milliseconds(model, x):
    began = time.perf_counter()
    model(x)
    return 1e3 * (time.perf_counter() - began)


if __name__ == "__main__":
    torch.manual_seed(0)
    for name, (build, size, rounds) in MODELS.items():
        for memory_format in (torch.contiguous_format, torch.channels_last):
            before = build().eval().to(memory_format=memory_format)
            after = pooling.torch.accelerate(copy.deepcopy(before))
            x = torch.rand(1, 3, size, size).contiguous(memory_format=memory_format)
            with torch.inference_mode():
                pairs = [(milliseconds(before, x), milliseconds(after, x)) for _ in range(rounds + 1)][1:]
            old, new = map(statistics.median, zip(*pairs, strict=True))
            print(f"{name}, {memory_format}: {old:.1f} ms before, {new:.1f} ms after, {old / new:.2f} times as fast")
