"""How many registers NVIDIA's compiler gives a thread, judged from the values that are live."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from convlab_sim.flow import Flow, Instruction
from convlab_sim.ir import Names, Reader

MAX_REGISTERS, FREE_REGISTERS = 255, 32  # with no more than the second, occupancy is full
MIN_INDICES, MAX_INDICES = 10, 64  # that stay in registers
JOINED_BLOCKS = 8  # basic blocks that predicates may make into one
LARGEST_ARRAY = 1024  # bytes. The compiler does not unroll loops to get a larger one into registers
SUM = r"[sz]ext|trunc|add |or disjoint|getelementptr|(mul|shl) .*, \d+$"
INDEXING = r"phi|add|sub|mul|shl|lshr|udiv|urem|and|or|[sz]ext|trunc"


class Weights(NamedTuple):
    """Fitted to ptxas's counts, by benchmarks/estimate/fit.py."""

    base: float = 5.56
    address: float = 1.19  # for a live word of an index or an address
    early: float = 1.47  # for each word that a basic block may load before it is needed


FITTED = Weights()


class Pressure(NamedTuple):
    """The most words that are live in a basic block, and how many it loads and sets."""

    data: float
    indices: float
    loaded: float
    changed: float
    is_loop: bool

    def wanted(self, is_bound: bool, fit: Weights = FITTED) -> float:
        """The registers that the compiler would take, if there were no limit.

        It takes more, to start loads early, while they are free, or in a loop if __launch_bounds__
        has room.
        """
        needed = fit.base + self.data + min(MAX_INDICES, fit.address * self.indices)
        eager = needed + fit.early * self.loaded
        return eager if is_bound and self.is_loop else min(eager, max(FREE_REGISTERS, needed))

    def spilled(self, limit: int) -> float:
        """The words that do not fit. Indices give way first: they can be worked out again."""
        return max(0, self.data + MIN_INDICES - limit)


def local_arrays(flow: Flow, names: Names) -> tuple[dict[str, int], dict[str, int]]:
    """The bytes of a function's own arrays: those in registers, and those in local memory.

    Registers have no addresses. So each index must be a constant, once loops are unrolled.
    """

    def unrolls(index: str) -> bool:
        steps = flow.dependencies([index])
        tests = [user for each in steps for user in flow.users[each.out] if "cmp " in user.text]
        is_counted = all(re.match(INDEXING, each.text) for each in steps)
        is_own = {r for each in steps for r in each.reads} <= {*flow.definitions, *flow.blocks}
        return bool(steps) and is_counted and is_own and all(len(t.reads) == 1 for t in tests)

    in_registers, in_memory = {}, {}
    for array in flow.matching("alloca"):
        size = Reader(array.text, names).type().size
        steps = flow.dependents([array], "getelementptr|phi ptr|select")
        indices = [i for e in steps for i in re.findall(r"getel.*|$", e.text)[0].split(", ")[1:]]
        variable = [index.split()[1] for index in indices if re.match(r"i\d+ %", index)]
        if size > LARGEST_ARRAY or not all(map(unrolls, variable)):
            in_memory[array.out] = size
        else:  # a fragment of a or b holds each of its numbers twice
            is_operand = any("wmma.load" in each.text for each in steps)
            in_registers[array.out] = size // 2 if is_operand else size
    return in_registers, in_memory


def pressures(flow: Flow, array_words: float) -> dict[str, Pressure]:
    """Return each basic block's pressure. `array_words` are those of the arrays in registers."""
    numbers = flow.matching(r"load (?!ptr)|call .*asm|\w+ (\w+ )*(float|half|bfloat|double)\b")
    numbers += flow.dependents(numbers, "phi|extractvalue|select|bitcast")
    data = {e.out: _words(e) for e in numbers if e.out and not e.text.startswith("getelementptr")}
    indices = {each.out for each in flow.definitions.values() if _words(each)} - data.keys()

    @cache
    def terms(register: str) -> frozenset[str]:
        """Return what an index is a sum of. Those that differ by a constant share a register."""
        each = flow.definitions.get(register)
        if each is None or not re.match(SUM, each.text):
            return frozenset([register])
        return frozenset().union(*map(terms, each.reads))

    def words(registers: Iterable[str]) -> int:
        return sum(data.get(each, 0) for each in registers)

    found = {}
    for name, live in flow.live_after().items():
        block = flow.blocks[name]
        changed, moments = words(live.intersection(each.out for each in block)), []
        for each in reversed(block):
            moments.append((words(live), len(set(map(terms, live & indices)))))
            if each.text.startswith("phi"):
                break
            live = live - {each.out} | set(each.reads)
        most_data, most_indices = max(moments, key=sum)
        loads = [each for each in block if re.match(r"load|call void @llvm.memcpy", each.text)]
        loaded = sum(data.get(each.out, 4) for each in loads)
        found[name] = Pressure(
            most_data + array_words, most_indices, loaded, changed, name in flow.targets[name]
        )
    return dict(zip(found, _with_guarded_loads(list(found.values())), strict=True))


def _with_guarded_loads(blocks: list[Pressure]) -> list[Pressure]:
    """Add the next blocks' loads to each block's: with predicates, those start early too."""
    loads = [0 if each.is_loop else each.loaded for each in blocks]
    return [
        each if each.is_loop else each._replace(loaded=sum(loads[i : i + JOINED_BLOCKS]))
        for i, each in enumerate(blocks)
    ]


def _words(each: Instruction) -> int:
    """The 32-bit registers that an instruction's value takes."""
    if re.match(r"[if]cmp|alloca|call (\w+ )*\{|(phi|and|or|xor) i1 |select i1 \S+ i1 ", each.text):
        return 0
    return 2 if re.match(r"(?!trunc|fptrunc)\w+ (\w+ )*(i64|double)\b", each.text) else 1


def register_limit(threads: int, blocks: int) -> int:
    """Return the most registers that let an SM hold these blocks. A quarter has 512 for a lane."""
    warps_in_a_quarter = -(-threads * blocks // 128)
    return min(MAX_REGISTERS, 512 // warps_in_a_quarter // 8 * 8)
