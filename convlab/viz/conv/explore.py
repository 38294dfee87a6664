"""`explore`: the controls, and the scene that their values give."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlab.core.errors import ShapeError
from convlab.core.layouts import reorder
from convlab.core.modules import is_module, read_module
from convlab.core.settings import PaddingLike, PairLike, parse_pair, parse_per_axis
from convlab.viz.conv.calls import asked_padding, convlab_call, shortest, size_formulas, torch_call
from convlab.viz.conv.panels import PANELS, main_grids, threads_panel
from convlab.viz.conv.problem import ShownConvolution, from_arrays
from convlab.viz.conv.terms import Terms
from convlab.viz.conv.window import starts_around
from convlab.viz.explorer import Explorer, Slide, choice, integer, switch
from convlab.viz.inputs import on_host, parse_choices, parse_index
from convlab.viz.scene import Drawing, Scene, cell_key, column, flow, remark, words
from convlab.viz.style import MUTED
from convlab.viz.tables import with_rounding_note

LARGEST_SIZE = 16  # that a size can be raised to: growing an array copies it
MOST_THREADS = 1024  # in a block, on every NVIDIA card
STEPS = 1, 2, 3, 4, (1, 2), (2, 1)
PADDINGS = 0, 1, 2, 3, (0, 1), (1, 0), ((0, 1), (0, 1))
NAMED_PADDINGS = "valid", "same", "same_lower", "full"


def explore(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    filter_layout: str | None = None,
    flip: bool = False,
    padding_mode: str = "zeros",
    panels: str | Sequence[str] = (),
    transposed: bool = False,
    output_padding: PairLike = 0,
    block: PairLike = 32,
    grids: bool = True,
    controls: bool = True,
    labels: Sequence[str] = ("input x", "filter w", "output y"),
    select: tuple[str, Sequence[int]] | None = None,
) -> Explorer:
    """A convolution to point at. The arguments up to `padding_mode` are those of `conv2d`.

    panels          any of "memory", "im2col", "groups" and "threads"
    transposed      show `conv_transpose2d`, which also takes `output_padding`
    block           for the threads panel: threads in a flat block, or (x, y) for a tile
    grids           False leaves only the panels
    controls        False hides the sizes and settings
    labels          the titles of the three tensors
    select          the cell lit at first, such as ("y", (0, 0, 1, 1))

    `w` may be an `nn.Conv2d` or `nn.ConvTranspose2d`, which brings its own bias and settings.
    """
    settings: dict[str, Any] = {"stride": stride, "padding": padding, "dilation": dilation}
    settings |= {"groups": groups, "output_padding": output_padding}
    batch, from_layer = x, is_module(w)
    if from_layer:
        call = read_module(w, bias=bias, padding_mode=padding_mode, **settings)
        if call.w.ndim != 4:
            raise ShapeError(f"explore draws 2-D layers, and this is a {type(w).__name__}.")
        w, bias, transposed, settings, padding_mode = call
        if np.ndim(x) == 3:  # a layer takes one image without a batch, too
            batch = on_host("x", x)[None]
    if transposed and padding_mode != "zeros":
        raise ShapeError("A transposed convolution takes no padding_mode.")
    extra = 0 if transposed else settings.pop("output_padding", 0)
    if parse_pair("output_padding", extra, 0) != (0, 0):
        raise ShapeError("output_padding needs transposed=True.")
    settings |= {"layout": layout, "filter_layout": filter_layout, "flip": flip}
    original = from_arrays(batch, w, bias, transposed, padding_mode, **settings)
    original.given["x"] = x
    if isinstance(labels, str) or len(labels) != 3:
        raise ValueError(f"labels must be three titles, for x, w and y, not {labels!r}.")
    threads = parse_per_axis("block", block, 2 if np.ndim(block) else 1, 1)
    if math.prod(threads) > MOST_THREADS:
        raise ShapeError(f"block={block} has over the {MOST_THREADS} threads that CUDA allows.")
    painters = PANELS | {"threads": lambda terms: threads_panel(terms, threads)}
    chosen = parse_choices("panels", panels, list(painters))
    if not grids and not chosen:
        raise ValueError(f"With grids=False there is nothing to draw: name one of {[*painters]}.")
    sizes, options = _controls(original)

    def draw(values: dict[str, Any], slide: Slide) -> tuple[Scene, str]:
        _check_groups(values, sizes)
        problem = original.changed(values, {name: values[name] for name in options})
        terms = Terms(problem, slide)
        caption = terms.caption
        if (problem.x.shape, problem.w.shape) != (original.x.shape, original.w.shape):
            caption += " Your arrays are cropped or repeated to these sizes."
        parts = [remark(caption.strip())]
        if grids:
            parts += [main_grids(terms, list(map(str, labels))), _code(problem, from_layer)]
        parts.append(flow([painters[name](terms) for name in chosen], 36))
        shapes = "x {}, w {} -> y {}".format(*map(problem.shape, "xwy"))
        scene = Scene(with_rounding_note(column(parts, 14)), terms.selections, terms.walk)
        return scene, f"Explorer of {convlab_call(problem)}: {shapes}"

    return Explorer(draw, [sizes, options], controls, *_first_selection(original, select))


def _code(problem: ShownConvolution, from_layer: bool) -> Drawing:
    """The output's size, and the calls that compute the output."""
    sizes = words("\n".join(size_formulas(problem)), 11, "code", MUTED)
    calls = [convlab_call(problem), torch_call(problem)]
    if from_layer:
        calls.insert(0, "w, bias = layer.weight, layer.bias")
    return column([sizes, words("\n".join(calls), 11, "code", MUTED, sizes.width)], 0)


