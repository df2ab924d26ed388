"""Private folders and hooks on real Pythons. Doubles stand in for the DCCs that cannot run here."""

import json
import os
import runpy
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from dcc_bridges.setup import clients, dccs, hooks, places, steps
from dcc_bridges.setup.inside import dcc_mcp_hook
from dcc_bus import __version__
from dcc_bus.errors import BusError
from harness import ROOT


def origins(host):
    code = "[__import__(name).__file__ for name in ('dcc_mcp_core', 'msgpack', 'zmq')]"
    return {Path(file).parent.parent for file in host.call("probe__execute_python", code=f"result = {code}")}


def test_a_host_on_python_37_joins_from_its_private_folder_and_starts_the_first_daemon(machine, python37):
    plan = machine.answer("install", "--dcc-type", "studio-tool", "--python", python37)
    assert plan["status"] == "planned" and plan["next_steps"][1]["command"] == ["dcc-mcp-cli", "doctor"]
    assert not machine.home.exists()
    machine.install("studio-tool", "--python", python37)
    assert machine.findings("problem") == [] and not machine.daemons()

    del machine.env["DCC_MCP_GATEWAY_PORT"]  # A DCC that is opened from the desktop has none of the shell's variables.
    its_own = machine.run(python37, "-c", "import msgpack, zmq; print(zmq.__file__)").stdout.split()
    for flags, found in [((), its_own), (("-I", "-S"), [])]:
        host, theirs = machine.join_without_site(python37, flags), {Path(file).parent.parent for file in found}
        [folder] = origins(host) - theirs
        assert origins(host) == {folder, *theirs}
        assert host.row()["version"].startswith("3.7.") and folder.parent.parent == machine.home / "hosts"
    standing = machine.answer("dcc-types", "--dcc-type", "python")
    assert (standing["live_instances"], standing["in_catalog"]) == (2, False)


@pytest.mark.parametrize(
    ("pyzmq", "msgpack", "is_direct"),
    [("22.3.0", "1.0.0", True), ("22.3.0", "0.6.2", True), ("19.0.2", "0.6.2", False)],
)
def test_a_studio_keeps_its_own_pyzmq_and_msgpack_however_old(machine, python37, tmp_path, pyzmq, msgpack, is_direct):
    options = ["--only-binary=:all:", "--no-deps", "--no-compile", "--python-version", "3.7", "--target", tmp_path]
    pins = f"pyzmq=={pyzmq}", f"msgpack=={msgpack}"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *options, *pins], check=True)
    (tmp_path / "dcc_mcp_core.py").write_text("raise ImportError('Another copy must not hide ours.')")
    machine.install("studio-tool", "--python", python37)
    code = f"""import sys
sys.path.append({str(machine.home / "hosts")!r})
import dcc_mcp_hook as hook
hook.activate()
sys.path.append({str(tmp_path)!r})  # As a studio's start-up script does that runs after the hook.
hook.attach().serve_forever()"""
    host = machine.join(machine.spawn(python37, "-I", "-S", "-c", code))

    def run(code):
        return host.call("probe__execute_python", code=f"import msgpack, zmq; result = {code}")

    assert run("[zmq.__version__, '%d.%d.%d' % msgpack.version]") == [pyzmq, msgpack]
    assert run("'dcc_nodes.host.sidecar_link' not in __import__('sys').modules") is is_direct
    machine.answer("gateway", "daemon", "restart")
    host.wait_until("available")
    assert run("'灯' * 100_000") == "灯" * 100_000


def test_an_upgrade_leaves_an_open_host_its_copy_and_keeps_the_daemons_policy(machine, tmp_path):
    machine.write(".dcc-mcp/daemon/launch.json", '{"python": "/gone", "settings": {"disable_execute_mel": true}}')
    machine.install("python", "--python", sys.executable)
    old = machine.join_without_site(sys.executable)
    [old_copy] = origins(old)
    assert "DCC_MCP_DISABLE_EXECUTE_MEL" not in machine.endpoint()["guards_off"]

    newer = shutil.copytree(ROOT / "bus/dcc_bus", tmp_path / "dcc_bus") / "__init__.py"
    newer.write_text(newer.read_text().replace(__version__, "0.0.99"))
    upgraded = {"PYTHONPATH": str(tmp_path)}
    report = machine.answer("doctor", status=1, **upgraded)
    assert [row["status"] for row in report["adapter_imports"]] == ["version_mismatch"]
    assert any(f"It is version {__version__}" in finding["message"] for finding in report["findings"])
    assert machine.setup(**upgraded)["still_in_use"] == [str(old_copy)]

    late_import = "__import__('dcc_mcp_core.asset_import').asset_import.__file__"
    assert Path(old.call("probe__execute_python", code=f"result = {late_import}")).is_relative_to(old_copy)
    assert origins(machine.join_without_site(sys.executable)) != {old_copy}
    old.process.kill()
    old.process.wait()
    assert machine.setup(**upgraded)["status"] == "unchanged" and not old_copy.exists()


