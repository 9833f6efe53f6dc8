"""torchvision's `Resize` on tensors: torch's `interpolate`, with other defaults and conversions."""

from dataclasses import dataclass, replace

from gcscale.conventions.exact import Exact
from gcscale.conventions.torch import Torch
from gcscale.core.convention import Recipe, Source
from gcscale.core.kernel_info import Request, ScaleKernelInfo
from gcscale.core.plan import Arithmetic, Precision
from gcscale.core.types import DataType, InterpolationPolicy, Size
from gcscale.support.cache import remembered

_STRICT = Arithmetic(Precision.STRICT)
_ANTIALIASED = (InterpolationPolicy.BILINEAR, InterpolationPolicy.BICUBIC)


@dataclass(frozen=True)
class Torchvision(Torch):
    """It antialiases unless told not to, and filters in float32 whatever torch cannot filter itself.

    With `in_floats` it does that to uint8 too, as v1 always does, and v2 does on CUDA. `on_cuda` then gives
    antialiased bytes the same filters at exact coordinates, whose tables a GPU can write for itself. That
    moves a sum by less than a tenth of a level.
    """

    name = "torchvision"
    default_filter = InterpolationPolicy.BILINEAR
    in_floats: bool = False
    on_cuda: bool = False

    @remembered
    def kernel_info(self, request: Request) -> ScaleKernelInfo:
        if request.antialias is None and request.policy in _ANTIALIASED:
            request = replace(request, antialias=True)
        return super().kernel_info(request)

    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        data_type = source.data_type.plain
        if data_type.is_float or (data_type is DataType.U8 and not self.in_floats):
            return super().recipe(info, source, size)
        if (
            self.on_cuda
            and data_type is DataType.U8
            and info.antialias
            and not (info.align_corners or info.scale)
        ):
            return Exact().recipe(info, source, size)
        recipe = super().recipe(info, replace(source, data_type=DataType.F32), size)
        if data_type is DataType.U8 and recipe.arithmetic.precision is Precision.FLOAT:
            recipe.arithmetic = _STRICT  # or a backend may filter bytes in fixed point, and tip more halves
        return recipe
