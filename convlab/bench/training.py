"""Time a model's training step on stock PyTorch, and after `pytorch.swap`."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from statistics import mean
from typing import Any

import torch

from convlab.bench.figures import StepTiming
from convlab.pytorch import swap

WARM_UP_STEPS, ROUNDS, STEPS_IN_A_ROUND = 3, 16, 3


def timm_model(name: str) -> tuple[Any, tuple[int, ...]]:
    """One of timm's models with random weights, on the GPU, and the shape of one of its images."""
    timm = import_module("timm")
    if not timm.is_model(name):
        raise ValueError(f"timm has no model called {name!r}. timm.list_models() has the names.")
    model = timm.create_model(name).to("cuda", memory_format=torch.channels_last)
    return model, tuple(model.pretrained_cfg["input_size"])


class Race:
    """A model and a swapped copy of it, with one random batch for both."""

    def __init__(self, name: str, batch: int, dtype: str, compiled: bool) -> None:
        self.name, self.batch, self.dtype, self.compiled = name, batch, dtype, compiled
        stock, image = timm_model(name)
        self.models = [stock, swap(copy.deepcopy(stock))]
        if compiled:
            self.models = [torch.compile(model, fullgraph=True) for model in self.models]
        self.x = torch.randn(batch, *image, device="cuda").to(memory_format=torch.channels_last)
        self.labels = torch.randint(stock.num_classes, (batch,), device="cuda")
        self.inputs: list[Any] = []

    def step(self, model: Any) -> None:
        """Forward and backward. The optimizer's work would be the same on both sides."""
        model.zero_grad()
        with self._autocast():
            loss = torch.nn.functional.cross_entropy(model(self.x), self.labels)
        loss.backward()

    def run(self) -> StepTiming:
        """Time the steps, and in eager mode also their convolutions alone."""
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            steps = _take_turns([partial(self.step, model) for model in self.models])
            layers: list[Any] = [None, None]
            if not self.compiled:
                layers = _take_turns([self._convolutions_alone(model) for model in self.models])
        return StepTiming(self.name, self.batch, self.dtype, self.compiled, *steps, *layers)

    def _autocast(self) -> Any:
        return torch.autocast("cuda", getattr(torch, self.dtype))

    def _convolutions_alone(self, model: Any) -> Callable[[], None]:
        """Replays the step's convolutions and their gradients from a CUDA graph."""
        calls: list[tuple[Any, Any]] = []
        with ExitStack() as hooks, torch.no_grad(), self._autocast():
            for layer in model.modules():
                if isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d):
                    hook = layer.register_forward_pre_hook(lambda *call: calls.append(call))
                    hooks.enter_context(hook)
            model(self.x)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for layer, (x, *_) in calls:
                if x is not self.x:  # the photo needs no gradient
                    x = x.to(getattr(torch, self.dtype)).requires_grad_()
                with self._autocast():
                    y = layer(x)
                wanted = [each for each in (x, *layer.parameters()) if each.requires_grad]
                torch.autograd.grad(y, wanted, y.detach())
        self.inputs += calls  # the graph reads them
        return graph.replay  # type: ignore[no-any-return]


def _take_turns(contenders: list[Callable[[], None]]) -> list[float]:
    """Each one's milliseconds. Time in which the GPU waits for the host counts too.

    A host has fast and slow spells, and a median would jump between the two. So this is the mean
    of the middle half of the rounds.
    """

    def milliseconds(work: Callable[[], None], count: int) -> float:
        work()  # it fills the GPU's queue, as the step before does in training
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(count):
            work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / count

    for work in contenders:
        milliseconds(work, WARM_UP_STEPS - 1)
    rounds = [[milliseconds(work, STEPS_IN_A_ROUND) for work in contenders] for _ in range(ROUNDS)]
    middle = slice(ROUNDS // 4, ROUNDS - ROUNDS // 4)
    return [round(mean(sorted(times)[middle]), 3) for times in zip(*rounds, strict=True)]
