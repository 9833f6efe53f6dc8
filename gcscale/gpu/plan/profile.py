"""Profiles: what the planner assumes about each kind of GPU, as named data in profiles/*.json.

A file has up to three sections. `hardware` fills `Profile`, and `factors` fills `Factors`; a file gives only
the values that differ from those of the profile that it `extends`. `limits` are the `Limits` of a typical
device of the kind, which apply only where the kind is asked for by name.
"""

import json
import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gcscale.core.errors import ArgumentError
from gcscale.gpu.plan.factors import Factors

GPU_KINDS = ("minimum", "v3d", "mali", "adreno", "intel", "amd", "nvidia")

# Searched for in a driver's vendor and renderer strings, in this order.
_SOFTWARE_NAMES = "llvmpipe|softpipe|swiftshader"
_KIND_NAMES = {
    "v3d": r"v3d|videocore",
    "mali": r"\bmali|immortalis|panfrost",
    "adreno": r"adreno|freedreno|qualcomm",
    "nvidia": r"nvidia|nouveau|geforce",
    "amd": r"\bamd\b|radeon",
    "intel": r"\bintel\b",
}


@dataclass(frozen=True, eq=False)
class Profile:
    """One kind of device. It is hashed by identity, because the planner's caches have it in their keys."""

    name: str
    software: bool  # shaders run on a CPU
    lanes: int  # invocations resident at once: on a GPU, with up to 32 registers each
    registers: int  # the most that an invocation should use
    # Instructions in one dispatch: about 0.2 s on the slowest device of the kind. Panfrost, V3D and Adreno
    # end a job after 0.5 s.
    instruction_budget: float
    cores: int  # each with workgroup memory of its own; with none, WALK_TEAM is not considered
    core_registers: int  # shared by the groups that a core holds
    core_shared_bytes: int  # likewise, the workgroup memory that they may declare between them
    factors: Factors
    limits: dict[str, Any]


def is_software(renderer: str) -> bool:
    return re.search(_SOFTWARE_NAMES, renderer.lower()) is not None


def kind_of(vendor: str, renderer: str) -> str:
    """The name of the shipped profile that suits a device. A translation layer's vendor is not the GPU's."""
    if is_software(renderer):
        return "software"
    for text in (renderer, vendor):
        for kind, pattern in _KIND_NAMES.items():
            if re.search(pattern, text.lower()):
                return kind
    return "minimum"


def requested_kind() -> str | None:
    """The kind of GPU that GCSCALE_PROFILE names, if it is set."""
    name = os.environ.get("GCSCALE_PROFILE", "")
    if name and name.lower() not in GPU_KINDS:
        raise ArgumentError(f"GCSCALE_PROFILE={name} is no profile; unset it, or use {', '.join(GPU_KINDS)}")
    return name.lower() or None


@cache
def shipped_profile(name: str) -> Profile:
    hardware, factors = _read_section(name, "hardware"), _read_section(name, "factors")
    if hardware["software"]:
        processors = os.cpu_count() or 1  # llvmpipe starts a thread for each
        hardware["lanes"] *= processors
        factors["instructions_per_second"] *= processors
    return Profile(name, **hardware, factors=Factors(**factors), limits=_read_file(name).get("limits", {}))


def _read_section(name: str, section: str) -> dict[str, Any]:
    content = _read_file(name)
    inherited = _read_section(content["extends"], section) if "extends" in content else {}
    return {**inherited, **content.get(section, {})}


@cache
def _read_file(name: str) -> Any:
    return json.loads((Path(__file__).parent / "profiles" / f"{name}.json").read_bytes())
