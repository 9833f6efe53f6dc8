"""The extension point: a convention turns options into a rule for each axis, and says how to round."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import floor
from typing import TYPE_CHECKING, Any, ClassVar

from gcscale.core.plan import Arithmetic, Rounding
from gcscale.core.rule import AxisRule
from gcscale.core.types import DataType, InterpolationPolicy, Size

if TYPE_CHECKING:  # the options name their convention, so each type mentions the other
    from gcscale.core.kernel_info import Request, ScaleKernelInfo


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
    def kernel_info(self, request: "Request") -> "ScaleKernelInfo":
        """Fill in the library's defaults. Raise ArgumentError for what it cannot do."""

    @abstractmethod
    def recipe(self, info: "ScaleKernelInfo", source: Source, size: Size) -> Recipe:
        """The rules for this input. Cheap: the rules build the tables. Raise for a dtype it lacks."""

    def scaled_size(self, size: Size, scale: tuple[float, float]) -> Size:
        """The output size for a pair of factors."""
        # Unlike `int`, `floor` leaves torch's symbolic lengths symbolic.
        return max(1, floor(size[0] * scale[0] + 0.5)), max(1, floor(size[1] * scale[1] + 0.5))

    def for_axes(self, count: int, part: slice) -> "Convention":
        """Itself, for one or two of the `count` axes that a call resizes. One of them is a row's width."""
        return self

    def regime(self, info: "ScaleKernelInfo", src_size: tuple[Any, Any], size: tuple[Any, Any]) -> Any:
        """A small integer for sizes, or an array of them for arrays of sizes.

        Sizes in one regime share a recipe, so that hundreds of crops are planned without a call
        each. A convention whose recipe depends on the sizes overrides this.
        """
        return 0

    def common_recipe(self, info: "ScaleKernelInfo", source: Source) -> Recipe | None:
        """A recipe that gives every regime's results for sources of this type and channels, if one does."""
        return None
