"""A session of ONNX Runtime that hands its slow pooling nodes to our kernels."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, NodeProto, helper

from pooling._core.extras import require
from pooling._runtime import DISMISSES_THREADS, LIMIT
from pooling.onnx._choice import CANDIDATES, is_worth_serving
from pooling.onnx._cutting import Stage, cut, live_nodes, typed_values
from pooling.onnx._operators import OPS

_STOPS_SPINNING = "session.force_spinning_stop"
_LARGEST_MODEL = onnx.checker.MAXIMUM_PROTOBUF // 2  # Stages are passed as messages, which end at 2 GB.

type Open = Callable[[Any], Any]


class NodeArg(NamedTuple):
    """An input or output of a model, as ONNX Runtime describes it."""

    name: str
    shape: list[int | str | None]
    type: str


class _Served:
    """One node on our kernels. Data for which ONNX Runtime has another answer, or an error, still goes to it."""

    def __init__(self, node: NodeProto, model: ModelProto, open_session: Open) -> None:
        opsets = {each.domain.replace("ai.onnx", ""): each.version for each in model.opset_import}
        self.node = NodeProto.FromString(node.SerializeToString())  # A copy does not keep the model's weights alive.
        kind: Any = next(each for each in OPS if each.__name__ == node.op_type)
        self.operator = kind(self.node, {"opsets": opsets, "log": lambda *_: None, "new_ops": None})
        self.inputs, self.output, self.open_session = list(node.input), node.output[0], open_session
        self.versions = {"opset_imports": [helper.make_opsetid("", opsets[""])], "ir_version": model.ir_version}
        self.theirs: Any = None

    def run(self, arrays: list[Any]) -> Any:
        """Return the node's result."""
        kind = self.node.op_type
        # An image of -1 is padding to us, and an error there.
        if "Roi" not in kind or (arrays[2] if kind == "RoiAlign" else arrays[1][..., :1]).min(initial=0) >= 0:
            with suppress(ValueError, TypeError):
                (result,) = self.operator.run(*arrays)
                # Its maxima skip NaN and stop at the lowest float, and its powers overflow sooner.
                if kind in ("RoiAlign", "AveragePool") or np.isfinite(result).all():
                    return result
        feed = dict(zip(self.inputs, arrays, strict=True))
        if self.theirs is None:
            types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feed.items()}
            inputs = [helper.make_tensor_value_info(name, each, None) for name, each in types.items()]
            graph = helper.make_graph([self.node], "node", inputs, [helper.make_empty_tensor_value_info(self.output)])
            self.theirs = self.open_session(helper.make_model(graph, **self.versions).SerializeToString())
        return self.theirs.run(None, feed)[0]


class _Step(NamedTuple):
    session: Any
    inputs: list[str]
    outputs: list[str]
    served: list[_Served]
    spent: set[str]  # No later step reads these values.


def _read(source: Any) -> ModelProto | None:
    """Return a model that has pooling nodes, with its shapes and its weights. Any other is left to ONNX Runtime."""
    try:
        is_file = not isinstance(source, bytes)
        model = onnx.load(source, "protobuf", False) if is_file else onnx.load_from_string(source)
    except DecodeError:
        return None  # This is ONNX Runtime's own format.
    graph = model.graph
    if graph.sparse_initializer or graph.quantization_annotation:
        return None
    if not any(node.op_type in CANDIDATES for node in graph.node):
        return None
    stored = [each for each in graph.initializer if onnx.external_data_helper.uses_external_data(each)]
    size = sum(np.prod(each.dims) * helper.tensor_dtype_to_np_dtype(each.data_type).itemsize for each in stored)
    if size + model.ByteSize() > _LARGEST_MODEL:
        return None
    if is_file:
        onnx.load_external_data_for_model(model, os.path.dirname(source))
    return onnx.shape_inference.infer_shapes(model)


def _stages(source: Any) -> list[Stage] | None:
    model = _read(source)
    if model is None or not (nodes := live_nodes(model.graph)):
        return None
    infos = typed_values(model.graph)
    served = [node for node in nodes if is_worth_serving(node, infos)]
    return cut(model, nodes, served) if served else None


def _steps(stages: list[Stage], kept: set[str], open_session: Open) -> list[_Step]:
    steps, later = [], set(kept)
    for model, nodes in reversed(stages):
        inputs, outputs = ([each.name for each in values] for values in (model.graph.input, model.graph.output))
        served = [_Served(node, model, open_session) for node in nodes]
        read = {*inputs, *[name for node in nodes for name in node.input]}
        session = open_session(model.SerializeToString()) if outputs else None
        steps.append(_Step(session, inputs, outputs, served, read - later))
        later |= read
    return steps[::-1]


