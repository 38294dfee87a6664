"""What a planner is given, a problem and a card. Nothing here needs a GPU."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal, TypeAlias, TypeVar

from convlab.core.dtypes import DType
from convlab.core.errors import ShapeError
from convlab.core.layouts import Shape, reorder
from convlab.core.spec import ConvSpec, Operation, span
from convlab.cuda.plans.steps import Plan, Pointer, Scratch, Step, joined
from convlab.cuda.source import Launch, spec_constants, with_constants

T = TypeVar("T")

# Training asks for several gradients at once. Each is listed with the array that it lies like.
GRADIENTS = {
    "both_gradients": {"dx": "x", "dw": "w"},
    "all_gradients": {"dx": "x", "dw": "w", "db": "bias"},  # only where y's images are one pixel
}
Task: TypeAlias = Operation | Literal["both_gradients", "all_gradients"]

ARRAYS = {  # in the order of each operation's arguments. A gradient goes by its array's name.
    "forward": ("x", "w", "bias", "y"),
    "backward_data": ("y", "w", "bias", "x"),
    "backward_filter": ("x", "y", "w"),
}

C_TYPES = {
    "float16": "__half",
    "float32": "float",
    "float64": "double",
    "int64": "long long",
    "bfloat16": "__nv_bfloat16",
}
HALVES = "float16", "bfloat16"  # what tensor cores take. Their sums are float32.
THREADS = 256  # in a block, where the number matters little
STATIC_SHARED_BYTES = 48 * 1024  # what a block may declare, on every card
INT_LIMIT = 2**30  # half of what an int holds, since tiles overhang the arrays
VECTOR_BYTES = 16  # the widest load


class Unsuited(ShapeError):
    """This kernel cannot run this problem on this card."""


def need(condition: bool, what: str) -> None:
    if not condition:
        raise Unsuited(f"it needs {what}")


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return ceil_div(a, b) * b


def largest_divisor(number: int, most: int) -> int:
    return max(divisor for divisor in range(1, most + 1) if number % divisor == 0)


def patch_size(spec: ConvSpec, rows: int, columns: int) -> tuple[int, int]:
    """The rows and columns of input that a tile of outputs reads: the tile and its halo."""
    return (
        (rows - 1) * spec.stride[0] + span(spec.R, spec.dilation[0]),
        (columns - 1) * spec.stride[1] + span(spec.S, spec.dilation[1]),
    )


def dense_strides(shape: Shape, axes: str, memory: str) -> Shape:
    """The memory strides of an array with these axes, stored without gaps in the order `memory`."""
    sizes = reorder(shape, axes, memory)
    return reorder([math.prod(sizes[axis + 1 :]) for axis in range(4)], memory, axes)


def _tidy_strides(shape: Shape, steps: Shape) -> Shape:
    """An image's axis of size 1 may have any memory stride. Give it one that leaves no gap."""
    memory = "NHWC" if steps[1] == 1 else "NCHW"
    tidy, extent = [], 1
    for size, step in zip(*(reorder(a, "NCHW", memory[::-1]) for a in (shape, steps)), strict=True):
        tidy.append(step if size > 1 else extent)
        extent = size * tidy[-1]
    return reorder(tidy, memory[::-1], "NCHW")


@dataclass(frozen=True)
class Card:
    capability: int  # 75 for a T4, 90 for an H100
    multiprocessors: int


