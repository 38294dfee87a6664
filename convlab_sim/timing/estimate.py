"""The time of a launch and its profile, with no GPU."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from convlab_sim.source import Options, Source
from convlab_sim.timing.measure import SampledLaunch
from convlab_sim.timing.model import CALIBRATED, CARDS, ISSUED, Counts, Model, Work, block_limits

NOTABLE = 0.04  # a line with this share of the time is shown with its reason


class HotLine(NamedTuple):
    number: int
    text: str
    share: float  # of the time
    reason: str


class Estimate:
    """A predicted time, and the profile behind it. docs/simulator.md lists the members."""

    def __init__(self, name: str, card: str, work: Work) -> None:
        self.name, self.card, self.work = name, card, work
        self.calibrated = card in CALIBRATED
        figures = CARDS[card]
        self._model = model = Model(work, figures)
        self.microseconds = model.microseconds()
        self.limits = {"the launch": model.fit.launch} | {
            name: float(cycles / figures.gigahertz / 1e3)
            for name, cycles in model.limits.items()
            if cycles
        }
        self.bound = max(self.limits, key=self.limits.__getitem__)

        self.registers, self.spills = work.registers, work.local_bytes
        blocks = block_limits(work, figures)
        self.occupancy_limit = min(blocks, key=blocks.__getitem__)
        self.blocks_per_sm = model.resident
        self.occupancy = model.resident * work.threads / figures.resident[0]
        self.waves = work.blocks / model.resident / figures.sms
        self.divergence = 1 - _active_threads(model.each) / 32
        self.bank_conflicts = _ratio(model.each, "wavefronts", "ideal wavefronts")
        self.sectors_per_request = _ratio(model.each, "sectors", "requests", 0)

    @cached_property
    def lines(self) -> dict[int, float]:
        """Each source line's share of the time, by its number."""
        return {line.number: line.share for line in self.hot_lines(None) if line.share}

    def hot_lines(self, count: int | None) -> list[HotLine]:
        """The `count` lines that take longest, or with None every line, in the source's order."""
        shares, lines = self._model.shares(), []
        last = max(number for number, text in self.work.source.items() if text.strip())
        for number, text in self.work.source.items():
            parts = shares.get(number, {})
            limit = max(parts, key=parts.__getitem__, default="")
            reason = _reason(limit, self.work.lines[number]) if limit else ""
            lines.append(HotLine(number, text, float(sum(parts.values())), reason))
        if count is None:
            return [line for line in lines if line.number <= last]
        hottest = sorted(lines, key=lambda line: -line.share)[:count]
        return sorted(line._replace(text=line.text.strip()) for line in hottest if line.share)

    def metrics(self) -> dict[str, str]:
        """The figures, under the names that Nsight Compute has for them."""
        blocks = "1 block" if self.blocks_per_sm == 1 else f"{self.blocks_per_sm} blocks"
        held = f"{blocks} an SM, limited by {self.occupancy_limit}"
        metrics = {
            "Theoretical Occupancy": f"{self.occupancy:.0%}: {held}",
            "Registers Per Thread": f"{self.registers}",
            "Local Memory Per Thread": f"{self.spills:,} bytes of spills and arrays",
            "Waves Per SM": f"{self.waves:,.2f}",
            "Avg. Active Threads Per Warp": f"{32 * (1 - self.divergence):.1f}",
        }
        if self.sectors_per_request:
            metrics["Global Sectors/Req"] = f"{self.sectors_per_request:.1f}"
        if self._model.each["wavefronts"]:
            metrics["Shared Wavefronts/Ideal"] = f"{self.bank_conflicts:.1f}"
        return metrics

    def report(self, lines: int | None = 6) -> str:
        """The profile as text, with the `lines` lines that take longest, or with None all."""
        rows = [repr(self), *(f"{name:<29} {value}" for name, value in self.metrics().items())]
        for line in self.hot_lines(lines):
            share = f"{line.share:.0%}" if line.share >= 0.005 else ""
            rows.append(f"{line.number:>4} {share:>4}  {line.text}".rstrip())
            if line.share >= NOTABLE:
                rows.append(f"{'':11}^ {line.reason}")
        return "\n".join(rows)

    def __repr__(self) -> str:
        time = f"{self.microseconds:,.{0 if self.microseconds >= 10 else 1}f}"
        card = self.card if self.calibrated else f"{self.card} (uncalibrated)"
        return f"{self.name}: about {time} µs on the {card}, bound by {self.bound}"


def estimate(
    source: Source,
    name: str,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[Any],
    shared_mem: int = 0,
    *,
    card: str = "H100",
    constants: Mapping[str, Any] | None = None,
    options: Options = (),
) -> Estimate:
    """Predict how long a launch takes on `card`, starting with none of its arrays in the cache.

    The arguments are those of `simulate`. Only sample blocks are run, so the launch may be of any
    size. The arrays are not changed, and the kernel is not checked: use `simulate` for that.
    """
    if card not in CARDS:
        raise ValueError(f"card must be one of {list(CARDS)}, not {card!r}.")
    launch = SampledLaunch(source, name, grid, block, args, shared_mem, constants, options)
    return Estimate(name, card, launch.measure())


def _ratio(counts: Counts, over: str, under: str, otherwise: float = 1) -> float:
    return float(counts[over] / counts[under]) if counts[under] else otherwise


def _active_threads(counts: Counts) -> float:
    instructions = sum(counts[kind] for kind in ISSUED)
    return min(32.0, float(counts["lanes"] / instructions)) if instructions else 32.0


def _reason(limit: str, counts: Counts) -> str:
    """The limit that a line leans on most, and the first of its figures that is out of order."""
    conflicts = _ratio(counts, "wavefronts", "ideal wavefronts")
    sectors = _ratio(counts, "sectors", "ideal sectors")
    causes = {
        "local memory": counts["local load"] + counts["local store"] > 0,
        f"{conflicts:.1f}-way bank conflicts": conflicts > 1.2,
        f"uncoalesced, {sectors:.1f} times the ideal sectors": sectors > 1.4,
        f"{_ratio(counts, 'constant', 'memory'):.0f} addresses a request": limit
        == "constant cache",
        "waits for a copy": limit == "latency" and counts["copy waits"] > 0,
        "Stall Long Scoreboard, on a load": limit == "latency" and counts["misses"] > 0,
        "waits for a product": limit == "latency" and counts["product waits"] > 0,
        "Stall Barrier": limit == "latency" and counts["barriers in a row"] > 0,
        f"{_active_threads(counts):.0f} of 32 threads active": limit == "instructions"
        and _active_threads(counts) < 24,
    }
    cause = next((text for text, holds in causes.items() if holds), None)
    return f"{limit}: {cause}" if cause else limit
