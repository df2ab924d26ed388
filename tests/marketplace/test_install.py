import base64
import hashlib
import json
import os
import stat
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from dcc_skills.marketplace import pack_archive
from marketplace.shop import Shop, commit, files_in, git, install_as_dcc_mcp_core, seen, skill, write

LINK = zipfile.ZipInfo("link")
LINK.external_attr = stat.S_IFLNK << 16


@pytest.mark.parametrize("kind", ["zip", "file", "path", "git"])
def test_each_kind_of_source_is_installed_updated_and_removed(market, shop, home, kind):
    def release(version):
        files = skill(version=version)
        if kind == "git":
            how = {"type": "git", "url": "repo", "ref": commit(shop.folder / "repo", files)}
            commit(shop.folder / "repo", skill(version="9.9.9"))
        elif kind == "path":
            how = {"type": "path", "url": str(write(shop.folder / "my skill", files))}
        else:
            how = shop.zip(files)
            how["url"] = (shop.folder / how["url"]).as_uri() if kind == "file" else how["url"]
        shop.list(version=version, source=how)

    release("1.9.0")
    assert market("install", "Rig_Tools")["dcc"] == "maya"
    assert (seen(), seen("blender"), market("outdated")["packages"]) == ({"rig-tools": "1.9.0"}, {}, [])
    release("1.10.0")
    assert [row["latest_version"] for row in market("outdated", "rig-tools")["packages"]] == ["1.10.0"]
    assert market("update", "--all")["updated"][0]["previous_version"] == "1.9.0"
    release("1.2.0")
    assert market("update", "rig-tools")["updated"] == []
    assert seen() == {"rig-tools": "1.10.0"}
    market("uninstall", "rig-tools")
    assert not files_in(home / "marketplace")


@pytest.mark.parametrize(
    ("more", "how", "cause"),
    [
        ({}, {"sha256": ""}, "`install.sha256`"),
        ({}, {"sha256": "0" * 64}, "SHA-256 is"),
        ({}, {"type": "rar"}, "`install.type`"),
        ({}, {"skillRoots": ["../.."]}, "`skillRoots`"),
        *(({}, {"type": "git", "ref": ref}, "`install.ref`") for ref in ("main", "abc1234", "--all")),
        *(({}, {"type": "git", "ref": "0" * 40, "url": url}, "`url`") for url in ("--help", "ext::true")),
        *(({name: ""}, {}, "could leave") for name in ("../a", "/a", "a/NUL.txt")),
        *(({name: ""}, {}, "one name") for name in ("skill.MD", "Scripts/a.py", "scripts")),
        ({LINK: ".."}, {}, "is a link"),
        ({"big": "0" * (2 << 20)}, {}, "more than 1 MiB"),
        ({"SKILL.md": "---\nname: rig-tools\n---\n"}, {}, "fails lint"),
    ],
)
def test_a_bad_package_is_refused_and_changes_nothing(market, shop, home, monkeypatch, more, how, cause):
    monkeypatch.setattr(pack_archive, "MAX_BYTES", 1 << 20)
    shop.offer()
    market("install", "rig-tools")
    shop.offer(version="2.0.0", files=skill() | more, how=how)
    before = files_in(home.parent)
    market("install", "rig-tools", "--force", fails=cause)
    assert files_in(home.parent) == before


def test_a_catalogs_names_and_policy_are_checked(market, shop, home):
    for name, fields, cause in [
        ("../up", {}, "`name`"),
        ("con", {}, "`name`"),
        ("a", {"dcc": ["../up"]}, "not the name of a DCC"),
        ("b", {"policy": {"installation": "not_available"}}, "`policy.installation`"),
    ]:
        shop.offer(name, files=skill(), **fields)
        market("install", name, fails=cause)
    assert not files_in(home)


def test_a_bundle_for_several_hosts_is_installed_once_with_the_chosen_skills(market, shop):
    files = {name: text for each in "abc" for name, text in skill(each, under=f"repo-main/skills/{each}/").items()}
    shop.offer("set", files=files, how={"skillRoots": ["skills/a", "./skills/b/"]}, dcc=["maya", "blender"])
    market("install", "set", "--dcc", "nuke", fails="not for nuke")
    assert market("install", "set")["dcc"] == "any"
    assert seen("maya") == seen("blender") == {"a": "1.0.0", "b": "1.0.0"}
    assert market("list-installed", "--dcc", "blender")["packages"][0]["skills"] == ["a", "b"]
    assert market("install", "set", "--dcc", "all")["status"] == "unchanged"

    shop.offer("plugin", files=skill("d", under="skills/d/") | skill("e", under="examples/e/"))
    assert market("install", "plugin")["skills"] == ["d"]


