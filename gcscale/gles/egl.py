"""Headless EGL through ctypes: find displays, and make the ES contexts that moderngl cannot."""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_uint, c_void_p
from dataclasses import dataclass
from functools import cache
from glob import glob
from typing import Any

from gcscale.core.errors import BackendUnavailableError
from gcscale.gles import llvm_guard

INSTALL_HINT = (
    "install EGL and a driver (Debian and Ubuntu: apt install libegl1 libegl-mesa0 libgl1-mesa-dri; "
    "Fedora: dnf install mesa-libEGL mesa-dri-drivers), or install gcscale[cpu] and use backend='cpu'"
)

_NONE, _EXTENSIONS, _DRAW, _READ = 0x3038, 0x3055, 0x3059, 0x305A
_SURFACE_TYPE, _PBUFFER_BIT, _RENDERABLE_TYPE, _WIDTH, _HEIGHT = 0x3033, 0x1, 0x3040, 0x3057, 0x3056
_MAJOR, _MINOR, _PROFILE = 0x3098, 0x30FB, 0x30FD
_RESET_STRATEGY, _LOSE_CONTEXT_ON_RESET = 0x3138, 0x31BF
_PLATFORM_DEVICE, _PLATFORM_SURFACELESS, _PLATFORM_GBM, _PLATFORM_ANGLE = 0x313F, 0x31DD, 0x31D7, 0x3202
_ANGLE_VULKAN_ON_SWIFTSHADER = (0x3203, 0x3450, 0x3209, 0x3487)
CONTEXT_LOST = 0x300E


@dataclass(frozen=True)
class Api:
    enum: int
    renderable_bit: int
    attributes: tuple[int, ...]


ES_3_1 = Api(0x30A0, 0x40, (_MAJOR, 3, _MINOR, 1))
GL_4_3 = Api(0x30A2, 0x08, (_MAJOR, 4, _MINOR, 3, _PROFILE, 1))


@dataclass(frozen=True)
class Display:
    label: str
    handle: int


def _attributes(*values: int) -> Any:
    return (c_int * (len(values) + 1))(*values, _NONE)


def render_nodes() -> list[str]:
    """The files of the GPUs that have a DRM kernel driver."""
    return sorted(glob("/dev/dri/renderD*"))


@cache
def _open_gbm_device(node: str) -> int | None:
    """It stays open for the life of the process, as its display does."""
    try:
        create = ctypes.CFUNCTYPE(c_void_p, c_int)(("gbm_create_device", ctypes.CDLL("libgbm.so.1")))
        descriptor = os.open(node, os.O_RDWR)
    except OSError:
        return None
    device: int | None = create(descriptor)
    if not device:
        os.close(descriptor)
    return device


