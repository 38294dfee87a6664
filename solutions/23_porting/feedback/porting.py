"""Porting: a camera's frame, a depthwise kernel, each layer's own error, and a broken port."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import combinations

import numpy as np

from convlab.checks.cases import Case, Random, sizes, values
from convlab.checks.exercise import Mistake
from convlab.checks.function import Function
from convlab.core.layouts import Array
from convlab.ops import conv2d

CONV2D = r"convlab\..*\.conv2d"


def combined(advice: dict[str, str]) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Every set of a port's faults that may be left, with the id and advice of its first."""
    for count in range(1, len(advice) + 1):
        for faults in combinations(advice, count):
            left = "That is the only fault." if count == 1 else f"That is one of {count} faults."
            yield faults[0], f"{advice[faults[0]]} {left}", faults


FRAME_FAULTS = {
    "reshaped": "The bytes are taken for whole planes, but a pixel's colours lie side by side.",
    "row_step": "The unused bytes at the end of a row are taken for pixels.",
    "reversed_channels": "Channel 0 is blue, where the model expects red.",
}


def from_frame(data: Array, H: int, W: int, step: int, faults: Collection[str] = ()) -> Array:
    used = data[: 3 * H * W] if "row_step" in faults else data.reshape(H, step)[:, : 3 * W]
    if "reshaped" in faults:
        x = used.reshape(1, 3, H, W)
    else:
        x = used.reshape(1, H, W, 3).transpose(0, 3, 1, 2)
    return (x if "reversed_channels" in faults else x[:, ::-1]) / 255


def frame_cases(rng: Random) -> Iterator[Case]:
    for H, W, unused in (1, 2, 0), (2, 1, 1), (2, 3, 3), (*sizes(rng, 2, 4, 7), 2):
        step = 3 * W + unused
        data = rng.permutation(256)[: H * step].astype(np.uint8)
        yield {"data": data, "H": H, "W": W, "step": step}


def from_depthwise(kernel: Array, order: str = "cmrs") -> Array:
    return np.einsum(f"rscm->{order}", kernel).reshape(-1, 1, *kernel.shape[:2])


def kernel_cases(rng: Random) -> Iterator[Case]:
    for shape in (1, 2, 2, 1), (1, 1, 2, 2), (2, 2, 2, 3), sizes(rng, 4, 2, 5):
        yield {"kernel": values(rng, *shape) / 4}


def layer(x: Array, w: Array) -> Array:
    return conv2d(x, w, padding=1).clip(0)


def own_errors(
    x: Array, filters: list[Array], dumps: list[Array], faults: Collection[str] = ()
) -> list[float]:
    errors = []
    for w, dump in zip(filters, dumps, strict=True):
        right = layer(x, w)
        N, K, P, Q = right.shape
        got = dump.reshape(N, P, Q, K).transpose(0, 3, 1, 2)
        if "reshaped" in faults:
            got = dump.reshape(right.shape)
        errors.append(float(np.linalg.norm(got - right) / np.linalg.norm(right)))
        x = right if "error_so_far" in faults else got
    return errors


def dump_cases(rng: Random) -> Iterator[Case]:
    """One layer of each port flips its filters. The weights lean positive, so no map is all 0."""
    for channels, wrong, N, size in [
        ((1, 2), 0, 1, (2, 3)),
        ((1, 2, 2), 0, 1, (3, 2)),
        ((3, 4, 2, 5, 3), int(rng.integers(3)), 2, sizes(rng, 2, 4, 7)),
    ]:
        x = y = abs(values(rng, N, channels[0], *size)) / 4
        filters, dumps = [], []
        for i, K in enumerate(channels[1:]):
            w = rng.integers(-3, 5, (K, y.shape[1], 3, 3)) / 8
            w[0] = np.arange(1, 10).reshape(3, 3) / 16
            y = layer(y, w[..., ::-1, ::-1] if i == wrong else w)
            filters.append(w)
            dumps.append(y.transpose(0, 2, 3, 1).flatten())
        yield {"x": x, "filters": filters, "dumps": dumps}


STEM_FAULTS = {
    "transposed_filter": "The first wrong layer is the convolution: each filter's rows and "
    "columns have changed places.",
    "padding_side": "The first wrong layer is the convolution: along an axis of even size, every "
    "window starts one pixel too early.",
    "norm_epsilon": "The first wrong layer is the batch norm: its values are too far from beta, "
    "above all where the variance is small.",
    "no_ceiling": "The first wrong layer is the ReLU, and only where the values are large.",
}


