"""From the work of a launch to the time that each part of a card needs for it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

Counts = Mapping[Any, float]  # the Meter's, by kind


class CardFigures(NamedTuple):
    """Published figures. An SM is one of the card's processors, and runs whole blocks."""

    sms: int
    gigahertz: float
    lanes: tuple[int, int, int]  # multiplications in an SM's cycle: float, double, mma
    resident: tuple[int, int, int]  # the most threads, blocks and shared KiB in an SM
    dram_gb_per_s: float
    l2_mb: float
    l2_gb_per_s: float
    latencies: tuple[int, int]  # of the L2 cache and of DRAM, in cycles


H100 = CardFigures(132, 1.98, (128, 64, 1024), (2048, 32, 228), 2970, 50, 8400, (280, 685))
CARDS = {
    "H100": H100,
    "H200": H100._replace(dram_gb_per_s=4180, l2_mb=60, l2_gb_per_s=9700),
    "A100": CardFigures(108, 1.41, (64, 32, 1024), (2048, 32, 164), 1400, 40, 4000, (206, 550)),
    "RTX 4090": CardFigures(128, 2.52, (128, 2, 256), (1536, 24, 100), 820, 72, 4300, (273, 542)),
    "T4": CardFigures(40, 1.59, (64, 2, 512), (1024, 16, 64), 220, 4, 1270, (188, 430)),
}
CALIBRATED = ("H100", "H200")
SCHEDULERS = 4  # in an SM. Each starts one instruction of one warp in a cycle
ISSUED = ("float", "integer", "double", "memory", "barrier", "shuffle")
UNITS = ("instructions", "tensor cores", "L1 cache and shared memory", "constant cache")
WGMMA_COST = 0.56  # of mma's: twice the rate, at the 1.755 GHz that a busy H100 falls to
CONSTANT_CYCLES = 2  # for each different address that a warp asks for


class Constants(NamedTuple):
    """Fitted to timings on an H100 and an H200, by benchmarks/estimate/fit.py."""

    launch: float = 0.779  # microseconds
    block: float = 149  # cycles for an SM to start a block,
    warp: float = 15.4  # and for which each of its warps holds the block's place
    integer: float = 1.38  # the cost of an integer instruction, where a float one is 1
    # Bytes of the L2 cache's published rate, for each sector or line that is loaded or stored
    sector_loaded: float = 10.2
    line_loaded: float = 44.2
    sector_stored: float = 49
    line_stored: float = 78.7
    l2_share: float = 0.449  # of the cache, that holds what is read again
    scattered: float = 2.56  # the cost of reading it again from DRAM instead
    atomic: float = 2.65  # cycles between two on one line
    latency: float = 1.24  # the published ones, times this
    sector_copied: float = 1.32  # cycles that each sector adds to an asynchronous copy
    fill: float = 1.82  # copies that a pipeline cannot hide, as it fills and drains
    sector_sent: float = 0.434  # cycles that each sector stored keeps a block from ending
    barrier: float = 27.3  # cycles
    product_wait: float = 152  # cycles from a wgmma's end to the next one's start
    # Exponents of `soft_maximum`
    units: float = 0.214  # for an SM's units: 1, and this for each warp of a scheduler
    parts: float = 2.56  # for all else that works at once


FITTED = Constants()


class Traffic(NamedTuple):
    """Between the L2 cache and one array, one way, in bytes."""

    size: float  # of the array
    fresh: float  # if only neighbouring blocks found each other's data in the cache
    span: float  # that those neighbours range over


class Work(NamedTuple):
    """What a launch has to do. "A block" is one that is typical of those that work."""

    blocks: int
    busy_blocks: float  # as many as would do all of the grid's work
    longest: float  # the longest block's work, over a block's
    threads: int  # in a block, in whole warps
    shared_bytes: int
    registers: int
    local_bytes: int  # of a thread's spills and arrays
    source: Mapping[int, str]  # by line number
    lines: Mapping[int, Counts]  # for a block
    stages: int  # of its pipeline of asynchronous copies
    traffic: Sequence[Traffic] = ()
    queued_atomics: float = 0  # on one line


def total(lines: Mapping[int, Counts]) -> Counts:
    sums: dict[Any, float] = defaultdict(float)
    for counts in lines.values():
        for kind, amount in counts.items():
            sums[kind] += amount
    return sums


