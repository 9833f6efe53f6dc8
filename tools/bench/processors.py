"""Models' own preprocessing beside `Preprocess.from_processor`, on photos of differing sizes."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gcscale

from .rows import Row, Rows
from .timing import Call, Options, mismatch, seconds_a_call, time_peers
from .work import noise

# Each model's class in transformers, and how many photos go into a call.
_MODELS = {
    "CLIP": 32,
    "ViT": 32,
    "Siglip2": 32,
    "Segformer": 16,
    "Detr": 8,
    "Sam": 8,
    "Qwen2VL": 8,
}
_SIDES = (360, 1025)  # each side of a photo is drawn from this range
_BATCHES = 300  # so that no call is repeated
_WARMING_CALLS = 40  # by when compiling and building tables ahead of need have stopped
_TARGETS = {"cpu": 5, "cuda": 3}  # how many times as fast as the peer
_TOLERANCES = {"cpu": 1e-5, "cuda": 0.018}  # on CUDA both round float32 sums, so a level may differ
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def processors(device: str, options: Options) -> Rows:
    for model, count in _MODELS.items():
        yield model, partial(_compare, model, max(1, count // options.shrink), device, False, options)
    if device == "cpu":
        yield "CLIP-pil", partial(_compare, "CLIP", max(1, 32 // options.shrink), device, True, options)
    yield "train", partial(_training, max(1, 64 // options.shrink), device, options)
    if device == "cpu":
        yield "masks", partial(_instance_masks, max(1, 50 // options.shrink), options)


def _tensors(count: int, device: str) -> Callable[[], Callable[[], list[Any]]]:
    """A maker of endless batches, the same for every contender. No two photos have one size."""
    import torch

    memory = torch.from_numpy(noise((count, 3 * _SIDES[1] ** 2))).to(device)
    sizes = np.random.default_rng(0).integers(*_SIDES, (_BATCHES, count, 2)).tolist()
    batches = [
        [row[: 3 * h * w].view(3, h, w) for row, (h, w) in zip(memory, each, strict=True)] for each in sizes
    ]
    return lambda: itertools.cycle(batches).__next__


def _pillow_images(count: int) -> Callable[[], Callable[[], list[Any]]]:
    """Each batch is drawn from eight times as many images."""
    from PIL import Image

    random = np.random.default_rng(0)
    images = [
        Image.fromarray(noise((*size, 3))) for size in random.integers(*_SIDES, (8 * count, 2)).tolist()
    ]
    batches = [[images[at] for at in random.permutation(len(images))[:count]] for _ in range(_BATCHES)]
    return lambda: itertools.cycle(batches).__next__


def _waiter(device: str) -> Callable[[], None] | None:
    import torch

    return torch.cuda.synchronize if device == "cuda" else None


def _timed(work: str, ours: Call, peers: dict[str, Call], target: float, options: Options) -> Row:
    for _ in range(_WARMING_CALLS):
        ours.run()
    row = Row(work, seconds_a_call(ours, options.block_s))
    time_peers(
        row, {name: partial(Call, call.run, wait=call.wait) for name, call in peers.items()}, options, None, 1
    )
    row.target = row.best and row.best / target
    return row


def _compare(model: str, count: int, device: str, as_pillow: bool, options: Options) -> Row:
    import transformers

    processor = getattr(transformers, f"{model}ImageProcessor")()
    pre, wait = gcscale.Preprocess.from_processor(processor), _waiter(device)
    batches = _pillow_images(count) if as_pillow else _tensors(count, device)
    ours, theirs = batches(), batches()
    kind = "Pillow images" if as_pillow else "uint8 tensors"
    row = _timed(
        f"{model}, {count} {kind} of sides {_SIDES[0]} to {_SIDES[1] - 1}",
        Call(lambda: pre.model_inputs(ours()), wait=wait),
        {"transformers": Call(lambda: processor(theirs(), return_tensors="pt"), wait=wait)},
        _TARGETS[device],
        options,
    )
    photos = ours()[:2]
    expected = processor(photos, return_tensors="pt")
    for key, value in pre.model_inputs(photos).items():
        row.fault = row.fault or mismatch(
            value.cpu().numpy(), expected[key].cpu().numpy(), _TOLERANCES[device]
        )
    return row


def _training(count: int, device: str, options: Options) -> Row:
    """RandomResizedCrop, a flip and normalisation. Drawing the boxes is left out for both."""
    import torch
    from torchvision.transforms.v2 import functional

    batches, random = _tensors(count, device)(), np.random.default_rng(0)
    jobs = []
    for _ in range(_BATCHES):
        photos = batches()
        sides = np.array([photo.shape[:0:-1] for photo in photos])
        lengths = (sides * random.uniform(0.3, 1, sides.shape)).astype(int)
        corners = random.integers(0, sides - lengths + 1)
        jobs.append((photos, np.hstack([corners, corners + lengths]), random.random(count) < 0.5))

    def chain(photos: list[Any], boxes: Any, flips: Any) -> Any:
        crops = []
        for photo, (left, top, right, bottom), flip in zip(photos, boxes.tolist(), flips, strict=True):
            crop = functional.resized_crop(photo, top, left, bottom - top, right - left, [224, 224])
            crops.append(crop.flip(-1) if flip else crop)
        return functional.normalize(functional.to_dtype(torch.stack(crops), scale=True), _MEAN, _STD, True)

    pre, indices = gcscale.Preprocess((224, 224), like="torchvision", mean=_MEAN, std=_STD), np.arange(count)

    def call(photos: list[Any], boxes: Any, flips: Any) -> Any:
        return pre(photos, boxes, frame_indices=indices, flip=flips)[0]

    ours, theirs, wait = itertools.cycle(jobs), itertools.cycle(jobs), _waiter(device)
    row = _timed(
        f"Crop, flip and normalise {count} uint8 tensors to 224x224",
        Call(lambda: call(*next(ours)), wait=wait),
        {"torchvision v2": Call(lambda: chain(*next(theirs)), wait=wait)},
        2,
        options,
    )
    expected = chain([photo.cpu() for photo in jobs[0][0]], *jobs[0][1:])
    row.fault = mismatch(call(*jobs[0]).cpu().numpy(), expected.numpy(), 1e-5)
    return row


def _instance_masks(count: int, options: Options) -> Row:
    """A segmenter's masks, each wanted within its object's box of a 1080p frame."""
    import cv2

    random = np.random.default_rng(0)
    (placement,) = gcscale.Preprocess((640, 640), fit="letterbox")(noise((1080, 1920, 3)))[1]
    masks, lengths = random.random((count, 160, 160), np.float32), random.integers(60, 600, (count, 2))
    corners = random.integers(0, (1920, 1080) - lengths)
    boxes = np.hstack([corners, corners + lengths])

    def by_hand() -> list[Any]:
        """Each box is widened to whole pixels of the mask, which are 12 of the frame's."""
        parts = []
        for mask, (left, top, right, bottom) in zip(masks, boxes.tolist(), strict=True):
            cut = mask[35 + top // 12 : 36 + bottom // 12, left // 12 : 1 + right // 12]
            grown = cv2.resize(cut, None, fx=12, fy=12)
            parts.append(grown[top % 12 :, left % 12 :][: bottom - top, : right - left])
        return parts

    ours = Call(lambda: placement.restore(masks, within=boxes))
    row = _timed(
        f"Restore {count} masks of 160x160, each within its box", ours, {"OpenCV": Call(by_hand)}, 1, options
    )
    left, top, right, bottom = boxes[-1]
    row.fault = mismatch(
        ours.run()[-1], cv2.resize(masks[-1, 35:125], (1920, 1080))[top:bottom, left:right], 1e-4
    )
    return row