def test_doctor_starts_a_dcc_once_and_only_if_it_was_set_up(machine, python37):
    mayapy, starts = machine.add_python("maya2022/bin/mayapy", python37), machine.write("starts", "")
    mayapy.write_text(mayapy.read_text().replace("exec", f"echo >> {starts}; exec"))
    machine.env["MAYA_LOCATION"] = str(mayapy.parent.parent)
    assert f"Maya: {mayapy} is not set up." in machine.findings("note") and starts.read_text() == ""
    machine.setup()
    starts.write_text("")
    assert not [each for each in machine.findings("note") if "Maya" in each] and starts.read_text() == "\n"


def test_a_studios_prompt_is_said_though_its_dcc_is_not_found(machine):
    studio = {"DCC_MCP_INSTALL_DISABLED": "1", "DCC_MCP_INSTALL_DISABLED_PROMPT": "Ask for {dcc_type}"}
    assert machine.answer("install", "--dcc-type", "maya", **studio)["install_policy"]["prompt"] == "Ask for maya"
    assert machine.install("maya", status=1, **studio)["status"] == "disabled" and not machine.home.exists()
    assert machine.answer("dcc-types", "--dcc-type", "unity")["next_action"][1] == "wait-ready"


def test_doctor_finds_damage_and_the_peer_and_setup_mends_the_damage(machine, python37, tmp_path):
    mayapy = machine.add_python("maya2022/bin/mayapy", python37)
    machine.install("maya", "--dcc-path", mayapy.parent.parent)
    shutil.rmtree(next(machine.home.glob("hosts/3.7-*/copy-*/zmq/backend")))
    (machine.folder / "maya/modules/dcc_mcp_bus.mod").unlink()
    peer = machine.write("maya/modules/dcc_mcp_maya.mod", "")
    machine.write("peer/dcc_mcp_core-0.20.0.dist-info/METADATA", "Name: dcc-mcp-core\nVersion: 0.20.0\n")
    other = machine.add_python("other", sys.executable)
    other.write_text(other.read_text().replace("exec", f"PYTHONPATH={machine.folder}/peer exec"))

    before = machine.files()
    with socket.create_server(("127.0.0.1", machine.port)):
        flags = ("--adapter-python", f"nuke={other}", "--adapter-python", f"houdini={tmp_path}/absent")
        report = machine.answer("doctor", *flags, status=1, PYTHONPATH=str(machine.folder / "peer"))
    assert [row["status"] for row in report["adapter_imports"]] == ["unimportable", "missing", "unavailable"]
    told = " ".join(finding["message"] for finding in report["findings"] if finding["level"] == "problem")
    for fault in ("0.20.0 is installed here", "in its Python", f"port {machine.port}", ".mod is missing", str(peer)):
        assert fault in told
    assert machine.files() == before

    peer.unlink()
    machine.setup()
    assert machine.findings("problem") == []

    machine.add_python("maya2022/bin/mayapy", sys.executable)  # The DCC is upgraded in place.
    assert "has another version" in machine.findings("problem", status=1)[-1]
    machine.setup()
    assert machine.findings("problem") == []


