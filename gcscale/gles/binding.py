"""Making gcscale's context current on the calling thread, and giving the thread's own context back."""

import ctypes
import os
import threading
from collections.abc import Callable
from ctypes import c_int, c_ulong, c_void_p
from functools import partial
from typing import Any, Protocol

from gcscale.core.errors import BackendUnavailableError, DeviceError
from gcscale.gles.egl import EGL, ES_3_1, GL_4_3, Display
from gcscale.gles.functions import Functions


class Binding(Protocol):
    """How a device's context becomes current. Calls come in pairs, under the device's lock."""

    gl: Functions

    def enter(self) -> bool:
        """Whether the commands so far were given to another context."""

    def leave(self) -> None: ...

    def close(self) -> None: ...


class OwnContext:
    """Two contexts that share their objects.

    Binding and unbinding costs more than a small resize, so the main thread keeps the `home` context
    current between calls when that displaces nothing. A context that is current cannot be taken by
    another thread, so the others bind the `roaming` one for each call.
    """

    def __init__(self, egl: EGL, display: Display) -> None:
        self._egl, self._display = egl, display.handle
        try:
            api, self._roaming = ES_3_1, egl.create_context(display, ES_3_1)
        except BackendUnavailableError:
            api, self._roaming = GL_4_3, egl.create_desktop_context(display)
        # GLX cannot bind a context over one of EGL's, so where X is in use nothing stays current.
        self._home = None if os.environ.get("DISPLAY") else egl.create_context(display, api, self._roaming)
        self._main_thread = threading.main_thread().ident
        self._current_context = egl.current_context
        self._last_used = self._roaming
        self._restore: Callable[[], Any] | None = None
        restore = self._bind(self._roaming)
        self.gl = Functions(egl.address)
        restore()

    def enter(self) -> bool:
        current, wanted = self._current_context(), self._home
        if current != wanted or wanted is None:
            stays = wanted is not None and current is None and threading.get_ident() == self._main_thread
            wanted = wanted if wanted and stays else self._roaming
            restore = self._bind(wanted)
            self._restore = None if stays and not isinstance(restore, _GlxRestorer) else restore
        switched, self._last_used = wanted != self._last_used, wanted
        return switched

    def leave(self) -> None:
        if self._restore is not None:
            restore, self._restore = self._restore, None
            restore()

    def close(self) -> None:
        if self._home is not None:
            if self._current_context() == self._home:
                self._egl.make_current(self._display, None, None, None)
            self._egl.destroy_context(self._display, self._home)
        self._egl.destroy_context(self._display, self._roaming)

    def _bind(self, context: int) -> Callable[[], Any]:
        """Make `context` current, and return what undoes that."""
        egl = self._egl
        saved = egl.current() if self._current_context() else (self._display, None, None, None)
        restore = partial(egl.make_current, *saved)
        if egl.make_current(self._display, None, None, context):
            return restore
        error = egl.error()
        glx = _GlxRestorer.displace(restore)
        if glx is not None:
            if egl.make_current(self._display, None, None, context):
                return glx
            glx()
        raise DeviceError(f"eglMakeCurrent failed (EGL error {error:#x})")


class _GlxRestorer:
    """Gives back a GLX context, which EGL will not displace by itself."""

    def __init__(self, release_ours: Callable[[], Any], rebind: Callable[[], Any]) -> None:
        self._steps = release_ours, rebind

    def __call__(self) -> None:
        for step in self._steps:
            step()

    @classmethod
    def displace(cls, release_ours: Callable[[], Any]) -> "_GlxRestorer | None":
        """Unbind the thread's GLX context, if it has one."""
        try:
            glx = ctypes.CDLL("libGL.so.1", mode=os.RTLD_NOLOAD)
        except OSError:
            return None
        names = ("Display", "Drawable", "ReadDrawable", "Context")
        saved = [ctypes.CFUNCTYPE(c_void_p)((f"glXGetCurrent{name}", glx))() for name in names]
        if not saved[-1]:
            return None
        bind = ctypes.CFUNCTYPE(c_int, c_void_p, c_ulong, c_ulong, c_void_p)(("glXMakeContextCurrent", glx))
        bind(saved[0], 0, 0, None)
        return cls(release_ours, partial(bind, saved[0], saved[1] or 0, saved[2] or 0, saved[3]))
