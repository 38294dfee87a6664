"""A step that is right in itself, but reads the wrong numbers or finds old ones in its buffer."""

from collections.abc import Iterator

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.porting.graph import CONVOLUTIONS
from convlab.diagnosis.porting.stretch import NEAREST, Stretch, WrongStep

BUFFERS = (
    "Check that no step between the two is left out, that each pointer is right, and that no "
    "buffer is reused while its contents are still needed."
)
LOADING = "Check the order, the names, the types and the offsets that the weights are loaded by."
LAYOUTS = "Move the axes where the layout changes. A reshape moves nothing."


def of_inputs(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    node = stretch.nodes[name]
    if node.op not in (*CONVOLUTIONS, "Add") and "pool" not in node.op.lower():
        return
    for source in node.inputs if node.op == "Add" else node.inputs[:1]:
        x, meant = stretch[source], stretch.label(source)
        for other in stretch.earlier(name, x.shape):
            y = stretch.redo(name, {source: stretch[other]})
            yield WrongStep(y, "wrong_tensor", f"It reads {other} in place of {meant}.", BUFFERS)
        if node.op == "Conv" and stretch[name].shape[1] > x.shape[1] and x.ndim == 4:
            y, part = 0 * stretch[name], x[:, :, ::2, ::2]
            y[:, : x.shape[1]] = part if part.shape[2:] == y.shape[2:] else 0
            what = "The convolution is skipped: every other pixel of its input is passed on."
            yield WrongStep(y, "missing_step", what, "This shortcut has weights. Apply them.")
        if x.ndim == 4 and node.op != "Conv":  # `diagnose` tries every order for a convolution
            for how, value in _relabelled(x).items():
                y = stretch.redo(name, {source: value})
                yield WrongStep(y, "input_layout", f"{meant} {how}.", LAYOUTS)


def of_flatten(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    node, right = stretch.nodes[name], stretch[name]
    if node.op.lower() in ("flatten", "reshape", "view") and right.ndim == 2:
        y = np.moveaxis(stretch[node.inputs[0]], 1, -1).reshape(right.shape)
        what = "It is flattened with its channels last, and the model has them first."
        fix = "Move the channels first before you flatten, or reorder the next layer's weights."
        yield WrongStep(y, "input_layout", what, fix)


def _relabelled(x: Array) -> dict[str, Array]:
    last = np.moveaxis(x, 1, -1)
    return {
        "is stored with its channels last, but read with them first": last.reshape(x.shape),
        "is stored with its channels first, but read with them last": np.moveaxis(
            x.reshape(last.shape), -1, 1
        ),
    }


def of_weights(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    node, order = stretch.nodes[name], [*stretch.nodes]
    if node.op not in CONVOLUTIONS or len(node.inputs) < 2:
        return
    own = [each for each in node.inputs[1:3] if each]
    w, shapes = stretch[own[0]], [stretch[each].shape for each in own]
    twins = [
        other
        for other, (op, inputs, _) in stretch.nodes.items()
        if op == node.op and other != name
        if [stretch[each].shape for each in inputs[1:3] if each in stretch.values] == shapes
    ]
    for other in sorted(twins, key=lambda n: abs(order.index(n) - order.index(name)))[:NEAREST]:
        theirs = dict(zip(own, stretch.nodes[other].inputs[1:], strict=False))
        parts = {"weights": own[:1], "weights and bias": own, "bias": own[1:]}
        for what, changed in parts.items() if len(own) == 2 else [("weights", own)]:
            y = stretch.redo(name, {each: stretch[theirs[each]] for each in changed})
            what = f"It has the {what} of {stretch.label(other)}."
            yield WrongStep(y, "wrong_tensor", what, LOADING)
    what = "It gives its bias alone, as if all its weights, or its whole input, were zero."
    fix = f"{LOADING} Integers or float16, read as float32, are all but zero."
    yield WrongStep(stretch.redo(name, {own[0]: 0 * w}), "wrong_tensor", what, fix)
    for transposed in (w.T.reshape(w.shape), w.reshape(w.T.shape).T) if w.ndim == 2 else ():
        what = f"Its weights are a {w.shape} matrix, and are read as the transpose of that."
        fix = "PyTorch stores (outputs, inputs), Keras the reverse, and BLAS counts by columns."
        yield WrongStep(stretch.redo(name, {own[0]: transposed}), "filter_layout", what, fix)
    single = np.ascontiguousarray(w, np.float32)
    misread: dict[str, Array] = {
        "as float32 from a file of float64": single.astype(np.float64).view(np.float32),
        "as float16 from a file of float32": single.view(np.float16),
    }
    for how, value in misread.items():
        y = stretch.redo(name, {own[0]: value.ravel()[: w.size].reshape(w.shape)})
        yield WrongStep(y, "wrong_tensor", f"Its weights are read {how}.", LOADING)


def of_earlier_convolution(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    """The commonest of `diagnose`'s mistakes, for a convolution that is not given to it."""
    node = stretch.nodes[name]
    if node.op != "Conv" or len(node.inputs) < 2:
        return
    w = stretch[node.inputs[1]]
    taps = tuple(range(2, w.ndim))
    filters = {
        ("flipped_filter", "is turned by 180 degrees"): np.flip(w, taps),
        ("transposed_filter", "has its rows and columns exchanged"): w.swapaxes(2, -1),
        ("filter_layout", "is stored as RSCK, but read as KCRS"): w.transpose(*taps, 1, 0),
        ("swapped_k_c", "has its K and C axes exchanged"): w.swapaxes(0, 1),
    }
    filters |= {("filter_layout", how): value for how, value in _relabelled(w).items()}
    for (mistake, how), value in filters.items():
        y = stretch.redo(name, {node.inputs[1]: value.reshape(w.shape)})
        yield WrongStep(y, mistake, f"The filter {how}.", "Read it as the model has it: KCRS.")
    for how, value in _relabelled(stretch[node.inputs[0]]).items():
        y = stretch.redo(name, {node.inputs[0]: value})
        yield WrongStep(y, "input_layout", f"The input {how}.", LAYOUTS)
    padding = node.settings.get("padding", 0)
    if node.settings.get("of", "forward") == "forward" and not isinstance(padding, str):
        most = int(np.max(padding))
        for shift in sorted({1, most, -most}) if most else ():
            what = f"The padding is on other sides, so every window is shifted by {shift}."
            fix = "Pad each side as the model does. TensorFlow's SAME puts an odd zero after."
            yield WrongStep(_shifted(stretch, name, shift), "padding_side", what, fix)
    for bias in filter(None, [] if stretch.is_int8 else node.inputs[2:]):  # see `of_int8`
        y = stretch.redo(name, {bias: 0 * stretch[bias]})
        yield WrongStep(y, "bias", "The bias is left out.", "Add it to each output of its channel.")


def _shifted(stretch: Stretch, name: str, shift: int) -> Array:
    """A convolution's result if its windows start so many pixels later along each axis."""
    source, size = stretch.nodes[name].inputs[0], stretch[name].shape[2:]
    strides = np.broadcast_to(stretch.nodes[name].settings.get("stride", 1), len(size))
    extra = abs(shift)  # outputs that are computed before the first, and dropped
    sides = [(extra * stride - shift, extra * stride) for stride in strides]
    y = stretch.redo(name, {source: np.pad(stretch[source], [(0, 0), (0, 0), *sides])})
    return y[:, :, *(np.s_[extra : extra + length] for length in size)]


def of_buffers(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    node, right = stretch.nodes[name], stretch[name]
    if node.op not in CONVOLUTIONS or len(node.inputs) < 2:
        return
    fix = "Clear the buffer first, or pass beta = 0."
    for other in stretch.earlier(name, right.shape):
        what = f"The result is added to what its buffer still held: {other}."
        yield WrongStep(right + stretch[other], "wrong_tensor", what, fix)
    source, weights = node.inputs[:2]
    x, w = stretch[source], stretch[weights]
    bias = stretch.bias(name)
    for start, sums in (0, right), (bias, right - bias):
        for what, carried in _carried(sums).items():
            what = f"The total is not reset, so each sum is carried on into the next {what}."
            yield WrongStep(start + carried, "carried_sum", what, "Start it anew for each output.")
    if x.shape == right.shape == stretch.got.shape and w.ndim == 4 and w.shape[0] == w.shape[1]:
        k, c, r, s = np.indices(w.shape, sparse=True)
        is_behind = r * w.shape[3] + s < w[0, 0].size // 2
        what = "The result is written over the input, so a window reads earlier outputs."
        for written in c < k, is_behind, (c < k) | ((c == k) & is_behind):  # by the loops' order
            y = right - bias + stretch.redo(name, {source: stretch.got - x, weights: w * written})
            yield WrongStep(y, "in_place", what, "Give the result a buffer of its own.")


def of_unwritten(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    """The rows, columns or channels in which the port's tensor is wrong were never written."""
    right, got = stretch[name], stretch.got
    if stretch.nodes[name].op not in (*CONVOLUTIONS, "Add", "Clip") or right.shape != got.shape:
        return
    difference = abs(got - stretch[stretch.names[-1]])
    held = {"zeros": 0 * right}
    for other in stretch.earlier(name, got.shape):
        if other not in stretch.nodes[name].inputs:  # that would be another step's fault
            held[f"the values of {other}"] = stretch[other]
    if stretch.nodes[name].op in CONVOLUTIONS:
        held["the bias"] = stretch.bias(name)
    for where, is_lost in _tails(difference).items():
        for what, old in held.items():
            if what == "the bias" and "channels" in where:
                continue  # more likely their weights are missing, as `diagnose` will say
            what = f"Its {where} are not computed. They hold {what}."
            fix = "Round the number of blocks up, or add a loop for what is left after the last."
            yield WrongStep(np.where(is_lost, old, right), "unwritten_cells", what, fix)


def _tails(errors: Array) -> dict[str, Array]:
    """Masks for the end of each axis, from the place where the errors rise."""
    if errors.ndim != 4:
        return {}
    _, k, p, q = np.indices(errors.shape, sparse=True)
    places = {"rows": p, "columns": q, "pixels": p * errors.shape[3] + q, "channels": k}
    tails = {}
    for noun, place in places.items():
        totals = np.bincount(np.broadcast_to(place, errors.shape).ravel(), errors.ravel())
        if noun in ("rows", "columns") and len(totals) > 1:  # the other's tail adds to every one
            first = np.diff(totals).argmax() + 1
        else:
            first = np.argmax(totals > totals.max() / 30)
        if first:
            tails[f"{noun} from {first} on"] = place >= first
    if len(both := [each for each in tails if each.startswith(("rows", "columns"))]) == 2:
        tails[" and ".join(both)] = tails[both[0]] | tails[both[1]]
    return tails


def _carried(sums: Array) -> dict[str, Array]:
    """Running totals, for each loop that the reset may be outside of."""
    by_channel = sums.reshape(*sums.shape[:2], -1)
    return {
        "output channel": sums.cumsum(1),
        "output of its row": sums.cumsum(-1),
        "output of its channel": by_channel.cumsum(-1).reshape(sums.shape),
        "output": sums.cumsum().reshape(sums.shape),
    }
