"""ONNX's own node tests, on our operators."""

from importlib import import_module

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

from onnx import helper  # noqa: E402
from onnx.backend.test.case import node as node_cases  # noqa: E402
from onnx.reference import ReferenceEvaluator  # noqa: E402

import pooling  # noqa: E402
from pooling.onnx import OPS  # noqa: E402

NAMES = {operator.__name__ for operator in OPS}


@pytest.fixture(scope="module")
def official_cases():
    # Importing a module registers its cases; collect_testcases would build those of every operator.
    for name in ("maxpool", "averagepool", "lppool", "globalmaxpool", "globalaveragepool", "maxunpool", "roialign"):
        import_module(f"{node_cases.__name__}.{name}")
    return [case for case in node_cases._NodeTestCases if {node.op_type for node in case.model.graph.node} <= NAMES]


def test_every_official_case(official_cases):
    assert len(official_cases) > 50
    for case in official_cases:
        evaluator = ReferenceEvaluator(case.model, new_ops=OPS)
        assert type(evaluator.rt_nodes_[0]) in OPS
        for inputs, outputs in case.data_sets:
            for actual, expected in zip(
                evaluator.run(None, dict(zip(evaluator.input_names, inputs, strict=True))), outputs, strict=True
            ):
                assert actual.dtype == expected.dtype
                np.testing.assert_allclose(actual, expected, case.rtol, max(case.atol, 1e-6), err_msg=case.name)


def run(operator, inputs, opset=22, outputs=1, **attributes):
    names = [f"x{number}" for number in range(len(inputs))]
    node = helper.make_node(operator, names, [f"y{number}" for number in range(outputs)], **attributes)
    info = helper.make_empty_tensor_value_info
    graph = helper.make_graph([node], "test", list(map(info, names)), list(map(info, node.output)))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    return ReferenceEvaluator(model, new_ops=OPS).run(None, dict(zip(names, inputs, strict=True)))


X = np.random.default_rng(0).standard_normal((2, 3, 6, 8), np.float32)


@pytest.mark.parametrize(("opset", "aligned"), [(10, False), (16, True)])
def test_roi_align_follows_its_opset(opset, aligned):
    (y,) = run("RoiAlign", [X, np.float32([[1, 1, 5, 4]]), np.array([1])], opset, output_height=2)
    np.testing.assert_array_equal(y, pooling.roi_align(X, [[1, 1, 1, 5, 4]], (2, 1), aligned=aligned))


def test_operators_without_official_cases():
    np.testing.assert_allclose(
        run("GlobalLpPool", [X], p=3)[0], (np.abs(X) ** 3).sum((2, 3), keepdims=True) ** (1 / 3), 1e-5
    )
    np.testing.assert_allclose(run("GlobalLpPool", [X])[0], np.linalg.norm(X, axis=(2, 3), keepdims=True), 1e-5)
    (y,) = run("MaxRoiPool", [X, np.float32([[1, 0, 0, 7, 5]])], pooled_shape=[1, 1])
    np.testing.assert_array_equal(y, X[1:].max((2, 3), keepdims=True))


@pytest.mark.parametrize("storage_order", [0, 1])
def test_indices_count_through_the_whole_tensor(storage_order):
    y, indices = run("MaxPool", [X], outputs=2, kernel_shape=[2, 2], strides=[2, 2], storage_order=storage_order)
    np.testing.assert_array_equal((X.swapaxes(2, 3) if storage_order else X).ravel()[indices], y)


def test_the_overhang_of_an_undilated_average_does_not_count():
    node = onnx.helper.make_node(
        "AveragePool", ["x"], ["y"], kernel_shape=[3], strides=[3], ceil_mode=1, count_include_pad=1
    )
    (y,) = ReferenceEvaluator(node, new_ops=pooling.onnx.OPS).run(None, {"x": np.full((1, 1, 4), 6, np.float32)})
    assert y.tolist() == [[[6, 6]]]
