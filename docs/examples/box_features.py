"""Extract box features from the pyramid of a pretrained ResNet-18, and compare them with torchvision's.

Needs timm and scikit-image, and downloads the model from huggingface.co.
"""

import numpy as np
import skimage.data
import timm
import torch
import torchvision

import pooling

backbone = timm.create_model(
    "hf_hub:timm/resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(1, 2, 3, 4)
)
image = torchvision.transforms.functional.to_tensor(skimage.data.astronaut())
image = torchvision.transforms.functional.normalize(
    image, backbone.pretrained_cfg["mean"], backbone.pretrained_cfg["std"]
)
with torch.no_grad():
    stages = backbone.eval()(image[None])
    # A detector's neck gives all levels the same channels; an untrained one will do here.
    neck = torchvision.ops.FeaturePyramidNetwork(backbone.feature_info.channels(), 256)
    pyramid = list(neck(dict(zip("0123", stages, strict=True))).values())

scales = [1 / stride for stride in backbone.feature_info.reduction()]
boxes = {
    "face": [175, 65, 270, 175],
    "shuttle": [355, 0, 470, 285],
    "astronaut": [20, 15, 365, 510],
    "scene": [0, 0, 512, 512],
}
features = pooling.multiscale_roi_align([level.numpy() for level in pyramid], list(boxes.values()), 7, scales)

for (name, box), ours in zip(boxes.items(), features, strict=True):
    level = int(np.clip(np.log2(np.sqrt((box[2] - box[0]) * (box[3] - box[1])) / 56), 0, 3))
    theirs = torchvision.ops.roi_align(pyramid[level], [torch.tensor([box]).float()], 7, scales[level], 2, aligned=True)
    np.testing.assert_allclose(ours, theirs[0], rtol=1e-4, atol=1e-4)
    print(f"{name}: level {level}, features {ours.shape}, equal to torchvision's")
