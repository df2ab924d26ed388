"""The catalog, while many hosts join together."""

import asyncio

from dcc_nodes.gateway.skills import catalog
from dcc_nodes.gateway.skills.catalog import Announced, Catalog


def source(name):
    files = {"SKILL.md": f"---\nname: {name}\ndescription: A skill.\n---\n".encode(), "scripts/go.py": b"def main(): 1"}
    return {"folder": name, "files": files, "listing": []}


def test_hosts_that_join_together_share_one_new_index_even_if_one_gives_up(monkeypatch):
    indexes, build, joined = [], catalog.Index, []
    monkeypatch.setattr(catalog, "MAX_UNUSED_SKILLS", 1)
    shelves = Catalog(lambda: joined)
    monkeypatch.setattr(catalog, "Index", lambda documents: indexes.append(documents) or build(documents))

    async def join(name):
        toolset = await shelves.toolset("python", [Announced(name, name)], {name: source(name)}, [], {})
        assert toolset.tools[f"{name}__go"] in shelves.tools.positions
        joined.append(toolset)

    async def crowd():
        first, *others = (asyncio.create_task(join(f"skill{number}")) for number in range(20))
        while shelves.missing([Announced("", "skill5")]):
            await asyncio.sleep(0)
        first.cancel()
        await asyncio.gather(*others)

    asyncio.run(crowd())
    assert len(indexes) == 2  # Of the tools, and of the skills.
    assert set(shelves.skills.items) == {skill for toolset in joined for skill in toolset.skills.values()}
    assert len(joined) == 19
    assert not shelves.missing([Announced("", f"skill{number}") for number in range(1, 20)])