def test_an_entry_for_another_kind_of_application_is_not_for_every_dcc(market, shop):
    shop.offer(dcc=[], targets=[{"kind": "application", "id": "word"}])
    assert market("search", "--dcc", "maya")["total"] == 0
    assert (market("install", "rig-tools")["dcc"], seen()) == ("word", {})


def test_dependencies_come_first_and_all_or_nothing(market, shop):
    shop.offer(
        "top", requires={"skills": ["left", "inner", "media"], "env": ["ABSENT_KEY"], "bins": ["absent-program"]}
    )
    shop.offer("left", requires={"skills": ["base"]})
    shop.offer("right", files=skill("inner"), package={"skills": ["inner"]}, requires={"skills": ["base"]})
    market("install", "top", fails="left needs base")
    shop.offer("base", requires={"skills": ["top"]})
    market("install", "top", fails="top -> left -> base -> top")
    assert seen() == {}
    shop.offer("base")
    done = market("install", "top")
    assert [each["name"] for each in done["also_installed"]] == ["base", "left", "right"]
    assert "ABSENT_KEY" in done["warnings"][0] and "absent-program" in done["warnings"][1]
    market("uninstall", "base", fails="left needs base")
    market("uninstall", "base", "--force")


@pytest.mark.parametrize("name", ["scripts/which.py", "notes/mine.txt"])
def test_local_edits_are_lost_only_with_force(market, shop, name):
    shop.offer()
    folder = Path(market("install", "rig-tools")["path"], "rig-tools")
    write(folder, {name: "# Mine"})
    shop.offer(version="2.0.0")
    market("install", "rig-tools", fails=name)
    market("uninstall", "rig-tools", fails=name)
    assert market("update", "--all", status=1)["failed"][0]["error"]["files"] == [str(folder / name)]
    assert (folder / name).read_text() == "# Mine"
    [done] = market("update", "--all", "--force")["updated"]
    write(Path(done["path"], "rig-tools"), {"scripts/__pycache__/which.cpython-311.pyc": ""})
    market("uninstall", "rig-tools")


def test_an_edit_saved_into_the_version_before_is_kept_too(market, shop):
    shop.offer()
    old = Path(market("install", "rig-tools")["path"])
    shop.offer(version="2.0.0")
    market("update", "--all")
    write(old, {"late.py": ""})
    market("uninstall", "rig-tools", fails="late.py")
    old = Path(market("list-installed")["packages"][0]["path"])
    market("install", "rig-tools", "--force")
    write(old, {"later.py": ""})
    market("uninstall", "rig-tools", fails="later.py")


def test_a_package_is_updated_only_from_its_own_catalog(market, shop, tmp_path):
    own = Shop(tmp_path / "own")
    own.offer()
    shop.offer(version="9.0.0")
    market("install", "rig-tools", "--source", own.catalog)
    assert market("outdated")["packages"] == []
    own.offer(files=skill() | {"more.md": ""})
    assert market("outdated")["count"] == 1
    assert market("outdated", "--source", shop.catalog)["packages"][0]["latest_version"] == "9.0.0"
    own.catalog.unlink()
    assert "no catalog file" in market("outdated", status=1)["skipped"][0]["reason"]


def test_what_dcc_mcp_core_installed_is_listed_updated_and_removed(market, shop, home, tmp_path):
    root, outside = home / "marketplace", write(tmp_path / "outside", skill())
    rows = [
        {"name": name, "dcc": "maya", "version": "0.5.0", "path": str(outside), "source_url": str(shop.catalog)}
        for name in ("rig-tools", "old", "../../../outside")
    ]
    for name in ("rig-tools", "old"):
        write(root / "maya" / name, skill(name, "0.5.0"))
    write(root, {"installed.json": json.dumps({"packages": rows})})
    shop.offer()
    assert [row["name"] for row in market("list-installed")["packages"]] == ["rig-tools", "old"]
    assert "may hold local edits" in market("update", "--all", status=1)["failed"][0]["error"]["message"]
    market("update", "--all", "--force")
    assert seen() == {"rig-tools": "1.0.0", "old": "0.5.0"}
    market("uninstall", "old", "--force")
    market("uninstall", "rig-tools")
    assert seen() == {} and (outside / "SKILL.md").exists()
    assert json.loads((root / "installed.json").read_text())["packages"] == rows[2:]
    write(root, {"installed.json": '{"packages": [{"name": "a"}]}'})
    market("install", "rig-tools", fails="packages[0]: `dcc`")