class EGL:
    """The EGL library named by GCSCALE_EGL_LIBRARY, or the system's."""

    def __init__(self) -> None:
        self.path = os.environ.get("GCSCALE_EGL_LIBRARY", "libEGL.so.1")
        try:
            library = ctypes.CDLL(self.path)
        except OSError as error:
            raise BackendUnavailableError(f"cannot load EGL ({error}); {INSTALL_HINT}") from None

        def bind(name: str, *types: Any) -> Callable[..., Any]:
            return ctypes.CFUNCTYPE(*types)((name, library))

        self._address = bind("eglGetProcAddress", c_void_p, c_char_p)
        self._query = bind("eglQueryString", c_char_p, c_void_p, c_int)
        self._default_display = bind("eglGetDisplay", c_void_p, c_void_p)
        self._initialize = bind("eglInitialize", c_uint, c_void_p, c_void_p, c_void_p)
        self._bind_api = bind("eglBindAPI", c_uint, c_uint)
        self._bound_api = bind("eglQueryAPI", c_uint)
        self._choose = bind("eglChooseConfig", c_uint, c_void_p, c_void_p, c_void_p, c_int, c_void_p)
        self._create = bind("eglCreateContext", *[c_void_p] * 5)
        self._current_display = bind("eglGetCurrentDisplay", c_void_p)
        self._current_surface = bind("eglGetCurrentSurface", c_void_p, c_int)
        self._create_pbuffer = bind("eglCreatePbufferSurface", *[c_void_p] * 4)
        self.destroy_surface = bind("eglDestroySurface", c_uint, c_void_p, c_void_p)
        self.error = bind("eglGetError", c_int)
        self.destroy_context = bind("eglDestroyContext", c_uint, c_void_p, c_void_p)
        self.make_current = bind("eglMakeCurrent", c_uint, *[c_void_p] * 4)
        self.current_context = ctypes.PYFUNCTYPE(c_void_p)(("eglGetCurrentContext", library))

    def address(self, name: str) -> int:
        """Of any EGL or GL function, or 0. Found does not mean supported."""
        if found := self._address(name.encode()):
            return int(found)
        # Before EGL 1.5 only extensions need be found that way. The others are symbols of a library.
        for path in (self.path, os.path.join(os.path.dirname(self.path), "libGLESv2.so.2")):
            with suppress(OSError, AttributeError):
                return int(ctypes.cast(ctypes.CDLL(path)[name], c_void_p).value or 0)
        return 0

    def current(self) -> tuple[Any, ...]:
        """The arguments of `make_current` that restore this thread's present context."""
        surfaces = self._current_surface(_DRAW), self._current_surface(_READ)
        return self._current_display(), *surfaces, self.current_context()

    def displays(self) -> list[Display]:
        """The devices that EGL lists, hardware first."""
        client = self._extensions_of(None)
        if b"EGL_ANGLE_platform_angle_device_type_swiftshader" in client:
            swiftshader = _attributes(*_ANGLE_VULKAN_ON_SWIFTSHADER)
            return [Display("swiftshader", self._platform_display(_PLATFORM_ANGLE, None, swiftshader))]
        if b"EGL_EXT_platform_device" not in client:
            return []
        found, handles, count = [], (c_void_p * 64)(), c_int()
        self._extension("eglQueryDevicesEXT", c_uint, c_int, c_void_p, c_void_p)(64, handles, byref(count))
        describe = self._extension("eglQueryDeviceStringEXT", c_char_p, c_void_p, c_int)
        for index, handle in enumerate(handles[: count.value]):
            software = b"EGL_MESA_device_software" in (describe(handle, _EXTENSIONS) or b"")
            label = f"{'software' if software else 'gpu'}:{index}"
            found.append(Display(label, self._platform_display(_PLATFORM_DEVICE, handle)))
        return sorted(found, key=lambda each: each.label.startswith("software"))

    def unlisted_displays(self) -> Iterator[Display]:
        """The other ways to a GPU, for stacks that list none, as boards' own drivers do."""
        client = self._extensions_of(None)
        if client & {b"EGL_KHR_platform_gbm", b"EGL_MESA_platform_gbm"}:
            for index, node in enumerate(render_nodes()):
                if device := _open_gbm_device(node):
                    yield Display(f"gbm:{index}", self._platform_display(_PLATFORM_GBM, device))
        if b"EGL_MESA_platform_surfaceless" in client:
            yield Display("surfaceless", self._platform_display(_PLATFORM_SURFACELESS, None))
        yield Display("default", self._default_display(None))

    def is_initialized(self, display: Display) -> bool:
        return self._query(display.handle, _EXTENSIONS) is not None

    def create_surface(self, display: Display, api: Api) -> int | None:
        """What a context is made current on: nothing, or one pixel where the driver insists."""
        if not self._needs_surface(display):
            return None
        size = _attributes(_WIDTH, 1, _HEIGHT, 1)
        surface = self._create_pbuffer(display.handle, self._configuration(display, api), size)
        return int(self._check(surface, "eglCreatePbufferSurface"))

    def create_context(self, display: Display, api: Api, share: int | None = None) -> int:
        # Never eglTerminate: the display is shared with the whole process.
        self._check(self._initialize(display.handle, None, None), "eglInitialize")
        llvm_guard.install_if_needed()
        config = self._configuration(display, api)
        # Without a reset strategy, a context that has been reset goes on returning garbage.
        offered = self._extensions_of(display.handle)
        reports_resets = api is ES_3_1 and b"EGL_EXT_create_context_robustness" in offered
        extras = [(_RESET_STRATEGY, _LOSE_CONTEXT_ON_RESET), ()] if reports_resets else [()]
        previous = self._bound_api()
        self._check(self._bind_api(api.enum), "eglBindAPI")
        try:
            attempts = (
                self._create(display.handle, config, share, _attributes(*api.attributes, *e)) for e in extras
            )
            return int(self._check(next(filter(None, attempts), 0), "eglCreateContext"))
        finally:
            self._bind_api(previous)

    def _extensions_of(self, display: int | None) -> set[bytes]:
        """Those of a display, or of the library itself."""
        return set((self._query(display, _EXTENSIONS) or b"").split())

    def _platform_display(self, platform: int, native: int | None, attributes: Any = None) -> int:
        get_display = self._extension("eglGetPlatformDisplayEXT", c_void_p, c_uint, c_void_p, c_void_p)
        return int(get_display(platform, native, attributes) or 0)

    def _needs_surface(self, display: Display) -> bool:
        return b"EGL_KHR_surfaceless_context" not in self._extensions_of(display.handle)

    def _configuration(self, display: Display, api: Api) -> c_void_p:
        config, count = c_void_p(), c_int()
        surfaces = _PBUFFER_BIT if self._needs_surface(display) else 0
        wanted = _attributes(_SURFACE_TYPE, surfaces, _RENDERABLE_TYPE, api.renderable_bit)
        self._check(self._choose(display.handle, wanted, byref(config), 1, byref(count)), "eglChooseConfig")
        self._check(count.value, "finding a configuration")
        return config

    def _extension(self, name: str, *types: Any) -> Callable[..., Any]:
        return ctypes.CFUNCTYPE(*types)(self._check(self.address(name), f"finding {name}"))

    def _check(self, result: int, what: str) -> int:
        if not result:
            raise BackendUnavailableError(f"{what} failed (EGL error {self.error():#x})")
        return result
