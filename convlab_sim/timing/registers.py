"""How many registers NVIDIA's compiler gives a thread, judged from the values that are live."""

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from convlab_sim.flow import Flow, Instruction
from convlab_sim.ir import Names, Reader

MOST_REGISTERS, FREE_REGISTERS = 255, 32  # with no more than the second, occupancy is full
FEWEST_INDICES, MOST_INDICES = 10, 64  # that stay in registers
JOINED_BLOCKS = 8  # basic blocks that predicates may make into one
LARGEST_ARRAY = 1024  # bytes. The compiler does not unroll loops to get a larger one into registers
DATA, INDEX, UNIFORM = range(3)  # a uniform value is the same in all threads
SUM = r"[sz]ext|trunc|add |or disjoint|getelementptr|(mul|shl) .*, \d+$"
INDEXING = r"phi|add|sub|mul|shl|lshr|udiv|urem|and|or|[sz]ext|trunc"


class Weights(NamedTuple):
    """Fitted to ptxas's counts, by benchmarks/estimate/fit.py."""

    base: float = 5.57
    varying: float = 0.901  # for a live word of an index or an address,
    uniform: float = 1.17  # and for one that is the same in all threads
    early: float = 0.383  # for each word that a basic block may load before it is needed,
    early_in_loop: float = 1.15
    spare: float = 1.35  # up to so many,
    spare_if_bound: float = 0.515  # and this share more if __launch_bounds__ leaves room


FITTED = Weights()


class Pressure(NamedTuple):
    """The most words that are live in a basic block, and how many it loads and sets."""

    data: float
    indices: float
    uniform: float
    loaded: float
    changed: float
    is_loop: bool

    def wanted(self, is_bound: bool, fit: Weights = FITTED) -> float:
        """The registers that the compiler would take, if there were no limit."""
        indices = min(MOST_INDICES, fit.varying * self.indices + fit.uniform * self.uniform)
        needed = fit.base + self.data + indices
        most = max(FREE_REGISTERS, needed + fit.spare + fit.spare_if_bound * needed * is_bound)
        return min(most, needed + self.loaded * (fit.early_in_loop if self.is_loop else fit.early))

    def spilled(self, limit: int) -> float:
        """The words that do not fit. Indices give way first: they can be worked out again."""
        return max(0, self.data + FEWEST_INDICES - limit)


def local_arrays(flow: Flow, names: Names) -> tuple[dict[str, int], dict[str, int]]:
    """The bytes of a function's own arrays: those in registers, and those in local memory.

    Registers have no addresses. So each index must be a constant, once loops are unrolled.
    """

    def unrolls(index: str) -> bool:
        steps = flow.sources([index])
        tests = [user for each in steps for user in flow.users[each.out] if "cmp " in user.text]
        is_counted = all(re.match(INDEXING, each.text) for each in steps)
        is_own = all(r in flow.made or r in flow.blocks for each in steps for r in each.reads)
        return bool(steps) and is_counted and is_own and all(len(t.reads) == 1 for t in tests)

    in_registers, in_memory = {}, {}
    for array in flow.matching("alloca"):
        size = Reader(array.text, names).type().size
        steps = flow.results([array], "getelementptr|phi ptr|select")
        indices = [i for e in steps for i in re.findall(r"getel.*|$", e.text)[0].split(", ")[1:]]
        variable = [index.split()[1] for index in indices if re.match(r"i\d+ %", index)]
        if size > LARGEST_ARRAY or not all(map(unrolls, variable)):
            in_memory[array.out] = size
        else:  # a fragment of a or b holds each of its numbers twice
            is_operand = any("wmma.load" in each.text for each in steps)
            in_registers[array.out] = size // 2 if is_operand else size
    return in_registers, in_memory


