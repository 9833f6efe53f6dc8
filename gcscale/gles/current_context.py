"""Making gcscale's context current on the calling thread, and giving the thread's own context back."""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_int, c_void_p
from functools import partial
from threading import get_ident, main_thread
from types import SimpleNamespace
from typing import Any, Protocol

import moderngl

from gcscale.core.errors import BackendUnavailableError, DeviceError
from gcscale.gles.egl import CONTEXT_LOST, EGL, ES_3_1, GL_4_3, Display
from gcscale.gles.functions import Functions


class ContextLostError(DeviceError):
    """The driver has reset the device. The next call opens it anew."""

    def __str__(self) -> str:
        return "the GL context was lost"


class Binding(Protocol):
    """How a device's context becomes current, under the device's lock.

    `leave` also follows an `enter` that raised, and comes again if it was interrupted itself.
    """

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
            api, self._roaming = GL_4_3, egl.create_context(display, GL_4_3)
        self._home: int | None = None
        # GLX cannot bind a context over one of EGL's, so where X is in use nothing stays current.
        if not os.environ.get("DISPLAY"):
            with suppress(BackendUnavailableError):
                self._home = egl.create_context(display, api, self._roaming)
        # A surface too is current on one thread at a time, so each context has its own.
        self._surfaces = {
            each: egl.create_surface(display, api) for each in (self._roaming, self._home) if each
        }
        self._current_context = egl.current_context
        self._last_used: int | None = None
        self._undo: list[Callable[[], Any]] = []
        try:
            self._bind(self._roaming)
            self.gl = Functions(egl.address)
        finally:
            self.leave()

    def enter(self) -> bool:
        current, wanted = self._current_context(), self._home
        if current != wanted or wanted is None:
            # The first entry only opens the device, which may not be the one that gets used.
            may_stay = current is None and self._last_used and get_ident() == main_thread().ident
            wanted = wanted if wanted and may_stay else self._roaming
            self._bind(wanted)
            if wanted == self._home and len(self._undo) == 1:  # no GLX context to give back
                self._undo.clear()
        switched, self._last_used = wanted != self._last_used, wanted
        return switched

    def leave(self) -> None:
        while self._undo:
            self._undo[0]()
            del self._undo[0]

    def close(self) -> None:
        if self._home is not None and self._current_context() == self._home:
            self._egl.make_current(self._display, None, None, None)
        for context, surface in self._surfaces.items():
            self._egl.destroy_context(self._display, context)
            if surface:
                self._egl.destroy_surface(self._display, surface)

    def _bind(self, context: int) -> None:
        """Make `context` current. Each step's undoing is noted before the step is taken."""
        egl, surface = self._egl, self._surfaces[context]
        saved = egl.current() if self._current_context() else (self._display, None, None, None)
        self._undo.append(partial(self._restore, saved))
        if egl.make_current(self._display, surface, surface, context):
            return
        error = egl.error()
        if self._unbind_glx() and egl.make_current(self._display, surface, surface, context):
            return
        if error == CONTEXT_LOST:
            raise ContextLostError
        raise DeviceError(f"eglMakeCurrent failed (EGL error {error:#x})")

    def _restore(self, saved: tuple[Any, ...]) -> None:
        # A context that was destroyed while current, such as a lost one's, is gone once displaced.
        if not self._egl.make_current(*saved):
            self._egl.make_current(self._display, None, None, None)

    def _unbind_glx(self) -> bool:
        """Whether the thread had a GLX context, which EGL will not displace by itself."""
        try:
            glx = ctypes.CDLL("libGL.so.1", mode=os.RTLD_NOLOAD)
        except OSError:
            return False
        display, draw, read, context = (
            ctypes.CFUNCTYPE(c_void_p)((f"glXGetCurrent{name}", glx))()
            for name in ("Display", "Drawable", "ReadDrawable", "Context")
        )
        if not context:
            return False
        bind = ctypes.CFUNCTYPE(c_int, *[c_void_p] * 4)(("glXMakeContextCurrent", glx))
        self._undo.append(partial(bind, display, draw, read, context))
        bind(display, None, None, None)
        return True


def wrap_in_moderngl(gl: Functions) -> moderngl.Context:
    """moderngl's object for the context that is current."""
    loader = SimpleNamespace(load=gl.address, load_opengl_function=gl.address, release=lambda: None)
    store = moderngl._store  # type: ignore[attr-defined]
    theirs = store.default_context  # create_context overwrites what the user's get_context returns
    try:
        return moderngl.create_context(310, standalone=True, context=loader)  # type: ignore[arg-type]
    finally:
        store.default_context = theirs
