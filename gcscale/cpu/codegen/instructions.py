"""The few operations that name a processor's own instructions, because LLVM does not find them itself."""

import numpy as np
from numpy.typing import DTypeLike

from gcscale.cpu import target
from gcscale.cpu.codegen.values import Value, declared, llvm_type

# By the bytes of a window, of its unit, and of the vector that holds one or more windows.
_PERMUTES = {
    (16, 1, 16): "aarch64.neon.tbl1.v16i8" if target.IS_ARM else "x86.ssse3.pshuf.b.128",
    (16, 1, 32): "x86.avx2.pshuf.b",
    (16, 1, 64): "x86.avx512.pshuf.b.512",
    (32, 4, 32): "x86.avx2.permd",
    (64, 1, 64): "x86.avx512.permvar.qi.512",
    (64, 2, 64): "x86.avx512.permvar.hi.512",
    (64, 4, 64): "x86.avx512.permvar.si.512",
}
_PACKS = {"int16": "packssdw", "int8": "packsswb", "uint8": "packuswb"}
_TOWARDS_ZERO = 11
# AVX-512 narrows as quickly with one permute.
HAS_PACK = target.IS_X86 and target.VECTOR_BYTES <= 32


def permute(windows: Value, indices: Value, window_bytes: int) -> Value:
    """Each window shuffled by run-time indices. In a window of 16 bytes, an index from 128 up gives zero."""
    unit = indices.dtype.itemsize
    name = _PERMUTES[window_bytes, unit, indices.lanes * unit]
    raw = declared(windows.builder, f"llvm.{name}", windows.raw.type, [windows.raw, indices.raw])
    return Value(windows.builder, raw, windows.dtype)


def saturating_product(value: Value, power_of_two: float) -> Value:
    """A finite float stops at its type's limits. Inf and NaN stay as they are."""
    lanes = 64 // value.dtype.itemsize
    if target.VECTOR_BYTES == 64 and value.lanes <= lanes:
        # Rounding towards zero does it, and AVX-512 can ask for that in the instruction.
        whole = value.pick(min(lane, value.lanes - 1) for lane in range(lanes))
        arguments = [whole.raw, whole.like(power_of_two).raw, llvm_type(np.int32)(_TOWARDS_ZERO)]
        name = f"llvm.x86.avx512.mul.{'ps' if lanes == 16 else 'pd'}.512"
        product = Value(value.builder, declared(value.builder, name, whole.raw.type, arguments), value.dtype)
        return product.pick(range(value.lanes))
    # The term that is too small to count carries Inf and NaN.
    info = np.finfo(value.dtype.name)
    limit = float(info.max) / power_of_two
    return value.intrinsic("fmuladd", float(info.eps) / 16, value.clip(-limit, limit) * power_of_two)


def pack(one: Value, other: Value, dtype: DTypeLike) -> Value:
    """Two whole vectors of signed integers, saturated to half their width. They take turns by 16 bytes."""
    name = _PACKS[np.dtype(dtype).name]
    name = f"llvm.x86.avx2.{name}" if target.VECTOR_BYTES == 32 else f"llvm.x86.sse2.{name}.128"
    raw = declared(one.builder, name, llvm_type(dtype, 2 * one.lanes), [one.raw, other.raw])
    return Value(one.builder, raw, dtype)
