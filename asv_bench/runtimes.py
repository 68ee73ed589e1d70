"""ONNX Runtime and OpenVINO as callables on shared arrays."""

import sys

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

sys.modules["openvino_telemetry"] = None  # OpenVINO then sends no usage data
import openvino  # noqa: E402

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)
_CORE = openvino.Core()


def onnx_model(operator, attributes, x, constants=(), outputs=1, domain=""):
    """Return a one-operator model and its dense input; a channels-last `x` is transposed inside the model."""
    channels_last = not x.flags.c_contiguous
    to_last = [0, *range(2, x.ndim), 1]
    dense = x.transpose(to_last) if channels_last else x
    names = [f"constant{i}" for i in range(len(constants))]
    results = [f"y{i}" for i in range(outputs)]
    nodes = [helper.make_node(operator, ["x", *names], results, domain=domain, **attributes)]
    if channels_last:
        nodes = [
            helper.make_node("Transpose", ["x"], ["planar"], perm=np.argsort(to_last).tolist()),
            helper.make_node(
                operator, ["planar", *names], [f"planar_{y}" for y in results], domain=domain, **attributes
            ),
            *[helper.make_node("Transpose", [f"planar_{y}"], [y], perm=to_last) for y in results],
        ]
    graph = helper.make_graph(
        nodes,
        operator,
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), dense.shape)],
        [helper.make_empty_tensor_value_info(y) for y in results],
        [
            numpy_helper.from_array(np.ascontiguousarray(array), name)
            for array, name in zip(constants, names, strict=True)
        ],
    )
    imports = [helper.make_opsetid("", 19), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=imports, ir_version=9).SerializeToString(), dense


def with_view(call, x):
    """Pair a call with the function that shows its first result as (N, C, ...)."""

    def view(results):
        y = results[0].view(x.dtype)  # OpenVINO labels bfloat16 as float16
        return y if x.flags.c_contiguous else np.moveaxis(y, -1, 1)

    return call, view


def onnx_runtime(threads, operator, attributes, x, *rest, **named):
    model, dense = onnx_model(operator, attributes, x, *rest, **named)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session, feed = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]), {"x": dense}
    return with_view(lambda: session.run(None, feed), x)


def open_vino_call(threads, model, dense):
    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    request = _CORE.compile_model(model, "CPU", config).create_infer_request()
    return lambda: request.infer([dense], share_inputs=True, share_outputs=True)


def open_vino(threads, operator, attributes, x, *rest, **named):
    model, dense = onnx_model(operator, attributes, x, *rest, **named)
    return with_view(open_vino_call(threads, _CORE.read_model(model, b""), dense), x)


def open_vino_native(threads, build, x):
    """Run an operator that only OpenVINO's own graphs have; `build` maps the input node to the output node."""
    ops = openvino.opset15
    dense = x if x.flags.c_contiguous else np.moveaxis(x, 1, -1)
    parameter = ops.parameter(dense.shape, np.float32)
    if dense is x:
        result = build(ops, parameter)
    else:
        result = ops.transpose(build(ops, ops.transpose(parameter, [0, 3, 1, 2])), [0, 2, 3, 1])
    return with_view(open_vino_call(threads, openvino.Model(result, [parameter]), dense), x)
