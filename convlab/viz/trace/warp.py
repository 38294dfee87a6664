"""`explore_warp`: one request of one warp, its 32 lanes wired to the memory that they touch."""

import math
from collections import defaultdict
from typing import Any

from convlab.core.errors import ShapeError
from convlab.viz.explorer import Explorer, Slide, choice, integer
from convlab.viz.scene import Box, Cell, Drawing, Scene, Selection, Text, column, note
from convlab.viz.style import CELL, FAINT, INPUT, MEDIUM, MUTED, OUTPUT, PADDING, WRONG
from convlab.viz.tables import ABSENT, GAP, TICKS, heading, legend, table, wire
from convlab.viz.text import ELLIPSIS, count
from convlab.viz.trace.maps import checked
from convlab_sim import Request, Trace, TracedArray
from convlab_sim.threads import WARP
from convlab_sim.traffic import BANK_BYTES, BANKS, SECTOR_BYTES

LANE = 28  # pixels across
WIRES = 84  # pixels down, between the lanes and the memory
SKIP = 12  # the room for sectors that the warp skips
VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}


def explore_warp(
    trace: Trace,
    array: str,
    *,
    block: int = 0,
    warp: int = 0,
    request: int = 0,
    controls: bool = True,
) -> Explorer:
    """One warp's 32 lanes over the sectors of a global array, or the banks of a shared one.

    request   which of this warp's loads and stores of the array to show, counted from 0
    controls  False hides the choice of array, block, warp and request
    """
    checked(trace).warp_requests(array, block, warp)  # refuses an unknown name or warp

    def draw(settings: dict[str, Any], _: Slide) -> tuple[Scene, str]:
        name, number = settings["array"], settings["request"]
        who = f"Warp {settings['warp']} of block {settings['block']}"
        requests = trace.warp_requests(name, settings["block"], settings["warp"])
        if trace.arrays[name].space == "constant":
            raise ShapeError(f"{name} is constant memory, which has neither sectors nor banks.")
        if number not in range(len(requests)):
            raise ShapeError(
                f"{who} makes {count(len(requests), 'request')} to {name}, so there is no "
                f"request {number}. The first is 0."
            )
        title = f"{who} makes {count(len(requests), 'request')} to {name}. Number {number}"
        return _scene(title, name, trace.arrays[name], requests[number])

    blocks, warps = trace.kept_warps
    names = [name for name, traced in trace.arrays.items() if traced.space != "constant"]
    line = {
        "array": choice("array", array, [name for name in names if trace.lines(name)]),
        "block": integer("block", block, 0, blocks - 1),
        "warp": integer("warp", warp, 0, warps - 1),
        "request": integer("request", request, 0, 10**6),
    }
    return Explorer(draw, [line], controls)


