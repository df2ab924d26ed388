import os
import shutil
import sys
from pathlib import Path

import msgpack
import pytest

from dcc_nodes.host.skill_folders import SkillFolders
from dcc_skills import discovery
from dcc_skills.discovery import scan, search_paths
from dcc_skills.manifest import read_skill
from dcc_skills.model import SkillError

LIBRARY = Path(discovery.__file__).parent / "library"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links and pipes")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("DCC_MCP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DCC_MCP_HOME", str(tmp_path / "home"))


def write_skill(folder, files=None):
    for name, text in {"SKILL.md": "---\ndescription: Props\n---\n", "scripts/add.py": "", **(files or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def read(folder):
    [found] = scan([str(folder)])
    return read_skill(msgpack.unpackb(msgpack.packb(found.source)))


def problems(folder):
    return [str(problem) for problem in read(folder).problems]


def test_roots_run_from_team_paths_down_to_the_shipped_library(monkeypatch, tmp_path):
    variables = ["TEAM_3DS_MAX_", "TEAM_", "USER_3DS_MAX_", "USER_", "3DS_MAX_", ""]
    for variable in variables:
        monkeypatch.setenv(f"DCC_MCP_{variable}SKILL_PATHS", str(tmp_path / f"{variable}x"))

    roots = [Path(root) for root in search_paths("3ds-max", [str(tmp_path / "explicit")])]

    named = [f"{variable}x" for variable in variables]
    assert [root.name for root in roots[:7]] == [*named[:4], "explicit", *named[4:]]
    home = tmp_path / "home"
    assert roots[7:10] == [home / "3ds-max/skills", home / "marketplace/3ds-max", home / "marketplace/any"]
    assert roots[10:] == [roots[11] / "3ds-max", roots[11], LIBRARY / "3ds-max", LIBRARY / "any"]
    assert roots[11].parts[-2:] == ("dcc-mcp", "skills")


def test_switches_leave_only_the_named_paths_each_once(monkeypatch, tmp_path, caplog):
    typo = str(tmp_path / "typo")
    monkeypatch.setenv("DCC_MCP_SKILL_PATHS", os.pathsep.join([str(tmp_path), "", typo, f"{tmp_path}{os.sep}"]))
    monkeypatch.setenv("DCC_MCP_TEAM_SKILL_PATHS", str(tmp_path / "team"))
    monkeypatch.setenv("DCC_MCP_DISABLE_ACCUMULATED_SKILLS", "true")
    monkeypatch.setenv("DCC_MCP_DISABLE_DEFAULT_SKILL_PATHS", "1")

    assert search_paths("maya", include_bundled=False) == [str(tmp_path), typo]
    assert caplog.messages == [f"The skill path {typo} is not a folder"]


def test_a_root_is_a_skill_or_holds_skills_one_level_down(tmp_path):
    for name in ["single", "many/b", "many/a", "many/group/too-deep", "many/.hidden"]:
        write_skill(tmp_path / name)
    roots = ["single", "missing", "single/SKILL.md", "many/b", "many"]

    assert [Path(found.path).name for found in scan(str(tmp_path / root) for root in roots)] == ["single", "b", "a"]


def test_a_source_holds_the_manifests_and_scripts_and_lists_the_rest(tmp_path):
    manifests = {"tools.yaml": "tools: []", "resources/a.resource.YML": "", "metadata/depends.md": "base"}
    write_skill(tmp_path / "props", {**manifests, "scripts/__pycache__/add.pyc": "", ".git/x.yaml": "", "notes.md": ""})
    (tmp_path / "props/vendored.py").touch()

    [found] = scan([str(tmp_path)])

    assert found.source["folder"] == "props"
    assert set(found.source["files"]) == {"SKILL.md", "scripts/add.py", *manifests}
    assert found.source["files"]["tools.yaml"] == b"tools: []"
    assert found.source["listing"] == sorted(["SKILL.md", "notes.md", "scripts/add.py", "vendored.py", *manifests])


def test_the_digest_follows_content_and_not_place(tmp_path):
    first = write_skill(tmp_path / "a/props")
    second = shutil.copytree(first, tmp_path / "场景 ñ/props")

    def distinct_digests():
        return len({found.digest for found in scan([str(first), str(second)])})

    assert distinct_digests() == 1
    (second / "scripts/more.py").touch()
    assert distinct_digests() == 2
    (first / "scripts/more.py").touch()
    assert distinct_digests() == 1
    (first / "SKILL.md").write_text("---\ndescription: Other\n---\n")
    assert distinct_digests() == 2


def test_a_manifest_in_lower_case_is_found(tmp_path):
    folder = write_skill(tmp_path / "props")
    (folder / "SKILL.md").rename(folder / "skill.md")

    assert read(folder).description == "Props"


def test_an_oversized_file_is_named(tmp_path):
    big = "#" * (discovery.MAX_FILE_BYTES + 1)

    assert problems(write_skill(tmp_path / "a", {"data.yaml": big})) == ["data.yaml: is larger than 1 MiB"]
    with pytest.raises(SkillError, match=r"SKILL\.md: is larger than 1 MiB"):
        read(write_skill(tmp_path / "b", {"SKILL.md": big}))


def test_a_skill_keeps_its_tools_past_the_limits_of_bytes_depth_and_count(tmp_path):
    heavy = {f"data/{number}.yaml": "#" * discovery.MAX_FILE_BYTES for number in range(4)}
    deep = {"d/" * 9 + "file": ""}
    crowded = {f"assets/maps/{number}.png": "" for number in range(discovery.MAX_ENTRIES)}

    for name, files, cause in [("a", heavy, "past 4 MiB"), ("b", deep, "8 folders deep"), ("c", crowded, "2000 files")]:
        skill = read(write_skill(tmp_path / name, files))
        assert [tool.short_name for tool in skill.tools] == ["add"]
        [problem] = skill.problems
        assert cause in problem.message


def test_an_unreadable_file_or_folder_is_named(tmp_path, monkeypatch):
    folder = write_skill(tmp_path / "props", {"data.yaml": ""})

    # File modes do not bind root, so the refusal is staged.
    def refusing(real, name):
        def call(path, *arguments, **options):
            if str(path).endswith(name):
                raise PermissionError(13, "Permission denied")
            return real(path, *arguments, **options)

        return call

    monkeypatch.setattr(os, "open", refusing(os.open, "data.yaml"))
    assert problems(folder) == ["data.yaml: cannot be read: Permission denied"]
    monkeypatch.setattr(os, "scandir", refusing(os.scandir, "props"))
    with pytest.raises(SkillError, match="its folder cannot be read: Permission denied"):
        read(tmp_path)


@posix_only
def test_links_work_inside_a_skill_and_never_out_of_it(tmp_path):
    folder = write_skill(tmp_path / "props")
    outside = write_skill(tmp_path / "props-private", {"secret.yaml": "password: x"})
    (folder / "scripts/again.py").symlink_to("add.py")
    (folder / "stolen.yaml").symlink_to(outside / "secret.yaml")
    (folder / "shared").symlink_to(outside)

    [found] = scan([str(folder)])

    assert found.source["listing"] == ["SKILL.md", "scripts/add.py", "scripts/again.py"]
    assert sorted(problems(folder)) == [
        f"{name}: is a link that leaves the skill" for name in ("shared", "stolen.yaml")
    ]


@posix_only
def test_a_linked_skill_is_found_once(tmp_path):
    folder = write_skill(tmp_path / "checkout/props")
    (tmp_path / "root").mkdir()
    (tmp_path / "root/props").symlink_to(folder)

    assert [found.path for found in scan([str(tmp_path / "root"), str(folder)])] == [str(tmp_path / "root/props")]


@posix_only
def test_loops_broken_links_and_pipes_are_named_without_a_hang(tmp_path):
    folder = write_skill(tmp_path / "props")
    (folder / "scripts/up").symlink_to("..")
    (folder / "loop").symlink_to("loop")
    (folder / "broken.yaml").symlink_to("gone.yaml")
    os.mkfifo(folder / "pipe.yaml")

    assert {problem.file for problem in read(folder).problems} == {"scripts/up", "loop", "broken.yaml", "pipe.yaml"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_file_name_in_another_encoding_costs_only_that_file(tmp_path):
    skill = read(write_skill(tmp_path / "props", {os.fsdecode(b"scripts/caf\xe9.py"): ""}))

    assert [tool.short_name for tool in skill.tools] == ["add"]
    assert [problem.file for problem in skill.problems] == ["scripts/caf\\udce9.py"]


def test_a_skill_has_the_scope_of_the_variable_that_led_to_it(monkeypatch, tmp_path):
    monkeypatch.setenv("DCC_MCP_TEAM_MAYA_SKILL_PATHS", str(tmp_path / "team"))
    monkeypatch.setenv("DCC_MCP_USER_SKILL_PATHS", str(tmp_path / "mine"))
    paths = [str(tmp_path / name) for name in ("team/a", "mine", "other/a")]

    assert discovery.scopes("maya", paths) == ["team", "user", "repo"]
    assert discovery.scopes("nuke", paths) == ["repo", "user", "repo"]


def test_a_second_scan_reads_only_what_has_changed(tmp_path):
    for name in "abcd":
        write_skill(tmp_path / name)
    for path in tmp_path.glob("[abc]/**/"):
        for each in [path, *path.iterdir()]:
            os.utime(each, (0, 0))
    before = scan([str(tmp_path)])
    (tmp_path / "b/scripts/add.py").write_text("1")
    (tmp_path / "c/scripts/more.sh").touch()

    after = scan([str(tmp_path)], before)

    # The last was saved so lately that another save might bear the same time.
    assert [old is new for old, new in zip(before, after, strict=True)] == [True, False, False, False]
    assert [old.digest == new.digest for old, new in zip(before, after, strict=True)] == [True, False, False, True]


def test_a_reload_notices_an_edit_that_keeps_the_size_and_the_time(tmp_path, monkeypatch):
    # Nothing can set a local file's ctime back, so this stands in for a network disk that has none.
    monkeypatch.setattr(discovery, "_stamp", lambda status: (status.st_mtime_ns, status.st_size))
    folder = write_skill(tmp_path / "props")
    folders, seen = SkillFolders("python", lambda: [str(folder)]), []
    for text in ("size = 1", "size = 2"):
        (folder / "scripts/add.py").write_text(text)
        for each in [folder, *folder.rglob("*")]:
            os.utime(each, (0, 0))
        folders.rescan()
        folders.announcement()
        folders.rescan()
        [source] = folders.sources([each["digest"] for each in folders.announcement()]).values()
        seen.append(source["files"]["scripts/add.py"].decode())

    assert seen == ["size = 1", "size = 2"]
