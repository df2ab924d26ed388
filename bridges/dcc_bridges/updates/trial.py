"""Run with a new version's code, in a scratch home: shows that its commands load and that its daemon serves."""

import importlib
import sys

from dcc_bridges.cli import app
from dcc_bridges.daemon import control
from dcc_bus import __version__, launch


def main() -> None:
    for place in (*app.COMMANDS.values(), "main", "server"):
        importlib.import_module(f"dcc_bridges.cli.{place.partition(':')[0]}")
    try:
        launch.ensure_daemon()
        status = control.status()
    finally:
        control.stop()
    if not status["healthy"]:
        sys.exit(f"Its daemon is not healthy: {status.get('error')}")
    print(__version__)


if __name__ == "__main__":
    main()
