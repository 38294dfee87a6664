"""Turn each LLVM instruction into a step: a Python function of the machine and the registers."""

import re
from collections.abc import Callable, Iterator
from types import GeneratorType
from typing import Any

import numpy as np

from convlab_sim import intrinsics, ptx
from convlab_sim.access import VERBS
from convlab_sim.arithmetic import BINARY, CASTS, COMPARISONS, DIVISIONS, MATH, conversion, select
from convlab_sim.debug import DebugInfo
from convlab_sim.errors import Fault, unsupported
from convlab_sim.flow import Flow, Instruction
from convlab_sim.hopper import wgmma
from convlab_sim.ir import LOCAL, MAX_OFFSET, Names, Operand, Reader, Subscripts, Type, Value
from convlab_sim.machine import RETURNED, Machine, Registers, Step
from convlab_sim.memory import NEVER_WRITTEN
from convlab_sim.uninitialized import Uninitialized, origins_of, propagate, unwrap

OPERATORS = BINARY | COMPARISONS | DIVISIONS
ACCESSES = {"llvm.memcpy": ["store", "load"], "llvm.memset": ["store"], "sim.atomic": ["atomic"]}
DIRECT = re.compile(rf"(?:load|store) (?:volatile )?(\w+)(?: \S+)?, ptr ({LOCAL}),")
UNSET = (None, 0)  # a scalar variable's register holds its value and the threads that have one


