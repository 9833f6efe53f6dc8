"""Object code into memory without LLVM, which takes longer to load than all the rest of gcscale.

This knows just what LLVM writes for x86-64 ELF in its large code model: sections of code and of
constants, which refer to each other and to the C library by 64-bit addresses.
"""

import ctypes
import mmap
import struct

_HEADER = struct.Struct("<6s12xH20xQ12xH2x")  # signature, machine, where the sections are listed, how many
_SECTION = struct.Struct("<4xIQ8xQQIIQ8x")  # type, flags, offset, size, link, info, alignment
_SYMBOL = struct.Struct("<IBxHQ8x")  # name, binding, section, value
_RELOCATION = struct.Struct("<QIIq")  # offset, type, symbol, addend
_SIGNATURE, _X86_64 = b"\x7fELF\x02\x01", 62
_CONTENT, _SYMBOLS, _RELOCATIONS, _UNWINDING = 1, 2, 4, 0x70000001
_WRITTEN, _LOADED, _GLOBAL, _ABSOLUTE = 1, 2, 1, 1
_process = ctypes.PyDLL(None)


def address_of(function: object) -> int:
    """Of a ctypes function, or 0 for None."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def load(code: bytes) -> tuple[dict[str, int], object] | None:
    """The addresses of what `code` exports, and their memory; None if it takes a real linker."""
    signature, machine, listed_at, count = _HEADER.unpack_from(code)
    if (signature, machine) != (_SIGNATURE, _X86_64):
        return None
    sections = list(_SECTION.iter_unpack(code[listed_at : listed_at + count * _SECTION.size]))
    # Sections are aligned within the file, so they can stay where they are.
    memory = mmap.mmap(-1, len(code), mmap.MAP_PRIVATE)
    memory.write(code)
    base, places = ctypes.addressof(ctypes.c_char.from_buffer(memory)), {}
    for index, (kind, flags, offset, _, _, _, alignment) in enumerate(sections):
        if flags & _LOADED and kind != _UNWINDING:  # nothing here throws
            if kind != _CONTENT or flags & _WRITTEN or (base + offset) % max(alignment, 1):
                return None
            places[index] = offset

    _, _, offset, size, link, _, _ = next(section for section in sections if section[0] == _SYMBOLS)
    names, addresses, exported = sections[link][2], [], {}
    for start, binding, section, value in _SYMBOL.iter_unpack(code[offset : offset + size]):
        address = base + places[section] + value if section in places else 0
        if binding >> 4 == _GLOBAL:
            name = code[names + start : code.index(0, names + start)].decode()
            address = exported[name] = address if section else address_of(getattr(_process, name, None))
        addresses.append(address)

    for kind, _, offset, size, _, patched, _ in sections:
        if kind == _RELOCATIONS and patched in places:
            for at, how, symbol, addend in _RELOCATION.iter_unpack(code[offset : offset + size]):
                if how != _ABSOLUTE or not addresses[symbol]:
                    return None
                struct.pack_into("<q", memory, places[patched] + at, addresses[symbol] + addend)
    if _process.mprotect(ctypes.c_void_p(base), ctypes.c_size_t(len(code)), mmap.PROT_READ | mmap.PROT_EXEC):
        return None
    return exported, memory
