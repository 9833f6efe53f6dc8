"""A file that replaces its own input keeps what it held, or is refused."""

import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

from tests.cli.samples import opened, picture

Tag, Ifd = ExifTags.Base, ExifTags.IFD
XMP = b'<rdf:RDF xmlns:rdf="r"><rdf:Description>%s</rdf:Description></rdf:RDF>'


def hdr_avif():
    exif = Image.Exif()
    exif[Tag.Copyright] = "CC0"
    picture().save(path := Path("in.avif"), exif=exif, speed=10)
    data = path.read_bytes()
    path.write_bytes(data[: (at := data.index(b"nclx") + 7)] + b"\x10" + data[at + 1 :])  # PQ


def appended(name, tail):
    picture().save(name)
    Path(name).write_bytes(Path(name).read_bytes() + tail)


PLANE = np.zeros((30, 40), np.uint16)
HOLDERS = {
    "EXIF and XMP": hdr_avif,
    "metadata": lambda: appended("in.jp2", struct.pack(">I4s", 8 + len(XMP), b"xml ") + XMP),
    "its metadata": lambda: tifffile.imwrite("in.tif", PLANE, ome=True),
    "tag": lambda: tifffile.imwrite("in.tif", PLANE, extratags=[(65001, "s", 0, "stage at 4 mm")]),
    "exposure": lambda: tifffile.imwrite("in.tif", PLANE, metadata={"axes": "YX", "exposure": 0.5}),
    "video": lambda: appended("in.jpg", b"\0\0\0\x18ftypmp42"),
    "gain map": lambda: appended("in.jpg", b'\xff\xd8hdrgm:GainMapMax="2"'),
    "faces": lambda: picture().save("in.jpg", xmp=XMP % b'<mwg-rs:Regions mwg-rs:Name="Ada"/>'),
}


@pytest.mark.parametrize("what", HOLDERS)
def test_what_cannot_be_kept_is_not_overwritten(refused, resize, what):
    HOLDERS[what]()
    (path,) = Path().iterdir()
    message = refused(f"{path} -o {path} --width 20 --overwrite")
    assert "would lose" in message
    assert what in message
    assert resize(f"{path} -o out/ --width 20").status == 0


def test_a_maker_note_stays_where_its_offsets_point(resize):
    exif, note = Image.Exif(), b"serial 4711 at an offset"
    exif.update({Tag.Orientation: 1, Tag.XResolution: 72, Tag.YResolution: 72})
    exif[Ifd.Exif] = {Tag.ExifImageWidth: 40, Tag.ExifImageHeight: 30, Tag.MakerNote: note}
    picture().save("in.jpg", exif=exif, comment="Our holiday")
    before = opened("in.jpg").info["exif"].index(note)
    assert resize("in.jpg -o copy.jpg --width 20 --keep-location").status == 0
    assert note not in Path("copy.jpg").read_bytes()
    assert resize("in.jpg -o in.jpg --width 20 --overwrite").status == 0
    result = opened("in.jpg")
    assert result.getexif().get_ifd(Ifd.Exif) == {Tag.MakerNote: note}
    assert (result.info["exif"].index(note), result.info["comment"]) == (before, b"Our holiday")


def test_a_png_keeps_imagemagicks_keywords_and_xmp(resize):
    chunks, keyword = PngImagePlugin.PngInfo(), b"\x1c\2\x19\0\6bridge"
    for name, body in {"iptc": keyword, "xmp": XMP % b"five stars"}.items():
        chunks.add_text(f"Raw profile type {name}", f"\n{name}\n{len(body):8}\n{body.hex()}\n")
    picture().save("in.png", pnginfo=chunks)
    assert resize("in.png -o in.png --width 20 --overwrite").status == 0
    info = opened("in.png").info
    assert keyword.hex() in info["Raw profile type iptc"]
    assert b"five stars" in info["xmp"]
