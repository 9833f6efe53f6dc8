"""Running another library's preprocessing beside ours, on images that show where they could differ."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gcscale.conventions.pillow import release_of
from gcscale.core.errors import ArgumentError, GCScaleError
from gcscale.core.types import Array, Size
from gcscale.preprocess.geometry import parse_geometry
from gcscale.preprocess.processors.keywords import Keywords
from gcscale.runtime import backends

Constructor = Callable[..., Any]  # `Preprocess` itself
ModelInputs = dict[str, Any]  # a model's inputs by name

# Tall enough to meet a cap on the long side; tiny; and the shape of an ordinary photograph, both ways up.
_SIZES = ((61, 83), (333, 97), (19, 26), (157, 235), (211, 140))
_LARGE_SIZES = ((359, 271), (701, 523), (1201, 907), (2003, 1501))
_FLAT = (40, 120, 220)  # tells the channels apart
# In levels of an 8-bit pixel. Float32 sums and coordinates account for about a thousandth.
_NOISE = 0.01
# Where a library filters in float32 and then rounds to bytes, this share of them may fall the other way.
_TIES = 0.01
_ROUND_FLOATS = ("torchvision-v1", "tflite")


class Original:
    """The other library's preprocessing of probe images. `run` takes a list of (height, width, channels)
    arrays, and `convert` makes each the kind of frame that gcscale is then given."""

    def __init__(
        self, name: str, run: Callable[[list[Any]], ModelInputs], convert: Callable[[Array], Any]
    ) -> None:
        self.name, self.convert, self._run = name, convert, run
        self.failure: Exception | None = None
        self._results: dict[Any, ModelInputs | None] = {}

    def outputs(self, images: list[Array]) -> ModelInputs | None:
        """None for images that the library itself refuses."""
        key = tuple((image.shape, image[0].tobytes()) for image in images)
        if key not in self._results:
            try:
                with warnings.catch_warnings(action="ignore"):
                    self._results[key] = self._run([self.convert(image) for image in images])
            except Exception as error:
                self._results[key], self.failure = None, error
        return self._results[key]

    def takes_images(self) -> bool:
        return any(self.outputs([noise(size)]) is not None for size in (_SIZES[0], _LARGE_SIZES[1]))


def installed_pillow() -> str:
    """The `like` of the Pillow that the other library will call."""
    import PIL

    return {13: "pillow", 12: "pillow-12", 10: "pillow-10"}[release_of(PIL.__version__)]


def as_pillow_image(pixels: Array) -> Any:
    from PIL import Image

    return Image.fromarray(pixels)


def noise(size: Size, channels: int = 3) -> Array:
    return np.random.default_rng(size).integers(0, 256, (*size, channels), np.uint8)


def prove(original: Original, readings: Sequence[Keywords], build: Constructor) -> Keywords:
    """The first of the readings that gives the original's outputs on every probe.

    They differ only in their arithmetic, which a library chooses in code and not by an attribute.
    """
    probes = list(_probes(readings[0]))
    if sum(original.outputs(images) is not None for images in probes) < 3:
        raise refusal(original.name, f"it fails on plain images, with {original.failure!r}")
    faults = []
    for options in readings:
        try:
            wrong = next((images for images in probes if not agrees(original, options, build, images)), None)
        except GCScaleError as error:
            faults.append(str(error))
            continue
        if wrong is None:
            return options
        if not faults:
            faults.append(_diagnose(original, options, build, wrong))
    raise refusal(original.name, faults[0])


def refusal(name: str, reason: str) -> ArgumentError:
    return ArgumentError(f"Preprocess cannot stand in for {name}: {reason}")


def agrees(original: Original, options: Keywords, build: Constructor, images: list[Array]) -> bool:
    """True also where the library refuses the images."""
    theirs = original.outputs(images)
    return theirs is None or _difference(theirs, _ours(original, options, build, images), options) is None


def _ours(original: Original, options: Keywords, build: Constructor, images: list[Array]) -> ModelInputs:
    # Neither backend opens a device, so the caller may still fork.
    pre = build(**options, backend="cpu" if backends.has_numba() else "reference")
    outputs: ModelInputs = pre.model_inputs(
        [original.convert(image) for image in images], return_tensors="np"
    )
    return outputs


def _probes(options: Keywords) -> Iterator[list[Array]]:
    """Noise, in which a shift of one pixel or another filter changes nearly every value."""
    geometry = parse_geometry(options)

    def placed(size: Size) -> Any:
        return geometry.place(np.array([[size[1]], [size[0]]]))

    sizes = list(_SIZES)
    # Libraries centre a picture differently where the spare pixels are odd, and by whether half is even.
    wanted = {1, 3}
    for width in range(100, 140):
        crops = placed((89, width))
        if found := wanted.intersection((np.abs(crops.scaled[::-1, 0] - crops.canvas) % 4).tolist()):
            sizes.append((89, width))
            wanted -= found
    # Only a picture that shrinks shows whether the filter is widened.
    shrinking = (size for size in _LARGE_SIZES if (placed(size).scaled < 0.95 * placed(size).lengths).any())
    sizes.append(next(shrinking, _LARGE_SIZES[1]))
    yield from ([noise(size)] for size in sizes)
    yield [noise(size) for size in _SIZES[-2:]]  # a batch is padded to its largest


def _pixels_key(options: Keywords) -> str:
    inputs = options.get("inputs") or {"pixel_values": "pixels"}
    holds = {key: kind["of"] if isinstance(kind, dict) else kind for key, kind in inputs.items()}
    return str(next(key for key in holds if holds[key] == "pixels"))


def _level(options: Keywords) -> float:
    """How far the tensor moves for one level of an 8-bit pixel."""
    per_level = 1 / 255 if options.get("frame_dtype") == "float32" else 1
    return float(per_level * options["rescale"] / np.abs(options.get("std", 1)).min())


def _difference(theirs: ModelInputs, ours: ModelInputs, options: Keywords) -> str | None:
    """The name of the first output that differs."""
    if missing := set(theirs) ^ set(ours):
        return min(missing)
    pixels = _pixels_key(options)
    for key in sorted(theirs, key=lambda key: key != pixels):
        their, our = np.asarray(theirs[key]), np.asarray(ours[key])
        if their.shape != our.shape or their.dtype != our.dtype:
            return key
        if not (_close(their, our, options) if key == pixels else np.array_equal(their, our)):
            return key
    return None


def _close(theirs: Array, ours: Array, options: Keywords) -> bool:
    errors, level = np.abs(np.subtract(theirs, ours, dtype=np.float32)), _level(options)
    if options["like"] in _ROUND_FLOATS and not options.get("as_float"):
        return bool(errors.max() <= (1 + _NOISE) * level and (errors > _NOISE * level).mean() <= _TIES)
    return bool(errors.max() <= _NOISE * level)


def _diagnose(original: Original, options: Keywords, build: Constructor, images: list[Array]) -> str:
    """Which step makes the outputs for these images differ."""
    theirs, ours = original.outputs(images) or {}, _ours(original, options, build, images)
    if set(theirs) != set(ours):
        return f"its outputs are {', '.join(theirs)}, and only {', '.join(ours)} can be made"
    key = str(_difference(theirs, ours, options))
    their, our = np.asarray(theirs[key]), np.asarray(ours[key])
    where = "on an image of " + " and one of ".join(f"{each.shape[0]}x{each.shape[1]}" for each in images)
    if their.shape != our.shape:
        return f"the output size differs: {where}, its {key} has shape {their.shape}, not {our.shape}"
    if their.dtype != our.dtype:
        return f"the dtype differs: its {key} is {their.dtype}, not {our.dtype}"
    if key != _pixels_key(options):
        return f"its {key} differs {where}"
    largest = np.abs(np.subtract(their, our, dtype=np.float64)).max() / _level(options)
    step = _differing_step(original, options, build, images, their, our)
    return f"the {step} differs: {where}, values are up to {largest:.3g} levels of 255 apart"


def _differing_step(
    original: Original, options: Keywords, build: Constructor, images: list[Array], their: Array, our: Array
) -> str:
    # On one flat colour neither the filter nor the offset can show.
    flat = [np.broadcast_to(np.uint8(_FLAT), image.shape).copy() for image in images]  # type: ignore[arg-type]
    if (expected := original.outputs(flat)) is not None:
        key = _pixels_key(options)
        made = _ours(original, options, build, flat)[key]
        errors = np.subtract(np.asarray(expected[key]), made, dtype=float)
        wrong = np.abs(errors) > _level(options) / 2
        if wrong.any():
            middle = wrong[..., wrong.shape[-2] // 2, wrong.shape[-1] // 2]
            everywhere = middle.any() and wrong[..., 0, 0].any()
            return "normalisation or channel order" if everywhere else "padding"
    for rows in range(-2, 3):
        for columns in range(-2, 3):
            moved = np.roll(our, (rows, columns), (-2, -1))
            if (rows or columns) and np.isclose(their, moved, rtol=0, atol=_level(options)).mean() > 0.9:
                return "crop offset"
    return "resize (its filter, or the size that it scales to)"
