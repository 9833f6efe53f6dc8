"""The GL calls that moderngl lacks, or makes while holding the GIL."""

import ctypes
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_ssize_t, c_uint, c_uint64, c_void_p
from typing import Any

from gcscale.core.errors import BackendUnavailableError

VENDOR, RENDERER, VERSION, TEXTURE0, CURRENT_PROGRAM = 0x1F00, 0x1F01, 0x1F02, 0x84C0, 0x8B8D
OUT_OF_MEMORY, CONTEXT_LOST, STREAM_READ, STATIC_DRAW = 0x0505, 0x0507, 0x88E1, 0x88E4
COPY_READ_BUFFER, COPY_WRITE_BUFFER, TEXTURE_BUFFER = 0x8F36, 0x8F37, 0x8C2A
MAP_READ, MAP_WRITE, MAP_PERSISTENT, MAP_COHERENT, CLIENT_STORAGE = 0x1, 0x2, 0x40, 0x80, 0x200
TEXTURE_FETCH_BARRIER, BUFFER_UPDATE_BARRIER = 0x8, 0x200
SHADER_STORAGE_BARRIER, CLIENT_MAPPED_BARRIER = 0x2000, 0x4000
COMMANDS_COMPLETE, TIMEOUT_EXPIRED, TIMEOUT_IGNORED = 0x9117, 0x911B, 2**64 - 1
UNSIGNED_FORMATS = {4: 0x8236, 8: 0x823C, 16: 0x8D70}  # R32UI, RG32UI, RGBA32UI by size in bytes
_EXTENSIONS, _EXTENSION_COUNT = 0x1F03, 0x821D


def require(address: Callable[[str], int], name: str) -> int:
    """A function's address. Calling a null one would crash the process."""
    if found := address(name):
        return found
    raise BackendUnavailableError(f"the driver has no {name}, so it does not offer OpenGL ES 3.1")


class Functions:
    """Calls made with `slow` release the GIL; the others return at once and keep it, which is cheaper."""

    def __init__(self, address: Callable[[str], int]) -> None:
        def quick(name: str, *types: Any) -> Callable[..., Any]:
            return ctypes.PYFUNCTYPE(*types)(require(address, name))

        def slow(name: str, *types: Any) -> Callable[..., Any]:
            return ctypes.CFUNCTYPE(*types)(require(address, name))

        self.address = address
        self.get_error = quick("glGetError", c_uint)
        self.get_string = quick("glGetString", c_char_p, c_uint)
        self.get_indexed_string = quick("glGetStringi", c_char_p, c_uint, c_uint)
        self.get_integer = quick("glGetInteger64v", None, c_uint, c_void_p)
        self.get_indexed_integer = quick("glGetIntegeri_v", None, c_uint, c_uint, c_void_p)
        self.use_program = quick("glUseProgram", None, c_uint)
        self.dispatch = slow("glDispatchCompute", None, c_uint, c_uint, c_uint)
        self.flush = quick("glFlush", None)
        self.finish = slow("glFinish", None)
        self.fence = quick("glFenceSync", c_void_p, c_uint, c_uint)
        self.delete_fence = quick("glDeleteSync", None, c_void_p)
        self.wait_on_device = quick("glWaitSync", None, c_void_p, c_uint, c_uint64)
        self.wait_on_host = slow("glClientWaitSync", c_uint, c_void_p, c_uint, c_uint64)
        self.gen_buffers = quick("glGenBuffers", None, c_int, c_void_p)
        self._delete_buffers = slow("glDeleteBuffers", None, c_int, c_void_p)
        self.bind_buffer = quick("glBindBuffer", None, c_uint, c_uint)
        self.buffer_data = slow("glBufferData", None, c_uint, c_ssize_t, c_void_p, c_uint)
        self.map_range = slow("glMapBufferRange", c_void_p, c_uint, c_ssize_t, c_ssize_t, c_uint)
        self.unmap = slow("glUnmapBuffer", ctypes.c_ubyte, c_uint)
        self.gen_textures = quick("glGenTextures", None, c_int, c_void_p)
        self.active_texture = quick("glActiveTexture", None, c_uint)
        self.bind_texture = quick("glBindTexture", None, c_uint, c_uint)
        self.is_es = self.string(VERSION).startswith("OpenGL ES")
        count = self.integer(_EXTENSION_COUNT)
        self.extensions = {self.get_indexed_string(_EXTENSIONS, index).decode() for index in range(count)}
        # The rest belong to extensions. Call the first two only where `Limits` says that they exist.
        suffix = "EXT" if self.is_es else ""
        if self.extensions & {"GL_EXT_buffer_storage", "GL_ARB_buffer_storage"}:
            self.buffer_storage = slow("glBufferStorage" + suffix, None, c_uint, c_ssize_t, c_void_p, c_uint)
        if "GL_EXT_texture_buffer" in self.extensions:
            self.texture_range = quick(
                "glTexBufferRange" + suffix, None, c_uint, c_uint, c_uint, c_ssize_t, c_ssize_t
            )
        self.reset_status: Callable[[], int] = lambda: 0
        for vendor in ("KHR", "EXT"):
            if self.is_es and f"GL_{vendor}_robustness" in self.extensions:
                self.reset_status = quick(f"glGetGraphicsResetStatus{vendor}", c_uint)

    def string(self, name: int) -> str:
        return str((self.get_string(name) or b"").decode())

    def integer(self, name: int) -> int:
        value = ctypes.c_int64()
        self.get_integer(name, ctypes.byref(value))
        return value.value

    def indexed_integer(self, name: int, index: int) -> int:
        value = c_int()
        self.get_indexed_integer(name, index, ctypes.byref(value))
        return value.value

    def delete_buffer(self, name: int) -> None:
        """For a buffer that moderngl only wraps, and would not delete."""
        self._delete_buffers(1, ctypes.byref(c_uint(name)))

    def generate(self, generator: Callable[..., Any]) -> int:
        """One new object name from a glGen* function."""
        name = c_uint()
        generator(1, ctypes.byref(name))
        return name.value
