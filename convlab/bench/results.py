"""A run on a GPU, and its JSON file."""

import json
from dataclasses import asdict
from importlib.resources import as_file, files
from os import PathLike
from pathlib import Path

from convlab.bench.figures import Figures, Layer, NetworkTiming, StepTiming, Timing
from convlab.bench.table import summary

FORMAT = 1
RECORDINGS = {1: "h100.json", 2: "h100_2.json", 3: "h100_3.json"}


class Run(Figures):
    """Timings on one card. Printing it shows their table."""

    def save(self, path: str | PathLike[str]) -> None:
        fields = {"format": FORMAT} | asdict(self)
        del fields["recorded"]
        for optional in "gradients", "networks":
            if not fields[optional]:
                del fields[optional]
        Path(path).write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")

    def __repr__(self) -> str:
        return summary(self)


def load(path: str | PathLike[str]) -> Run:
    """Read what `convlab bench --json` or `Run.save` wrote."""
    try:
        fields = json.loads(Path(path).read_bytes())
        if (version := fields.pop("format")) == FORMAT:
            fields["layers"] = {name: Layer(**layer) for name, layer in fields["layers"].items()}
            fields["timings"] = [Timing(**timing) for timing in fields["timings"]]
            fields["gradients"] = {
                operation: [Timing(**timing) for timing in timings]
                for operation, timings in fields.get("gradients", {}).items()
            }
            fields["networks"] = [NetworkTiming(**each) for each in fields.get("networks", [])]
            return Run(**fields, recorded=True)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a file from `convlab bench --json`: {error!r}") from error
    raise ValueError(f"{path} has format {version!r}, but this convlab reads {FORMAT}. Upgrade it.")


def recorded(number: int = 1) -> Run:
    """An H100 run that comes with convlab: 1 is forward only, 2 adds gradients, and 3 bfloat16.

    Notebooks assert the figures that they quote, so a number always means the same run.
    """
    if number not in RECORDINGS:
        raise ValueError(f"The recorded runs are {list(RECORDINGS)}, not {number!r}.")
    with as_file(files("convlab.bench") / RECORDINGS[number]) as path:
        return load(path)


def recorded_steps() -> list[StepTiming]:
    """Training steps that `convlab bench --train` timed on an H200."""
    text = (files("convlab.bench") / "h200_steps.json").read_bytes()
    return [StepTiming(**fields) for fields in json.loads(text)]
