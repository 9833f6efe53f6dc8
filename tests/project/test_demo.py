import sys

from PIL import Image

from tools import demo


def test_the_demo_halves_a_picture_and_keeps_earlier_results(tmp_path, monkeypatch):
    demo.draw_card(60, 80).save(tmp_path / "my photo.JPG")
    monkeypatch.setattr(demo, "FOLDER", tmp_path / "demo")
    monkeypatch.setattr(sys, "argv", ["demo", str(tmp_path / "my photo.JPG")])
    for name in ("my photo-half.JPG", "my photo-half-2.JPG"):
        assert demo.main() == 0
        with Image.open(tmp_path / "demo" / name) as result:
            assert result.size == (40, 30)
