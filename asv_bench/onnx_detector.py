"""Export torchvision's Faster R-CNN, and time it in ONNX Runtime's session and in ours. It needs onnxscript."""

import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
import torch
from models import detector, speedup
from torchvision.ops import boxes

import pooling.onnx


def batched_nms(corners, scores, groups, threshold):
    """Do torchvision's, without its branch on the number of boxes, which the exporter cannot follow."""
    return boxes.nms(corners + groups[:, None].to(corners) * 4096, scores, threshold)


class Detections(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = detector()

    def forward(self, image):
        (found,) = self.model([image])
        return found["boxes"], found["scores"], found["labels"]


def export(path, image):
    with patch.object(boxes, "batched_nms", batched_nms), torch.no_grad():
        torch.onnx.export(Detections().eval(), (image,), path, input_names=["image"], opset_version=18, verbose=False)


if __name__ == "__main__":
    torch.manual_seed(0)
    image = torch.rand(3, 480, 640)
    with tempfile.TemporaryDirectory() as folder:
        export(path := Path(folder, "detector.onnx"), image)
        for threads in (1, 2):
            options = [onnxruntime.SessionOptions() for _ in range(2)]
            for each in options:
                each.intra_op_num_threads = threads
            sessions = onnxruntime.InferenceSession(path, options[0]), pooling.onnx.InferenceSession(path, options[1])
            calls = [partial(each.run, None, {"image": image.numpy()}) for each in sessions]
            for theirs, ours in zip(*[call() for call in calls], strict=True):
                np.testing.assert_allclose(ours, theirs, 1e-4, 1e-3)
            served = len(sessions[1].served_nodes)
            print(f"{threads} thread(s): {served} nodes served, {speedup(*calls, 15):.2f} times as fast")
