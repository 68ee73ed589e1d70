"""Pool the stem of a pretrained ResNet-18 on a photograph, in three layouts, and compare with PyTorch bit for bit.

Needs timm and scikit-image, and downloads the model from huggingface.co.
"""

import numpy as np
import skimage.data
import timm
import torch
from PIL import Image

import pooling

model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
with torch.no_grad():
    activations = model.act1(model.bn1(model.conv1(prepare(Image.fromarray(skimage.data.astronaut()))[None])))
    expected = model.maxpool(activations).numpy()

pooling.show_config()
for layout, axes in [("NCHW", (0, 1, 2, 3)), ("NHWC", (0, 2, 3, 1)), ("c01b", (1, 2, 3, 0))]:
    x = np.ascontiguousarray(activations.numpy().transpose(axes))
    y = pooling.max_pool(x, 3, 2, 1, layout=layout)
    assert y.tobytes() == expected.transpose(axes).tobytes()
    print(f"{layout}: {x.shape} -> {y.shape}, equal to PyTorch bit for bit")
