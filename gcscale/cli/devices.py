"""`gcscale devices`."""

import argparse
from dataclasses import asdict

from gcscale.gles.device import devices, get_device


def run(args: argparse.Namespace) -> int:
    for index, device in enumerate(devices()):
        kind = "software" if device.software else "hardware"
        rows = {"label": device.label, "version": device.version, "profile": device.limits.profile.name} | {
            name.replace("_", " "): _shown(value)
            for name, value in asdict(device.limits).items()
            if name not in ("profile", "rejected")
        }
        width = max(map(len, rows))
        print(f"{index}: {device.renderer} [{kind}]")
        print(*(f"    {name:{width}}  {value}" for name, value in rows.items()), sep="\n")
    # Last, so that the list is there to choose from when GCSCALE_DEVICE matches nothing.
    print(f"In use: {get_device().info.label}. Set GCSCALE_DEVICE to a number or label to choose.")
    return 0


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return " x ".join(map(_shown, value))
    return f"{value:,}" if isinstance(value, int) else str(value)
