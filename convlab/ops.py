"""The public convolutions: check the arguments, choose an algorithm, call it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from convlab.core.arrays import array_module, as_arrays
from convlab.core.borders import with_border
from convlab.core.errors import ShapeError
from convlab.core.layouts import Array, Shape
from convlab.core.parsing import (
    check_bias,
    check_output_gradient,
    conv_spec,
    remembered_spec,
    transposed_spec,
)
from convlab.core.ranks import convolve_in_2d
from convlab.core.running import Algorithm
from convlab.core.settings import PaddingLike, PairLike, parse_shape
from convlab.core.spec import ConvSpec, Operation
from convlab.core.tensors import keeps_cuda_tensors
from convlab.cpu import recipes
from convlab.cpu.plain import PlainFunction
from convlab.cuda import calls, gpu, simulated
from convlab.cuda.device import require_cupy
from convlab.cuda.plans.planning import ARRAYS

AlgorithmLike: TypeAlias = str | PlainFunction


def conv2d(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    filter_layout: str | None = None,
    flip: bool = False,
    padding_mode: str = "zeros",
    algorithm: AlgorithmLike = "auto",
) -> Array:
    """Slide the filters `w` over the images `x`.

    x              (N, C, H, W), or a plain (H, W) image
    w              (K, C/groups, R, S), or a plain (R, S) filter
    bias           (K,), added to each output channel
    stride         the window's step: an integer or (rows, columns)
    padding        the border's width: an integer, (rows, columns),
                   ((top, bottom), (left, right)), "valid", "same", "same_lower" or "full"
    dilation       the step between the filter's taps: an integer or (rows, columns)
    groups         each filter reads only its group's share of the channels
    layout         "NCHW" or "NHWC": the order of the axes of x and of the result
    filter_layout  any order of KCRS or OIHW; by default KCRS with NCHW and KRSC with NHWC
    flip           False is deep learning's cross-correlation, True the mathematician's convolution
    padding_mode   what the border holds: "zeros", "reflect", "replicate" or "circular"
    algorithm      "naive", "im2col", "winograd", "fft", "cuda", "cuda_sim", your own f(x, w) for
                   the plain case, or "auto": im2col on a CPU and cuda on a GPU

    Returns (N, K, P, Q), or (P, Q) for a plain image. Integers give exact int64.
    """
    settings = stride, padding, dilation, groups, layout, filter_layout, flip

    def check(x: Array, w: Array, bias: Array) -> ConvSpec:
        spec = remembered_spec(tuple(x.shape), tuple(w.shape), *settings)
        check_bias(bias, "K", spec.K)
        return spec

    return _run("forward", algorithm, check, settings, ("x", "w"), x, w, bias, padding_mode)


def conv2d_backward_data(
    dy: ArrayLike,
    w: ArrayLike,
    input_shape: Sequence[int],
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    filter_layout: str | None = None,
    flip: bool = False,
    algorithm: AlgorithmLike = "auto",
) -> Array:
    """The gradient for the input of `conv2d`, given the gradient `dy` for its output.

    Pass the settings of the forward call. Returns an array of `input_shape`.
    """
    settings = stride, padding, dilation, groups, layout, filter_layout, flip

    def check(dy: Array, w: Array, bias: None) -> ConvSpec:
        spec = remembered_spec(parse_shape("input_shape", input_shape), tuple(w.shape), *settings)
        check_output_gradient(spec, tuple(dy.shape), plain=w.ndim == 2)
        return spec

    return _run("backward_data", algorithm, check, (input_shape, settings), ("dy", "w"), dy, w)


def conv2d_backward_filter(
    x: ArrayLike,
    dy: ArrayLike,
    filter_shape: Sequence[int],
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    filter_layout: str | None = None,
    flip: bool = False,
    algorithm: AlgorithmLike = "auto",
) -> Array:
    """The gradient for the filter of `conv2d`, given the gradient `dy` for its output.

    Pass the settings of the forward call. Returns an array of `filter_shape`.
    """
    settings = stride, padding, dilation, groups, layout, filter_layout, flip

    def check(x: Array, dy: Array, bias: None) -> ConvSpec:
        spec = remembered_spec(tuple(x.shape), parse_shape("filter_shape", filter_shape), *settings)
        check_output_gradient(spec, tuple(dy.shape), plain=x.ndim == 2)
        return spec

    given = filter_shape, settings
    return _run("backward_filter", algorithm, check, given, ("x", "dy"), x, dy)


def conv_transpose2d(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    output_padding: PairLike = 0,
    groups: int = 1,
    dilation: PairLike = 1,
    *,
    layout: str = "NCHW",
    filter_layout: str | None = None,
    flip: bool = False,
    algorithm: AlgorithmLike = "auto",
) -> Array:
    """Stamp a copy of the filter for each input pixel: the transpose of `conv2d`, not its inverse.

    `w` is the forward filter, unchanged: (K, C/groups, R, S). So `x` has K channels, and the result
    and `bias` have C. `padding` is cropped from the result, and `output_padding` adds to its end.
    """
    settings = stride, padding, output_padding, groups, dilation, layout, filter_layout, flip

    def check(x: Array, w: Array, bias: Array) -> ConvSpec:
        spec = transposed_spec(tuple(x.shape), tuple(w.shape), *settings)
        check_bias(bias, "C", spec.C)
        return spec

    return _run("backward_data", algorithm, check, settings, ("x", "w"), x, w, bias)


@keeps_cuda_tensors
def conv1d(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    *,
    layout: str = "NCL",
    filter_layout: str | None = None,
    flip: bool = False,
    padding_mode: str = "zeros",
    algorithm: AlgorithmLike = "auto",
) -> Array:
    """`conv2d` for signals, (N, C, L), and filters, (K, C/groups, S), or for two plain vectors.

    A signal is an image of one row. `np.convolve(x, w)` is `padding="full", flip=True`.
    """
    arrays = as_arrays(x=x, w=w, bias=bias)
    settings = stride, padding, dilation, groups, layout, filter_layout, flip
    in_2d = partial(conv2d, algorithm=algorithm)
    return convolve_in_2d(in_2d, 1, *arrays, *settings, mode=padding_mode)


@keeps_cuda_tensors
def conv3d(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    *,
    layout: str = "NCDHW",
    filter_layout: str | None = None,
    flip: bool = False,
    padding_mode: str = "zeros",
    algorithm: AlgorithmLike = "auto",
) -> Array:
    """`conv2d` for volumes, (N, C, D, H, W), and filters, (K, C/groups, T, R, S), or plain ones.

    Each slice of the output is a sum of 2-D convolutions, one for each slice of the filter.
    """
    arrays = as_arrays(x=x, w=w, bias=bias)
    settings = stride, padding, dilation, groups, layout, filter_layout, flip
    in_2d = partial(conv2d, algorithm=algorithm)
    return convolve_in_2d(in_2d, 3, *arrays, *settings, mode=padding_mode)


def output_shape(
    input_shape: Sequence[int],
    filter_shape: Sequence[int],
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    filter_layout: str | None = None,
) -> Shape:
    """The shape that `conv2d` would return."""
    shapes = parse_shape("input_shape", input_shape), parse_shape("filter_shape", filter_shape)
    spec = conv_spec(*shapes, stride, padding, dilation, groups, layout, filter_layout)
    return (spec.P, spec.Q) if len(input_shape) == 2 else spec.output_shape


def _run(
    operation: Operation,
    algorithm: AlgorithmLike,
    check: Callable[..., ConvSpec],
    settings: object,
    names: tuple[str, str],
    first: Array,
    second: Array,
    bias: Array = None,
    padding_mode: str = "zeros",
) -> Array:
    """Run an operation on two arrays. `check` takes the arrays, and gives the spec or raises."""
    if isinstance(padding_mode, str) and padding_mode == "zeros" and isinstance(algorithm, str):

        def request() -> calls.Request:
            return calls.Request(operation, algorithm, check(first, second, bias))

        key = operation, algorithm, repr(settings)  # repr takes lists, and tells True from 1
        given = {ARRAYS[operation][0]: first, ARRAYS[operation][1]: second}
        if bias is not None:
            given["bias"] = bias
        if results := calls.run(given, key, request):
            return results[0]
    arrays = {names[0]: first, names[1]: second, "bias": bias}
    return convert_and_run(operation, algorithm, check, padding_mode, **arrays)


@keeps_cuda_tensors
def convert_and_run(
    operation: Operation,
    algorithm: AlgorithmLike,
    check: Callable[..., ConvSpec],
    padding_mode: str = "zeros",
    **arrays: ArrayLike | None,
) -> Array:
    """The route of every call on a CPU, and of those on a GPU whose arrays need some work first."""
    first, second, bias = as_arrays(**arrays)
    with calls.beside(first):
        spec, first = with_border(check(first, second, bias), first, padding_mode)
        chosen = choose(algorithm, operation, first)
        if operation == "backward_filter":
            return chosen.backward_filter(spec, first, second)
        return getattr(chosen, operation)(spec, first, second, bias)


def choose(algorithm: AlgorithmLike, operation: Operation, x: Array) -> Algorithm:
    """An algorithm by its name, or made from anyone's f(x, w). "auto" goes by where `x` lives."""
    if callable(algorithm):
        return Algorithm(recipes.function(algorithm, operation), np)
    if not isinstance(algorithm, str):
        raise ShapeError(
            "algorithm must be a name, or a function f(x, w) with no parentheses after its name, "
            f"not a value of type {type(algorithm).__name__}."
        )
    if algorithm == "auto":
        algorithm = "im2col" if array_module(x) is np else "cuda"
    if algorithm in gpu.NAMES:
        return Algorithm(gpu.function(algorithm, operation), require_cupy())
    if algorithm in recipes.NAMES:
        return Algorithm(recipes.function(algorithm, operation), np)
    if algorithm in simulated.NAMES:
        return Algorithm(simulated.function(algorithm, operation), np)
    known = ", ".join(map(repr, ("auto", *recipes.NAMES, *simulated.NAMES, *gpu.NAMES)))
    raise ShapeError(f"algorithm must be a function f(x, w) or one of {known}, not {algorithm!r}.")
