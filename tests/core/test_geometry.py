import pytest

from gcscale import (
    AccessWindowHorizontal,
    AccessWindowStatic,
    ArgumentError,
    DataLayout,
    DataType,
    InterpolationPolicy,
    PaddingSize,
    SamplingPolicy,
    Steps,
    TensorInfo,
    ValidRegion,
    Window,
    calculate_max_window,
    calculate_valid_region_scale,
    ceil_to_multiple,
    update_window_and_padding,
)
from tests import golden


def recorded(kind):
    chosen = [case for case in golden.cases("geometry") if case["kind"] == kind]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["id"])


def listed(window):
    return [list(dimension) for dimension in window][:4]


def described(info):
    return {
        "rank": info.rank,
        "padding": list(info.padding),
        "strides": list(info.strides_bytes),
        "offset": info.offset_first_element_bytes,
        "total_size": info.total_size_bytes,
    }


# Where upstream's answer is corrupt: the formula for each edge, worked by hand and clamped.
CORRECTED = {
    "geometry_072": {"anchor": [22, 2, 0, 0], "shape": [0, 58, 1, 1]},
    "geometry_084": {"anchor": [3, 0, 0, 0], "shape": [26, 4, 1, 1]},
    "geometry_085": {"anchor": [1, 0, 0, 0], "shape": [0, 3, 1, 1]},
    "geometry_086": {"anchor": [0, 2, 0, 0], "shape": [5, 0, 2, 1]},
    "geometry_125": [[0, 32, 8], [0, 12, 3], [1, 3, 1], [0, 3, 1]],
    "geometry_126": [[0, 16, 16], [4, 4, 3], [0, 2, 1], [1, 2, 1]],
}


@recorded("valid_region")
def test_valid_region(case):
    given = case["params"]
    src = TensorInfo(
        given["input_shape"][::-1],
        DataType.F32,
        DataLayout[given["layout"]],
        valid_region=ValidRegion(**given["input_region"]),
    )

    region = calculate_valid_region_scale(
        src,
        given["output_shape"][::-1],
        InterpolationPolicy[given["policy"]],
        SamplingPolicy[given["sampling"]],
        given["border_undefined"],
    )

    assert region == ValidRegion(**CORRECTED.get(case["id"], case["result"]["valid_region"]))


def test_a_wider_filter_leaves_a_narrower_valid_region():
    src = TensorInfo((10, 10), DataType.F32)

    region = calculate_valid_region_scale(
        src, (20, 20), InterpolationPolicy.BICUBIC, SamplingPolicy.CENTER, True
    )

    # Output 3 samples at 1.25 and reads 0..3; output 2 samples at 0.75 and reads -1.
    assert region.span(0) == region.span(1) == (3, 17)


@recorded("max_window")
def test_max_window(case):
    given = case["params"]

    window = calculate_max_window(
        ValidRegion(**given["region"]), Steps(*given["steps"]), given["skip_border"], given["border"]
    )

    assert listed(window) == CORRECTED.get(case["id"], case["result"]["window"])


@recorded("padding")
def test_padding(case):
    given = case["params"]
    info = TensorInfo(given["shape"][::-1], DataType[given["dtype"]])

    for padding in given["extend_padding"]:
        info.extend_padding(PaddingSize(*padding))
    if given["auto_padding"]:
        info.auto_padding()

    assert described(info) == case["result"]["info"]
    assert info.offset_element_bytes(given["coordinates"]) == case["result"]["element_offset"]


@recorded("slices")
def test_slices_keep_their_shift(case):
    given = case["params"]
    window, rank = Window(given["window"]), given["slice_rank"]

    part = window.first_slice_window(rank)
    part.shift(0, given["shift_x"])
    slid = [listed(part)]
    while window.slide_window_slice(part, rank):
        slid.append(listed(part))
    window.shift(0, given["shift_x"])

    assert slid == [listed(each) for each in window.slices(rank)] == case["result"]["slices"]


@recorded("gc_configure")
def test_window_and_padding_of_a_kernel(case):
    given, result = case["params"], case["result"]
    src, dst = (
        TensorInfo(
            given[f"{side}_shape"][::-1],
            DataType.F16,
            padding=given[f"{side}_padding"],
            is_resizable=not given["allocated"],
        )
        for side in ("input", "output")
    )
    window = calculate_max_window(dst, Steps(given["step"]))

    changed = update_window_and_padding(
        window, AccessWindowStatic(src, *given["input_access"]), AccessWindowHorizontal(dst, 0, given["step"])
    )

    assert changed == result["window_changed"]
    if not golden.noted(case, "Q7"):
        assert listed(window) == result["window"]
        assert (described(src), described(dst)) == (result["input"], result["output"])
        assert ValidRegion(**result["valid_region"]) == calculate_valid_region_scale(
            src,
            dst,
            InterpolationPolicy.NEAREST_NEIGHBOR,
            SamplingPolicy[given["sampling"]],
            given["border_mode"] == "UNDEFINED",
        )


@pytest.mark.parametrize(("x", "expected"), [(0, (0, 8, 4)), (-1, (4, 12, 4))])
def test_horizontal_access_shrinks_the_window_to_the_steps_that_fit(x, expected):
    info = TensorInfo((3, 10), DataType.U8, padding=(0, 1, 0, 0), is_resizable=False)
    window = calculate_max_window(info, Steps(4))

    assert update_window_and_padding(window, AccessWindowHorizontal(info, x, 4))
    assert window.x == expected


def test_split_windows_tile_the_whole():
    window = Window([(0, 20, 4), (2, 9, 1)])

    parts = [window.split_window(0, index, 3) for index in range(3)]

    assert [part.x for part in parts] == [(0, 4, 4), (4, 12, 4), (12, 20, 4)]
    for part in parts:
        window.check_subwindow(part)


@pytest.mark.parametrize("x", [(2, 10, 4), (0, 24, 4), (0, 8, 2), (-4, 8, 4), (8, 4, 4)], ids=str)
def test_a_subwindow_off_the_steps_or_outside_is_refused(x):
    with pytest.raises(ArgumentError, match="dimension 0"):
        Window([(0, 20, 4)]).check_subwindow(Window([x]))


def test_an_empty_window_has_no_slices():
    assert list(Window([(0, 4, 1), (0, 4, 1), (0, 1, 1), (2, 2, 1)]).slices_3d()) == []


def test_ceil_to_multiple():
    assert [ceil_to_multiple(value, 4) for value in (0, 1, 4, 5)] == [0, 4, 4, 8]


def test_one_or_two_numbers_give_all_four_sides():
    assert PaddingSize() == (0, 0, 0, 0)
    assert PaddingSize(1) == (1, 1, 1, 1)
    assert PaddingSize(1, 2) == (1, 2, 1, 2)
    assert PaddingSize(top=1) == (1, 0, 0, 0)


@pytest.mark.parametrize("arguments", [("float32",), (DataType.F32, "NHWC")])
def test_a_tensor_info_refuses_names_in_place_of_members(arguments):
    with pytest.raises(TypeError, match="member of DataType"):
        TensorInfo((1, 2, 3, 4), *arguments)
