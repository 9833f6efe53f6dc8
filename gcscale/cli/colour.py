"""Keeping a picture's look when the description of its colours cannot go with it."""

import argparse
from contextlib import suppress

import imagecodecs
import numpy as np

from gcscale.cli.formats import AVIF, NPY, PNG, Format
from gcscale.cli.messages import Refusal
from gcscale.cli.picture import Picture, rounded, white_of
from gcscale.core.types import Array

# By their numbers in H.273, which PNG's cICP chunk uses. The rest are shown as sRGB is.
_SRGB = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)  # x and y of white, red, green and blue
_BT2020 = (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046)
_PRIMARIES = {9: _BT2020, 12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06)}
_GAMMAS, _HDR_CURVES = {5: 2.8, 8: 1.0}, (b"\x10", b"\x12")


def fit_colours(picture: Picture, format: Format, args: argparse.Namespace) -> None:
    """Keep the description of the colours where it can be kept; otherwise convert them to sRGB."""
    space, metadata, own_profile = picture.space, picture.metadata, picture.metadata.profile
    # A background that is not grey, or is RGB under CMYK, can only be laid under sRGB.
    tinted = picture.has_alpha and args.background and (len(set(args.background)) > 1 or space == "CMYK")
    to_rgb = space in ("L", "CMYK") and (tinted or (format.holds("RGB") and not format.holds(space)))
    described = format.metadata and not (args.strip or tinted or to_rgb)  # the output can say its space
    hdr = metadata.png_colour.get(b"cICP", b"")[1:2] in _HDR_CURVES
    if described and (format is PNG or (format is AVIF and hdr)):
        return
    if hdr and format is not NPY:
        raise Refusal("its HDR colours would look wrong; write AVIF or PNG, without --strip")
    profile, metadata.profile, metadata.png_colour = own_profile or _profile_of_chunks(picture), None, {}
    # Arrays, deep pictures and a library's numbers are wanted for their values.
    if described and (own_profile or args.like or (picture.white != 255 and not args.depth)):
        metadata.profile = profile
    elif profile and not to_rgb and (format is NPY or args.like):
        if not (format is NPY and args.strip):
            picture.notes.append("its colour profile is left out, and the values are not converted to sRGB")
    elif profile or to_rgb:
        if space == "P":
            picture.palette[:, :3] = _as_srgb(picture.palette[None, :, :3], profile)[0]
        else:
            picture.space = "RGB" if to_rgb or space == "CMYK" else space
            rgb = _as_srgb(picture.pixels[..., : len(space)], profile)[..., : len(picture.space)]
            picture.pixels = np.concatenate([rgb, picture.pixels[..., len(space) :]], axis=2)
        if space == "CMYK" or (profile and not args.strip):
            picture.notes.append("its colours were converted to sRGB")
        if own_profile and format.metadata and not args.strip:
            metadata.profile = imagecodecs.cms_profile("srgb")


def _profile_of_chunks(picture: Picture) -> bytes | None:
    """An ICC profile that says what its PNG chunks do. None stands for sRGB."""
    chunks = picture.metadata.png_colour
    points = tuple(np.frombuffer(chunks.get(b"cHRM", b""), ">u4") / 1e5) or _SRGB
    gamma = 1e5 / (int.from_bytes(chunks.get(b"gAMA", b"")) or 45455)
    if codes := chunks.get(b"cICP", b"\1\x0d" if b"sRGB" in chunks else b""):
        points, gamma = _PRIMARIES.get(codes[0], _SRGB), _GAMMAS.get(codes[1], 2.2)
    near_srgb = abs(gamma - 2.2) < 0.05  # writers put 2.2 where they mean sRGB's curve
    if near_srgb and (picture.space in ("1", "L") or np.allclose(points, _SRGB, atol=0.002)):
        return None
    levels, kind = np.linspace(0, 1, 1024, dtype=np.float32), "gray" if picture.space in ("1", "L") else "rgb"
    curve = np.where(levels < 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    curve = curve if near_srgb else levels**gamma
    return imagecodecs.cms_profile(kind, whitepoint=points[:2], primaries=points[2:], transferfunction=curve)


def _as_srgb(colours: Array, profile: bytes | None) -> Array:
    name, dtype = {1: "gray", 3: "rgb", 4: "cmyk"}[colours.shape[2]], colours.dtype
    if profile and dtype.name in ("uint8", "uint16", "float16", "float32", "float64"):
        values = colours.astype(np.float32 if dtype.kind == "f" else dtype, order="C")
        with suppress(imagecodecs.CmsError):  # viewers ignore a profile that is damaged, or of another space
            srgb = imagecodecs.cms_profile("srgb")
            rgb = imagecodecs.cms_transform(values, profile, srgb, colorspace=name, outcolorspace="rgb")
            return rgb.reshape(*colours.shape[:2], 3).astype(dtype)
    if name != "cmyk":
        return np.broadcast_to(colours, (*colours.shape[:2], 3))
    white = float(white_of(colours))
    return rounded((white - colours[..., :3]) * (white - colours[..., 3:]) / white, dtype)