def test_a_bundle_of_dcc_mcp_core_is_listed_updated_and_removed(market, shop, home):
    root = home / "marketplace"
    install_as_dcc_mcp_core(root, "set", ["a", "b"], source_url=str(shop.catalog))
    install_as_dcc_mcp_core(root, "old", ["c", "d"])
    write(root / "maya/.packages/old", {"installed-skills.json": json.dumps({"skills": ["c", "d", "..", "../maya/a"]})})
    shop.offer("set", "2.0.0", skill("a", "2.0.0", "skills/a/") | {"README.md": ""})
    assert [row["skills"] for row in market("list-installed")["packages"]] == [["a", "b"], ["c", "d"]]
    market("uninstall", "old", fails="may hold local edits")
    market("uninstall", "old", "--force")
    assert seen() == {"a": "1.0.0", "b": "1.0.0"}
    market("update", "set", "--force")
    assert seen() == {"a": "2.0.0"}
    market("uninstall", "set")
    assert list(files_in(root)) == [root / "installed.json"]


@pytest.mark.parametrize("edit", [None, "adapter/a/SKILL.md", "adapter/mine.py"])
def test_a_pack_without_our_sums_is_compared_with_its_wheels(market, home, edit):
    files = skill("a", under="adapter/a/") | {"adapter/.DS_Store": "", "adapter/empty.py": ""}
    sums = {name: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()) for name, text in files.items()}
    record = "".join(f"{name},sha256={digest.decode().rstrip('=')},1\r\n" for name, digest in sums.items())
    place = home / "marketplace" / "maya" / "adapter"
    write(place / "pack-0123abcd", files | {"a.dist-info/RECORD": f"{record}a.dist-info/RECORD,,\r\n"})
    fields = {"folder": "pack-0123abcd", "version": "1", "sha256": "0" * 64, "skills": ["adapter/a"], "packages": []}
    write(place, {"pack.json": json.dumps(fields)} | ({f"pack-0123abcd/{edit}": "# Mine"} if edit else {}))
    market("uninstall", "adapter", fails=edit)
    assert place.exists() == bool(edit)


def test_a_repository_is_installed_at_one_commit_and_none_of_it_runs(market, shop, tmp_path):
    repo, ran = tmp_path / "tools", tmp_path / "ran"
    extras = {".gitattributes": "* filter=note text eol=crlf", ".gitmodules": '[submodule "a"]\npath = a\nurl = ../a\n'}
    first = commit(repo, skill("a", under="skills/a/") | extras)
    last = commit(repo, skill("a", "2.0.0", "skills/a/"))
    hooks = write(tmp_path / "hooks", dict.fromkeys(("post-checkout", "reference-transaction"), f"#!/bin/sh\n>{ran}"))
    for hook in hooks.iterdir():
        hook.chmod(0o755)
    config = f'[core]\nhooksPath = {hooks}\n[filter "note"]\nsmudge = touch {ran}\n[protocol]\nversion = 0\n'
    write(tmp_path, {".gitconfig": config})  # Version 0 gives out no commit but a branch's last.

    assert market("add-repo", repo, "--list")["commit"] == last
    market("add-repo", repo, fails="--commit")
    market("add-repo", repo, "--commit", "1" * 40, fails="has no commit")
    git(repo, "tag", "-am", "One", "v1")
    market("add-repo", repo, "--commit", git(repo, "rev-parse", "v1"), fails="has no commit")
    done = market("add-repo", repo.as_uri(), "--commit", first)
    assert (done["name"], done["resolved_commit"], seen()) == ("tools", first, {"a": "1.0.0"})
    assert b"\r" not in Path(done["path"], "tools/skills/a/SKILL.md").read_bytes()
    assert "submodules" in done["warnings"][0] and not ran.exists()
    os.symlink("skills", repo / "link")
    market("add-repo", repo, "--commit", commit(repo, {}), fails="is a link")


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"skills/a/rig.ma": "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"}, "Git LFS"),
        ({".gitmodules": '[submodule "lib"]\n\tpath = skills/a/scripts/lib\n\turl = ../lib\n'}, "submodule"),
    ],
)
def test_a_skill_that_would_lack_files_of_its_repository_is_refused(market, tmp_path, files, reason):
    pinned = commit(tmp_path / "tools", skill("a", under="skills/a/") | files)
    market("add-repo", tmp_path / "tools", "--commit", pinned, fails=reason)
    assert seen() == {}


