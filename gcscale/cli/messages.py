"""What the command says on standard error, and its exit statuses."""

import sys
from contextlib import suppress

from gcscale.core.errors import GCScaleError

FAILED = 1  # some file or the device failed
USAGE = 2  # the command was refused, and nothing was written


class Refusal(GCScaleError):
    """A file or a request that cannot be honoured without losing something."""


def report(message: str) -> None:
    """Print one line. File names may hold control characters and bytes that are no text."""
    text = message.encode(errors="surrogateescape").decode(errors="backslashreplace")
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    clear = "\r\x1b[K" if sys.stderr.isatty() else ""  # the progress bar
    with suppress(OSError):  # nobody is listening, which is no reason to stop the work
        print(f"{clear}gcscale: {line}\n", end="", file=sys.stderr, flush=True)  # in one write, for threads


def describe(error: BaseException) -> str:
    """The cause in a few words, without the path, which the caller gives."""
    if isinstance(error, MemoryError):
        return "out of memory; try --jobs 1 or a smaller size"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) or type(error).__name__
