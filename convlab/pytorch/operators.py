"""The convolution and its two gradients as PyTorch operators, `torch.ops.convlab.*`.

The sum of x * w * y over all of a convolution's terms treats the three alike. Given any two, its
gradient for the third is the convolution, the backward pass to the data, or that to the filter. So
one function, `solve`, serves all three, and it is also its own gradient, to any order. It takes a
layer's input x, its weight w and its output y, and reads nothing but the shape, the type and the
format of the one that is `wanted`.
"""

import ast
from collections.abc import Callable
from functools import cache, partial
from itertools import compress
from typing import Any, NamedTuple, TypeAlias

import torch

from convlab.core.errors import ShapeError
from convlab.core.layouts import Array
from convlab.core.parsing import check_bias, conv_spec, transposed_spec
from convlab.core.spec import output_size, span
from convlab.cuda import calls
from convlab.cuda.plans.planning import ARRAYS, Task
from convlab.fallback import or_auto
from convlab.ops import convert_and_run
from convlab.pytorch.upcoming import upcoming_calls
from convlab.tracing import Tensor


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

    @property
    def joins(self) -> bool:
        """Whether one call can give both gradients. A named algorithm might refuse just one."""
        return self.algorithm == "auto" and not self.transposed


# What is wanted, whether autocast keeps w in float32, and the settings. Beside "x", "w" and "y", a
# backward pass may want "xw" at once, and for images of one pixel "xwb", with the bias.
Call: TypeAlias = tuple[str, bool, Settings]

TENSORS = "Tensor x, Tensor w, Tensor? y, Tensor? bias"
SETTINGS = (
    "bool transposed, int[] stride, int[] padding, int[] output_padding, int[] dilation, "
    "int groups, bool channels_last, bool[] needs_grad, bool or_auto, str algorithm"
)
NAMES = {"y": "convolution", "x": "input_gradient", "w": "weight_gradient"}
OPERATIONS: dict[tuple[str, bool], Task] = {  # by what is wanted, and whether transposed
    ("y", False): "forward",
    ("x", False): "backward_data",
    ("w", False): "backward_filter",
    ("xw", False): "both_gradients",
    ("xwb", False): "all_gradients",
    ("y", True): "backward_data",
    ("x", True): "forward",
    ("w", True): "backward_filter",
}
FORMATS = {False: torch.contiguous_format, True: torch.channels_last}


def solve(wanted: str, x: Tensor, w: Tensor, y: Tensor, bias: Tensor, settings: Settings) -> Tensor:
    """One of x, w and y from the other two, with autograd.

    Under autocast, w and the bias come as float32. They are rounded, but their gradients are not.
    """
    if not _is_traced(x):
        return _apply(_compute, wanted, x, w, y, bias, settings)
    if isinstance(settings.algorithm, str):
        return getattr(torch.ops.convlab, NAMES[wanted])(x, w, y, bias, *settings)
    # An operator cannot hold a Python function.
    return torch.compiler.disable(_Solve.apply)(_compute, wanted, x, w, y, bias, settings)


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
    def forward(ctx: Any, compute: Callable[..., list[Tensor]], *arguments: Any) -> Tensor:
        wanted, x, w, y, bias, settings = arguments
        autocast = w.dtype is not x.dtype
        ctx.call = wanted, autocast, settings
        result, *rounded = compute(x, w, y, bias, ctx.call)
        ctx.save_for_backward(x, w, y, rounded[0] if rounded else w)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        """The result's gradient takes the result's place among the three."""
        x, w, y, rounded = ctx.saved_tensors
        done, autocast, settings = ctx.call
        _, _, needs_x, needs_w, needs_y, needs_bias, _ = ctx.needs_input_grad
        if done == "y":  # said here, a compiler writes it in this format, and saves the copy
            y = gradient.contiguous(memory_format=FORMATS[settings.channels_last])
        elif done == "x":
            x = gradient
        else:
            w, rounded = gradient, gradient.to(x.dtype)
        is_operator = _is_traced(gradient) and isinstance(settings.algorithm, str)
        compute = _dispatch if is_operator else _compute

        def find(wanted: str, is_needed: bool) -> Tensor:
            if not is_needed or wanted == done:
                return None
            if torch.is_grad_enabled():  # for gradients of gradients
                return solve(wanted, x, w, y, None, settings)
            return compute(x, rounded, y, None, (wanted, autocast, settings))[0]

        at_once = needs_x and needs_w and settings.joins and not torch.is_grad_enabled()
        if done == "y" and at_once and needs_bias and y.shape[2] * y.shape[3] == 1:
            dx, dw, db = compute(x, rounded, y, None, ("xwb", autocast, settings))
            return None, None, dx, dw, None, db, None
        db = y.sum((0, 2, 3), dtype=w.dtype) if needs_bias and done == "y" else None
        if done == "y" and at_once:
            dx, dw = compute(x, rounded, y, None, ("xw", autocast, settings))
            return None, None, dx, dw, None, db, None
        return None, None, find("x", needs_x), find("w", needs_w), find("y", needs_y), db, None


