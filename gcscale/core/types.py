"""The enumerations and small values that describe a resize."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Size = tuple[int, int]  # height, width


class KeyEnum(Enum):
    """For members of cache keys. Enum's own hash is written in Python, and this one is not."""

    __hash__ = object.__hash__


class DataType(KeyEnum):
    U8 = "uint8"
    S8 = "int8"
    U16 = "uint16"
    S16 = "int16"
    U32 = "uint32"
    S32 = "int32"
    U64 = "uint64"
    S64 = "int64"
    BOOL = "bool"
    F16 = "float16"
    BF16 = "bfloat16"  # NumPy has no such type: arrays hold its bits as uint16
    F32 = "float32"
    F64 = "float64"
    QASYMM8 = "qasymm8"
    QASYMM8_SIGNED = "qasymm8_signed"
    QSYMM16 = "qsymm16"

    @cached_property
    def plain(self) -> "DataType":
        """The type of the stored codes: itself unless quantised."""
        codes = {"qasymm8": "uint8", "qasymm8_signed": "int8", "qsymm16": "int16"}
        return DataType(codes.get(self.value, self.value))

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of arrays that hold this type."""
        return np.dtype("uint16" if self is DataType.BF16 else self.plain.value)

    @cached_property
    def size_bytes(self) -> int:
        return self.dtype.itemsize

    @cached_property
    def is_float(self) -> bool:
        return "float" in self.value

    @cached_property
    def is_quantized(self) -> bool:
        return self.plain is not self

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The least and greatest value."""
        if self.is_float:
            return -np.inf, np.inf
        if self is DataType.BOOL:
            return 0, 1
        return np.iinfo(self.dtype).min, np.iinfo(self.dtype).max


class DataLayout(KeyEnum):
    NCHW = "NCHW"
    NHWC = "NHWC"


class InterpolationPolicy(KeyEnum):
    NEAREST_NEIGHBOR = "nearest"
    BILINEAR = "bilinear"
    AREA = "area"
    BICUBIC = "bicubic"
    LANCZOS = "lanczos"
    BOX = "box"
    HAMMING = "hamming"


class BorderMode(KeyEnum):
    UNDEFINED = "undefined"
    CONSTANT = "constant"
    REPLICATE = "replicate"
    EXCLUDE = "exclude"


class SamplingPolicy(KeyEnum):
    CENTER = "center"
    TOP_LEFT = "top_left"


@dataclass(frozen=True)
class QuantizationInfo:
    """A code q stands for (q - offset) * scale."""

    scale: float
    offset: int = 0
