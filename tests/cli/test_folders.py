"""Which files are read, where they are written, and what is never overwritten."""

import errno
import os
import stat
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from gcscale.cli import atomic
from gcscale.cli.messages import Refusal
from tests.cli.samples import assert_resized, files, opened, picture, save


def test_a_folder_keeps_its_tree_and_names(resize):
    names = ["IMG_1.JPG", "my caf\xe9/cafe\u0301 1.png", "sub/deep/-a.b.tiff", "x" * 251 + ".png"]
    save(*(f"in/{name}" for name in names))
    for stray in ("notes.txt", ".DS_Store", "._IMG_1.JPG"):
        Path("in", stray).write_text("no picture")
    result = resize("in -o out --width 20")
    assert result.status == 0
    assert result.err == "gcscale: skipped, as not named like pictures: in/notes.txt\n"
    assert files("out") == names


def test_each_output_comes_from_its_own_input(resize):
    save(*(f"in/{number}.png" for number in range(30)))
    assert resize("in -o out --width 20 --format TIF --jobs 4").status == 0
    for number in range(30):
        assert_resized(opened(f"out/{number}.tif"), picture(seed=number))


@pytest.mark.parametrize("output", ["out", "v1.2/"])
def test_one_file_into_a_folder(resize, output):
    save("a.png")
    assert resize(f"a.png -o {output} --width 20").status == 0
    assert files(output) == ["a.png"]


def test_bad_files_are_named_and_the_rest_go_on(resize):
    save("in/a.png", "in/z.png")
    Path("in/bad.png").write_text("<html>")
    Path("in/phone.heic").write_text("...")
    Path("in/dangling.png").symlink_to("nowhere")
    result = resize("in missing.png -o out --width 20")
    assert result.status == 1
    assert files("out") == ["a.png", "z.png"]
    assert all(
        name in result.err for name in ("bad.png", "phone.heic", "dangling.png", "missing.png", "4 of 6")
    )


def test_a_folder_without_pictures_fails(refused):
    os.mkdir("in")
    assert "no pictures" in refused("in -o out --width 20")


def test_earlier_results_inside_the_input_are_not_inputs(resize):
    save("in/a.png")
    for _ in range(2):
        assert resize("in -o in/small --scale 0.5 --overwrite").status == 0
    assert files("in") == ["a.png", "small/a.png"]


def test_linked_folders_are_followed_but_not_in_circles(resize):
    save("elsewhere/a.png", "in/b.png")
    Path("in/linked").symlink_to("../elsewhere")
    Path("in/loop").symlink_to(".")
    assert resize("in -o out --width 20").status == 0
    assert files("out") == ["b.png", "linked/a.png"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a/x.png b/x.png -o out", "a/x.png and b/x.png"),
        ("a b -o out --overwrite", "a/x.png and b/x.png"),
        ("a -o out --format webp", "a/x.jpg and a/x.png"),
        ("a -o a/x.png/", "not a folder"),
        ("a -o out.png", "output folder"),
        ("c -o . --overwrite", "also an input"),
    ],
)
def test_clashes_refuse_the_whole_command(refused, words, cause):
    save("a/x.png", "a/x.jpg", "b/x.png", "c/x.png", "c/c/x.png")
    assert cause in refused(f"{words} --width 20", status=2)


def test_a_file_named_twice_is_resized_once(resize):
    save("a.png")
    assert resize("a.png ./a.png . -o . --scale 0.5 --overwrite").status == 0
    assert opened("a.png").size == (20, 15)


@pytest.mark.parametrize("output", ["a.png", "b.png", "."])
def test_nothing_is_replaced_without_overwrite(refused, output):
    save("a.png", "b.png")
    assert "--overwrite" in refused(f"a.png -o {output} --width 20")


def test_permissions_follow_the_umask_or_the_replaced_file(resize):
    save("a.png", "private.png")
    os.chmod("private.png", 0o600)
    Path("link.png").symlink_to("private.png")
    previous = os.umask(0o027)
    try:
        assert resize("a.png -o new.png --width 20").status == 0
        assert resize("a.png -o link.png --width 20 --overwrite").status == 0
    finally:
        os.umask(previous)
    assert [stat.S_IMODE(os.stat(name).st_mode) for name in ("new.png", "private.png")] == [0o640, 0o600]
    assert Path("link.png").is_symlink()
    assert opened("private.png").size == (20, 15)


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_file_that_appears_meanwhile_is_not_replaced(monkeypatch, hard_links):
    def no_links(*args):
        raise PermissionError(errno.EPERM, "as on FAT")

    if not hard_links:
        monkeypatch.setattr(os, "link", no_links)
    atomic.write(Path("out"), b"first", overwrite=False)
    with pytest.raises(Refusal, match="exists"):
        atomic.write(Path("out"), b"late", overwrite=False)
    assert (files(), Path("out").read_bytes()) == (["out"], b"first")


def test_awkward_names_stay_on_one_printable_line(resize):
    os.mkdir("in")
    good, bad = os.fsdecode(b"caf\xe9.png"), os.fsdecode(b"\xff\n\x1b[2J.png")
    save(f"in/{good}")
    Path("in", bad).write_text("no picture")
    result = resize("in -o out --width 20")
    assert files("out") == [good]
    assert result.err.startswith(r"gcscale: in/\xff\n\x1b[2J.png: ")


@pytest.mark.parametrize(("share_bytes", "together"), [(1 << 20, 2), (1, 1)])
def test_files_overlap_unless_memory_is_short(resize, monkeypatch, share_bytes, together):
    save("in/a.png", "in/b.png")
    met, write = threading.Barrier(2, timeout=30 if together == 2 else 0.1), atomic.write

    def write_in_company(*args):
        with suppress(threading.BrokenBarrierError):
            met.wait()
        write(*args)

    monkeypatch.setattr(atomic, "write", write_in_company)
    monkeypatch.setattr("gcscale.cli.resize._SHARE_BYTES", share_bytes)
    assert resize("in -o out --width 20 --jobs 2").status == 0
    assert met.broken == (together == 1)


def test_whatever_is_read_when_named_is_read_in_a_folder(resize):
    os.mkdir("in")
    formats = {"a.j2k": "JPEG2000", "b.jpf": "JPEG2000", "c.dib": "BMP", "d.jif": "JPEG", "nameless": "PNG"}
    for name, format in (formats | {"backup.jpg.orig": "JPEG"}).items():
        picture().save(f"in/{name}", format)
    Path("in/README").write_text("no picture")
    assert resize("in -o out --width 20").status == 0
    assert {name: opened(f"out/{name}").format for name in files("out")} == formats
    assert Path("out/a.j2k").read_bytes()[:4] == b"\xff\x4f\xff\x51"  # a bare codestream


@pytest.mark.parametrize("output", ["out", "in"])
def test_skip_existing_finishes_an_interrupted_run(resize, output):
    save("in/a.png", "in/sub/b.png")
    words = f"-o {output}/ --fit 20x20 --format webp --skip-existing"
    assert resize(f"in/a.png {words}").status == 0
    finished = os.stat(f"{output}/a.webp")
    Path("in/a.png").write_text("no longer read")
    for _ in range(2):
        result = resize(f"in {words}")
        assert (result.status, result.err) == (0, "")
    assert os.stat(f"{output}/a.webp").st_ino == finished.st_ino
    assert opened(f"{output}/sub/b.webp").size == (20, 15)