class Instructions:
    """The instructions of one function. Each method reads one, whose result goes to `out`."""

    def __init__(
        self, flow: Flow, names: Names, debug: DebugInfo, defined: set[str], labels: dict[str, str]
    ) -> None:
        self.flow, self.names, self.debug, self.defined = flow, names, debug, defined
        self.labels = labels  # the variables' names in the source
        self.constants: Registers = {}
        self.scalars: set[str] = set()  # variables whose address is never taken need no memory
        self.types: dict[str, Type] = {}  # of the other local variables
        self.compared: dict[str, tuple[str, str]] = {}  # the two sides of each comparison
        self.subscripts: dict[str | None, Subscripts] = {}
        self.widened = {each.out for each in flow.matching("[sz]ext")}  # from at most 32 bits
        self.peeks = intrinsics.peeks_in(flow)
        asms = flow.matching("call .* asm ")
        self.asm_operands = {r for each in asms for r in (each.out, *each.reads)}
        self.asm_operands |= self._fields(asms)
        self.wgmma_results = self._fields([each for each in asms if "wgmma.mma_async" in each.text])

    def _fields(self, calls: list[Instruction]) -> set[str]:
        """The registers that get the several results of these calls."""
        users = [user for call in calls for user in self.flow.users[call.out]]
        return {user.out for user in users if user.text.startswith("extractvalue")}

    def step(self, instruction: Instruction) -> Step:
        out, text = instruction.out, instruction.text
        reader = Reader(text, self.names)
        operation = reader.take()
        if operation in ("icmp", "fcmp"):
            operation += " " + reader.take()
        if function := OPERATORS.get(operation):
            left = reader.operand()
            right = reader.operand(left.type)
            if operation in COMPARISONS:
                self.compared[out] = self.key(left), self.key(right)
            step = self.apply(out, function, left, right)
            return _division(step, self.key(right)) if operation in DIVISIONS else step
        if operation in CASTS:
            value, dtype = reader.operand(), reader.type().dtype
            return self.apply(out, conversion(operation, value.type.dtype, dtype), value)
        if operation == "fneg":
            return self.apply(out, np.negative, reader.operand())
        if operation == "select":
            condition = reader.operand()
            return self.apply(out, select, reader.operand(), reader.operand(), condition)
        if operation == "extractvalue":
            index = int(text.split()[-1])
            return self.apply(out, lambda fields: fields[index], reader.operand())
        if operation == "insertvalue":
            whole, part, at = reader.operand(), reader.operand(), int(text.split()[-1])
            if not whole.register:  # no field has a value yet
                whole = whole._replace(constant=(None,) * len(whole.type.fields))
            return self.apply(out, lambda old, new: (*old[:at], new, *old[at + 1 :]), whole, part)
        if operation == "call":
            return self.call(out, text, reader)
        if operation == "unreachable":
            return lambda machine, registers: intrinsics.unreachable(machine)
        if operation in ("alloca", "load", "store", "getelementptr", "ret"):
            method: Callable[[str, Reader], Step] = getattr(self, operation)
            return method(out, reader)
        raise unsupported(f"LLVM's {operation} instruction")

    def key(self, operand: Operand) -> str:
        """Return the name of an operand's register. A constant is given one too."""
        if operand.register:
            return operand.register
        key = str(len(self.constants))
        self.constants[key] = operand.constant
        return key

    def apply(self, out: str, function: Callable[..., Value], *operands: Operand) -> Step:
        """Make the step that computes a pure function of some operands."""
        keys = [self.key(operand) for operand in operands]

        def step(machine: Machine, registers: Registers) -> None:
            values = [registers[key] for key in keys]
            sound = Uninitialized not in map(type, values)
            registers[out] = function(*values) if sound else propagate(function, *values)

        return step

    def ret(self, out: str, reader: Reader) -> Step:
        key = self.key(reader.operand())

        def step(machine: Machine, registers: Registers) -> None:
            value, earlier = registers[key], registers.get(RETURNED)
            registers[RETURNED] = value if earlier is None else machine.mask.merge(value, earlier)

        return step

    def alloca(self, out: str, reader: Reader) -> Step:
        spelling, type = reader.peek(), reader.type()
        if reader.accept(",") and reader.peek() != "align":
            raise Fault("compile", "A local array's size must be a constant.")
        users = self.flow.users[out]
        forms = {found and found.groups() for found in (DIRECT.match(each.text) for each in users)}
        accumulates = any(self.wgmma_results.intersection(each.reads) for each in users)
        if type.dtype is not None and forms <= {(spelling, out)} and not accumulates:
            self.scalars.add(out)
            self.constants[out] = UNSET
            return lambda machine, registers: None
        self.types[out] = type
        name, uninitialize = self.labels.get(out, "a temporary"), self.declare(out)

        def step(machine: Machine, registers: Registers) -> None:
            registers[out] = machine.memory.allocate((step, len(machine.callers)), name, type)
            uninitialize(machine, registers)

        return step

    def declare(self, variable: str) -> Step:
        """Make the step that leaves a variable with no value, at each pass through its line."""

        def scalar(machine: Machine, registers: Registers) -> None:
            value, known = registers[variable]
            registers[variable] = value, known & ~machine.mask.bits

        def in_memory(machine: Any, registers: Registers) -> None:
            type, array = self.types[variable], machine.memory.array_at(registers[variable])
            array.storage.uninitialize(type, machine.mask.flags)
            machine.steps += 10 + type.size // 16

        return scalar if variable in self.scalars else in_memory

    def load(self, out: str, reader: Reader) -> Step:
        type, pointer = reader.type(), reader.operand()
        key, check = self.key(pointer), self.bounds_check("load", pointer, out)
        name = self.labels.get(key, "a function's result")
        kind = "peek" if out in self.peeks else "load"

        def explain(*_: int) -> tuple[str, str]:
            return f"reads {name}, which nothing has written.", NEVER_WRITTEN["local"]

        def scalar(machine: Machine, registers: Registers) -> None:
            registers[out], known = registers[key]
            if unset := machine.mask.bits & ~known:
                value, threads = registers[out], np.arange(machine.mask.size)
                new = machine.memory.reads.origins(name, machine.memory.line, explain, 0, threads)
                origins = np.where(machine.mask_of(unset).flags, new, origins_of(value))
                value = unwrap(value) if known else type.dtype.type(0)
                registers[out] = Uninitialized(value, origins)

        def from_memory(machine: Machine, registers: Registers) -> None:
            address = check(machine, registers)
            registers[out] = machine.memory.load(address, type, machine.mask, kind)

        return scalar if key in self.scalars else from_memory

    def store(self, out: str, reader: Reader) -> Step:
        source, pointer = reader.operand(), reader.operand()
        given, key = self.key(source), self.key(pointer)
        check = self.bounds_check("store", pointer, given)
        if source.type.dtype is None and source.register is None:
            raise unsupported("storing a constant struct")

        def scalar(machine: Machine, registers: Registers) -> None:
            mask, value, (old, known) = machine.mask, registers[given], registers[key]
            everyone = known | mask.bits
            registers[key] = value if everyone == mask.bits else mask.merge(value, old), everyone

        def to_memory(machine: Machine, registers: Registers) -> None:
            address = check(machine, registers)
            machine.memory.store(address, source.type, registers[given], machine.mask)

        return scalar if key in self.scalars else to_memory

    def getelementptr(self, out: str, reader: Reader) -> Step:
        start, offset, indices, self.subscripts[out] = reader.element_address(self.subscripts)
        base, terms = self.key(start), [(self.key(index), np.int64(n)) for index, n in indices]
        widened = {index.register for index, _ in indices} <= self.widened

        def step(machine: Machine, registers: Registers) -> None:
            pointer = machine.initialized(registers[base], "an address")
            pointer = pointer + offset if offset else pointer
            for key, size in terms:
                index = machine.initialized(registers[key], "an address")
                if not widened:
                    index = np.maximum(-MAX_OFFSET // size, np.minimum(index, MAX_OFFSET // size))
                pointer = pointer + index * size
            registers[out] = pointer

        return step

    def bounds_check(
        self, access: str, pointer: Operand, register: str | None = None
    ) -> Callable[[Machine, Registers], Value]:
        """Make the step that checks a load or a store of `register`, and gives its address."""
        accumulates, for_asm = register in self.wgmma_results, register in self.asm_operands
        key, known = self.key(pointer), self.subscripts.get(pointer.register, pointer.subscripts)
        subscripts = [(self.key(index), bound) for index, bound in known]

        def check(machine: Machine, registers: Registers) -> Value:
            address = machine.initialized(registers[key], "an address")
            if subscripts:
                indices = [(unwrap(registers[index]), bound) for index, bound in subscripts]
                machine.memory.check_subscripts(access, address, indices, machine.mask)
            if accumulates:
                wgmma.guard_sums(machine, address)
            elif machine.accumulators and not (for_asm or address.ndim):
                wgmma.check_sums(machine, address, VERBS[access])
            return address

        return check

    def call(self, out: str, text: str, reader: Reader) -> Step:
        result, symbol = reader.type(), reader.take()
        while symbol[0] not in '@%"':
            symbol = reader.take()
        name, operands = symbol[1:], []
        if symbol[0] == '"':
            name, _, constraints = "asm", reader.take(), reader.take()
        while reader.take() != ")" and not reader.accept(")"):
            operands.append(reader.operand())
        keys = [self.key(operand) for operand in operands]
        if name == "sim.bits":
            return self.apply(out, lambda value: value.view(result.dtype), *operands)
        if name.startswith("sim.") and (math := MATH.get(name[4:])):
            return self.apply(out, lambda *v: math(*v).astype(result.dtype), *operands)

        def defined(machine: Machine, registers: Registers) -> Iterator[Fault]:
            arguments = [registers[key] for key in keys]
            registers[out] = yield from machine.call(machine.functions[symbol], arguments)

        if symbol in self.defined:
            return defined
        align = min(map(int, re.findall(r"align (\d+)", text)), default=1)
        if name.startswith("llvm.memcpy.p") and align > 1 and "@__const" not in text:
            align = max(align, self.debug.cast_alignments.get(operands[2].constant, 1))
        if name == "asm":
            sizes = [operand.type.size for operand in operands]
            function = ptx.compile_asm(symbol[1:-1], constraints[1:-1], sizes, result)
        else:
            function = intrinsics.find(symbol, align, used=bool(self.flow.users[out]))
        family = ".".join(name.split(".")[:2])
        kinds = ACCESSES.get(family, [])
        checks = [self.bounds_check(*pair) for pair in zip(kinds, operands, strict=False)]

        def step(machine: Machine, registers: Registers) -> Iterator[Fault] | None:
            for check in checks:
                check(machine, registers)
            values = [registers[key] for key in keys]
            if family not in ("asm", "sim.shuffle"):  # these pass an uninitialized value on
                values = [machine.initialized(value, "a call") for value in values]
            task = registers[out] = function(machine, *values)
            return _finish(task, registers, out) if type(task) is GeneratorType else None

        return step


def _finish(task: Any, registers: Registers, out: str) -> Iterator[Fault]:
    registers[out] = yield from task


def _division(divide: Step, key: str) -> Step:
    """Refuse a zero in the register `key`, and then divide."""

    def step(machine: Machine, registers: Registers) -> None:
        y, mask = registers[key], machine.mask
        divisor = np.where(y.origins, 1, y.value) if type(y) is Uninitialized else y
        if not (mask.gather(divisor).all() if divisor.ndim else divisor):
            thread = mask.threads[(mask.gather(divisor) == 0).argmax()]
            raise Fault("unsupported", "divides an integer by zero, which has no result.", thread)
        machine.steps += 20
        divide(machine, registers)

    return step