class InferenceSession:
    """Stand in for ``onnxruntime.InferenceSession``, and run on our kernels the pooling nodes for which that is faster.

    The graph is cut at those nodes, and ONNX Runtime runs the parts between them. A model with no such node is one
    plain session. So is one that uses another provider than the CPU's, profiling or ``optimized_model_filepath``.

    Parameters
    ----------
    path_or_bytes : str, os.PathLike or bytes
        The model.
    sess_options : onnxruntime.SessionOptions, optional
        These hold for every part, and our kernels use at most ``intra_op_num_threads`` threads. If the graph is cut,
        they gain the entry ``session.force_spinning_stop``, so that a finished part's threads leave the cores free.
    providers, provider_options, **options
        As ONNX Runtime takes them.

    Attributes
    ----------
    served_nodes : list of str
        The names of the nodes that run on our kernels; for a node without a name, that of its output.

    Examples
    --------
    >>> model = onnx.parser.parse_model('''
    ...     <ir_version: 10, opset_import: ["": 19]>
    ...     head (float[1, C, H, W] x, float[K, 4] boxes, int64[K] images) => (float[K, C, 1, 1] y) {
    ...         [align] y = RoiAlign(x, boxes, images)
    ...     }''')
    >>> session = pooling.onnx.InferenceSession(model.SerializeToString())
    >>> session.served_nodes
    ['align']
    >>> feed = {"x": np.ones((1, 1, 4, 4), np.float32), "boxes": np.float32([[0, 0, 4, 4]]), "images": np.int64([0])}
    >>> session.run(None, feed)
    [array([[[[1.]]]], dtype=float32)]
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        **options: Any,
    ) -> None:
        require("onnxruntime", "onnxruntime")
        runtime = import_module("onnxruntime")
        settings = runtime.SessionOptions() if sess_options is None else sess_options
        self._open = partial(
            runtime.InferenceSession,
            sess_options=settings,
            providers=providers,
            provider_options=provider_options,
            **options,
        )
        # The whole model is opened first, so that it is ONNX Runtime which judges it and describes it.
        whole, self._source = self._open(path_or_bytes), path_or_bytes
        self._steps: list[_Step] = []
        self._inputs, self._outputs = whole.get_inputs(), whole.get_outputs()
        is_plain = settings.enable_profiling or settings.optimized_model_filepath
        is_plain = is_plain or set(whole.get_providers()) - {"CPUExecutionProvider", "AzureExecutionProvider"}
        if not is_plain and (stages := _stages(path_or_bytes)):
            try:
                settings.get_session_config_entry(_STOPS_SPINNING)
            except RuntimeError:
                settings.add_session_config_entry(_STOPS_SPINNING, "1")
            errors = runtime.capi.onnxruntime_pybind11_state
            # Weights that the options supply must all occur in each model that is opened with them.
            with suppress(errors.Fail, errors.InvalidArgument):
                self._steps = _steps(stages, {each.name for each in self._outputs}, self._open)
        self.served_nodes = [each.node.name or each.output for step in self._steps for each in step.served]
        self._threads = settings.intra_op_num_threads
        if self._steps:
            # Its own descriptions would keep the whole session, and so a second copy of the weights, alive.
            self._inputs, self._outputs = (
                [NodeArg(each.name, each.shape, each.type) for each in both] for both in (self._inputs, self._outputs)
            )
            self._optional = {each.name for each in whole.get_overridable_initializers()}
        else:
            self._whole = whole

    @cached_property
    def _whole(self) -> Any:
        return self._open(self._source)

    def __getattr__(self, name: str) -> Any:
        """Leave ONNX Runtime's other methods, such as those of I/O binding, to a plain session of the whole model."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._whole, name)

    def get_inputs(self) -> list[NodeArg]:
        """Return the `name`, `shape` and `type` of each input."""
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        """Return the `name`, `shape` and `type` of each output."""
        return list(self._outputs)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None) -> Any:
        """Return a list of the named outputs, or of all if `output_names` is None, for a dictionary of inputs."""
        if not self._steps:
            return self._whole.run(output_names, input_feed, run_options)
        known, required = [each.name for each in self._outputs], [each.name for each in self._inputs]
        if missing := [name for name in required if name not in input_feed]:
            raise ValueError(f"input_feed lacks the required inputs {missing}; it has {[*input_feed]}")
        if unknown := input_feed.keys() - {*required, *self._optional}:
            raise ValueError(f"input_feed has {sorted(unknown)}, but the model's inputs are {required}")
        if unknown := set(output_names or ()) - set(known):
            raise ValueError(f"output_names has {sorted(unknown)}, but the model's outputs are {known}")
        values = dict(input_feed)
        with LIMIT.set(min(LIMIT.get(), self._threads or LIMIT.get())), DISMISSES_THREADS.set(True):
            for session, inputs, outputs, served, spent in self._steps:
                if session:
                    feed = {name: values[name] for name in inputs if name in values}
                    values |= zip(outputs, session.run(outputs, feed, run_options), strict=True)
                for node in served:
                    values[node.output] = node.run([_as_array(values[name]) for name in node.inputs])
                for name in spent:
                    values.pop(name, None)
        return [values[name] for name in output_names or known]


def _as_array(value: Any) -> Any:
    """Take the other forms of a feed: an OrtValue, and nested lists."""
    return value.numpy() if hasattr(value, "numpy") else np.asarray(value)
