"""Turn CUDA C into LLVM IR with Clang, which the ziglang wheel carries. Nothing is run.

The host's code needs libraries that are not here. So a declaration that does not compile is left
out, unless it is marked as the device's, and its error counts only if the kernel needs it.
"""

import re
import subprocess
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from convlab_sim import python_mistakes
from convlab_sim.declarations import Declaration, blank_out, declarations
from convlab_sim.errors import KernelError, error_at, unsupported
from convlab_sim.source import (
    HEADERS,
    INCLUDE,
    Lines,
    line_at,
    number_lines,
    with_standard_headers,
)

SECONDS_TO_COMPILE = 30
ENTRY = "__convlab_entry"  # a variable that points to the kernel, whatever its mangled name

FLAGS = """-x cuda --target=x86_64-linux-gnu --cuda-device-only -nostdinc -nocudainc -nocudalib
    --cuda-path=/nonexistent --cuda-gpu-arch=sm_90a --cuda-feature=+ptx80 -std=c++17
    -fno-discard-value-names -fno-caret-diagnostics -fno-color-diagnostics
    -ferror-limit=0 -Xclang -fno-diagnostics-use-presumed-location -fno-spell-checking
    -Wno-c++11-narrowing -Wno-register -w -I . -include prelude.cuh -S -emit-llvm - -o -"""

# An unknown name is valid CUDA that the simulator lacks if NVIDIA's headers declare it, or if it
# matches LIBRARY_NAMES. Any other is a slip in the source.
CUDA_NAMES = HEADERS / "cuda_names.txt"
LIBRARY_NAMES = re.compile(
    r"""cuda|cub|thrust|cutlass|cute|torch|at|c10|curand\w*|texture|tex[123]D\w*|clock(64)?_?t?
    |cuda(Texture|Surface)Object_t|malloc|free|alloca|__cluster_dims__|__nv_atomic_\w+|M_[A-Z\d_]+
    |(U?(CHAR|SHRT|INT\d*|L?LONG)|SIZE|FLT|DBL)_(MIN|MAX|[A-Z_]*DIG)|CHAR_BIT|offsetof|__nv_fp\w+
    |__nv_saturation_t|cudaSurfaceBoundaryMode|cudaRound\w+
    |this_(grid|cluster)|(grid|cluster|coalesced)_group|coalesced_threads|memcpy_async""",
    re.VERBOSE,
)
NEEDS_HEADER = {  # the header that declares these names, and then those that bring it along
    r"(__)?half2?|__\w*half\w*|__h(add|sub|mul|fma)2?": ("cuda_fp16.h", "cuda_bf16.h", "mma.h"),
    r"(__)?nv_bfloat162?|__\w*bfloat16\w*": ("cuda_bf16.h", "mma.h"),
    r"nvcuda|wmma": ("mma.h",),
    r"__pipeline_\w+": ("cuda_pipeline.h",),
}


class Diagnostic(NamedTuple):
    """One of Clang's errors."""

    offset: int  # in the text
    message: str
    notes: str
    code: str  # the rest of the line, from the place of the error

    @property
    def unknown(self) -> str:
        """The name that Clang does not know, if that is the error."""
        found = re.search(r"(?:identifier|type name|named|incomplete type) '(\w+)'", self.message)
        return found[1] if found else ""

    @property
    def feature(self) -> str:
        """What the simulator lacks, if that is the error."""
        if re.search("undefined template 'nvcuda::wmma|'experimental' in namespace", self.message):
            return "this kind of wmma fragment"
        if re.match("kernel launch from __device__|reference to __global__", self.message):
            return "a kernel that launches another"
        if self.unknown and (library := re.search(r"'(std|cooperative_groups)\b", self.message)):
            return f"{library[1]}::{self.unknown}"
        if len(self.unknown) <= 4 and not re.match(r"\w+(\(|::)", self.code):
            return ""  # such as y0 or norm, which is far more often a variable
        is_cudas = self.unknown in _cuda_names() or LIBRARY_NAMES.fullmatch(self.unknown)
        return self.unknown if is_cudas else ""


