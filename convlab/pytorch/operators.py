"""The convolution and its two gradients as PyTorch operators, `torch.ops.convlab.*`.

The sum of x * w * y over all of a convolution's terms treats the three alike. Given any two, its
gradient for the third is the convolution, the backward pass to the data, or that to the filter. So
one function, `solve`, serves all three, and it is also its own gradient, to any order. It takes x,
w and y, and reads nothing but the shape, the type and the format of the one that is `wanted`.
"""

import ast
from collections.abc import Callable
from functools import cache, partial
from itertools import compress
from typing import Any, Literal, NamedTuple, TypeAlias

import torch

from convlab.core.errors import ShapeError
from convlab.core.layouts import Array
from convlab.core.parsing import check_bias, conv_spec, transposed_spec
from convlab.core.spec import Operation, output_size, span
from convlab.cuda import calls
from convlab.fallback import or_auto
from convlab.ops import convert_and_run
from convlab.pytorch.upcoming import upcoming_calls
from convlab.tracing import Tensor

Role: TypeAlias = Literal["x", "w", "y"]  # a layer's input, its weight and its output


class Settings(NamedTuple):
    """An operator's arguments after its tensors."""

    transposed: bool
    stride: tuple[int, ...]
    padding: tuple[int, ...]  # top, bottom, left, right
    output_padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int
    channels_last: bool  # the format that x and y are taken and given in
    needs_grad: tuple[bool, ...]  # for x and w, so that their kernels can be compiled early
    or_auto: bool  # whether a call that the algorithm refuses runs on "auto"
    algorithm: Any  # an operator takes only a name


TENSORS = "Tensor x, Tensor w, Tensor? y, Tensor? bias"
SETTINGS = (
    "bool transposed, int[] stride, int[] padding, int[] output_padding, int[] dilation, "
    "int groups, bool channels_last, bool[] needs_grad, bool or_auto, str algorithm"
)
NAMES: dict[Role, str] = {"y": "convolution", "x": "input_gradient", "w": "weight_gradient"}
OPERATIONS: dict[tuple[Role, bool], Operation] = {  # by what is wanted, and whether transposed
    ("y", False): "forward",
    ("x", False): "backward_data",
    ("w", False): "backward_filter",
    ("y", True): "backward_data",
    ("x", True): "forward",
    ("w", True): "backward_filter",
}
FORMATS = {False: torch.contiguous_format, True: torch.channels_last}


def solve(
    wanted: Role, x: Tensor, w: Tensor, y: Tensor, bias: Tensor, settings: Settings
) -> Tensor:
    """One of x, w and y from the other two, with autograd.

    Under autocast, w and the bias come as float32. They are rounded, but their gradients are not.
    """
    if _is_traced(x) and isinstance(settings.algorithm, str):
        return getattr(torch.ops.convlab, NAMES[wanted])(x, w, y, bias, *settings)
    if torch.compiler.is_compiling():  # an operator cannot hold a Python function
        return torch.compiler.disable(solve)(wanted, x, w, y, bias, settings)
    return _apply(_compute, wanted, x, w, y, bias, settings)


def _is_traced(x: Tensor) -> bool:
    """Whether a compiler, a transform or a fake tensor must see the call as an operator.

    Other calls go round PyTorch's dispatcher, which takes longer than many a layer does.
    """
    return bool(
        torch.compiler.is_compiling()
        or type(x) is not torch.Tensor
        or x.is_meta
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
    )


