"""Fit a scale and an offset: to the result, to the input, or to each of their channels."""

from collections.abc import Iterator
from math import prod

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.fitting import TINY, Data, Fit, solved
from convlab.diagnosis.reference import compute
from convlab.diagnosis.words import digits_to_differ, listed, number, runs

ENOUGH_PARTS, MOST_PARTS = 1_000_000, 15_000_000  # values that a fit for the input channels uses
FEWEST_CELLS = 49
PREPARE = "Prepare the input as the model was trained: its range, its mean and its deviation."
FOLD = (
    "Look at the steps near it that scale each channel. A batch norm must be in eval mode, have "
    "this layer's own gamma, beta, mean and variance, and be applied once to the output channels, "
    "with the scale gamma / sqrt(variance + epsilon)."
)


def _numbers(values: Array, usual: float) -> str:
    """A few values, or the range of many."""

    def shown(value: float) -> str:
        return number(value, min(6, digits_to_differ(value, usual)))

    values = np.where(abs(values - usual) < 1e-6 * abs(values - usual).max(), usual, values).ravel()
    if len(values) == 1 and usual == 1 and 0 < abs(values[0]) < 0.9:
        return f"{shown(values[0])} (1/{number(1 / values[0])})"
    if len(values) <= 4:
        return listed([shown(value) for value in values])
    return f"from {shown(values.min())} to {shown(values.max())}"


def _is_near(values: Array, others: Array) -> bool:
    return bool(np.median(abs(values - others)) < np.median(abs(others)) / 50)


def _zero_point(data: Data, name: str, offset: Array) -> str:
    """If an offset is a known zero point, what was done with that."""
    zero = data.case.zero_points.get(name, 0)
    slips = (
        {-1: "is not added", -2: "is subtracted"}
        if name == "got"
        else {1: "is not subtracted", 2: "is added"}
    )
    for times, slip in slips.items():
        if np.any(zero) and np.allclose(offset, times * zero, atol=0.6):
            return f" So the zero point of {name}, {_numbers(np.array([zero]), 0)}, {slip}."
    return ""


def for_all_channels(data: Data) -> Iterator[Fit]:
    """One number or two for the whole layer."""
    result, one = data.sums + data.bias, np.ones_like(data.sums)
    (a,), y = data.solve([result], False)
    what = f"The result is multiplied by a constant factor: {_numbers(1 + a, 1)}."
    fix = "Look for a scale that is missing or used twice"
    if data.case.is_quantized:
        fix = "Rescale by x.scale * w.scale / the result's scale. A factor of 2 is a wrong shift."
    else:
        fix += ", such as the 255 of a photo's pixels." if data.x.shape[1] <= 3 else "."
    yield Fit(y, ("scaled",), what, fix, 1)
    (a,), y = data.solve([data.sums], False)
    what = f"x or w is multiplied by a constant factor, {_numbers(1 + a, 1)}. The bias is right."
    yield Fit(y, ("scaled",), what, fix, 1)
    (b,), y = data.solve([one], False)
    what = f"The result has a constant offset: {_numbers(b, 0)}.{_zero_point(data, 'got', b)}"
    yield Fit(y, ("offset",), what, "Start each sum from its bias, and add nothing else.", 1)
    (a, b), y = data.solve([result, one], False)
    what = f"The result is multiplied by {_numbers(1 + a, 1)}, and {_numbers(b, 0)} is added."
    yield Fit(y, ("scaled", "offset"), what, fix, 2)

    borders = {"": data.convolve(np.ones_like(data.x), data.w)}
    if data.case.spec.of == "forward":
        borders[", and to its padding"] = (
            data.w.reshape(len(data.w), -1).sum(1)[:, None] * data.gain
        )
    for where, of_ones in borders.items():
        (b,), y = data.solve([of_ones * one], False)
        zero_point = _zero_point(data, "x", b)
        what = f"An offset of {_numbers(b, 0)} is added to every value of x{where}.{zero_point}"
        fix = "Subtract the zero point from each value before you multiply."
        yield Fit(y, ("offset",), what, fix if zero_point else f"{PREPARE} Or: {fix.lower()}", 1)
    (a, b), y = data.solve([data.sums, borders[""]], False)
    what = f"x is multiplied by {_numbers(1 + a, 1)}, and an offset of {_numbers(b, 0)} is added."
    yield Fit(y, ("scaled", "offset"), what, PREPARE, 2)
    (b,), y = data.solve([data.convolve(data.x, np.ones_like(data.w))], False)
    what = f"An offset of {_numbers(b, 0)} is added to every weight.{_zero_point(data, 'w', b)}"
    yield Fit(y, ("offset",), what, "Subtract the filter's zero point from each weight.", 1)


