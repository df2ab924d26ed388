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
