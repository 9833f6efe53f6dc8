"""The options of one resize, and the interface of a convention that turns them into tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from gcscale.core.plan import Arithmetic, Rounding
from gcscale.core.tables import AxisTable
from gcscale.core.types import BorderMode, DataType, InterpolationPolicy, SamplingPolicy, Size

Box = tuple[float, float, float, float]  # left, top, right, bottom
Edges = tuple[float, float] | None  # where a box starts and ends on one axis


class Sampling(NamedTuple):
    """The options that bear on the tables of both axes, in a form that is quick to hash."""

    interpolation_policy: InterpolationPolicy
    border_mode: BorderMode
    centred: bool
    align_corners: bool
    antialias: bool

    def ratio(self, src_size: Any, size: Any) -> tuple[Any, Any]:
        """Two whole numbers: outputs lie the first over the second source pixels apart."""
        if not self.align_corners:
            return src_size, size
        return src_size - (size > 1), size - (size > 1)


@dataclass(frozen=True)
class ScaleKernelInfo:
    """Compute Library's six fields, then ours."""

    interpolation_policy: InterpolationPolicy
    border_mode: BorderMode
    constant_border_value: float | tuple[float, ...] = 0
    sampling_policy: SamplingPolicy = SamplingPolicy.CENTER
    use_padding: bool = True
    align_corners: bool = False
    antialias: bool = False
    box: Box | None = None
    alpha: bool = False
    # The (y, x) factors that the size came from, for libraries that sample by them.
    scale: tuple[float, float] | None = None
    # None gives Compute Library's numbers where it defines them, and gcscale's own elsewhere.
    convention: "Convention | None" = None

    @cached_property
    def sampling(self) -> Sampling:
        centred = self.sampling_policy is SamplingPolicy.CENTER
        return Sampling(
            self.interpolation_policy, self.border_mode, centred, self.align_corners, self.antialias
        )

    @cached_property
    def edges(self) -> tuple[Edges, Edges]:
        """Those of `box` on x, and on y."""
        box = self.box
        return ((box[0], box[2]), (box[1], box[3])) if box else (None, None)


@dataclass(frozen=True)
class Request:
    """The options as a user gave them. None means the convention's default."""

    policy: InterpolationPolicy = InterpolationPolicy.BILINEAR
    antialias: bool | None = None
    sampling: SamplingPolicy | None = None  # TOP_LEFT with align_corners
    align_corners: bool = False
    border: BorderMode | None = None
    border_value: float | tuple[float, ...] = 0
    box: Box | None = None
    alpha: bool = False
    scale: tuple[float, float] | None = None

    def completed(
        self, convention: "Convention", *, antialias: bool, sampling: SamplingPolicy, border: BorderMode
    ) -> ScaleKernelInfo:
        """This request, with the given defaults where it is silent."""
        return ScaleKernelInfo(
            self.policy,
            self.border or border,
            self.border_value,
            self.sampling or sampling,
            align_corners=self.align_corners,
            antialias=antialias if self.antialias is None else self.antialias,
            box=self.box,
            alpha=self.alpha,
            scale=self.scale,
            convention=convention,
        )


@dataclass(slots=True)
class Source:
    """What a convention may know about the input."""

    height: int
    width: int
    channels: int
    data_type: DataType
    channels_last: bool
    # Start and end of the valid rows and columns, where they are not all valid.
    valid_y: tuple[int, int] | None = None
    valid_x: tuple[int, int] | None = None


AxisRule = Callable[[int, int], AxisTable]  # (inputs, outputs) to a table. A `Rule` builds many at once


@dataclass(slots=True, eq=False)
class Recipe:
    x: AxisRule
    y: AxisRule
    arithmetic: Arithmetic
    rounding: Rounding = Rounding.HALF_EVEN


@dataclass(frozen=True)
class Convention(ABC):
    """One library's way to resize. Instances are values: hashable and picklable."""

    name: ClassVar[str]
    default_filter: ClassVar[InterpolationPolicy] = InterpolationPolicy.BILINEAR  # what filter=None means
    requantizes: ClassVar[bool] = False  # whether the result may have another scale and zero point

    @abstractmethod
    def kernel_info(self, request: Request) -> ScaleKernelInfo:
        """Fill in the library's defaults. Raise ArgumentError for what it cannot do."""

    @abstractmethod
    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        """The rules for this input. Cheap: the rules build the tables. Raise for a dtype it lacks."""

    def scaled_size(self, size: Size, scale: tuple[float, float]) -> Size:
        """The output size for a pair of factors."""
        return max(1, int(size[0] * scale[0] + 0.5)), max(1, int(size[1] * scale[1] + 0.5))

    def regime(self, info: ScaleKernelInfo, src_size: tuple[Any, Any], size: tuple[Any, Any]) -> Any:
        """A small integer for sizes, or an array of them for arrays of sizes.

        Sizes in one regime share a recipe, so that hundreds of crops are planned without a call
        each. A convention whose recipe depends on the sizes overrides this.
        """
        return 0

    def common_recipe(self, info: ScaleKernelInfo, source: Source) -> Recipe | None:
        """A recipe that gives every regime's results for sources of this type and channels, if one does."""
        return None
