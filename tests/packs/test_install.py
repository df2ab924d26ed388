"""Adding and removing packs, with wheels made here."""

import hashlib
import io
import os
import stat
import struct
import sys
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dcc_bus.errors import BusError
from dcc_skills import packs
from dcc_skills.marketplace import pack_archive, pack_install


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DCC_MCP_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.parent.name != "wheels"}


def entry(name, **fields):
    info = zipfile.ZipInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def test_a_live_host_follows_a_pack_that_comes_changes_and_goes(stack, make_wheel):
    stack.start_daemon()
    host = stack.start_host()
    added = stack.market("add-pack", make_wheel("1.0"), "--dcc", "Python")
    assert [row["instance_id"] for row in added["reload"]["instances"]] == [host.id]
    assert host.call("studio_tools__which")["message"] == "1.0"

    wheel = make_wheel("2.0")
    stack.market("add-pack", wheel, "--dcc", "python")
    assert host.call("studio_tools__which")["message"] == "2.0"
    [row] = stack.market("list-installed")["packages"]
    assert (row["name"], row["version"], row["skills"]) == ("studio-pack", "2.0", ["studio-tools"])
    assert row["sha256"] == hashlib.sha256(wheel.read_bytes()).hexdigest()

    stack.market("uninstall", "Studio_Pack")
    assert host.post("studio_tools__which")[0] == 404
    assert host.call("referee__evaluate", code="import studio_pack._ops")["error"] == "ModuleNotFoundError"
    assert not list((stack.home / "marketplace" / "python").iterdir())


def test_a_pack_replaces_a_shipped_skill_until_it_is_removed(stack, make_wheel):
    def tools():
        return [tool["tool_slug"] for tool in stack.post("/v1/describe", {"skill_name": "blender-scene"})[1]["tools"]]

    assert stack.market("add-pack", make_wheel(skill="blender-scene"), "--dcc", "blender")["reload"] is None
    assert not stack.daemons()
    stack.start_daemon()
    host = stack.start_blender()
    assert tools() == [host.slug("blender_scene__which")]
    stack.market("uninstall", "studio-pack", "--dcc", "blender")
    assert host.slug("blender_scene__get_scene_info") in tools()


@pytest.mark.parametrize("variable", ["PIP_INDEX_URL", "UV_DEFAULT_INDEX"])
def test_the_users_index_gives_a_wheel_and_nothing_is_built(stack, make_wheel, tmp_path, variable):
    """The index also has a later version as source, and nothing of the wheel's dependency."""
    wheel, project = make_wheel("1.0"), tmp_path / "index" / "studio-pack"
    project.mkdir(parents=True)
    wheel.rename(project / wheel.name)
    with tarfile.open(project / "studio_pack-2.0.tar.gz", "w:gz") as archive:
        code, member = f"open({str(tmp_path / 'built')!r}, 'w')".encode(), tarfile.TarInfo("studio_pack-2.0/setup.py")
        member.size = len(code)
        archive.addfile(member, io.BytesIO(code))
    (project / "index.html").write_text("".join(f'<a href="{file.name}">{file.name}</a>' for file in project.iterdir()))
    env = dict.fromkeys(("PATH", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"), "")
    env |= {"PIP_CONFIG_FILE": os.devnull, variable: project.parent.as_uri()}

    assert stack.market("add-pack", "studio.pack>=1", "--dcc", "maya", **env)["version"] == "1.0"
    error = stack.market("add-pack", "studio-pack==2.0", "--dcc", "maya", status=1, **env)["error"]
    assert "no wheel of studio-pack==2.0" in error["message"]
    assert not (tmp_path / "built").exists()


@pytest.mark.parametrize(
    "source", ["pack-1.0.tar.gz", ".", "../pack", "pack @ file:///pack", "git+file:///pack", "--pre", "a b", ""]
)
def test_a_source_that_pip_might_build_is_refused(home, source):
    with pytest.raises(BusError, match=r"neither a \.whl file nor a requirement"):
        pack_install.add(source, "maya")


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        *(({name: ""}, "could leave") for name in ("../a", "a/../../../../../b", "a//b", "C:/a", "..\\a", ".. /a")),
        ({entry("studio_pack/link", external_attr=stat.S_IFLNK << 16): "../.."}, "is a link"),
        ({entry("studio_pack/big", compress_type=zipfile.ZIP_BZIP2): "0"}, "another method"),
        ({"a/" * 40 + "b": ""}, "folders deep"),
        ({"studio_pack/big": "0" * (2 << 20)}, "unpacks to more than 1 MiB"),
        ({f"studio_pack/{number}": "" for number in range(100)}, "more than 100 files"),
        ({"studio_pack/skills/studio-tools/SKILL.md": None}, "no folder with a SKILL.md"),
        ({"studio_pack-2.0.dist-info/METADATA": None}, "METADATA"),
        ({"studio_pack-2.0.dist-info/METADATA": "Name: ../up\nVersion: 2"}, r"\.\./up"),
    ],
)
def test_a_bad_wheel_is_refused_and_changes_nothing(home, make_wheel, monkeypatch, more, cause):
    monkeypatch.setattr(pack_archive, "MAX_BYTES", 1 << 20)
    monkeypatch.setattr(pack_archive, "MAX_FILES", 100)
    pack_install.add(str(make_wheel("1.0")), "maya")
    before = files_in(home.parent)
    with pytest.raises(BusError, match=cause):
        pack_install.add(str(make_wheel("2.0", more=more)), "maya")
    assert files_in(home.parent) == before


