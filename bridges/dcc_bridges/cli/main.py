"""The entry points of `dcc-mcp-cli` and `dcc-mcp-server`. Each first gives way to a staged update."""

import gc
import sys

from dcc_bus import __version__
from dcc_bus.home import home_dir


def run_update(module: str, function: str, *needed: str) -> int | None:
    """Return the exit status of a staged version, or None if there is none to run. That costs one `stat`."""
    if not (home_dir() / "updates").exists():
        return None
    from dcc_bridges.updates import staged

    return staged.start(module, function, *needed)


def _tells_version(program: str) -> bool:
    """Installers ask for it, and it needs no parser."""
    if is_asked := sys.argv[1:] == ["--version"]:
        print(f"{program} {__version__}")
    return is_asked


def main() -> int:
    # Collecting garbage during the imports and at exit would take a sixth of a call's time.
    gc.disable()
    try:
        if (status := run_update(__name__, "main", "dcc_bridges.cli.app")) is not None:
            return status
        if _tells_version("dcc-mcp-cli"):
            return 0
        from dcc_bridges.cli import app

        gc.freeze()
        gc.set_threshold(1_000_000)  # Or a large catalog or mesh would be scanned again and again as it is read.
        gc.enable()
        return app.run(sys.argv[1:])
    except KeyboardInterrupt:
        return 130
    finally:
        kept = gc.get_objects()
        kept.append(kept)  # A frozen cycle is never taken apart, which for a large catalog is slow.
        gc.freeze()


def server() -> int:
    if (status := run_update(__name__, "server", "dcc_bridges.cli.server")) is not None:
        return status
    if not _tells_version("dcc-mcp-server"):
        from dcc_bridges.cli.server import main as serve

        serve()
    return 0
