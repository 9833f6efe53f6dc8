"""Machine code on disk. It lives in the user's cache folder, so the install may be read-only."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

_CHECKSUM_BYTES = 32


def _folders() -> Iterator[Path]:
    """Where code may be kept, best first."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "gcscale")
    elif os.path.isabs(home := os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")):
        yield Path(home, "gcscale", "cpu")
    # For a user with no writable home. Others can write here too, and what is in it gets executed.
    with contextlib.suppress(OSError):
        spare = Path(tempfile.gettempdir(), f"gcscale-cpu-{os.getuid()}")
        spare.mkdir(mode=0o700, exist_ok=True)
        status = spare.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            yield spare


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:32] + ".bin"


def read(key: str) -> bytes | None:
    """The code stored under `key`, unless it is missing or damaged."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            content = (folder / _name(key)).read_bytes()
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == _checksum(key, code):
                return code
        if os.access(folder, os.W_OK):
            break  # `write` would have put it here
    return None


def write(key: str, code: bytes) -> None:
    """Store `code` in one step, so that no process sees half of it. With nowhere to write, do nothing."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as staging:
                draft = Path(staging, "code")
                draft.write_bytes(_checksum(key, code) + code)
                draft.replace(folder / _name(key))
            return
