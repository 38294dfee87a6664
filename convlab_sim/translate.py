"""Turn the text of an LLVM function into blocks of steps, joined by branches."""

import re

from convlab_sim.debug import DebugInfo
from convlab_sim.errors import Fault
from convlab_sim.flow import Flow, Instruction
from convlab_sim.instructions import Instructions
from convlab_sim.ir import LOCAL, Names, Reader
from convlab_sim.machine import BasicBlock, Branch, DeviceFunction, Loop, Machine, Registers, Step
from convlab_sim.threads import to_bits

DECLARE = re.compile(rf"#dbg_declare\(ptr ({LOCAL}), (!\d+), !DIExpression\(\)")
AGAIN = "again "  # before the label of a loop's first block, it names the loop's last
ARRIVING = "$next"  # after a phi's name: the value that it is about to take


class Translator:
    """Translates one function, as it is written."""

    # -O0 keeps the source's bugs and names, and leaves basic blocks in source order.
    # -g gives the lines, and the C types and names of parameters and variables.
    FLAGS = "-O0 -g -ffp-contract=off"

    def __init__(self, names: Names, debug: DebugInfo, defined: set[str]) -> None:
        self.names, self.debug, self.defined = names, debug, defined

    def function(self, header: str, body: str) -> DeviceFunction:
        # The first record of each variable: a later one names a part of it.
        self.records = dict(reversed(DECLARE.findall(body)))
        self.flow = self._read(header, body)
        labels = {name: self.debug.field(record, "name") for name, record in self.records.items()}
        self.instructions = Instructions(self.flow, self.names, self.debug, self.defined, labels)
        self.blocks = {label: BasicBlock() for label in self.flow.blocks}

        parameters = re.findall(rf"({LOCAL})(?:,|\) (?:\w+ )*#)", header)
        copied = rf"byval\(([^,]*?)\) align (\d+) ({LOCAL})"  # a __grid_constant__ does not match
        for type, align, name in re.findall(copied, header):
            parameters[parameters.index(name)] = f"{name}$"
            self._copy_argument(type, align, name)
        for label, instructions in self.flow.blocks.items():
            for each in instructions:
                self._add(label, each)
        local_bytes = sum(type.size for type in self.instructions.types.values())
        return DeviceFunction(parameters, self.instructions.constants, self._order(), local_bytes)

    def _read(self, header: str, body: str) -> Flow:
        return Flow(body)

    def _copy_argument(self, type: str, align: str, name: str) -> None:
        """Add steps that copy a struct passed by value, which arrives as a pointer in `name$`."""
        size = Reader(type, self.names).type().size
        copy = f"call void @llvm.memcpy.(ptr {name}, ptr align {align} {name}$, i64 {size})"
        for text in f"{name} = alloca {type}", copy:
            step = self.instructions.step(Instruction.parse(text))
            next(iter(self.blocks.values())).steps.append((step, None))

    def _add(self, label: str, each: Instruction) -> None:
        block, location = self.blocks[label], each.metadata.get("dbg") or self.records.get(each.out)
        line = self.debug.line(location)
        if each.text.startswith(("br ", "switch ")):
            block.targets = dict.fromkeys(self.flow.targets[label], 0)
            block.line = self.debug.loop_line(each.metadata.get("llvm.loop")) or line
            block.returns = self.debug.is_return(location)
        block.steps += [(step, line) for step in self._steps(label, each)]

    def _steps(self, label: str, each: Instruction) -> list[Step]:
        """Translate an instruction. What is not modelled is a fault only if a thread gets there."""
        if found := DECLARE.match(each.text):
            variable, record = found.groups()
            is_own = record == self.records[variable] and not self.debug.field(record, "arg")
            is_local = variable in self.instructions.types or variable in self.instructions.scalars
            return [self.instructions.declare(variable)] if is_own and is_local else []
        try:
            if each.text.startswith(("br ", "switch ")):
                self.blocks[label].branch = self._branch(each.text, self.flow.targets[label])
            elif each.text.startswith("phi "):
                return [self._phi(label, each)]
            elif not each.text.startswith(("#dbg", "ret void")):
                return [self.instructions.step(each)]
        except Fault as fault:
            return [_fault_step(fault)]
        return []

    def _phi(self, label: str, phi: Instruction) -> Step:
        """Have each way into a block leave its value ready, so that the phis change at once."""
        reader, out, arriving = Reader(phi.text, self.names), phi.out, phi.out + ARRIVING
        type = reader.type()
        while reader.accept("["):
            source, _, origin, _ = reader.operand(type), reader.take(), reader.take(), reader.take()
            moves = self.blocks[origin].moves.setdefault(label, [])
            moves.append((arriving, self.instructions.key(source)))
            reader.accept(",")

        def step(machine: Machine, registers: Registers) -> None:
            registers[out] = registers[arriving]
            machine.steps += 1

        return step

    def _branch(self, text: str, labels: list[str]) -> Branch:
        if text.startswith("br label"):
            return _jump(labels[0])
        key = self.instructions.key(Reader(text, self.names).operand())
        otherwise, cases = labels[-1], {1: labels[0]}
        if is_switch := text.startswith("switch"):
            values = map(int, re.findall(r"(-?\d+), label", text.partition("[")[2]))
            otherwise, cases = labels[0], dict(zip(values, labels[1:], strict=True))

        def choose(machine: Machine, registers: Registers) -> list[tuple[str, int]]:
            value, rest = machine.initialized(registers[key], "a branch"), machine.mask.bits
            if not value.ndim:
                return [(cases.get(int(value), otherwise), rest)]
            ways = []
            for case, label in cases.items():
                ways.append((label, to_bits(value == case if is_switch else value) & rest))
                rest ^= ways[-1][1]
            machine.steps += 4 * len(ways)
            return [way for way in (*ways, (otherwise, rest)) if way[1]]

        return choose

    def _order(self) -> list[BasicBlock]:
        """The blocks in their order, with one more at the end of each loop.

        Every jump back goes through that block. So a thread that says `continue` waits there for
        the others, and does not start the next iteration alone.
        """
        labels = list(self.blocks)
        places = {label: (place, 0) for place, label in enumerate(labels)}
        back = set()
        for place, label in enumerate(labels):
            for first in self.blocks[label].targets:
                if (length := place + 1 - places[first][0]) > 0:
                    back.add((label, first))
                    places[AGAIN + first] = place, length  # so an inner loop ends first
                    line = self.blocks[label].line
                    self.blocks[AGAIN + first] = BasicBlock([], _jump(first), {first: 0}, line=line)
        order = sorted(places, key=places.__getitem__)
        position = {label: i for i, label in enumerate(order)}
        for label, block in self.blocks.items():
            for target in block.targets:
                is_back = (label, target) in back
                block.targets[target] = position[AGAIN + target if is_back else target]
            if label.startswith(AGAIN):
                start = position[label.removeprefix(AGAIN)]
                block.loop = self._loop(start, order[start : position[label]])
        return [self.blocks[label] for label in order]

    def _loop(self, start: int, labels: list[str]) -> Loop:
        """Describe the loop that has these blocks, the first at position `start`."""
        outs = [each.out for label in labels for each in self.flow.blocks.get(label, [])]
        compared = self.instructions.compared
        return Loop(start, [compared[out] for out in outs if out in compared])


def _jump(label: str) -> Branch:
    return lambda machine, registers: [(label, machine.mask.bits)]


def _fault_step(fault: Fault) -> Step:
    def step(machine: Machine, registers: Registers) -> None:
        raise Fault(fault.kind, fault.message, hint=fault.hint)

    return step
