"""From camera frames to a model's input. This package only plans; the backends' workloads do the work."""

from gcscale.preprocess.pipeline import Preprocess
from gcscale.preprocess.placement import Placement, Placements

__all__ = ["Placement", "Placements", "Preprocess"]