def test_no_catalog_or_password_crosses_a_network_in_the_clear(market, shop):
    pinned = commit(shop.folder / "repo", skill())
    git(shop.folder / "repo", "update-server-info")
    with shop.served() as url:
        far = url.replace("127.0.0.1", "127.1")  # The same server, under a name that does not count as loopback.
        shop.list(source={"type": "git", "url": f"{far}/repo/.git", "ref": pinned})
        market("add", f"{far}/marketplace.json", fails="HTTPS")
        secret = far.replace("://", "://ada:hunter2@")
        market("add-repo", f"{secret}/repo/.git", "--commit", pinned, fails="HTTPS")
        shop.list(source={"type": "zip", "url": f"{secret}/a.zip", "sha256": "0" * 64})
        market("install", "rig-tools", "--source", shop.folder, fails="HTTPS")
        market("add-repo", f"{far}/repo/.git", "--commit", pinned)  # Its pin guards it.


def test_a_repository_on_a_web_server(market, shop):
    pinned = commit(shop.folder / "repo", skill())
    git(shop.folder / "repo", "update-server-info")
    shop.list(source={"type": "git", "url": "repo/.git", "ref": pinned})
    with shop.served() as url:
        market("install", "rig-tools", "--source", f"{url}/marketplace.json")
    assert seen() == {"rig-tools": "1.0.0"}


def test_another_root_is_where_hosts_look(market, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("DCC_MCP_MARKETPLACE_INSTALL_ROOT", str(tmp_path / "root"))
    shop.offer()
    assert market("install", "rig-tools")["path"].startswith(str(tmp_path / "root" / "maya"))
    assert seen() == {"rig-tools": "1.0.0"}


def offer_wheel(shop, version, says=None):
    about = {f"adapter-{version}.dist-info/METADATA": f"Name: adapter\nVersion: {version}\n"}
    shop.offer("adapter", says or version, skill("a", version, "adapter/a/") | about, {"type": "pip"}, dcc=["toolx"])
    return shop.folder / shop.entries["adapter"]["source"]["url"]


def test_a_pack_is_updated_from_an_adapter_catalog(market, shop):
    wheel = offer_wheel(shop, "1.0.0")
    market("add-pack", wheel.rename(wheel.with_suffix(".whl")), "--dcc", "toolx")
    offer_wheel(shop, "1.5.0", says="2.0.0")
    assert "its wheel is adapter 1.5.0" in market("update", "--all", status=1)["failed"][0]["error"]["message"]
    offer_wheel(shop, "2.0.0")
    market("update", "adapter")
    assert seen("toolx") == {"a": "2.0.0"}


def test_install_and_dcc_types_read_an_adapter_catalog(cli, shop):
    offer_wheel(shop, "1.0.0")
    rows = cli("dcc-types", "--catalog", shop.catalog)["dcc_types"]
    assert (rows[-1]["dcc_type"], rows[-1]["adapter"]) == ("toolx", {"name": "adapter", "version": "1.0.0"})
    plan = ("install", "--dcc-type", "toolx", "--python", sys.executable, "--catalog", shop.catalog)
    cli(*plan, "--version", "2.0.0", fails="can only be 1.0.0")
    cli("install", "--dcc-type", "maya", "--catalog", shop.catalog, fails="no adapter for maya")
    assert cli(*plan, "--version", "1.0.0")["steps"][-1]["summary"] == "Install the skills of adapter 1.0.0"
    assert seen("toolx") == {}


@pytest.mark.parametrize(("login", "sent"), [("ann:s3cret%20%24(x)%40", "ann:s3cret $(x)@"), ("s3cret", "s3cret:")])
def test_a_repositorys_login_is_sent_and_is_on_no_command_line(market, shop, login, sent):
    last, lines = commit(shop.folder / "tools", skill("a")), []
    git(shop.folder / "tools", "update-server-info")

    def admits(authorization):
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                lines.append(" ".join(child.cmdline()))
        return authorization == f"Basic {base64.b64encode(sent.encode()).decode()}"

    shop.admits = admits
    with shop.served() as url:
        assert market("add-repo", url.replace("://", f"://{login}@") + "/tools/.git", "--list")["commit"] == last
    assert any("remote-http" in line for line in lines) and not any("s3cret" in line for line in lines)
