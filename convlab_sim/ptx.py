"""Inline PTX: the table of its instructions, and how an asm statement is read and run.

To add an instruction, put its name's pattern and a function in INSTRUCTIONS. The function gets the
machine, the pattern's named groups, and each operand: a number, a pointer for "[a + 16]", or a list
for "{a, b}". A result goes to the first operand. If threads may wait, the function is a generator.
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
from convlab_sim.machine import Machine, Waiting
from convlab_sim.threads import WARP, to_bits
from convlab_sim.unwritten import Unwritten, carry, plain

SHARED = r"shared(?:::cta|::cluster)?"
ORDERING = rf"(\.(release|acquire|relaxed|cta|cluster|{SHARED}))*"
LOAD = rf"{SHARED}.global(\.tile|\.im2col)?.mbarrier::complete_tx::bytes(\.L2::cache_hint)?"
STORE = rf"global.{SHARED}(\.tile|(?P<im2col>\.im2col_no_offs))?.bulk_group(\.L2::cache_hint)?"
MATRICES = r"(?=.*(?P<transposed>trans)|)[.\w]*\.x(?P<count>[124])\.[.:\w]*b16"
MMA = r"mma.sync.aligned.m16n8k(?P<K>{}).row.col.(?P<d>{sums}).(?P<type>{}).(?P=type).(?P<c>{sums})"
WGMMA = r"wgmma.mma_async.sync.aligned.m64n(?P<N>\d+)k{}.(?P<d>{sums}).(?P<type>{}).(?P=type)"

ARITHMETIC: dict[str, Callable[..., Value]] = {  # of all the operands but the first
    r"mov.[bsuf](32|64)|cvta.to.global.u64": lambda value: value,
    r"cvt.u32.u64": lambda value: value.astype(np.int32),
    r"cvt.rna.tf32.f32": lambda value: value.view(np.int32) + 0x1000 & -0x2000,
    r"setp.ne.[bsu]32": operator.ne,
    r"setp.eq.[bsu]32": operator.eq,
    r"selp.[bsu]32": lambda a, b, chosen: select(chosen, a, b),
}
INSTRUCTIONS: dict[str, Callable[..., Any]] = {
    r"cvta.to.shared.u64": lambda machine, to, pointer: machine.memory.shared_address(pointer),
    r"elect.sync": warps.elect,
    r"(?P<unit>cp.async|cp.async.bulk|wgmma).commit_group(.sync.aligned)?": Machine.commit,
    # Tensor cores
    MMA.format("8|16", "f16", sums="f16|f32"): tensor_cores.mma,
    MMA.format("8|16", "bf16", sums="f32"): tensor_cores.mma,
    MMA.format("4|8", "tf32", sums="f32"): tensor_cores.mma,
    f"ldmatrix{MATRICES}": tensor_cores.load_matrices,
    f"stmatrix{MATRICES}": tensor_cores.store_matrices,
    WGMMA.format(16, "f16", sums="f16|f32"): wgmma.multiply,
    WGMMA.format(16, "bf16", sums="f32"): wgmma.multiply,
    WGMMA.format(8, "tf32", sums="f32"): wgmma.multiply,
    r"wgmma.wait_group.sync.aligned": wgmma.wait,
    # Asynchronous copies, by each thread and by TMA
    r"cp.async.(?P<cache>c[ag]).shared(::cta)?.global(.L2::\d+B)?": async_copies.cp_async,
    r"cp.async.wait_group": async_copies.wait,
    r"cp.async.wait_all": async_copies.wait_all,
    rf"cp.async.bulk.tensor.\dd.(?=.*(?P<im2col>im2col)|){LOAD}": tma.load_box,
    rf"cp.async.bulk.tensor.\dd.{STORE}": tma.store_box,
    rf"cp.async.bulk.(?!.*(tile|im2col)){LOAD}": tma.load_bytes,
    rf"cp.async.bulk.global.{SHARED}.bulk_group(\.L2::cache_hint)?": tma.store_bytes,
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
)

STATEMENT = re.compile(r"[{}\s]*(?:([\w$]+):(?!:))?[{}\s]*(?:@(!?)(\S+)\s+)?([\w.:]*)(.*)", re.S)
OPERAND = re.compile(r"\{[^}]*\}|\[[^]]*\]|[^,\s]+")
NAME = re.compile(r"[^][{},|\s]+")
CONSTRAINT_BYTES = {"h": 2, "r": 4, "f": 4, "l": 8, "d": 8}


class Statement(NamedTuple):
    label: str
    negated: bool
    guard: str  # the predicate that a thread needs, if any
    run: Callable[..., Any] | None  # None for a branch, and for what has no effect
    operands: list[str]
    is_arithmetic: bool


def _parse(text: str) -> Statement:
    label, negated, guard, name, rest = STATEMENT.findall(text)[0]
    operands = [] if NO_EFFECT.fullmatch(name) else OPERAND.findall(rest)
    if NO_EFFECT.fullmatch(name) or name in ("bra", "bra.uni"):
        return Statement(label, bool(negated), guard, None, operands, False)
    for pattern, function in (ARITHMETIC | INSTRUCTIONS).items():
        if (found := re.fullmatch(pattern, name)) and not (name[:3] == "mov" and "{" in rest):
            run, is_arithmetic = partial(function, **found.groupdict()), pattern in ARITHMETIC
            try:
                signature(run).bind(*(operands[1:] if is_arithmetic else [None, *operands]))
            except TypeError:
                raise Fault("compile", f"{name} has the wrong number of operands.") from None
            return Statement(label, bool(negated), guard, run, operands, is_arithmetic)
    raise unsupported(f"{name} in inline PTX")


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
        return self.machine.known(self[name], "an address")

    def operand(self, text: str, is_first: bool = False) -> Value:
        """Evaluate an operand. The first may be a result, whose registers have no value yet."""
        if text[0] == "[" and "{" in text:  # a tensor map, and then coordinates
            return list(map(self.number, NAME.findall(text)))
        if text[0] == "[":  # an address that fits 32 bits is in shared memory
            at = sum(self.number(term).astype(np.int64) for term in re.findall(r"[^][+\s]+", text))
            return np.where(at >> 32, at, self.machine.memory.shared_pointer(at))[()]
        if text[0] == "{":
            return [self.get(n, np.int32(0)) if is_first else self[n] for n in NAME.findall(text)]
        return None if is_first and not (text in self or text[0].isdigit()) else self.number(text)

    def assign(self, text: str, result: Value, is_guarded: bool) -> None:
        """Give an operand its result. If only some threads ran, the others keep their values."""
        values = result if isinstance(result, list) else [result]
        for name, value in zip(NAME.findall(text), values, strict=False):
            if is_guarded and name in self:
                value = self.machine.mask.merge(_viewed(value, plain(self[name]).dtype), self[name])
            self[name] = value


def _viewed(value: Value, dtype: Any) -> Value:
    """PTX's registers have only a size. Give a value the C type of the variable that it goes to."""
    if type(value) is Unwritten:
        return Unwritten(_viewed(value.value, dtype), value.origins, value.by_byte)
    return value.view(dtype) if value.itemsize == dtype.itemsize else value.astype(dtype)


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
        for i, (label, negated, guard, run, operands, _) in enumerate(statements):
            if skip_to not in ("", label):
                continue
            skip_to, chosen = "", mask.bits
            if guard:
                chosen = to_bits(mask.flags & (registers.number(guard) != negated))
            if chosen and run:
                machine.mask = machine.mask_of(chosen)
                if (value := (yield from _run(statements[i], registers))) is not None:
                    registers.assign(operands[0], value, chosen != mask.bits)
                machine.mask = mask
            elif chosen and operands:  # a wait here never fails, so its loop is never taken
                skip_to, later = operands[0], [each.label for each in statements[i + 1 :]]
                if chosen != mask.bits or skip_to not in later:
                    raise unsupported("loops and divergent branches in inline PTX")
        outputs = [_viewed(registers[f"${i}"], dtype) for i, dtype in enumerate(dtypes)]
        return outputs[0] if result.dtype else tuple(outputs)

    return run_all


def _run(statement: Statement, registers: AsmRegisters) -> Waiting:
    assert statement.run
    if statement.is_arithmetic:
        return carry(statement.run, *(registers[name] for name in statement.operands[1:]))
    operands = [registers.operand(text, i == 0) for i, text in enumerate(statement.operands)]
    result = statement.run(registers.machine, *operands)
    return (yield from result) if isgenerator(result) else result