def bias_by_position(data: Data) -> Iterator[Fit]:
    """A bias that is indexed as the other layout needs it."""
    N, K, *size = data.shape
    positions = np.arange(data.got.size)
    channels_last = np.moveaxis(positions.reshape(N, *size, K), -1, 1)
    for index in positions.reshape(data.shape) % K, channels_last // prod(size) % K:
        y = data.right - data.bias + data.bias[data.rows(index), 0]
        what = "The bias goes by an output's place in memory, as if that had the other layout."
        fix = (
            "Output i has channel i % K with channels last, and i / (P*Q) % K with channels first."
        )
        yield Fit(y, ("bias",), what, fix)


def for_each_output_channel(data: Data) -> Iterator[Fit]:
    K, one = len(data.sums), np.ones_like(data.sums)
    spread = (data.sums * data.unclipped).std(1)
    told = spread > 1e-3 * np.median(spread)  # a dead channel fits any scale
    if K == 1 or not told.any():
        return
    (b,), y = data.solve([one], True)
    what = f"Each output channel has an offset of its own: {_numbers(b[told], 0)}."
    fix = "Check the bias. With a batch norm folded in, it is beta + (bias - mean) * scale."
    used, meant = data.bias[:, 0] + b, data.bias[:, 0]
    if meant.any() and np.allclose(np.sort(used), np.sort(meant), atol=abs(b).max() / 100):
        what += " The right biases are all there, but on other channels."
    elif meant.any() and np.ptp(b[told] / meant[told]) < abs(b[0] / meant[0]) / 100:
        what += f" So the bias is multiplied by {number(np.median(used[told] / meant[told]))}."
    yield Fit(y, ("channel_offset",), what, fix, K)

    for features in [data.sums + data.bias], [data.sums], [data.sums, one]:
        (a, *b), y = data.solve(features, True)
        what = (
            f"Each output channel is multiplied by a scale of its own: {_numbers(1 + a[told], 1)}."
        )
        if b:
            what += f" It has an offset too: {_numbers(b[0][told], 0)}."
        scales, fix = ((1 + a) * data.gain[:, 0])[told], FOLD
        if np.ptp(scales) < np.ptp(data.gain) / 10:
            what += " So one scale is used for all channels."
        if data.case.is_quantized and not b:
            fix = "Rescale each channel k by its own x.scale * w.scale[k] / the result's scale."
        elif b and _is_near(b[0][told], -data.bias[told, 0]):
            what += " That takes the bias away. So a batch norm that is folded in is left out."
        elif b and _is_near(b[0][told], ((1 + a) * data.bias[:, 0])[told]):
            what += " That adds the bias again. So a batch norm that is folded in is applied again."
        elif abs(np.median(a)) < 0.2 and (a[told].max() < 1e-5 or a[told].min() > -1e-5):
            what += " All err to one side, as when a batch norm has another epsilon."
        yield Fit(
            y,
            ("channel_scale", "channel_offset") if b else ("channel_scale",),
            what,
            fix,
            K * len(features),
        )


