"""Inline PTX: the table of its instructions, and how an asm statement is read and run.

To add an instruction, put its name's pattern and a function in INSTRUCTIONS.

For arithmetic, that is a function of the source operands, such as `lambda a, b: a ^ b`.
Integers arrive signed, whatever their type in C, so a .u32 instruction needs `a.view(np.uint32)`.

Any other takes `machine` first, then every operand's value, and the pattern's named groups.
"{a, b}" gives a list, and "[a + 16]" gives a pointer to a parameter that is annotated as an
Address. What the function returns goes to the operand that is annotated as a Result. If threads
may have to wait, it is a generator.
"""

import operator
import re
from collections.abc import Callable
from functools import partial
from inspect import isgenerator, signature
from typing import Any, NamedTuple

import numpy as np

from convlab_sim import async_copies, tensor_cores, warps
from convlab_sim.arithmetic import select
from convlab_sim.errors import Fault, unsupported
from convlab_sim.hopper import barriers, tma, wgmma
from convlab_sim.ir import Type, Value, unescape
from convlab_sim.machine import Address, Machine, Result, Waiting
from convlab_sim.threads import WARP, to_bits
from convlab_sim.uninitialized import Uninitialized, propagate, unwrap


def shared_address(machine: Machine, to: Result, pointer: Value) -> Value:
    return machine.memory.shared_address(pointer)


SHARED = r"shared(?:::cta|::cluster)?"
ORDERING = rf"(\.(release|acquire|relaxed|cta|cluster|{SHARED}))*"
TENSOR = r"cp.async.bulk.tensor.\dd"
COMPLETES = r"mbarrier::complete_tx::bytes(\.L2::cache_hint)?"
GROUPED = r"bulk_group(\.L2::cache_hint)?"
MATRICES = r"(?=.*(?P<transposed>trans)|)[.\w]*\.x(?P<count>[124])\.[.:\w]*b16"
MMA = r"mma.sync.aligned.m16n8k(?P<K>{}).row.col.(?P<d>{sums}).(?P<type>{}).(?P=type).(?P<c>{sums})"
WGMMA = r"wgmma.mma_async.sync.aligned.m64n(?P<N>\d+)k{}.(?P<d>{sums}).(?P<type>{}).(?P=type)"

INSTRUCTIONS: dict[str, Callable[..., Any]] = {
    # Arithmetic
    r"mov.[bsuf](32|64)|cvta.to.global.u64": lambda value: value,
    r"cvt.u32.u64": lambda value: value.astype(np.int32),
    r"cvt.rna.tf32.f32": lambda value: value.view(np.int32) + 0x1000 & -0x2000,
    r"setp.ne.[bsu]32": operator.ne,
    r"setp.eq.[bsu]32": operator.eq,
    r"selp.[bsu]32": select,
    # Addresses and lanes
    r"cvta.to.shared.u64": shared_address,
    r"elect.sync": warps.elect,
    # Tensor cores
    MMA.format("8|16", "f16", sums="f16|f32"): tensor_cores.mma,
    MMA.format("8|16", "bf16", sums="f32"): tensor_cores.mma,
    MMA.format("4|8", "tf32", sums="f32"): tensor_cores.mma,
    f"ldmatrix{MATRICES}": tensor_cores.load_matrices,
    f"stmatrix{MATRICES}": tensor_cores.store_matrices,
    WGMMA.format(16, "f16", sums="f16|f32"): wgmma.multiply,
    WGMMA.format(16, "bf16", sums="f32"): wgmma.multiply,
    WGMMA.format(8, "tf32", sums="f32"): wgmma.multiply,
    r"(?P<unit>wgmma).commit_group.sync.aligned": Machine.commit,
    r"wgmma.wait_group.sync.aligned": wgmma.wait,
    # Asynchronous copies, by each thread and by TMA
    r"cp.async.(?P<cache>c[ag]).shared(::cta)?.global(.L2::\d+B)?": async_copies.cp_async,
    r"(?P<unit>cp.async(\.bulk)?).commit_group": Machine.commit,
    r"cp.async.wait_group": async_copies.wait,
    r"cp.async.wait_all": async_copies.wait_all,
    rf"{TENSOR}.{SHARED}.global(\.tile|(?P<im2col>\.im2col))?.{COMPLETES}": tma.load_box,
    rf"{TENSOR}.global.{SHARED}(\.tile|(?P<im2col>\.im2col_no_offs))?.{GROUPED}": tma.store_box,
    rf"cp.async.bulk.{SHARED}.global.{COMPLETES}": tma.load_bytes,
    rf"cp.async.bulk.global.{SHARED}.{GROUPED}": tma.store_bytes,
    r"cp.async.bulk.wait_group(\.read)?": tma.wait,
    # Barriers and fences
    rf"mbarrier.init{ORDERING}.b64": barriers.initialise,
    rf"mbarrier.arrive(?P<expects>\.expect_tx)?{ORDERING}.b64": barriers.arrive,
    rf"mbarrier.expect_tx{ORDERING}.b64": barriers.expect,
    rf"mbarrier.(try|test)_wait(\.parity)?{ORDERING}.b64": barriers.wait,
    r"bar(rier)?(\.cta)?\.(arrive|(?P<waits>sync))(\.aligned)?": barriers.named,
    rf"fence.proxy.async(\.{SHARED})?": barriers.proxy_fence,
}
NO_EFFECT = re.compile(  # these change no value, and the simulator does not check their use
    r"|\.reg|setmaxnreg\.(inc|dec).sync.aligned.u32|prefetch(\.\w+)?\.tensormap"
    r"|wgmma.fence.sync.aligned|fence.mbarrier_init.release.cluster|mbarrier.inval.*"
    r"|griddepcontrol\.(wait|launch_dependents)"
)

