"""How often lesson 19's pipeline is right on a GPU when its last steps do not wait.

python benchmarks/missing_wait.py
"""

import json
from pathlib import Path

import cupy

from convlab.cuda.compiler import compiler_options

LESSON = Path(__file__).parents[1] / "notebooks" / "19_pipelines.ipynb"
COMMIT, LAUNCHES = "__pipeline_commit();", 200

if __name__ == "__main__":
    cells = ("".join(cell["source"]) for cell in json.loads(LESSON.read_bytes())["cells"])
    source = next(text for text in cells if text.startswith("source =")).split('"""')[1][2:]
    source = source.replace(COMMIT, f"if (step < STEPS) {COMMIT}")
    for buffers in 2, 4, 8:
        for pixels, C, K in (16, 160, 32), (64, 2048, 512):
            sizes = f"constexpr int BUFFERS = {buffers}, C = {C}, K = {K};\n"
            options = {"options": compiler_options(), "name_expressions": ["layer"]}
            kernel = cupy.RawModule(code=sizes + source, **options).get_function("layer")
            right = 0
            for _ in range(LAUNCHES):
                A, B = (cupy.random.randint(-3, 4, s).astype("f2") for s in [(pixels, C), (C, K)])
                Y = cupy.zeros((pixels, K), "f4")
                kernel((K // 16, pixels // 16), (32,), (A, B, Y))
                right += bool(cupy.array_equal(Y, A.astype("f4") @ B.astype("f4")))
            print(f"{buffers} buffers, {pixels} x {C} x {K}: right in {right} of {LAUNCHES}")