def _cells(data: Data) -> Array:
    """The cells of each output channel that a fit for the input channels uses. It may be none."""
    (K, cells), C = data.got.shape, data.x.shape[1]
    count = min(cells, max(FEWEST_CELLS, ENOUGH_PARTS // (K * C)))
    can_fit = data.case.spec.G == 1 and C > 1 and K * C * count <= MOST_PARTS
    return np.random.default_rng(0).permutation(cells)[: count if can_fit else 0]


def _parts(data: Data, x: Array, cells: Array) -> Array:
    """(K, C, cells): what each input channel adds to each output that is not clipped."""
    spec, mode = data.case.spec, data.case.call.padding_mode
    if spec.of == "forward":
        spec, filters = spec._replace(C=1), data.w.swapaxes(0, 1)[:, :, None]
    else:
        spec, filters = spec._replace(K=1), data.w[:, None]
    maps = (compute(spec, mode, x[:, c : c + 1], w, None) for c, w in enumerate(filters))
    weight = data.gain * data.unclipped[:, cells]
    return np.stack([data.rows(y)[:, cells] * weight for y in maps], axis=1)


def _by_channel(data: Data, values: Array) -> Array:
    return values.reshape(-1, *[1] * data.case.spec.rank)


def for_each_input_channel(data: Data) -> Iterator[Fit]:
    """Also with the three colours of a photo in reverse order, which often comes with it."""
    if not len(cells := _cells(data)):
        return
    C, rest = data.x.shape[1], data.without_sums
    target = (data.got - rest)[:, cells, None]
    of_ones = _parts(data, np.ones_like(data.x), cells) if C <= 64 else None
    for x in [data.x, data.x[:, ::-1]] if C == 3 else [data.x]:
        parts = _parts(data, x, cells)
        for features in [parts] if of_ones is None else [parts, np.hstack([parts, of_ones])]:
            gram = np.tensordot(features, features, ((0, 2), (0, 2)))
            amounts = solved(gram, (features @ target).sum(0))[:, 0]
            scales, offsets, is_used = amounts[:C], amounts[C:], np.diag(gram)[:C] > 0
            if is_used.any():  # a channel that is zero in these cells goes with its neighbours
                scales = np.interp(np.arange(C), np.flatnonzero(is_used), scales[is_used])
            if np.allclose(scales, scales > 0.5, 0, 0.1) and np.any(scales[is_used] < 0.5):
                scales = np.rint(scales)  # some channels are left out
            seen = x * _by_channel(data, scales) + (
                _by_channel(data, offsets) if len(offsets) else 0
            )
            words = _input_words(scales, offsets, is_used, x is not data.x)
            yield Fit(rest + data.convolve(seen, data.w), *words, len(amounts))


def _input_words(
    scales: Array, offsets: Array, is_used: Array, is_reversed: bool
) -> tuple[tuple[str, ...], str, str]:
    """The ids, what is wrong, and the fix."""
    used, fix = scales[is_used], PREPARE if len(scales) <= 4 else FOLD
    lost = np.flatnonzero(is_used & (scales < 0.5))
    if (
        len(lost)
        and not is_reversed
        and not len(offsets)
        and np.allclose(used, used > 0.5, 0, 0.05)
    ):
        fix = (
            f"Sum over all {len(scales)} channels, also those after the last whole vector or tile."
        )
        if np.array_equal(lost, np.flatnonzero(is_used)[: len(lost)]):  # the first ones
            fix = "Add up the blocks of channels. With = for +=, each overwrites the one before."
        return ("loop_limit",), f"These input channels are left out: {runs(lost)}.", fix
    said = {}
    if is_reversed:
        said["reversed_channels"] = "The input's colours are in reverse order."
        fix += " Give it the filter's order of colours."
    if len(used) and (not len(offsets) or not np.allclose(used, 1, 1e-3)):
        said["input_scale"] = f"Each input channel has a scale of its own: {_numbers(used, 1)}."
    if len(offsets):
        said["input_offset"] = f"Each input channel has an offset added: {_numbers(offsets, 0)}."
    return (*said,), " ".join(said.values()), fix


def for_both(data: Data) -> Iterator[Fit]:
    """got[k] = after[k] * sum over c of before[c] * part[k, c], with the right bias."""
    if not len(cells := _cells(data)) or len(data.got) == 1:
        return
    used, rest = _parts(data, data.x, cells), data.without_sums
    wanted = (data.got - rest) * data.unclipped
    target = wanted[:, cells]
    # Weigh each channel alike, and take out whatever lies along its target. The best `before`
    # leaves nothing: it is the eigenvector of the least eigenvalue.
    used /= np.sqrt((used**2).sum((1, 2), keepdims=True)) + TINY
    along = (used @ target[..., None])[..., 0] / (np.linalg.norm(target, axis=1)[:, None] + TINY)
    whole = np.tensordot(used, used, ((0, 2), (0, 2)))
    live = np.flatnonzero(np.diag(whole) > 0)
    if len(live) < 2:
        return
    size, before = np.sqrt(np.diag(whole)[live]), np.zeros(len(whole))
    left = (whole - along.T @ along)[np.ix_(live, live)] / np.outer(size, size)
    before[live] = np.linalg.eigh(left)[1][:, 0] / size
    before /= before[live].mean()
    sums = data.convolve(data.x * _by_channel(data, before), data.w)
    after = (sums * wanted).sum(1) / ((sums**2 * data.unclipped).sum(1) + TINY)
    what = (
        f"Each input channel is multiplied by a scale of its own, {_numbers(before[live], 1)}, and "
        f"each output channel by another, {_numbers(after, 1)}."
    )
    fix = FOLD
    if len(before) == len(after) and np.ptp((before * after)[live]) < np.ptp(before[live]) / 100:
        what += " One undoes the other: a scale for each channel is on the filter's wrong axis."
        fix = "Put it on the output channels: axis 0 of w, or axis 1 in a transposed convolution."
    yield Fit(
        rest + after[:, None] * sums,
        ("input_scale", "channel_scale"),
        what,
        fix,
        len(live) + len(after),
    )
