"""Measure a layer's error, and say how much of it rounding accounts for."""

from math import inf

import numpy as np

from convlab.diagnosis.arguments import real
from convlab.diagnosis.porting.graph import Tensor
from convlab.diagnosis.porting.result import Layer
from convlab.diagnosis.precision import BFLOAT16, FLOAT16
from convlab.quantized import Quantized

# A right layer's error, as a share of its values. float32 has that of TF32, which a GPU may use.
USUAL_ERRORS = {"float32": 3e-4, "float16": 6e-4, "bfloat16": 5e-3, "int8": 3e-2}
TIMES_THE_USUAL = 8
LEAST_MISTAKE, MOST_DRIFT = 1.5e-6, 0.35
FEW_VALUES = 0.001  # as a share. A scale that is calibrated on other images clips so many
ENOUGH_LAYERS = 5  # to measure a port's usual error from


def error(got: Tensor, right: Tensor) -> float:
    """The difference as a share of the right values: the larger of its typical and its worst."""
    a, b = real(got).astype(float), real(right).astype(float)
    if a.shape != b.shape:
        return inf
    step = 0.0
    if precision(got) == "int8":  # a few large values may saturate, and each may be a step off
        step = float(np.diff(np.unique(a)).min(initial=np.ptp(a)))
        if np.mean((b < a.min() - step) | (b > a.max() + step)) < 0.05:
            b = b.clip(a.min(), a.max())
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    misses, b = np.where(same, 0, np.maximum(abs(a - b) - step / 2, 0)), b[np.isfinite(b)]
    if not misses.any():
        return 0.0
    shares = np.linalg.norm(misses) / np.linalg.norm(b), misses.max() / abs(b).max(initial=0)
    return float(np.nan_to_num(np.max(shares), nan=inf, posinf=inf))


def may_have_saturated(layer: Layer, got: Tensor, right: Tensor) -> bool:
    """Whether only a few values are far off, as when int8 clips a tensor that is not saved."""
    if layer.precision != "int8" or len(layer.steps) < 2 or real(got).shape != real(right).shape:
        return False
    misses = abs(real(got) - (b := real(right)))
    is_near = np.linalg.norm(misses) < TIMES_THE_USUAL * USUAL_ERRORS["int8"] * np.linalg.norm(b)
    return bool(is_near and np.mean(misses > 3 * USUAL_ERRORS["int8"] * abs(b).max()) < FEW_VALUES)


def precision(value: Tensor) -> str:
    """By a tensor's type or, if it has been widened, by its values."""
    if isinstance(value, Quantized):
        return "int8"
    if value.dtype == np.float16:
        return "float16"
    levels = np.unique(value.ravel()[:: value.size // 20_000 + 1]).astype(float)
    if 2 < len(levels) <= min(256, value.size / 2):
        steps = (levels - levels[0]) / np.diff(levels).min()
        if np.allclose(steps, np.rint(steps), 0, 0.05) and steps[-1] < 256:
            return "int8"
    return next(
        (f.name for f in (BFLOAT16, FLOAT16) if len(levels) > 2 and f.holds(levels)), "float32"
    )


def usual_error(layers: list[Layer], port_precision: str) -> float:
    """The error of the port's typical convolution: measured if it has enough, else by its type."""
    errors = [
        each.own_error for each in layers if each.convolutions and each.own_error < MOST_DRIFT
    ]
    if len(errors) >= ENOUGH_LAYERS:
        return float(np.median(errors))
    return 0.0 if port_precision == "float32" else USUAL_ERRORS[port_precision]


def allowed(layer: Layer, value: Tensor, usual: float, port_precision: str) -> float:
    """The most that a layer may be off by. A narrow type counts even for one layer alone."""
    own = "int8" if isinstance(value, Quantized) else str(value.dtype)
    usual = max(usual, USUAL_ERRORS[port_precision], USUAL_ERRORS.get(own, 0))
    return min(TIMES_THE_USUAL * usual, MOST_DRIFT) * float(max(1, layer.convolutions) ** 0.25)
