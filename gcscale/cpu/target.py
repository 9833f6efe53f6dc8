"""The processor that code is generated for. Numba's NUMBA_CPU_NAME and NUMBA_CPU_FEATURES apply."""

import os

import llvmlite.binding as llvm


def _describe() -> tuple[str, str, str]:
    try:
        host_features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        host_features = ""
    name = os.environ.get("NUMBA_CPU_NAME")
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name == "generic" else host_features)
    return llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features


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
