"""Working inside a user's moderngl context, and leaving its state as it was."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_ssize_t, c_ubyte, c_uint, c_void_p
from functools import partial
from typing import Any

import moderngl

from gcscale.core.errors import ArgumentError, ArgumentTypeError, BackendUnavailableError, DeviceError
from gcscale.gles import functions
from gcscale.gles.device import GLDevice, _registry
from gcscale.gles.egl import EGL
from gcscale.gles.functions import Functions

_NOT_CURRENT = "the moderngl context is not current on this thread; make it current, as with `with context:`"
_CURRENT_PROGRAM, _ACTIVE_TEXTURE, _TEXTURE_BINDING_BUFFER = 0x8B8D, 0x84E0, 0x8C2C
_MAJOR_VERSION, _MINOR_VERSION = 0x821B, 0x821C
_ARRAY_BUFFER, _UNIFORM_BUFFER, _STORAGE_BUFFER = 0x8892, 0x8A11, 0x90D2
_BINDING_OF = {
    _ARRAY_BUFFER: 0x8894,
    _UNIFORM_BUFFER: 0x8A28,
    _STORAGE_BUFFER: 0x90D3,
    functions.COPY_READ_BUFFER: functions.COPY_READ_BUFFER,
    functions.COPY_WRITE_BUFFER: functions.COPY_WRITE_BUFFER,
}
_INDEXED = ((_UNIFORM_BUFFER, 0), *((_STORAGE_BUFFER, index) for index in range(4)))
# moderngl sets blending, primitive restart and more whenever it wraps a context. Its wrapper for our
# commands gets these calls as ones that do nothing.
_MUTED = ("glBlendFunc", "glEnable", "glPrimitiveRestartIndex", "glBindFramebuffer")
_nothing = ctypes.CFUNCTYPE(None)(lambda: None)


class UserContext:
    """A Binding that never changes which context is current: as for moderngl's own calls, it must be."""

    def __init__(self, context: moderngl.Context) -> None:
        self._context = weakref.ref(context)
        loader = context.mglo._context
        self._current, self._handle = _identify(loader)
        self._load = getattr(loader, "load_opengl_function", None) or loader.load
        self.gl = gl = Functions(self._address)
        version = gl.integer(_MAJOR_VERSION), gl.integer(_MINOR_VERSION)
        if version < ((3, 1) if gl.is_es else (4, 3)):
            raise BackendUnavailableError(
                f"the context is {gl.get_string(functions.VERSION).decode()}; create it with require=430, "
                "or as OpenGL ES 3.1"
            )
        self._has_buffer_textures = not gl.is_es or "GL_EXT_texture_buffer" in gl.extensions
        self._is_program = self.function("glIsProgram", c_uint, result=c_ubyte)
        self._get_indexed = self.function("glGetInteger64i_v", c_uint, c_uint, c_void_p)
        self._bind_base = self.function("glBindBufferBase", c_uint, c_uint, c_uint)
        self._bind_range = self.function("glBindBufferRange", c_uint, c_uint, c_uint, c_ssize_t, c_ssize_t)
        self._undo: list[Callable[[], Any]] = []

    def function(self, name: str, *types: Any, result: Any = None) -> Callable[..., Any]:
        return ctypes.PYFUNCTYPE(result, *types)(self._load(name))

    def enter(self) -> bool:
        context, gl, undo = self._context(), self.gl, self._undo
        if context is None or is_released(context):
            raise DeviceError("the moderngl context has been released, and its tensors with it")
        if self._current() != self._handle:
            raise ArgumentError(_NOT_CURRENT)
        for _ in range(8):  # the user's own errors would pass for ours
            if not gl.get_error():
                break
        undo.append(partial(self._use_program, gl.integer(_CURRENT_PROGRAM)))
        undo.append(partial(gl.active_texture, gl.integer(_ACTIVE_TEXTURE)))
        for unit in (1, 0) if self._has_buffer_textures else ():
            gl.active_texture(functions.TEXTURE0 + unit)
            undo.append(
                partial(gl.bind_texture, functions.TEXTURE_BUFFER, gl.integer(_TEXTURE_BINDING_BUFFER))
            )
            undo.append(partial(gl.active_texture, functions.TEXTURE0 + unit))
        # Binding to an index also sets the plain binding, so those are restored after these.
        undo += [partial(gl.bind_buffer, target, gl.integer(name)) for target, name in _BINDING_OF.items()]
        undo += [self._indexed_restorer(*each) for each in _INDEXED]
        return True

    def leave(self) -> None:
        while self._undo:
            self._undo[-1]()
            del self._undo[-1]

    def close(self) -> None:
        pass

    def _address(self, name: str) -> int:
        return int(ctypes.cast(_nothing, c_void_p).value if name in _MUTED else self._load(name) or 0)  # type: ignore[arg-type]

    def _use_program(self, program: int) -> None:
        """A program that was released while in use went when we replaced it."""
        self.gl.use_program(program if self._is_program(program) else 0)

    def _indexed_restorer(self, target: int, index: int) -> Callable[[], Any]:
        def get(name: int) -> int:
            value = ctypes.c_int64()
            self._get_indexed(name, index, ctypes.byref(value))
            return value.value

        name = _BINDING_OF[target]  # the names of the start and of the size follow it
        buffer = get(name)
        if buffer and (size := get(name + 2)):
            return partial(self._bind_range, target, index, buffer, get(name + 1), size)
        return partial(self._bind_base, target, index, buffer)


class UserDevice(GLDevice):
    def __init__(self, context: moderngl.Context) -> None:
        self.binding = UserContext(context)
        super().__init__(self.binding, "moderngl")
        self.texture_readers: dict[tuple[str, ...], moderngl.ComputeShader] = {}
        self.nearest_sampler = 0


_lock = threading.Lock()


def device_of(context: Any) -> UserDevice:
    """It is kept on the context, and goes with it."""
    if not isinstance(context, moderngl.Context):
        raise ArgumentTypeError(f"context is a {type(context).__name__}; pass a moderngl.Context")
    if is_released(context):
        raise ArgumentError("the moderngl context has been released; pass a live one")
    known = vars(context)
    if "_gcscale_device" not in known:
        with _lock:
            known["_gcscale_device"] = known.get("_gcscale_device") or UserDevice(context)
    device: UserDevice = known["_gcscale_device"]
    return device


def is_released(value: Any) -> bool:
    return type(value.mglo).__name__ == "InvalidObject"


def _identify(loader: Any) -> tuple[Callable[[], Any], int]:
    """How to ask which context is current, and the answer that means the user's."""
    egl_path = os.environ.get("GCSCALE_EGL_LIBRARY", "libEGL.so.1")
    for path, name in (
        (egl_path, "egl"),
        ("libEGL.so.1", "egl"),
        ("libGL.so.1", "glX"),
        ("libGLX.so.0", "glX"),
    ):
        with suppress(OSError):
            library = ctypes.CDLL(path, mode=os.RTLD_NOLOAD)
            current = ctypes.PYFUNCTYPE(c_void_p)((name + "GetCurrentContext", library))
            if handle := current():
                break
    else:
        raise ArgumentError(_NOT_CURRENT)
    if any(handle == getattr(device._binding, "_home", None) for device in _registry.opened.values()):
        raise ArgumentError(_NOT_CURRENT)
    if name == "egl" == type(loader).__module__:  # glcontext can show which of several is this one
        egl = EGL()
        saved = egl.current()
        loader.__enter__()
        if current() != handle:
            egl.make_current(*saved)
            raise ArgumentError(_NOT_CURRENT)
    return current, handle
