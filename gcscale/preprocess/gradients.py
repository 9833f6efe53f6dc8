"""The gradient of `Preprocess`, for torch frames. Importing this imports torch.

The forward pass is the ordinary one. Backwards, torch undoes the patches, the channels' order and gains, and
the turn, and the transposed tables of each image's plan undo the resize.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from gcscale.axes.torch_autograd import EagerResize
from gcscale.core.derived.separable import Separable, whole_tables
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.plan import COLUMN, Arithmetic, Plan, Stages
from gcscale.core.types import DataLayout, DataType
from gcscale.preprocess.calls import Calls
from gcscale.preprocess.geometry import Crops
from gcscale.preprocess.placement import Placements
from gcscale.preprocess.reading.frames import Frames, layout_of
from gcscale.preprocess.reading.sources import SourceFormat
from gcscale.preprocess.settings import Settings
from gcscale.runtime import bind

Tensor = torch.Tensor


def attach_gradient(
    tensor: Tensor, frames: Sequence[Any], given: Frames, calls: Calls, placements: Placements, selects: bool
) -> Any:
    """Makes `tensor` a function of `frames`, which are one batch or a list. `selects` says that the call had
    boxes, frame indices or flips."""
    settings, crops = calls.settings, placements.crops
    if not settings.data_type.is_float:
        raise ArgumentTypeError(f"a tensor of {settings.data_type.value} has no gradient; use a float dtype")
    if selects and _overlap(crops):
        raise ArgumentError("boxes that overlap have no gradient; make a call for each, which torch adds up")
    images = [_upright(torch.as_tensor(frame), given.source, settings.rotate) for frame in frames]
    shapes, kept = [image.shape for image in images], calls.format_of(given)
    order, source, data_type = kept.parts[0].stages.channel_order, given.source, given.data_type
    is_uniform = not selects and calls.is_uniform(given)

    def backward(grad: Tensor) -> Sequence[Tensor]:
        grad = _undo_stages(_as_images(grad.float(), settings), settings, order, shapes[0][1])
        if not is_uniform:
            plans = kept.planner.plans(crops, placements.grids)[0] if len(crops) else []
            return _add_items(grad, plans, shapes, settings.backend)
        key = attach_gradient, calls.token, source, data_type, shapes[0], grad.device
        call: Any = bind.cache.get(key)
        if call is None:
            separable = _transposed(kept.planner.uniform(crops), shapes[0], grad.shape, data_type)
            call = EagerResize(separable, settings.backend).keep(key)
        return [call(grad)]

    return _Attached.apply([tensor], backward, *images)


class _Attached(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, result: list[Tensor], backward: Callable[..., Any], *images: Tensor) -> Tensor:
        """The result is in a list, or torch would take it for an input, which may not be changed in place."""
        ctx.run_backward = backward
        return result[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return None, None, *ctx.run_backward(grad)


def _upright(frame: Tensor, source: SourceFormat, degrees: int) -> Tensor:
    """As (batch, channels, height, width), and turned."""
    layout = layout_of(tuple(frame.shape), source)
    images = frame[:, None] if layout is None else frame[(None,) * (4 - frame.ndim)]
    images = images.movedim(3, 1) if layout is DataLayout.NHWC else images
    return images.rot90(degrees // 90, (2, 3)) if degrees else images


def _as_images(grad: Tensor, settings: Settings) -> Tensor:
    """As (slots, channels, height, width)."""
    patches = settings.patches
    if patches is None:
        return grad.movedim(3, 1) if settings.layout is DataLayout.NHWC else grad
    lengths = {"c": settings.channels, "t": patches.repeat, "y": patches.size, "x": patches.size}
    split = grad.reshape(-1, *map(lengths.__getitem__, patches.order))
    return split.permute(0, *[patches.order.index(axis) + 1 for axis in "tcyx"]).sum(1)


def _undo_stages(grad: Tensor, settings: Settings, order: Sequence[int] | None, channels: int) -> Tensor:
    """The gains stay Python numbers, since sending them to a GPU would wait for it."""
    gains = np.broadcast_to(np.divide(settings.rescale, settings.std), grad.shape[1]).tolist()
    loaded = grad.new_zeros((len(grad), channels, *grad.shape[2:]))
    for stored, gain in enumerate(gains):
        loaded[:, stored if order is None else order[stored]].add_(grad[:, stored], alpha=gain)
    return loaded


def _transposed(plan: Plan, src: Sequence[int], dst: Sequence[int], data_type: DataType) -> Separable:
    stages = Stages(data_type, DataType.F32)
    return Separable(tuple(src), (2, 3), whole_tables(plan, dst[2], dst[3]), Arithmetic(), stages).gradient()


def _add_items(grad: Tensor, plans: list[Plan], shapes: Sequence[Any], backend: str) -> list[Tensor]:
    totals = [grad.new_zeros(shape) for shape in shapes]
    for plan in plans:
        for index, (frame, slot) in enumerate(plan.items[:, [COLUMN.frame, COLUMN.slot]].tolist()):
            item = plan.single(index)
            total = totals[frame] if len(totals) > 1 else totals[0][frame : frame + 1]
            part = total[..., slice(*item.y.span), slice(*item.x.span)]
            item = item.replace(x=item.x.rebased(), y=item.y.rebased())
            shape = (*part.shape[:2], item.y.src_size, item.x.src_size)
            part += EagerResize(_transposed(item, shape, grad.shape, DataType.F32), backend)(
                grad[slot : slot + 1]
            )
    return totals


def _overlap(crops: Crops) -> bool:
    frames = np.zeros(len(crops)) if crops.frames is None else crops.frames
    meet = frames[:, None] == frames
    if crops.corners is not None:
        for low, high in zip(crops.corners, crops.corners + crops.lengths, strict=True):
            meet &= (low[:, None] < high) & (low < high[:, None])
    return bool(np.triu(meet, 1).any())
