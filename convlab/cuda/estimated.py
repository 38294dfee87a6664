"""Predict the time of one of the package's own kernels on an H100, with no GPU."""

from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.layouts import DEFAULT_FILTER_LAYOUT
from convlab.core.spec import ConvSpec
from convlab.cuda.plans import choose
from convlab.cuda.plans.planning import Problem
from convlab.cuda.plans.steps import Plan
from convlab.cuda.simulated import CARD, as_argument
from convlab_sim import Estimate, estimate


def estimate_rung(rung: str, spec: ConvSpec, dtype: str, layout: str) -> Estimate:
    """Predict the time of the main launch of algorithm="cuda:RUNG"."""
    spec = replace(spec, layout=layout, filter_layout=DEFAULT_FILTER_LAYOUT[layout])
    plan = choose.plan(f"cuda:{rung}", Problem.dense(spec, np.dtype(dtype)), CARD)
    return estimate(*main_launch(plan, spec, dtype))


def main_launch(plan: Plan, spec: ConvSpec, dtype: str) -> tuple[Any, ...]:
    """Return the arguments of `estimate` for a plan's main launch, on arrays of zeros."""
    shapes = {"x": spec.input_shape, "w": spec.filter_shape, "y": spec.output_shape}
    arrays = {name: np.zeros(shape, dtype).ravel() for name, shape in shapes.items()}
    arrays |= {name: np.zeros(*scratch) for name, scratch in plan.scratch.items()}
    launch = plan.launch
    pointers = next(step.arguments for step in plan.steps if step.work is launch)
    args = [as_argument(at, arrays[at.array]) if at.array in arrays else None for at in pointers]
    return launch.source, launch.name, launch.grid, launch.block, args, launch.shared_bytes
