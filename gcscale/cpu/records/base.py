"""Records and arrays in raw memory.

To compiled code, a record or an array is its address: an integer through which fields or elements are
read and written. An address of 0 means "none". Python makes a record as a ctypes structure, with
`Kind.struct(field=...)`. Fields are 64 bits wide and start as zero. Strides are in bytes.
"""

import ctypes
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from gcscale.core.types import Array

CACHE_LINE = 64
HEADER_BYTES = object.__basicsize__  # in NumPy's C interface, the address of an array's data comes next
_read_address = ctypes.c_int64.from_address
_Element = TypeVar("_Element")


def address(values: Array) -> int:
    """`values.ctypes.data`, five times quicker."""
    return _read_address(id(values) + HEADER_BYTES).value


class Pointer(int, Generic[_Element]):
    element: ClassVar[Any]  # a ctypes type, or a kind of record whose addresses are the elements

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> _Element: ...
        def __setitem__(self, index: int, value: _Element) -> None: ...


class Int16s(Pointer[int]):
    element = ctypes.c_int16


class Int32s(Pointer[int]):
    element = ctypes.c_int32


class Int64s(Pointer[int]):
    element = ctypes.c_int64


class Float32s(Pointer[float]):
    element = ctypes.c_float


class Float64s(Pointer[float]):
    element = ctypes.c_double


class ArrayData(int):
    """An argument that Python gives as a NumPy array, and that arrives as the address of its data."""


class Struct(ctypes.Structure):
    """A record that Python made. It keeps alive its `owners`: whatever its fields point to."""

    owners: object

    @property
    def address(self) -> int:
        return ctypes.addressof(self)


class Record(int):
    """A subclass's annotations are its fields. Indexing reaches the records that follow one in memory."""

    kinds: ClassVar[dict[str, Any]]
    struct: ClassVar[Any]
    size_bytes: ClassVar[int]

    def __init_subclass__(cls, fields_of: type | None = None, integer: Any = ctypes.c_int64) -> None:
        annotations = (fields_of or cls).__annotations__
        cls.kinds = {name: cls if kind is Self else kind for name, kind in annotations.items()}
        fields = [(name, ctypes.c_double if kind is float else integer) for name, kind in cls.kinds.items()]
        cls.struct = type(cls.__name__, (Struct,), {"_fields_": fields})
        cls.size_bytes = ctypes.sizeof(cls.struct)

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Self: ...


class ArrayRecord(Record):
    """What follows the header of an array object, in NumPy's C interface."""

    data: int
    rank: int  # in the low 32 bits
    shape: Int64s
    strides: Int64s
