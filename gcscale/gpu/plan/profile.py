"""Profiles: what the planner assumes about each kind of GPU, as named data in profiles/*.json.

A file has up to three sections. `hardware` fills `Profile`, and `factors` fills `Factors`; a file gives only
the values that differ from those of the profile that it `extends`. `limits` are the `Limits` of a typical
device of the kind, which apply only where the kind is asked for by name.

`gcscale tune` saves the factors that it fits in the same form, with the device's name and the version.
"""

import json
import os
import re
import warnings
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from gcscale.core.errors import ArgumentError
from gcscale.gpu.plan.factors import Factors
from gcscale.version import __version__

GPU_KINDS = ("minimum", "v3d", "mali", "adreno", "intel", "amd", "nvidia")
LARGEST_CHANGE = 1000  # a saved factor is no more than this many times the shipped one, or that much less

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
    group: int  # invocations in one, except for WALK_TEAM
    registers: int  # the most that an invocation should use
    # Past about 64 it spills, or leaves too few invocations resident. Registers are then counted with care.
    few_registers: bool
    quick_integer_products: bool  # so that MATH_MIXED pays. Mesa's GPUs take fewer instructions with floats
    unrolls_walks: bool  # see shaders/unrolled.glsl
    # Instructions in one dispatch: about 0.2 s on the slowest device of the kind. Panfrost, V3D and Adreno
    # end a job after 0.5 s.
    instruction_budget: float
    core_registers: int  # shared by the groups that a core holds
    team_registers: int  # what an invocation of a team needs besides its sums, loads and outputs
    team_budgets: list[int]  # the numbers of registers that a team's invocations may be held to
    core_shared_bytes: int  # the workgroup memory that those groups may declare between them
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
        factors["lanes"] *= processors
        factors["instructions_per_second"] *= processors
    return Profile(name, **hardware, factors=Factors(**factors), limits=_read_file(name).get("limits", {}))


def device_profile(kind: str, device: str) -> Profile:
    """The profile that was saved for a device, by its renderer's name; or else its kind's."""
    shipped, path = shipped_profile(kind), _find_saved_path(kind, device)
    if not os.path.exists(path):
        return shipped
    try:
        return _parse_saved(path.read_bytes(), shipped)
    except (OSError, ValueError) as error:
        message = f"the profile {path} is ignored: {error}. Delete it, or run `gcscale tune` again"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return shipped


def save_profile(profile: Profile, device: str, path: Path | None = None) -> Path:
    """By default, where `device_profile` finds it. No process sees half of the file."""
    path = path or _find_saved_path(profile.name, device)
    factors = {name: float(f"{value:.4g}") for name, value in asdict(profile.factors).items()}
    content = {"version": __version__, "device": device, "extends": profile.name, "factors": factors}
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(json.dumps(content, indent=2) + "\n")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return path


def _find_saved_path(kind: str, device: str) -> Path:
    if kind == "software":  # machines that share a home folder may differ in this alone
        device += f" {os.cpu_count()} processors"
    name = "-".join(re.findall(r"[a-z0-9]+", f"{kind} {device}".lower()))
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "gcscale", "profiles", f"{name[:200]}.json")


def _parse_saved(text: bytes, shipped: Profile) -> Profile:
    """Raises a ValueError that says what is wrong with it."""
    expected = asdict(shipped.factors)
    try:
        content = json.loads(text)
        version, factors = content["version"], dict(content["factors"])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise ValueError("it is damaged") from None
    if version != __version__:
        raise ValueError(f"it is for gcscale {version}, and this is {__version__}")
    if factors.keys() != expected.keys():
        raise ValueError("its factors are not this version's")
    for name, value in factors.items():
        least, most = expected[name] / LARGEST_CHANGE, expected[name] * LARGEST_CHANGE
        if not (isinstance(value, int | float) and least <= value <= most):
            raise ValueError(f"it is damaged, since {name} cannot be {value!r}")
    return replace(shipped, factors=Factors(**factors))


def _read_section(name: str, section: str) -> dict[str, Any]:
    content = _read_file(name)
    inherited = _read_section(content["extends"], section) if "extends" in content else {}
    return {**inherited, **content.get(section, {})}


@cache
def _read_file(name: str) -> Any:
    paths = {path.stem: path for path in Path(__file__).with_name("profiles").iterdir()}
    return json.loads(paths[name].read_bytes())
