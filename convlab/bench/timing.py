"""How to time a GPU. A call only queues its work, so the clock must be in that queue too."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from itertools import pairwise
from statistics import median
from typing import Any, TypeAlias

import numpy as np

from convlab.core.layouts import Array, Shape
from convlab.cuda.device import require_cupy
from convlab.cuda.queues import held_for_graphs

Call: TypeAlias = Callable[[], Any]
Capture: TypeAlias = Callable[[Call], AbstractContextManager[Call]]

CALLS_IN_A_GRAPH = 24  # at least, so that the cost of starting the graph is shared out
MOST_INPUT_SETS = 48
REPLAYS = 9
REST_SECONDS = 0.1
SLOW_MICROSECONDS = 1000  # for a call this slow, fewer repeats do


def microseconds(calls: Sequence[Call], capture: Capture, rest: bool = False) -> float:
    """The median time of one call. The `calls` do the same work on different arrays, in turn."""
    is_slow = median_microseconds(calls[0], 1) > SLOW_MICROSECONDS
    count = 2 if is_slow else len(calls) * -(-CALLS_IN_A_GRAPH // len(calls))
    results = [None] * len(calls)  # held, so that the outputs take turns as the inputs do

    def call_all() -> None:
        for i in range(count):
            results[i % len(calls)] = calls[i % len(calls)]()

    with capture(call_all) as replay:
        return median_microseconds(replay, 3 if is_slow else REPLAYS, rest) / count


@contextmanager
def cupy_graph(work: Call) -> Iterator[Call]:
    """Record `work` once. Replaying it involves no Python, so the GPU never waits for the CPU."""
    held = len(held_for_graphs)
    with _side_stream() as stream:
        stream.begin_capture()
        try:
            work()
        finally:
            graph = stream.end_capture()
    yield graph.launch
    del held_for_graphs[held:]


def host_microseconds(call: Call) -> float:
    """How long a warm call keeps the CPU busy."""
    times = []
    for _ in range(50):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    require_cupy().cuda.Device().synchronize()
    return 1e6 * median(times)


def random_array(shape: Shape, dtype: str) -> Array:
    """Never zeros: a GPU multiplies those with less power, and so at a higher clock rate."""
    return require_cupy().random.standard_normal(shape, "float32").astype(dtype, copy=False)


def input_sets(shapes: Sequence[Shape], dtype: str) -> list[list[Array]]:
    """Enough different inputs that each has left the L2 cache before its next turn."""
    cache_bytes = require_cupy().cuda.Device().attributes["L2CacheSize"]
    set_bytes = sum(map(math.prod, shapes)) * np.dtype(dtype).itemsize
    count = max(2, min(MOST_INPUT_SETS, math.ceil(3 * cache_bytes / set_bytes)))
    return [[random_array(shape, dtype) for shape in shapes] for _ in range(count)]


def relative_error(result: Array, exact: Array) -> float:
    return float(f"{np.linalg.norm(result - exact) / np.linalg.norm(exact):.2e}")


def bytes_per_second() -> float:
    """What a large copy reads plus what it writes."""
    source = random_array((2**27,), "float32")
    target = require_cupy().empty_like(source)
    copy = partial(target.data.copy_from_device_async, source.data, source.nbytes)
    return float(2e6 * source.nbytes / median_microseconds(copy, REPLAYS))


def flops_per_second(dtype: str) -> float:
    """The rate of a large matrix product in cuBLAS."""
    size = 4096 if dtype == "float32" else 8192
    a, b = (random_array((size, size), dtype) for _ in range(2))
    return 2e6 * size**3 / median_microseconds(partial(a.dot, b), REPLAYS)


@cache
def _side_stream() -> Any:
    return require_cupy().cuda.Stream()  # the default stream cannot be captured


def median_microseconds(call: Call, repeats: int, rest: bool = False) -> float:
    """A card that has just met its power limit runs slowly. A `rest` first keeps one contender from
    paying for the one before.
    """
    time.sleep(REST_SECONDS if rest else 0)
    cuda = require_cupy().cuda
    events = [cuda.Event() for _ in range(repeats + 1)]
    for event in events:  # the first call only warms up
        call()
        event.record()
    events[-1].synchronize()
    return float(1e3 * median(cuda.get_elapsed_time(*pair) for pair in pairwise(events)))