def pressures(flow: Flow, array_words: float) -> dict[str, Pressure]:
    """For each basic block. `array_words` are those of the arrays that are in registers."""
    threads = flow.matching(r".*@sim\.threadIdx")
    data = flow.matching(r"load (?!ptr)|call .*asm|\w+ (\w+ )*(float|half|bfloat|double)\b")
    data += flow.results(data, "phi|extractvalue|select|bitcast")
    kinds = {each.out: INDEX for each in threads + flow.results(threads)}
    kinds |= {each.out: DATA for each in data if not each.text.startswith("getelementptr")}
    words = {register: _words(each, flow) for register, each in flow.made.items()}

    @cache
    def terms(register: str) -> frozenset[str]:
        """Values that differ by a constant share a register: instructions add that themselves."""
        each = flow.made.get(register)
        if each is None or not re.match(SUM, each.text):
            return frozenset([register])
        return frozenset().union(*map(terms, each.reads))

    found = {}
    for name, live in flow.live_after().items():
        block = flow.blocks[name]
        changed = sum(words[e.out] for e in block if e.out in live and kinds.get(e.out) == DATA)
        phis = [each for each in block if each.text.startswith("phi")]
        now, most = [0.0] * 3, [0.0] * 3
        holders: dict[object, set[str]] = defaultdict(set)
        for out, reads in [("", live), *((e.out, e.reads) for e in block[len(phis) :][::-1])]:
            for register in filter(words.__contains__, [out, *reads]):
                kind = kinds.get(register, UNIFORM)
                key = register if kind == DATA else terms(register)
                sharing = holders[key, kind, words[register]]
                now[kind] -= words[register] if sharing else 0
                (sharing.discard if register == out else sharing.add)(register)
                now[kind] += words[register] if sharing else 0
            most = max(most, now.copy(), key=sum)
        # The optimiser may have made phis of an array's elements, and yet kept the array.
        most[DATA] += max(0, array_words - sum(kinds.get(each.out) == DATA for each in phis))
        loads = [each for each in block if re.match(r"load|call void @llvm.memcpy", each.text)]
        loaded = sum(words.get(e.out, 4) + (2 if _is_global(e.reads, flow) else 0) for e in loads)
        loaded += 4 * sum(bool(re.match(r"[su](div|rem) .*, %", each.text)) for each in block)
        found[name] = Pressure(
            most[DATA], most[INDEX], most[UNIFORM], loaded, changed, name in flow.targets[name]
        )
    return dict(zip(found, _with_guarded_loads(list(found.values())), strict=True))


def _with_guarded_loads(blocks: list[Pressure]) -> list[Pressure]:
    """The compiler turns guards into predicates, so the next blocks' loads can start early too."""
    loads = [0 if each.is_loop else each.loaded for each in blocks]
    return [
        each if each.is_loop else each._replace(loaded=sum(loads[i : i + JOINED_BLOCKS]))
        for i, each in enumerate(blocks)
    ]


def _is_global(pointers: list[str], flow: Flow) -> bool:
    steps = flow.sources(pointers[-1:], "(?!getelementptr|phi ptr)")
    return bool(pointers) and not any(re.search("ptr @|^alloca", step.text) for step in steps)


def _words(each: Instruction, flow: Flow) -> float:
    """The 32-bit registers that an instruction's value takes."""
    if re.match(r"[if]cmp|alloca|call (\w+ )*\{|(phi|and|or|xor) i1 |select i1 \S+ i1 ", each.text):
        return 0
    if re.match(r"getelementptr|phi ptr", each.text):  # shared memory has short addresses
        return 2 if _is_global([each.out], flow) else 1
    return 2 if re.match(r"(?!trunc|fptrunc)\w+ (\w+ )*(i64|double|ptr)\b", each.text) else 1


def register_limit(threads: int, blocks: int) -> int:
    """The most for a thread, if an SM is to hold these blocks. Each quarter has 512 for a lane."""
    warps_in_a_quarter = -(-threads * blocks // 128)
    return min(MOST_REGISTERS, 512 // warps_in_a_quarter // 8 * 8)
