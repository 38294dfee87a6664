"""Forms of one array, each with its cells wired to its tape. A selection follows one element."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np

from convlab.core.layouts import Shape, name_axes, reorder
from convlab.viz.explorer import Slide, window_caption
from convlab.viz.memory import tape
from convlab.viz.scene import (
    Cell,
    Drawing,
    Scene,
    Selection,
    cell_key,
    column,
    flow,
    note,
    remark,
    row,
    words,
)
from convlab.viz.strides.forms import Form
from convlab.viz.style import INPUT, PADDING, PAGE, series
from convlab.viz.tables import bitmap, heading, planes, wire
from convlab.viz.text import number, precise, wrapped

MOST_CELLS, LONGEST_AXIS, MOST_PLANES = 256, 16, 12  # everything is drawn up to these limits
FAINT_WIRES = 36  # with more cells than this, only the selected cell's wire shows
PHOTO, WIRING = 150, 44  # the heights of a photo, and of the space where wires cross


def layout_scene(forms: list[Form], slide: Slide) -> Scene:
    """A window on the first form, beside the cells of the others that its elements reach."""
    given, compared = forms[0], len(forms) > 1
    sizes = dict(zip(given.letters, given.values.shape, strict=True))
    flat, outer = _split(given.letters)
    most = dict.fromkeys(flat, 2 if compared else 4 if len(flat) == 2 else LONGEST_AXIS)
    most["C" if "C" in outer else outer[-1:]] = 3
    if _fits(given.letters, given.values.shape):
        most = sizes
    window = [slide(letter, size, most.get(letter, 1)) for letter, size in sizes.items()]
    selections = {at: Selection() for at in product(*window)}
    parts = flow([_form(form, given, selections, compared) for form in forms], 40)
    caption = remark(window_caption([(given.letters, window, given.values.shape)]))
    by_key = {cell_key("x", at): selection for at, selection in selections.items()}
    return Scene(column([caption, parts], 12), by_key, list(by_key))


def _form(form: Form, given: Form, selections: dict[Shape, Selection], compared: bool) -> Drawing:
    """Draw one form, and add what it lights and says to the selections."""
    tensor, address = "x" if form is given else form.name, form.memory.address
    places = {at: form.places(at) for at in selections}
    origins = {place: at for at in reversed(places) for place in places[at]}
    only_moves = all([origins[at] for at in each] == [origin] for origin, each in places.items())
    axes = _shown(form, given, [place for each in places.values() for place in each])
    cells, slots, keys_at = {}, dict[int, Cell](), defaultdict[int, list[str]](list)
    for index in product(*axes):
        key, slot = cell_key(tensor, index), f"@{tensor} {address(index)}"
        origin = origins.get(index, form.origin(index))
        cell = Cell(_colour(given, origin), number(form.values[index]), key=slot)
        if origin is not None and origin in selections:
            cell = cell._replace(picks=cell_key("x", origin))
            key = cell.picks if only_moves else key  # so that it is outlined with its origin
        slots.setdefault(address(index), cell)
        keys_at[address(index)] += [key, slot]  # in a broadcast, cells share an address
        cells[index] = cell._replace(key=key, tensor=tensor, position=",".join(map(str, index)))
    for at, selection in selections.items():
        selection.lit += [key for place in places[at] for key in keys_at[address(place)]]
        selection.notes[form.name] = _lines(form, places[at], "x" if form is given else "")

    photo = _photo(form, axes)
    room = PAGE - (photo.width + 20 if photo else 0)
    grids, memory = flow(_planes(form, cells), 14, width=room), tape(form.memory, slots, room)
    wired = column([grids, memory], WIRING, "middle")
    boxes, band = wired.boxes(), (grids.height, grids.height + WIRING)
    faint = 0.22 if len(cells) <= FAINT_WIRES and len(memory.parts) == 1 else 0
    for index, cell in cells.items():
        wired.marks.append(wire(boxes[cell.key], boxes[slots[address(index)].key], band, faint))
    facts = (
        f"shape {name_axes(form.values.shape, form.letters)}\n"
        f"memory strides {form.memory.strides} {form.memory.unit}s"
    )
    title = heading(form.name, detail=form.call) if compared else Drawing(0, 0)
    title = column([title, words(facts, 12, "code"), remark(form.status)], 0)
    body = column([wired, note(form.name, selections.values(), headline=12 if compared else 15)], 6)
    return column([title, row([photo, body], 20) if photo else body], 6)


def _fits(letters: str, shape: Shape) -> bool:
    """Whether all of an array can be drawn."""
    count, longest = math.prod(reorder(shape, letters, _split(letters)[1])), max(shape, default=1)
    return math.prod(shape) <= MOST_CELLS and longest <= LONGEST_AXIS and count <= MOST_PLANES


def _shown(form: Form, given: Form, places: list[Shape]) -> list[Sequence[int]]:
    """The indices along each axis: all of a small form, else those of the places that fit."""
    shape, axes = form.values.shape, [set[int]() for _ in form.letters]
    is_like_given = sorted(shape) == sorted(given.values.shape)
    if _fits(form.letters, shape) or (is_like_given and _fits(given.letters, given.values.shape)):
        return list(map(range, shape))
    for place in places or [(0,) * len(shape)]:
        wider = [{*indices, i} for indices, i in zip(axes, place, strict=True)]
        if _fits(form.letters, tuple(map(len, wider))):
            axes = wider
    return list(map(sorted, axes))


def _lines(form: Form, places: list[Shape], name: str) -> list[str]:
    if not places:
        return ["Changing this element changed nothing here."]
    first, *others = (f"[{','.join(map(str, index))}]" for index in places)
    value = precise(form.values[places[0]].item())
    line = f"{name}{first} = {value} is at {form.memory.address_sum(places[0])}"
    return [line, *(wrapped("also in ", ", ".join(others), 56) if others else ())]


def _planes(form: Form, cells: dict[Shape, Cell]) -> list[Drawing]:
    flat, outer = _split(form.letters)
    missing = (0,) * (2 - len(flat))  # a vector is one row
    turned = {missing + reorder(at, form.letters, outer + flat): cells[at] for at in cells}
    varied = "".join(a if form.values.shape[form.letters.index(a)] > 1 else " " for a in outer)
    return planes(dict(sorted(turned.items())), varied, ticks=len(flat))


def _photo(form: Form, axes: list[Sequence[int]]) -> Drawing | None:
    """The array as a photo, with its axes read as its letters say, or None if it is no photo."""
    sizes = dict.fromkeys("HWC", 1) | dict(zip(form.letters, form.values.shape, strict=True))
    if min(sizes["H"], sizes["W"]) <= LONGEST_AXIS or sizes["C"] not in (1, 3):
        return None
    shown = zip(form.letters, axes, strict=True)
    one = form.values[tuple(np.s_[:] if letter in "HWC" else axis[0] for letter, axis in shown)]
    kept = "".join(letter for letter in form.letters if letter in "HWC")
    return bitmap(one.transpose([kept.index(letter) for letter in "HWC" if letter in kept]), PHOTO)


def _split(letters: str) -> tuple[str, str]:
    """The axes of one plane, and the others. An image keeps its look in every layout."""
    flat = "HW" if {"H", "W"} <= set(letters) else letters[-2:]
    return flat, "".join(letter for letter in letters if letter not in flat)


def _colour(given: Form, origin: Shape | None) -> str:
    """An element's colour: by channel; with no channels, by plane, or else by row."""
    if origin is None:
        return PADDING
    flat, outer = _split(given.letters)
    letter = "C" if "C" in given.letters else outer[-1:] or flat[:-1]
    return series(origin[given.letters.index(letter)]) if letter else INPUT
