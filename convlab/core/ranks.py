"""Signals and volumes, as convolutions of images. `ConvSpec` stays two-dimensional.

A signal is an image of one row. One slice of a volume's output is a sum over the slices under the
filter, and so a 2-D convolution that takes those slices for more channels.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from convlab.core.arrays import allocate, array_module
from convlab.core.borders import check_padding_mode, pad
from convlab.core.dtypes import result_dtype
from convlab.core.layouts import AXES, Array, permute, reorder
from convlab.core.parsing import Convolution, parse_convolution


def convolve_in_2d(
    conv2d: Callable[..., Array],
    rank: int,
    x: Array,
    w: Array,
    bias: Array,
    *settings: Any,
    mode: str,
) -> Array:
    """Check and run a call of conv1d or conv3d. The settings are those of `parse_convolution`."""
    call = parse_convolution(rank, x.shape, w.shape, *settings)
    check_padding_mode(mode, call.image, call.padding)
    input_axes, filter_axes, _ = AXES[rank]
    if plain := x.ndim == rank:
        x, w, call = x[None, None], w[None, None], call._replace(layout=input_axes)
    else:
        x, w = permute(x, call.layout, input_axes), permute(w, call.filter_layout, filter_axes)
    if call.flip:
        w = w[(..., *[slice(None, None, -1)] * rank)]
    conv2d = partial(conv2d, groups=call.G, padding_mode=mode)
    if rank == 1:
        y = _as_one_row(conv2d, call, x, w, bias)
    else:
        y = _slice_by_slice(conv2d, call, x, w, bias, mode)
    return y[0, 0] if plain else y


def _as_one_row(
    conv2d: Callable[..., Array], call: Convolution, x: Array, w: Array, bias: Array
) -> Array:
    settings = (1, *call.stride), (0, *call.padding), (1, *call.dilation)
    y = conv2d(x[:, :, None], w[:, :, None], bias, *settings)[:, :, 0]
    return array_module(y).ascontiguousarray(y.swapaxes(1, 2)) if call.layout == "NLC" else y


def _slice_by_slice(
    conv2d: Callable[..., Array], call: Convolution, x: Array, w: Array, bias: Array, mode: str
) -> Array:
    (N, C, _, H, W), (K, _, T, R, S) = x.shape, w.shape
    dtype = result_dtype(x, w, *([] if bias is None else [bias]))
    stored = allocate(array_module(x), reorder((N, K, *call.output), "NCDHW", call.layout), dtype)
    y = permute(stored, call.layout, "NCDHW")
    if call.padding[0] != (0, 0):
        x = pad(x, [(0, 0), (0, 0), call.padding[0], (0, 0), (0, 0)], mode)
    filters = w.reshape(K, -1, R, S)
    settings = call.stride[1:], call.padding[1:], call.dilation[1:]
    for o in range(y.shape[2]):
        slices = x[:, :, o * call.stride[0] :: min(call.dilation[0], x.shape[2])][:, :, :T]
        y[:, :, o] = conv2d(slices.reshape(N, C * T, H, W), filters, bias, *settings)
    return stored
