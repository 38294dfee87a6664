"""Follow the memory format through a model: where channels_last is lost, and what is copied."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from convlab.tracing import CONVOLUTIONS, Tensor, Tracer, function_name, tensors_in
from convlab.viz.memory import BOTH, CHANNELS_LAST, CONTIGUOUS, memory_format

MAY_COPY = "contiguous", "reshape", "reshape_as", "flatten", "to", "clone"
CHANNELS_LAST_3D = "channels_last_3d"
LAST = CHANNELS_LAST, CHANNELS_LAST_3D


class Conversion(NamedTuple):
    module: str
    what: str
    bytes: int


@dataclass
class ModuleFormats:
    """One call of a module. The formats are those of its first input and its first output."""

    name: str
    kind: str
    depth: int
    input: str
    output: str = ""
    lost_by: list[str] = field(default_factory=list)  # the functions that lost channels_last
    failed_views: list[str] = field(default_factory=list)  # the format that each one was given
    conversions: list[Conversion] = field(default_factory=list)


@dataclass
class _Loss:
    """It counts once the tensor is a contiguous image: attention's four axes, say, are no image."""

    module: ModuleFormats
    function: str
    size: tuple[int, ...]  # of the maps that were channels_last
    counts: bool = False

    def count(self) -> None:
        if not self.counts:
            self.module.lost_by.append(self.function)
        self.counts = True

    def undo(self) -> None:
        if self.counts:
            self.module.lost_by.remove(self.function)
        self.counts = False


def format_of(tensor: Tensor) -> str:
    """Only a batch of images or of volumes has a format."""
    if tensor.ndim not in (4, 5) or tensor.layout != torch.strided:
        return ""
    found = memory_format(tensor)
    return CHANNELS_LAST_3D if (found, tensor.ndim) == (CHANNELS_LAST, 5) else found


class FormatTracer(Tracer):
    def __init__(self) -> None:
        super().__init__()
        self.modules: list[ModuleFormats] = []
        self.running: list[ModuleFormats] = []
        self.losses = WeakIdKeyDictionary()  # the loss that each tensor comes from

    def on_enter(self, module: Any, inputs: list[Tensor]) -> None:
        found = format_of(inputs[0]) if inputs else ""
        self.running.append(
            ModuleFormats(self.inside[-1], type(module).__name__, len(self.running), found)
        )
        self.modules.append(self.running[-1])

    def on_leave(self, module: Any, output: Any) -> None:
        outputs = tensors_in(output)
        self.running.pop().output = format_of(outputs[0]) if outputs else ""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """A `view` that fails only for its tensor's format is reported, and given a copy."""
        try:
            return super().__torch_function__(func, types, args, kwargs)
        except RuntimeError:
            if function_name(func) not in ("view", "view_as") or args[0].is_contiguous():
                raise
        result = func(args[0].contiguous(), *args[1:], **kwargs or {})
        found = format_of(args[0])
        self.running[-1].failed_views.append(found if found in LAST else "non-contiguous")
        self._follow(function_name(func), [args[0]], result)
        return result

    def on_call(self, function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        inputs, outputs = tensors_in([args, kwargs]), tensors_in(result)
        if not inputs or not outputs or any(t.layout != torch.strided for t in inputs + outputs):
            return
        name = function_name(function)
        if name in (*CONVOLUTIONS, "conv3d", "conv_transpose3d"):
            x = args[0] if args else kwargs["input"]
            self._convolution(x, args[1] if len(args) > 1 else kwargs["weight"], result)
        elif name in MAY_COPY:
            self._copy(name, inputs[0], outputs[0])
        for y in outputs:
            self._follow(name, inputs, y)

    def _follow(self, function: str, inputs: list[Tensor], y: Tensor) -> None:
        found = format_of(y)
        loss = next((self.losses[x] for x in inputs if x in self.losses), None)
        last = [x for x in inputs if format_of(x) in LAST]
        if found in LAST:
            # Permuting to NHWC and back, as round a LayerNorm, moves nothing and loses nothing.
            if loss and _share(inputs[0], y):
                loss.undo()
            return
        if found == BOTH or not (last or loss):
            return
        if not loss or (last and not loss.counts):
            loss = _Loss(self.running[-1], function, last[0].shape[2:])
        elif not loss.counts and not _share(inputs[0], y):  # the copy is to blame, not the views
            loss = _Loss(self.running[-1], function, loss.size)
        self.losses[y] = loss
        if found == CONTIGUOUS and (y.ndim == last[0].ndim if last else y.shape[2:] == loss.size):
            loss.count()

    def _copy(self, function: str, x: Tensor, y: Tensor) -> None:
        moved = y.shape != x.shape or format_of(y) != format_of(x) or function == "contiguous"
        if moved and not _share(x, y):
            result = f" to {format_of(y)}" if y.shape == x.shape and format_of(y) else ""
            self._convert(f"{function}() copies {tuple(x.shape)}{result}", y)

    def _convolution(self, x: Tensor, w: Tensor, y: Tensor) -> None:
        """It works in one format, which is channels_last if either its input or its weight is."""
        tensors = {"input": x, "weight": w} if x.ndim == w.ndim else {"weight": w}
        if x in self.losses and x.ndim == w.ndim and format_of(x) == CONTIGUOUS:
            self.losses[x].count()
        formats = [format_of(y)] if y.ndim == w.ndim else []
        if not formats or formats[0] not in (CONTIGUOUS, *LAST):
            formats = [format_of(each) for each in tensors.values()]
        wanted = next((each for each in formats if each in LAST), CONTIGUOUS)
        for role, tensor in tensors.items():
            if format_of(tensor) not in (wanted, BOTH):
                self._convert(f"copies its {role} {tuple(tensor.shape)} to {wanted}", tensor)

    def _convert(self, what: str, tensor: Tensor) -> None:
        module = self.running[-1]
        module.conversions.append(Conversion(module.name, what, tensor.nbytes))


def _share(a: Tensor, b: Tensor) -> bool:
    return bool(a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr())
