"""Writing a file so that it appears whole or not at all."""

import io
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gcscale.cli.messages import Refusal

_lock = threading.Lock()
_unfinished: set[Path] = set()
_abandoned = False


def check_writable(path: Path, overwrite: bool) -> None:
    """Refuse early what `writing` would refuse after all the work."""
    if path.exists() and not path.is_file():
        raise Refusal(f"{path} exists and is not a regular file")
    if not overwrite and os.path.lexists(path):
        raise _exists(path)


@contextmanager
def writing(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """A file that takes the name `path` when the block ends without an error."""
    final = Path(os.path.realpath(path)) if overwrite else path  # write through a link, as cp does
    final.parent.mkdir(parents=True, exist_ok=True)
    temporary = final.with_name(f".gcscale-{os.urandom(8).hex()}.tmp")
    try:
        with _lock:
            _unfinished.add(temporary)
            file = temporary.open("x+b")  # tempfile would make it private, whatever the umask
        with file:
            replacing = overwrite and final.exists()
            if replacing:
                with suppress(PermissionError):  # FAT has no permissions
                    shutil.copymode(final, temporary)
            # Encoders that are given a real file write to its descriptor, and overlook a short write.
            yield (buffer := io.BytesIO())
            file.write(buffer.getbuffer())
            if replacing:  # a power cut must not take both versions
                file.flush()
                os.fsync(file.fileno())
        with _lock:
            if overwrite:
                temporary.replace(final)
            else:
                _publish_new(temporary, final)
    finally:
        temporary.unlink(missing_ok=True)
        with _lock:
            _unfinished.discard(temporary)


def abandon_all() -> None:
    """Remove unfinished files and hold every writer for good: the process is about to end."""
    global _abandoned
    if not _abandoned:  # a second Ctrl-C interrupts the first one's handler
        _abandoned = True
        _lock.acquire()
    for path in _unfinished:
        with suppress(OSError):
            path.unlink()


def _publish_new(temporary: Path, path: Path) -> None:
    """Take the name only if it is free, even against another process."""
    try:
        try:
            os.link(temporary, path)
        except FileExistsError:
            raise
        except OSError:  # memory cards and some network shares have no hard links
            path.touch(exist_ok=False)
            temporary.replace(path)
    except FileExistsError:
        raise _exists(path) from None


def _exists(path: Path) -> Refusal:
    return Refusal(f"{path} exists; pass --overwrite to replace it")
