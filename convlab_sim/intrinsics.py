"""The functions that the simulator computes itself: atomics, copies, printf, and a list of all."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from convlab_sim import async_copies, tensor_cores, warps
from convlab_sim.arithmetic import BINARY, MATH, unsigned
from convlab_sim.arrays import offset_of
from convlab_sim.errors import Fault, unsupported
from convlab_sim.flow import Flow
from convlab_sim.ir import Type, Value
from convlab_sim.machine import Machine
from convlab_sim.memory import MEMORY_STEPS
from convlab_sim.threads import first

WIDEST_ACCESS = 16  # bytes, a float4
CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?)(hh|h|ll|l|z|)(.?)")

ATOMICS: dict[str, Callable[..., Value]] = {
    **{name: BINARY[name] for name in ("add", "fadd", "sub", "and", "or", "xor")},
    **{name: MATH[name] for name in ("smin", "smax", "umin", "umax")},
    "exchange": lambda old, new: new,
    "cas": lambda old, expected, new: new if old == expected else old,
    "inc": lambda old, top: 0 if unsigned(old) >= unsigned(top) else old + 1,
    "dec": lambda old, top: top if old == 0 or unsigned(old) > unsigned(top) else old - 1,
}


def atomic(name: str, used: bool, machine: Machine, pointer: Value, *values: Value) -> Value:
    """Run an atomic function, in the order of the threads' numbers, and return the old values."""
    mask, dtype, update = machine.mask, values[0].dtype, ATOMICS[name]
    operands = [mask.gather(value) for value in values]
    old, memory = np.zeros(len(mask.threads), dtype), machine.memory
    for part in memory.touch("atomic", pointer, dtype.itemsize, mask):
        if part.array.space == "local":
            raise Fault("unsupported", "Atomic functions work only on global and shared memory.")
        if (origins := memory.find_uninitialized(part)) is not None:
            memory.reads.check(origins, "an atomic function", memory.line)
        data, cells = part.data, part.cells.reshape(len(part.threads), -1)
        _, firsts, which = np.unique(cells[:, 0], return_index=True, return_inverse=True)
        current = data[cells[firsts]].view(dtype).ravel()
        given = [operand[part.among] for operand in operands]
        if name in ("add", "fadd") and not used:
            np.add.at(current, which, given[0])
        else:
            seen = []
            for i, *own in zip(which, *given, strict=True):
                seen.append(current[i])
                current[i] = update(current[i], *own)
            old[part.among] = seen
            machine.steps += len(seen) // 2
            if name == "cas" and 0 < (seen == given[0]).sum() < len(seen):
                memory.steps = -len(seen) // 2  # the losers will retry, which is no endless loop
        data[cells[firsts].ravel()] = current.view(data.dtype)
    return mask.scatter(old)


def peeks_in(flow: Flow) -> set[str]:
    """The registers whose values atomicCAS is told to expect, and all that those come from."""
    calls = flow.matching(r"call .*@sim\.atomic\.cas")
    peeks = [r for call in calls for r in call.reads if call.text.split(", ")[1].endswith(f" {r}")]
    for register in peeks:  # which grows
        stores = [each for each in flow.users[register] if each.text.startswith("store")]
        makers = [each for each in stores if each.reads[-1] == register]
        made = flow.definitions.get(register)
        if made and not re.match(r"getelementptr|load ptr|.*@sim\.atomic", made.text):
            makers.append(made)
        peeks += {source for each in makers for source in each.reads} - set(peeks)
    return set(peeks)


def copy(align: int, machine: Machine, to: Value, source: Value, size: Value, *_: Value) -> None:
    """Run memcpy, in the widest pieces that the alignment allows. A float4 moves in one."""
    width, offsets = _pieces(align, machine, size)
    for offset in offsets:
        machine.memory.copy(to + offset, source + offset, width, machine.mask)


def fill(align: int, machine: Machine, to: Value, byte: Value, size: Value, *_: Value) -> None:
    width, offsets = _pieces(align, machine, size)
    data = machine.mask.gather(unsigned(byte))[:, None].repeat(width, axis=1)
    for offset in offsets:
        machine.memory.write(to + offset, data, machine.mask)


def _pieces(align: int, machine: Machine, size: Value) -> tuple[int, range]:
    sizes = machine.mask.gather(size)
    if (sizes != sizes[0]).any() or sizes[0] < 0:
        raise unsupported("a memcpy or memset whose size is negative or differs between threads")
    width = math.gcd(align, sizes[0], WIDEST_ACCESS)
    return width, range(0, sizes[0], width)


