import json
import os
import zipfile
from pathlib import Path

import yaml

from marketplace.shop import seen, skill, write

KEY = "-----BEGIN RSA PRIVATE" + " KEY-----\nMIIEowIBAAKCAQEA\n"


def test_pack_is_reproducible_and_leaves_out_secrets_and_version_control(market, tmp_path):
    first = market("pack", write(tmp_path / "a", skill()), "--out", tmp_path / "a" / "dist")
    extras = {".env": "A=1", ".git/config": "", "scripts/__pycache__/a.pyc": "", "keys/deploy": KEY, "dist/old.zip": ""}
    folder = write(tmp_path / "b", extras | dict(reversed(skill().items())))
    os.utime(folder / "SKILL.md", (1e9, 1e9))
    (folder / "SKILL.md").chmod(0o600)
    second = market("pack", folder)
    assert (second["sha256"], second["secrets_left_out"]) == (first["sha256"], [".env", "keys/deploy"])
    assert zipfile.ZipFile(second["path"]).namelist() == ["SKILL.md", "scripts/which.py"]
    assert (tmp_path / "rig-tools.zip").read_bytes() == (tmp_path / "a/dist/rig-tools.zip").read_bytes()


def test_pack_refuses_a_token_a_link_and_a_broken_skill(market, tmp_path):
    market("pack", write(tmp_path / "a", skill() | {"scripts/_api.py": f"\nT = 'ghp_{'a' * 36}'"}), fails="_api.py:2")
    os.symlink(tmp_path, write(tmp_path / "b", skill()) / "up")
    market("pack", tmp_path / "b", fails="is a link")
    market("pack", write(tmp_path / "c", {"SKILL.md": "Nothing"}), fails="fails lint")
    assert not list(tmp_path.glob("*.zip"))


def test_what_is_packed_and_published_can_be_installed_and_updated(market, shop, tmp_path):
    for version, action in (("1.0.0", "created"), ("1.1.0", "updated")):
        folder = write(tmp_path / "work", skill(version=version))
        market("pack", folder, "--out", shop.folder)
        flags = ["--maintainer", "Rigging", "--dcc", "Maya"] if action == "created" else []
        done = market("publish", folder, "--catalog", shop.catalog, "--install-url", "rig-tools.zip", *flags)
        assert done["action"] == action
        market(*(["install"] if action == "created" else ["update"]), "rig-tools")
        assert seen() == {"rig-tools": version}
    [entry] = json.loads(shop.catalog.read_text())["skills"]
    assert (entry["maintainer"], entry["dcc"]) == ("Rigging", ["maya"])


def test_publish_keeps_the_rest_of_a_catalog_and_changes_nothing_on_an_error(market, tmp_path):
    folder = write(tmp_path / "set", skill("a", under="a/") | skill("b", "2.0.0", "b/"))
    file = (
        write(tmp_path, {"c.yml": "owner: us # Ours\nentries:\n- {name: other, description: d, version: 1.10}\n"})
        / "c.yml"
    )
    publish, before = ("publish", folder, "--catalog", file, "--install-url"), file.read_text()
    market(*publish, "set.zip", fails="--version")
    market(*publish, "set.zip", "--version", "3", "--sha256", "abc", fails="--sha256")
    market(*publish, "set.zip", "--version", "3", "--description", " ", fails="`description`")
    market(*publish, "repo", "--install-type", "git", "--install-ref", "main", fails="--install-ref")
    market(*publish, "https://a:b@example.com/set.zip", fails="password")
    assert file.read_text() == before
    assert Path(market(*publish, "set.zip", "--version", "3")["backup"]).read_text() == before
    content = yaml.safe_load(file.read_text())
    assert (content["owner"], content["entries"][0]["version"]) == ("us", "1.10")
    assert content["entries"][1]["package"] == {"format": "skill-bundle", "skills": ["a", "b"]}


def test_a_secret_is_found_anywhere_in_a_long_text(market, tmp_path):
    scene = "setAttr;\n" * 200_000
    market("pack", write(tmp_path / "a", skill() | {"rig.ma": f"{scene}ghp_{'a' * 36}"}), fails="rig.ma:200001")
    key = f"{scene}-----BEGIN PRIVATE KEY-----\n{'A' * 64}"
    assert market("pack", write(tmp_path / "b", skill() | {"rig.ma": key}))["secrets_left_out"] == ["rig.ma"]