def test_a_wheel_that_lies_about_a_size_fails_midway_and_leaves_the_old_version(home, make_wheel):
    pack_install.add(str(make_wheel("1.0")), "maya")
    before = files_in(home)
    wheel = make_wheel("2.0", more={"studio_pack/big": "0" * 123_456})
    wheel.write_bytes(wheel.read_bytes().replace(struct.pack("<I", 123_456), struct.pack("<I", 10)))
    with pytest.raises(BusError, match="CRC"):
        pack_install.add(str(wheel), "maya")
    assert files_in(home) == before


def test_other_refusals_name_their_cause(home, make_wheel, tmp_path):
    pack_install.add(str(make_wheel()), "any")
    (tmp_path / "text.whl").write_text("Not found")
    own = home / "marketplace" / "maya" / "mine" / "SKILL.md"
    own.parent.mkdir(parents=True)
    own.write_text("The user's own")
    for cause, wheel, dcc, sha256 in [
        ("SHA-256 is", make_wheel(), "maya", "0" * 64),
        ("not the name of a DCC", make_wheel(), "../maya", None),
        ("no file", tmp_path / "absent.whl", "maya", None),
        ("not a zip", tmp_path / "text.whl", "maya", None),
        ("as does dcc-mcp-bus", make_wheel(name="a", package="dcc_mcp_core"), "maya", None),
        ("as does Python", make_wheel(name="b", package="json"), "maya", None),
        ("as does the pack studio-pack", make_wheel(name="c"), "maya", None),
        ("not a pack", make_wheel(name="mine", package="mine"), "maya", None),
    ]:
        with pytest.raises(BusError, match=cause):
            pack_install.add(str(wheel), dcc, sha256)
    assert list(files_in(home / "marketplace" / "maya")) == [own]


def test_installs_at_once_leave_a_whole_pack_and_the_one_before(home, make_wheel):
    wheels = [str(make_wheel(f"{number}.0")) for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda wheel: pack_install.add(wheel, "maya"), wheels))
    [pack] = packs.installed()
    assert Path(pack.path, "studio_pack", "_ops.py").read_text() == f"VERSION = {pack.version!r}"
    assert len(list(Path(pack.path).parent.glob("pack-*"))) == 2


def test_a_pack_for_two_applications_is_removed_from_the_one_that_is_named(home, make_wheel):
    for dcc in ("maya", "blender"):
        pack_install.add(str(make_wheel()), dcc)
    with pytest.raises(BusError, match="blender and maya"):
        pack_install.remove("studio-pack")
    pack_install.remove("studio-pack", "maya")
    assert [pack.dcc for pack in packs.installed()] == ["blender"]
    with pytest.raises(BusError, match=r"Installed: studio-pack \(blender\)"):
        pack_install.remove("..")


@pytest.mark.parametrize("damage", ["{", "[]", '{"folder": 1}'])
def test_a_damaged_pack_hides_no_other_and_can_be_removed(home, make_wheel, caplog, damage):
    good = pack_install.add(str(make_wheel()), "any")
    bad = pack_install.add(str(make_wheel(name="bad", package="bad")), "maya")
    Path(bad.path).with_name("pack.json").write_text(damage)
    assert packs.roots("maya") == [str(Path(good.path, "studio_pack", "skills", "studio-tools"))]
    assert "is left out" in caplog.text
    pack_install.remove("bad")
    assert not Path(bad.path).parent.exists()


def test_a_pack_extends_our_package_of_its_name_and_leaves_a_strangers_alone(stack, make_wheel):
    for name in ("dcc_mcp_maya", "stranger"):
        (stack.folder / name).mkdir()
        (stack.folder / name / "__init__.py").touch()
        (stack.folder / name / "own.py").touch()
    wheels = [str(make_wheel(version, name, name)) for name in ("dcc_mcp_maya", "stranger") for version in "12"]
    code = """
import sys, stranger
from dcc_skills.marketplace import pack_install
from dcc_skills import packs
for wheel in sys.argv[1:]:
    pack_install.add(wheel, "maya")
    packs.make_importable("maya")
    packs.make_importable("maya")
    from dcc_mcp_maya import _ops, own
    print(_ops.VERSION, len(sys.modules["dcc_mcp_maya"].__path__), len(stranger.__path__), end=", ")
for name in ("dcc-mcp-maya", "stranger"):
    pack_install.remove(name)
packs.make_importable("maya")
print(sorted(name for name in sys.modules if name.startswith(("dcc_mcp_maya", "stranger"))))
"""
    done = stack.run(sys.executable, "-c", code, *wheels)
    assert done.stdout == "1 2 1, 2 2 1, 2 2 1, 2 2 1, ['dcc_mcp_maya', 'dcc_mcp_maya.own', 'stranger']\n", done
    assert "Another stranger is already imported" in done.stderr
