"""What a port may compute in place of an activation, a pooling or another step with no filter."""

from collections.abc import Callable, Iterator
from itertools import permutations, product
from statistics import NormalDist

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convlab.core.layouts import Array
from convlab.diagnosis.porting.graph import CONVOLUTIONS
from convlab.diagnosis.porting.stretch import Stretch, WrongStep
from convlab.diagnosis.words import number

PLACES = np.linspace(-6, 6, 6001)
NORMAL_CDF = np.array([NormalDist().cdf(x) for x in PLACES])  # NumPy has no erf


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _log_softmax(x: Array) -> Array:
    return x - np.logaddexp.reduce(x, 1, keepdims=True)


def _nanmean(taps: Array, axis: int) -> Array:
    """As NumPy's, without its warning about a window that holds only padding."""
    return np.nansum(taps, axis) / np.sum(~np.isnan(taps), axis, np.float32)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "a ReLU": lambda x: x.clip(0),
    "a ReLU6, which clips at 6": lambda x: x.clip(0, 6),
    "min(x, 0), which keeps the negative values": lambda x: np.minimum(x, 0),
    "the test x > 0, which gives 0 or 1": lambda x: np.sign(x).clip(0),
    "the absolute value": abs,
    "a sigmoid": _sigmoid,
    "a hard sigmoid with a slope of 1/6, as in PyTorch": lambda x: (x / 6 + 0.5).clip(0, 1),
    "a hard sigmoid with a slope of 0.2, ONNX's default": lambda x: (x / 5 + 0.5).clip(0, 1),
    "a tanh": np.tanh,
    "a SiLU (swish)": lambda x: x * _sigmoid(x),
    "a hard swish": lambda x: x * (x + 3).clip(0, 6) / 6,
    "the exact GELU": lambda x: x * np.interp(x, PLACES, NORMAL_CDF),
    "a GELU in its tanh form": lambda x: (
        x * _sigmoid(np.sqrt(8 / np.pi) * (x + 0.044715 * x * x * x))
    ),
    "an ELU": lambda x: np.where(x > 0, x, np.expm1(x)),
}
AFTER_SCORES: dict[str, Callable[[Array], Array]] = {
    "a softmax": lambda x: np.exp(_log_softmax(x)),
    "a log softmax": _log_softmax,
    "a sigmoid": _sigmoid,
}
# For each kind of pooling: what its padding holds, and what it makes of a window.
POOLINGS: dict[str, tuple[float, Callable[..., Array]]] = {
    "the maximum": (-np.inf, np.max),
    "the maximum with zeros as padding": (0, np.max),
    "the average of what is inside the image": (np.nan, _nanmean),
    "the average with zeros as padding": (0, np.mean),
    "the minimum": (np.inf, np.min),
    "the sum": (0, np.sum),
}
POOLING_WORDS = (
    "Each window gives",
    "The window's size is",
    "The width of the padding before the image is",
    "The result's size, which ceil_mode changes too, is",
)
# For each way to resize m values to n: the place in the input that output i is taken from.
RESIZINGS: dict[str, Callable[[Array, int, int], Array]] = {
    "takes the nearest pixel, rounded down": lambda i, m, n: i * m // n,
    "is linear, with half-pixel centres": lambda i, m, n: (i + 0.5) * m / n - 0.5,
    "is linear, with align_corners": lambda i, m, n: i * (m - 1) / max(n - 1, 1),
    "is linear, with no half-pixel offset, as in TensorFlow 1": lambda i, m, n: i * m / n,
}
ACTIVATION_OPS = "clip", "leakyrelu", "sigmoid", "hardsigmoid", "hardswish", "silu", "gelu", "tanh"


