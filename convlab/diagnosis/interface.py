"""`diagnose`, as users call it."""

from os import PathLike
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from convlab.core.modules import is_module
from convlab.core.settings import PaddingLike, PairLike
from convlab.diagnosis.call import Call
from convlab.diagnosis.files import File
from convlab.diagnosis.porting.compare import diagnose_model, is_onnx
from convlab.diagnosis.result import Diagnosis
from convlab.diagnosis.verdict import first_verdict, with_layer
from convlab.quantized import Quantized

Operand: TypeAlias = ArrayLike | Quantized | PathLike[str] | File


def diagnose(
    x: Operand,
    w: Operand,
    got: Operand,
    bias: Operand | None = None,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    filter_layout: str | None = None,
    flip: bool = False,
    of: str = "forward",
    dy: Operand | None = None,
    output_padding: PairLike = 0,
    padding_mode: str = "zeros",
) -> Diagnosis:
    """Say why `got` is not `conv2d(x, w, ...)`.

    Pass the arguments of the convolution that you meant. `got` is what your code gave: it may have
    the wrong shape, or be a flat buffer. x and w may also be signals or volumes. Each array may be
    a file's path, or quantized. `w` may be a PyTorch layer, or an ONNX model of one convolution,
    and then brings its own settings.

    of   what `got` is meant to be: "forward", "transposed", "backward_data" or "backward_filter"
    dy   for the two gradients. Pass the x, w and settings of the forward call

    The result is true only if it is correct. Its `.verdict` is one of

    "correct"      equal, to the precision of the inputs
    "explained"    `.explanations` holds the mistakes that give your numbers, simplest first
    "rounding"     off by no more than the arithmetic named in `.precision` explains
    "unexplained"  no known mistake fits; the text says where the values are wrong
    """
    settings = stride, padding, dilation, groups, layout, filter_layout, flip
    call = Call(of, *settings, output_padding, padding_mode)
    values: dict[str, Any] = {"x": x, "w": w, "got": got}
    values |= {name: each for name, each in (("bias", bias), ("dy", dy)) if each is not None}
    if is_onnx(w):
        if repr(call) != repr(Call()) or len(values) > 3:
            raise TypeError(
                "An ONNX model brings its own bias and settings. Pass only x, it and got."
            )
        return diagnose_model(w, x, got)
    if is_module(w):
        values, call, epilogue = with_layer(values, call)
        return first_verdict(values, call, True, epilogue)
    return first_verdict(values, call)