def mobile_stem(
    x: Array, kernel: Array, norm: Array, faults: Collection[str] = ()
) -> tuple[Array, Array, Array]:
    gamma, beta, mean, variance = norm[:, :, None, None]
    w = kernel.T if "transposed_filter" in faults else kernel.transpose(3, 2, 0, 1)
    conv = conv2d(x, w, stride=2, padding=1 if "padding_side" in faults else "same")
    epsilon = 1e-5 if "norm_epsilon" in faults else 1e-3
    normed = gamma * (conv - mean) / np.sqrt(variance + epsilon) + beta
    ceiling = np.inf if "no_ceiling" in faults else 6
    return conv, normed, normed.clip(0, ceiling)


def stem_cases(rng: Random) -> Iterator[Case]:
    H, W = sizes(rng, 2, 3, 5)
    for shape, K in ((1, 1, 3, 3), 1), ((1, 1, 2, 4), 1), ((1, 2, 5, 4), 3), ((2, 3, 2 * H, W), 4):
        gamma, variance = rng.integers(2, 9, K) / 4, rng.integers(5, 90, K) / 1000
        yield {
            "x": values(rng, *shape) / 32,
            "kernel": values(rng, 3, 3, shape[1], K) / 32,
            "norm": np.array([gamma, values(rng, K) / 4, values(rng, K) / 8, variance]),
        }


EXERCISES = [
    Function(
        name="from_frame",
        cases=frame_cases,
        reference=from_frame,
        mistakes=[
            Mistake(first, advice, partial(from_frame, faults=faults))
            for first, advice, faults in combined(FRAME_FAULTS)
        ],
        hints=[
            "No idea? Describe the memory as it is, and only then move the axes.",
            "Wrong from the second row on? Each row takes `step` bytes, and only the first of "
            "them are pixels.",
            "The pixels are `data.reshape(H, step)[:, : 3 * W]`. Reshape those to (1, H, W, "
            "3), reverse the last axis, and transpose.",
        ],
    ),
    Function(
        name="from_depthwise",
        cases=kernel_cases,
        reference=from_depthwise,
        mistakes=[
            Mistake(
                "multiplier_order",
                "The filters are listed with the channel fastest, so they meet other channels "
                "than their own. One channel's filters must be neighbours.",
                partial(from_depthwise, order="mcrs"),
            ),
            Mistake(
                "reshaped",
                "The kernel is only reshaped. R and S must move to the end first.",
                partial(from_depthwise, order="rscm"),
            ),
            Mistake(
                "transposed_filter",
                "Each filter's rows and columns have changed places.",
                partial(from_depthwise, order="cmsr"),
            ),
        ],
        hints=[
            "No idea? When `reshape` merges two axes, the second one counts fastest.",
            "To get `c * M + m`, the axes must be in the order C, M, R, S before the reshape.",
        ],
    ),
    Function(
        name="own_errors",
        cases=dump_cases,
        reference=own_errors,
        may_call=CONV2D,
        mistakes=[
            Mistake(first, advice, partial(own_errors, faults=faults))
            for first, advice, faults in combined(
                {
                    "reshaped": "A dump is read as channels-first, but was written channels-last.",
                    "error_so_far": "Each layer reads the model's last output, so one mistake is "
                    "blamed on all the layers after it. Give it the port's.",
                }
            )
        ],
        hints=[
            "No idea? For each layer compute `right`, and use its shape to read the dump.",
            "If `right` is (N, K, P, Q), the dump is (N, P, Q, K). Reshape it, then transpose.",
            "Wrong only after the first layer? The next input is the dump, and not `right`.",
        ],
    ),
    Function(
        name="mobile_stem",
        cases=stem_cases,
        reference=mobile_stem,
        may_call=CONV2D,
        mistakes=[
            Mistake(first, advice, partial(mobile_stem, faults=faults))
            for first, advice, faults in combined(STEM_FAULTS)
        ],
        hints=[
            "No idea? Check the broken port as it is, and hold each of its lines against the "
            "lesson's table of Keras's conventions.",
            'Item [0] is wrong? `.T` reverses all four axes. And what does "same" do at stride 2?',
            "Item [1] or [2] is wrong? Look up Keras's epsilon, and read the third layer again.",
        ],
    ),
]