def _activated(stretch: Stretch, name: str) -> str:
    """The tensor that this step is an activation of, if any.

    ONNX may spell one out, as x * sigmoid(x) for SiLU. That is recognised by its values.
    """
    (op, inputs, _), y = stretch.nodes[name], stretch[name]
    if op.lower().replace("_", "") in ACTIVATION_OPS:
        return inputs[0]
    some = np.s_[:: y.size // 1000 + 1]
    for source in stretch.earlier(name, y.shape) if op.lower() in ("mul", "div") else ():
        results = (function(stretch[source].ravel()[some]) for function in ACTIVATIONS.values())
        if any(np.allclose(each, y.ravel()[some], 0, abs(y).max() / 1000) for each in results):
            return source
    return ""


def of_activation(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    if not (source := _activated(stretch, name)):
        return
    x, fix = stretch[source], "Apply the model's activation here, to every value."
    yield WrongStep(x, "missing_step", "The activation is missing.", fix)
    for what, function in ACTIVATIONS.items():
        yield WrongStep(function(x), "activation", f"The activation is {what}.", fix)
    if (before := stretch.nodes.get(source)) and before.op == "Add":
        what = "The activation comes before the shortcut is added, and not after."
        for a, b in permutations(before.inputs):
            y = stretch.redo(name, {source: stretch[a]}) + stretch[b]
            yield WrongStep(y, "activation", what, "Add the shortcut first.")
    if stretch.nodes[name].op.lower().replace("_", "") in ("clip", "leakyrelu") and x.min() < 0:
        _, y = stretch.fit(name, [np.minimum(x, 0)])
        slope = y.flat[x.argmin()] / x.min()
        what = f"The activation is a leaky ReLU, with a slope of {number(slope, 3)}."
        yield WrongStep(y, "activation", what, fix)
    low, high = stretch.got.min(), stretch.got.max()
    if stretch.is_int8 and low > 0:
        what = f"The activation clips at {number(low)}, as when it clips the integers at 0."
        yield WrongStep(x.clip(low), "activation", what, "Clip them at their zero point.")
    elif not stretch.is_int8:
        what = f"The activation clips to {number(low)}..{number(high)}."
        yield WrongStep(x.clip(low, high), "activation", what, fix)


def of_stored_type(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    if not stretch.is_int8 and (y := stretch[name]).dtype.kind == "f":
        what = "The result is kept in an integer, which cuts off its fractions."
        yield WrongStep(np.trunc(y), "truncated", what, "Give it a float type.")


def extra_step(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    if stretch.nodes[name].op not in (*CONVOLUTIONS, "BatchNormalization", "Add"):
        return
    y, fix = stretch[name], "The model has none here. Remove it, or save the tensor before it."
    what = "Negative values become 0: a ReLU comes after this step, or is fused into it."
    yield WrongStep(y.clip(0), "activation", what, fix)
    for what, function in AFTER_SCORES.items() if y.ndim == 2 else ():
        yield WrongStep(function(y), "activation", f"The scores go through {what}.", fix)


def of_shortcut(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    node = stretch.nodes[name]
    if node.op != "Add" or not all(each in stretch.nodes for each in node.inputs):
        return
    depth: dict[str, int] = {}  # the most convolutions between the input and each tensor
    for each, (op, inputs, _) in stretch.nodes.items():
        depth[each] = (op in CONVOLUTIONS) + max([0, *(depth.get(i, 0) for i in inputs)])
    shortcut, main = (stretch[each] for each in sorted(node.inputs, key=depth.__getitem__))
    if shortcut.shape != main.shape:
        return
    fix = "Add the shortcut to the branch once, before the activation."
    yield WrongStep(main, "missing_step", "The shortcut is not added.", fix)
    yield WrongStep(shortcut, "missing_step", "The shortcut overwrites the branch.", fix)
    what = "A ReLU comes before the shortcut is added."
    yield WrongStep(main.clip(0) + shortcut, "activation", what, fix)
    others = {
        "A ReLU is applied to the shortcut.": main + shortcut.clip(0),
        "The shortcut is added twice.": main + 2 * shortcut,
        "The shortcut is subtracted.": main - shortcut,
        "The shortcut and the branch are averaged.": (main + shortcut) / 2,
        "The shortcut and the branch are multiplied.": main * shortcut,
        "The larger of the shortcut and the branch is taken.": np.maximum(main, shortcut),
    }
    for what, y in others.items():
        yield WrongStep(y, "shortcut", what, fix)
    (a, b, c), y = stretch.fit(name, [main, shortcut, np.ones_like(main)])
    if abs(b) > 0.02:  # or else the branch alone is wrong
        what = f"The sum is {1 + a:.3g} * branch + {1 + b:.3g} * shortcut"
        what += f" + {c:.3g}." if abs(c) > abs(main).mean() / 50 else "."
        if stretch.is_int8:
            fix = "Integers with different scales cannot be added as they are. Subtract each one's "
            fix += "zero point, and bring both to the scale of the sum first."
        yield WrongStep(y, "shortcut", what, fix)


def of_pooling(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    node, right = stretch.nodes[name], stretch[name]
    is_pooling = "pool" in node.op.lower() or node.op.lower().endswith("mean")
    if not is_pooling or (x := stretch[node.inputs[0]]).ndim not in (3, 4):
        return
    fix = f"Pool as the model's {node.op} does."
    if right.size == x.shape[0] * x.shape[1]:
        yield from _of_global_pooling(stretch, name, x if x.ndim == 4 else x[:, :, None], fix)
        return
    stride, counts = round(x.shape[2] / right.shape[2]), {right.shape[2:], stretch.got.shape[2:]}
    sizes = dict.fromkeys((3, 2, 1, min(max(stride, 1), 8)))
    tried = {
        (kind, size, before, count): _pooled(x, kind, size, stride, before, count)
        for size, before, count, kind in product(sizes, (1, 0), counts, POOLINGS)
        if before < size
        and len(count) == x.ndim - 2
        and min(np.subtract(count, right.shape[2:])) > -3
    }
    like_the_model = (
        s for s, y in tried.items() if y.shape == right.shape and np.allclose(y, right)
    )
    meant = next(like_the_model, (None,) * 4)

    def differences(settings: tuple[object, ...]) -> list[str]:
        return [
            f"{part} {own}." if models is None else f"{part} {own}, not {models}."
            for part, own, models in zip(POOLING_WORDS, settings, meant, strict=True)
            if own != models
        ]

    for settings in sorted(tried, key=lambda each: len(differences(each))):
        yield WrongStep(tried[settings], "pooling", " ".join(differences(settings)), fix)


def _pooled(x: Array, kind: str, size: int, stride: int, before: int, count: Array) -> Array:
    fill, reduce = POOLINGS[kind]
    sides = [
        (before, max(0, stride * n + size - m)) for n, m in zip(count, x.shape[2:], strict=True)
    ]
    padded = np.pad(x, [(0, 0), (0, 0), *sides], constant_values=fill)
    windows = sliding_window_view(padded, (size,) * len(count), tuple(range(2, x.ndim)))
    taken = windows[:, :, *(np.s_[: n * stride : stride] for n in count)]
    return reduce([taken[..., *tap] for tap in np.ndindex(taken.shape[x.ndim :])], axis=0)


def _of_global_pooling(stretch: Stretch, name: str, x: Array, fix: str) -> Iterator[WrongStep]:
    right, (H, W) = stretch[name], x.shape[2:]
    others = {
        "its maximum": x.max((2, 3)),
        "its sum, which is not divided": x.sum((2, 3)),
        "its first pixel": x[:, :, 0, 0],
        "its middle pixel": x[:, :, H // 2, W // 2],
        "its last pixel": x[:, :, -1, -1],
        "the average of its first row": x[:, :, 0].mean(2),
    }
    for what, y in others.items():
        yield WrongStep(y.reshape(right.shape), "pooling", f"Each channel gives {what}.", fix)
    for n, divisor in product(range(2, min(H, W, 8)), (0, H * W)):
        y = x[:, :, :n, :n].sum((2, 3)).reshape(right.shape) / (divisor or n * n)
        yield WrongStep(y, "pooling", f"Only the first {n}x{n} of {H}x{W} pixels count.", fix)
    (more,), y = stretch.fit(name, [right])
    what = f"Each channel's sum is divided by {number(H * W / (1 + more), 3)}, not by {H * W}."
    yield WrongStep(y, "scaled", what, fix)


def of_resize(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    node = stretch.nodes[name]
    for how, place in RESIZINGS.items() if node.op in ("Resize", "interpolate") else ():
        y = stretch[node.inputs[0]]
        for axis, (m, n) in enumerate(zip(y.shape, stretch[name].shape, strict=True)):
            if m != n:
                weights = 1 - abs(place(np.arange(n), m, n).clip(0, m - 1) - np.arange(m)[:, None])
                y = np.moveaxis(np.moveaxis(y, axis, -1) @ weights.clip(0), -1, axis)
        yield WrongStep(y, "resizing", f"The resizing {how}.", "Use the model's mode and offsets.")


def of_batch_norm(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    node = stretch.nodes[name]
    if node.op != "BatchNormalization" or not all(node.inputs):
        return
    x, epsilon = stretch[node.inputs[0]], node.settings["epsilon"]
    gamma, beta, mean, variance = (
        stretch[each].reshape(-1, *[1] * (x.ndim - 2)) for each in node.inputs[1:]
    )
    deviation, axes = np.sqrt(variance + epsilon), (0, *range(2, x.ndim))
    own = x - x.mean(axes, keepdims=True), np.sqrt(x.var(axes, keepdims=True) + epsilon)
    normal = (x - mean) / deviation
    others = {
        "is missing": x,
        "is applied twice": (stretch[name] - mean) / deviation * gamma + beta,
        "is in training mode, and uses this batch's statistics": own[0] / own[1] * gamma + beta,
        "has not loaded its running mean and variance": x / np.sqrt(1 + epsilon) * gamma + beta,
        "takes no square root": (x - mean) / deviation**2 * gamma + beta,
        "does not subtract the mean": x / deviation * gamma + beta,
        "has gamma and beta exchanged": normal * beta + gamma,
        "has no gamma or beta": normal,
        "adds epsilon after the root": (x - mean) / (np.sqrt(variance) + epsilon) * gamma + beta,
    }
    for other in 1e-2, 1e-3, 1e-4, 2e-5, 1e-5, 1e-6, 0:
        y = (x - mean) / np.sqrt(variance + other) * gamma + beta
        others[f"has an epsilon of {other:g}, not {epsilon:.3g}"] = y
    fix = "In eval mode, it is (x - mean) / sqrt(variance + epsilon) * gamma + beta."
    for what, y in others.items():
        what = f"The batch norm {what}. So each channel has a wrong scale or offset."
        yield WrongStep(y, "batch_norm", what, fix)
