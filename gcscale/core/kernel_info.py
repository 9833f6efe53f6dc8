"""The options of one resize: as a user gave them, and complete."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

# Conventions that users wrote import these two from here.
from gcscale.core.convention import Convention as Convention
from gcscale.core.convention import Recipe as Recipe
from gcscale.core.tables import either
from gcscale.core.types import BorderMode, InterpolationPolicy, SamplingPolicy

Box = tuple[float, float, float, float]  # left, top, right, bottom
Edges = tuple[float, float] | None  # where a box starts and ends on one axis


class Sampling(NamedTuple):
    """The options that bear on the tables of both axes, in a form that is quick to hash."""

    interpolation_policy: InterpolationPolicy
    border_mode: BorderMode
    centred: bool
    align_corners: bool
    antialias: bool

    @property
    def shift(self) -> float:
        """Where in an output pixel it samples."""
        return 0.5 if self.centred else 0.0

    def ratio(self, src_size: Any, size: Any) -> tuple[Any, Any]:
        """Two whole numbers: outputs lie the first over the second source pixels apart."""
        if not self.align_corners:
            return src_size, size
        return either(size > 1, src_size - 1, src_size), either(size > 1, size - 1, size)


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
    convention: Convention | None = None

    @cached_property
    def sampling(self) -> Sampling:
        centred = self.sampling_policy is SamplingPolicy.CENTER
        return Sampling(
            self.interpolation_policy, self.border_mode, centred, self.align_corners, self.antialias
        )

    @property
    def widens(self) -> bool:
        """Whether tables that shrink more have more taps."""
        policy = self.interpolation_policy
        return policy is InterpolationPolicy.AREA or (
            self.antialias and policy is not InterpolationPolicy.NEAREST_NEIGHBOR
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
        self, convention: Convention, *, antialias: bool, sampling: SamplingPolicy, border: BorderMode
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
