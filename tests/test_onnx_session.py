"""A cut session gives what a plain one of ONNX Runtime gives."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

import pooling  # noqa: E402
from pooling.onnx import InferenceSession  # noqa: E402

RNG = np.random.default_rng(0)
DETECTOR = """
    (float[N, 4, H, W] x, float[K, 4] boxes, int64[K] images, bool flag)
    => (float[K, 4, 3, 3] y, float[N, 4, H, W] map) {
        map = Conv(x, weight)
        [first] crops = RoiAlign <output_height = 3, output_width = 3, sampling_ratio = 2> (map, boxes, images)
        mixed = Conv(crops, weight)
        score = ReduceMean <keepdims = 0> (mixed)
        half = Constant <value = float {0.5}> ()
        shift = Mul(score, half)
        moved = Add(boxes, shift)
        [second] again = RoiAlign <output_height = 3, output_width = 3, spatial_scale = 0.5> (map, moved, images)
        y = If(flag) <
            then_branch = yes () => (float[K, 4, 3, 3] a) { b = Add(again, mixed) a = Mul(b, half) },
            else_branch = no () => (float[K, 4, 3, 3] c) {
                [inner] d = RoiAlign <output_height = 3, output_width = 3> (map, boxes, images)
                c = Conv(d, weight)
            }>
    }"""


def parsed(text, opset=19):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> model {text}')


def detector(opset=19):
    model = parsed(DETECTOR, opset)
    weight = np.random.default_rng(1).standard_normal((4, 4, 1, 1), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "weight"))
    return model


def feed(count=9, size=20, flag=True):
    boxes = np.sort(RNG.uniform(-3, size + 3, (count, 2, 2)), 1).reshape(count, 4).astype(np.float32)
    x = RNG.standard_normal((2, 4, size, size + 3), np.float32)
    return {"x": x, "boxes": boxes, "images": RNG.integers(2, size=count), "flag": np.array(flag)}


def assert_agrees(source, inputs, served, *options):
    ours, theirs = InferenceSession(source, *options), onnxruntime.InferenceSession(source, *options)
    assert ours.served_nodes == served
    for mine, other in zip(ours.run(None, inputs), theirs.run(None, inputs), strict=True):
        np.testing.assert_allclose(mine, other, 1e-4, 1e-4, strict=True)
    for method in ("get_inputs", "get_outputs"):
        described = [
            [(each.name, each.shape, each.type) for each in getattr(both, method)()] for both in (ours, theirs)
        ]
        assert described[0] == described[1]
    return ours


@pytest.mark.parametrize("opset", [13, 19])
@pytest.mark.parametrize("inputs", [feed(), feed(40, 33), feed(flag=False)])
def test_a_detector(inputs, opset):
    session = assert_agrees(detector(opset).SerializeToString(), inputs, ["first", "second"])
    call = pooling.explain(session.run, ["map"], inputs)
    assert (len(call.steps), call.copies, len(call.result)) == (2, [], 1)


def test_no_boxes():
    assert_agrees(detector().SerializeToString(), feed(0), ["first", "second"])


def test_external_weights_and_options(tmp_path):
    path, options = tmp_path / "model.onnx", onnxruntime.SessionOptions()
    onnx.save(detector(), path, save_as_external_data=True, size_threshold=0)
    options.intra_op_num_threads = 1
    weight = onnxruntime.OrtValue.ortvalue_from_numpy(np.ones((4, 4, 1, 1), np.float32))
    for source in (path, str(path)):
        assert_agrees(source, feed(), ["first", "second"], options)
    options.add_initializer("weight", weight)
    session = assert_agrees(path, feed(2000, 200), ["first", "second"], options, ["CPUExecutionProvider"])
    assert {step.threads for step in pooling.explain(session.run, None, feed(2000, 200)).steps} == {1}
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_a_weight_that_a_feed_overrides():
    model = detector()
    model.graph.input.append(onnx.helper.make_tensor_value_info("weight", onnx.TensorProto.FLOAT, [4, 4, 1, 1]))
    for extra in ({}, {"weight": np.ones((4, 4, 1, 1), np.float32)}):
        assert_agrees(model.SerializeToString(), feed() | extra, ["first", "second"])


NODES = {
    "MaxPool <kernel_shape = [13, 13], pads = [6, 6, 6, 6]> (x)": True,
    "AveragePool <kernel_shape = [9, 9], pads = [4, 4, 4, 4]> (x)": True,
    "AveragePool <kernel_shape = [9, 9], pads = [4, 4, 1, 0], count_include_pad = 1> (x)": True,
    "LpPool <kernel_shape = [3, 3], strides = [2, 2]> (x)": True,
    "MaxRoiPool <pooled_shape = [3, 2], spatial_scale = 0.5> (x, rois)": True,
    "MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (x)": False,
    "AveragePool <kernel_shape = [17, 17], strides = [2, 2], ceil_mode = 1> (x)": False,
    'RoiAlign <mode = "max"> (x, boxes, images)': False,
    'RoiAlign <coordinate_transformation_mode = "output_half_pixel"> (x, boxes, images)': True,
    "Relu(x)": False,
}


@pytest.mark.parametrize("odd", [None, np.nan, -np.inf])
@pytest.mark.parametrize("node", NODES)
def test_single_nodes(node, odd):
    text = "(float[N, C, H, W] x, float[K, 4] boxes, int64[K] images, float[K, 5] rois) => (float[A, B, D, E] y) "
    text += f"{{ y = {node} }}"
    inputs = feed()
    del inputs["flag"]
    inputs["rois"] = np.column_stack([inputs["images"], inputs["boxes"]]).astype(np.float32)
    if odd is not None and "Max" in node:
        inputs["x"][:, :, :15] = odd
    assert_agrees(parsed(text).SerializeToString(), inputs, ["y"] * NODES[node])


def test_a_small_static_node_is_left():
    text = "(float[1, 2, 9, 9] x) => (float[1, 2, 1, 1] y) { y = MaxPool <kernel_shape = [9, 9]> (x) }"
    assert_agrees(parsed(text).SerializeToString(), {"x": np.ones((1, 2, 9, 9), np.float32)}, [])


def test_mistakes(tmp_path):
    for source, message in [(b"no model", "INVALID_PROTOBUF"), (tmp_path / "none.onnx", "NO_SUCHFILE"), (3, "int")]:
        with pytest.raises(Exception, match=message):
            InferenceSession(source)
    session, inputs = InferenceSession(detector().SerializeToString()), feed()
    for names, wrong, message in [
        (None, {"x": inputs["x"]}, r"lacks the required inputs \['boxes', 'images', 'flag'\]"),
        (None, inputs | {"z": 1}, r"input_feed has \['z'\]"),
        (["crops"], inputs, r"output_names has \['crops'\]"),
        (None, inputs | {"boxes": np.ones((9, 4))}, "Unexpected input data type"),
        (None, inputs | {"images": np.full(9, -1)}, "batch_indices"),
        (None, inputs | {"images": np.full(9, 2)}, "batch_indices"),
    ]:
        with pytest.raises(Exception, match=message):
            session.run(names, wrong)
    assert len(session.run(None, inputs)) == 2


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs Linux")
def test_our_threads_end_with_each_call(no_back_off):
    session, inputs = InferenceSession(detector().SerializeToString()), feed(3000, 100)
    pooling.set_num_threads(7)
    before = len(os.listdir("/proc/self/task"))
    assert max(step.threads for step in pooling.explain(session.run, None, inputs).steps) == 7
    deadline = time.monotonic() + 20
    while len(os.listdir("/proc/self/task")) > before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert len(os.listdir("/proc/self/task")) <= before
