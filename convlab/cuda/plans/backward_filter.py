"""Plan the filter's gradient as a split sum: a kernel for the shares, and one that adds them up."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convlab.core.spec import ConvSpec
from convlab.cuda.plans import few_channels, hopper, stems
from convlab.cuda.plans.gemm import need_hopper, need_tensor_cores, with_wgmma
from convlab.cuda.plans.planning import (
    HALVES,
    Card,
    Problem,
    Unsuited,
    ceil_div,
    dense_strides,
    first_that_suits,
    need,
    patch_size,
    round_up,
)
from convlab.cuda.plans.steps import Plan, Pointer, Scratch, Step, joined, one_launch

ARRAYS = "x", "y", "partials"
MOST_PARTIALS = 2**24  # float32 numbers, unless one share alone has more

# Rough costs on an H100. They only have to rank the ways to split.
BLOCK_CYCLES = 1500  # to start a block and end it
ADDING_CYCLES = 3000  # to start add_partials
PARTIALS_PER_CYCLE = 250  # written and read again, by the whole card


class Split(NamedTuple):
    shares: Plan  # it fills "partials"
    splits: int
    memory: str = "KRSC"  # the order of each share


def split_gemm(problem: Problem, card: Card) -> Split:
    problem.need_tiles("float32")
    filters, side = (32, 4) if problem.spec.filters_per_group <= 32 else (64, 8)
    terms = _tile_terms(problem, 192)
    threads = filters * terms // side**2
    sizes = {"SIDE": side, "STEP_PIXELS": 16, "RESIDENT_BLOCKS": max(1, min(8, 384 // threads))}
    return _in_tiles("split_gemm", problem, card, filters, terms, threads, 128, sizes)


def split_tensor_cores(problem: Problem, card: Card) -> Split:
    problem.need_tiles(*HALVES)
    need_tensor_cores(problem, card)
    filters = min((128, 64, 32), key=lambda size: round_up(problem.spec.filters_per_group, size))
    terms = _tile_terms(problem, 128 if filters == 128 else 192)
    sizes = {"STEP_PIXELS": 32, "RESIDENT_BLOCKS": 2 if filters * terms > 64 * 96 else 4}
    return _in_tiles("split_tensor_cores", problem, card, filters, terms, 128, 1024, sizes)


def split_tma(problem: Problem, card: Card) -> Split:
    hopper.need_copy_engine(problem, card)
    spec, channels = problem.spec, problem.spec.channels_per_group
    is_diagonal = spec.K == spec.C and channels > 1 and 64 % channels == 0
    need(spec.G == 1 or is_diagonal, "groups=1, or K = C in groups of 2, 4, 8, 16, 32 or 64")
    need(problem.y_is_dense, "a dy with no gaps")
    squares = spec.R * spec.S * ceil_div(channels, 64)

    def candidate(down: int, across: int, width: int) -> tuple[float, int, int, int, int, int]:
        """Warpgroups stand `down` x `across` in a tile, each on `width` squares."""
        tiles = ceil_div(spec.K, 64 * down) * ceil_div(squares, across * width)
        loads = (down + across * width) * 64 * hopper.ROW_BYTES / hopper.FITTED.bytes_per_cycle
        step = max(128 * down * across * width, loads) + hopper.FITTED.unhidden_loads * loads
        return *_best_split(problem, card, tiles, 64, step, 1), tiles, down, across, width

    teams = [(1, 1), (1, 2), (1, 3), *([(2, 1), (3, 1)] if spec.G == 1 else [])]
    _, splits, tiles, down, across, width = min(
        candidate(down, across, width)
        for down, across in teams
        for width in (1, 2, 3, 4)
        if down + across * width <= 7 and (down * across < 3 or width < 4)  # 4 stages must fit
    )
    stage_bytes = (down + across * width) * 64 * hopper.ROW_BYTES
    launch = problem.launch(
        "split_tma",
        (tiles, splits),
        128 * down * across + 32,
        WARPGROUPS=down * across,
        TILE_FILTERS=64 * down,
        WIDTH=64 * width,
        STEP_PIXELS=64,
        SPLITS=splits,
        STAGES=min(8, (hopper.SHARED_BYTES - hopper.BARRIER_BYTES) // stage_bytes),
        SHARED_BYTES=hopper.SHARED_BYTES,
    )
    maps = {"x": hopper.windows_map(problem, 64), "y": hopper.pixels_map(problem, 64)}
    return Split(one_launch(with_wgmma(launch, problem, 64 * width), ARRAYS, **maps), splits)


def split_registers(problem: Problem, card: Card) -> Split:
    problem.need_tiles(*HALVES, "float32")
    spec = problem.spec
    channels, taps = spec.channels_per_group, spec.R * spec.S
    need(channels <= 16, "at most 16 channels in a group")
    is_depthwise = spec.G == spec.C == spec.K
    run = spec.K if is_depthwise else spec.filters_per_group
    filters = problem.y_vector(math.gcd(run, 4)) if problem.channels_last else 1
    vector = problem.x_vector(math.gcd(spec.C if is_depthwise else channels, 4))
    if is_depthwise:
        filters = vector = min(filters, vector, 4 if taps <= 9 else 2 if taps <= 49 else 1)
    reads = 1 if is_depthwise else vector
    while filters > 1 and taps * filters * reads > 100:
        filters //= 2
    sums = taps * filters * reads
    tall = 7 if spec.P % 7 == 0 else 8
    tiles = [(tall, 2)] * (is_depthwise and spec.stride[0] == 1) + [(4, 2), (2, 2), (1, 1)]
    tiles = [tile for tile in tiles if math.prod(patch_size(spec, *tile)) <= 144]
    need(sums <= 144 and bool(tiles), "a window small enough for registers")
    rows, columns = tiles[0]

    resident = 3 if sums <= 50 else 2
    deep = spec.K // filters * channels // reads
    places = spec.N * ceil_div(spec.P, rows) * ceil_div(spec.Q, columns)
    most = max(1, 128 * resident * card.multiprocessors // deep)
    splits = ceil_div(places, ceil_div(places, most))
    launch = problem.launch(
        "split_registers",
        (ceil_div(deep * splits, 128),),
        128,
        TILE_H=rows,
        TILE_W=columns,
        TILE_FILTERS=filters,
        X_VECTOR=vector,
        Y_VECTOR=filters,
        SPLITS=splits,
        RESIDENT_BLOCKS=resident,
    )
    return Split(one_launch(launch, ARRAYS), splits, "RSCK")


def split_diagonal(problem: Problem, card: Card) -> Split:
    spec, dense = problem.spec, few_channels.dense_group(problem, card)
    sums = 4 * spec.R * ceil_div(spec.S * dense // 8, 2)
    need(sums <= 144, "a window small enough for registers")
    rows = 4 if spec.stride[0] > 1 and spec.P % 4 == 0 else 7 if spec.P % 7 == 0 else 8
    patch = patch_size(spec, rows, 8)
    need(max(patch) <= 256, "a window small enough for shared memory")
    tiles = ceil_div(spec.N, 2) * ceil_div(spec.P, rows) * ceil_div(spec.Q, 8)

    def shared_bytes(slab: int) -> int:
        boxes = (round_up(4 * pixels * (slab | 8), 128) for pixels in (math.prod(patch), rows * 8))
        return 2 * sum(boxes) + 128

    splits, sizes = few_channels.slabs(problem, card, tiles, sums + 56, shared_bytes)
    slab, pitch = sizes["SLAB"], sizes["PITCH"]
    grid = spec.C // slab, splits
    launch = problem.launch("split_diagonal", grid, 4 * slab, TILE_H=rows, SPLITS=splits, **sizes)
    x = replace(hopper.image_map(problem, (2, *patch, pitch)), swizzled=False)
    y = replace(hopper.output_map(problem, (2, rows, 8, pitch)), swizzled=False)
    return Split(one_launch(launch, ARRAYS, x=x, y=y), splits)


def split_stem(problem: Problem, card: Card) -> Split:
    need_hopper(card)
    spec, rows = problem.spec, stems.tile_rows(problem)
    has_runs = problem.channels_last and problem.y_vector(spec.K) == 8 and min(problem.y) > 0
    need(has_runs, "a dy with channels last, and K a multiple of 8")
    taps = round_up(spec.S, 2)
    teams = [
        (filters, across)
        for filters in (min(round_up(spec.K, 16), 96), 64, 32)
        for across in (1, 2, 4)
        if filters // 4 * ceil_div(spec.R * taps // 2, across) <= 112  # sums in a thread
    ]
    need(bool(teams), "a window small enough for registers")
    filters, across = teams[0]
    copies = 1 if spec.stride[1] % 2 == 0 and spec.dilation[1] == 1 else 2
    pixels = round_up(math.prod(patch_size(replace(spec, S=taps), rows, 16)), 128)
    shared_bytes = 2 * (2 * rows * 16 * (filters + 8) + 8 * copies * pixels) + 128
    resident = min(3 if filters <= 32 else 2, hopper.resident_blocks(128, 128, shared_bytes))
    need(resident > 0, "a window small enough for shared memory")
    deep, tiles = ceil_div(spec.K, filters), spec.N * ceil_div(spec.P, rows) * ceil_div(spec.Q, 16)
    blocks = min(tiles, ceil_div(resident * card.multiprocessors, deep))
    splits = blocks * 4 // across
    sizes = {"TILE_H": rows, "TILE_FILTERS": filters, "ROW_TAPS": taps, "COPIES": copies}
    sizes |= {"WARPS_ACROSS": across, "RESIDENT_BLOCKS": resident, "SHARED_BYTES": shared_bytes}
    launch = problem.launch("split_stem", (deep, blocks), 128, SPLITS=splits, **sizes)
    y = replace(hopper.output_map(problem, (1, rows, 16, filters + 8)), swizzled=False)
    return Split(one_launch(launch, ARRAYS, y=y), splits)


# By the rung whose idea each one takes.
SPLITTERS: dict[str, Callable[[Problem, Card], Split]] = {
    "implicit_gemm": split_gemm,
    "tensor_cores": split_tensor_cores,
    "tma": split_tma,
    "depthwise": split_registers,
    "small_groups": split_registers,
    "diagonal": split_diagonal,
    "stem_wgmma": split_stem,
}


def plan(name: str, problem: Problem, card: Card) -> Plan:
    """The plan of the rung `name`, or with no name of the best one."""
    spec = problem.spec
    weights, images = math.prod(spec.filter_shape), problem.images_that_fit_int
    splitter, parts, count = SPLITTERS.get(name, _best), [], 0
    for n in range(0, spec.N, images):  # the parts of a huge batch only make more shares
        part = problem.with_batch(min(images, spec.N - n))
        split = splitter(replace(part, float32_w=True), card)
        is_whole = split.splits == 1 and images == spec.N and not problem.adds_to_y
        if is_whole and split.memory == problem.w_order and problem.w_aligned:
            return splitter(part, card).shares.on(partials=Pointer("w"))
        x, y = Pointer("x", n * problem.x[0]), Pointer("y", n * problem.y[0])
        parts.append(split.shares.on(x=x, y=y, partials=Pointer("partials", count * weights)))
        count += split.splits
    return joined(parts[0].name, [*parts, _add_partials(problem, count, split.memory)])


def _best(problem: Problem, card: Card) -> Split:
    spec = problem.spec
    products = [split_tma, split_tensor_cores, split_gemm]
    pairs = spec.channels_per_group * spec.filters_per_group
    registers_win = pairs == 1 and spec.R * spec.S <= 25
    if spec.G > 1 and not registers_win and spec.channels_per_group != 32:  # there, split_tma does
        with suppress(Unsuited):
            return split_diagonal(problem, card)
    if pairs <= 64:  # tensor cores waste so much here that it takes Hopper's to make up for it
        products.insert(pairs > 16, split_registers)
        return first_that_suits(products, problem, card)

    # A product would gather its operands a number at a time, and many times over.
    copies, arrays = [], {}
    for name, vector, depth in (
        ("x", problem.x_vector(spec.C), spec.C),
        ("y", problem.y_vector(spec.K) if problem.channels_last else 1, spec.K),
    ):
        if vector < problem.widest_vector and depth // spec.G % problem.widest_vector == 0:
            problem, copy = _to_channels_last(problem, name)
            copies.append(copy)
            arrays[name] = copy.steps[0].arguments[-1]
    split = first_that_suits(products, problem, card)
    return split._replace(shares=joined(split.shares.name, [*copies, split.shares.on(**arrays)]))


def _to_channels_last(problem: Problem, name: str) -> tuple[Problem, Plan]:
    """The problem with a copy in place of "x" or "y", and the step that makes the copy."""
    spec = problem.spec
    N, C, H, W = (
        (spec.N, spec.C, spec.H, spec.W) if name == "x" else (spec.N, spec.K, spec.P, spec.Q)
    )
    image = replace(problem, spec=ConvSpec(N, C, H, W, K=1, R=1, S=1), x=getattr(problem, name))
    vector, size = problem.widest_vector, N * C * H * W
    launch = image.launch("channels_last", (ceil_div(size // vector, 256),), 256, VECTOR=vector)
    scratch = {f"{name}_copy": Scratch(size, problem.dtype)}
    copy = replace(one_launch(launch, (name, *scratch)), scratch=scratch)
    steps = dense_strides((N, C, H, W), "NCHW", "NHWC")
    if name == "x":
        return replace(problem, x=steps, x_aligned=True), copy
    return replace(problem, y=steps, y_aligned=True), copy


def _add_partials(problem: Problem, splits: int, memory: str) -> Plan:
    spec = problem.spec
    shape = spec.K, spec.channels_per_group, spec.R, spec.S
    weights = math.prod(shape)
    order = (problem.w_order or memory) if splits <= 4 else memory
    vector = math.gcd(weights, 4) if order == memory else 1
    rows = min(128, 1 << (ceil_div(splits, 8) - 1).bit_length())  # so, about 8 loads a thread
    threads = max(256, 4 * rows)
    sizes = {
        f"{name}_{axis}": step
        for name, axes in (("PARTIAL", memory), ("ORDER", order))
        for axis, step in zip("KCRS", dense_strides(shape, "KCRS", axes), strict=True)
    }
    grid = (ceil_div(weights // vector, threads // rows),)
    sizes |= {"SPLITS": splits, "ROWS": rows, "VECTOR": vector}
    launch = problem.with_batch(1).launch("add_partials", grid, threads, **sizes)
    step = Step("reduce", launch, (Pointer("partials"), Pointer("w")))
    return Plan(launch.name, (step,), {"partials": Scratch(splits * weights, np.dtype("float32"))})


def _tile_terms(problem: Problem, most: int) -> int:
    """The width that wastes least, if each tile costs as much again as 32 more terms would."""
    if (
        problem.spec.channels_per_group <= 4
    ):  # gathered one by one, wider tiles run out of registers
        return 32
    terms = problem.spec.terms_per_output
    return min(range(32, most + 1, 32), key=lambda size: ceil_div(terms, size) * (size + 32))


def _in_tiles(
    name: str,
    problem: Problem,
    card: Card,
    filters: int,
    terms: int,
    threads: int,
    products_per_cycle: int,
    sizes: dict[str, int],
) -> Split:
    spec, pixels = problem.spec, sizes["STEP_PIXELS"]
    tiles = ceil_div(spec.filters_per_group, filters) * ceil_div(spec.terms_per_output, terms)
    step = pixels * filters * terms / products_per_cycle
    _, splits = _best_split(problem, card, spec.G * tiles, pixels, step, sizes["RESIDENT_BLOCKS"])
    launch = problem.launch(
        name,
        (spec.G * tiles, splits),
        threads,
        TILE_FILTERS=filters,
        TILE_TERMS=terms,
        SPLITS=splits,
        X_VECTOR=problem.x_vector(spec.channels_per_group),
        Y_VECTOR=problem.y_vector(spec.filters_per_group) if problem.channels_last else 1,
        **sizes,
    )
    return Split(one_launch(launch, ARRAYS), splits)


def _best_split(
    problem: Problem, card: Card, tiles: int, step_pixels: int, step_cycles: float, resident: int
) -> tuple[float, int]:
    """The cycles and the number of shares. More shares fill the card, but all must be added up."""
    spec = problem.spec
    steps, weights = ceil_div(spec.terms_per_weight, step_pixels), math.prod(spec.filter_shape)
    slots = resident * card.multiprocessors

    def cycles(splits: int) -> float:
        wave = resident * ceil_div(steps, splits) * step_cycles + BLOCK_CYCLES
        adding = ADDING_CYCLES + splits * weights / PARTIALS_PER_CYCLE if splits > 1 else 0
        return ceil_div(tiles * splits, slots) * wave + adding

    most = max(1, min(steps, slots, MOST_PARTIALS // weights))
    return min((cycles(splits), splits) for splits in range(1, most + 1))
