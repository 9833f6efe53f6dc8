"""The processor that code is generated for. Numba's NUMBA_CPU_NAME and NUMBA_CPU_FEATURES apply."""

import contextlib
import os
import sys
from importlib import import_module
from itertools import takewhile

import llvmlite

from gcscale.cpu import code_cache

_IDENTITY = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU ")  # lines of /proc/cpuinfo


def _ask_llvm() -> bytes:
    import llvmlite.binding as llvm

    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        features = ""
    return "\n".join([llvm.get_process_triple(), llvm.get_host_cpu_name(), features]).encode()


def _host() -> bytes:
    """LLVM's answer, kept on disk under what the system says of the processor: LLVM takes 40 ms to load."""
    lines = []
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as file:
        lines = [line for line in takewhile(str.strip, file) if line.startswith(_IDENTITY)]
    # An emulator may offer less than the system lists. NumPy has asked the processor itself.
    offered = getattr(import_module("numpy._core._multiarray_umath"), "__cpu_features__", None)
    if not (lines and offered):
        return _ask_llvm()
    key = f"{lines} {offered} {llvmlite.__version__} {getattr(sys.implementation, '_multiarch', '')}"
    if (answer := code_cache.read(key)) is None:
        code_cache.write(key, answer := _ask_llvm())
    return answer


def _describe() -> tuple[str, str, str]:
    triple, host_name, host_features = _host().decode().split("\n")
    name = os.environ.get("NUMBA_CPU_NAME")
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name == "generic" else host_features)
    return triple, name or host_name, features


TRIPLE, CPU_NAME, FEATURES = _describe()
_ENABLED = {feature[1:] for feature in FEATURES.split(",") if feature.startswith("+")}
_ARM = TRIPLE.startswith(("aarch64", "arm64"))

VECTOR_BYTES = 64 if "avx512bw" in _ENABLED else 32 if "avx2" in _ENABLED else 16
HAS_MASKED_STORE = "avx512bw" in _ENABLED
HAS_FLOAT16 = _ARM or "f16c" in _ENABLED
HAS_PERMUTE = _ARM or "ssse3" in _ENABLED


def permute_shape(item_bytes: int) -> tuple[int, int]:
    """The widest run-time permute that moves items of this size: its bytes, and those of its unit."""
    if item_bytes % 4 == 0 and VECTOR_BYTES > 16:
        return VECTOR_BYTES, 4
    if VECTOR_BYTES == 64 and "avx512vbmi" in _ENABLED:
        return 64, 1
    return (64, 2) if VECTOR_BYTES == 64 and item_bytes % 2 == 0 else (16, 1)
