"""The instructions of one LLVM function, with their control flow and data flow."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from convlab_sim.ir import LOCAL

PARTS = re.compile(rf"\s*(?:({LOCAL}) = )?(.*?)(, ![a-z].*)?")


@dataclass(eq=False)
class Instruction:
    out: str  # the register that it sets, or ""
    text: str
    reads: list[str]  # registers and labels
    metadata: dict[str, str]  # the records of its place in the source
    line: int = 0  # that a profile counts it for

    @classmethod
    def parse(cls, line: str) -> "Instruction":
        out, text, metadata = PARTS.fullmatch(line).groups("")  # type: ignore[union-attr]
        reads = [] if text.startswith("#dbg") else re.findall(LOCAL, text)
        return cls(out, text, reads, dict(re.findall(r", !([\w.]+) (!\d+)", metadata)))


class Flow:
    def __init__(self, body: str) -> None:
        body = re.sub(r"\n    (?=i\d)|\n  (?=\])", " ", body)  # a switch, on one line
        sections = re.split(r"^(\S+):.*\n", body, flags=re.MULTILINE)[1:]
        self.blocks: dict[str, list[Instruction]] = {}
        self.targets: dict[str, list[str]] = {}
        for name, text in zip(sections[::2], sections[1::2], strict=True):
            self.blocks[f"%{name}"] = [Instruction.parse(line) for line in text.split("\n") if line]
            self.targets[f"%{name}"] = re.findall(rf"label ({LOCAL})", text)
        self.definitions = {each.out: each for each in self.matching("") if each.out}
        self.users: dict[str, list[Instruction]] = defaultdict(list)
        for each in self.matching(""):
            for register in each.reads:
                self.users[register].append(each)

    def dependencies(self, registers: Iterable[str], last: str = "$") -> list[Instruction]:
        """The instructions that these registers come from, back to those that match `last`."""

        def makers(names: Iterable[str]) -> list[Instruction]:
            return [self.definitions[name] for name in names if name in self.definitions]

        return _closure(
            makers(registers), lambda e: [] if re.match(last, e.text) else makers(e.reads)
        )

    def dependents(self, first: Iterable[Instruction], through: str = "") -> list[Instruction]:
        """All that use the values of these instructions, by way of those that match `through`."""
        users = [user for each in first for user in self.users[each.out]]
        return _closure(users, lambda e: self.users[e.out] if re.match(through, e.text) else [])

    def matching(self, pattern: str) -> list[Instruction]:
        match = re.compile(pattern).match
        return [each for block in self.blocks.values() for each in block if match(each.text)]

    def live_after(self) -> dict[str, set[str]]:
        """For each basic block, the registers that are still needed when it ends."""
        reads: dict[str, set[str]] = {name: set() for name in self.blocks}
        live: dict[str, set[str]] = {name: set() for name in self.blocks}
        for name, block in self.blocks.items():
            for each in block:
                if not each.text.startswith("phi"):
                    reads[name].update(each.reads)
                for register, origin in re.findall(rf"\[ ({LOCAL}), ({LOCAL}) \]", each.text):
                    live[origin].add(register)
        made = {name: {each.out for each in block} for name, block in self.blocks.items()}
        before = None
        while before != (before := sum(map(len, live.values()))):
            for name in reversed(self.blocks):
                for target in self.targets[name]:
                    live[name] |= (live[target] | reads[target]) - made[target]
        return {name: registers & self.definitions.keys() for name, registers in live.items()}

    def sort_blocks(self) -> dict[str, set[str]]:
        """Order the blocks so that only loops jump back, each in one piece. Return the loops."""
        path = list(self.blocks)[:1]
        finished, seen = [], set(path)
        while path:
            if unseen := [each for each in self.targets[path[-1]] if each not in seen]:
                seen.add(unseen[-1])
                path.append(unseen[-1])
            else:
                finished.append(path.pop())
        rank = {name: i for i, name in enumerate(reversed(finished))}
        sources = defaultdict(list)
        for name in rank:
            for target in self.targets[name]:
                sources[target].append(name)
        loops = {}
        for first in rank:
            inside = [each for each in sources[first] if rank[each] >= rank[first]]
            for name in inside:  # which grows
                inside += [each for each in sources[name] if name != first and each not in inside]
            if inside:
                loops[first] = {first, *inside}

        def place(name: str) -> list[int]:
            return [rank[first] for first, inside in loops.items() if name in inside] + [rank[name]]

        self.blocks = {name: self.blocks[name] for name in sorted(rank, key=place)}
        return loops


def _closure(
    first: Iterable[Instruction], neighbours: Callable[[Instruction], list[Instruction]]
) -> list[Instruction]:
    found = list(first)
    seen = set(found)
    for each in found:  # which grows
        found += (new := [other for other in dict.fromkeys(neighbours(each)) if other not in seen])
        seen.update(new)
    return found
