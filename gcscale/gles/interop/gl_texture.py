"""A user's moderngl texture as a container: (height, width, components), or (height, width) with one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_int, c_uint, c_void_p
from typing import Any, NamedTuple

import moderngl

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.types import DataLayout, DataType
from gcscale.gles.functions import SHADER_STORAGE_BARRIER, TEXTURE0, TEXTURE_FETCH_BARRIER
from gcscale.gles.interop.gl_buffer import GLContainer
from gcscale.gles.interop.user_context import is_released
from gcscale.gpu.assembler import assemble
from gcscale.gpu.tensor import GCTensor

_TEXTURE_2D, _TEXTURE_BINDING_2D, _SAMPLER_BINDING = 0x0DE1, 0x8069, 0x8919
_UNPACK_BUFFER, _UNPACK_BUFFER_BINDING = 0x88EC, 0x88EF
_MAG_FILTER, _MIN_FILTER, _NEAREST, _INTERNAL_FORMAT = 0x2800, 0x2801, 0x2600, 0x1003
_MAX_TEXTURE_SIZE, _SRGB_FORMATS = 0x0D33, range(0x8C40, 0x8C44)
_FORMATS, _INTEGER_FORMATS = (0x1903, 0x8227, 0x1907, 0x1908), (0x8D94, 0x8228, 0x8D98, 0x8D99)
# No swizzle, and base level 0: the texels as `Texture.read` gives them.
_PLAIN_SAMPLING = {0x8E42: 0x1903, 0x8E43: 0x1904, 0x8E44: 0x1905, 0x8E45: 0x1906, 0x813C: 0}
# The unpack row length, skipped rows, skipped pixels and alignment, and the pack alignment.
_PACKED_ROWS, _SWAP_BYTES = {0x0CF2: 0, 0x0CF3: 0, 0x0CF4: 0, 0x0CF5: 1, 0x0D05: 1}, 0x0CF0
_GROUP_WORDS = 128


class _Texel(NamedTuple):
    data_type: DataType
    gl_type: int
    sampler: str = "sampler2D"


_TEXELS = {
    "f1": _Texel(DataType.U8, 0x1401),
    "nu1": _Texel(DataType.U8, 0x1401),
    "nu2": _Texel(DataType.U16, 0x1403),
    "f2": _Texel(DataType.F16, 0x140B),
    "f4": _Texel(DataType.F32, 0x1406),
    "u1": _Texel(DataType.U8, 0x1401, "usampler2D"),
    "u2": _Texel(DataType.U16, 0x1403, "usampler2D"),
    "i1": _Texel(DataType.S8, 0x1400, "isampler2D"),
    "i2": _Texel(DataType.S16, 0x1402, "isampler2D"),
    "i4": _Texel(DataType.S32, 0x1404, "isampler2D"),
}


class GLTexture(GLContainer):
    def __init__(self, texture: moderngl.Texture) -> None:
        if is_released(texture):
            raise ArgumentError("the moderngl texture has been released; pass a live one")
        if texture.samples:
            raise ArgumentError("the texture is multisampled; resolve it first with copy_framebuffer")
        if texture.dtype not in _TEXELS:
            raise ArgumentTypeError(
                f"the texture has dtype {texture.dtype!r}; use one of {', '.join(_TEXELS)}"
            )
        super().__init__(texture.ctx)
        self._texture, self._texel = texture, _TEXELS[texture.dtype]
        self._is_integer = self._texel.sampler != "sampler2D"
        self.data_type, components = self._texel.data_type, texture.components
        self.shape = (texture.height, texture.width, components)[: 2 + (components > 1)]

    def keep(self, layout: DataLayout) -> GCTensor:
        tensor, device = self._new_tensor(self.shape, layout), self.device
        words = -(-tensor.info.total_size_bytes // 4)
        groups = min(device.limits.groups, device.limits.storage_block_bytes // (4 * _GROUP_WORDS))
        step = groups * _GROUP_WORDS  # the most that one dispatch can write
        with self._bound(self._texture.glo) as undo:
            self._sample_plainly(undo)
            program: Any = self._reader()
            device.context.memory_barrier(TEXTURE_FETCH_BARRIER | SHADER_STORAGE_BARRIER)
            for first in range(0, words, step):
                count = min(step, words - first)
                program["first_word"], program["words"] = first, count
                tensor.buffer.handle.bind_to_storage_buffer(
                    2, offset=tensor.buffer.origin + 4 * first, size=4 * count
                )
                program.run(-(-count // _GROUP_WORDS))
            device.context.memory_barrier()
        return tensor

    def wrap(self, result: GCTensor) -> Any:
        if result.ndim != len(self.shape) or result.shape[2:] != self.shape[2:]:
            return super().wrap(result)
        size, texture = result.shape[1::-1], self._texture
        with self._bound(texture.glo):
            internal_format, most = self._internal_format(), self.device.gl.integer(_MAX_TEXTURE_SIZE)
        if max(size) > most:
            raise ArgumentError(
                f"a texture's sides are at most {most}, not {max(size)}; pass a BufferView as out"
            )
        # moderngl makes a texture on a unit of its own, and sets how rows are packed.
        with self._bound(0, self._context.default_texture_unit) as undo:
            self._unpack_from(0, undo)
            made = self._context.texture(
                size,  # type: ignore[arg-type]
                texture.components,
                dtype=texture.dtype,
                internal_format=internal_format if internal_format in _SRGB_FORMATS else None,
            )
        GLTexture(made).commit(result)
        return made

    def _shape_as_result(self, layout: DataLayout, rank: int) -> tuple[int, ...]:
        if self._texture.depth:
            raise ArgumentError("out is a depth texture; pass a colour texture")
        sides, components = self.shape[:2], self._texture.components
        if layout is DataLayout.NHWC:
            return *(1,) * (rank - 3), *sides, components
        if components > 1:
            raise ArgumentError(
                f"out is a texture of {components} components; the result must be channels-last"
            )
        return *(1,) * (rank - 2), *sides

    def commit(self, result: GCTensor) -> None:
        texture, buffer = self._texture, result.buffer
        upload = self.device.binding.function("glTexSubImage2D", *[c_int] * 8, c_void_p)
        pixel_format = (_INTEGER_FORMATS if self._is_integer else _FORMATS)[texture.components - 1]
        with self._bound(texture.glo) as undo:
            self._unpack_from(buffer.handle.glo, undo)
            self.device.context.memory_barrier()
            upload(_TEXTURE_2D, 0, 0, 0, *texture.size, pixel_format, self._texel.gl_type, buffer.origin)

    @contextmanager
    def _bound(self, name: int, unit: int = 0) -> Iterator[ExitStack]:
        """Lock the device and bind a texture. What is pushed on the stack is undone before unlocking."""
        gl = self.device.gl
        with self.device, ExitStack() as undo:
            gl.active_texture(TEXTURE0 + unit)
            undo.callback(gl.bind_texture, _TEXTURE_2D, gl.integer(_TEXTURE_BINDING_2D))
            gl.bind_texture(_TEXTURE_2D, name)
            yield undo

    def _unpack_from(self, buffer: int, undo: ExitStack) -> None:
        gl, store = self.device.gl, self.device.binding.function("glPixelStorei", c_uint, c_int)
        undo.callback(gl.bind_buffer, _UNPACK_BUFFER, gl.integer(_UNPACK_BUFFER_BINDING))
        gl.bind_buffer(_UNPACK_BUFFER, buffer)
        for name, value in (_PACKED_ROWS if gl.is_es else {**_PACKED_ROWS, _SWAP_BYTES: 0}).items():
            undo.callback(store, name, gl.integer(name))
            store(name, value)

    def _sample_plainly(self, undo: ExitStack) -> None:
        """With our own sampler, a texture is complete whatever filter the user gave it."""
        device, function, found = self.device, self.device.binding.function, c_int()
        if not device.nearest_sampler:
            device.nearest_sampler = device.gl.generate(function("glGenSamplers", c_int, c_void_p))
            for name in (_MIN_FILTER, _MAG_FILTER):
                function("glSamplerParameteri", c_uint, c_uint, c_int)(device.nearest_sampler, name, _NEAREST)
        bind = function("glBindSampler", c_uint, c_uint)
        undo.callback(bind, 0, device.gl.integer(_SAMPLER_BINDING))
        bind(0, device.nearest_sampler)
        get = function("glGetTexParameteriv", c_uint, c_uint, c_void_p)
        put = function("glTexParameteri", c_uint, c_uint, c_int)
        for name, value in _PLAIN_SAMPLING.items():
            get(_TEXTURE_2D, name, byref(found))
            if found.value != value:
                undo.callback(put, _TEXTURE_2D, name, found.value)
                put(_TEXTURE_2D, name, value)

    def _internal_format(self) -> int:
        found = c_int()
        query = self.device.binding.function("glGetTexLevelParameteriv", c_uint, c_int, c_uint, c_void_p)
        query(_TEXTURE_2D, 0, _INTERNAL_FORMAT, byref(found))
        return found.value

    def _reader(self) -> moderngl.ComputeShader:
        device, data_type = self.device, self.data_type
        values = {
            "SAMPLER": self._texel.sampler,
            "INTEGER": int(self._is_integer),
            "BITS": 8 * data_type.size_bytes,
            "CHANNELS": self._texture.components,
            "NORMALISED_MAX": 0 if data_type.is_float else data_type.limits[1],
            "SRGB": int(self._internal_format() in _SRGB_FORMATS),
        }
        options = tuple(f"#define {name} {value}" for name, value in values.items())
        if options not in device.texture_readers:
            source = assemble("read_texture.comp", options, device.limits.es_shaders)
            device.texture_readers[options] = device.context.compute_shader(source.text)
        return device.texture_readers[options]
