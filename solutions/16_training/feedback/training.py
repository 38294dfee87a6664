"""Training: a pool and its gradient, a measured gradient, and the loop."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod

import numpy as np

from convlab.checks.cases import Case, Random, sizes, values
from convlab.checks.exercise import Mistake
from convlab.checks.function import Function
from convlab.core.layouts import Array
from convlab.ops import conv2d, conv2d_backward_filter


def pool_cases(rng: Random) -> Iterator[Case]:
    (N, C), (H, W) = sizes(rng, 2, 2, 3), sizes(rng, 2, 7, 11)
    small = (1, 1, 2, 4), (1, 2, 4, 6), (1, 1, 3, 5), (1, 1, 2, 9), (1, 1, 9, 2)
    for shape, size in *((shape, 2) for shape in small), ((N, C, H, W), 3):
        distinct = rng.permutation(prod(shape)).reshape(shape) - prod(shape) + 2  # mostly negative
        yield {"x": distinct / 4, "size": size}


def windows(x: Array, size: int) -> Array:
    N, C, H, W = x.shape
    P, Q = H // size, W // size
    return x[:, :, : P * size, : Q * size].reshape(N, C, P, size, Q, size)


def gradient_cases(rng: Random) -> Iterator[Case]:
    for case in pool_cases(rng):
        x, size = case["x"], case["size"]
        N, C, H, W = x.shape
        yield {"x": x, "dy": values(rng, N, C, H // size, W // size) / 2, "size": size}


def pool_gradient(
    x: Array, dy: Array, size: int, share: Callable[[Array], Array] | None = None
) -> Array:
    cells = windows(x, size)
    won = share(cells) if share else cells == cells.max((3, 5), keepdims=True)
    N, C, P, Q = dy.shape
    dx = np.zeros(x.shape)
    dx[:, :, : P * size, : Q * size] = (won * dy[:, :, :, None, :, None]).reshape(
        N, C, P * size, -1
    )
    return dx


def bumpy_loss(w: Array) -> float:
    """Each weight's slope depends on all the others, so one that is not put back shows."""
    amounts = np.arange(1, w.size + 1).reshape(w.shape)
    return float((amounts * w**3).sum() + w.sum() ** 2)


def slope_cases(rng: Random) -> Iterator[Case]:
    K, C, R = sizes(rng, 3, 2, 4)
    for shape, h in ((2,), 0.5), ((2, 3), 0.25), ((K, C, R, 2), 0.125):
        w = values(rng, *shape[::-1]).T / 16  # not contiguous
        yield {"loss": bumpy_loss, "w": w, "h": h}


def slopes(loss: Callable[[Array], float], w: Array, h: float, back: int = 1) -> Array:
    nudges = h * np.eye(w.size).reshape(-1, *w.shape)
    rises = [loss(w + nudge) - loss(w - back * nudge) for nudge in nudges]
    return np.reshape(rises, w.shape) / ((1 + back) * h)


def slopes_left_nudged(loss: Callable[[Array], float], w: Array, h: float) -> Array:
    earlier = h * np.tri(w.size, k=-1).reshape(-1, *w.shape)
    return np.reshape(
        [slopes(loss, w - moved, h).flat[i] for i, moved in enumerate(earlier)], w.shape
    )


def epoch_cases(rng: Random) -> Iterator[Case]:
    for N, C, K, batch in (1, 1, 2, 1), (2, 1, 2, 2), (4, 2, 3, 2), (7, 2, 3, 3):
        w = rng.normal(size=(K, C, 2, 3)) / 2
        w[0], w[1] = abs(w[0]), -abs(w[1])  # on pixels above 0, ReLU passes one map and stops one
        yield {
            "x": rng.uniform(0.1, 1, (N, C, 5, 8)),
            "labels": rng.permutation(N) % 3,
            "w": w,
            "v": rng.normal(size=(3, K * 2 * 3)) / 2,
            "rate": 0.25,
            "batch": batch,
        }


def train_epoch(
    x: Array, labels: Array, w: Array, v: Array, rate: float, batch: int, slip: str = ""
) -> tuple[Array, Array]:
    order = np.arange(len(x))
    batches = np.split(order, range(batch, len(x), batch))
    for part in np.array_split(order, len(batches)) if slip == "even" else batches:
        if slip == "last" and len(part) < batch:
            break
        images, right = x[part], np.eye(len(v))[labels[part]]
        y = conv2d(images, w)
        active = np.maximum(y, 0)
        pooled = windows(active, 2).max((3, 5))
        flat = pooled.reshape(len(images), -1)
        logits = flat @ v.T
        powers = np.exp(logits - logits.max(1, keepdims=True))
        images_counted = {"sum": 1, "batch": batch}.get(slip, len(images))
        dy = (powers / powers.sum(1, keepdims=True) - right) / images_counted
        new_v = v - rate * dy.T @ flat
        dflat = dy @ (new_v if slip == "early" else v)
        pooled_from = active if slip == "relu, ties" else y
        dactive = pool_gradient(pooled_from, dflat.reshape(pooled.shape), 2)
        if slip == "relu, first":  # argmax picks the first of a window's zeros
            dactive = pool_gradient(
                active - 1e-12 * np.arange(y.size).reshape(y.shape), dflat.reshape(pooled.shape), 2
            )
        dw = conv2d_backward_filter(
            images, dactive if slip.startswith("relu") else dactive * (y > 0), w.shape
        )
        w, v = w - rate * dw, new_v
    return w, v


NO_RELU = "The gradient also passes where ReLU gave 0. The step back through the ReLU is missing."