class _Solve(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, compute: Callable[..., Tensor], *arguments: Any) -> Tensor:
        wanted, x, w, y, bias, settings = arguments
        rounded = w if wanted == "w" or w.dtype is x.dtype else w.to(dtype=x.dtype)
        ctx.wanted, ctx.settings = wanted, settings
        ctx.save_for_backward(x, w, y, rounded)
        return compute(wanted, x, rounded, y, bias, settings)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        """The result's gradient takes the result's place among the three."""
        x, w, y, rounded = ctx.saved_tensors
        wanted, settings = ctx.wanted, ctx.settings
        _, _, needs_x, needs_w, needs_y, needs_bias, _ = ctx.needs_input_grad
        if wanted == "y":  # said here, a compiler writes it in this format, and saves the copy
            y = gradient.contiguous(memory_format=FORMATS[settings.channels_last])
        elif wanted == "x":
            x = gradient
        else:
            w = rounded = gradient
        run: Callable[..., Tensor] = solve if _is_traced(gradient) else _compute
        if torch.is_grad_enabled():  # for gradients of gradients
            run, rounded = solve, w
        gradients = (
            run("x", x, rounded, y, None, settings) if needs_x and wanted != "x" else None,
            run("w", x, w, y, None, settings) if needs_w and wanted != "w" else None,
            run("y", x, rounded, None, None, settings) if needs_y and wanted != "y" else None,
            y.sum((0, 2, 3), dtype=w.dtype) if needs_bias and wanted == "y" else None,
        )
        return None, None, *gradients, None


# Function.apply without its Python half, which serves only torch.func's transforms.
_apply = super(torch.autograd.Function, _Solve).apply


def _compute(
    wanted: Role, x: Tensor, w: Tensor, y: Tensor, bias: Tensor, settings: Settings
) -> Tensor:
    """`solve` on real tensors, without autograd."""
    if settings.or_auto and settings.algorithm != "auto":

        def attempt(algorithm: Any) -> Tensor:
            strictly = settings._replace(or_auto=False, algorithm=algorithm)
            return _compute(wanted, x, w, y, bias, strictly)

        return or_auto(attempt, settings.algorithm)

    memory, dtype = FORMATS[settings.channels_last], x.dtype
    first = (y if wanted == "x" else x).contiguous(memory_format=memory)
    if wanted == "w":
        second, unread = y.contiguous(memory_format=memory), (w.shape, w.stride(), w.dtype)
        if settings.transposed:
            first, second = second, first
    else:
        second, unread = w if w.dtype is dtype else w.to(dtype), x.shape
    if bias is not None and bias.dtype is not dtype:
        bias = bias.to(dtype=dtype)
    request = partial(_request, wanted, x, w, y, bias, settings)
    if (result := calls.run(first, second, bias, (wanted, settings, unread), request)) is not None:
        return result
    values = torch.as_tensor(_by_conversion(request(), first, second, bias))
    return _empty(wanted, x, w, settings).copy_(values)


def _request(
    wanted: Role, x: Tensor, w: Tensor, y: Tensor, bias: Tensor, settings: Settings
) -> calls.Request:
    """Check a call's shapes, and put it in convlab's terms."""
    transposed, stride, padding, output_padding, dilation, groups, *_ = settings
    shapes, sides = (tuple(x.shape), tuple(w.shape)), (padding[:2], padding[2:])
    if transposed:  # its convolution runs from y to x
        spec = transposed_spec(*shapes, stride, sides, output_padding, groups, dilation)
    else:
        spec = conv_spec(*shapes, stride, sides, dilation, groups)
    check_bias(bias, *(("C", spec.C) if transposed else ("K", spec.K)))
    expected = spec.input_shape if transposed else spec.output_shape
    if wanted != "y" and y.shape != expected:
        raise ShapeError(f"y has shape {tuple(y.shape)}, but the layer's output is {expected}.")

    call = OPERATIONS[wanted, transposed], settings.algorithm, spec
    if wanted == "w":
        order = "KCRS" if w.is_contiguous() and w.stride(1) >= w.stride(2) else "KRSC"
        return calls.Request(*call, order, float32_dw=w.dtype is not x.dtype)
    order = "NHWC" if settings.channels_last else "NCHW"
    roles: tuple[Role, ...] = ("x", "w") if wanted == "y" else ()
    gradients = [OPERATIONS[role, transposed] for role in compress(roles, settings.needs_grad)]
    upcoming = partial(upcoming_calls, spec, gradients, order) if wanted == "y" else None
    return calls.Request(*call, order, upcoming=upcoming)


