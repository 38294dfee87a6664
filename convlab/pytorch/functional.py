"""convlab's convolutions with the arguments of PyTorch's."""

from typing import Any

import torch
from torch.overrides import handle_torch_function, has_torch_function_variadic

from convlab.core.errors import ShapeError
from convlab.core.layouts import Shape
from convlab.ops import AlgorithmLike
from convlab.pytorch.operators import Settings, solve
from convlab.tracing import Tensor


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    *,
    algorithm: AlgorithmLike = "auto",
) -> Tensor:
    """`torch.nn.functional.conv2d`, with it and its gradients computed by `algorithm`."""
    return convolve(input, weight, bias, stride, padding, None, groups, dilation, algorithm, False)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
    *,
    algorithm: AlgorithmLike = "auto",
) -> Tensor:
    """`torch.nn.functional.conv_transpose2d`, in the same way."""
    settings = stride, padding, output_padding, groups, dilation
    return convolve(input, weight, bias, *settings, algorithm, False)


def convolve(
    x: Tensor,
    w: Tensor,
    bias: Tensor,
    stride: Any,
    padding: Any,
    output_padding: Any,
    groups: int,
    dilation: Any,
    algorithm: AlgorithmLike,
    or_auto: bool,
) -> Tensor:
    """Either convolution: it is transposed if `output_padding` is not None."""
    if has_torch_function_variadic(x, w, bias):  # so that `layouts` sees one call, as of F.conv2d
        rest = stride, padding, output_padding, groups, dilation, algorithm, or_auto
        return handle_torch_function(convolve, (x, w, bias), x, w, bias, *rest)
    if not (isinstance(x, torch.Tensor) and isinstance(w, torch.Tensor)) or not (
        bias is None or isinstance(bias, torch.Tensor)
    ):
        raise TypeError("This takes tensors. For other arrays, there is convlab.conv2d.")
    if x.ndim not in (3, 4) or w.ndim != 4:
        raise ShapeError(
            "The input must be (N, C, H, W) or (C, H, W), and the weight must have 4 axes, not "
            f"{tuple(x.shape)} and {tuple(w.shape)}."
        )
    if x.ndim == 3:
        rest = stride, padding, output_padding, groups, dilation, algorithm, or_auto
        return convolve(x[None], w, bias, *rest)[0]
    x, w, bias = _in_one_type(x, w, bias)
    transposed, stride, dilation = output_padding is not None, _pair(stride), _pair(dilation)
    sides = _sides(padding, w, stride, dilation, transposed)
    extra = _pair(output_padding) if transposed else (0, 0)
    last = _is_channels_last(x) or _is_channels_last(w)  # as PyTorch decides it
    trains = torch.is_grad_enabled()
    needs_grad = trains and x.requires_grad, trains and w.requires_grad
    settings = Settings(  # their values are checked when the call is first planned
        transposed, stride, sides, extra, dilation, groups, last, needs_grad, or_auto, algorithm
    )
    return solve("y", x, w, None, bias, settings)


def _sides(padding: Any, w: Tensor, stride: Any, dilation: Any, transposed: bool) -> Shape:
    """The padding at the top, the bottom, the left and the right."""
    if not isinstance(padding, str):
        rows, columns = _pair(padding)
        return rows, rows, columns, columns
    if padding == "valid" and not transposed:
        return 0, 0, 0, 0
    if padding == "same" and stride == (1, 1) and not transposed:
        rows, columns = dilation[0] * (w.shape[2] - 1), dilation[1] * (w.shape[3] - 1)
        return rows // 2, rows - rows // 2, columns // 2, columns - columns // 2
    raise ShapeError(
        f"padding must be numbers, not {padding!r}. A convolution that is not transposed also "
        "takes 'valid', and at stride 1 'same'."
    )


def _is_channels_last(tensor: Tensor) -> bool:
    _, channel, row, _ = tensor.stride()
    if 0 < channel < row:  # noqa: SIM103, torch.compile settles a symbol only in an `if`
        return True
    return False


def _pair(value: Any) -> tuple[int, ...]:
    """PyTorch lets 2 and (2,) stand for (2, 2)."""
    if not isinstance(value, (tuple, list)):
        return value, value
    if len(value) not in (1, 2):
        raise ShapeError(f"A setting must be one number or two, not {value!r}.")
    return value[0], value[-1]


def _in_one_type(x: Tensor, w: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Apply autocast. float32 parameters are left for `solve` to round."""
    device = "cuda" if x.is_cuda else x.device.type
    if device != "meta" and torch.is_autocast_enabled(device):
        dtype = torch.get_autocast_dtype(device)
        if x.dtype != dtype:
            x = _autocast(x, dtype)
        is_float32 = w.dtype == torch.float32 and (bias is None or bias.dtype == torch.float32)
        if is_float32 and x.dtype == dtype:
            return x, w, bias
        w, bias = _autocast(w, dtype), _autocast(bias, dtype)
    if w.dtype != x.dtype or (bias is not None and bias.dtype != x.dtype):
        found = sorted({str(each.dtype) for each in (x, w, bias) if each is not None})
        raise TypeError(f"The tensors must be of one type, not {' and '.join(found)}.")
    return x, w, bias


def _autocast(tensor: Tensor, dtype: Any) -> Tensor:
    if tensor is None or tensor.dtype in (dtype, torch.float64) or not tensor.is_floating_point():
        return tensor
    return tensor.to(dtype)
