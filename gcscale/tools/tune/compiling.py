"""Compiling CUDA kernels ahead of their timing, which takes a fortieth as long.

Other processes compile them into the disk cache, where the driver then finds them. GL needs its context to
compile, so it has no counterpart.
"""

import multiprocessing
import os
import threading
from concurrent.futures import Future, ProcessPoolExecutor
from importlib import import_module
from typing import Any

from gcscale.gpu.assembler import kernel_file
from gcscale.gpu.plan.variant import Variant
from gcscale.support.processors import available_processors


class CompilerPool:
    def __init__(self, cuda_device: Any) -> None:
        self.workers = max(available_processors() - 1, 1)  # one is left for the timing
        self._compile = import_module("gcscale.cuda.compiler").compile_kernel  # it needs the `cuda` extra
        self._architecture = cuda_device.context.architecture
        self._pool = ProcessPoolExecutor(self.workers, multiprocessing.get_context("spawn"), _follow_parent)
        self._started: dict[Variant, Future[bytes]] = {}

    def start(self, variant: Variant) -> Future[bytes]:
        if variant not in self._started:
            arguments = kernel_file(variant.kernel_name), variant.options, self._architecture
            self._started[variant] = self._pool.submit(self._compile, *arguments)
        return self._started[variant]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """A worker would otherwise wait for ever if the command were killed."""

    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
