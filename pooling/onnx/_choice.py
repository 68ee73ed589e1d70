"""Which nodes of a model are worth a cut: those that ONNX Runtime does slowly, and for which we give its result."""

from collections.abc import Mapping
from math import inf, prod

from onnx import NodeProto, TensorProto, ValueInfoProto, helper

# Two sessions in place of one, with our call between them, cost about as much as this many of ONNX Runtime's taps.
_TAPS_OF_A_CUT = 2_000_000
# A cut also makes it convert a map out of its blocked layout and back, which costs this many taps for each cell.
_TAPS_OF_A_CELL = 40
_TAPS_OF_A_BIN = 200  # This is what one result of a region operator costs it.
_TAPS_OF_A_POWER = 100
CANDIDATES = ("RoiAlign", "MaxRoiPool", "MaxPool", "AveragePool", "LpPool")


def _size(info: ValueInfoProto | None) -> float:
    """Return the elements of a tensor. One of unknown size is taken to be large."""
    if info is None or not info.type.tensor_type.HasField("shape"):
        return inf
    return prod([dim.dim_value or inf for dim in info.type.tensor_type.shape.dim])


def is_worth_serving(node: NodeProto, infos: Mapping[str, ValueInfoProto]) -> bool:
    """Tell whether to run a node on our kernels. `infos` has the types and shapes that ONNX could infer."""
    if node.op_type not in CANDIDATES or node.domain not in ("", "ai.onnx") or len(node.output) > 1:
        return False
    x = infos.get(node.input[0])
    if x is None or x.type.tensor_type.elem_type not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        return False
    given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if "Roi" in node.op_type:
        # Its maximum of samples is not the one that ONNX defines.
        is_same = given.get("mode", b"avg") == b"avg" and given.get("sampling_ratio", 0) <= 256
        return is_same and _size(infos.get(node.output[0])) * _TAPS_OF_A_BIN > _TAPS_OF_A_CUT
    # It counts and places the windows at the edges in its own way under these options.
    if given.get("ceil_mode") or given.get("auto_pad", b"NOTSET") != b"NOTSET" or max(given.get("dilations", [1])) > 1:
        return False
    taps = prod(given["kernel_shape"]) / prod(given.get("strides", [1]))
    gain = taps * (_TAPS_OF_A_POWER if node.op_type == "LpPool" else 1) - _TAPS_OF_A_CELL
    return bool(len(given["kernel_shape"]) <= 3 and gain > 0 and gain * _size(x) > _TAPS_OF_A_CUT)
