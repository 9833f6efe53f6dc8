"""The `gcscale` command."""

import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from gcscale.cli import atomic
from gcscale.cli.arguments import parse
from gcscale.cli.messages import FAILED, USAGE, Refusal, report
from gcscale.core.errors import ArgumentError, GCScaleError


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. With no `argv`, the process is taken to be its own."""
    if argv is not None:
        return _run(argv)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on the decoders' cores
    status = _run(sys.argv[1:])
    gc.freeze()  # or the interpreter searches every module for garbage as it exits
    return status


def _run(argv: Sequence[str]) -> int:
    with ExitStack() as restore, warnings.catch_warnings():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            with suppress(ValueError):  # only the main thread can catch signals
                if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                    restore.callback(signal.signal, number, signal.signal(number, _die))
        # Decoders warn of oddities that they have read past; what they cannot read raises.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        for decoder in ("imagecodecs", "tifffile", "pyvips", "PIL.TiffImagePlugin"):
            logging.getLogger(decoder).disabled = True
        try:
            args = parse(argv)
            status: int = args.run(args)
            sys.stdout.flush()
        except BrokenPipeError:
            # Otherwise the interpreter fails again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 128 + signal.SIGPIPE
        except (GCScaleError, OSError) as error:
            report(str(error))
            return USAGE if isinstance(error, ArgumentError | Refusal) else FAILED
    return status


def _die(number: int, frame: object) -> None:
    """Stop at once, by the signal itself, so that a calling shell loop stops too."""
    atomic.abandon_all()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives its own signals
