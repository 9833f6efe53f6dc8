"""The instructions that code is generated for.

Processors are sorted into a few levels, and code depends only on the level, so that a cache serves every
processor of that level. GCSCALE_CPU_LEVEL names the highest to use. Numba's NUMBA_CPU_FEATURES, or
NUMBA_CPU_NAME=generic, stands in for the host's own features.
"""

import os
from importlib import import_module
from typing import Any

from gcscale.core.errors import ArgumentError
from gcscale.cpu.background import run_in_background

llvm: Any = run_in_background(lambda _: import_module("llvmlite.binding"))

# What each level of x86-64 adds to the one before. The two AVX-512 levels are Skylake's, and that of
# Ice Lake, Zen 4 and later.
X86_LEVELS = {
    "sse2": (),
    "ssse3": ("ssse3",),
    "avx2": ("avx2", "fma", "f16c"),
    "avx512": ("avx512f", "avx512bw", "avx512dq", "avx512vl"),
    "avx512vbmi": ("avx512vbmi", "avx512vnni"),
}


def _enabled_features() -> set[str]:
    listed = os.environ.get("NUMBA_CPU_FEATURES")
    if listed is None:
        listed = (
            "" if os.environ.get("NUMBA_CPU_NAME") == "generic" else llvm.get_host_cpu_features().flatten()
        )
    return {feature[1:] for feature in listed.split(",") if feature.startswith("+")}


def _x86_level() -> tuple[str, list[str]]:
    """The highest level that the processor has, and all its features."""
    enabled, level, features = _enabled_features(), "", list[str]()
    highest = os.environ.get("GCSCALE_CPU_LEVEL") or None
    if highest is not None and highest not in X86_LEVELS:
        raise ArgumentError(
            f"GCSCALE_CPU_LEVEL is {highest!r}; use one of {', '.join(X86_LEVELS)}, or unset it"
        )
    for name, added in X86_LEVELS.items():
        if level == highest or not enabled.issuperset(added):
            break
        level, features = name, [*features, *added]
    return level, features


TRIPLE: str = llvm.get_process_triple()
IS_ARM, IS_X86 = TRIPLE.startswith(("aarch64", "arm64")), TRIPLE.startswith("x86_64")
LEVEL, FEATURES = _x86_level() if IS_X86 else ("neon", ["neon"]) if IS_ARM else ("scalar", [])

VECTOR_BYTES = 64 if "avx512bw" in FEATURES else 32 if "avx2" in FEATURES else 16
HAS_MASKS = "avx512bw" in FEATURES
HAS_FLOAT16 = IS_ARM or "f16c" in FEATURES
HAS_PERMUTE = IS_ARM or "ssse3" in FEATURES


def permute_shape(item_bytes: int) -> tuple[int, int]:
    """The widest run-time permute that moves items of this size: its bytes, and those of its unit."""
    if item_bytes % 4 == 0 and VECTOR_BYTES > 16:
        return VECTOR_BYTES, 4
    if "avx512vbmi" in FEATURES:
        return 64, 1
    return (64, 2) if VECTOR_BYTES == 64 and item_bytes % 2 == 0 else (16, 1)
