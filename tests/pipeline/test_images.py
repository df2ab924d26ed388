import subprocess

import pytest
from PIL import Image

from pipeline.support import needs_ffmpeg


@pytest.mark.parametrize(("fit", "size"), [("contain", (10, 5)), ("cover", (10, 10)), ("stretch", (10, 10))])
def test_resize(host, folder, fit, size):
    picture = Image.new("RGB", (80, 40), "blue")
    picture.paste("red", (0, 0, 8, 40))
    picture.save(folder / "-a.png")
    host.ok("resize", input_path=folder / "-a.png", output_path=folder / "%b.png", width=10, height=10, fit=fit)
    result = Image.open(folder / "%b.png")
    assert (result.size, result.getpixel((0, 2))[0] > 128) == (size, fit != "cover")


def test_sixteen_bit_grey_is_not_clipped(host, folder):
    Image.new("I;16", (8, 8), 128 * 257).save(folder / "a.png")
    for name, value in (("b.png", 128 * 257), ("b.jpg", 128)):
        host.ok("resize", input_path=folder / "a.png", output_path=folder / name, width=4)
        assert Image.open(folder / name).getpixel((1, 1)) == value


@needs_ffmpeg
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bit_colour_loses_its_depth_only_if_allowed(host, folder, name):
    picture = "-v error -f lavfi -i color=red:8x8 -frames:v 1 -pix_fmt rgb48le"
    subprocess.run(["ffmpeg", *picture.split(), name], cwd=folder, check=True)
    source, target = folder / name, folder / "b.png"
    assert "allow_8_bit" in host.refusal("resize", input_path=source, output_path=target, width=4)
    assert "allow_8_bit" in host.refusal("composite", base_path=source, overlay_path=source, output_path=target)
    host.ok("resize", input_path=source, output_path=target, width=4, allow_8_bit=True)
    host.ok("resize", input_path=source, output_path=folder / "b.jpg", width=4)


@pytest.mark.parametrize(("blend", "mixed"), [("over", (100, 50, 127)), ("multiply", (100, 50, 0))])
def test_composite(host, folder, blend, mixed):
    Image.new("RGB", (4, 4), (200, 100, 0)).save(folder / "a.png")
    Image.new("RGBA", (3, 3), (0, 0, 254, 255)).save(folder / "b.png")
    files = {"base_path": folder / "a.png", "overlay_path": folder / "b.png", "output_path": folder / "c.png"}
    host.ok("composite", **files, x=-1, y=2, opacity=0.5, blend=blend)
    result = Image.open(folder / "c.png")
    assert [result.getpixel(at) for at in ((1, 2), (2, 2), (1, 1))] == [mixed, (200, 100, 0), (200, 100, 0)]


def test_a_failure_keeps_the_file(host, folder):
    (file := folder / "a.png").write_text("no picture")
    assert host.refusal("resize", input_path=file, output_path=file, width=1).startswith("file_exists")
    assert "cannot identify" in host.refusal("resize", input_path=file, output_path=file, width=1, overwrite=True)
    assert file.read_text() == "no picture"
