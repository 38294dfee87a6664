"""Time on an H100 the launches that the lessons estimate: python -m benchmarks.estimate.lessons

Run it after changing such a launch, or the lesson shows only the prediction. Lessons 20 and 21
have a recording of their own.
"""

import json
from contextlib import redirect_stdout
from unittest.mock import patch

import numpy as np

import convlab
from benchmarks.estimate.launches import HERE, Array
from convlab.viz.trace.times import RECORDED, fingerprint


def launches(pattern="1*"):
    """Run some lessons, and give each launch by its fingerprint, with noise in its arrays."""
    found, estimate, rng = {}, convlab.estimate, np.random.default_rng(0)

    def noting(source, name, grid, block, args, shared_mem=0):
        noisy = [
            Array(each.size, each.dtype.name).on_host(rng) if isinstance(each, np.ndarray) else each
            for each in args
        ]
        launch = source, name, grid, block, noisy, shared_mem
        found[fingerprint(*launch)] = launch
        return estimate(source, name, grid, block, args, shared_mem)

    for path in sorted(HERE.parents[1].glob(f"notebooks/{pattern}.ipynb")):
        cells = json.loads(path.read_bytes())["cells"]
        code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        if "convlab.estimate(" in code:
            with patch.object(convlab, "estimate", noting), redirect_stdout(None):
                exec(code, {})
    return found


if __name__ == "__main__":
    from convlab.bench.launches import launch_microseconds

    times = {key: round(launch_microseconds(*launch), 2) for key, launch in launches().items()}
    RECORDED.write_text(json.dumps(times, indent=1) + "\n", encoding="utf-8")
