"""Memory is a line: from an address to an index, a slice's label, a view's values, a reshape."""

from collections.abc import Iterator
from math import prod

import numpy as np

from convlab.checks.cases import Case, Random, sizes, values, with_fractions
from convlab.checks.exercise import Mistake
from convlab.checks.function import Function
from convlab.checks.rules import never_calls
from convlab.core.layouts import Array, Shape

BY_ARITHMETIC = never_calls(
    r"numpy\..*\.(as_strided|unravel_index)", "Do the arithmetic yourself, as a GPU program must."
)


def index_at(address: int, shape: Shape) -> Shape:
    return tuple(map(int, np.unravel_index(address, shape)))


def address_cases(rng: Random) -> Iterator[Case]:
    yield {"address": 7, "shape": (3, 5)}
    for rank in 1, 2, 3, 4, 4:
        shape = tuple(sizes(rng, rank, 2, 9))
        yield {"address": int(rng.integers(prod(shape) // 2, prod(shape))), "shape": shape}
    yield {"address": 0, "shape": shape}
    yield {"address": prod(shape) - 1, "shape": shape}
    yield {"address": 17, "shape": (2, 1, 3, 4)}


def with_entry(entries: Shape, axis: int, entry: int) -> Shape:
    return (*entries[:axis], entry, *entries[axis + 1 :])


def slice_label(
    start: int, shape: Shape, strides: Shape, axis: int, first: int, step: int
) -> tuple[int, Shape, Shape]:
    size = len(range(shape[axis])[first::step])
    return (
        start + first * strides[axis],
        with_entry(shape, axis, size),
        with_entry(strides, axis, strides[axis] * step),
    )


def resized(case: Case, size: int) -> tuple[int, Shape, Shape]:
    """The right label, but for the size of the sliced axis."""
    start, shape, strides = slice_label(**case)
    return start, with_entry(shape, case["axis"], size), strides


def size_rounded_down(shape: Shape, axis: int, first: int, step: int, **_: object) -> int:
    return (shape[axis] - first if step > 0 else first + 1) // abs(step)


def slice_cases(rng: Random) -> Iterator[Case]:
    C, H, W = sizes(rng, 3, 5, 9)
    matrix = {"start": 0, "shape": (H, W), "strides": (W, 1)}
    yield matrix | {"axis": 1, "first": 2, "step": 1}
    yield matrix | {"axis": 0, "first": 2, "step": 1}
    for first in 0, 1:  # the step divides one of these lengths, and not the other
        yield matrix | {"axis": 0, "first": first, "step": 2}
    yield matrix | {"axis": 1, "first": W - 1, "step": -1}
    view = {"start": 2 * W * (H - 1), "shape": (H, C, W), "strides": (-2 * W, 2 * H * W, 2)}
    for axis, step in enumerate([-2, 3, -3]):
        yield view | {"axis": axis, "first": int(rng.integers(1, 5)), "step": step}


def addresses(start: int, shape: Shape, strides: Shape) -> Array:
    return start + np.tensordot(strides, np.indices(shape), 1)


def read_view(tape: Array, start: int, shape: Shape, strides: Shape) -> Array:
    return tape.take(addresses(start, shape, strides), mode="wrap")


def view_cases(rng: Random) -> Iterator[Case]:
    H, W = sizes(rng, 2, 3, 4)
    for length, start, shape, strides in [
        (6, 0, (2, 3), (3, 1)),
        (6, 0, (3, 2), (1, 3)),
        (9, 2, (3,), (3,)),
        (8, 7, (2, 2), (-4, -2)),
        (5, 1, (2, 4), (0, 1)),
        (6, 0, (4, 3), (1, 1)),  # cells may share an address
        (4 * H * W, W - 1, (2, W, 2, H), (H * W, -1, 2 * H * W, W)),
    ]:
        yield {"tape": values(rng, length), "start": start, "shape": shape, "strides": strides}


def first_steps(shape: Shape, strides: Shape, new_shape: Shape) -> Shape:
    """How far the first step along each new axis goes."""
    places = addresses(0, shape, strides).ravel()
    return tuple(int(places[prod(new_shape[axis + 1 :])]) for axis in range(len(new_shape)))


def reshape_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    steps = first_steps(shape, strides, new_shape)
    wanted = addresses(0, shape, strides).reshape(new_shape)
    return steps if np.array_equal(addresses(0, new_shape, steps), wanted) else None


def only_if_contiguous(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    contiguous = reshape_strides(shape, strides, (prod(shape),)) == (1,)
    return reshape_strides(shape, strides, new_shape) if contiguous else None


def reshape_cases(rng: Random) -> Iterator[Case]:
    C, H, W = sizes(rng, 3, 2, 5)
    for shape, strides, new_shape in [
        ((H, W), (W, 1), (W, H)),
        ((W, H), (1, W), (H * W,)),  # a transpose
        ((H, W), (2 * W, 2), (H * W,)),  # every second column of an even number
        ((H, W), (2 * W - 1, 2), (H * W,)),  # and of an odd number
        ((H, W), (-W, -1), (W, H)),
        ((H, W), (0, 1), (H * W,)),
        ((H, 1, W), (W, 99, 1), (H * W,)),  # nobody steps along an axis of size 1
        ((2 * W, H), (1, 2 * W), (2, W, H)),  # any axis can be split
        ((C, H, W), (1, W * C, C), (C, H * W)),
        ((C, H, W), (1, W * C, C), (C * H, W)),
        ((2, 6), (7, 1), (3, 4)),  # only the middle row is uneven
        ((2, 2, W), (W, 2 * W, 1), (4 * W,)),  # the first two and the last are where they should be
        # Each line through the first element is even, and some of the others are not.
        ((4, 3), (3 + H, 1), (3, 2, 2)),
        ((C, 4, 6), (99, 6 + W, 1), (C, 3, 2, 4)),
    ]:
        yield {"shape": shape, "strides": strides, "new_shape": new_shape}


def first_lines_only(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    places = addresses(0, shape, strides).reshape(new_shape)
    lines = (np.moveaxis(places, axis, 0).reshape(n, -1)[:, 0] for axis, n in enumerate(new_shape))
    is_even = not any(np.diff(line, 2).any() for line in lines)
    return first_steps(shape, strides, new_shape) if is_even else None


EXERCISES = [
    Function(
        name="index_at",
        cases=address_cases,
        reference=index_at,
        rules=[BY_ARITHMETIC],
        mistakes=[
            Mistake(
                "reversed_index",
                "The numbers are right, but backwards. The one that you find first goes last.",
                lambda address, shape: index_at(address, shape)[::-1],
            ),
            Mistake(
                "column_major",
                "It takes the first axis as the fastest. In row-major order, the last one is.",
                lambda address, shape: index_at(address, shape[::-1])[::-1],
            ),
            Mistake(
                "no_remainder",
                "Each index is the address divided by a memory stride. So it keeps growing, where "
                "it should start again from 0 at its axis's end.",
                lambda address, shape: [address // prod(shape[i + 1 :]) for i in range(len(shape))],
            ),
        ],
        hints=[
            "No idea? It is like turning seconds into hours, minutes and seconds.",
            "The last index is `address % shape[-1]`. Then `address // shape[-1]` is the same "
            "problem with one axis fewer.",
        ],
    ),
    Function(
        name="slice_label",
        cases=slice_cases,
        reference=slice_label,
        rules=[BY_ARITHMETIC],
        mistakes=[
            Mistake(
                "start_address",
                "The start moves by `first` addresses. But the elements that are skipped lie a "
                "memory stride apart.",
                lambda **c: (c["start"] + c["first"], *slice_label(**c)[1:]),
            ),
            Mistake(
                "start_address",
                "The start is wrong. The array may itself be a view, so add to its own `start`.",
                lambda **c: slice_label(**c | {"start": 0}),
            ),
            Mistake(
                "size_rounded_down",
                "The shape is one short. `[0::2]` of 5 elements takes 3, so round up.",
                lambda **case: resized(case, size_rounded_down(**case)),
            ),
            Mistake(
                "stride_not_scaled",
                "The memory strides are unchanged. One step in the slice is `step` steps in the "
                "array.",
                lambda **c: (*slice_label(**c)[:2], c["strides"]),
            ),
            Mistake(
                "negative_step",
                "The size is worked out as if the slice ran forwards, or is rounded down. A "
                "`range` can be sliced too, and knows its length.",
                lambda **c: resized(c, (c["shape"][c["axis"]] - c["first"]) // c["step"]),
            ),
            Mistake(
                "negative_step",
                "With a negative step, the slice runs from `first` down to 0, and not up to the "
                "end.",
                lambda **c: resized(c, -((c["first"] - c["shape"][c["axis"]]) // c["step"])),
            ),
            Mistake(
                "negative_step",
                "With a negative step, the slice runs from `first` down to 0, and not up to the "
                "end.",
                lambda **c: resized(c, len(range(c["first"], c["shape"][c["axis"]], c["step"]))),
            ),
            Mistake(
                "start_address",
                "The start moves by the new memory stride, which already has the step in it. But "
                "`first` counts the elements of the old array.",
                lambda **c: (
                    slice_label(**c | {"first": c["first"] * c["step"]})[0],
                    *slice_label(**c)[1:],
                ),
            ),
            Mistake(
                "stride_not_scaled",
                "The axis's memory stride is replaced by the step. But the step counts elements, "
                "and those may lie far apart.",
                lambda **c: (*slice_label(**c)[:2], with_entry(c["strides"], c["axis"], c["step"])),
            ),
        ],
        hints=[
            "No idea? The new start is the address of the first element that the slice takes. "
            "Of the shape and the memory strides, only entry `axis` changes.",
            "Wrong memory stride? One step in the slice is `step` steps in the array.",
            "Wrong shape? A negative step walks from `first` down to 0. Python can count for you: "
            "`len(range(size)[first::step])`.",
        ],
    ),
    Function(
        name="read_view",
        cases=with_fractions(view_cases),
        reference=read_view,
        rules=[BY_ARITHMETIC],
        mistakes=[
            Mistake(
                "start_address",
                "It reads from address 0. Add `start` to every address.",
                lambda **case: read_view(**case | {"start": 0}),
            ),
            Mistake(
                "strides_ignored",
                "It reads the tape in order, as if the view were contiguous. Use `strides`.",
                lambda tape, start, shape, strides: np.resize(tape[start:], shape),
            ),
        ],
        hints=[
            "No idea? Make an empty result, and fill it one cell at a time. `np.ndindex(shape)` "
            "visits every index, however many axes there are.",
            "A cell's address is `start` plus each index times its memory stride. Negative and "
            "zero memory strides need no special care.",
        ],
    ),
    Function(
        name="reshape_strides",
        cases=reshape_cases,
        reference=reshape_strides,
        rules=[BY_ARITHMETIC],
        mistakes=[
            Mistake(
                "spacing_not_checked",
                "These memory strides fit the first step along each axis, but not every step. "
                "This reshape has to copy.",
                first_steps,
            ),
            Mistake(
                "contiguous_only",
                "An array need not be contiguous to be reshaped for free. Its addresses only "
                "have to be evenly spaced along each new axis.",
                only_if_contiguous,
            ),
            Mistake(
                "spacing_not_checked",
                "Along each axis it tests only the line through the first element. The other "
                "lines can be uneven even if that one is even.",
                first_lines_only,
            ),
        ],
        hints=[
            "No idea? Make an array that holds each element's address, and reshape that. What "
            "must be true of the result, if a label can describe it?",
            "There is only one candidate for each memory stride: the address after one step "
            "along that axis, less the first address.",
            "Memory strides where None is right? Compute all the addresses that your candidates "
            "give, and compare them with the reshaped ones.",
        ],
    ),
]
