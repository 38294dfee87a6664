"""Turn kernels' text into functions that the GPU can run: side by side, and only once."""

import os
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, lru_cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import uuid4

from convlab.cuda.device import require_cupy
from convlab.cuda.source import Launch

QUIET_KERNELS = 8  # a single call needs about this many. Past that, progress is shown.

_workers = ThreadPoolExecutor(os.cpu_count(), "convlab-compiler")
_jobs: dict[tuple[str, str], Future[bytes]] = {}
_loaded: list[Any] = []  # two threads may load one kernel, and each keeps its own handle


class CompileError(RuntimeError):
    """Its text is the compiler's log."""


def start_compiling(launch: Launch, device: int) -> Future[bytes]:
    """The kernel's machine code, which another thread makes."""
    key = launch.source, launch.architecture or architecture_of(device)
    if key not in _jobs:
        _jobs[key] = _workers.submit(_machine_code, launch, key[1])
    return _jobs[key]


@cache  # never evicted, since a CUDA graph may still hold the kernel
def compiled(launch: Launch, device: int) -> Any:
    """CuPy's function, loaded on `device`, which must be the current one."""
    job = start_compiling(launch, device)
    if len(_jobs) > QUIET_KERNELS and wait([job], timeout=0.05).not_done:
        _show_progress_until(job)
    _loaded.append(function := load(job.result(), launch.name, launch.shared_bytes))
    return function


def load(code: bytes, symbol: str, shared_bytes: int) -> Any:
    """Load machine code as a module of its own, and return a kernel that may use `shared_bytes`."""
    cuda = require_cupy().cuda
    module = cuda.Module()
    module.load(code)
    function = module.get_function(symbol)
    limit = cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    cuda.driver.funcSetAttribute(function.ptr, limit, shared_bytes)
    return function


def _show_progress_until(job: Future[bytes]) -> None:
    from tqdm import tqdm

    text = "convlab is compiling for new shapes: {n} of {total} kernels so far"
    with tqdm(total=len(_jobs), initial=_done(), bar_format=text, leave=False, position=0) as bar:
        while not job.done():
            wait([job], timeout=0.1)
            bar.update(_done() - bar.n)


def _done() -> int:
    return sum(job.done() for job in list(_jobs.values()))


@cache
def architecture_of(device: int) -> str:
    """The card's own. For a card that is newer than the compiler, PTX for the driver to finish."""
    cuda = require_cupy().cuda
    capability, known = int(cuda.Device(device).compute_capability), cuda.nvrtc.getSupportedArchs()
    if capability in known:
        return f"sm_{capability}"
    return f"compute_{max(each for each in known if each < capability)}"


def _machine_code(launch: Launch, architecture: str) -> bytes:
    """From a file in CuPy's cache, or else from the compiler."""
    folder = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
    key = f"{import_module('cupy').cuda.nvrtc.getVersion()} {architecture} {launch.source}"
    file = folder / f"{sha256(key.encode()).hexdigest()}.convlab"
    with suppress(OSError):
        return file.read_bytes()
    code, _ = compile_source(launch.source, launch.name, architecture)
    with suppress(OSError):  # without a cache, the next process compiles again
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"{uuid4()}.tmp"
        draft.write_bytes(code)
        draft.replace(file)
    return code


@cache
def compiler_options() -> tuple[str, ...]:
    """Unmarked functions are the device's. The headers are CUDA's, and those that CuPy brings."""
    cupy = import_module("cupy")
    try:
        find = import_module("cuda.pathfinder").find_nvidia_header_directory
        folders = [folder for folder in map(find, ("cudart", "nvcc")) if folder]
    except ImportError:  # it comes with CuPy 14. CuPy 13 needs a CUDA toolkit.
        folders = [f"{cupy.cuda.get_cuda_path()}/include"]
    own = Path(cupy.__path__[0], "_core", "include")
    folders += [own, *own.glob("cupy/_cccl/*/")]
    return "--std=c++17", "-default-device", *(f"--include-path={folder}" for folder in folders)


@lru_cache(maxsize=64)
def compile_source(source: str, name: str, architecture: str) -> tuple[bytes, str]:
    """Call NVRTC. Return the machine code, and the symbol that the kernel `name` has in it.

    CuPy's RawModule would always compile for sm_90, and wgmma exists only in sm_90a.
    """
    nvrtc = import_module("cupy").cuda.nvrtc
    program = nvrtc.createProgram(source, "kernel.cu", (), ())
    try:
        nvrtc.addNameExpression(program, name)
        nvrtc.compileProgram(program, (*compiler_options(), f"--gpu-architecture={architecture}"))
        code = nvrtc.getPTX if architecture.startswith("compute_") else nvrtc.getCUBIN
        return bytes(code(program)), nvrtc.getLoweredName(program, name)
    except nvrtc.NVRTCError as error:
        raise CompileError(nvrtc.getProgramLog(program).strip()) from error
    finally:
        nvrtc.destroyProgram(program)
