"""A fast kernel: occupancy, a swizzle, a loader with a stride, and the whole of another layer."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convlab.checks.cases import Case, Random, sizes, values
from convlab.checks.exercise import Mistake, combined
from convlab.checks.function import Function
from convlab.checks.half_kernels import ON_TENSOR_CORES, small_values, with_constants
from convlab.checks.kernel import Budget, Kernel, run_kernel
from convlab.checks.launching import arrays_in, blocks_for
from convlab.core.layouts import Array
from convlab.ops import conv2d

TILE, THREADS, SHARED_BYTES = 128, 256, 96 * 1024


def limits(threads: int, registers: int, shared_bytes: int) -> list[int]:
    by_shared = 228 * 1024 // (shared_bytes + 1024)
    return [65536 // (threads * registers), by_shared, 2048 // threads, 32]


def occupancy_cases(rng: Random) -> Iterator[Case]:
    fixed = (256, 128, 98304), (256, 136, 0), (128, 32, 77824), (1024, 16, 0), (32, 32, 0)
    drawn = [(128, 8 * n, 1024 * kib) for n, kib in [sizes(rng, 2, 4, 31) for _ in range(3)]]
    exact = (32, 32, 76800), (32, 32, 76801)  # three blocks just fit, and just do not
    for case in *fixed, *exact, *drawn:
        yield dict(zip(("threads", "registers", "shared_bytes"), case, strict=True))


# Lane i stores piece i, i + 32, ... ldmatrix then reads 32 rows of one piece, 8 at a time.
THROUGH_A_TILE = """
__global__ void through_a_tile(const float4* x, float4* y) {
    __shared__ float4 tile[32 * 4];
    for (int i = threadIdx.x; i < 32 * 4; i += 32) tile[place(i / 4, i % 4)] = x[i];
    __syncthreads();
    for (int piece = 0; piece < 4; piece++)
        y[threadIdx.x * 4 + piece] = tile[place(threadIdx.x, piece)];
}"""


def launch_swizzle(source: str, x: Array) -> tuple[Array, Any]:
    y = np.full(x.shape, np.nan, np.float32)
    args = x.astype(np.float32), y
    return y, run_kernel(source + THROUGH_A_TILE, "through_a_tile", 1, 32, args)


# Each block loads one step's tile, and writes it out with the swizzle undone.
ONE_STEP = """
__global__ void one_step(const half* x, half* y) {
    __shared__ __align__(128) Row tile[128];
    load_windows(tile, x, blockIdx.y);
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    y += (blockIdx.y * gridDim.x + blockIdx.x) * 128 * 64;
    for (int i = threadIdx.x * 8; i < 128 * 64; i += 256 * 8)
        *(float4*)&y[i] = *(float4*)at(tile, i / 64, i % 64);
}"""


def output_size(x: Array) -> tuple[int, int]:
    return (x.shape[1] + 1) // 2, (x.shape[2] + 1) // 2


def with_layer(source: str, x: Array, **more: int) -> str:
    names = dict(zip("NHWCPQ", (*x.shape, *output_size(x)), strict=True))
    return with_constants(source, **names, **more)


def tiles_of(x: Array) -> int:
    P, Q = output_size(x)
    return blocks_for(len(x) * P * Q, TILE)


def window_cases(rng: Random) -> Iterator[Case]:
    yield {"x": values(rng, 1, 3, 4, 64)}
    yield {"x": values(rng, 7, *sizes(rng, 2, 9, 11), 128) / 4}


def window_tiles(x: Array, stride: int = 2, before: int = 1, axes: Any = (1, 2)) -> Array:
    """(steps, pixels, 64), with zeros after the last pixel."""
    _, P, Q, _ = x[:, ::2, ::2].shape
    padded = np.pad(x, [(0, 0), (before, 2), (before, 2), (0, 0)])
    every = sliding_window_view(padded, (3, 3), axes)  # N, P, Q, C, R, S
    windows = every[:, : P * stride : stride, : Q * stride : stride]
    columns = windows.reshape(-1, x.shape[3] // 64, 64, 9).transpose(1, 3, 0, 2)
    steps = columns.reshape(-1, *columns.shape[2:])
    return np.pad(steps, [(0, 0), (0, -steps.shape[1] % TILE), (0, 0)])


def launch_loader(source: str, x: Array) -> tuple[Array, Any]:
    tiles, steps = tiles_of(x), 9 * x.shape[3] // 64
    y = np.full((steps, tiles * TILE, 64), np.nan, np.float16)
    text, args = with_layer(source + ONE_STEP, x), (x.astype(np.float16), y)
    return y, run_kernel(text, "one_step", (tiles, steps), THREADS, args)


def layer_cases(rng: Random) -> Iterator[Case]:
    for shape, K in ((1, 3, 4, 64), 128), ((6, *sizes(rng, 2, 9, 11), 128), 256):
        x, w = small_values(rng, *shape), small_values(rng, K, 3, 3, shape[3]) / 2
        yield {"x": x, "w": w, "residual": small_values(rng, len(x), *output_size(x), K)}


def strided(x: Array, w: Array) -> Array:
    return conv2d(x, w, stride=2, padding=1, layout="NHWC")


def launch_layer(source: str, x: Array, w: Array, residual: Array) -> tuple[Array, Any]:
    y = np.full(residual.shape, np.nan, np.float16)
    args = *(array.astype(np.float16) for array in (x, w, residual)), y
    text, grid = with_layer(source, x, K=len(w)), (tiles_of(x), len(w) // TILE)
    return y, run_kernel(text, "conv", grid, THREADS, args, SHARED_BYTES)


def copied(what: str, place: int) -> Budget:
    def plain_reads(trace: Any) -> int:
        name = arrays_in(trace, "global")[place]
        return int(trace.loads(name) - trace.copies(name))

    advice = f"Bring all of {what} in with `copy`."
    return Budget("not_asynchronous", f"plain reads of {what}", plain_reads, lambda **_: 0, advice)


def idle_percent(trace: Any) -> int:
    reads = sum(map(trace.loads, arrays_in(trace, "shared")))
    return int(100 - 100 * trace.loads_during_copies() // max(1, reads))


def faulty_blocks(threads: int, registers: int, shared_bytes: int, slips: Collection[str]) -> int:
    asked = max(1, shared_bytes) - 1024 if "reserved_shared_memory" in slips else shared_bytes
    names = "no_register_limit", "no_shared_limit", "no_thread_limit", "too_many_blocks"
    allowed = zip(names, limits(threads, registers, asked), strict=True)
    return min(blocks for name, blocks in allowed if name not in slips)


def faulty_tiles(x: Array, slips: Collection[str]) -> Array:
    stride, before = 1 if "ignored_setting" in slips else 2, 0 if "shifted" in slips else 1
    return window_tiles(x, stride, before, (2, 1) if "taps_transposed" in slips else (1, 2))


OCCUPANCY_SLIPS = {
    "reserved_shared_memory": "It counts only the shared memory that a block asks for. Each "
    "block takes some more for the system.",
    "too_many_blocks": "It leaves out the limit on the number of blocks, which holds however "
    "small they are.",
    "no_thread_limit": "It leaves out the limit on an SM's threads.",
    "no_register_limit": "The registers never limit it. Each thread of a block has its own.",
    "no_shared_limit": "Shared memory never limits it.",
}
LOADER_SLIPS = {
    "ignored_setting": "Neighbouring outputs' windows start one pixel apart. The stride is left "
    "out.",
    "shifted": "The first window starts at the image's corner. The padding is left out.",
    "taps_transposed": "A tap's row and column have changed places.",
}


EXERCISES = [
    Function(
        name="blocks_per_sm",
        cases=occupancy_cases,
        reference=lambda **case: min(limits(**case)),
        mistakes=combined(faulty_blocks, OCCUPANCY_SLIPS),
        hints=[
            "Work out how many blocks each of the four limits allows. The smallest decides.",
            "Blocks come whole, so divide with `//`. A KiB is 1,024 bytes.",
        ],
    ),
    Kernel(
        name="narrow_swizzle",
        cases=lambda rng: [{"x": values(rng, 32, 16) / 4}],
        reference=lambda x: x,
        launch=launch_swizzle,
        budgets=[
            Budget(
                "bank_conflicts",
                "bank conflicts",
                lambda trace: trace.bank_conflicts(),
                lambda x: 0,
                "Some of 8 neighbouring rows keep the same piece in the same banks. These rows "
                "are half as long as the lesson's, so two of them share one line of banks, and "
                "the order of the pieces must change only from one such line to the next.",
            )
        ],
        hints=[
            "A race, or out of bounds? Each piece needs a place of its own. Keep a row's pieces "
            "within the row, and change only their order.",
            "Two rows now cover the 8 groups of banks. So rows 0 and 1 never clash, but rows 0, "
            "2, 4 and 6 all do.",
            "Those four rows need four different orders. What counts 0, 1, 2, 3 as the row goes "
            "0, 2, 4, 6, and then starts again?",
        ],
    ),
    Kernel(
        name="strided_loader",
        cases=window_cases,
        reference=window_tiles,
        launch=launch_loader,
        budgets=[copied("x", 0)],
        mistakes=[
            *combined(faulty_tiles, LOADER_SLIPS),
        ],
        hints=[
            "Start from the first loop of the lesson's `load`, with PIECE = 8 and THREADS = 256.",
            "The lesson found the address from `pixel` alone, since input and output had one "
            "size. Now take `pixel` apart into n, p and q, with P and Q.",
            "The tap reads row `2 * p - 1 + tap / 3`, and likewise for the column. Guard with H "
            "and W, and the pixel with N * P * Q.",
        ],
    ),
    Kernel(
        name="layer_kernel",
        cases=layer_cases,
        reference=lambda x, w, residual: np.maximum(strided(x, w) + residual, 0),
        mistakes=[
            Mistake(
                "relu_too_early",
                "The ReLU comes before the residual is added. It must act on their sum.",
                lambda x, w, residual: np.maximum(strided(x, w), 0) + residual,
            ),
            Mistake(
                "no_residual",
                "The residual is never added.",
                lambda x, w, residual: np.maximum(strided(x, w), 0),
            ),
            Mistake(
                "no_relu",
                "The residual is added, but the negative outputs are still there: the ReLU is "
                "missing.",
                lambda x, w, residual: strided(x, w) + residual,
            ),
            Mistake(
                "taps_transposed",
                "A tap's row and column have changed places.",
                lambda x, w, residual: np.maximum(strided(x, w.swapaxes(1, 2)) + residual, 0),
            ),
        ],
        launch=launch_layer,
        full_size={"x": (64, 56, 56, 128), "w": (128, 3, 3, 128), "residual": (64, 28, 28, 128)},
        budgets=[
            copied("x", 0),
            copied("w", 1),
            ON_TENSOR_CORES,
            Budget(
                "no_overlap",
                "percent of its shared reads to be made with no copy in flight",
                idle_percent,
                lambda **_: 40,
                "Start a later step's copies before this step's product, and do not wait for them.",
            ),
            Budget(
                "uncoalesced",
                "sectors of y",
                lambda trace: trace.sectors(arrays_in(trace, "global")[3]),
                lambda x, w, residual: residual.size // 16,
                "Gather the tile in shared memory, and write it 16 bytes at a time.",
            ),
        ],
        hints=[
            "Take `load`, `store` and the pipelined kernel from the lesson, and put your last "
            "answer in place of the first loop of `load`.",
            "The residual has y's shape, so a sum's residual has that sum's address. Add it "
            "where the lesson adds the bias.",
            "Out of bounds in the residual? The last tile has rows past the last pixel. The bias "
            "needed no guard, but the residual does. A sum's residual is at `pixel * K + k0 + k`.",
        ],
    ),
]
