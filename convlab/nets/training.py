"""Train a small network to read handwritten digits: forward, backward, and a step downhill.

    (N, 1, 8, 8) -> conv, ReLU, pool -> (N, 16, 4, 4) -> conv, ReLU, pool -> (N, 32, 2, 2) -> 10

digits.csv.gz is scikit-learn's unchanged copy of the test part of "Optical Recognition of
Handwritten Digits", by E. Alpaydin and C. Kaynak (1998), https://doi.org/10.24432/C50P49, under
CC BY 4.0, https://creativecommons.org/licenses/by/4.0/.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from convlab.core.errors import ShapeError
from convlab.core.layouts import Array
from convlab.core.settings import parse_integer
from convlab.nets.resnet import softmax
from convlab.ops import AlgorithmLike, conv2d, conv2d_backward_data, conv2d_backward_filter

Weights: TypeAlias = dict[str, Array]
Backward: TypeAlias = Callable[[Array, Array, Array], tuple[Array, Array]]  # x, w, dy -> dx, dw

BATCH = 32


def digits(held_out: bool = False) -> tuple[Array, Array]:
    """Images, (N, 1, 8, 8) from 0 to 1, and their labels. Every fifth of 1,797 is held out."""
    table = np.loadtxt(Path(__file__).with_name("digits.csv.gz"), int, delimiter=",")
    rows = table[(np.arange(len(table)) % 5 == 0) == held_out]
    return rows[:, :64].reshape(-1, 1, 8, 8) / 16, rows[:, 64]


def random_weights(seed: int = 0) -> Weights:
    """Starting weights, each scaled by the number of terms in its sum so that none blows up."""
    rng, weights = np.random.default_rng(seed), {}
    for i, shape in enumerate([(16, 1, 5, 5), (32, 16, 3, 3), (10, 128)], start=1):
        weights[f"w{i}"] = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        weights[f"b{i}"] = np.zeros(shape[0])
    weights["w1"] /= 10  # so that what these filters learn stands out from their starting noise
    return weights


def forward(
    weights: Weights, x: Array, algorithm: AlgorithmLike = "auto"
) -> tuple[Array, list[Array]]:
    """The logits, (N, 10), and the arrays that the backward pass will need again."""
    saved = []
    for i in 1, 2:
        edge = weights[f"w{i}"].shape[2] // 2
        x = np.pad(x, ((0, 0), (0, 0), (edge, edge), (edge, edge)))
        y = conv2d(x, weights[f"w{i}"], weights[f"b{i}"], algorithm=algorithm)
        saved += [x, y]
        x = np.maximum(_windows(y).max(0), 0)  # a max pool and ReLU, in either order
    return x.reshape(len(x), -1) @ weights["w3"].T + weights["b3"], [*saved, x]


def loss_and_gradients(
    weights: Weights,
    x: Array,
    labels: Array,
    *,
    backward: Backward | None = None,
    algorithm: AlgorithmLike = "auto",
) -> tuple[float, Weights]:
    """The cross-entropy of a batch, and its gradient for every weight.

    `backward(x, w, dy)` returns (dx, dw) for stride 1 and no padding. Without one, convlab's own
    gradients run on `algorithm`.
    """
    logits, saved = forward(weights, x, algorithm)
    chances, right = softmax(logits), np.eye(10, dtype=bool)[labels]
    loss = -np.log(chances[right].clip(1e-30)).mean()

    dy, x = (chances - right) / len(x), saved.pop()
    gradients = {"w3": dy.T @ x.reshape(len(x), -1), "b3": dy.sum(0)}
    dx = (dy @ weights["w3"]).reshape(x.shape)
    for i in 2, 1:
        y, x, w = saved.pop(), saved.pop(), weights[f"w{i}"]
        dy = _unpool(y, dx) * (y > 0)  # where ReLU gave 0, a small change in y changes nothing
        if backward:
            dx, dw = _checked(backward(x, w, dy), x, w)
        else:
            dx = conv2d_backward_data(dy, w, x.shape, algorithm=algorithm)
            dw = conv2d_backward_filter(x, dy, w.shape, algorithm=algorithm)
        gradients |= {f"w{i}": dw, f"b{i}": dy.sum((0, 2, 3))}
        edge = w.shape[2] // 2
        dx = dx[:, :, edge : x.shape[2] - edge, edge : x.shape[3] - edge]  # drop the padding
    return float(loss), gradients


def training_steps(
    weights: Weights,
    epochs: int = 10,
    learning_rate: float = 0.3,
    *,
    backward: Backward | None = None,
    algorithm: AlgorithmLike = "auto",
) -> Iterator[float]:
    """Train `weights` in place, a step for each loss that you take from this generator."""
    (x, labels), rng = digits(), np.random.default_rng(0)
    for epoch in range(parse_integer("epochs", epochs, 1)):
        rate = learning_rate * (1 - epoch / epochs)  # smaller steps at the end, to settle
        for batch in np.array_split(rng.permutation(len(x)), len(x) // BATCH):
            loss, gradients = loss_and_gradients(
                weights, x[batch], labels[batch], backward=backward, algorithm=algorithm
            )
            for name, gradient in gradients.items():
                weights[name] -= rate * gradient
            yield loss


def accuracy(weights: Weights) -> float:
    """The share of the held-out digits that the network reads rightly."""
    x, labels = digits(held_out=True)
    logits = forward(weights, x)[0]
    return float(((logits.argmax(1) == labels) & np.isfinite(logits).all(1)).mean())


def _windows(y: Array) -> Array:
    """(4, N, K, P/2, Q/2): the four cells of each 2 x 2 window."""
    return np.stack([y[:, :, r::2, s::2] for r, s in np.ndindex(2, 2)])


def _unpool(y: Array, gradient: Array) -> Array:
    """A max pool's gradient: all goes to the largest in each window, or the first of a tie."""
    winners, dy = _windows(y).argmax(0), np.empty_like(y)
    for cell, (r, s) in enumerate(np.ndindex(2, 2)):
        dy[:, :, r::2, s::2] = gradient * (winners == cell)
    return dy


def _checked(result: Any, x: Array, w: Array) -> tuple[Array, Array]:
    """(dx, dw), if their shapes are right: a wrong one could broadcast, and pass in silence."""
    found = [np.shape(part) for part in result] if isinstance(result, tuple | list) else None
    if found != [x.shape, w.shape]:
        raise ShapeError(
            f"backward(x, w, dy) must return (dx, dw), with the shapes {[x.shape, w.shape]}, "
            f"not {found or type(result).__name__}."
        )
    return np.asarray(result[0]), np.asarray(result[1])
