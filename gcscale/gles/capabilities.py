"""Asking a GL context what it can do."""

from gcscale.gles.functions import RENDERER, VENDOR, Functions
from gcscale.gpu.plan.limits import Limits, with_profile
from gcscale.gpu.plan.profile import kind_of


def query_limits(gl: Functions) -> Limits:
    offered = gl.extensions
    # Shaders hold byte offsets in 32 bits, and moderngl passes some sizes as C ints.
    block_bytes = min(gl.integer(0x90DE) % 2**32, 2**31 - 256)
    textures = "GL_EXT_texture_buffer" in offered and 4 * gl.integer(0x8C2B) >= block_bytes
    alignments = [16, gl.integer(0x90DF), gl.integer(0x8A34), gl.integer(0x919F) if textures else 1]
    vendor, renderer = gl.string(VENDOR), gl.string(RENDERER)
    nvidia_compiler = vendor.startswith("NVIDIA")
    limits = Limits(
        invocations=min(gl.integer(0x90EB), gl.indexed_integer(0x91BF, 0)),
        groups=min(gl.indexed_integer(0x91BE, axis) for axis in range(3)),
        shared_bytes=gl.integer(0x8262),
        storage_block_bytes=block_bytes,
        bind_alignment_bytes=max(alignments),
        persistent_mapping=bool(offered & {"GL_EXT_buffer_storage", "GL_ARB_buffer_storage"}),
        texture_buffers=textures,
        sized_integers="GL_NV_gpu_shader5" in offered,
        shuffles={"GL_NV_gpu_shader5", "GL_KHR_shader_subgroup"} <= offered and gl.integer(0x9532) == 32,
        exact_half_packing=nvidia_compiler,
        barrier_orders_memory=nvidia_compiler,
        unrolled_taps=48 if nvidia_compiler else 32,
        divergent_loops="softpipe" not in renderer,
        es_shaders=gl.is_es or "GL_ARB_ES3_1_compatibility" in offered,
    )
    return with_profile(limits, kind_of(vendor, renderer), renderer)
