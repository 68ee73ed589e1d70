"""Our kernels for ONNX models: in a session of ONNX Runtime, or as `OPS` in ONNX's reference evaluator.

Examples
--------
>>> from onnx import helper
>>> from onnx.reference import ReferenceEvaluator
>>> node = helper.make_node("MaxPool", ["x"], ["y"], kernel_shape=[2])
>>> ReferenceEvaluator(node, new_ops=pooling.onnx.OPS).run(None, {"x": np.float32([[[1, 3, 2]]])})
[array([[[3., 3.]]], dtype=float32)]
"""

from pooling._core.extras import require

require("onnx", "onnx")

from pooling.onnx._operators import OPS  # noqa: E402
from pooling.onnx._session import InferenceSession  # noqa: E402

__all__ = ["OPS", "InferenceSession"]