STATEMENT = re.compile(r"[{}\s]*(?:([\w$]+):(?!:))?[{}\s]*(?:@(!?)(\S+)\s+)?([\w.:]*)(.*)", re.S)
OPERAND = re.compile(r"\{[^}]*\}|\[[^]]*\]|[^,\s]+")
NAME = re.compile(r"[^][{},|\s]+")
CONSTRAINT_BYTES = {"h": 2, "r": 4, "f": 4, "l": 8, "d": 8}


class AsmRegisters(dict[str, Value]):
    """The registers of one asm statement, by name."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def __missing__(self, name: str) -> Value:
        if name == "%laneid":
            return np.arange(self.machine.mask.size, dtype=np.int32) % WARP
        if re.fullmatch(r"-?\d+|0x[\da-fA-F]+", name):
            return np.int64(int(name, 0)).astype(np.int32)
        if re.fullmatch(r"\d*\.\d*", name):
            return np.float32(name)
        raise unsupported(f"{name} in inline PTX")

    def number(self, name: str) -> Value:
        return self.machine.initialized(self[name], "an address")

    def operand(self, text: str, is_result: bool) -> Value:
        """Evaluate an operand. A result's registers may have no value yet."""
        if is_result:
            return [self.get(name, np.int32(0)) for name in NAME.findall(text)]
        if text[0] == "[" and "{" in text:  # a tensor map, and then coordinates
            return list(map(self.number, NAME.findall(text)))
        if text[0] == "[":  # an address that fits 32 bits is in shared memory
            at = sum(self.number(term).astype(np.int64) for term in re.findall(r"[^][+\s]+", text))
            return np.where(at >> 32, at, self.machine.memory.shared_pointer(at))[()]
        return [self[name] for name in NAME.findall(text)] if text[0] == "{" else self.number(text)

    def assign(self, text: str, result: Value, is_guarded: bool) -> None:
        """Give an operand its result. If only some threads ran, the others keep their values."""
        values = result if isinstance(result, list) else [result]
        if len(names := NAME.findall(text)) != len(values):
            raise Fault("compile", f"This instruction sets {len(values)} registers.")
        for name, value in zip(names, values, strict=True):
            if is_guarded and name in self:
                old = self[name]
                value = self.machine.mask.merge(_viewed(value, unwrap(old).dtype), old)
            self[name] = value


def _viewed(value: Value, dtype: Any) -> Value:
    """Give a value the C type of the variable that it goes to. PTX's registers have only a size."""
    if type(value) is Uninitialized:
        return Uninitialized(_viewed(value.value, dtype), value.origins, value.by_byte)
    return value.view(dtype) if value.itemsize == dtype.itemsize else value.astype(dtype)


