"""Imports go one way, and as late as they can."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import gcscale

PACKAGE = Path(gcscale.__file__).parent
# A part may import itself and the tiers before its own.
TIERS = [
    "version",
    "core",
    "conventions operands",
    "gpu cpu",
    "cuda",
    "gles",
    "runtime",
    "options",
    "calls",
    "api",
    "compat preprocess",
    "tools",
    "cli",
    "__init__ __main__",
]
TIER_OF = {part: index for index, tier in enumerate(TIERS) for part in tier.split()}
ONLY_IN = {"numba": "cpu", "llvmlite": "cpu", "moderngl": "gles", "glcontext": "gles", "cuda": "cuda"}


def imported(path):
    """The dotted names that a file imports, wherever in the file, as lists."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_go_one_way():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for library, *rest in imported(path):
            if library == "gcscale":
                # The package's own names reach every tier, so only the command line may use them.
                tier = TIER_OF.get(rest[0] if rest else None, TIER_OF["compat"])
                allowed = rest[:1] == [part] or tier < TIER_OF[part]
            else:
                allowed = ONLY_IN.get(library, part) == part
            if not allowed:
                wrong.append((str(path.relative_to(PACKAGE)), ".".join([library, *rest])))

    assert wrong == []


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
