"""Compare `estimate` with cards and with ptxas: python -m benchmarks.estimate.judge [SET ...]

No constant is fitted to these launches. The sets are `textbook`, `package` and `lessons`.
"""

import sys
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from benchmarks.estimate.launches import judged, recorded, source
from benchmarks.estimate.lessons import launches
from convlab import bench
from convlab.bench.layers import load_layers
from convlab.cuda.estimated import main_launch
from convlab.cuda.plans import choose
from convlab.cuda.plans.planning import Problem
from convlab.cuda.simulated import CARD
from convlab.viz.trace.times import recorded_times
from convlab_sim import estimate

HOPPER = "cuda:wgmma", "cuda:tma", "cuda:tma_halo", "cuda:stem_wgmma"
LAYERS = "resnet_stem_7x7_s2", "resnet_3x3_128", "resnet_1x1_reduce", "mobilenet_dw_3x3"


class Case(NamedTuple):
    label: str
    problem: object  # the same for kernels that a programmer would choose between
    launch: tuple
    card: str
    microseconds: float


def textbook():
    for launch in judged():
        problem = launch.name.replace("<", "_").split("_")[0], launch.args[-1], launch.args[0]
        time = recorded("H200")["judged"][launch.label]
        yield Case(launch.label, problem, (source("judged"), *launch.on_host()), "H200", time)


def package():
    """Hopper's kernels on all twelve layers, and the others on four, if they take one launch."""
    for timing in bench.recorded(2).timings:
        layer, dtype, algorithm = timing.layer, timing.dtype, timing.algorithm
        if (
            timing.layout == "NHWC"
            and ":" in algorithm
            and (algorithm in HOPPER or layer in LAYERS)
        ):
            spec = replace(load_layers(64)[layer], layout="NHWC", filter_layout="KRSC")
            plan = choose.plan(algorithm, Problem.dense(spec, np.dtype(dtype)), CARD)
            if len(plan.steps) == 1:
                label, launch = f"{algorithm} {layer} {dtype}", main_launch(plan, spec, dtype)
                yield Case(label, (layer, dtype), launch, "H100", timing.microseconds)


def lessons():
    times = recorded_times()
    for lesson in range(10, 22):
        for key, launch in launches(f"{lesson}_*").items():
            if key in times:
                yield Case(
                    f"lesson {lesson} {key}", (lesson, launch[1]), launch, "H100", times[key]
                )


def scores(cases, predicted):
    """The errors as factors, and for each pair 20% apart whether its order is right."""
    errors = np.exp(abs(np.log(np.divide(predicted, [case.microseconds for case in cases]))))
    everything, rivals = [], []
    for (a, a_time), (b, b_time) in combinations(zip(cases, predicted, strict=True), 2):
        if abs(np.log(a.microseconds / b.microseconds)) >= np.log(1.2):
            everything.append((a.microseconds < b.microseconds) == (a_time < b_time))
            if a.problem == b.problem:
                rivals.append(everything[-1])
    return errors, everything, rivals


def report(cases):
    from benchmarks.estimate import ptxas

    done, predicted, registers = [], [], {}
    for case in cases:
        result = estimate(*case.launch, card=case.card)
        if (kernel := case.launch[:2]) not in registers:
            registers[kernel] = result.registers, ptxas.registers(*kernel)
        done.append(case._replace(launch=()))
        predicted.append(result.microseconds)
        print(
            f"{case.label[:52]:<52} {case.microseconds:8.1f} us, predicted "
            f"{result.microseconds / case.microseconds:.2f}x, registers {registers[kernel]}"
        )
    errors, everything, rivals = scores(done, predicted)
    close = [abs(ours / theirs - 1) <= 0.25 for ours, theirs in registers.values()]
    print(
        f"{len(errors)} launches: median error {np.median(errors):.2f}x, worst {max(errors):.2f}x"
    )
    print(
        f"in order: {sum(everything)} of {len(everything)} pairs, "
        f"and {sum(rivals)} of the {len(rivals)} on one problem"
    )
    print(f"registers within 25%: {sum(close)} of {len(close)} kernels")


if __name__ == "__main__":
    sets = {"textbook": textbook, "package": package, "lessons": lessons}
    for name in sys.argv[1:] or sets:
        report(sets[name]())
