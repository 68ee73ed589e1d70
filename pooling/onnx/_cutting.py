"""Cutting a graph at the nodes that we serve, into stages that ONNX Runtime runs.

A node belongs to the earliest stage that has its inputs. Nodes that only depend on weights belong to none: each stage
takes a copy of those that it needs, so that they are still folded into constants.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper
from onnx.utils import Extractor

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


class Stage(NamedTuple):
    """A part of the model, and the served nodes that run after it."""

    model: ModelProto
    served: list[NodeProto]


def _outer_names(graph: GraphProto) -> Iterator[str]:
    """Yield the values that the body of a loop or a branch takes from around it."""
    own = {each.name for each in (*graph.input, *graph.initializer)}.union(*[node.output for node in graph.node])
    used = [name for node in graph.node for name in (*node.input, *_captured(node))]
    return (name for name in (*used, *[each.name for each in graph.output]) if name and name not in own)


def _captured(node: NodeProto) -> list[str]:
    bodies = [body for each in node.attribute for body in ([each.g] if each.HasField("g") else each.graphs)]
    return [*dict.fromkeys(name for body in bodies for name in _outer_names(body))]


def _is_repeatable(node: NodeProto) -> bool:
    has_body = any(each.HasField("g") for each in node.attribute)
    return not (node.op_type.startswith(_RANDOM) or node.domain or has_body)


def typed_values(graph: GraphProto) -> dict[str, ValueInfoProto]:
    """Return each value whose type is known."""
    weights = [helper.make_tensor_value_info(each.name, each.data_type, each.dims) for each in graph.initializer]
    infos = (*weights, *graph.value_info, *graph.output, *graph.input)
    return {each.name: each for each in infos if each.type.WhichOneof("value")}


def live_nodes(graph: GraphProto) -> list[NodeProto] | None:
    """Return the nodes that the outputs depend on, or None if a node comes before one that it needs."""
    needed, nodes = {each.name for each in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed = needed.difference(node.output).union(filter(None, node.input), _captured(node))
            nodes.append(node)
    return nodes[::-1] if needed <= {each.name for each in (*graph.input, *graph.initializer)} else None


def cut(model: ModelProto, nodes: Sequence[NodeProto], served: Sequence[NodeProto]) -> list[Stage] | None:
    """Return the stages, or None if the type of a value between two is unknown. The model is used up."""
    graph, ours = model.graph, {node.output[0] for node in served}
    weights, infos = {each.name for each in graph.initializer}, typed_values(graph)
    required = [each.name for each in graph.input if each.name not in weights]
    # This is the first stage that can read each value. Constants have no entry.
    ready = dict.fromkeys([each.name for each in graph.input], 0)
    own_inputs = {tuple(node.output): len(node.input) for node in nodes}
    placed: list[tuple[NodeProto, int]] = []
    for node in nodes:
        # The extractor follows only a node's own inputs.
        node.input.extend(_captured(node))
        known = [ready[name] for name in node.input if name in ready]
        if known or node.output[0] in ours or not _is_repeatable(node):
            placed.append((node, max(known, default=0)))
            ready |= dict.fromkeys(filter(None, node.output), placed[-1][1] + (node.output[0] in ours))
    count = max(number + (node.output[0] in ours) for node, number in placed) + 1
    maker = {name: number for node, number in placed if node.output[0] not in ours for name in node.output}
    inputs: list[dict[str, None]] = [dict.fromkeys(required * (number == 0)) for number in range(count)]
    outputs: list[dict[str, None]] = [{} for _ in range(count)]

    def hand_over(name: str) -> None:
        """See to it that a value is at hand between the stages."""
        if name not in ours and name not in required:
            outputs[maker.get(name, 0)][name] = None
            if name in weights and name in ready:
                inputs[0][name] = None

    for node, number in placed:
        for name in filter(None, node.input):
            if node.output[0] in ours:
                hand_over(name)
            elif name in ready and maker.get(name) != number:
                inputs[number][name] = None
                if name in maker:
                    hand_over(name)
    for output in graph.output:
        hand_over(output.name)
    if not all(name in infos for names in (*inputs, *outputs) for name in names):
        return None
    extractor, stages = Extractor(model), []
    extractor.value_infos.update(infos)
    for number in range(count):
        part = extractor.extract_model([*inputs[number]], [*outputs[number]])
        _complete(part.graph, own_inputs, [each for each in graph.initializer if each.name in outputs[number]])
        stages.append(Stage(part, [node for node, at in placed if at == number and node.output[0] in ours]))
    return stages


def _complete(graph: GraphProto, own_inputs: dict[tuple[str, ...], int], passed_on: list[TensorProto]) -> None:
    """Make an extracted graph one that ONNX Runtime takes."""
    for node in graph.node:
        del node.input[own_inputs[tuple(node.output)] :]
    held = {each.name for each in graph.initializer}
    graph.initializer.extend([each for each in passed_on if each.name not in held])
    if graph.input and not graph.output:
        # The first stage checks the feeds, even if it has nothing to compute.
        name, zero = "pooling: nothing", helper.make_tensor("", TensorProto.INT64, [], [0])
        graph.node.append(helper.make_node("Constant", [], [name], value=zero))
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.INT64, []))
