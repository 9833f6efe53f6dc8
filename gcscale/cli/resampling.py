"""From the command's options to a size, a crop and a call of `gcscale.resize`."""

import argparse
from typing import Any

import numpy as np
from PIL import Image

import gcscale
from gcscale.cli.picture import Picture, rounded
from gcscale.core.kernel_info import Box
from gcscale.core.types import Array, Size


class Resampler:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args, self.like_pillow = args, (args.like or "").lower().startswith("pillow")
        self._options = {name: getattr(args, name) for name in ("filter", "antialias", "like", "sampling")}
        self._takes_box_and_alpha = self.like_pillow or args.like is None
        self.keeps_indices = args.filter == "nearest" or self.like_pillow
        # A filter that the library lacks is one mistake, not one for each file.
        gcscale.resize(np.zeros((2, 2), np.float32), (3, 3), backend="reference", **self._options)

    def output_size(self, size: Size) -> Size:
        """With --scale, a library's own rounding may differ from this by a pixel."""
        args, (height, width) = self._args, size
        if args.scale:
            return max(1, int(height * args.scale + 0.5)), max(1, int(width * args.scale + 0.5))
        rows, columns = args.size or args.cover or (args.height, args.width)
        if args.fit:
            wide = width * args.fit[0] >= height * args.fit[1]
            rows, columns = (None, min(args.fit[1], width)) if wide else (min(args.fit[0], height), None)
        rows = rows or max(1, int(height * columns / width + 0.5))
        return rows, columns or max(1, int(width * rows / height + 0.5))

    def shrink_on_load(self, size: Size) -> int:
        """The most that a JPEG decoder may shrink by, leaving a factor of two for the filter."""
        args, (height, width) = self._args, self.output_size(size)
        averages = args.filter != "nearest" and args.antialias is not False
        allowed = averages and not args.like and args.sampling in (None, "center")
        return next((n for n in (8, 4, 2) if allowed and 2 * n <= min(size[0] / height, size[1] / width)), 1)

    def crop(self, box: Box) -> Box:
        """The part of `box` that is resized: with --cover, the middle."""
        if not self._args.cover:
            return box
        (left, top, right, bottom), (height, width) = box, self._args.cover
        x = max(0, (right - left - (bottom - top) * width / height) / 2)
        y = max(0, (bottom - top - (right - left) * height / width) / 2)
        return left + x, top + y, right - x, bottom - y

    def resize(self, src: Any, layout: str | None, box: Box, size: Size, **options: Any) -> Any:
        """`options` replace the command's."""
        args = self._args
        options = self._options | {"layout": layout, "backend": args.backend} | options
        if self._takes_box_and_alpha:
            options["box"] = box if args.cover or not args.like else None
        elif args.cover:
            sides = ((box[1], box[3] - box[1]), (box[0], box[2] - box[0]))
            rows, columns = (slice(int(at), int(at) + max(1, round(length))) for at, length in sides)
            src = src[..., rows, columns] if str(layout).endswith("W") else src[..., rows, columns, :]
        # Some libraries sample by the factor, not by the sizes.
        options |= {"scale": args.scale} if args.scale and args.like else {"size": size}
        return gcscale.resize(src, **options)

    def resize_picture(self, picture: Picture, box: Box, size: Size) -> Array:
        args, pixels, dtype = self._args, picture.pixels, picture.pixels.dtype
        if args.filter == "nearest" or (self.like_pillow and picture.space in ("1", "P")):
            return np.asarray(self.resize(pixels, "HWC", box, size, filter="nearest"))
        wide = np.result_type(dtype, np.float32 if args.like or args.backend == "gles" else np.float64)
        hole = float((nodata := picture.metadata.nodata) or 0)  # NumPy rounds it to a float picture's type
        if nodata and (holes := np.isnan(pixels) if np.isnan(hole) else pixels == hole).any():
            # The mean of the pixels that have a value, where they make up half or more.
            sums = self.resize(np.where(holes, 0, pixels).astype(wide), "HWC", box, size)
            weights = self.resize((~holes).astype(wide), "HWC", box, size)
            return rounded(np.where(weights >= 0.499, sums / weights.clip(0.499), hole), dtype)
        if self.like_pillow and dtype.kind == "i" and dtype.itemsize <= 4 and picture.mode == "L":
            image = Image.fromarray(pixels[..., 0].astype(np.int32))  # as Pillow opens it
            return rounded(np.atleast_3d(self.resize(image, None, box, size)), dtype)
        if not self._takes_box_and_alpha and picture.transparent:
            picture.notes.append(f"as in {args.like}, alpha is filtered like a colour: expect fringes")
        alpha = picture.has_alpha and self._takes_box_and_alpha
        if dtype.kind in "iu" and dtype.itemsize > 2:  # `gcscale.resize` filters no integers so wide
            return rounded(self.resize(pixels.astype(wide), "HWC", box, size, alpha=alpha), dtype)
        return np.asarray(self.resize(pixels, "HWC", box, size, alpha=alpha))
