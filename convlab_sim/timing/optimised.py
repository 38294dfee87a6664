"""Translate optimised IR, whose instructions are close to those that a GPU would run.

Unlike IR as written, its blocks come in any order, and its loops keep their variables in phis.
The translation has further steps, which tell the `Meter` what the compiler knows.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from convlab_sim.arithmetic import MATH
from convlab_sim.flow import Flow, Instruction
from convlab_sim.ir import LOCAL
from convlab_sim.machine import BasicBlock, DeviceFunction, Machine, Registers, Step
from convlab_sim.timing.costs import BARRIER, instruction_costs
from convlab_sim.timing.meter import AccessInfo
from convlab_sim.timing.registers import Pressure, local_arrays, pressures
from convlab_sim.timing.sampling import CountedLoop
from convlab_sim.translate import ARRIVING, Translator

REWRITES = {  # into forms that the interpreter knows
    r"^.*(#dbg_|@llvm\.(lifetime|assume|experimental|invariant)).*\n": "",
    r" addrspace\(\d\)| samesign| contract(?= )| captures\(.*?\)|(must|no)?tail (?=call)": "",
    r"\b(poison|undef)\b(?<![%.]poison)(?<![%.]undef)": "zeroinitializer",
    r"= freeze (\w+) ([^,\n]+)": r"= bitcast \1 \2 to \1",
    rf"@llvm\.({'|'.join(MATH)})\.(?!with)[\w.]+": r"@sim.\1",
    r"@llvm\.memmove": "@llvm.memcpy",
}
MEMORY = r"load|store|call .*(asm|@sim\.(atomic|wmma|async)|@llvm\.mem)"
LOGIC = r"(and|or|xor|select) i1"
ARITHMETIC = r"f(add|sub|mul|div)|call .*(@sim\.(fm[au]|wmma\.mul)|mma)"


@dataclass(kw_only=True)
class OptimisedFunction(DeviceFunction):
    source: dict[int, str]  # the lines of its file
    line: int  # of its name
    pressures: list[Pressure]
    array_bytes: int  # in local memory
    moves_registers: bool  # by setmaxnreg
    control: DeviceFunction  # the same with only its branches, and what they depend on


class OptimisedTranslator(Translator):
    # Like NVIDIA's compiler: inline all, unroll a loop of known length in full and others by four.
    FLAGS = """-O3 -g --cuda-noopt-device-debug -ffp-contract=fast -fno-vectorize -fno-slp-vectorize
        -mllvm -unroll-threshold=1500 -mllvm -unroll-max-count=4 -mllvm -unroll-runtime
        -mllvm -replexitval=never -mllvm -inline-threshold=100000"""

    def function(self, header: str, body: str) -> OptimisedFunction:
        for pattern, replacement in REWRITES.items():
            header, body = (re.sub(pattern, replacement, t, flags=re.M) for t in (header, body))
        record = header.rpartition("!dbg ")[2]
        self.file = self._file(record)
        function, flow = super().function(header, body), self.flow
        control = {id(block): self._control(name, block) for name, block in self.blocks.items()}
        pressure = pressures(flow, sum(self.in_registers.values()) / 4)
        for name, block in flow.blocks.items():
            if [each.text for each in block] == ["ret void"]:
                self.blocks[name].returns = True  # so no barrier waits for threads that go there
            else:
                step = _block_entry(instruction_costs(block, flow), pressure[name])
                self.blocks[name].steps.insert(0, (step, None))
        lines = self.debug.lines.items()
        return OptimisedFunction(
            **vars(function),
            source={number: line.text for (file, number), line in lines if file == self.file},
            line=int(self.debug.field(record, "line") or 0),
            pressures=list(pressure.values()),
            array_bytes=sum(self.in_memory.values()),
            moves_registers="setmaxnreg" in body,
            control=replace(function, blocks=[control[id(block)] for block in function.blocks]),
        )

    def _read(self, header: str, body: str) -> Flow:
        flow, line = Flow(body), 0
        self.loops = flow.sort_blocks()
        for each in flow.matching(""):
            each.line = line = self._line(each.metadata.get("dbg", "")) or line
        self.used_after_loops = _used_after_loops(flow, self.loops)
        self.in_registers, self.in_memory = local_arrays(flow, self.names)
        deciding = flow.dependencies(r for each in flow.matching("br|switch") for r in each.reads)
        self.deciding = {each.out + end for each in deciding for end in ("", ARRIVING)}
        self.control: dict[str, list[Step]] = defaultdict(list)  # what each block's branch needs
        return flow

    def _file(self, scope: str) -> str:
        return self.debug.field(self.debug.field(scope, "file"), "filename")

    def _line(self, location: str) -> int:
        """Return a location's line. What was inlined from a header counts for its call."""
        while location and self._file(self.debug.field(location, "scope")) != self.file:
            location = self.debug.field(location, "inlinedAt")
        return int(self.debug.field(location, "line") or 0)

    def _steps(self, label: str, each: Instruction) -> list[Step]:
        steps = super()._steps(label, each)
        if each.out in self.used_after_loops:
            steps = [_masked(each.out, *steps)]
        if each.out in self.deciding:
            self.control[label] += steps
        if re.match(BARRIER, each.text):
            return [lambda machine, registers: machine.meter.stall(), *steps]
        if not re.match(MEMORY, each.text):
            return steps
        info = self._access(each)
        return [lambda machine, registers: setattr(machine.meter, "info", info), *steps]

    def _access(self, each: Instruction) -> AccessInfo:
        direct = re.match(rf"(?:load|store) .*ptr ({LOCAL}|.*), align (\d+)", each.text)
        pointers = [direct[1]] if direct else each.reads
        arrays = self.flow.dependencies(pointers, "(?!getelementptr|phi ptr|select)")
        steps = self.flow.dependencies(pointers, "load") if direct else []
        return AccessInfo(
            each.line,
            align=int(direct[2]) if direct else 0,
            fixed_strides=not any(re.match("mul .*%.*%", step.text) for step in steps),
            summed=bool(re.match(r"call \D*i32 @sim.atomic.add", each.text)),
            local=any(array.out in self.in_memory for array in arrays),
        )

    def _control(self, name: str, block: BasicBlock) -> BasicBlock:
        """Cut a block down to what its branch needs, and a count of the work that is left out."""
        texts = [each.text for each in self.flow.blocks.get(name, [])]
        weight = sum(bool(re.match(f"{MEMORY}|{ARITHMETIC}", text)) for text in texts)
        steps = [
            lambda machine, _: machine.meter.advance(weight, machine.mask),
            *self.control[name],
        ]
        moves = {
            label: [move for move in moves if move[0] in self.deciding]
            for label, moves in block.moves.items()
        }
        return replace(block, steps=[(step, block.line) for step in steps], moves=moves)

    def _loop(self, start: int, labels: list[str]) -> CountedLoop:
        flow, first, compared = self.flow, labels[0], self.instructions.compared
        inside, comparisons = self.loops[first], super()._loop(start, labels).comparisons

        def counts(phi: str, register: str) -> bool:
            """Whether `register` is the phi with things added to it."""
            each = flow.definitions.get(register)
            if register == phi or each is None:
                return register == phi
            adds = each.text.startswith(("add", "sub", "or disjoint", "getelementptr"))
            return adds and any(counts(phi, r) for r in each.reads)

        counters = [
            each.out
            for each in flow.blocks[first]
            if re.match(r"phi (i\d\d|ptr)", each.text)
            and all(
                counts(each.out, value)
                for value, origin in re.findall(rf"\[ (.*?), ({LOCAL}) \]", each.text)
                if origin in inside
            )
        ]
        blocks = {name: block for name, block in flow.blocks.items() if name in inside}
        phis = {e.out for block in blocks.values() for e in block if e.text.startswith("phi")}
        exits = [block[-1] for name, block in blocks.items() if set(flow.targets[name]) - inside]
        tests = []
        for each in flow.dependencies((each.reads[0] for each in exits), f"(?!{LOGIC})"):
            if re.match(LOGIC, each.text):
                continue
            sources = flow.dependencies([each.out], "phi")
            if each.out not in compared or any(
                e.out in phis - set(counters) or e.text.startswith("load float") for e in sources
            ):
                return CountedLoop(start, comparisons, [], [])  # its length cannot be foreseen
            tests.append(compared[each.out])
        return CountedLoop(start, comparisons, [(phi, phi + ARRIVING) for phi in counters], tests)


def _used_after_loops(flow: Flow, loops: dict[str, set[str]]) -> set[str]:
    """Return the registers that are set in a loop and read after it."""
    reads = {name: {r for each in block for r in each.reads} for name, block in flow.blocks.items()}
    found = set()
    for inside in loops.values():
        made = {each.out for name in inside for each in flow.blocks[name]}
        found |= made & set().union(*(reads[name] for name in reads if name not in inside))
    return found


def _masked(out: str, step: Step) -> Step:
    """Wrap a step so that threads which have left its loop keep the value that they left with."""

    def kept(machine: Machine, registers: Registers) -> Any:
        old = registers.get(out)
        yield from step(machine, registers) or ()
        if old is not None and machine.mask.bits != machine.batch.everyone:
            registers[out] = machine.mask.merge(registers[out], old)

    return kept


def _block_entry(costs: dict[tuple[int, str], float], pressure: Pressure) -> Step:
    return lambda machine, registers: machine.meter.enter(costs, pressure, machine.mask)
