"""Run, check and trace CUDA C on the CPU. docs/simulator.md describes the model."""

from convlab_sim.errors import KernelError
from convlab_sim.hopper.tensor_map import TensorMap
from convlab_sim.launch import simulate
from convlab_sim.timing.estimate import Estimate, estimate
from convlab_sim.trace import Request, Trace, TracedArray

__all__ = [
    "Estimate",
    "KernelError",
    "Request",
    "TensorMap",
    "Trace",
    "TracedArray",
    "estimate",
    "simulate",
]
