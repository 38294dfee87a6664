"""What the CUDA assignments share: a launch, and budgets that go by no array's name."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from convlab import viz
from convlab.checks.faults import arrays_in as arrays_in
from convlab.checks.faults import output_of as output_of
from convlab.checks.kernel import Budget, run_kernel
from convlab.core.layouts import Array, Shape

WARP = 32


def blocks_for(count: int, each: int) -> int:
    return -(-count // each)


def run(
    source: str,
    name: str,
    grid: int | Shape,
    block: int | Shape,
    inputs: Sequence[Array],
    output_shape: Shape,
    *sizes: int,
) -> tuple[Array, Any]:
    """Simulate `name(*inputs, y, *sizes)` in float32, and return y and the trace."""
    y = np.full(output_shape, np.nan, np.float32)
    arrays = [np.ascontiguousarray(array, np.float32) for array in inputs]
    return y, run_kernel(source, name, grid, block, (*arrays, y, *sizes))


def most_from_one_thread(trace: Any) -> int:
    writers = trace.writers(output_of(trace))
    return int(np.bincount(writers[writers >= 0]).max(initial=0))


def outputs_a_thread(most: int) -> Budget:
    """A limit on the outputs of one thread, which could else meet any budget by working alone."""
    return Budget(
        "not_parallel",
        "outputs from one thread",
        used=most_from_one_thread,
        limit=lambda **_: most,
        advice="Share the outputs out among the threads.",
        picture=lambda trace: viz.block_map(trace, output_of(trace)),
    )


def sectors(limit: Callable[..., float], advice: str) -> Budget:
    return Budget(
        "uncoalesced",
        "sectors",
        used=lambda trace: trace.sectors(),
        limit=limit,
        advice=advice,
        picture=lambda trace: worst_request(trace, "global", "sectors"),
    )


def worst_request(trace: Any, space: str, cost: str, access: str | None = None) -> Any:
    """A picture of the first block's dearest request to the array that costs most in all."""
    array = max(arrays_in(trace, space), key=lambda name: getattr(trace, cost)(name, access=access))
    requests = [
        (getattr(request, cost), warp, number)
        for warp in range(blocks_for(prod(trace.block), WARP))
        for number, request in enumerate(trace.warp_requests(array, 0, warp))
        if access in (None, request.access)
    ]
    if not requests:
        return viz.read_counts(trace, array)
    _, warp, number = max(requests, key=lambda request: request[0])
    return viz.explore_warp(trace, array, warp=warp, request=number).still()


def reads(what: str, place: int, limit: Callable[..., float], advice: str) -> Budget:
    """A limit on the reads of the kernel's parameter number `place`."""
    return Budget(
        "too_many_loads",
        f"reads of {what}",
        used=lambda trace: trace.loads(arrays_in(trace, "global")[place]),
        limit=limit,
        advice=advice,
        picture=lambda trace: viz.read_counts(trace, arrays_in(trace, "global")[place]),
    )