def _controls(problem: ShownConvolution) -> tuple[dict[str, Any], dict[str, Any]]:
    spec, (sides, extra) = problem.spec, asked_padding(problem)
    letters = problem.letters("x") + ("CRS" if problem.transposed else "KRS")
    sizes = {letter: integer(letter, getattr(spec, letter), 1, LARGEST_SIZE) for letter in letters}
    if not isinstance(padding := problem.settings["padding"], str):
        (top, bottom), (left, right) = sides
        padding = shortest((top, left)) if (top, left) == (bottom, right) else sides
    paddings = PADDINGS if problem.transposed else (*PADDINGS, *NAMED_PADDINGS)
    options = {
        "stride": choice("stride", shortest(spec.stride), STEPS),
        "padding": choice("padding", padding, paddings),
        "dilation": choice("dilation", shortest(spec.dilation), STEPS),
    }
    if problem.transposed:
        options["output_padding"] = choice("output_padding", shortest(extra), (0, 1, 2))
    options["groups"] = integer("groups", spec.G, 1, max(spec.C, LARGEST_SIZE))
    options["layout"] = choice("layout", spec.layout, ("NCHW", "NHWC"))
    return sizes, options | {"flip": switch("flip", spec.flip)}


def _check_groups(values: dict[str, Any], sizes: dict[str, Any]) -> None:
    """Refuse groups that do not divide C and K, with advice in terms of the controls."""
    C, K, G = values["C"], values["K"], values["groups"]
    multiples = {a: G * min(values[a] // G + 1, sizes[a].max // G) for a in "CK" if values[a] % G}
    if multiples:
        fitting = [str(each) for each in range(1, C + 1) if C % each == K % each == 0]
        advice = f"Set groups to {' or '.join(fitting)}"
        if all(multiples.values()):
            advice += ", or set " + " and ".join(f"{a} to {size}" for a, size in multiples.items())
        raise ShapeError(f"groups={G} must divide both C={C} and K={K}. {advice}.")


def _first_selection(problem: ShownConvolution, select: Any) -> tuple[str, dict[str, int]]:
    """The key of the cell that the caller asks for, and a window that holds it."""
    if select is None:
        return "", {}
    if not isinstance(select, tuple) or len(select) != 2 or select[0] not in ("x", "w", "y"):
        raise ValueError(f"select must be like ('y', (0, 0, 1, 1)), for x, w or y, not {select!r}.")
    tensor, letters = select[0], problem.letters(select[0])
    own = parse_index("select", select[1], problem.shape(tensor))
    own_letters = "".join(problem.own_order(tensor, letters))
    index = (0, 0, *own) if problem.plain else reorder(own, own_letters, letters)
    return cell_key(tensor, index), starts_around(problem.spec, letters, index)
