"""A compiled kernel: the functions that it calls, its variables and its parameters."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from convlab_sim.arrays import GAP
from convlab_sim.compiler import ENTRY, compile_to_ir, no_such_kernel
from convlab_sim.debug import DebugInfo, Parameter
from convlab_sim.errors import Fault, KernelError, unsupported
from convlab_sim.ir import Names, Reader, Type, Value
from convlab_sim.machine import DeviceFunction
from convlab_sim.translate import Translator

SYMBOL = r'@(?:"[^"]*"|[-\w.$]+)'
MAX_VARIABLE_BYTES = 2**28
SPACES = {"1": "global", "3": "shared", "4": "constant"}  # by LLVM's address space


@dataclass
class Variable:
    """A __shared__, __constant__ or __device__ variable, or a literal such as a string."""

    name: str
    space: str
    type: Type
    initial: Value  # its bytes, of which shared memory has none
    # In shared memory:
    dynamic: bool = False  # whether it is extern
    align: int = 1
    struct: Parameter | None = None  # its elements' type, if they are structs
    start: int = 0  # its 32-bit address


@dataclass(frozen=True)
class Program:
    kernel: DeviceFunction
    functions: dict[str, DeviceFunction]
    parameters: list[Parameter]
    variables: list[Variable]  # variables[i] is array number i + 1
    launch_bound: float  # the most threads that __launch_bounds__ allows a block
    min_blocks: int  # that __launch_bounds__ wants an SM to hold, or 0
    syncs_warps: bool
    needs_clocks: bool  # whether it has named barriers or Hopper's units, and so needs clocks
    uses_cas: bool  # whether it calls atomicCAS

    @property
    def static_shared_bytes(self) -> int:
        return sum(each.type.size for each in self.variables if each.space == "shared")

    @property
    def local_bytes(self) -> int:
        return sum(function.local_bytes for function in self.functions.values())


@lru_cache(maxsize=64)
def load_program(source: str, name: str, translator: type[Translator] = Translator) -> Program:
    ir, lines = compile_to_ir(source, name, translator.FLAGS)
    debug = DebugInfo(ir, lines)
    names = Names(dict(re.findall(r"^(%.*?) = type (.*)", ir, re.MULTILINE)))
    definitions = dict(re.findall(rf"^({SYMBOL}) = (.*)", ir, re.MULTILINE))
    pattern = rf"^define [^@]*({SYMBOL})\(([^\n]*) \{{\n(.*?)\n\}}$"
    bodies = {found[0]: found[1:] for found in re.findall(pattern, ir, re.MULTILINE | re.DOTALL)}
    if any(symbol.startswith("@sim.") for symbol in bodies):
        raise KernelError("compile", "The source defines a function that CUDA has, such as min.")

    entry = "".join(re.findall(SYMBOL, definitions.get(f"@{ENTRY}", ""))[:1])
    if entry not in bodies or f"ptx_kernel void {entry}(" not in ir:
        raise no_such_kernel(source, name)

    functions: dict[str, DeviceFunction] = {}
    wanted = [entry]
    try:
        for symbol in wanted:  # which grows
            header, body = bodies[symbol]
            functions[symbol] = translator(names, debug, set(bodies)).function(header, body)
            called = dict.fromkeys(re.findall(SYMBOL, body))
            wanted += [each for each in called if each in bodies and each not in wanted]
        code = "".join(bodies[symbol][1] for symbol in functions)
        variables = {s: _variable(s, definitions.get(s), names, debug) for s in names.globals}
    except Fault as fault:
        raise KernelError(fault.kind, fault.message) from None

    header = bodies[entry][0]
    _place_shared([variables[s] for s in definitions if s in variables], "ptrtoint" in code)
    return Program(
        functions[entry],
        functions,
        debug.parameters(header.rpartition("!dbg ")[2]),
        list(variables.values()),
        _launch_bound(ir, header, "maxntid") or math.inf,
        _launch_bound(ir, header, "minctasm"),
        bool(re.search(r"@sim.(syncwarp|wmma.load)|(ld|st)matrix", code)),
        bool(re.search(r" asm .*(mbarrier\.|wgmma\.|async.bulk|bar(rier)?\.(cta|sync|arr))", code)),
        "@sim.atomic.cas" in code,
    )


def _place_shared(variables: list[Variable], aligns_itself: bool) -> None:
    """Give each shared array its address. NVIDIA's compiler packs them in the order of their
    declarations, with the extern ones last. A GAP between them leaves their alignments the same.

    A pointer's own bits count from its array's start. So if the code looks at them, the extern
    arrays are aligned for any use.
    """
    end, dynamic = GAP, [each for each in variables if each.dynamic]
    for each in variables:
        if each.space == "shared" and not each.dynamic:
            each.start = end + -end % each.align
            end = each.start + each.type.size + GAP
    end += -end % max([GAP if aligns_itself else 16, *(each.align for each in dynamic)])
    for each in dynamic:
        each.start = end


def _variable(symbol: str, definition: str | None, names: Names, debug: DebugInfo) -> Variable:
    if definition is None:
        raise unsupported("pointers to functions")
    linkage, rest = re.split(r"\b(?:global|constant) ", definition, maxsplit=1)
    number = re.search(r"addrspace\((\d)\)", linkage)
    space = SPACES[number[1]] if number else "literal"
    record = debug.field(definition.rpartition("!dbg ")[2], "var")
    name = debug.field(record, "name") or re.sub(r"^@(_ZL\d+)?|\.const$", "", symbol)
    reader = Reader(rest, names)
    type, external = reader.type(), "external " in linkage
    if space == "shared":
        found = re.search(r'%"?(?:struct|union|class)\.(?:\w+::)*(\w+)', rest)
        struct = debug.struct(found[1], type.shape_and_itemsize()[1]) if found else None
        align = int(re.findall(r"align (\d+)", rest)[-1])
        return Variable(name, space, type, np.zeros(0, np.uint8), external, align, struct)
    if type.size > MAX_VARIABLE_BYTES:
        raise Fault("launch", f"{name} has more array elements than the simulator takes.")
    if external:  # threadIdx and its kin, used as a whole: they hold nothing
        if type.size > 1 or type.dtype is not None or type.element:
            raise Fault("compile", f"{name} is declared extern, but never defined.")
        return Variable(name, "literal", type, np.zeros(type.size, np.uint8))
    return Variable(name, space, type, reader.operand(type).constant.reshape(-1).view("u1"))


def _launch_bound(ir: str, header: str, key: str) -> int:
    """Return a number of __launch_bounds__, or 0."""
    group = re.findall(r"#\d+", header)[-1]
    found = re.search(rf'^attributes {group} = .*"nvvm.{key}"="(\d+)', ir, re.MULTILINE)
    return int(found[1]) if found else 0
