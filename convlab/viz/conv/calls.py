"""The output-size formula with its numbers, and the calls that compute what is on show."""

from typing import Any

import numpy as np

from convlab.core.layouts import DEFAULT_FILTER_LAYOUT, reorder
from convlab.core.settings import Pair, parse_pair, parse_sides
from convlab.core.tensors import is_tensor
from convlab.viz.conv.problem import ShownConvolution

DEFAULTS = {"stride": 1, "padding": 0, "output_padding": 0, "dilation": 1, "groups": 1}
DEFAULTS_OF_OURS = {"layout": "NCHW", "filter_layout": None, "flip": False, "padding_mode": "zeros"}


def size_formulas(problem: ShownConvolution) -> list[str]:
    """A line for the rows and one for the columns: the rule, the same in numbers, the result."""
    rule = "{P} = ({H} + {before} + {after} - {dilation}*({R}-1) - 1) // {stride} + 1"
    spec, lines, (sides, extra) = problem.spec, [], asked_padding(problem)
    if problem.transposed:
        rule = "{H} = ({P}-1)*{stride} - {before} - {after} + {dilation}*({R}-1) + 1"
        rule += " + {output_padding}" if any(extra) else ""
    fields = "H", "P", "R", "before", "after", "stride", "dilation", "output_padding"
    for axis, own in enumerate([(*"HPR", "top ", "bottom"), (*"WQS", "left", "right ")]):
        values = [getattr(spec, letter) for letter in own[:3]]
        values += [*sides[axis], spec.stride[axis], spec.dilation[axis], extra[axis]]
        named = rule.format_map(dict(zip(fields, (*own, *fields[5:]), strict=True)))
        result, filled = rule.format_map(dict(zip(fields, values, strict=True))).split(" = ")
        lines.append(f"{named} = {filled} = {result}")
    return lines


def convlab_call(problem: ShownConvolution) -> str:
    """The call that gives the picture's numbers and memory strides from the caller's arrays."""
    arguments = []
    for name, value in problem.given.items():
        code = _resized(problem, name)
        if name != "bias" and not problem.is_as_given(name):
            source, target = problem.given_layouts[name], problem.layout(name)
            if not problem.plain and source != target:
                # Lists and tensors have no transpose like NumPy's.
                code = _resized(problem, name, not isinstance(value, np.ndarray))
                code += f".transpose{reorder(range(4), source, target)}"
            code += ".copy()"
        arguments.append(code)
    settings = problem.settings | {"padding_mode": problem.padding_mode}
    if settings["filter_layout"] == DEFAULT_FILTER_LAYOUT[problem.spec.layout]:
        del settings["filter_layout"]
    return _call("convlab", problem, arguments, settings)


def torch_call(problem: ShownConvolution) -> str:
    """The same with F = torch.nn.functional, which wants NCHW and KCRS and pads both ends alike."""
    spec, (x, w, *bias) = problem.spec, _tensors(problem)
    if problem.plain:
        x, w, after = f"{x}[None, None]", f"{w}[None, None]", "[0, 0]"
    else:
        x += _permute(problem.given_layouts["x"], "NCHW")
        w += _permute(problem.given_layouts["w"], "KCRS")
        after = "" if spec.layout == "NCHW" else f"{_permute('NCHW', spec.layout)}.contiguous()"
    if spec.flip:
        w += ".flip(2, 3)"
    ((top, bottom), (left, right)), extra = asked_padding(problem)
    padding = top, left
    if (top, left) != (bottom, right) or problem.padding_mode != "zeros":
        padding = 0, 0
        if problem.transposed:
            after = f"[..., {top}:{-bottom or ''}, {left}:{-right or ''}]{after}"
        else:
            mode = "" if problem.padding_mode == "zeros" else f", {problem.padding_mode!r}"
            x = f"F.pad({x}, {left, right, top, bottom}{mode})"
    settings = *map(shortest, (spec.stride, padding, extra, spec.dilation)), spec.G
    return _call("F", problem, [x, w, *bias], dict(zip(DEFAULTS, settings, strict=True))) + after


def asked_padding(problem: ShownConvolution) -> tuple[tuple[Pair, ...], Pair]:
    """The caller's padding and output padding. A spec has the second taken off the first."""
    if not problem.transposed:
        return problem.spec.padding, (0, 0)
    extra = parse_pair("output_padding", problem.settings["output_padding"], 0)
    return parse_sides(problem.settings["padding"]), extra


def shortest(pair: Pair) -> int | Pair:
    return pair[0] if pair[0] == pair[1] else pair


def _call(
    module: str, problem: ShownConvolution, arrays: list[str], settings: dict[str, Any]
) -> str:
    defaults = (DEFAULTS | DEFAULTS_OF_OURS).items()
    changed = [name for name, usual in defaults if settings.get(name, usual) != usual]
    named = [f"{name}={settings[name]!r}" for name in changed]
    function = "conv_transpose2d" if problem.transposed else "conv2d"
    return f"{module}.{function}({', '.join(arrays + named)})"


def _resized(problem: ShownConvolution, name: str, even_if_same: bool = False) -> str:
    """Code for the caller's array at the sizes on show. `resized` gives a NumPy array."""
    shape = getattr(problem, name).shape
    if name != "bias":
        letters = "KCRS" if name == "w" else "NCHW"
        shape = shape[2:] if problem.plain else reorder(shape, letters, problem.given_layouts[name])
    if even_if_same or np.shape(problem.given[name]) != shape:
        return f"convlab.viz.resized({name}, {shape})"
    return name


def _tensors(problem: ShownConvolution) -> list[str]:
    """Code for x, w and any bias as tensors of one float type, on one device."""
    given, codes = problem.given, []
    if all(is_tensor(value) and _resized(problem, name) == name for name, value in given.items()):
        kinds = {(value.dtype, value.device) for value in given.values()}
        if len(kinds) == 1 and given["x"].is_floating_point():
            return list(given)
    for name, value in given.items():
        forwards = isinstance(value, np.ndarray) and min(value.strides, default=0) >= 0
        if forwards or isinstance(value, list):
            codes.append(f"torch.tensor({_resized(problem, name)}, dtype=float)")
        else:  # a tensor, a CuPy array, or a reversed view, which no tensor can be
            codes.append(f"torch.tensor({_resized(problem, name, True)}.astype(float))")
    return codes


def _permute(source: str, target: str) -> str:
    return "" if source == target else f".permute{reorder(range(4), source, target)}"
