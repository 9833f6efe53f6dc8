"""Where the project is, for tests that read its files or start it in another process."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def child_environment():
    """A child imports this checkout from any folder, installed or not."""
    paths = [str(ROOT), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    return os.environ | {"PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in paths if path)}
