"""Decoding the first pictures while NumPy and the kernel load, which takes as long as several photos."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Self

from gcscale.cli.reading import Picture, open_picture

_MOST_PIXELS = 50_000_000


class HeadStart:
    """Its threads take the paths in order, until the first call of `take`."""

    def __init__(self, paths: Sequence[Path], threads: int, max_pixels: int) -> None:
        self._waiting, self._room, self._max_pixels = iter(paths), _MOST_PIXELS, max_pixels
        self._lock = threading.Lock()
        self._begun: dict[Path, SimpleQueue[Picture | None]] = {}
        self._threads = [threading.Thread(target=self._work) for _ in paths[:threads]]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting = iter(())
        for thread in self._threads:
            thread.join()

    def take(self, path: Path) -> Picture | None:
        """The picture, if it was begun and came out well."""
        with self._lock:
            self._waiting, begun = iter(()), self._begun.pop(path, None)
        return None if begun is None else begun.get()

    def _work(self) -> None:
        while True:
            with self._lock:
                if (path := next(self._waiting, None)) is None:
                    return
                result = self._begun[path] = SimpleQueue()
            picture = None
            # Whoever takes the file reads it again, and says what is wrong with it.
            with suppress(Exception), open_picture(path, self._max_pixels) as file:
                picture = file.load() if self._reserve(file.pixels) else None
            result.put(picture)

    def _reserve(self, pixels: int) -> bool:
        with self._lock:
            self._room -= pixels
            if self._room < 0:
                self._waiting = iter(())
            return self._room >= 0
