"""What is slow to make again, on disk: a folder for each kind, such as machine code.

It lives in the user's cache folder, so the install may be read-only.
"""

import contextlib
import os
from collections.abc import Iterator
from importlib.util import source_hash

_CHECKSUM_BYTES = len(source_hash(b""))


def digest(content: bytes) -> str:
    """Python's own hash of source files: importing `hashlib` takes as long as loading all the code."""
    return source_hash(content).hex()


def _folders(kind: str) -> Iterator[str]:
    """Where code may be kept, best first."""
    if kind == "cpu" and (chosen := os.environ.get("NUMBA_CACHE_DIR")):
        yield os.path.join(chosen, "gcscale")
    elif os.path.isabs(home := os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")):
        yield os.path.join(home, "gcscale", kind)
    import tempfile

    # For a user with no writable home. Others can write here too, and what is in it gets executed.
    with contextlib.suppress(OSError):
        spare = os.path.join(tempfile.gettempdir(), f"gcscale-{kind}-{os.getuid()}")
        os.makedirs(spare, mode=0o700, exist_ok=True)
        status = os.lstat(spare)
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            yield spare


def _checksum(key: str, code: bytes) -> bytes:
    return source_hash(key.encode() + code)


def _path(folder: str, key: str) -> str:
    return os.path.join(folder, digest(key.encode()) + ".bin")


def read(kind: str, key: str) -> bytes | None:
    """The code stored under `key`, unless it is missing or damaged."""
    for folder in _folders(kind):
        with contextlib.suppress(OSError), open(_path(folder, key), "rb", buffering=0) as file:
            content = file.readall()
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == _checksum(key, code):
                return code
        if os.access(folder, os.W_OK):
            break  # `write` would have put it here
    return None


def write(kind: str, key: str, code: bytes) -> None:
    """Store `code` in one step, so that no process sees half of it. With nowhere to write, do nothing."""
    import tempfile

    for folder in _folders(kind):
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as staging:
                draft = os.path.join(staging, "code")
                with open(draft, "wb") as file:
                    file.write(_checksum(key, code) + code)
                os.replace(draft, _path(folder, key))
            return
