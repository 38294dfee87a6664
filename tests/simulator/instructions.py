"""The launches of programs/instructions.cu. On a GPU, this records what they give:

python -m tests.simulator.instructions
"""

from itertools import product
from pathlib import Path

import numpy as np

SOURCE = Path(__file__).parent / "programs" / "instructions.cu"
RECORDED = SOURCE.with_name("instructions_h100.npz")
SHAPES = "16, 16", "32, 8", "8, 32"
ORDERS = "nvcuda::wmma::row_major", "nvcuda::wmma::col_major"
SUMS = "float, nvcuda::wmma::mem_row_major", "half, nvcuda::wmma::mem_col_major"
PRODUCTS = [
    f"product<{shape}, {a}, {b}, {sums}>"
    for shape in SHAPES
    for a, b, sums in [(*ORDERS, SUMS[0]), (*ORDERS[::-1], SUMS[1])]
]
PRODUCTS.append("products_in_ptx")
EXACT = [f"holdings<{shape}, {order}>" for shape, order in product(SHAPES, ORDERS)]
EXACT += ["matrices", "copies", "halves", "shuffles"]


def arguments(name, whole):
    """RandomState's numbers never change, as a recording needs."""
    rng = np.random.RandomState(0)
    values = rng.standard_normal((3, 1024))
    if whole:
        values = rng.randint(-9, 10, (3, 1024)) if name in PRODUCTS else [np.arange(1024)] * 3
    a, b, c = (v.astype(dtype) for v, dtype in zip(values, ("f2", "f2", "f4"), strict=True))
    return a, b, c, np.zeros(1280, np.float32)


if __name__ == "__main__":
    import cupy

    from convlab.cuda.compiler import compiler_options

    names, results = PRODUCTS + EXACT, {}
    module = cupy.RawModule(
        code=SOURCE.read_text(), options=compiler_options(), name_expressions=names
    )
    for name, whole in product(names, (True, False)):
        arrays = tuple(map(cupy.asarray, arguments(name, whole)))
        module.get_function(name)((1,), (32,), arrays)
        results[f"{name} {whole}"] = arrays[-1].get()
    np.savez_compressed(RECORDED, **results)
