"""Runs tests/windows under Wine, which stands in for Windows. DCC_TEST_WINDOWS_PYTHON names a python.exe."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT

PYTHON = os.environ.get("DCC_TEST_WINDOWS_PYTHON")


@pytest.mark.timeout(400)
@pytest.mark.skipif(not (PYTHON and shutil.which("wine")), reason="needs wine, and DCC_TEST_WINDOWS_PYTHON")
def test_the_tests_for_windows_pass(tmp_path):
    packages = ";".join(f"Z:{ROOT / folder}" for folder in ("bus", "skills", "capture", "nodes", "bridges"))
    env = os.environ | {"PYTHONPATH": packages, "WINEPATH": f"Z:{Path(PYTHON).parent}/Library/bin"}
    env |= {"WINEPREFIX": str(tmp_path / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree=;mshtml="}
    tests = shutil.copytree(ROOT / "tests" / "windows", tmp_path / "tests")  # Away from the settings for the others.
    (tests / "jsonschema_rs.py").touch()  # The real one needs a DLL that Wine 8 lacks, and these tests only import it.
    try:
        command = ["wine", PYTHON, "-m", "pytest", "-q"]
        done = subprocess.run(command, env=env, cwd=tests, input="", capture_output=True, text=True)
    finally:
        subprocess.run(["wineserver", "--kill"], env=env)  # Only this prefix's.
        shutil.rmtree(tmp_path / "wine", ignore_errors=True)  # 700 MB.
    assert done.returncode == 0, done.stdout + done.stderr
