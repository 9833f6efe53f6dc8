"""A GeoTIFF covers the same ground after a resize."""

import numpy as np
import pytest
import tifffile

SCALE, TIEPOINTS, MATRIX, KEYS, GDAL = 33550, 33922, 34264, 34735, 42112
PLACES = {
    "tiepoint": {SCALE: (10, 10, 0), TIEPOINTS: (0, 0, 0, 5000, 9000, 0)},
    "matrix": {MATRIX: (10, 0, 0, 5000, 0, -10, 0, 9000, 0, 0, 0, 0, 0, 0, 0, 1)},
}


def save_map(place, raster_type=1):
    keys = (1, 1, 0, 2, 1025, 0, 1, raster_type, 3072, 0, 1, 32633)
    items = '<Item name="STATISTICS_MEAN" sample="0">3</Item><Item name="SCALE" sample="0">0.1</Item>'
    tags = [(code, "d", len(value), value) for code, value in PLACES[place].items()]
    tags += [(KEYS, "H", len(keys), keys), (GDAL, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")]
    tifffile.imwrite("in.tif", np.zeros((20, 40), np.float32), extratags=tags)
    return keys


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("options", "raster_type", "expected"),  # the width and height of a pixel, then x and y of the first
    [
        ("--size 10x10", 1, (40, 20, 5000, 9000)),
        ("--size 10x10", 2, (40, 20, 5015, 8995)),  # coordinates are of the pixels' centres
        ("--cover 5x5", 1, (40, 40, 5100, 9000)),
    ],
)
def test_georeferencing_follows_the_size(resize, place, options, raster_type, expected):
    keys = save_map(place, raster_type)
    assert resize(f"in.tif -o out.tif {options}").status == 0
    with tifffile.TiffFile("out.tif") as file:
        tags = {tag.code: tag.value for tag in file.pages[0].tags}
    if place == "matrix":
        actual = (tags[MATRIX][0], -tags[MATRIX][5], tags[MATRIX][3], tags[MATRIX][7])
    else:
        (width, height, _), (column, row, _, x, y, _) = tags[SCALE], tags[TIEPOINTS]
        actual = (width, height, x - column * width, y + row * height)
    assert actual == pytest.approx(expected)
    assert tags[KEYS] == keys
    assert tags[GDAL] == '<GDALMetadata><Item name="SCALE" sample="0">0.1</Item></GDALMetadata>'


def test_other_formats_say_that_it_is_gone(resize):
    save_map("tiepoint")
    assert "without its georeferencing" in resize("in.tif -o out.npy --width 4").err
    assert resize("in.tif -o out.tif --width 4 --strip").err == ""
    with tifffile.TiffFile("out.tif") as file:
        assert not file.is_geotiff
