import json
import stat

import pytest
import trustme

from dcc_bridges.admin import marketplace as admin
from dcc_bus.errors import BusError
from dcc_skills.marketplace import catalog, listing, sources
from marketplace.shop import Shop, commit, files_in, git, seen, skill

YAML = """version: "1"
entries:
  - name: café
    description: Rigs.
    version: 1.10
    dcc: Ｍaya, 3ds Max.
    min_core_version: 0.19.0
    install: {type: git, url: repo, skill_roots: [a]}
"""
JSON = """{"skills": [{"name": "café", "description": "Rigs.", "version": 1.10, "dcc": ["maya"], "unknown": {},
\t"targets": [{"kind": "dcc", "id": "3dsmax"}, {"kind": "web", "id": "x"}], "minCoreVersion": "0.19.0",
\t"source": {"type": "git", "url": "repo", "skillRoots": ["a"]}}]}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [YAML, JSON], ids=["yaml", "json"])
def test_both_kinds_of_catalog_read_alike_however_they_are_saved(text, encoding):
    [entry] = catalog.parse(text.replace("\n", "\r\n").encode(encoding), "c")
    assert (entry.name, entry.version, entry.dcc, entry.min_core_version) == (
        "café",
        "1.10",
        ("maya", "3dsmax"),
        "0.19.0",
    )
    assert entry.install == catalog.Install("git", "repo", skill_roots=("a",))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "`entries`"),
        ('{"skills": {}}', "`skills` must be a list"),
        ('{"skills": [', "bad.yml:1: invalid JSON"),
        ("<html>", "web page"),
        ("[" * 100_000, "cannot be read"),
        ('{"items": [{"name": "a", "name": "b"}]}', "`name` stands twice"),
        ("items: [{description: d}]", "items[0]: `name` is missing"),
        ("items: [{name: a, description: d}, 3]", "items[1]: an entry must be a mapping"),
        ("items: [{name: a, description: d, tags: {a: b}}]", "`tags`"),
        ("items: [{name: a, description: d, install: {url: u}}]", "`install.type`"),
        ("items: [{name: a, description: d, requires: [a]}]", "`requires`"),
    ],
    ids=lambda value: value[:30],
)
def test_a_malformed_catalog_names_the_field_and_is_not_added(market, home, tmp_path, text, cause):
    (tmp_path / "bad.yml").write_text(text)
    market("add", tmp_path / "bad.yml", fails=cause)
    assert not files_in(home)


def test_the_public_source_is_last_and_can_be_turned_off(market, shop, monkeypatch):
    assert [row["origin"] for row in market("list")["sources"]] == ["environment"]
    monkeypatch.delenv("DCC_MCP_MARKETPLACE_NO_DEFAULT_SOURCES")
    monkeypatch.setenv("DCC_MCP_MARKETPLACE_SOURCES", f"dcc-mcp/marketplace,{shop.catalog}")
    assert [row["url"] for row in market("list")["sources"]] == [str(shop.catalog), sources.PUBLIC]
    assert [source.url for source in sources.known(public=False)] == [str(shop.catalog)]
    assert sources.named("mistyped/catalog.json").url.startswith("/")


def test_the_admin_page_reads_the_public_source_only_when_asked(shop, monkeypatch):
    monkeypatch.delenv("DCC_MCP_MARKETPLACE_NO_DEFAULT_SOURCES")
    shop.offer()
    with shop.served() as url:
        monkeypatch.setattr(sources, "PUBLIC", f"{url}/marketplace.json")
        admin._change("install", admin.Change(name="rig-tools"))
        for subject in ("catalog", "installed", "sources", "outdated"):
            admin._read(subject, admin.Query())
        assert shop.requests == []
        admin._read("catalog", admin.Query(public=True))
        assert len(shop.requests) == 1


def test_search_ranks_filters_and_removes_namesakes_before_the_limit(market, shop, tmp_path):
    shop.list("rig-tools", description="Builds skeletons and controls.", tags=["rigging"])
    shop.list("farm", description="Submits renders.", dcc=["any"])
    shop.list("rigify-extras", description="More rigging.", dcc=["blender"])
    other = Shop(tmp_path / "other")
    other.list("Rig_Tools", "9.0.0", tags=["rigging"])
    assert market("add", other.folder)["entries"] == 1

    def names(*arguments):
        return [(hit["name"], hit["version"]) for hit in market("search", *arguments)["hits"]]

    assert sorted(names("riging", "--limit", 2)) == [("rig-tools", "1.0.0"), ("rigify-extras", "1.0.0")]
    assert names("-q", "render", "--dcc-type", "Maya") == [("farm", "1.0.0")]
    assert [name for name, _ in names("--dcc", "maya")] == ["rig-tools", "farm"]
    assert names("--source", other.catalog) == [("Rig_Tools", "9.0.0")]
    assert market("inspect", "farm")["entry"] == shop.entries["farm"]
    market("remove", other.folder)
    assert len(market("list")["sources"]) == 1


def test_a_kept_index_is_used_only_while_it_is_whole_and_its_catalogs_are_unchanged(market, shop, home, monkeypatch):
    def versions():
        listing.of.cache_clear()  # As in a new process.
        return [hit["version"] for hit in market("search", "rigs")["hits"]]

    shop.list()
    assert versions() == ["1.0.0"]
    with monkeypatch.context() as patch:
        patch.delattr(catalog, "parse")
        assert versions() == ["1.0.0"]
    shop.list(version="2.0.0")
    assert versions() == ["2.0.0"]
    kept = home / "daemon" / "marketplace.index"
    kept.write_bytes(kept.read_bytes()[:100])
    assert versions() == ["2.0.0"]
    kept.unlink()
    kept.mkdir()  # So that it cannot be written.
    assert versions() == ["2.0.0"]
    shop.catalog.write_text("{")
    market("search", "rigs", fails="invalid JSON")


def test_https_needs_a_trusted_certificate_and_never_turns_into_http(market, shop, tmp_path, monkeypatch):
    authority, secure = trustme.CA(), Shop(tmp_path / "secure")
    secure.offer()
    shop.offer()
    for each in (shop, secure):
        commit(each.folder / "repo", skill())
        git(each.folder / "repo", "update-server-info")
    with secure.served(authority) as url, shop.served() as plain:
        market("add", f"{url}/marketplace.json", fails="CERTIFICATE_VERIFY_FAILED")
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        for variable in ("SSL_CERT_FILE", "GIT_SSL_CAINFO"):
            monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
        secure.moved_to = url
        market("install", "rig-tools", "--source", f"{url}/moved/marketplace.json")
        market("add-repo", f"{url}/moved/repo/.git", "--list")
        secure.moved_to = plain
        market("add", f"{url}/moved/marketplace.json", fails="less safe")
        market("add-repo", f"{url}/moved/repo/.git", "--list", fails="git cannot fetch")
        assert shop.requests == []

        shop.moved_to, secure.requests[:] = url, []
        market("add", f"{plain.replace('//', '//ann:hunter2@')}/moved/marketplace.json")
        assert secure.requests == [("/marketplace.json", None)]
    assert seen() == {"rig-tools": "1.0.0"}


def test_a_broken_source_spoils_no_search_but_lets_no_later_one_install(market, shop, tmp_path):
    other = Shop(tmp_path / "other")
    other.offer()
    market("add", other.catalog)
    shop.catalog.write_text("{")
    found = market("search")
    assert found["total"] == 1 and str(shop.catalog) in found["problems"][0]
    market("install", "rig-tools", fails=str(shop.catalog))
    market("install", "rig-tools", "--source", other.catalog)


def test_a_web_catalogs_password_is_sent_and_never_shown(cli, market, shop, home, monkeypatch):
    monkeypatch.delenv("DCC_MCP_MARKETPLACE_SOURCES")
    shop.offer()
    with shop.served() as url:
        url = url.replace("//", "//ann:hunter2@")
        said = [market("add", f"{url}/marketplace.json?key=hunter2"), market("install", "rig-tools"), cli.stderr]
        assert "Downloading http://***@127.0.0.1" in cli.stderr
        shop.offer(version="2.0.0")
        said += [market(*words.split()) for words in ("list", "search", "inspect rig-tools", "update --all")]
        said += [market("list-installed"), market("add", f"{url}/absent.json", fails="404")]
    assert seen() == {"rig-tools": "2.0.0"}
    assert {header for _, header in shop.requests} == {"Basic YW5uOmh1bnRlcjI="}
    assert "hunter2" not in json.dumps(said)
    [holder] = [path for path, content in files_in(home).items() if b"hunter2" in content]
    assert (holder.name, stat.S_IMODE(holder.stat().st_mode)) == ("sources.json", 0o600)


def test_a_web_catalog_reaches_no_local_file(market, shop):
    how = shop.zip({"SKILL.md": ""})
    local = shop.folder / how["url"]
    with shop.served() as url:
        for source, cause in [
            (how | {"url": local.as_uri()}, "A remote catalog cannot"),
            ({"type": "path", "url": str(shop.folder)}, "only for a local folder"),
            ({"type": "git", "url": shop.folder.as_uri(), "ref": "0" * 40}, "A remote catalog cannot"),
            (how | {"url": str(local)}, "404"),
        ]:
            shop.list(source=source)
            market("install", "rig-tools", "--source", f"{url}/marketplace.json", fails=cause)


def test_a_download_past_its_limit_is_refused(shop, monkeypatch):
    shop.list(description="x" * (2 << 20))
    monkeypatch.setattr(catalog, "MAX_BYTES", 1 << 20)
    with shop.served() as url, pytest.raises(BusError, match="cannot be fetched: it is larger than 1 MiB"):
        sources.entries(sources.named(f"{url}/marketplace.json"))
