import sys

from marketplace.shop import Shop


def test_install_adds_a_catalogs_adapter_and_doctor_compares_it(machine):
    shop = Shop(machine.folder / "shop")
    shop.offer("adapter", dcc=["toolx"])
    doctor = ("--adapter-catalog", shop.catalog)
    assert "adapter: It is not installed for toolx." in machine.findings("note", *doctor)
    assert machine.install("toolx", "--python", sys.executable, "--catalog", shop.catalog)["status"] == "done"
    assert "adapter: Version 1.0.0 is installed for toolx." in machine.findings("ok", *doctor)
    shop.offer("adapter", "2.0.0", dcc=["toolx"])
    problems = machine.findings("problem", *doctor, status=1)
    assert problems == ["adapter: Version 1.0.0 is installed, and the catalog has 2.0.0."]


def test_the_next_steps_begin_with_the_runbook_and_run_as_given(machine):
    shop, runbook = Shop(machine.folder / "shop"), "https://wiki.example/install.md"
    shop.offer("adapter", dcc=["toolx"], how={"instructions_url": runbook})
    machine.env["DCC_MCP_MARKETPLACE_SOURCES"] = str(shop.catalog)
    first, start, *rest = machine.install("toolx", "--python", sys.executable, "--catalog", shop.catalog)["next_steps"]
    assert first == {"name": "read-install-instructions", "url": runbook}
    machine.join(machine.spawn(sys.executable, "-c", start["description"].partition(": ")[2] + ".serve_forever()"))
    answers = {step["name"]: machine.answer(*step["command"][1:]) for step in rest if "command" in step}
    assert [hit["name"] for hit in answers["search-skills"]["hits"]] == ["adapter"]
    assert [host["dcc_type"] for host in answers["reload-skills"]["instances"]] == ["toolx"]
