"""Pool a batch of feature maps in three layouts, take a gradient, and cut out box features. Needs only NumPy."""

import numpy as np

import pooling

pooling.show_config()
x = np.random.default_rng(0).standard_normal((1, 64, 112, 112), np.float32)

y, indices = pooling.max_pool(x, 3, stride=2, padding=1, return_indices=True)
print("max pool:", x.shape, "->", y.shape)

for layout, axes in [("NHWC", (0, 2, 3, 1)), ("c01b", (1, 2, 3, 0))]:
    other = pooling.max_pool(np.ascontiguousarray(x.transpose(axes)), 3, stride=2, padding=1, layout=layout)
    print(f"{layout} gives the same values:", np.array_equal(other, y.transpose(axes)))

gradient = pooling.max_pool_backward(np.ones_like(y), x.shape, 3, stride=2, padding=1, indices=indices)
print("each window sends its gradient to one cell:", gradient.sum() == y.size)

boxes = [[10, 20, 200, 180], [120, 30, 160, 90]]  # (x1, y1, x2, y2) in an image four times the size of y
print("box features:", pooling.roi_align(y, boxes, 7, spatial_scale=1 / 4).shape)
