"""GPU performance: a layer's two bills, a network's floor, the batch at the ridge, a stopwatch."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import Any

from convlab.checks.cases import Case, Random, sizes
from convlab.checks.compare import Between
from convlab.checks.exercise import Mistake, combined
from convlab.checks.function import Condition, Function
from convlab.core.layouts import Shape
from convlab.ops import output_shape

LAUNCH_MICROSECONDS, COMPILE_MICROSECONDS = 4, 50_000
CACHED_SHARE, DISTURBED_EVERY = 0.6, 7


def layer_costs(
    input_shape: Shape, filter_shape: Shape, stride: int, padding: int, itemsize: int
) -> tuple[int, int]:
    groups = input_shape[1] // filter_shape[1]
    outputs = prod(output_shape(input_shape, filter_shape, stride, padding, groups=groups))
    numbers = prod(input_shape) + prod(filter_shape) + outputs
    return 2 * outputs * prod(filter_shape[1:]), itemsize * numbers


def faulty_costs(slips: Collection[str], **case: Any) -> tuple[int, int]:
    (N, C, H, W), (K, channels, R, S) = case["input_shape"], case["filter_shape"]
    outputs = layer_costs(**case)[0] // (2 * channels * R * S)
    terms = (
        outputs * R * S * (C if {"depthwise_as_dense", "dense_weights"} & {*slips} else channels)
    )
    border = 2 * case["padding"] if "padding_stored" in slips else 0
    numbers = N * C * (H + border) * (W + border)
    numbers += K * R * S * (C if "dense_weights" in slips else channels)
    numbers += 0 if "output_forgotten" in slips else outputs
    itemsize = 1 if "numbers_for_bytes" in slips else case["itemsize"]
    return terms * (1 if "one_flop_a_term" in slips else 2), numbers * itemsize


def cost_cases(rng: Random) -> Iterator[Case]:
    (N, C, K), (R, S), (H, W) = sizes(rng, 3, 2, 9), sizes(rng, 2, 2, 5), sizes(rng, 2, 20, 60)
    for case in [
        ((1, 1, 3, 4), (1, 1, 2, 2), 1, 0, 4),
        ((N, C, H, W), (K, C, R, S), 1, 0, 2),
        ((N, C, H, W), (C, 1, R, S), 1, 1, 2),
        ((N, C, H, W), (K, C, S, R), 2, 1, 4),
        ((N, C, W, H), (K, C, R, S), 3, 2, 1),
    ]:
        names = "input_shape", "filter_shape", "stride", "padding", "itemsize"
        yield dict(zip(names, case, strict=True))


def network_floor(costs: Sequence[Sequence[float]], flop_rate: float, byte_rate: float) -> float:
    return 1e6 * sum(max(flops / flop_rate, size / byte_rate) for flops, size in costs)


def network_cases(rng: Random) -> Iterator[Case]:
    rates = {
        "flop_rate": int(rng.integers(3, 8)) * 1e14,
        "byte_rate": int(rng.integers(2, 4)) * 1e12,
    }
    heavy, light, size = sizes(rng, 3, 2, 9)
    dense, depthwise = (heavy * 10**10, size * 10**6), (light * 10**8, size * 10**7)
    for costs in [dense], [depthwise], [dense, depthwise], [depthwise, dense, depthwise]:
        yield {"costs": costs, **rates}


def ridge_batch(flops: int, image_bytes: int, weight_bytes: int, ridge: int) -> int | None:
    surplus = flops - ridge * image_bytes  # what each image has to spare, to pay for the weights
    return -(-ridge * weight_bytes // surplus) if surplus > 0 else None


def ridge_cases(rng: Random) -> Iterator[Case]:
    ridge, size, batch = sizes(rng, 3, 50, 300)
    for surplus, weight_bytes in [
        (ridge * size, size // 2),  # one image is enough
        (7 * ridge, 7 * batch + 3),
        (7 * ridge, 7 * batch),  # exactly on the ridge
        (1, batch),
        (ridge * batch - 1, batch),  # just short of it
        (-size, size),
        (0, size),  # comes ever closer
        (3, 3 * (10**6 // ridge + batch) + 1),  # past the limit that a search would guess
    ]:
        flops = ridge * size + surplus
        yield {"flops": flops, "image_bytes": size, "weight_bytes": weight_bytes, "ridge": ridge}


def one_too_few(**case: int) -> int | None:
    surplus = case["flops"] - case["ridge"] * case["image_bytes"]
    return case["ridge"] * case["weight_bytes"] // surplus if surplus > 0 else None


@dataclass(repr=False)
class ToyGpu:
    """A queue and a clock, with the traps of a real GPU and none of its noise."""

    _microseconds: float
    _first_disturbed: int
    _launches: int = 0
    _now: float = 0
    _busy_until: float = 0
    _cached: object = field(default_factory=object)

    def launch(self, data: object) -> None:
        self._now += LAUNCH_MICROSECONDS + COMPILE_MICROSECONDS * (self._launches == 0)
        duration = self._microseconds * (CACHED_SHARE if data == self._cached else 1)
        if self._launches % DISTURBED_EVERY == self._first_disturbed:
            duration += 3 * self._microseconds
        self._busy_until = max(self._now, self._busy_until) + duration
        self._launches, self._cached = self._launches + 1, data

    def synchronize(self) -> None:
        self._now = max(self._now, self._busy_until)

    def clock(self) -> float:
        return self._now

    def __repr__(self) -> str:
        return "<a toy GPU>"


def gpu_cases(rng: Random) -> Iterator[Case]:
    for first_disturbed in range(DISTURBED_EVERY):
        yield {"gpu": ToyGpu(float(rng.integers(1000, 5000)), first_disturbed)}


COST_SLIPS = {
    "one_flop_a_term": "It counts one FLOP for each term. A term is a multiplication and an "
    "addition.",
    "numbers_for_bytes": "It counts numbers, and not their bytes.",
    "depthwise_as_dense": "The FLOPs count all of the input's channels for each output. A "
    "depthwise filter reads only one.",
    "dense_weights": "The FLOPs and the weights count all of the input's channels for each "
    "filter. A depthwise filter has only one.",
    "padding_stored": "The bytes count the padding, which is never stored.",
    "output_forgotten": "The bytes are those of x and w. The output has to be written too.",
}


def up_to(most: int, **case: int) -> int | None:
    batch = ridge_batch(**case)
    return batch if batch and batch <= most else None


EXERCISES = [
    Function(
        name="layer_costs",
        cases=cost_cases,
        reference=layer_costs,
        mistakes=combined(faulty_costs, COST_SLIPS),
        hints=[
            "Wrong FLOPs? Count the outputs. Each has a term for each weight of its own filter.",
            "Wrong bytes? Add the sizes of x, w and y. The padding is not stored, so it costs "
            "none.",
        ],
    ),
    Function(
        name="network_floor",
        cases=network_cases,
        reference=network_floor,
        mistakes=[
            Mistake(
                "bills_added",
                "A layer's arithmetic and its memory traffic overlap. Take the larger time.",
                lambda costs, flop_rate, byte_rate: (
                    1e6 * sum(flops / flop_rate + size / byte_rate for flops, size in costs)
                ),
            ),
            Mistake(
                "layers_overlapped",
                "That lets one layer's arithmetic hide another's memory traffic. Each waits for "
                "the one before, so find each floor first.",
                lambda costs, **rates: network_floor(
                    [[sum(bills) for bills in zip(*costs, strict=True)]], **rates
                ),
            ),
            Mistake(
                "seconds",
                "That is in seconds. A second is a million microseconds.",
                lambda **case: network_floor(**case) / 1e6,
            ),
            Mistake(
                "wrong_function",
                "It takes the smaller of a layer's two times. The layer must wait for the slower "
                "one.",
                lambda costs, flop_rate, byte_rate: (
                    1e6 * sum(min(flops / flop_rate, size / byte_rate) for flops, size in costs)
                ),
            ),
            Mistake(
                "milliseconds",
                "That is in milliseconds.",
                lambda **case: network_floor(**case) / 1e3,
            ),
        ],
        hints=[
            "No idea? Each layer has two times: FLOPs over one rate, and bytes over the other.",
            "Right for one layer only? Take the larger time of each layer, and then add.",
        ],
    ),
    Function(
        name="ridge_batch",
        cases=ridge_cases,
        reference=ridge_batch,
        mistakes=[
            Mistake(
                "rounded_down", "That batch is just short of the ridge. Round up.", one_too_few
            ),
            Mistake(
                "past_the_ridge",
                "A batch that lands exactly on the ridge is enough.",
                lambda **case: None if (N := one_too_few(**case)) is None else N + 1,
            ),
            Mistake(
                "images_forgotten",
                "It counts only the weights' bytes. Each image brings bytes of its own too, which "
                "use up a part of its FLOPs.",
                lambda flops, image_bytes, weight_bytes, ridge: (
                    -(-ridge * weight_bytes // flops) if flops > ridge * image_bytes else None
                ),
            ),
            *(
                Mistake(
                    "search_gives_up",
                    "It gives None whenever the batch would be large, as a search with a limit "
                    "does. But the batch can be of any size.",
                    partial(up_to, most),
                )
                for most in (1024, 4096, 10**4, 65536, 10**5, 10**6)
            ),
        ],
        hints=[
            "No idea? Write down the condition that N images reach the ridge. Then bring both "
            "terms in N to the left.",
            "It never ends, or divides by zero? As N grows, the intensity only approaches `flops "
            "/ image_bytes`. If that is not above the ridge, no batch is enough. The condition is "
            "`N * flops >= ridge * (N * image_bytes + weight_bytes)`.",
        ],
    ),
    Function(
        name="time_kernel",
        cases=gpu_cases,
        reference=lambda gpu: gpu._microseconds,
        tolerance=0.01,
        conditions=[
            Condition(
                "not_measured",
                "Find the time by running the kernel, and more than once.",
                lambda got, gpu: gpu._launches > 1,
            )
        ],
        mistakes=[
            Mistake(
                "not_synchronized",
                "That is how long it takes to put work in the queue. Wait until it is done.",
                lambda gpu: float(LAUNCH_MICROSECONDS),
            ),
            Mistake(
                "warm_cache",
                "Too good to be true: the input was still in the cache. Take turns among inputs.",
                lambda gpu: CACHED_SHARE * gpu._microseconds + LAUNCH_MICROSECONDS,
            ),
            Mistake(
                "first_launch",
                "That is the first launch, which compiles the kernel. Launch and synchronize once "
                "before you start the clock.",
                lambda gpu: Between(
                    COMPILE_MICROSECONDS, COMPILE_MICROSECONDS + 6 * gpu._microseconds
                ),
            ),
            *(
                Mistake(
                    "launches_added",
                    f"That is {count} runs in a row: the clock covers more than one launch.",
                    lambda gpu, count=count: count * gpu._microseconds,
                )
                for count in (2, 3)
            ),
            Mistake(
                "slow_runs_counted",
                "Slow runs are counted. Now and then one is disturbed, and the first one "
                "compiles. A mean or a single run is spoiled by those, and a median is not.",
                lambda gpu: Between(
                    0.95 * gpu._microseconds, 4.1 * gpu._microseconds + COMPILE_MICROSECONDS / 20
                ),
            ),
        ],
        hints=[
            "No idea? Read the clock, launch, synchronize, and read it again. Print a dozen such "
            "times, and look at them.",
            "Far too long? The first launch compiles, and work that is still in the queue when you "
            "start the clock is counted too.",
            "Somewhat too long, or right only sometimes? One run may be a disturbed one, and a "
            "mean includes them all. Time each run by itself, and take the median.",
        ],
    ),
]
