"""A user's own contexts, and a look at their state that shares no code with gcscale's."""

import ctypes
from contextlib import contextmanager
from types import SimpleNamespace

import moderngl

from gcscale.gles.device import get_device
from gcscale.gles.egl import EGL, ES_3_1

PLAIN_STATE = {
    "program": 0x8B8D, "active texture": 0x84E0, "array buffer": 0x8894, "uniform buffer": 0x8A28,
    "storage buffer": 0x90D3, "copy read": 0x8F36, "copy write": 0x8F37, "unpack buffer": 0x88EF,
    "unpack alignment": 0x0CF5, "pack alignment": 0x0D05, "unpack row length": 0x0CF2,
    "draw framebuffer": 0x8CA6, "read framebuffer": 0x8CAA, "blend source": 0x80C9, "vertex array": 0x85B5,
}  # fmt: skip
UNIT_STATE = {"texture": 0x8069, "buffer texture": 0x8C2C, "sampler": 0x8919}
INDEXED_STATE = (0x8A28, 0x8A29, 0x8A2A, 0x90D3, 0x90D4, 0x90D5)


@contextmanager
def opened(api):
    """A standalone context, "es" or "desktop", which is current inside the block."""
    egl, label = EGL(), get_device().info.label
    display, saved = next(each for each in egl.displays() if each.label == label), egl.current()
    default = moderngl._store.default_context
    if api == "es":
        handle = egl.create_context(display, ES_3_1)
        egl.make_current(display.handle, None, None, handle)
        loader = SimpleNamespace(load_opengl_function=egl.address, release=lambda: None)
        context = moderngl.create_context(310, standalone=True, context=loader)
    else:
        index = int(label.partition(":")[2])
        context = moderngl.create_context(
            430, True, backend="egl", device_index=index, libegl=egl.path, libgl="libGL.so.1"
        )
    try:
        yield context
    finally:
        egl.make_current(saved[0] or display.handle, *saved[1:])
        context.release()
        moderngl._store.default_context = default
        if api == "es":
            egl.destroy_context(display.handle, handle)


def call(context, name, *arguments):
    ctypes.CFUNCTYPE(None)(context.mglo._context.load_opengl_function(name))(*arguments)


def state(context):
    def get(function, *arguments):
        value = ctypes.c_int()
        call(context, function, *arguments, ctypes.byref(value))
        return value.value

    found = {name: get("glGetIntegerv", code) for name, code in PLAIN_STATE.items()}
    found |= {
        (code, index): get("glGetIntegeri_v", code, index) for code in INDEXED_STATE for index in range(6)
    }
    for unit in (0, 1, context.default_texture_unit):
        call(context, "glActiveTexture", 0x84C0 + unit)
        found |= {(name, unit): get("glGetIntegerv", code) for name, code in UNIT_STATE.items()}
    call(context, "glActiveTexture", found["active texture"])
    return found
