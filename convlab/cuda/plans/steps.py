"""A plan: the steps of one call, as plain data. `convlab.cuda.executor` runs them.

Steps name their arrays. "x", "w", "bias" and "y" are the caller's, or their gradients. Any other
name is scratch memory if the plan lists it, and else one more of the caller's results.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from convlab.core.dtypes import DType
from convlab.core.layouts import Shape
from convlab.core.spec import ConvSpec
from convlab.cuda.source import Launch


@dataclass(frozen=True)
class TensorMap:
    """A float16 array as Hopper's copy engine sees it. Axes go from slowest to fastest."""

    shape: Shape
    steps: Shape  # memory strides
    box: Shape  # what one copy moves
    windows: ConvSpec | None = None  # given for im2col mode, whose box is (pixels, channels)
    swizzled: bool = True
    fetch_bytes: int = 128  # how much the L2 cache fetches on a miss


class Pointer(NamedTuple):
    """A kernel's argument: the address of one element of an array, or a map that starts there."""

    array: str
    offset: int = 0  # in elements
    map: TensorMap | None = None


class Scratch(NamedTuple):
    size: int  # in elements
    dtype: DType


@dataclass(frozen=True)
class Product:
    """cuBLAS's part in im2col: y = matrix @ filters.T + bias, with those four as its arguments."""

    spec: ConvSpec
    y: Shape  # memory strides


@dataclass(frozen=True)
class Step:
    """A "repack" reads only the filter, and a "reduce" adds up the parts of a split sum."""

    kind: Literal["repack", "launch", "reduce"]
    work: Launch | Product
    arguments: tuple[Pointer, ...]  # the last one is written


@dataclass(frozen=True)
class Plan:
    name: str  # of the kernel that does the arithmetic
    steps: tuple[Step, ...]
    scratch: Mapping[str, Scratch] = field(default_factory=dict)

    @property
    def launches(self) -> list[Launch]:
        return [step.work for step in self.steps if isinstance(step.work, Launch)]

    @property
    def launch(self) -> Launch:
        """The launch of the kernel that the plan is named after."""
        return next(launch for launch in self.launches if launch.name.startswith(self.name))

    @property
    def scratch_bytes(self) -> int:
        return sum(size * dtype.itemsize for size, dtype in self.scratch.values())

    def on(self, **arrays: Pointer) -> "Plan":
        """The same steps on other arrays: with x=Pointer("y", 8), y[8] stands in for x[0]."""

        def moved(old: Pointer) -> Pointer:
            new = arrays.get(old.array, Pointer(old.array))
            return Pointer(new.array, new.offset + old.offset, old.map)

        steps = (replace(step, arguments=tuple(map(moved, step.arguments))) for step in self.steps)
        return replace(self, steps=tuple(steps))


def one_launch(
    launch: Launch, arrays: Iterable[str] = ("x", "w", "bias", "y"), **maps: TensorMap | None
) -> Plan:
    arguments = tuple(Pointer(name, 0, maps.get(name)) for name in arrays)
    return Plan(launch.name, (Step("launch", launch, arguments),))


def joined(name: str, plans: Iterable[Plan]) -> Plan:
    """One plan after another. They share their scratch memory, and a repack is not repeated."""
    steps: list[Step] = []
    scratch: dict[str, Scratch] = {}
    last_repack = None
    for plan in plans:
        for step in plan.steps:
            if step != last_repack:
                steps.append(step)
            if step.kind == "repack":
                last_repack = step
        for array, room in plan.scratch.items():
            scratch[array] = max(room, scratch.get(array, room), key=lambda each: each.size)
    return Plan(name, tuple(steps), scratch)


def after_repack(repack: Plan | None, plan: Plan) -> Plan:
    """Run `plan` on the copy of the filter that `repack` makes, if there is one."""
    if repack is None:
        return plan
    return joined(plan.name, [repack, plan.on(w=repack.steps[-1].arguments[-1])])
