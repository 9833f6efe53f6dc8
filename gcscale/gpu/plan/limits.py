"""What a device can do, and its profile. The planner reads nothing else, so it needs no context."""

from dataclasses import dataclass, field, replace
from typing import Any

from gcscale.gpu.plan.profile import Profile, device_profile, requested_kind, shipped_profile
from gcscale.gpu.plan.variant import Variant
from gcscale.support.cache import hashed_once

# Wide loads run before the first element and past the last, so the buffers that a driver allocates have
# this much spare at both ends.
MARGIN_BYTES = 256

# A profile that is asked for by name has these only if it lists them.
_COMPILER_FEATURES = (
    "sized_integers",
    "shuffles",
    "exact_half_packing",
    "barrier_orders_memory",
    "unrolled_taps",
)


@hashed_once
@dataclass(frozen=True)
class Limits:
    """The defaults are the least that OpenGL ES 3.1 guarantees."""

    invocations: int = 128
    groups: int = 65535  # along each axis
    shared_bytes: int = 16 << 10
    storage_block_bytes: int = 128 << 20
    bind_alignment_bytes: int = 256
    persistent_mapping: bool = False  # EXT_buffer_storage
    texture_buffers: bool = False  # EXT_texture_buffer, as large as a storage block
    sized_integers: bool = False  # NV_gpu_shader5: 8-, 16- and 64-bit integers in shaders
    shuffles: bool = False  # KHR_shader_subgroup, where subgroups are 32 neighbouring invocations
    exact_half_packing: bool = False  # packHalf2x16 rounds to even, and overflows to infinity
    barrier_orders_memory: bool = False  # barrier() needs no memoryBarrierShared() before it
    subnormal_floats: bool = False  # arithmetic keeps them, at full speed
    prefetches: bool = False  # a shader can ask the cache for an address, without waiting for it
    unrolled_taps: int = 32  # the longest loop that the compiler unrolls
    # softpipe gives wrong results where the first of four invocations leaves a loop before the others.
    divergent_loops: bool = True
    es_shaders: bool = True  # desktop GL compiles `#version 310 es` only with ARB_ES3_1_compatibility
    # Buffers are plain addresses: one dispatch can read any number of them, and they have no margins.
    addresses: bool = False
    rejected: frozenset[Variant] = frozenset()  # those that the driver has got wrong
    profile: Profile = field(default_factory=lambda: shipped_profile("minimum"))

    @property
    def software(self) -> bool:
        """Whether work is planned for a CPU. It is false on llvmpipe under a GPU's profile."""
        return self.profile.software


def described_limits(kind: str) -> Limits:
    """Those of a typical device of this kind, for planning with no device."""
    profile = shipped_profile(kind)
    return Limits(**profile.limits, profile=profile)


def with_profile(limits: Limits, kind: str, renderer: str) -> Limits:
    """What to plan with on a device of this `kind`, whose driver reports `limits`."""
    requested = requested_kind()
    if requested is None:
        return replace(limits, profile=device_profile(kind, renderer))
    return restrict_limits(limits, requested)


def restrict_limits(limits: Limits, kind: str) -> Limits:
    """What both the device and a typical one of this `kind` allow, with that kind's profile."""
    typical = described_limits(kind)
    changes: dict[str, Any] = {}
    for name in {*typical.profile.limits, *_COMPILER_FEATURES}:
        stricter = max if name == "bind_alignment_bytes" else min
        changes[name] = stricter(getattr(limits, name), getattr(typical, name))
    return replace(limits, **changes, profile=typical.profile)
