"""What a context has bound for its dispatches, and making the driver let go of it."""

from collections.abc import Iterable

import moderngl

from gcscale.gles import functions
from gcscale.gpu.library import GCKernel

LARGE_BYTES = 32 << 20


class BindingPoints:
    """Use it with the device locked."""

    def __init__(self, gl: functions.Functions, context: moderngl.Context) -> None:
        self.may_hold_large = False  # a buffer of LARGE_BYTES or more, which `release` should see to
        self._gl, self._context = gl, context
        self._textures: dict[int, int] = {}  # by unit
        self.program_was_deleted = False  # since the contexts last changed places
        self._empty_programs: list[moderngl.ComputeShader] = []

    def bind_buffer_texture(
        self, texel_format: int, buffer: int, start: int, size_bytes: int, unit: int
    ) -> None:
        """Show part of a buffer as the texture of unit 0 or 1."""
        gl = self._gl
        gl.active_texture(functions.TEXTURE0 + unit)
        if unit not in self._textures:
            self._textures[unit] = gl.generate(gl.gen_textures)
        gl.bind_texture(functions.TEXTURE_BUFFER, self._textures[unit])
        gl.texture_range(functions.TEXTURE_BUFFER, texel_format, buffer, start, size_bytes)

    def rebind_program(self, es_shaders: bool) -> None:
        """For a context whose programs the other one has deleted.

        Mesa 22.3's software drivers free their code at this context's next flush. That unbinds its program
        unnoticed, and dispatching the same one again would crash. So flush now, and then change programs.
        """
        self.program_was_deleted = False
        if not self._empty_programs:
            source = (
                f"#version {'310 es' if es_shaders else 430}\nlayout(local_size_x = 1) in; void main() {{}}"
            )
            self._empty_programs = [self._context.compute_shader(source) for _ in range(2)]
        self._gl.flush()
        for program in self._empty_programs:  # two, so that the first is never the one that was bound
            program.run(1, 1, 1)

    def release(self, kernels: Iterable[GCKernel]) -> None:
        """Mesa keeps the buffers of a context's last dispatch, deleted or not, until it has another.

        So the same program runs once more, on zeros: parameters that say there are no images.
        """
        self.may_hold_large = False
        current = self._gl.integer(functions.CURRENT_PROGRAM)
        if not any(each.program.glo == current and each.name.startswith("scale") for each in kernels):
            return
        zeros = self._context.buffer(bytes(4096))
        zeros.bind_to_uniform_block(0)
        for binding in range(4):
            zeros.bind_to_storage_buffer(binding)
        for unit in self._textures:
            self.bind_buffer_texture(functions.UNSIGNED_FORMATS[4], zeros.glo, 0, zeros.size, unit)
        self._gl.dispatch(1, 1, 1)
        zeros.release()