def printf(machine: Machine, template: Value, arguments: Value) -> Value:
    """Run printf. Clang has packed its arguments into a struct, each aligned to its size."""
    mask = machine.mask
    text, offset, end = _text(machine, template), 0, 0
    lines = [""] * len(mask.threads)
    for found in CONVERSION.finditer(text):
        flags, length, letter = found.groups()
        parts: Any = ["%"] * len(lines)
        if letter != "%":
            if not letter or letter not in "diuxXocfFeEgGsp":
                raise unsupported(f"{found[0]!r} in printf")
            if letter == "p":
                flags, length, letter = f"#{flags}", "l", "x"
            kind = "f" if letter in "fFeEgG" else "u" if letter in "uxXo" else "i"
            size = 8 if kind == "f" or letter == "s" or length in ("l", "ll", "z") else 4
            offset += -offset % size
            try:
                type = Type(size, size, np.dtype(f"{kind}{size}"))
                value = machine.memory.load(arguments + offset, type, mask)
            except Fault:
                message = f"gives printf no value of the right type for {found[0]}."
                raise Fault("arguments", message, mask.threads[0]) from None
            offset += size
            values = mask.gather(machine.initialized(value, "printf"))
            if letter == "s":
                values = np.array([_text(machine, address) for address in values])
            elif letter == "c" or length.startswith("h"):
                values = values.astype("u1" if letter == "c" else f"{kind}{3 - len(length)}")
            parts = [f"%{flags}{letter}" % each for each in values.tolist()]
        between, end = text[end : found.start()], found.end()
        lines = [line + between + part for line, part in zip(lines, parts, strict=True)]
    machine.output.extend(line + text[end:] for line in lines)
    machine.steps += MEMORY_STEPS + len(lines)
    return np.int32(len(CONVERSION.findall(text.replace("%%", ""))))


def _text(machine: Machine, address: Value) -> str:
    array = None if address.ndim else machine.memory.array_at(address)
    if array is None or array.space != "literal":
        raise unsupported("printf of text that is not one string literal")
    text = array.storage.data.tobytes()[offset_of(address) :]
    return text.partition(b"\0")[0].decode(errors="replace")


def check_assertion(machine: Machine, holds: Value) -> None:
    if not (passed := machine.mask.gather(holds)).all():
        raise Fault("unsupported", "fails this assertion.", machine.mask.threads[passed.argmin()])


def trap(machine: Machine) -> None:
    message = "reaches the end of a function without returning a value."
    raise Fault("uninitialized", message, first(machine.mask.bits))


def unreachable(machine: Machine) -> None:
    hint = "The optimiser marks code so if its behaviour is undefined. simulate can tell why."
    raise Fault("unsupported", "reaches code marked unreachable.", first(machine.mask.bits), hint)


def fence(machine: Machine) -> None:
    raise unsupported("blocks that pass data to each other with __threadfence")


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "llvm.nvvm.barrier.cta.sync.aligned.all": warps.sync_threads,
    "llvm.trap": trap,
    "llvm.assume": check_assertion,
    "sim.count": warps.count,
    "sim.syncwarp": warps.sync_warp,
    "sim.ballot": warps.ballot,
    "sim.activemask": warps.active_mask,
    "sim.fence": fence,
    "sim.shared_address": lambda machine, pointer: machine.memory.shared_address(pointer),
    "sim.async.copy": async_copies.start,
    "sim.async.commit": partial(Machine.commit, unit="cp.async"),
    "sim.async.wait": async_copies.wait,
    "sim.wmma.load": tensor_cores.load,
    "sim.wmma.store": tensor_cores.store,
    "sim.wmma.multiply": tensor_cores.multiply_fragments,
    "sim.assert": check_assertion,
    "vprintf": printf,
}


def find(symbol: str, align: int, used: bool) -> Callable[..., Value]:
    """Return the function, taking the machine first, that stands for a call to `symbol`."""
    if symbol.startswith(("@sim.threadIdx", "@sim.blockIdx", "@sim.blockDim", "@sim.gridDim")):
        name = symbol.removeprefix("@sim.")
        return lambda machine: machine.batch.builtins[name]
    if symbol.startswith("@sim.atomic."):
        return partial(atomic, symbol.split(".")[2], used)
    if symbol.startswith("@sim.shuffle."):
        return partial(warps.shuffle, symbol.split(".")[2])
    if symbol.startswith(("@llvm.memcpy.", "@llvm.memset.")):
        return partial(copy if "memcpy" in symbol else fill, align)
    if symbol[0] != "@":
        raise unsupported("pointers to functions")
    if symbol[1:] in FUNCTIONS:
        return FUNCTIONS[symbol[1:]]
    if re.match("@_Z(n[aw]|d[al])", symbol):
        raise unsupported("new and delete")
    if symbol.startswith("@llvm."):
        raise unsupported(symbol[1:])
    raise Fault("compile", "This function is declared, but never defined.")