EXERCISES = [
    Function(
        name="pool_largest",
        cases=pool_cases,
        reference=lambda x, size: windows(x, size).max((3, 5)),
        mistakes=[
            Mistake(
                "averaged",
                "That is each window's mean, not its largest.",
                lambda x, size: windows(x, size).mean((3, 5)),
            ),
            Mistake(
                "window_axes",
                "The reshape takes size * size neighbours along a row for a window. But a "
                "window's pixels lie in several rows, so each axis must be split where it stands.",
                lambda x, size: (
                    windows(x, size).reshape(*x.shape[:2], x.shape[2] // size, -1, size**2).max(4)
                ),
            ),
            Mistake(
                "started_from_zero",
                "It never goes below 0, but the largest of a window can be negative.",
                lambda x, size: windows(x, size).max((3, 5)).clip(0),
            ),
            Mistake(
                "ignored_setting",
                "A window starts at every pixel, so the windows overlap. Each should start where "
                "the one before it ends.",
                lambda x, size: np.lib.stride_tricks.sliding_window_view(
                    x, (size, size), (2, 3)
                ).max((4, 5)),
            ),
        ],
        hints=[
            "No idea? The output has a cell for each whole window. Loops are welcome.",
            "A reshape that fails? First cut off the rows and columns that are left over. Then "
            "reshape to (N, C, P, size, Q, size).",
        ],
    ),
    Function(
        name="pool_gradient",
        cases=gradient_cases,
        reference=pool_gradient,
        mistakes=[
            Mistake(
                "gradient_to_all",
                "Every cell of a window gets its gradient. Only the largest should.",
                partial(pool_gradient, share=np.ones_like),
            ),
            Mistake(
                "averaged",
                "It shares the gradient equally, as for an average pool. The largest takes it all.",
                lambda x, dy, size: pool_gradient(x, dy, size, np.ones_like) / size**2,
            ),
            Mistake(
                "swapped_h_w",
                "Within each window, the largest cell's row and column have changed places.",
                partial(
                    pool_gradient,
                    share=lambda cells: (cells == cells.max((3, 5), keepdims=True)).swapaxes(3, 5),
                ),
            ),
            Mistake(
                "scaled",
                "The gradient is multiplied by the largest value. The pool passes that value on "
                "as it is, so its slope is 1.",
                partial(
                    pool_gradient,
                    share=lambda cells: cells * (cells == cells.max((3, 5), keepdims=True)),
                ),
            ),
        ],
        hints=[
            "No idea? Start from zeros in the shape of x. For each window, find its largest cell, "
            "and write that window's dy there.",
            "Within one window, `window == window.max()` marks the cell.",
        ],
    ),
    Function(
        name="measured_gradient",
        cases=slope_cases,
        reference=slopes,
        mistakes=[
            Mistake(
                "one_sided",
                "It moves each weight only up. Compare the losses at +h and at -h.",
                partial(slopes, back=0),
            ),
            Mistake(
                "slope_scale",
                "The slopes are twice too steep. The two losses are 2h apart.",
                lambda **case: 2 * slopes(**case),
            ),
            Mistake(
                "slope_scale",
                "It divides by 2 and then multiplies by h, for want of brackets. It should divide "
                "by the whole distance between the two nudges.",
                lambda h, **case: h * h * slopes(h=h, **case),
            ),
            Mistake(
                "not_put_back",
                "A weight stays nudged while the next is measured. Put each back first.",
                slopes_left_nudged,
            ),
            Mistake(
                "no_copy",
                "Every slope is 0, as when both losses see the same weights. Either the two "
                "nudges go into one array and cancel, or they go into a copy that the loss never "
                "sees.",
                lambda w, **_: 0 * w,
            ),
        ],
        hints=[
            "No idea? Visit each weight in turn, as `np.ndindex` does, and nudge a copy of w.",
            "All zeros? `w.ravel()` may be a copy, so that writing to it leaves w as it was.",
            "Only the first slope right? Each weight must be back in place before the next moves.",
        ],
    ),
    Function(
        name="train_epoch",
        cases=epoch_cases,
        reference=train_epoch,
        may_call=r"convlab\..*\.(conv2d|conv2d_backward_filter|im2col)",
        mistakes=[
            Mistake(id, advice, partial(train_epoch, slip=slip))
            for slip, id, advice in [
                *(
                    (slip, "relu_gradient", NO_RELU)
                    for slip in ("relu", "relu, ties", "relu, first")
                ),
                (
                    "even",
                    "batch_sizes",
                    "The batches are evened out, as `array_split` does. Only the last should be "
                    "smaller.",
                ),
                (
                    "early",
                    "updated_too_early",
                    "The gradient goes back through the new v. Compute both gradients first.",
                ),
                ("sum", "loss_scale", "The loss is a mean: divide by the images in the batch."),
                (
                    "batch",
                    "loss_scale",
                    "The loss is always divided by `batch`, but the last batch is smaller.",
                ),
                ("last", "dropped_batch", "The images that are left over make a last batch too."),
            ]
        ],
        hints=[
            "No idea? Write the forward pass for one batch, and keep each array. Then write one "
            "line for each step's gradient, from the last step to the first.",
            "The lesson's `cross_entropy` gives the logits' gradient, and its table takes "
            "that back to the pool. Mind that the last batch is smaller.",
            "The logits' gradient is (softmax - right) / n, where `right` has a 1 at each "
            "label, and n counts this batch's images. After `pool_gradient`, multiply by `y > "
            "0`, where y is the convolution's output. Then "
            "`convlab.conv2d_backward_filter(images, dy, w.shape)` gives dw.",
        ],
    ),
]
