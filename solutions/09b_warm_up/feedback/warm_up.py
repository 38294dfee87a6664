"""Ten tiny kernels, each with one new thing, from a thread's number to a convolution."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from convlab.checks.cases import Case, Cases, Random, sizes, values, with_fractions
from convlab.checks.exercise import Mistake
from convlab.checks.kernel import Kernel
from convlab.checks.launching import blocks_for, outputs_a_thread, run
from convlab.core.layouts import Array

BLOCK = 8


def one_row(low: int, high: int, names: str = "x") -> Cases:
    """Rows of one length, an array for each letter of `names`."""

    def cases(rng: Random) -> Iterator[Case]:
        for n in low, *sorted(sizes(rng, 2, low + 1, high)):
            yield {name: values(rng, n) for name in names}

    return cases


def matrix_cases(rng: Random) -> Iterator[Case]:
    yield {"x": values(rng, 2, 3)}
    yield {"x": values(rng, 5, 2)}
    yield {"x": values(rng, *sizes(rng, 2, 9, 15))}


def filter_cases(rng: Random) -> Iterator[Case]:
    yield {"x": values(rng, 4), "w": values(rng, 2)}
    yield {"x": values(rng, *sizes(rng, 1, 21, 26)), "w": values(rng, *sizes(rng, 1, 3, 5))}


def launch_exactly(source: str, x: Array) -> tuple[Array, Any]:
    """One block, with no thread to spare."""
    return run(source, "kernel", 1, len(x), [x], x.shape)


def launch_blocks(count: int, source: str, inputs: list[Array], *sizes: int) -> tuple[Array, Any]:
    """Just enough blocks for `count` outputs."""
    return run(source, "kernel", blocks_for(count, BLOCK), BLOCK, inputs, (count,), *sizes)


def launch_transpose(source: str, x: Array) -> tuple[Array, Any]:
    return run(source, "kernel", blocks_for(x.size, BLOCK), BLOCK, [x], x.T.shape, *x.shape)


def tiny(
    name: str,
    cases: Cases,
    reference: Callable[..., Array],
    launch: Callable[..., tuple[Array, Any]],
    *hints: str,
    mistakes: Sequence[Mistake] = (),
) -> Kernel:
    return Kernel(
        name=name,
        cases=with_fractions(cases),
        reference=reference,
        launch=launch,
        budgets=[outputs_a_thread(1)],
        hints=hints,
        mistakes=mistakes,
    )


EXERCISES = [
    tiny(
        "double_kernel",
        one_row(2, 8),
        lambda x: 2 * x,
        launch_exactly,
        "Write what one thread does. There is no loop.",
        "A thread's number is `threadIdx.x`. Use it as the index of both arrays, and end with `;`.",
    ),
    tiny(
        "relu_kernel",
        one_row(6, 12),
        lambda x: np.maximum(x, 0),
        launch_exactly,
        "Every output must be written, the zeros too.",
        "`if (test) one_thing; else another;` needs its round brackets.",
    ),
    tiny(
        "square_kernel",
        one_row(3, 8),
        lambda x: x * x,
        lambda source, x: launch_blocks(len(x), source, [x], len(x)),
        "Out of bounds? The threads from number n on must do nothing.",
        "C has no `**`. Multiply.",
    ),
    tiny(
        "residual_kernel",
        one_row(9, 30, "ab"),
        lambda a, b: a + b,
        lambda source, a, b: launch_blocks(len(a), source, [a, b], len(a)),
        "A race? Each block has a thread 0, so `threadIdx.x` alone is no longer enough.",
        "Before this block come `blockIdx.x` others, each of `blockDim.x` threads.",
    ),
    tiny(
        "stride_kernel",
        one_row(5, 30),
        lambda x: x[::2],
        lambda source, x: launch_blocks(len(x[::2]), source, [x], len(x)),
        "Number the threads by their outputs, and work out which input each needs.",
        "n is the length of x, not of y. Guard the index that you read.",
        mistakes=[
            Mistake(
                "rounded_down",
                "The last output is missing when n is odd. Dividing whole numbers rounds down.",
                lambda x: np.append(x[:-1:2], [np.nan] * (len(x) % 2)),
            )
        ],
    ),
    tiny(
        "reverse_kernel",
        one_row(3, 20),
        lambda x: x[::-1],
        lambda source, x: launch_blocks(len(x), source, [x], len(x)),
        "`x[-1]` is not the last element in C. It lies before the array.",
        "Output 0 reads input n - 1.",
    ),
    tiny(
        "pad_kernel",
        one_row(3, 20),
        lambda x: np.pad(x, 2),
        lambda source, x: launch_blocks(len(x) + 4, source, [x], len(x)),
        "There are two tests: whether this output exists, and whether its input does.",
        "C has no `0 <= j < n`. Join two comparisons with `&&`.",
    ),
    tiny(
        "transpose_kernel",
        matrix_cases,
        lambda x: x.T,
        launch_transpose,
        "A row of y has H numbers. Take the thread's number apart into y's row and column.",
        "`x[row, column]` lies at `row * W + column`.",
    ),
    tiny(
        "sum_kernel",
        matrix_cases,
        lambda x: x.sum(0),
        lambda source, x: launch_blocks(x.shape[1], source, [x], *x.shape),
        "Start a `float` total at 0, add to it in a loop, and write it once at the end.",
        "From one channel to the next, the address grows by n.",
    ),
    tiny(
        "slide_kernel",
        filter_cases,
        lambda x, w: np.correlate(x, w),
        lambda source, x, w: launch_blocks(len(x) - len(w) + 1, source, [x, w], len(x), len(w)),
        "It is the last kernel's loop, with a product in it.",
        "There are n - S + 1 outputs. Window i starts at `x[i]`.",
    ),
]
