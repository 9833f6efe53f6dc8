"""Tensors share large buffers, so that one dispatch can read a whole list of them."""

from bisect import bisect

from gcscale.core.errors import DeviceError
from gcscale.gles.memory import GLBuffer, GLPool
from gcscale.gpu.memory import size_class
from gcscale.gpu.plan.limits import MARGIN_BYTES

# As shares of a storage block: the largest part, and the first and the largest slab.
_PARTS, _FIRST_SLABS, _LARGEST_SLABS = 16, 32, 8
_LARGEST_PART_BYTES = 32 << 20


class SlabPart(GLBuffer):
    """A stretch of a slab, with margins of its own."""

    def __init__(self, slabs: "Slabs", whole: GLBuffer, start: int, size_bytes: int) -> None:
        self.memory, self.handle, self.size_bytes = whole.memory, whole.handle, size_bytes
        self.origin, self._slabs, self._whole = start + MARGIN_BYTES, slabs, whole

    @property
    def whole(self) -> GLBuffer:
        return self._whole

    def release(self) -> None:
        self._slabs.put(self)


class Slabs:
    """Each new slab doubles their total, and an empty one goes back to the pool. Use it with the device
    locked."""

    def __init__(self, memory: GLPool) -> None:
        self._memory = memory
        self._holes: dict[GLBuffer, list[tuple[int, int]]] = {}  # for each slab: starts and ends, in order

    def take(self, size_bytes: int) -> GLBuffer:
        """A part; or a buffer of its own, if it is large."""
        limits, needed = self._memory.device.limits, size_class(size_bytes)
        if needed > min(limits.storage_block_bytes // _PARTS, _LARGEST_PART_BYTES):
            return self._memory.take(size_bytes)
        if part := self._carve(needed):
            return part
        least, most = (limits.storage_block_bytes // share for share in (_FIRST_SLABS, _LARGEST_SLABS))
        total = sum(slab.size_bytes for slab in self._holes)
        try:
            slab = self._memory.take(min(max(total, least, needed), most) - 2 * MARGIN_BYTES)
        except DeviceError:  # there may yet be room for the tensor alone
            return self._memory.take(size_bytes)
        self._holes[slab] = [(needed, slab.size_bytes)]
        return SlabPart(self, slab, 0, needed)

    def put(self, part: SlabPart) -> None:
        holes, start = self._holes[part.whole], part.origin - MARGIN_BYTES
        end = start + part.size_bytes
        first = last = bisect(holes, (start, end))
        if first and holes[first - 1][1] == start:
            first, start = first - 1, holes[first - 1][0]
        if last < len(holes) and holes[last][0] == end:
            last, end = last + 1, holes[last][1]
        holes[first:last] = [(start, end)]
        if end - start == part.whole.size_bytes:
            del self._holes[part.whole]
            part.whole.release()

    def _carve(self, size_bytes: int) -> SlabPart | None:
        for slab, holes in self._holes.items():
            for index, (start, end) in enumerate(holes):
                if end - start >= size_bytes:
                    holes[index : index + 1] = [(start + size_bytes, end)] if end - start > size_bytes else []
                    return SlabPart(self, slab, start, size_bytes)
        return None
