"""What a graph may contain: arithmetic on its own tensors, with no loop, chance or file."""

from collections.abc import Iterable, Iterator

from google.protobuf.message import DecodeError

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.onnx import outline_pb2 as onnx

# Wider than today's models need, because gateways are upgraded later than servers.
_OPERATORS = b"""
    Abs Add And ArgMax ArgMin Atan AveragePool BatchNormalization Cast CastLike Ceil Celu Clip
    Concat Constant ConstantOfShape Conv ConvTranspose Cos CumSum Div Einsum Elu Equal Erf Exp
    Expand EyeLike Flatten Floor GRU Gather GatherElements GatherND Gelu Gemm GlobalAveragePool
    GlobalMaxPool Greater GreaterOrEqual HardSigmoid HardSwish Hardmax Identity IsInf IsNaN LSTM
    LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax MatMul Max MaxPool Mean Min Mish
    Mod Mul Neg NonZero Not OneHot Or PRelu Pad Pow Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape
    Round ScatterElements ScatterND Selu Shape Sigmoid Sign Sin Size Slice Softmax Softplus Softsign
    Split Sqrt Squeeze Sub Sum Tanh Tile TopK Transpose Trilu Unsqueeze Where Xor
"""
_ALLOWED = frozenset(_OPERATORS.split())
_STANDARD_DOMAINS = (b"", b"ai.onnx")
_LONGEST_NAME = 60


def checked_outline(content: bytes) -> onnx.Model:
    try:
        outline = onnx.Model.FromString(content)
    except DecodeError as error:
        raise WheeltapError(
            "the model's graph is not ONNX: copy the model again, or train a new one"
        ) from error
    if objection := next(_objections(outline), None):
        raise WheeltapError(
            f"the model's graph holds {objection}, which is not allowed: "
            "use a model from `wheeltap train`, or upgrade wheeltap here"
        )
    return outline


def _objections(model: onnx.Model) -> Iterator[str]:
    if model.functions or model.training_info:
        yield "functions of its own"
    yield from _objections_to_data(model.graph.initializer, model.graph.sparse_initializer)
    for node in model.graph.node:
        if node.domain not in _STANDARD_DOMAINS:
            yield f"an operator of the domain {_name(node.domain)}"
        if node.op_type not in _ALLOWED:
            yield f"the operator {_name(node.op_type)}"
        for each in node.attribute:
            if each.graph or each.graphs:
                yield "a subgraph"
            yield from _objections_to_data(
                [*each.tensor, *each.tensors], [*each.sparse_tensor, *each.sparse_tensors]
            )


def _objections_to_data(dense: Iterable[onnx.Tensor], sparse: Iterable[bytes]) -> Iterator[str]:
    # onnxruntime would read such data from a file, and could hand it out as a result.
    if any(tensor.external_data or any(tensor.data_location) for tensor in dense):
        yield "external data"
    for _ in sparse:
        yield "a sparse tensor"


def _name(raw: bytes) -> str:
    return raw[:_LONGEST_NAME].decode(errors="replace")
