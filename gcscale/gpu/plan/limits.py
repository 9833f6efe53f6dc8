"""What a device can do. Scheduling reads nothing else, so it needs no context."""

from dataclasses import dataclass

# Wide loads run before the first element and past the last, so the buffers that a driver allocates have
# this much spare at both ends.
MARGIN_BYTES = 256


@dataclass(frozen=True)
class Limits:
    """The defaults are the least that OpenGL ES 3.1 guarantees."""

    invocations: int = 128
    groups: int = 65535  # along each axis
    shared_bytes: int = 16 << 10
    storage_block_bytes: int = 128 << 20
    bind_alignment_bytes: int = 256
    software: bool = False
    persistent_mapping: bool = False  # EXT_buffer_storage
    texture_buffers: bool = False  # EXT_texture_buffer, as large as a storage block
    sized_integers: bool = False  # NV_gpu_shader5: 8-, 16- and 64-bit integers in shaders
    shuffles: bool = False  # KHR_shader_subgroup, where subgroups are 32 neighbouring invocations
    # softpipe gives wrong results where the first of four invocations leaves a loop before the others.
    divergent_loops: bool = True
    es_shaders: bool = True  # desktop GL compiles `#version 310 es` only with ARB_ES3_1_compatibility
