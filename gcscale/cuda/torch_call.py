"""A repeated call on torch tensors, which looks at nothing but the stream and the addresses."""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from gcscale.cuda.device import PER_THREAD_STREAM, is_capturing

SKEW = 15  # the low bits of an address, on which the loads of a plan depend
_KEPT_LAUNCHES = 256


@cache
def torch_stream_getter() -> Callable[[int], int]:
    """torch's public way builds a Stream object, which takes longer than a small resize. Triton and torch's
    own generated code use this one."""
    getter: Callable[[int], int] = sys.modules["torch"]._C._cuda_getCurrentRawStream
    return getter


def make_torch_call(
    general: Callable[[Any, Any], Any],
    prepare: Callable[[Any, Any], Any],
    allocate: Callable[[], Any],
    ordinal: int,
    src_bytes: int | Sequence[int],
    dst_bytes: int,
    profiles: Sequence[object],
) -> Callable[[Any, Any], Any]:
    """`general`, for tensors of known signatures. Each stream and alignment takes that way once.

    Args:
        prepare: gives the launch from a `src` to a tensor, or None if it will yet change.
        allocate: makes a result.
        src_bytes: from the source's first byte to its last; or, if it is `Planes`, each plane's.
        profiles: is not empty while calls have to be timed, which only `general` does.
    """
    current_stream, runs = torch_stream_getter(), dict[object, Callable[..., None]]()

    def first_call(src: Any, target: Any, stream: int, key: object) -> Any:
        general(src, target)
        if key not in runs and stream != PER_THREAD_STREAM and not (stream and is_capturing(stream)):
            if len(runs) >= _KEPT_LAUNCHES:
                runs.clear()
            if launch := prepare(src, target):
                runs[key] = launch.bind()
        return target

    def call(src: Any, out: Any) -> Any:
        target = allocate() if out is None else out
        stream, reads, writes = current_stream(ordinal), src.data_ptr(), target.data_ptr()
        src_skew, dst_skew = reads & SKEW, writes & SKEW
        run = runs.get(key := (stream, src_skew, dst_skew))
        if run is None or profiles or (stream and is_capturing(stream)):
            return first_call(src, target, stream, key)
        if -src_bytes < reads - writes < dst_bytes:  # type: ignore[operator]
            return general(src, out)  # which finds out whether they really overlap
        run(reads - src_skew, writes - dst_skew)
        return target

    def call_on_planes(planes: Any, out: Any) -> Any:
        target = allocate() if out is None else out
        stream, writes, skews, origins = current_stream(ordinal), target.data_ptr(), [], []
        for tensor, size_bytes in zip(planes.tensors, src_bytes, strict=True):  # type: ignore[arg-type]
            reads = tensor.data_ptr()
            if -size_bytes < reads - writes < dst_bytes:
                return general(planes, out)
            skews.append(reads & SKEW)
            origins.append(reads & ~SKEW)
        run = runs.get(key := (stream, writes & SKEW, *skews))
        if run is None or profiles or (stream and is_capturing(stream)):
            return first_call(planes, target, stream, key)
        run(origins[0], writes & ~SKEW, origins[1:])
        return target

    return call if isinstance(src_bytes, int) else call_on_planes
