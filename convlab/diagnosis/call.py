"""Check the arguments of `diagnose`, and work out which convolution they describe."""

from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convlab.core.borders import check_padding_mode
from convlab.core.errors import ShapeError
from convlab.core.layouts import AXES, Shape
from convlab.core.parsing import Convolution, parse_convolution, parse_transposed
from convlab.core.settings import parse_padding
from convlab.core.spec import Operation, span
from convlab.diagnosis.geometry import ArrayLayout, Geometry

IMAGE, FILTER, OUTPUT = range(3)
MOST_VALUES, MOST_PRODUCTS, MOST_TERMS = 30_000_000, 20_000_000_000, 500_000


class Task(NamedTuple):
    operation: Operation
    names: tuple[str, str, str]  # of the image, the filter and the output
    roles: Shape  # which of those are the first operand, the second, and the result


TASKS = {
    "forward": Task("forward", ("x", "w", "y"), (IMAGE, FILTER, OUTPUT)),
    "transposed": Task("backward_data", ("y", "w", "x"), (OUTPUT, FILTER, IMAGE)),
    "backward_data": Task("backward_data", ("dx", "w", "dy"), (OUTPUT, FILTER, IMAGE)),
    "backward_filter": Task("backward_filter", ("x", "dw", "dy"), (IMAGE, OUTPUT, FILTER)),
}


class Call(NamedTuple):
    """The caller's shapes and settings, as they came."""

    of: str = "forward"
    stride: Any = 1
    padding: Any = 0
    dilation: Any = 1
    groups: int = 1
    layout: str = "NCHW"
    filter_layout: str | None = None
    flip: bool = False
    output_padding: Any = 0
    padding_mode: str = "zeros"
    x: Shape = ()
    w: Shape = ()

    def geometry(self, got: Shape, has_channels: bool) -> tuple[Geometry, str]:
        """The convolution, and a note if its rank had to be guessed."""
        if not isinstance(self.of, str) or self.of not in TASKS:
            raise ShapeError(f"of must be one of {', '.join(map(repr, TASKS))}, not {self.of!r}.")
        if self.of == "transposed" and self.padding_mode != "zeros":
            raise ShapeError("A transposed convolution crops its padding: it has no padding_mode.")
        if self.of != "transposed" and np.any(self.output_padding):
            raise ShapeError('output_padding belongs to of="transposed".')
        axes = len(self.x) if len(self.x) == len(self.w) else 0
        named = len(str(self.layout)) == 3 or len(str(self.filter_layout)) == 3
        if axes == 3 and not has_channels and not named:
            spec, note = self._signals_or_volume(got)
        else:
            spec, note = self._of_rank({1: 1, 3: 1, 5: 3}.get(axes, 2)), ""
        check_padding_mode(self.padding_mode, spec.image, spec.padding)
        _check_limits(spec)
        return spec, note

    def _signals_or_volume(self, got: Shape) -> tuple[Geometry, str]:
        """Three axes may also be one image with channels, so a guess needs good grounds."""
        fits = []
        for rank in (1, 3):
            with suppress(ShapeError):
                fits.append(self._of_rank(rank))
        shaped = [each for each in fits if each.arrays[2].shape((*each.planes, *each.size)) == got]
        # A volume's filter is smaller than it along every axis. A filter with channels is not.
        if self.of != "transposed" and not (
            self.w[0] < self.x[0] and self.w[1] <= self.x[1] and self.w[2] < self.x[2]
        ):
            fits = [each for each in fits if each.rank == 1]
        for choice in shaped, fits:
            if len(choice) == 1:
                how = "signals, (N, C, L)" if choice[0].rank == 1 else "one volume, (D, H, W)"
                return choice[0], f"x has three axes, and was read as {how}."
        raise ShapeError(
            f"x {self.x} and w {self.w} have three axes, which are ambiguous. For signals, pass "
            "layout='NCL'. For one image with channels, pass x[None] and w[None], with "
            "layout='NHWC' if it is a photo. For one volume, pass x[None, None] and w[None, None]."
        )

    def _of_rank(self, rank: int) -> Geometry:
        axes, task = AXES[rank], TASKS[self.of]
        # With any rank, the layouts of images stand for "channels first" and "channels last".
        named = {"NCHW": axes[IMAGE], "NHWC": f"N{axes[IMAGE][2:]}C"}
        options = named.get(str(self.layout), self.layout), self.filter_layout, self.flip
        if self.of == "transposed":
            parsed = self._transposed(rank, *options)
        else:
            settings = self.stride, self.padding, self.dilation, self.groups
            parsed = parse_convolution(rank, self.x, self.w, *settings, *options)
        output_layout = parsed.layout.translate(str.maketrans(axes[IMAGE], axes[OUTPUT]))
        orders, plain = (parsed.layout, parsed.filter_layout, output_layout), len(self.x) == rank
        layouts = [
            ArrayLayout(name, letters, letters if plain else order, plain)
            for name, letters, order in zip(task.names, axes, orders, strict=True)
        ]
        arrays = tuple(layouts[role] for role in task.roles)
        return Geometry._make((task.operation, arrays, *parsed[:-2]))

    def _transposed(self, rank: int, *options: Any) -> Convolution:
        """A transposed "same" is the gradient of a "same" on an image `stride` times as large."""
        name = self.padding.lower() if isinstance(self.padding, str) else ""
        settings = self.stride, 0 if name else self.padding, self.output_padding, self.groups
        parsed = parse_transposed(rank, self.x, self.w, *settings, self.dilation, *options)
        if name in ("", "valid"):
            return parsed
        if np.any(self.output_padding) or not name.startswith("same"):
            raise ShapeError(
                'A transposed convolution takes its padding in numbers, or "valid", or "same" '
                "with no output_padding."
            )
        image = tuple(map(prod, zip(parsed.output, parsed.stride, strict=True)))
        spans = tuple(map(span, parsed.taps, parsed.dilation))
        padding = parse_padding(name, image, spans, parsed.stride)
        return parsed._replace(image=image, padding=padding)


def _check_limits(spec: Geometry) -> None:
    padded = [
        size + max(0, sum(sides)) for size, sides in zip(spec.image, spec.padding, strict=True)
    ]
    outputs, weights = (
        spec.N * spec.K * prod(spec.output),
        spec.channels_per_group * prod(spec.taps),
    )
    sizes = {
        "values in an array": (
            max(spec.N * spec.C * prod(padded), outputs, spec.K * weights),
            MOST_VALUES,
        ),
        "multiplications": (outputs * weights, MOST_PRODUCTS),
        "terms in one sum": (spec.terms_per_output, MOST_TERMS),
    }
    for what, (size, most) in sizes.items():
        if size > most:
            raise ShapeError(
                f"diagnose takes at most {most:,} {what}, and this convolution has {size:,}. A "
                "mistake shows as well on one image or on a crop: run your code on that."
            )
