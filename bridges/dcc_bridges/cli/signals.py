"""For a command that must clean up, however it is asked to end."""

import signal

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def interrupt_once() -> None:
    """Take the first request to end for a Ctrl+C."""
    for number in _ENDING_SIGNALS:
        signal.signal(number, _interrupt)


def _interrupt(*_: object) -> None:
    ignore_signals()  # A second Ctrl+C must not cut the clean-up short.
    raise KeyboardInterrupt


def ignore_signals() -> None:
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
