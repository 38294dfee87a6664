"""Record each layer of a PyTorch model for the network explorer.

A layer is a call of a convolution or of `linear`, or an innermost module that makes no such call.
Receptive fields are followed through every function, also between the modules.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from convlab.core.arrays import as_numpy
from convlab.core.layouts import Array
from convlab.core.parsing import conv_spec, transposed_spec
from convlab.nets.torch_fields import IMAGE_AXES, TracedField, follow, merged
from convlab.tracing import (
    CONVOLUTIONS,
    Tensor,
    Tracer,
    convolution_arguments,
    function_name,
    tensors_in,
)
from convlab.viz.conv.problem import from_arrays
from convlab.viz.network.record import LayerRecord, LayerSum, ReceptiveField, convolution_kind

MOVES_CHANNELS = "getitem", "flip", "roll", "channel_shuffle", "index_select"


def record(model: Any, x: Array) -> list[LayerRecord]:
    like = next((p for p in model.parameters() if p.is_floating_point()), torch.empty(0))
    tensor = torch.tensor(np.ascontiguousarray(x)).to(like)
    recorder = _Recorder()
    recorder.fields[tensor] = TracedField(ReceptiveField.of_input(*x.shape[2:]), IMAGE_AXES)
    try:
        recorder.run(model, tensor)
    except RuntimeError as error:
        error.add_note(
            f"The model was given a batch of shape {x.shape}. If it needs another, pass your own "
            "(N, C, H, W) tensor in place of the photo."
        )
        raise
    return recorder.records


class _Entered(NamedTuple):
    records: int  # how many there were
    input: Tensor


class _Recorder(Tracer):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[LayerRecord] = []
        self.fields = WeakIdKeyDictionary()  # of each tensor that depends on the input
        self.sums = WeakIdKeyDictionary()  # of each whose cells come from one sum each
        self.entered: list[_Entered] = []
        self.uses: Counter[str] = Counter()

    def on_enter(self, module: Any, inputs: list[Tensor]) -> None:
        self.entered.append(_Entered(len(self.records), inputs[0] if inputs else torch.empty(0)))

    def on_leave(self, module: Any, output: Any) -> None:
        before, x = self.entered.pop()
        outputs = tensors_in(output)
        if not outputs or outputs[0] not in self.fields:
            return
        y, kind = outputs[0], type(module).__name__
        is_placeholder = y is x and isinstance(module, torch.nn.Identity | torch.nn.Sequential)
        if before == len(self.records) and not is_placeholder:
            self._add(self._name(), kind, x, y, 0, list(module.parameters()))

    def on_call(self, function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        inputs = [tensor for tensor in tensors_in([args, kwargs]) if tensor in self.fields]
        outputs = tensors_in(args[0] if function_name(function) == "setitem" else result)
        if not inputs or not outputs:
            return
        if function_name(function) in CONVOLUTIONS:
            self._convolution(convolution_arguments(function, args, kwargs), inputs, result)
            return
        each = [follow(function, args, kwargs, x, self.fields, outputs) for x in inputs]
        x, field, behind = inputs[0], self.fields[inputs[0]], self.sums.get(inputs[0])
        for y, fields in zip(outputs, zip(*each, strict=True), strict=True):
            self.fields[y] = merged(fields)
            stays = fields[0] is field and function_name(function) not in MOVES_CHANNELS
            self.sums[y] = behind if stays and y.shape == x.shape else None
        if function is torch.nn.functional.linear:
            self._linear(result, *args, **kwargs)

    def _convolution(self, arguments: tuple[Any, ...], inputs: list[Tensor], y: Tensor) -> None:
        x, w, bias, stride, padding, extra, groups, dilation = arguments
        given = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        if transposed := extra is not None:
            given["output_padding"] = extra
        settings = {name: np.squeeze(value).tolist() for name, value in given.items()}  # (2,) is 2
        batch = x if x.ndim == 4 else x[None]
        spec = (transposed_spec if transposed else conv_spec)(batch.shape, w.shape, **settings)
        field = merged([self.fields[tensor] for tensor in inputs])
        if field.axes == IMAGE_AXES and len(inputs) == 1 and inputs[0] is batch:
            field = TracedField(field.pixels.through_convolution(spec, transposed), IMAGE_AXES)
        elif field.axes:
            field = field.lost("a convolution over other axes")
        self.fields[y], name = field, self._name()
        if x is batch:
            self.sums[y] = _sum(name, x, w, bias, **settings)
        flops = 2 * spec.N * spec.K * spec.P * spec.Q * spec.terms_per_output
        self._add(name, convolution_kind(spec, transposed), batch, y, flops, [w, bias])

    def _linear(self, y: Tensor, input: Tensor, weight: Tensor, bias: Tensor = None) -> None:
        name = self._name()
        self.sums.pop(y, None)
        if weight.ndim == input.ndim == 2 and len(input) == 1:  # a 1 x 1 convolution of one pixel
            self.fields[y] = TracedField(self.fields[y].pixels.pooled(), None)
            self.sums[y] = _sum(name, input[..., None, None], weight[..., None, None], bias)
        self._add(name, "linear", input, y, 2 * y.numel() * weight.shape[-1], [weight, bias])

    def _name(self) -> str:
        """A module that runs again, as one ReLU often does, is numbered."""
        name = self.inside[-1]
        self.uses[name] += 1
        return name if self.uses[name] == 1 else f"{name} #{self.uses[name]}"

    def _add(
        self, name: str, kind: str, x: Tensor, y: Tensor, flops: int, weights: list[Tensor]
    ) -> None:
        pixels, axes, lost_at = self.fields[y]
        maps = None
        if y.ndim in (2, 4) and y.numel() and not y.is_complex():
            images = (
                y[..., None, None] if y.ndim == 2 else y.movedim(axes or IMAGE_AXES, IMAGE_AXES)
            )
            maps = _copy(images[0])
        shapes = tuple(x.shape[1:]), tuple(y.shape[1:])
        costs = flops, sum(w.nbytes for w in weights if w is not None), y.nbytes
        self.records.append(
            LayerRecord(name, kind, *shapes, *costs, maps, lost_at or pixels, self.sums.get(y))
        )


def _sum(name: str, x: Tensor, w: Tensor, bias: Tensor, **settings: Any) -> LayerSum:
    arrays = _copy(x), _copy(w), None if bias is None else _copy(bias)
    return LayerSum(name, from_arrays(*arrays, "output_padding" in settings, **settings))


def _copy(tensor: Tensor) -> Array:
    """The next layer may work in place."""
    return as_numpy("A layer's values", tensor).copy()
