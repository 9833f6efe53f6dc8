"""Which profile a device gets, and what GCSCALE_PROFILE changes."""

import subprocess
import sys
from dataclasses import replace

import pytest

from gcscale import ArgumentError
from gcscale.gpu.plan.limits import Limits, described_limits, with_profile
from gcscale.gpu.plan.profile import GPU_KINDS, kind_of

LLVMPIPE = Limits(invocations=1024, shared_bytes=32 << 10, bind_alignment_bytes=16, persistent_mapping=True)


@pytest.mark.parametrize(
    ("vendor", "renderer", "kind"),
    [
        ("Broadcom", "V3D 4.2.14.0", "v3d"),
        ("Mesa", "Mali-G52 (Panfrost)", "mali"),
        ("ARM", "Mali-G715-Immortalis MC11", "mali"),
        ("freedreno", "FD660", "adreno"),
        ("Qualcomm", "Adreno (TM) 740", "adreno"),
        ("Intel", "Mesa Intel(R) Xe Graphics (TGL GT2)", "intel"),
        ("AMD", "AMD Radeon Graphics (radeonsi, renoir, LLVM 19.1.7, DRM 3.49)", "amd"),
        ("NVIDIA Corporation", "NVIDIA H100 80GB HBM3/PCIe/SSE2", "nvidia"),
        ("NVIDIA Corporation", "Tesla T4/PCIe/SSE2", "nvidia"),
        ("Microsoft Corporation", "D3D12 (Intel(R) UHD Graphics 630)", "intel"),
        ("Mesa", "zink Vulkan 1.4(llvmpipe (LLVM 19.1.7, 256 bits) (MESA_LLVMPIPE))", "software"),
        ("Google Inc. (Google)", "ANGLE (Google, Vulkan 1.3.0 (SwiftShader Device (Subzero)))", "software"),
        ("Imagination Technologies", "PowerVR B-Series BXE-4-32", "minimum"),
    ],
)
def test_the_kind_comes_from_the_drivers_names(vendor, renderer, kind):
    assert kind_of(vendor, renderer) == kind


def test_a_device_keeps_its_own_limits_unless_a_profile_is_asked_for(monkeypatch):
    monkeypatch.delenv("GCSCALE_PROFILE", raising=False)

    limits = with_profile(LLVMPIPE, "mali", "a device")

    assert (limits.profile.name, limits.invocations) == ("mali", 1024)


@pytest.mark.parametrize(
    ("kind", "invocations", "shared_kib"), [("minimum", 128, 16), ("v3d", 256, 16), ("nvidia", 1024, 32)]
)
def test_a_profile_stays_within_the_real_device(monkeypatch, kind, invocations, shared_kib):
    monkeypatch.setenv("GCSCALE_PROFILE", kind)

    limits = with_profile(LLVMPIPE, "software", "a device")

    assert (limits.invocations, limits.shared_bytes) == (invocations, shared_kib << 10)
    assert not (limits.software or limits.sized_integers or limits.exact_half_packing)
    assert limits.unrolled_taps == 32


@pytest.mark.parametrize("kind", GPU_KINDS)
def test_only_nvidias_profile_uses_its_extensions(monkeypatch, kind):
    monkeypatch.setenv("GCSCALE_PROFILE", kind)

    limits = with_profile(replace(described_limits("nvidia"), bind_alignment_bytes=512), "nvidia", "a device")

    assert limits.sized_integers == limits.shuffles == limits.barrier_orders_memory == (kind == "nvidia")
    assert limits.bind_alignment_bytes == 512


def test_an_unknown_profile_is_refused(monkeypatch):
    monkeypatch.setenv("GCSCALE_PROFILE", "voodoo")

    with pytest.raises(ArgumentError, match=r"GCSCALE_PROFILE=voodoo .* v3d, mali"):
        with_profile(LLVMPIPE, "software", "a device")


def test_the_variable_makes_this_device_run_a_phones_shaders(monkeypatch):
    monkeypatch.setenv("GCSCALE_PROFILE", "v3d")
    program = """
import numpy as np, gcscale
from gcscale.gles.device import get_device
image = np.random.default_rng(0).integers(0, 256, (720, 1280, 3), np.uint8)
results = [gcscale.resize(image, (224, 224), backend=name).astype(int) for name in ("gles", "reference")]
print(get_device().limits.profile.name, np.abs(results[0] - results[1]).max() <= 1)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)

    assert result.stdout.split() == ["v3d", "True"]
