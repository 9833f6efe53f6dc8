"""Compile the everyday jobs with a GPU's real compiler, and fail if a shader spills or starves the GPU.

    .ci/trixie FOLDER v3d python .ci/spills.py [JOB...]      also v3d7, mali, adreno and amd

Nothing is run: the figures are those that Mesa's compilers report through KHR_debug. Occupancy is the
threads or waves that a core can hold, over the most that it ever can.
"""

import ctypes
import re
import sys
from typing import NamedTuple

from gcscale.gles.device import get_device
from gcscale.gpu.library import GCKernelLibrary
from gcscale.tools.everyday import EVERYDAY_JOBS

DEBUG_OUTPUT, DEBUG_OUTPUT_SYNCHRONOUS, DONT_CARE = 0x92E0, 0x8242, 0x1100
LEAST_OCCUPANCY = {"v3d": 0.5, "mali": 0.5, "adreno": 0.5, "amd": 0.4}
# For each profile: its compiler's report, and the threads or waves of full occupancy.
REPORTS = {
    "v3d": (r"COMPUTE shader: (?P<size>\d+) inst, (?P<threads>\d+) threads.* (?P<spills>\d+):\d+ spills", 4),
    "mali": (
        r"COMPUTE shader: (?P<size>\d+) inst.* (?P<threads>\d+) threads.* (?P<spills>\d+):\d+ spills",
        2,
    ),
    "adreno": (r"CL shader: (?P<size>\d+) inst.* (?P<spills>\d+) stp.* (?P<threads>\d+) waves", 16),
    "amd": (r"Code Size: (?P<size>\d+).* Scratch: (?P<spills>\d+) Max Waves: (?P<threads>\d+)", 10),
}


class Statistics(NamedTuple):
    size: int  # instructions, or for AMD bytes
    spills: int
    occupancy: float


class Compiler:
    """Listens to the default device's."""

    def __init__(self) -> None:
        self.device, self._messages = get_device(), list[str]()
        self.device.verdicts = None  # no result is ever written, so none can be checked
        self.device.gl.reset_status = lambda: 0  # the stand-in for an Adreno answers at random
        self._pattern, self._most_threads = REPORTS[self.device.limits.profile.name]
        uint, pointer = ctypes.c_uint, ctypes.c_void_p
        callback = ctypes.CFUNCTYPE(None, uint, uint, uint, uint, ctypes.c_int, ctypes.c_char_p, pointer)
        self._callback = callback(lambda *arguments: self._messages.append(arguments[5].decode()))
        with self.device:
            for flag in (DEBUG_OUTPUT, DEBUG_OUTPUT_SYNCHRONOUS):
                self._function("glEnable", uint)(flag)
            control = self._function("glDebugMessageControl", uint, uint, uint, ctypes.c_int, pointer, uint)
            control(DONT_CARE, DONT_CARE, DONT_CARE, 0, None, 1)
            self._function("glDebugMessageCallback", callback, pointer)(self._callback, None)

    def _function(self, name, *parameters):
        return ctypes.CFUNCTYPE(None, *parameters)(self.device.gl.address(name))

    def take_reports(self) -> list[Statistics]:
        """Those since the last call."""
        found = filter(None, [re.search(self._pattern, message) for message in self._messages])
        self._messages.clear()
        return [
            Statistics(int(each["size"]), int(each["spills"]), int(each["threads"]) / self._most_threads)
            for each in found
        ]


def main(names: list[str]) -> int:
    compiler, failed = Compiler(), []
    library = GCKernelLibrary.get(compiler.device)
    print(compiler.device.info.renderer, compiler.device.info.version)
    for name in names or EVERYDAY_JOBS:
        before = library.compilations
        EVERYDAY_JOBS[name]("gles")
        reports, compiled = compiler.take_reports(), library.compilations - before
        problems = ["NOT REPORTED"] if len(reports) < compiled else []
        if any(each.spills for each in reports):
            problems.append("SPILLS")
        if any(each.occupancy < LEAST_OCCUPANCY[compiler.device.limits.profile.name] for each in reports):
            problems.append("LOW OCCUPANCY")
        lines = [
            f"size {each.size}, {each.spills} spills, occupancy {each.occupancy:.0%}" for each in reports
        ]
        print(f"{name:18}", "; ".join(lines) or "its shaders are an earlier job's", *problems, flush=True)
        if problems:
            failed.append(name)
    if failed:
        print("failed:", *failed, file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
