"""Writing a file so that it appears whole or not at all."""

import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path

from gcscale.cli.messages import Refusal, describe

_lock = threading.RLock()  # a second Ctrl-C interrupts the first one's handler
_unfinished: set[Path] = set()


def check_writable(path: Path, overwrite: bool) -> None:
    """Refuse early what `write` would refuse after all the work."""
    if path.exists() and not path.is_file():
        raise Refusal(f"{path} exists and is not a regular file")
    if not overwrite and os.path.lexists(path):
        raise Refusal(f"{path} exists; pass --overwrite to replace it, or --skip-existing to leave it")


def write(path: Path, data: bytes, overwrite: bool) -> None:
    final = Path(os.path.realpath(path) if overwrite else path)  # write through a link, as cp does
    temporary = final.with_name(f".gcscale-{os.urandom(8).hex()}.tmp")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        with _lock:
            _unfinished.add(temporary)
            file = temporary.open("xb")  # tempfile would make it private, whatever the umask
        with file:
            if replacing := overwrite and final.exists():
                with suppress(PermissionError):  # FAT has no permissions
                    shutil.copystat(final, temporary)  # with the tags that file managers attach
            file.write(data)
            if replacing:  # a power cut must not take both versions
                file.flush()
                os.fsync(file.fileno())
        with _lock:
            (os.replace if overwrite else _publish_new)(temporary, final)
    except OSError as error:
        raise Refusal(f"cannot write {path}: {describe(error)}") from error
    finally:
        with _lock, suppress(OSError):
            _unfinished.discard(temporary)
            temporary.unlink()


def abandon_all() -> None:
    """Remove unfinished files and hold every writer for good: the process is about to end."""
    _lock.acquire()
    for path in _unfinished:
        with suppress(OSError):
            path.unlink()


def _publish_new(temporary: Path, path: Path) -> None:
    """Take the name only if it is free, even against another process."""
    try:
        os.link(temporary, path)
    except OSError:  # memory cards and some network shares have no hard links
        path.touch(exist_ok=False)
        temporary.replace(path)
