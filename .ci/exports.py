"""Compile the example C runner, and check its bytes against the library's on the present driver."""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.project.exports import JOBS, assert_is_librarys, export, other_frame

with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-lEGL", "-lGLESv2"]
    subprocess.run(["cc", "examples/run_export.c", "-o", scratch / "run", *flags], check=True)
    runner = [*os.environ.get("TRIXIE_LOADER", "").split(), scratch / "run"]

    subprocess.run([*runner, "tests/data/export-1"], check=True)
    for job in JOBS:
        folder = scratch / job
        manifest = export(job, folder)
        subprocess.run([*runner, folder], check=True)
        frame = other_frame(manifest)
        frame.tofile(scratch / "in")
        subprocess.run([*runner, folder, scratch / "in", scratch / "out"], check=True)
        assert_is_librarys(manifest, frame, (scratch / "out").read_bytes(), "gles")

    expected = scratch / "pillow/expected.bin"
    expected.write_bytes(bytes([expected.read_bytes()[0] ^ 1]) + expected.read_bytes()[1:])
    assert subprocess.run([*runner, expected.parent]).returncode == 1, "one wrong bit must fail the check"