@dataclass(frozen=True)
class Problem:
    """A convolution, and how x, w and y, or their gradients, lie in memory."""

    spec: ConvSpec
    dtype: DType
    x: Shape  # memory strides, in the order NCHW
    w: Shape  # KCRS
    y: Shape  # NKPQ
    has_bias: bool
    x_aligned: bool = True  # whether it starts on a multiple of VECTOR_BYTES
    w_aligned: bool = True
    y_aligned: bool = True
    adds_to_y: bool = False  # y holds a residual, to which the outputs are added
    relu: bool = False
    w_reversed: bool = False  # these two serve the data gradient: see weight_index in common.cuh
    w_group_gap: int = 0
    float32_w: bool = False  # w and the bias, or w's gradient, are float32 whatever the dtype

    def tidied(self) -> "Problem":
        """The same problem, with plain values for the memory strides that have no effect."""
        spec = self.spec
        x = _tidy_strides((spec.N, spec.C, spec.H, spec.W), self.x)
        y = _tidy_strides((spec.N, spec.K, spec.P, spec.Q), self.y)
        sizes = spec.K, spec.channels_per_group, spec.R, spec.S
        w = tuple(step if size > 1 else 0 for size, step in zip(sizes, self.w, strict=True))
        return replace(self, x=x, w=w, y=y)

    @classmethod
    def dense(cls, spec: ConvSpec, dtype: DType, has_bias: bool = False) -> "Problem":
        """The usual case: each array lies in the order of its layout, with no gaps."""
        x = dense_strides((spec.N, spec.C, spec.H, spec.W), "NCHW", spec.layout)
        w = dense_strides(
            (spec.K, spec.channels_per_group, spec.R, spec.S), "KCRS", spec.filter_layout
        )
        y = dense_strides((spec.N, spec.K, spec.P, spec.Q), "NCHW", spec.layout)
        return cls(spec, dtype, x, w, y, has_bias)

    @property
    def channels_last(self) -> bool:
        return self.y[1] == 1

    @property
    def w_is_plain(self) -> bool:
        """Whether its memory strides say all there is to say about the filter."""
        return not (self.w_reversed or self.w_group_gap)

    @property
    def widest_vector(self) -> int:
        return VECTOR_BYTES // self.dtype.itemsize

    def x_vector(self, channels: int) -> int:
        """How many channels of x one load can take, if they are wanted `channels` at a time."""
        image, channel, row, column = self.x
        if channel != 1 or not self.x_aligned:
            return 1
        return math.gcd(self.widest_vector, channels, image, row, column)

    def y_vector(self, run: int) -> int:
        """The same for y, whose `run` goes along k, or with channels first along q."""
        image, channel, row, column = self.y
        if not self.y_aligned or 1 not in (channel, column):
            return 1
        if self.channels_last:
            return math.gcd(self.widest_vector, run, image, row, column)
        gaps = () if row == self.spec.Q else (row, self.spec.Q)
        return math.gcd(self.widest_vector, run, image, channel, *gaps)

    @property
    def y_is_dense(self) -> bool:
        spec, memory = self.spec, "NHWC" if self.channels_last else "NCHW"
        return self.y == dense_strides((spec.N, spec.K, spec.P, spec.Q), "NCHW", memory)

    @property
    def fits_int(self) -> bool:
        """Whether 32-bit arithmetic, which is much the faster, can hold every index."""
        return self.largest_index < INT_LIMIT

    @cached_property
    def largest_index(self) -> int:
        spec = self.spec
        H, W = (
            size + sum(map(abs, sides))
            for size, sides in zip((spec.H, spec.W), spec.padding, strict=True)
        )
        sizes = map(math.prod, (spec.input_shape, spec.filter_shape, spec.output_shape))
        largest = max(
            H, W, *sizes, *spec.stride, *spec.dilation, *map(abs, self.x + self.w + self.y)
        )
        for shape, steps in (
            ((spec.N, spec.C, H, W), self.x),
            ((spec.K, spec.channels_per_group, spec.R, spec.S), self.w),
            ((spec.N, spec.K, spec.P, spec.Q), self.y),
        ):
            reach = sum((size - 1) * abs(step) for size, step in zip(shape, steps, strict=True))
            largest = max(largest, reach)
        return largest

    def need_tiles(self, *dtypes: str) -> None:
        """What every kernel that works in tiles asks for."""
        need(self.dtype.name in dtypes, f"{' or '.join(dtypes)}, not {self.dtype}")
        need(self.fits_int, "images and filters of fewer than 2^30 elements each")

    def launch(self, name: str, grid: Shape, threads: int, **constants: int) -> Launch:
        """The kernel file `name`, below this problem's constants and its own."""
        if self.dtype.name not in C_TYPES:
            raise TypeError(f"A GPU has no {self.dtype}. Use float64, or algorithm='im2col'.")
        if self.largest_index >= 2**62:
            raise ShapeError("A GPU cannot count to this padding. Use algorithm='naive'.")
        types = {
            "Value": C_TYPES[self.dtype.name],
            "Sum": "float" if self.dtype.name in HALVES else C_TYPES[self.dtype.name],
            "Result": "float" if self.float32_w else "Value",
            "Index": "int" if self.fits_int else "long long",
        }
        common = spec_constants(self.spec) | {"HAS_BIAS": self.has_bias}
        for array, axes, steps in (
            ("X", "NCHW", self.x),
            ("W", "KCRS", self.w),
            ("Y", "NKPQ", self.y),
        ):
            common |= {f"{array}_{axis}": step for axis, step in zip(axes, steps, strict=True)}
        common |= {"W_REVERSED": self.w_reversed, "W_GROUP_GAP": self.w_group_gap}
        common |= {"ADDS_TO_Y": self.adds_to_y, "RELU": self.relu}
        common |= {"CHANNELS_LAST": self.channels_last, "THREADS": threads}
        source = with_constants(name, types, common | constants)
        return Launch(source, name, grid, (threads,), constants.get("SHARED_BYTES", 0))

    def with_filter(self, memory: str, channels: int) -> tuple["Problem", Plan | None]:
        """The problem with its filter in the order `memory`, and the copy that this takes, if any.

        Zeros pad the filter's channels to `channels`.
        """
        spec = self.spec
        shape = (spec.K, channels, spec.R, spec.S)
        steps = dense_strides(shape, "KCRS", memory)
        packed = replace(self, w=steps, w_aligned=True, w_reversed=False, w_group_gap=0)
        in_order = all(size == 1 or a == b for size, a, b in zip(shape, steps, self.w, strict=True))
        if in_order and self.w_is_plain and self.w_aligned and channels == spec.channels_per_group:
            return packed, None
        constants = {f"PACKED_{axis}": step for axis, step in zip("KCRS", steps, strict=True)}
        size = math.prod(shape)
        need(size < INT_LIMIT, "a filter of fewer than 2^30 elements")
        constants["PACKED_CHANNELS"] = channels
        return packed, self.repack("repack_filter", size, size, **constants)

    def repack(self, name: str, threads: int, size: int, **constants: int) -> Plan:
        """The kernel `name`(w, copy), whose copy of the filter has `size` elements."""
        any_batch = self.with_batch(1)  # so that one compiled kernel serves them all
        launch = any_batch.launch(name, (ceil_div(threads, THREADS),), THREADS, **constants)
        step = Step("repack", launch, (Pointer("w"), Pointer(name)))
        return Plan(name, (step,), {name: Scratch(size, self.dtype)})

    def with_batch(self, images: int) -> "Problem":
        return replace(self, spec=replace(self.spec, N=images))

    def in_parts(self, most_images: int, planner: Callable[["Problem"], Plan]) -> Plan:
        """A plan for each part of the batch, one after another."""
        N = self.spec.N
        size = ceil_div(N, ceil_div(N, most_images))
        plan_for = cache(lambda images: planner(self.with_batch(images)))
        parts = [
            plan_for(min(size, N - n)).on(
                x=Pointer("x", n * self.x[0]), y=Pointer("y", n * self.y[0])
            )
            for n in range(0, N, size)
        ]
        return joined(parts[0].name, parts)

    @property
    def w_order(self) -> str | None:
        """The order of the filter's axes in memory, if it is a usual one and has no gaps."""
        spec = self.spec
        shape = spec.K, spec.channels_per_group, spec.R, spec.S
        for order in "KRSC", "KCRS":
            steps = zip(shape, dense_strides(shape, "KCRS", order), self.w, strict=True)
            if all(size == 1 or wanted == found for size, wanted, found in steps):
                return order
        return None

    @property
    def images_that_fit_int(self) -> int:
        images = self.spec.N
        while images > 1 and not self.with_batch(images).fits_int:
            images = ceil_div(images, 2)
        return images


def first_that_suits(
    planners: Sequence[Callable[[Problem, Card], T]], problem: Problem, card: Card
) -> T:
    """The plan of the first planner that does not refuse. The last one's refusal is raised."""
    for planner in planners[:-1]:
        with suppress(Unsuited):
            return planner(problem, card)
    return planners[-1](problem, card)
