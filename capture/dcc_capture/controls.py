"""The rules of UI control that hold wherever input is made: inside a Qt host, or in the capture node."""

from __future__ import annotations

import os
import re
import time
from typing import Any

from dcc_bus.errors import BusError

MAX_CONTROLS = 5000
MAX_TEXT = 1000
IDLE_SECS = 60  # After this long without a call, control ends by itself.

_OFF_LIMITS = re.compile(
    r"passw(or)?d|passphrase|credential|console|terminal|(script|python|macro|code).?editor|cmdScrollFieldExecuter"
    r"|commandLine",
    re.IGNORECASE,
)
# Not every pin or token: rigs have the first, and file names the second. A render has passes.
_SECRET_FIELD = re.compile(
    r"pass.?(w(or)?[dt]|phrase)|passcode|passkey|pwd|secret|credential|(api|access|private|script|licen[cs]e|signing|product).?key"
    r"|(api|access|auth\w*|bearer|session|refresh|login).?token|^\W*token\W*$|(?-i:\b(PIN|T?OTP|2FA|MFA)\b)"
    r"|(security|verification|one.time|recovery).?code|kennwort|mot de passe|contraseña|\bsenha|wachtwoord|lösenord"
    r"|hasło|парол|密[码碼钥]|口令|パスワード|暗証|비밀번호",
    re.IGNORECASE,
)


def is_off_limits(names: str) -> bool:
    """Whether a control's class or object name says that it takes secrets or runs code."""
    return _OFF_LIMITS.search(names) is not None


def names_secret(*names: str | None) -> bool:
    """Whether any of a text field's own names and labels says that it takes a secret."""
    return any(_SECRET_FIELD.search(name or "") for name in names)


def off_limits() -> BusError:
    return BusError("control_denied", "Password fields, consoles and script editors are the artist's alone.")


def stale(what: str) -> BusError:
    return BusError("stale_snapshot", f"Nothing was done, because {what}. Take a new snapshot.")


def stopped() -> BusError:
    advice = "Only if they agree to go on, take a snapshot with resume_computer_use."
    return BusError("stopped_by_user", f"The artist pressed Esc, which stops UI control. {advice}")


class Surface:
    """An application's windows, as something that an agent controls and the artist can take back."""

    def __init__(self, application: str) -> None:
        self.notice = f"DCC UI Control \N{MIDDLE DOT} {application} | Esc to stop"
        self.active_until = 0.0
        self.is_stopped = False
        self._generation = os.urandom(8).hex()

    def serve(self, request: dict[str, Any]) -> dict[str, Any]:
        """`op` is `look`, `act`, `state` or `release`."""
        op = request["op"]
        if op == "release":
            self.release()
            return {}
        if self.is_stopped and not request.get("resume"):
            raise stopped()
        if self.is_stopped:
            self.resume()
        self.active_until = time.monotonic() + IDLE_SECS
        if op == "state":
            return self.state()
        layout = f"{self._generation} {self.layout()}"
        self.show_notice()
        if op == "look":
            return {"layout": layout, **self.look()}
        if request["layout"] != layout:
            raise stale("a window has opened, closed or moved, or another action came first")
        self.act(request["action"])
        self._generation = os.urandom(8).hex()  # So an action that is sent twice is done once.
        return self.state()

    def stop(self) -> None:
        self.is_stopped = True
        self.release()

    def resume(self) -> None:
        self.is_stopped = False

    def release(self) -> None:
        self.active_until = 0
        self.hide_notice()

    def state(self) -> dict[str, Any]:
        """`pending` while the last action has not begun, and `failure` if it could not be finished."""
        return {}

    def layout(self) -> str:
        """Return text that changes whenever a window opens, closes or moves."""
        raise NotImplementedError

    def look(self) -> dict[str, Any]:
        """Return `controls`, `windows`, the `size` of the area that they are placed in, and its `pixel_ratio`."""
        raise NotImplementedError

    def act(self, action: dict[str, Any]) -> None:
        raise NotImplementedError

    def show_notice(self) -> None:
        raise NotImplementedError

    def hide_notice(self) -> None:
        raise NotImplementedError
