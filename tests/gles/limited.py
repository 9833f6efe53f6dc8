"""The process's device, held to smaller limits than it has."""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from unittest import mock

from gcscale.gles.device import get_device
from gcscale.gles.launch import GLPipeline
from gcscale.gles.memory import GLPool
from gcscale.gles.slabs import Slabs
from gcscale.gpu.plan.limits import MARGIN_BYTES, Limits
from gcscale.runtime import bind

FLOOR = Limits()  # a phone's GPU with no extension
TINY = Limits(storage_block_bytes=16 << 10, groups=5)


@dataclass
class Usage:
    dispatches: int = 0
    largest_buffer_bytes: int = 0


@contextmanager
def limited(limits):
    """Drivers enforce few limits, so every range and grid is checked here.

    The device stays the same, and so do its compiled programs. It keeps a feature only if `limits` has it.
    """
    device, usage = get_device(), Usage()
    features = {name: getattr(device.limits, name) and on for name, on in vars(limits).items() if on is True}
    limits = replace(limits, **{**features, "es_shaders": device.limits.es_shaders})

    def check_range(_, buffer, start, size_bytes, **__):
        assert 0 < size_bytes <= limits.storage_block_bytes
        assert (MARGIN_BYTES + start) % limits.bind_alignment_bytes == 0
        assert 0 <= MARGIN_BYTES + start <= buffer.size_bytes - size_bytes

    def check_grid(_, groups, *__, **___):
        usage.dispatches += 1
        assert all(1 <= count <= limits.groups for count in groups), groups

    def note_size(_, size_bytes, **__):
        usage.largest_buffer_bytes = max(usage.largest_buffer_bytes, size_bytes)

    bind.cache.clear()  # what is cached was planned for other limits
    device.synchronize()  # which also takes back the dropped tensors
    try:
        with (
            mock.patch.object(device, "slabs", Slabs(device.memory)),
            mock.patch.object(device, "limits", limits),
            mock.patch.object(device, "verdicts", None),  # a trial would count in `usage`
            watching(GLPipeline, bind_src=check_range, bind_dst=check_range, dispatch=check_grid),
            watching(GLPool, take=note_size, take_staging=note_size),
        ):
            yield usage
            device.synchronize()
    finally:
        bind.cache.clear()


def watching(owner, **watchers):
    """Show each method's arguments to its watcher first."""

    def wrap(method, watcher):
        def watched(*arguments, **keywords):
            watcher(*arguments, **keywords)
            return method(*arguments, **keywords)

        return watched

    wrapped = {name: wrap(getattr(owner, name), watcher) for name, watcher in watchers.items()}
    return mock.patch.multiple(owner, **wrapped)
