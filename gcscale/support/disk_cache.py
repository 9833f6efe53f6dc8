"""What is slow to make again, on disk: a folder for each kind, such as machine code.

It lives in the user's cache folder, so the install may be read-only.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from importlib.util import source_hash

_CHECKSUM_BYTES = len(source_hash(b""))
_MOST_FILES = 4096  # of one kind. The CPU kernel has about 30, of 3 kB each, for a type and a convention
_PATIENCE_SECONDS = 60  # for another process's work: it may have been stopped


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

    if folder := writable_folder(kind):
        with contextlib.suppress(OSError):
            with tempfile.TemporaryDirectory(dir=folder) as staging:
                draft = os.path.join(staging, "code")
                with open(draft, "wb") as file:
                    file.write(_checksum(key, code) + code)
                os.replace(draft, _path(folder, key))
            _prune(folder)


def fetch(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
    """What is stored under `key`, or else what `make` gives. Of processes that ask together, one makes it."""
    if (code := read(kind, key)) is None:
        with _claim(kind, key):
            if (code := read(kind, key)) is None:
                write(kind, key, code := make())
    return code


def writable_folder(kind: str) -> str | None:
    for folder in _folders(kind):
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


@contextlib.contextmanager
def _claim(kind: str, key: str) -> Iterator[None]:
    """Each key is one byte of a lock file. The system frees the locks of a process that dies."""
    with contextlib.ExitStack() as stack:
        if folder := writable_folder(kind):
            with contextlib.suppress(OSError):  # some file systems have no locks
                file = stack.enter_context(open(os.path.join(folder, "lock"), "ab"))
                deadline = time.monotonic() + _PATIENCE_SECONDS
                while not _try_lock(file.fileno(), key) and time.monotonic() < deadline:
                    time.sleep(0.005)
        yield


def _try_lock(descriptor: int, key: str) -> bool:
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(digest(key.encode())[:7], 16))
    except (BlockingIOError, PermissionError):
        return False
    return True


def _prune(folder: str) -> None:
    """If there are too many files, delete the quarter that have gone unread for longest."""
    paths = [os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".bin")]
    if len(paths) > _MOST_FILES:
        for path in sorted(paths, key=os.path.getatime)[: -3 * _MOST_FILES // 4]:
            os.unlink(path)
