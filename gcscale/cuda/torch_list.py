"""A list of torch's CUDA tensors as a `FrameTable`. Each step is one pass over the list, in C."""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from gcscale.core.frame_list import FIELD, SHAPE, STRIDES, FrameTable, measure_frames
from gcscale.core.types import Array, DataLayout
from gcscale.cuda.memory import Address
from gcscale.operands.recording import make_guard

_KEPT_LISTS = 64
_kind, _shape = attrgetter("dtype", "requires_grad"), attrgetter("shape")
# A rig of cameras brings the same tensors again and again. By their addresses and layout: what the last list
# there was like, its table, and once it has come twice, a quick test for it.
_known: dict[Hashable, tuple[Hashable, FrameTable | None, Callable[..., bool] | None]] = {}


def read_torch_list(images: Sequence[Any], element_bytes: int, layout: DataLayout) -> FrameTable | None:
    """None if they have to be opened one by one."""
    tensor = sys.modules["torch"].Tensor
    try:
        addresses = tuple(map(tensor.data_ptr, images))
        before, table, guard = _known.get((addresses, layout), (None, None, None))
        if guard is not None and guard(*images):
            return table
        steps = tuple(map(tensor.stride, images))
    except RuntimeError:  # one has no strides or no memory, which opening it will explain
        return None
    devices, kinds = set(map(tensor.get_device, images)), set(map(_kind, images))
    if len(devices) > 1 or len(kinds) > 1 or any(map(tensor.is_neg, images)):
        return None
    now = tuple(map(_shape, images)), steps, addresses, element_bytes
    if len(_known) >= _KEPT_LISTS:
        _known.clear()
    if now == before:
        _known[addresses, layout] = now, table, make_guard(*images)
    else:
        _known[addresses, layout] = now, (table := _frame_table(*now, layout)), None
    return table


def _frame_table(
    shapes: tuple[Any, ...], steps: tuple[Any, ...], addresses: tuple[int, ...], size: int, layout: DataLayout
) -> FrameTable | None:
    """Of images of `size` bytes an element. None unless they all have two axes, or all three."""
    count, rank = len(shapes), len(shapes[0])
    if rank > 3 or len(set(map(len, shapes))) > 1:
        return None
    numbers = np.fromiter(chain.from_iterable(shapes + steps), np.int64, 2 * count * rank)
    columns = _blank_columns(count, size).copy()
    columns[FIELD.address] = addresses
    sides = columns[SHAPE.start : STRIDES.stop].reshape(2, 3, count)
    sides[:, :rank] = numbers.take(_places(count, rank, layout))
    if columns.item(FIELD.channels, 0) == 1:  # a stride means nothing on an axis of length 1
        columns[FIELD.channel_stride] = 1
    if size > 1:
        sides[1] *= size
    table = measure_frames(columns)
    # Where such an axis is a side, `View.strided` mends its stride. Frames of differing channels are refused.
    mended = min(table.lowest.height, table.lowest.width) < 2
    return None if mended or table.lowest.channels != table.highest.channels else table


@lru_cache(maxsize=16)
def _blank_columns(count: int, size: int) -> Array:
    columns = np.ones((len(FIELD), count), np.int64)
    columns[FIELD.buffer], columns[FIELD.element_bytes] = id(Address(0).whole), size
    return columns


@lru_cache(maxsize=16)
def _places(count: int, rank: int, layout: DataLayout) -> Array:
    """Among all the shapes and then all the strides: for those two, each image's height, width and
    channels."""
    order = (1, 2, 0) if rank == 3 and layout is DataLayout.NCHW else range(rank)
    return np.arange(2 * count * rank).reshape(2, count, rank).swapaxes(1, 2).take(order, 1)