@cache
def _cuda_names() -> set[str]:
    return set(CUDA_NAMES.read_text(encoding="utf-8").split())


def compile_to_ir(source: str, name: str, flags: str) -> tuple[str, Lines]:
    whole = _for_clang(with_standard_headers(source))
    entry = f'#line 1 "{ENTRY}"\n__device__ auto {ENTRY} = &{name};\n'
    text, ir, diagnostics, _ = _compile_without_host(whole + entry, flags, re.findall(r"\w+", name))
    if diagnostics:
        raise _explain(diagnostics[0], whole, source, name)
    if mistake := python_mistakes.comma_in_subscript(text):
        raise error_at(line_at(whole, mistake.offset), "compile", mistake.sentence)
    if mixed := _mixed_halves(text):
        hint = "NVIDIA's 16-bit floats mix with no other type. Cast one side, as in float(h) * a."
        raise error_at(line_at(whole, mixed.offset), "compile", mixed.message, hint)
    return ir, {(file, line.number): line for file, line in number_lines(whole) if file}


@lru_cache(maxsize=64)
def _mixed_halves(text: str) -> Diagnostic | None:
    """Find an expression such as `h * 0.5f`, which compiles only with Clang's own 16-bit floats."""
    if not re.search(r"cuda_(fp|bf)16\.h|mma\.h", text):
        return None
    _, diagnostics = run_clang(
        text, "-fsyntax-only -fdelayed-template-parsing -D__HALVES_AS_CLASSES"
    )
    pattern = r"(use of overloaded operator|conditional expression|call to) .*is ambiguous"
    return next((each for each in diagnostics if re.match(pattern, each.message)), None)


@lru_cache(maxsize=64)
def portable(source: str) -> str:
    """Return the source for NVIDIA's run-time compiler, which takes no host code either."""
    text = with_standard_headers(source)
    *_, left_out = _compile_without_host(_for_clang(text), "-fsyntax-only", [])

    def is_hosts(part: Declaration) -> bool:
        why = left_out[part]
        names_feature = not part.is_function and why.feature and "std::" not in why.feature
        return not (part.on_device or names_feature)

    main = [each for each in declarations(text) if each.name == "main"]
    return blank_out(text, [*filter(is_hosts, left_out), *main])


def _for_clang(text: str) -> str:
    """Blank the headers that the simulator has no version of."""
    return INCLUDE.sub(lambda m: m[0] if (HEADERS / m[2]).is_file() else " " * len(m[0]), text)


def _compile_without_host(
    text: str, flags: str, wanted: list[str]
) -> tuple[str, str, list[Diagnostic], dict[Declaration, Diagnostic]]:
    """Compile, without whatever fails and is the host's, or needs a GPU and is not `wanted`.

    Return the text that is left, its IR, its errors, and what was left out and why.
    """
    left_out: dict[Declaration, Diagnostic] = {}
    while True:
        ir, diagnostics = run_clang(text, flags)
        parts = declarations(text) if diagnostics else []
        causes = {each.name: why for each, why in left_out.items()}
        host: dict[Declaration, Diagnostic] = {}
        device: dict[Declaration, Diagnostic] = {}
        for i, diagnostic in enumerate(diagnostics):
            part = next((p for p in parts if p.start <= diagnostic.offset <= p.end), None)
            cause = diagnostics[i] = causes.get(diagnostic.unknown, diagnostic)
            if part and not part.on_device:
                host.setdefault(part, cause)
            elif part and cause.feature and part.name not in (ENTRY, *wanted):
                # Its overloads go with it, or a call might reach the wrong one.
                device |= {each: cause for each in parts if each.name == part.name}
        failed = {each: why for each, why in (host or device).items() if each not in left_out}
        if not failed:
            return text, ir, diagnostics, left_out
        left_out |= failed
        text = blank_out(text, list(failed))


