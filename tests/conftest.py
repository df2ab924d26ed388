import os
import signal
import sys

import pytest

from harness import Stack

collect_ignore = [] if sys.platform == "win32" else ["windows"]  # Elsewhere test_wine.py runs them.


def pytest_configure(config):
    # A shell's background job ignores Ctrl+C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Not in pyproject.toml, which `skill test` in a clone reads too, and without xdist.
    if config.getoption("dist", None) == "load":
        config.option.dist = "loadfile"


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="Run the chaos and model tests at ten times their size.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs all that the tests need, so a skip there means a missing step. Only ../shared may be absent."""
    report = yield
    if os.environ.get("CI") and report.skipped and "shared" not in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="module")
def new_stack():
    """A folder's conftest.py overrides this to have `stack` and `shared` be of its own class."""
    return Stack


@pytest.fixture
def stack(new_stack):
    with new_stack() as stack:
        yield stack


@pytest.fixture(scope="module")
def shared(new_stack):
    """A daemon and one plain Python host, for the tests of a module that harm neither."""
    with new_stack() as stack:
        stack.start_daemon()
        stack.host = stack.start_host()
        yield stack


@pytest.fixture
def in_home(monkeypatch):
    """Point this process at a stack, for the bus client."""

    def enter(stack):
        for name in ("DCC_MCP_HOME", "DCC_MCP_GATEWAY_PORT"):
            monkeypatch.setenv(name, stack.env[name])

    return enter