def test_a_step_that_fails_takes_back_those_before_it(machine, python37):
    nuke = machine.add_python("Nuke13.2v4/python3", python37)
    machine.write(".nuke", "A file, where the hook's folder should be")
    before = machine.files()
    error = machine.install("nuke", "--python", nuke, status=1)["error"]
    assert error["rolled_back"] and "start-up file of Nuke 13.2" in error["message"]
    assert machine.files() == before | {".dcc-mcp/setup.lock": b""} and not (machine.home / "hosts").exists()

    prompt = {"DCC_MCP_INSTALL_DISABLED": "1", "DCC_MCP_INSTALL_DISABLED_PROMPT": "Ask {TD} for {dcc_type}."}
    policy = machine.install("nuke", "--python", nuke, status=1, **prompt)["install_policy"]
    assert policy == {"auto_install_enabled": False, "prompt": "Ask {TD} for nuke."}
    assert "give --python" in machine.install("mya", status=1)["error"]["message"]


def test_a_file_is_read_again_when_its_step_runs_and_restored_if_a_later_one_fails(tmp_path):
    path = tmp_path / "theirs"
    path.write_bytes(b"planned")
    seen = []

    def fail(_):
        seen.append(path.read_bytes())
        raise OSError("The disk is full")

    plan = steps.Plan([steps.edit("Edit", path, lambda text: text + b"!", users=True), steps.Step("Fail", path, fail)])
    path.write_bytes(b"meanwhile")
    with pytest.raises(BusError, match="disk is full"):
        plan.execute()
    assert seen == [b"meanwhile!"] and path.read_bytes() == b"meanwhile" and os.listdir(tmp_path) == ["theirs"]


# For each: its Python, the file that it runs at start-up, and a double that has a window if WINDOW is true.
DOUBLES = {
    "maya": (
        "maya2022/bin/mayapy",
        "maya/modules/dcc_mcp_bus/scripts/userSetup.py",
        "def load(name, quiet): assert os.path.exists('maya/modules/dcc_mcp_bus/plug-ins/' + name); join()\n"
        "maya = Double(cmds=Double(about=lambda batch: not WINDOW, loadPlugin=load),"
        "              utils=Double(executeDeferred=lambda call, *given: later.append(lambda: call(*given))))",
    ),
    "houdini": (
        "hfs19.5.805/python/bin/python3",
        "houdini19.5/dcc_mcp_bus/python3.7libs/uiready.py",
        "hou = Double(isUIAvailable=lambda: WINDOW)",
    ),
    "nuke": ("Nuke13.2v4/python3", ".nuke/menu.py", "nuke = Double(GUI=WINDOW)"),
    "3dsmax": (
        "3ds Max 2022/Python37/python.exe",
        "AppData/Local/Autodesk/3dsMax/2022 - 64bit/ENU/scripts/dcc_mcp_bus/start.py",
        "pymxs = Double(runtime=Double(IsNetServer=bool, maxOps=Double(isInNonInteractiveMode=lambda: not WINDOW)))",
    ),
    "unreal": (
        "UE_5.4/Engine/Binaries/ThirdParty/Python3/Linux/bin/python3",
        "Documents/UnrealEngine/Python/init_unreal.py",
        "unreal = Double(SystemLibrary=Double(get_command_line=lambda: 'a.uproject' + ' -Run=cook' * (not WINDOW)),"
        "    register_slate_post_tick_callback=lambda call: later.append(lambda: call(0)),"
        "    unregister_slate_post_tick_callback=id)",
    ),
}
OPEN_DCC = """
import os, runpy, sys
from types import SimpleNamespace as Double
WINDOW, later = {window}, []
def join(): print("joined"); return Double(paused=False)
{double}
sys.modules.update((name, each) for name, each in globals().items() if isinstance(each, Double))
sys.modules["dcc_mcp_core"] = Double(attach=join)
runpy.run_path({hook!r})
for call in later: call()
print("opened")
"""