class Statement(NamedTuple):
    label: str
    negated: bool
    guard: str  # the predicate that a thread needs, if any
    run: Callable[[AsmRegisters], Any] | None  # None for a branch, and for what has no effect
    operands: list[str]


def _parse(text: str) -> Statement:
    label, negated, guard, name, rest = STATEMENT.findall(text)[0]
    run, operands = None, OPERAND.findall(rest)
    if NO_EFFECT.fullmatch(name):
        operands = []
    elif name.startswith("mov") and "{" in rest:
        raise unsupported(f"{name} of a vector in inline PTX")
    elif name not in ("bra", "bra.uni"):
        run = _instruction(name, operands)
    return Statement(label, bool(negated), guard, run, operands)


def _instruction(name: str, operands: list[str]) -> Callable[[AsmRegisters], Any]:
    """Return the function that runs an instruction on these operands."""
    for pattern, known in INSTRUCTIONS.items():
        if found := re.fullmatch(pattern, name):
            function = partial(known, **found.groupdict()) if found.groupdict() else known
            break
    else:
        raise unsupported(f"{name} in inline PTX")
    first, *others = signature(function).parameters.values()
    is_arithmetic = first.name not in ("machine", "self")
    try:
        signature(function).bind(*(operands[1:] if is_arithmetic else [None, *operands]))
    except TypeError:
        raise Fault("compile", f"{name} has the wrong number of operands.") from None
    if is_arithmetic:
        return lambda registers: propagate(function, *(registers[each] for each in operands[1:]))

    kinds = [each.annotation for each in others]
    for kind, text in zip(kinds, operands, strict=False):
        if (kind is Address) != text.startswith("["):
            raise Fault("compile", f"{name} needs brackets round each address, and nothing else.")
    results = [i == 0 and kinds[0] is Result for i in range(len(operands))]
    return lambda registers: function(registers.machine, *map(registers.operand, operands, results))


def compile_asm(
    template: str, constraints: str, sizes: list[int], result: Type
) -> Callable[..., Waiting]:
    """Return the function, taking the machine and then the inputs, that runs one asm statement."""
    text = re.sub(r"\$\{(\d+)\}", r"$\1", unescape(template).decode()).replace("${:uid}", "")
    statements = list(map(_parse, re.sub(r"//.*", "", text).split(";")))
    letters = [each for each in constraints.split(",") if each and each[0] != "~"]
    numbers = [int(c) if c.isdigit() else i for i, c in enumerate(letters) if c[0] != "="]
    for number, size in zip(numbers, sizes, strict=True):  # as NVIDIA's compiler does, not Clang
        if size != (wanted := CONSTRAINT_BYTES.get(letter := letters[number][-1], size)):
            message = f'The asm constraint "{letter}" takes {wanted} bytes, not {size}.'
            hint = "A shared address has 4, from __cvta_generic_to_shared, and a pointer has 8."
            raise Fault("compile", message, hint=hint)
    dtypes = [result.dtype] if result.dtype else [part.dtype for _, part in result.fields]

    def run_all(machine: Machine, *values: Value) -> Waiting:
        registers, mask, skip_to = AsmRegisters(machine), machine.mask, ""
        registers.update({f"${n}": value for n, value in zip(numbers, values, strict=True)})
        for i, (label, negated, guard, run, operands) in enumerate(statements):
            if skip_to not in ("", label):
                continue
            skip_to, chosen = "", mask.bits
            if guard:
                chosen = to_bits(mask.flags & (registers.number(guard) != negated))
            if chosen and run:
                machine.mask = machine.mask_of(chosen)
                if isgenerator(value := run(registers)):
                    value = yield from value
                if value is not None:
                    registers.assign(operands[0], value, chosen != mask.bits)
                machine.mask = mask
            elif chosen and operands:  # a wait here never fails, so its loop is never taken
                skip_to, later = operands[0], [each.label for each in statements[i + 1 :]]
                if chosen != mask.bits or skip_to not in later:
                    raise unsupported("loops and divergent branches in inline PTX")
        outputs = [_viewed(registers[f"${i}"], dtype) for i, dtype in enumerate(dtypes)]
        return outputs[0] if result.dtype else tuple(outputs)

    return run_all
