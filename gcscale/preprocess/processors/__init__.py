"""Reading other libraries' preprocessing as arguments of `Preprocess`. None of them is imported here:
a reader looks only at the object that it is handed."""

from typing import Any

from gcscale.core.errors import ArgumentTypeError
from gcscale.preprocess.processors import torchvision, transformers
from gcscale.preprocess.processors.keywords import Keywords
from gcscale.preprocess.processors.proof import Constructor


def read_processor(processor: Any, build: Constructor) -> Keywords:
    """Arguments with which `build` has been seen to give the processor's own tensors."""
    processor = getattr(processor, "image_processor", processor)  # a multimodal processor holds one
    packages = {kind.__module__.partition(".")[0] for kind in type(processor).__mro__}
    if isinstance(processor, type) or not callable(processor):
        packages = set()
    if "transformers" in packages and hasattr(processor, "val_transforms"):
        return torchvision.read(processor.val_transforms, build)  # its wrapper of a timm model
    if "transformers" in packages and hasattr(processor, "preprocess"):
        return transformers.read(processor, build)
    if packages & {"torchvision", "timm", "torch"}:
        return torchvision.read(processor, build)
    raise ArgumentTypeError(
        f"processor is a {type(processor).__name__}; pass a transformers image processor, a timm transform, "
        "or a torchvision preset or Compose"
    )
