"""The three packages keep their shape: imports point one way, and never go in a circle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "core",
    "cpu simulator",
    "cuda",
    "ops quantized fallback doctor tracing",
    "viz",
    "diagnosis dialects pytorch",
    "nets",
    "bench checks",
    "classroom",
    "commands",
]
LAYER = {name: height for height, names in enumerate(LAYERS) for name in names.split()}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for path in ROOT.glob("convlab*/**/*.py")
}


def imports(tree):
    """Our modules that a file imports when it runs, inside its functions too."""
    found = set()
    for_mypy = [n for n in tree.body if isinstance(n, ast.If) and "TYPE_CHECK" in ast.dump(n.test)]
    for node in (node for top in tree.body if top not in for_mypy for node in ast.walk(top)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in TREES else node.module for name in inner}
    return found & TREES.keys()


@pytest.mark.parametrize("package", ["convlab_sim", "convlab_grader"])
def test_the_simulator_and_the_grader_stand_alone(package):
    modules = [module for module in TREES if module.partition(".")[0] == package]
    assert len(modules) > 10
    for module in modules:
        assert {other.partition(".")[0] for other in imports(TREES[module])} <= {package}, module


def test_imports_point_one_way():
    def height(module):
        return LAYER[module.split(".")[1]]

    parts = [module for module in TREES if module.startswith("convlab.") and "__" not in module]
    upwards = [
        (module, other)
        for module in parts
        for other in imports(TREES[module])
        if other in parts and height(other) > height(module)
    ]
    assert not upwards


@pytest.mark.parametrize(("one", "other"), [("nets", "pytorch"), ("pytorch", "nets")])
def test_the_networks_and_the_pytorch_operators_stand_apart(one, other):
    modules = [module for module in TREES if module.startswith(f"convlab.{one}")]
    imported = set().union(*(imports(TREES[module]) for module in modules))
    assert imported and not [name for name in imported if name.startswith(f"convlab.{other}")]


def test_no_imports_go_in_a_circle():
    """`convlab` itself is left out: it loads its tools on first use."""
    graph = {module: imports(tree) - {"convlab"} for module, tree in TREES.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(TREES)  # it raises for a cycle