def block_limits(work: Work, card: CardFigures) -> dict[str, int]:
    """The most blocks that an SM could hold, going by each of its resources."""
    threads, blocks, shared_kib = card.resident
    warps = SCHEDULERS * (512 // (8 * math.ceil(work.registers / 8)))
    return {
        "warps": threads // work.threads,
        "blocks": blocks,
        "shared memory": max(1, 1024 * shared_kib // (work.shared_bytes + 1024)),
        "registers": max(1, 32 * warps // work.threads),
    }


def soft_maximum(values: Iterable[float], exponent: float) -> float:
    """Return the p-norm, between the sum and the maximum: parts overlap, but not perfectly."""
    return float(sum(value**exponent for value in values) ** (1 / exponent))


class Model:
    """The time of one launch on one card."""

    def __init__(self, work: Work, card: CardFigures, fit: Constants = FITTED) -> None:
        self.work, self.card, self.fit = work, card, fit
        self.each = each = total(work.lines)
        self.resident = min(block_limits(work, card).values())
        # The busiest SM's blocks, and the rounds that it runs them in. A few more cost little.
        self.per_sm = max(work.longest, math.ceil(work.busy_blocks / card.sms - 0.001))
        self.waves = max(work.longest, min(self.per_sm, math.ceil(self.per_sm / self.resident)))
        self.at_once = max(1, self.per_sm / self.waves)

        kept = fit.l2_share * card.l2_mb * 1e6
        self.dram_bytes = sum(
            min(size, fresh) + fit.scattered * max(0, fresh - size) * max(0, 1 - kept / span)
            for size, fresh, span in work.traffic
        )
        local_bytes = max(1, work.local_bytes * work.threads * self.at_once)
        self.local_in_dram = max(0, 1 - kept / card.sms / local_bytes)
        from_dram = self.dram_bytes / max(1, 32 * each["sectors loaded"] * work.busy_blocks)
        l2, dram = card.latencies
        self.miss = fit.latency * (l2 + min(1, from_dram) * (dram - l2))

        self.limits = self.throughputs(each)
        self.copy_wait = self._copy_wait(self._in_sm(self.limits) / self.per_sm)
        self.limits["latency"] = self.latency(each)

    def throughputs(self, each: Counts) -> dict[str, float]:
        """The cycles that each part needs for these counts, of a block or of one of its lines."""
        work, card, fit, whole = self.work, self.card, self.fit, self.each
        crowding = max(1, SCHEDULERS / (self.at_once * work.threads / 32))  # if some have no warp
        local = each["local load"] + each["local store"]
        issued = sum(each[kind] for kind in ISSUED) + (fit.integer - 1) * each["integer"]
        floats, doubles, _ = (32 / lanes for lanes in card.lanes)
        arithmetic = max(issued / SCHEDULERS, each["float"] * floats, each["double"] * doubles)
        products = each["mma"] * crowding + WGMMA_COST * each["wgmma"]
        l2_bytes = (
            fit.sector_loaded * each["sectors loaded"]
            + fit.line_loaded * each["lines loaded"]
            + fit.sector_stored * (each["sectors stored"] + 4 * each["local store"])
            + fit.line_stored * (each["lines stored"] + each["local store"])
        )
        l2_rate = card.l2_gb_per_s / card.gigahertz / min(card.sms, work.busy_blocks)
        passes = each["passes"] + each["wavefronts"] + each["shuffle"] + local
        dram_bytes = self.dram_bytes * each["dram"] / max(1, whole["dram"])
        dram_bytes += 128 * local * self.local_in_dram * work.busy_blocks
        queued = work.queued_atomics * each["atomics"] / max(1, whole["atomics"])
        return {
            "starting blocks": each["blocks"] * math.ceil(work.blocks / card.sms) * fit.block,
            "instructions": self.per_sm * arithmetic * crowding,
            "tensor cores": self.per_sm * products / card.lanes[2],
            "L1 cache and shared memory": self.per_sm * passes,
            "constant cache": self.per_sm * CONSTANT_CYCLES * each["constant"],
            "L2 cache": self.per_sm * l2_bytes / l2_rate,
            "DRAM": dram_bytes / card.dram_gb_per_s * card.gigahertz,
            "atomics": queued * fit.atomic,
        }

    def latency(self, each: Counts) -> float:
        """The cycles in which a block can only wait, times the rounds of blocks."""
        return self.waves * (
            self.miss * each["misses"]
            + self.copy_wait * each["copy waits"] / max(1, self.each["copy waits"])
            + self.fit.sector_sent * each["sectors stored"]
            + self.fit.barrier * each["barriers in a row"]
            + self.fit.product_wait * each["product waits"]
            + self.fit.warp * each["blocks"] * self.work.threads / 32
        )

    def _copy_wait(self, busy: float) -> float:
        """The cycles of a block's asynchronous copies that its own `busy` ones do not cover."""
        each, stages = self.each, self.work.stages
        copying = self.miss * each["copy waits"] + self.fit.sector_copied * each["sectors copied"]
        if stages == 1:
            return copying
        filling = self.fit.fill * copying / max(1, each["copy waits"])
        return filling + soft_maximum([(copying + busy) / stages, busy], self.fit.parts) - busy

    def _in_sm(self, limits: Mapping[str, float]) -> float:
        """Combine the cycles of an SM's own units. The more warps, the more those overlap."""
        warps = self.at_once * self.work.threads / 32 / SCHEDULERS
        return soft_maximum((limits[name] for name in UNITS), 1 + self.fit.units * warps)

    def microseconds(self, limits: Mapping[str, float] | None = None) -> float:
        """Combine the limits into a time. An SM's blocks work during each other's waits."""
        limits, power = limits or self.limits, self.fit.parts
        in_sm = self._in_sm(limits)
        others = (time for name, time in limits.items() if name not in (*UNITS, "latency"))
        busy, own = soft_maximum([in_sm, *others], power), in_sm / self.at_once
        cycles = ((limits["latency"] + own) ** power + busy**power - own**power) ** (1 / power)
        return float(self.fit.launch + cycles / self.card.gigahertz / 1e3)

    def shares(self) -> dict[int, dict[str, float]]:
        """Each line's share of the time, by limit. A limit weighs as much as it moves the total."""
        now = self.microseconds()
        weights = {
            name: self.microseconds(self.limits | {name: 1.001 * time}) - now
            for name, time in self.limits.items()
        }
        parts = {
            line: self.throughputs(counts) | {"latency": self.latency(counts)}
            for line, counts in sorted(self.work.lines.items())
        }
        sums, whole = total(parts), sum(weights.values())
        return {
            line: {name: weights[name] / whole * t / sums[name] for name, t in times.items() if t}
            for line, times in parts.items()
        }