def test_hooks_join_only_with_a_window_never_stop_their_dcc_and_leave_no_trace(machine, python37):
    def open_dcc(dcc, window=True, **env):
        _, hook, double = DOUBLES[dcc]
        done = machine.run(python37, "-B", "-c", OPEN_DCC.format(window=window, double=double, hook=hook), **env)
        assert done.stdout.endswith("opened\n"), done
        return done.stdout.removesuffix("opened\n")

    menu = machine.write(".nuke/menu.py", b"# -*- coding: latin-1 -*-\r\nif True:\r\n    mine = '\xe9'")
    pythons = {dcc: machine.add_python(python, python37) for dcc, (python, _, _) in DOUBLES.items()}
    before = machine.files()
    for dcc, python in pythons.items():
        machine.install(dcc, "--dcc-path", python)
        assert (open_dcc(dcc), open_dcc(dcc, window=False)) == ("joined\n", "")
    assert open_dcc("nuke", DCC_MCP_AUTOSTART="0") == ""
    assert menu.read_bytes().startswith(before[".nuke/menu.py"]) and machine.setup()["status"] == "unchanged"
    package = json.loads((machine.folder / "houdini19.5/packages/dcc_mcp_bus.json").read_text())
    assert machine.folder / DOUBLES["houdini"][1] in Path(package["hpath"]).rglob("*.py")

    next(machine.home.glob("hosts/*/current.json")).unlink()
    assert all("dcc-mcp-cli setup" in open_dcc(dcc) for dcc in DOUBLES)
    (machine.home / "hosts/dcc_mcp_hook.py").write_text("damaged(")
    assert "did not start" in open_dcc("unreal")

    machine.setup("--remove")
    left = {name: content for name, content in machine.files().items() if not name.endswith(".bak")}
    assert {name for name in left if left[name] != before.get(name)} == {
        ".dcc-mcp/setup.lock",
        ".dcc-mcp/daemon/launch.json",
    }


def test_lines_that_the_user_adds_after_the_block_stay(tmp_path):
    block = hooks._call("nuke")
    edited = hooks._with_block(block, b"first = 1") + b"second = 2\n"
    assert hooks._with_block(block, edited) == edited
    (tmp_path / "menu.py").write_bytes(hooks._with_block("", edited))
    assert {"first": 1, "second": 2}.items() <= runpy.run_path(str(tmp_path / "menu.py")).items()
    with pytest.raises(ValueError, match="missing"):
        hooks._with_block(block, edited.replace(b"# <<<", b"#"))


@pytest.mark.parametrize(
    ("system", "dcc", "program", "folder"),
    [
        ("win32", "maya", "Autodesk/Maya2026/bin/mayapy.exe", "Documents/maya/modules"),
        ("win32", "houdini", "Side Effects Software/Houdini 20.5.410/python311/python.exe", "Documents/houdini20.5"),
        ("win32", "nuke", "Nuke16.0v1/python.exe", ".nuke"),
        (
            "win32",
            "3dsmax",
            "Autodesk/3ds Max 2025/Python/python.exe",
            "AppData/Local/Autodesk/3dsMax/2025 - 64bit/ENU/scripts",
        ),
        ("win32", "freecad", "FreeCAD 1.1/bin/FreeCADCmd.exe", "AppData/Roaming/FreeCAD/v1-1/Mod"),
        ("darwin", "maya", "maya2025/Maya.app/Contents/bin/mayapy", "Library/Preferences/Autodesk/maya/modules"),
        ("darwin", "nuke", "Nuke15.1v3/Nuke15.1v3.app/Contents/MacOS/python3", ".nuke"),
    ],
)
def test_layouts_of_other_systems(system, dcc, program, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"PROGRAMFILES": str(tmp_path), "PATH": ""})
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")
    monkeypatch.setattr(places, "SYSTEM", system)
    monkeypatch.setattr(dccs, "ask", lambda *_: {"python": "3.11-amd64", "version": "1.1" * (dcc == "freecad")})
    path = tmp_path / program
    path.parent.mkdir(parents=True)
    path.touch()
    found = dccs.find_programs(dcc) if system == "win32" else [dccs.program_in(dcc, tmp_path / program.split("/")[0])]
    assert found == [path] and dccs.inspect(dcc, path).folder == str(tmp_path / "home" / folder)


def test_the_packaged_claude_desktop_on_windows_gets_the_file_that_it_reads(tmp_path, monkeypatch):
    monkeypatch.setattr(places, "SYSTEM", "win32")
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path))
    private = tmp_path / "Packages/Claude_abc/LocalCache/Roaming/Claude"
    private.mkdir(parents=True)
    assert clients.known()["claude-desktop"].file.parent == private


def test_a_loaded_peer_is_named_as_the_cause(monkeypatch):
    monkeypatch.setitem(sys.modules, "dcc_mcp_core", object())
    with pytest.raises(RuntimeError, match="dcc-mcp-core is already loaded"):
        dcc_mcp_hook.activate()