def _by_conversion(request: calls.Request, first: Tensor, second: Tensor, bias: Tensor) -> Array:
    """The route of `convlab.conv2d` on a CPU, or with an algorithm that runs there."""
    given = [tensor for tensor in (first, second, bias) if tensor is not None]
    if len(devices := {str(tensor.device) for tensor in given}) > 1:
        raise TypeError(f"The tensors must be on one device, not {' and '.join(sorted(devices))}.")
    if not first.is_cuda:  # such as on Apple's GPU
        first, second, bias = (t if t is None else t.cpu() for t in (first, second, bias))
    operation, algorithm, spec, *_ = request
    return convert_and_run(operation, algorithm, lambda *_: spec, input=first, w=second, bias=bias)


def _empty(wanted: Role, x: Tensor, w: Tensor, settings: Settings) -> Tensor:
    """The result with no values. Under torch.compile, the sizes here may be symbols."""
    if wanted == "w":
        return _allocate(w, w.shape, channels_last=not w.is_contiguous())
    if wanted == "x":
        return _allocate(x, x.shape, settings.channels_last)
    sizes = []
    for axis in 0, 1:
        size, taps, stride = x.shape[2 + axis], w.shape[2 + axis], settings.stride[axis]
        (before, after), dilation = settings.padding[2 * axis :][:2], settings.dilation[axis]
        if settings.transposed:
            extra = settings.output_padding[axis] - before - after
            sizes.append((size - 1) * stride + span(taps, dilation) + extra)
        else:
            sizes.append(output_size(size, taps, stride, (before, after), dilation))
    channels = w.shape[1] * settings.groups if settings.transposed else w.shape[0]
    return _allocate(x, (x.shape[0], channels, *sizes), settings.channels_last)


def _allocate(like: Tensor, shape: Any, channels_last: bool) -> Tensor:
    memory = FORMATS[bool(channels_last)]
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=memory)


def _operator(wanted: Role, x: Tensor, w: Tensor, y: Tensor, bias: Tensor, *rest: Any) -> Tensor:
    """Each of the three public operators. The dispatcher hands over lists, and keys need tuples."""
    settings = Settings._make([tuple(each) if type(each) is list else each for each in rest])
    return _Solve.apply(_dispatch, wanted, x, w, y, bias, settings)


def _dispatch(
    wanted: Role, x: Tensor, w: Tensor, y: Tensor, bias: Tensor, settings: Settings
) -> Tensor:
    """`_compute` as an operator, which is all that is left of a call in compiled code.

    A small layer's time there is the host's. So this has no autograd, and its settings are one
    text, which is parsed only once.
    """
    return torch.ops.convlab.compute(x, w, y, bias, repr((wanted, *settings)))


@cache
def _parsed(call: str) -> tuple[Role, Settings]:
    wanted, *settings = ast.literal_eval(call)
    return wanted, Settings(*settings)


def _real(x: Tensor, w: Tensor, y: Tensor, bias: Tensor, call: str) -> Tensor:
    wanted, settings = _parsed(call)
    return _compute(wanted, x, w, y, bias, settings)


def _fake(x: Tensor, w: Tensor, y: Tensor, bias: Tensor, call: str) -> Tensor:
    wanted, settings = _parsed(call)
    return _empty(wanted, x, w, settings)


_library = torch.library.Library("convlab", "DEF")
_tags = torch.Tag.pt2_compliant_tag, torch.Tag.needs_fixed_stride_order
_library.define(f"compute({TENSORS}, str call) -> Tensor", tags=_tags)
_library.impl("compute", _real, "CompositeExplicitAutograd")
torch.library.register_fake("convlab::compute", _fake, lib=_library)
for _wanted, _name in NAMES.items():
    _library.define(f"{_name}({TENSORS}, {SETTINGS}) -> Tensor", tags=_tags)
    _library.impl(_name, partial(_operator, _wanted), "CompositeImplicitAutograd")

# Compiled code calls this overload on plain tensors, so there it too can go round the dispatcher.
_overload = torch.ops.convlab.compute.default
_through_dispatcher = _overload._op


def _shortcut(x: Tensor, w: Tensor, y: Tensor, bias: Tensor, call: str) -> Tensor:
    run = _through_dispatcher if torch.is_grad_enabled() or _is_traced(x) else _real
    return run(x, w, y, bias, call)


_overload._op = _shortcut
