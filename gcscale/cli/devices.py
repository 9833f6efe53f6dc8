"""`gcscale devices`."""

import argparse
from dataclasses import asdict

from gcscale.gles.device import devices, get_device


def run(args: argparse.Namespace) -> int:
    for index, device in enumerate(devices()):
        print(f"{index}: {device.renderer} [{'software' if device.software else 'hardware'}]")
        rows = {"label": device.label, "version": device.version} | asdict(device.limits)
        for name, value in (rows | {"profile": device.limits.profile.name}).items():
            if name != "rejected":
                print(f"    {name.replace('_', ' '):24}", f"{value:,}" if type(value) is int else value)
    # Last, so that the list is there to choose from when GCSCALE_DEVICE matches nothing.
    print(f"In use: {get_device().info.label}. Set GCSCALE_DEVICE to a number or label to choose.")
    return 0
