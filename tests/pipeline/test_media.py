import struct
import subprocess

import psutil
import pytest
from PIL import Image

from harness import wait_for
from pipeline.support import needs_ffmpeg

pytestmark = needs_ffmpeg


def ffmpeg(*words):
    return subprocess.run(["ffmpeg", "-v", "error", *map(str, words)], capture_output=True, check=True).stdout


def reds(movie):
    """The red of each frame, to the nearest ten."""
    pixels = ffmpeg("-i", movie, "-vf", "format=rgb24,crop=1:1:8:8", "-f", "rawvideo", "-")
    return [round(red, -1) for red in pixels[::3]]


def frames(folder, names):
    for name, red in names.items():
        Image.new("RGB", (33, 17), (red, 20, 90)).save(folder / name)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Ten frames in a second, each redder by 20, with sound."""
    file = tmp_path_factory.mktemp("clip") / "-i 5%d 'x':.mkv"
    picture = "color=size=65x33:rate=10:duration=1,format=gbrp,scale=65:33,geq=r=20*N:g=20:b=90"
    ffmpeg("-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", "sine=duration=1", "-c:v", "ffv1", "-c:a", "flac", file)
    return file


def test_a_sequence_with_gaps_mixed_padding_and_odd_sides(host, folder):
    frames(folder, {"v2.-1.png": 40, "v2.000.png": 80, "v2.3.png": 120, "v2.0004.png": 200, "v3.0001.png": 250})
    (folder / "v2.0002.png").touch()
    given = {"input_pattern": folder / "v2.####.png", "output_path": folder / "-%d.mp4"}

    assert "[[1, 2]]" in host.refusal("sequence_to_mp4", **given) and not given["output_path"].exists()
    made = host.ok("sequence_to_mp4", **given, fps=12, gaps="hold")
    assert reds(given["output_path"]) == [40, 80, 80, 80, 120, 200]
    assert [made[key] for key in ("missing_frames", "width", "height", "duration_secs")] == [[[1, 2]], 34, 18, 0.5]

    assert host.refusal("sequence_to_mp4", **given, gaps="hold").startswith("file_exists")
    given |= {"input_pattern": folder / "v2.3.png", "overwrite": True}
    assert "[[1, 2]]" in host.refusal("sequence_to_mp4", **given, gaps="error")
    host.ok("sequence_to_mp4", **given, gaps="skip", start_frame=0)
    assert reds(given["output_path"]) == [80, 120, 200]


def test_a_negative_frame_names_its_whole_sequence(host, folder):
    frames(folder, {"a_-0002.png": 40, "a_-0001.png": 80, "a_0000.png": 120})
    host.ok("sequence_to_mp4", input_pattern=folder / "a_-0001.png", output_path=folder / "a.mp4")
    assert reds(folder / "a.mp4") == [40, 80, 120]


@pytest.mark.parametrize("kind", ["png", "webp", "tif"])
def test_what_is_clear_in_a_picture_with_straight_alpha_is_black(host, tmp_path, kind):
    for number, alpha in enumerate((0, 128, 255)):
        Image.new("RGBA", (32, 32), (200, 200, 200, alpha)).save(tmp_path / f"a.{number}.{kind}", lossless=True)
    host.ok("sequence_to_mp4", input_pattern=tmp_path / f"a.#.{kind}", output_path=tmp_path / "a.mp4")
    host.ok("thumbnail", input_path=tmp_path / f"a.1.{kind}", output_path=tmp_path / "a.jpg")
    assert (reds(tmp_path / "a.mp4"), reds(tmp_path / "a.jpg")) == ([0, 100, 200], [100])


def test_a_premultiplied_tiff_is_not_darkened_again(host, tmp_path):
    Image.new("RGBA", (32, 32), (100, 100, 100, 128)).save(tmp_path / "a.tif")
    straight, premultiplied = (struct.pack("<HHIH", 338, 3, 1, kind) for kind in (2, 1))
    content = (tmp_path / "a.tif").read_bytes()
    assert straight in content
    (tmp_path / "a.tif").write_bytes(content.replace(straight, premultiplied))
    host.ok("thumbnail", input_path=tmp_path / "a.tif", output_path=tmp_path / "a.jpg")
    assert reds(tmp_path / "a.jpg") == [100]


@pytest.mark.parametrize("kind", ["mp4", "mov", "mkv", "webm"])
def test_a_movie_keeps_its_subtitles(host, clip, tmp_path, kind):
    (tmp_path / "notes.srt").write_text("1\n00:00:00,000 --> 00:00:00,500\nFix the rim light\n")
    ffmpeg("-i", clip, "-i", tmp_path / "notes.srt", "-c", "copy", tmp_path / "notes.mkv")
    host.ok("transcode", input_path=tmp_path / "notes.mkv", output_path=tmp_path / f"a.{kind}")
    assert b"Fix the rim light" in ffmpeg("-i", tmp_path / f"a.{kind}", "-f", "srt", "-")


def test_subtitles_that_are_pictures_stop_no_conversion(host, clip, tmp_path):
    empty_page = [(0x16, struct.pack(">HHBHBBBB", 64, 64, 16, 0, 128, 0, 0, 0)), (0x80, b"")]  # As on a Blu-ray disc.
    segments = (b"PG" + struct.pack(">IIBH", 0, 0, kind, len(body)) + body for kind, body in empty_page)
    (tmp_path / "drawn.sup").write_bytes(b"".join(segments))
    (tmp_path / "notes.srt").write_text("1\n00:00:00,000 --> 00:00:00,500\nFix the rim light\n")
    given = "-i", clip, "-f", "sup", "-i", tmp_path / "drawn.sup", "-i", tmp_path / "notes.srt"
    ffmpeg(*given, "-map", "0", "-map", "1", "-map", "2", "-c", "copy", tmp_path / "disc.mkv")
    for name, kept in {"a.mkv": ["hdmv_pgs_subtitle", "ass"], "a.mp4": ["mov_text"]}.items():
        made = host.ok("transcode", input_path=tmp_path / "disc.mkv", output_path=tmp_path / name)
        assert [each["codec_name"] for each in made["streams"] if each["codec_type"] == "subtitle"] == kept
        assert ("left out" in made.get("warning", "")) == (name == "a.mp4")


def test_a_turned_movie_with_two_24_bit_tracks(host, tmp_path):
    made, movie = tmp_path / "made.mov", tmp_path / "turned.mov"
    ffmpeg("-filter_complex", "color=size=64x32:d=0.1;sine=d=0.1;sine=d=0.1", "-c:a", "pcm_s24le", made)
    ffmpeg("-i", made, "-map", 0, "-c", "copy", "-metadata:s:v", "rotate=90", movie)
    before = host.ok("media__probe", input_path=movie)
    after = host.ok("transcode", input_path=movie, output_path=tmp_path / "a.mp4")
    assert (before["width"], before["height"]) == (after["width"], after["height"]) == (32, 64)
    assert [stream["codec_name"] for stream in after["streams"]] == ["h264", "aac", "aac"]
    (sound,) = host.ok("transcode", input_path=movie, output_path=tmp_path / "a.wav")["streams"]
    assert sound["codec_name"] == "pcm_s24le"


def test_a_bad_sequence_leaves_the_old_movie(host, folder):
    frames(folder, {"a-1.png": 40, "a-3.png": 80})
    (folder / "a-2.png").write_bytes((folder / "a-1.png").read_bytes()[:50])
    (movie := folder / "out.mp4").write_text("old")
    given = {"input_pattern": folder / "a-%04d.png", "output_path": movie, "overwrite": True}

    assert host.refusal("sequence_to_mp4", **given).startswith(("program_failed", "invalid_input"))
    frames(folder, {"a-9999999.png": 0})
    assert host.refusal("sequence_to_mp4", **given, gaps="hold").startswith("too_large")
    frames(folder, {"a-01.png": 0})
    assert "both frame 1" in host.refusal("sequence_to_mp4", **given)
    assert movie.read_text() == "old"


def test_linear_exr_is_shown_as_srgb(host, tmp_path):
    grey = "color=size=16x16,format=gbrpf32le,geq=r=0.214:g=0.214:b=0.214"
    ffmpeg("-f", "lavfi", "-i", grey, "-frames:v", 2, tmp_path / "a.%d.exr")
    host.ok("sequence_to_mp4", input_pattern=tmp_path / "a.$F.exr", output_path=tmp_path / "a.mp4")
    assert reds(tmp_path / "a.mp4") == [130, 130]


@pytest.mark.parametrize(("name", "codec", "sound"), [("%d.webm", "vp9", "opus"), ("a.mov", "prores", "aac")])
def test_transcode(host, clip, folder, name, codec, sound):
    host.ok("transcode", input_path=clip, output_path=folder / name, codec=codec, crf=4)
    assert reds(folder / name) == list(range(0, 200, 20))
    facts = host.ok("media__probe", input_path=folder / name)
    assert [stream["codec_name"] for stream in facts["streams"]] == [codec, sound]
    assert (facts["width"], facts["height"], facts["fps"]) == (66, 34, 10)


def test_extract_frames_and_thumbnails(host, clip, folder):
    given = {"input_path": clip, "output_dir": folder / "%d", "prefix": "-%s.", "start_number": 99, "padding": 3}
    host.ok("extract_frames", **given, start_secs=0.5, duration_secs=0.2)
    found = {file.name: Image.open(file).getpixel((8, 8))[0] for file in (folder / "%d").iterdir()}
    assert found == {"-%s.099.png": 100, "-%s.100.png": 120}
    assert host.refusal("extract_frames", **given).startswith("file_exists")

    host.ok("thumbnail", input_path=clip, output_path=folder / "%d.jpg", time_secs=0.7, width=130)
    host.ok("thumbnail", input_path=folder / "%d.jpg", output_path=folder / "again.png", width=65)
    small = Image.open(folder / "again.png")
    assert (small.size, round(small.getpixel((8, 8))[0], -1)) == ((65, 33), 140)
    assert "no frame at 9" in host.refusal("thumbnail", input_path=clip, output_path=folder / "late.png", time_secs=9)


def test_only_local_media_is_read(host, folder):
    for path in ("concat:a|b", "pipe:0", "-version"):
        assert host.refusal("media__probe", input_path=path).startswith("invalid_path")
    (folder / "list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\ndata:,a.ts\n#EXT-X-ENDLIST\n")
    assert host.refusal("media__probe", input_path=folder / "list.m3u8").startswith("program_failed")


def test_a_job_reports_progress_frees_the_main_thread_and_is_cancelled_cleanly(host, folder):
    for name in ("a.1.png", "a.150000.png"):
        Image.new("RGB", (320, 240)).save(folder / name)
    given = {"input_pattern": folder / "a.*.png", "output_path": folder / "a.mp4", "gaps": "hold"}
    job = host.start("sequence_to_mp4", **given)["job_id"]
    progress = wait_for(lambda: (found := host.job(job).get("progress")) and found["current"] and found, "progress")
    assert progress["current"] < progress["total"] == 150000 / 24
    assert host.call("probe__echo", text="free")["success"]
    (encoder,) = (child for child in psutil.Process(host.process.pid).children() if child.name() == "ffmpeg")

    host.call("jobs_cancel", job_id=job)
    wait_for(lambda: len(list(folder.iterdir())) == 2, "the draft's removal")
    assert (host.job(job, 10)["status"], encoder.is_running()) == ("cancelled", False)


def test_untagged_hd_video_keeps_its_colours(host, tmp_path):
    hd, green = tmp_path / "hd.mp4", "color=0x28c83c:size=64x720:duration=0.04,format=rgb24"
    ffmpeg("-f", "lavfi", "-i", green, "-vf", "scale=out_color_matrix=bt709,format=yuv420p", hd)
    host.ok("transcode", input_path=hd, output_path=tmp_path / "small.mp4", width=32)
    host.ok("thumbnail", input_path=hd, output_path=tmp_path / "a.jpg", width=32)
    assert reds(tmp_path / "small.mp4") == reds(tmp_path / "a.jpg") == [40]


@pytest.mark.parametrize(("kind", "said"), [("exr", "no OCIO"), ("dpx", "log"), ("png", None)])
def test_a_preview_says_what_it_assumed_of_the_colours(host, tmp_path, kind, said):
    ffmpeg("-f", "lavfi", "-i", "color=size=16x16", "-frames:v", 2, tmp_path / f"a.%d.{kind}")
    frame = tmp_path / f"a.1.{kind}"
    for made in (
        host.ok("sequence_to_mp4", input_pattern=frame, output_path=tmp_path / "a.mp4"),
        host.ok("thumbnail", input_path=frame, output_path=tmp_path / "a.jpg"),
        host.ok("transcode", input_path=frame, output_path=tmp_path / "a.mov"),
        host.ok("extract_frames", input_path=frame, output_dir=tmp_path / "out"),
    ):
        assert said in made["warning"] if said else "warning" not in made


def test_a_preview_of_hdr_video_says_that_it_is_not_converted(host, tmp_path):
    tags = "-color_trc", "smpte2084", "-color_primaries", "bt2020"
    ffmpeg("-f", "lavfi", "-i", "color=size=16x16", "-frames:v", 2, *tags, tmp_path / "a.mp4")
    made = host.ok("thumbnail", input_path=tmp_path / "a.mp4", output_path=tmp_path / "a.jpg")
    assert "bt2020 and smpte2084" in made["warning"]
