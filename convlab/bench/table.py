"""A run's figures as text."""

from collections.abc import Sequence
from itertools import product

from convlab.bench.figures import CUDNN, CUDNN_TF32, Figures, StepTiming, Timing

LAYOUTS = ("NHWC", "NCHW")


def summary(run: Figures) -> str:
    """algorithm="cuda" beside cuDNN and the floor."""
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    rates = ", ".join(
        f"{rate / 1e12:.0f} TFLOP/s in {t}" for t, rate in run.flops_per_second.items()
    )
    parts = [f"{run.label}\n{versions}\nCeilings: {run.bytes_per_second / 1e12:.2f} TB/s, {rates}"]
    dtypes = dict.fromkeys(timing.dtype for timing in run.timings if timing.algorithm == "cuda")
    parts += [_against_cudnn(run, dtype) for dtype in dtypes]
    for operation in run.gradients:
        tables = (_against_cudnn(run.of(operation), dtype) for dtype in dtypes)
        parts += [f"conv2d_{operation}, channels last", *tables]
    if run.networks:
        parts.append(_networks(run))
    if host := [timing.host_microseconds for timing in run.timings if timing.host_microseconds]:
        parts.append(f"Host time of a call: {min(host):.0f} to {max(host):.0f} us")
    return "\n\n".join(parts)


def rungs(run: Figures) -> str:
    """Every kernel that was timed by name."""
    parts = []
    for dtype, layout in product(run.flops_per_second, LAYOUTS):
        rows = {layer: {f"{dtype}, {layout}, us": layer} for layer in run.layers}
        for each in run.timings:
            if (each.dtype, each.layout) == (dtype, layout) and each.algorithm.startswith("cuda:"):
                rows[each.layer][each.algorithm.removeprefix("cuda:")] = _time(each)
        if any(len(row) > 1 for row in rows.values()):
            parts.append(_aligned(list(rows.values())))
    return "\n\n".join(parts)


def steps(timings: Sequence[StepTiming]) -> str:
    """Training steps, and beside each the speed of its convolutions alone."""
    rows = []
    for step in timings:
        row = {"training step": step.model, "batch": str(step.batch), "dtype": step.dtype}
        row["mode"] = "compiled" if step.compiled else "eager"
        row |= {"PyTorch ms": f"{step.pytorch:.1f}", "convlab ms": f"{step.convlab:.1f}"}
        row["speed"] = _speed(step.speed)
        if (theirs := step.pytorch_convolutions) and (ours := step.convlab_convolutions):
            row["convolutions' share"] = f"{theirs / step.pytorch:.0%}"
            row["their speed"] = _speed(theirs / ours)
        rows.append(row)
    return _aligned(rows)


def _against_cudnn(run: Figures, dtype: str) -> str:
    speeds, channels_first = run.speeds(dtype), run.speeds(dtype, "NCHW")
    rows = []
    for layer in run.layers:
        if ours := run.find(layer, dtype):
            row = {dtype: layer, "kernel": str(ours.kernel), "us": _time(ours)}
            row["floor"] = f"{run.floor(layer, dtype):.1f}"
            row["cuDNN"] = _time(run.find(layer, dtype, CUDNN))
            row["speed"] = _speed(speeds.get(layer))
            row["in NCHW"] = _speed(channels_first.get(layer))
            row["error"] = f"{ours.error:.0e}"
            if tf32 := run.find(layer, dtype, CUDNN_TF32):
                row |= {"TF32 us": _time(tf32), "TF32 error": f"{tf32.error:.0e}"}
            rows.append(row)
    if speeds:
        best, in_nchw = _speed(run.mean_speed(dtype)), _speed(run.mean_speed(dtype, "NCHW"))
        rows.append({dtype: "geometric mean", "speed": best, "in NCHW": in_nchw})
    return _aligned(rows)


def _networks(run: Figures) -> str:
    ours, rows = run.networks[0], []
    for each in run.networks:
        speed = None if each is ours else each.microseconds / ours.microseconds
        row = {f"{ours.network}, float16": each.by, "us": f"{each.microseconds:.0f}"}
        rows.append(row | {"convlab's speed": _speed(speed), "error": f"{each.error:.0e}"})
    return _aligned(rows)


def _time(timing: Timing | None) -> str:
    return f"{timing.microseconds:.1f}" if timing else ""


def _speed(speed: float | None) -> str:
    return f"{speed:.2f}x" if speed else ""


def _aligned(rows: Sequence[dict[str, str]]) -> str:
    """Each row has its cells by heading. Names go to the left and figures to the right."""
    headings = dict.fromkeys(heading for row in rows for heading in row)
    names, *columns = ([heading, *(row.get(heading, "") for row in rows)] for heading in headings)
    padded = [[name.ljust(max(map(len, names))) for name in names]]
    padded += [[cell.rjust(max(map(len, c))) for cell in c] for c in columns if any(c[1:])]
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))
