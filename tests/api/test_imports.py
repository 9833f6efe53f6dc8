"""The package's structure: imports go one way and as late as they can, and a name means one thing."""

import ast
import graphlib
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import gcscale

PACKAGE = Path(gcscale.__file__).parent
TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in PACKAGE.rglob("*.py")
}
# A part is a folder or a top-level module. It may import itself and the tiers before its own.
TIERS = [
    "version support",
    "core",
    "conventions operands gpu.plan",
    "cpu",
    "gpu",
    "cuda",
    "gles",
    "runtime",
    "options",
    "calls",
    "axes",
    "api",
    "compat preprocess",
    "tools",
    "cli",
    "__main__",
]
TIER_OF = {part: index for index, tier in enumerate(TIERS) for part in tier.split()}
ONLY_IN = {"numba": "cpu", "llvmlite": "cpu", "moderngl": "gles", "glcontext": "gles"}


def part_of(module):
    return "gpu.plan" if module.startswith("gpu.plan") else module.partition(".")[0]


def imported(node, for_types=True):
    """The dotted names that a file imports, functions included."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif for_types or not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child, for_types)


def module_of(name):
    """The package's module that a dotted name lies in, or None for another library's."""
    library, _, name = name.partition(".")
    if library != "gcscale":
        return None
    while name and name not in TREES:
        name = name.rpartition(".")[0]
    return name or "__init__"


def test_imports_follow_the_order_of_the_folders():
    wrong = []
    for module, tree in TREES.items():
        if module == "__init__":  # it names everything, and imports nothing until asked
            continue
        part = part_of(module)
        for name in imported(tree):
            target = module_of(name)
            if target is None:
                allowed = ONLY_IN.get(name.partition(".")[0], part) == part
            elif target == "__init__":  # the public names reach every tier below the tools
                allowed = TIER_OF[part] >= TIER_OF["tools"]
            else:
                allowed = part_of(target) == part or TIER_OF[part_of(target)] < TIER_OF[part]
            if not allowed:
                wrong.append((module, name))

    assert wrong == []


def test_no_modules_import_each_other_even_inside_functions():
    graph = {
        module: set(map(module_of, imported(tree, for_types=False))) - {None, module}
        for module, tree in TREES.items()
    }

    order = list(graphlib.TopologicalSorter(graph).static_order())  # a CycleError names the cycle

    assert len(order) == len(TREES)


def test_no_class_name_means_two_things():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(module)

    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_nothing_heavy_loads_until_it_is_used():
    script = """
import sys, gcscale, numpy
gcscale.resize(numpy.zeros((4, 4)), (2, 2), backend="reference")
layer = gcscale.ResizeLayer(gcscale.ResizeDescriptor(2, 2))
assert layer.validate(gcscale.TensorInfo((1, 1, 4, 4), gcscale.DataType.F32), backend="gles")
print(*{"numba", "PIL", "moderngl", "torch", "gcscale.gles"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr


@pytest.mark.parametrize("name", gcscale.__all__)
def test_every_public_name_resolves(name):
    assert getattr(gcscale, name).__name__.endswith(name.replace("PaddingSize", "BorderSize"))


def test_every_name_imports_without_numba():
    script = """
import sys
sys.modules["numba"] = sys.modules["llvmlite"] = None
from gcscale import *
status = ResizeLayer(ResizeDescriptor(2, 2)).validate(TensorInfo((1, 1, 4, 4), DataType.F32), backend="cpu")
print(status.reason)
try:
    import numpy
    info = ScaleKernelInfo(InterpolationPolicy.BILINEAR, BorderMode.REPLICATE)
    NEScale().configure(numpy.zeros((4, 4)), numpy.zeros((2, 2)), info)
except BackendUnavailableError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert done.stdout.count("gcscale[cpu]") == 2, done.stderr