def run_clang(text: str, flags: str) -> tuple[str, list[Diagnostic]]:
    package = find_spec("ziglang")
    if package is None or package.origin is None:
        raise RuntimeError("The simulator's compiler, the ziglang package, is not installed.")
    command = [str(Path(package.origin).with_name("zig")), "clang", *f"{FLAGS} {flags}".split()]
    try:
        done = subprocess.run(
            command,
            input=text.encode(errors="replace"),
            capture_output=True,
            cwd=HEADERS,
            timeout=SECONDS_TO_COMPILE,
        )
    except subprocess.TimeoutExpired:
        raise KernelError("compile", f"Compiling took over {SECONDS_TO_COMPILE} s.") from None
    ir, log = (
        each.decode(errors="replace").replace("\r", "") for each in (done.stdout, done.stderr)
    )
    diagnostics = _diagnostics(log, text.split("\n"))
    if done.returncode and not diagnostics:
        raise RuntimeError(f"The simulator's compiler failed: {log.strip()}")
    return ir, diagnostics


def _diagnostics(log: str, lines: list[str]) -> list[Diagnostic]:
    """Parse Clang's log. An error in a header goes to the line that led to it, or the #include."""
    diagnostics = []
    before, *reports = re.split(r"^(?=.*: (?:fatal )?error: )", log, flags=re.MULTILINE)
    for report in reports:
        if place := re.search(r"<stdin>:(\d+):(\d*)", report + before):
            row, column = int(place[1]) - 1, int(place[2] or 1) - 1  # the column counts bytes
            start = len(lines[row].encode(errors="replace")[:column].decode(errors="ignore"))
            offset = sum(map(len, lines[:row])) + row + start
            message, _, notes = report.partition("error: ")[2].partition("\n")
            diagnostics.append(Diagnostic(offset, message, notes, lines[row][start:]))
    return diagnostics


def no_such_kernel(source: str, name: str) -> KernelError:
    found = re.findall(r"__global__[^;{]*?\b(?!__launch_bounds__)(\w+)\s*\(", source)
    return KernelError(
        "compile",
        f"{name!r} does not name one __global__ function. The source has: "
        f"{', '.join(dict.fromkeys(found)) or 'none'}. Name a template with its arguments.",
    )


def _explain(diagnostic: Diagnostic, text: str, source: str, name: str) -> KernelError:
    """Turn Clang's first error into a KernelError. The later ones mostly follow from it."""
    at_end = diagnostic.offset >= len(text)
    line = None if at_end else line_at(text, diagnostic.offset)
    hints = [
        f"If that is CUDA's {diagnostic.unknown}, add #include <{headers[0]}>."
        for pattern, headers in NEEDS_HEADER.items()
        if re.fullmatch(pattern, diagnostic.unknown) and not any(each in text for each in headers)
    ]
    if diagnostic.feature and not hints:
        return error_at(line, "unsupported", unsupported(diagnostic.feature).message)
    if mistake := python_mistakes.explain(text, diagnostic.offset, diagnostic.message):
        line = None if at_end and "}" in mistake.sentence else line_at(text, mistake.offset)
        said = "" if at_end else f"\n  The compiler says: {diagnostic.message}"
        return error_at(line, "compile", mistake.sentence + said)
    if at_end:
        return no_such_kernel(source, name)
    if "__host__ function" in diagnostic.message + diagnostic.notes:
        hints.append("Mark that function __device__.")
    if diagnostic.unknown and (own := [h for mark, h in INCLUDE.findall(source) if mark == '"']):
        hints.append(
            f"Is it in {' or '.join(own)}? To have a header read, pass the .cu file's path, "
            'or options=["-Ifolder"].'
        )
    return error_at(line, "compile", diagnostic.message, *hints)