# Function.apply without its Python half, which serves only torch.func's transforms.
_apply = super(torch.autograd.Function, _Solve).apply


def _compute(x: Tensor, w: Tensor, y: Tensor, bias: Tensor, call: Call) -> list[Tensor]:
    """Each of the wanted tensors, without autograd. If w had to be rounded, that follows them."""
    wanted, autocast, settings = call
    if settings.or_auto and settings.algorithm != "auto":

        def attempt(algorithm: Any) -> list[Tensor]:
            strictly = settings._replace(or_auto=False, algorithm=algorithm)
            return _compute(x, w, y, bias, (wanted, autocast, strictly))

        return list(or_auto(attempt, settings.algorithm))

    memory = FORMATS[settings.channels_last]
    x_name, y_name = "yx" if settings.transposed else "xy"  # that convolution runs from y to x
    arrays = {x_name: x if wanted == "x" else x.contiguous(memory_format=memory), "w": w}
    if wanted != "y":
        arrays[y_name] = y.contiguous(memory_format=memory)
    if bias is not None:
        arrays["bias"] = bias
    request = partial(_request, x, w, y, bias, call)
    if results := calls.run(arrays, call, request):
        return results
    if wanted != "w" and w.dtype is not x.dtype:
        w, bias = w.to(x.dtype), None if bias is None else bias.to(x.dtype)
        return [*_compute(x, w, y, bias, call), w]
    if len(wanted) > 1:
        dx, dw = (_compute(x, w, y, bias, (role, autocast, settings))[0] for role in "xw")
        return [dx, dw] if wanted == "xw" else [dx, dw, y.sum((0, 2, 3), dtype=dw.dtype)]
    values = torch.as_tensor(_by_conversion(request(), arrays))
    return [_fake(x, w, y, bias, call)[0].copy_(values)]


def _request(x: Tensor, w: Tensor, y: Tensor, bias: Tensor, call: Call) -> calls.Request:
    """Check a call's shapes, and put it in convlab's terms."""
    wanted, autocast, settings = call
    transposed, stride, padding, output_padding, dilation, groups, *_ = settings
    shapes, sides = (tuple(x.shape), tuple(w.shape)), (padding[:2], padding[2:])
    if transposed:
        spec = transposed_spec(*shapes, stride, sides, output_padding, groups, dilation)
    else:
        spec = conv_spec(*shapes, stride, sides, dilation, groups)
    check_bias(bias, *(("C", spec.C) if transposed else ("K", spec.K)))
    expected = spec.input_shape if transposed else spec.output_shape
    if wanted != "y" and y.shape != expected:
        raise ShapeError(f"y has shape {tuple(y.shape)}, but the layer's output is {expected}.")

    order = "NHWC" if settings.channels_last else "NCHW"
    if wanted == "w":
        order = "KCRS" if w.is_contiguous() and w.stride(1) >= w.stride(2) else "KRSC"
    roles = list(compress("xw", settings.needs_grad))
    if len(roles) == 2 and settings.joins:
        roles = ["xwb" if bias is not None and spec.P * spec.Q == 1 else "xw"]
    gradients = [OPERATIONS[role, transposed] for role in roles]
    upcoming = partial(upcoming_calls, spec, gradients, order, autocast) if wanted == "y" else None
    task = OPERATIONS[wanted, transposed]
    return calls.Request(task, settings.algorithm, spec, order, autocast, upcoming)


