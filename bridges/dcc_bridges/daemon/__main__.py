"""The detached daemon, as `dcc_bus.launch` starts it. An operator's choices come as one JSON argument."""

import json
import sys

from dcc_bridges.cli.main import run_update


def main() -> None:
    from dcc_bridges.daemon.start import run
    from dcc_bus.errors import BusError

    chosen = json.loads(sys.argv[1]) if sys.argv[1:] else None
    try:
        run(chosen, replace=bool(chosen and chosen.get("replace")))
    except (BusError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__" and run_update("dcc_bridges.daemon.__main__", "main") is None:
    main()