def _scene(title: str, name: str, array: TracedArray, request: Request) -> tuple[Scene, str]:
    is_shared = array.space == "shared"
    colour = INPUT if request.access == "load" else OUTPUT
    unit = BANK_BYTES if is_shared else min(request.width, array.itemsize)  # bytes in a cell
    touched = {  # each working lane's cells
        lane: range(start // unit, math.ceil((start + request.width) / unit))
        for lane, start in enumerate(request.offsets)
        if start is not None
    }
    readers = {cell: lane for lane, cells in reversed(touched.items()) for cell in cells}
    cells = {
        cell: Cell(colour, shade=MEDIUM, key=f"m{cell}", picks=f"l{lane}")
        for cell, lane in readers.items()
    }
    if is_shared:
        memory = _banks(cells, array.itemsize, request.bank_conflicts > 0)
        verdict = count(request.bank_conflicts, "bank conflict")
        keys = {"a word that is wanted": Cell(colour, shade=MEDIUM)}
        if request.bank_conflicts:
            keys["a further word from the same bank"] = Cell(WRONG, shade=MEDIUM)
    else:
        memory = _sectors(cells, unit, array.itemsize)
        moved = request.sectors * SECTOR_BYTES
        verdict = f"{count(request.sectors, 'sector')}: {moved:,} bytes, {len(cells) * unit} wanted"
        keys = {"wanted": Cell(colour, shade=MEDIUM), "moved too": Cell(PADDING, shade=FAINT)}
    if len(touched) < WARP:
        keys["idle lane"] = ABSENT

    lanes = [
        Cell(colour, str(i), key=f"l{i}") if i in touched else ABSENT._replace(text=str(i))
        for i in range(WARP)
    ]
    wired = column([table([lanes], size=(LANE, CELL)), memory], WIRES, "middle")
    boxes, selections = wired.boxes(), {}
    for lane, own in touched.items():
        wired.marks.append(wire(boxes[f"l{lane}"], boxes[f"m{own[0]}"], (CELL, CELL + WIRES), 0.3))
        first, last = own[0] * unit, own[-1] * unit
        what = f"{name}[{first // array.itemsize}]"
        if last // array.itemsize > first // array.itemsize:
            what += f" to {name}[{last // array.itemsize}]"
        where = f"bank {own[0] % BANKS}" if is_shared else f"sector {first // SECTOR_BYTES}"
        text = f"lane {lane} {VERBS[request.access]} {what}, in {where}"
        selections[f"l{lane}"] = Selection(lit=[f"m{cell}" for cell in own], notes={"lane": [text]})

    detail = f"{title} is the {request.access} on line {request.line}."
    lane_note = note("lane", selections.values())
    parts = [heading(verdict, colour, detail), wired, legend(keys), lane_note]
    return Scene(column(parts, 10), selections, list(selections)), f"{detail}\n{verdict}"


def _sectors(cells: dict[int, Cell], unit: int, itemsize: int) -> Drawing:
    """The sectors that are moved, in one line, each over the index of its first element."""
    each = SECTOR_BYTES // unit
    sectors = sorted({cell // each for cell in cells})
    skips = {sector for sector in sectors[1:] if sector - 1 not in sectors}
    skip = SKIP if len(skips) < 16 else GAP
    pitch = min(each * LANE, (WARP * LANE - skip * len(skips)) / len(sectors))
    width, x, label_end = (pitch - 2 * GAP) / each, 0.0, 0.0
    tape = Drawing(0, CELL + TICKS + 6)
    for sector in sectors:
        if sector in skips:
            if skip == SKIP:
                tape.marks.append(Text(x + skip / 2 - GAP, CELL / 2, ELLIPSIS, 11, align="middle"))
            x += skip
        tape.marks.append(Box(x, 0, pitch - 2 * GAP, CELL, Cell(PADDING, shade=FAINT)))
        for place in range(each):
            if cell := cells.get(sector * each + place):
                tape.marks.append(Box(x + place * width, 0, width, CELL, cell))
        label = str(sector * SECTOR_BYTES // itemsize)
        if x >= label_end:
            tape.marks.append(Text(x, CELL + TICKS, label, TICKS, opacity=MUTED))
            label_end = x + 6 * len(label) + GAP
        x += pitch
    tape.width = x - GAP
    return tape


def _banks(cells: dict[int, Cell], itemsize: int, conflicted: bool) -> Drawing:
    """A column for each bank, with the words that it must give, one under another."""
    banks = defaultdict(list)
    for word in sorted(cells):
        banks[word % BANKS].append(word)
    depth = max(map(len, banks.values()))
    height = CELL if depth <= 8 else 10
    rows: list[list[Cell | None]] = [[None] * BANKS for _ in range(depth)]
    rows[0] = [Cell(PADDING, shade=FAINT)] * BANKS
    for bank, words in banks.items():
        for place, word in enumerate(words):
            label = str(word * BANK_BYTES // itemsize)
            cell = cells[word]._replace(text=label if height == CELL and len(label) < 4 else "")
            rows[place][bank] = cell._replace(colour=WRONG) if place and conflicted else cell
    return table(rows, (), [f"b{bank}" for bank in range(BANKS)], (LANE, height), below=True)