def _by_conversion(request: Any, arrays: dict[str, Tensor]) -> Array:
    """The route of `convlab.conv2d` on a CPU, or with an algorithm that runs there."""
    task, algorithm, spec, *_ = request
    tensors = [arrays.get(name) for name in (*ARRAYS[task][:2], "bias")]
    if len(devices := {str(tensor.device) for tensor in tensors if tensor is not None}) > 1:
        raise TypeError(f"The tensors must be on one device, not {' and '.join(sorted(devices))}.")
    first, second, bias = (t if t is None or t.is_cuda else t.cpu() for t in tensors)  # Apple's GPU
    return convert_and_run(task, algorithm, lambda *_: spec, input=first, w=second, bias=bias)


def _fake(x: Tensor, w: Tensor, y: Tensor, bias: Tensor, call: Call) -> list[Tensor]:
    """`_compute`'s results with no values. Under torch.compile, the sizes here may be symbols."""
    wanted, autocast, settings = call

    def empty(role: str) -> Tensor:
        dtype = torch.float32 if role in "wb" and autocast else x.dtype
        if role == "b":
            return x.new_empty(w.shape[0], dtype=dtype)
        shape = _output_shape(x, w, settings) if role == "y" else (x if role == "x" else w).shape
        is_last = not w.is_contiguous() if role == "w" else settings.channels_last
        return torch.empty(shape, dtype=dtype, device=x.device, memory_format=FORMATS[is_last])

    is_rounded = wanted != "w" and w.dtype is not x.dtype
    return [*map(empty, wanted), *([torch.empty_like(w, dtype=x.dtype)] if is_rounded else [])]


def _output_shape(x: Tensor, w: Tensor, settings: Settings) -> tuple[Any, ...]:
    sizes = []
    for axis in 0, 1:
        size, taps, stride = x.shape[2 + axis], w.shape[2 + axis], settings.stride[axis]
        (before, after), dilation = settings.padding[2 * axis :][:2], settings.dilation[axis]
        if settings.transposed:
            extra = settings.output_padding[axis] - before - after
            sizes.append((size - 1) * stride + span(taps, dilation) + extra)
        else:
            sizes.append(output_size(size, taps, stride, (before, after), dilation))
    return x.shape[0], w.shape[1] * settings.groups if settings.transposed else w.shape[0], *sizes


def _operator(wanted: str, x: Tensor, w: Tensor, y: Tensor, bias: Tensor, *rest: Any) -> Tensor:
    """Each of the three public operators. The dispatcher hands over lists, and keys need tuples."""
    settings = Settings._make([tuple(each) if type(each) is list else each for each in rest])
    return _Solve.apply(_dispatch, wanted, x, w, y, bias, settings)


def _dispatch(x: Tensor, w: Tensor, y: Tensor, bias: Tensor, call: Call) -> list[Tensor]:
    """`_compute` as an operator, which is all that is left of a call in compiled code.

    A small layer's time there is the host's. So this has no autograd, and its settings are one
    text, which is parsed only once.
    """
    wanted, autocast, settings = call
    return list(torch.ops.convlab.compute(x, w, y, bias, repr((wanted, autocast, *settings))))


def _taking_text(function: Callable[..., list[Tensor]]) -> Callable[..., list[Tensor]]:
    @cache
    def parsed(text: str) -> Call:
        wanted, autocast, *settings = ast.literal_eval(text)
        return wanted, autocast, Settings(*settings)

    return lambda x, w, y, bias, text: function(x, w, y, bias, parsed(text))


_library = torch.library.Library("convlab", "DEF")
_tags = torch.Tag.pt2_compliant_tag, torch.Tag.needs_fixed_stride_order
_library.define(f"compute({TENSORS}, str call) -> Tensor[]", tags=_tags)
_library.impl("compute", _taking_text(_compute), "CompositeExplicitAutograd")
torch.library.register_fake("convlab::compute", _taking_text(_fake), lib=_library)
for _wanted, _name in NAMES.items():
    _library.define(f"{_name}({TENSORS}, {SETTINGS}) -> Tensor", tags=_tags)
    _library.impl(_name, partial(_operator, _wanted), "CompositeImplicitAutograd")
