"""The service files, as far as they can be checked without their service managers."""

import plistlib
import re
import shutil

import pytest

from harness import BIN, ROOT, wait_for

FOLDER = ROOT / "docs" / "services"
UNIT, AGENT, TASK = (FOLDER / n for n in ("dcc-mcp-gateway.service", "dcc-mcp.gateway.plist", "Register-Gateway.ps1"))


def test_their_one_command_takes_over_from_a_daemon_and_stops_cleanly(stack):
    _, *arguments = plistlib.loads(AGENT.read_bytes())["ProgramArguments"]
    assert re.search(r"^ExecStart=\S+ (.*)", UNIT.read_text(), re.M)[1].split() == arguments
    assert re.search(r"-Argument '(.*)'", TASK.read_text())[1].split() == arguments
    assert stack.cli("health").returncode == 0
    service = stack.spawn(BIN / "dcc-mcp-server", *arguments)
    wait_for(lambda: stack.get("/health")["pid"] == service.pid, "the service")
    service.terminate()
    assert service.wait(30) == 0


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(stack):
    unit = stack.folder / UNIT.name
    (stack.folder / "bin").symlink_to(BIN)  # Its own path may need quotes.
    unit.write_text(UNIT.read_text().replace("/opt/dcc-mcp", str(stack.folder)))
    done = stack.run("systemd-analyze", "verify", unit)
    assert done.returncode == 0 and UNIT.name not in done.stderr, done.stderr


@pytest.mark.skipif(not shutil.which("pwsh"), reason="PowerShell is not installed")
def test_powershell_parses_the_script(stack):
    parse = "$null = [scriptblock]::Create((Get-Content -Raw $env:SCRIPT))"
    done = stack.run("pwsh", "-NoProfile", "-Command", parse, SCRIPT=str(TASK), POWERSHELL_TELEMETRY_OPTOUT="1")
    assert (done.returncode, done.stderr) == (0, "")
