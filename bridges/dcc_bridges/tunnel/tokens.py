"""The JWTs that a relay accepts. An agent's has no audience, so it opens no client's door, nor a client's its."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import jwt
import msgspec

from dcc_bus.errors import BusError

MIN_SECRET_BYTES = 32
NAME = r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}"
DCC = r"[a-z0-9][a-z0-9_-]{0,31}"  # No dot, so a tunnel's id `<name>.<dcc>` can be read in only one way.

Role = Literal["agent", "client", "admin"]
Name = Annotated[str, msgspec.Meta(pattern=rf"\A{NAME}\Z")]


class Claims(msgspec.Struct, frozen=True, omit_defaults=True):
    sub: Name
    exp: int
    allowed_dcc: tuple[str, ...] = ()  # An agent's. Empty means any.
    tunnels: tuple[str, ...] = ()  # A client's. Empty means none.
    read_only: bool = False
    iat: float = 0


def checked(pattern: str, text: str, what: str) -> str:
    if not re.fullmatch(pattern, text):
        raise BusError("bad-request", f"{text[:100]!r} is not {what}. It must match {pattern}")
    return text


def _read_file(path: Path) -> bytes:
    return path.expanduser().read_bytes().removeprefix(b"\xef\xbb\xbf").strip()


class Revocations:
    """Lines of `ROLE NAME TIME` beside the secret. Each ends the tokens that were minted for that name until then."""

    def __init__(self, secret_file: Path) -> None:
        self.path = Path(f"{secret_file.expanduser()}.revoked")
        self.problem = ""
        self._text, self._until = b"", dict[tuple[str, str], float]()
        self.refresh()

    def add(self, role: Role, name: str) -> None:
        with self.path.open("a") as file:
            file.write(f"\n{role} {name} {time.time()}")

    def holds(self, role: Role, name: str, issued_at: float) -> bool:
        return issued_at <= self._until.get((role, name.lower()), -1)

    def refresh(self) -> None:
        try:
            text, until = b"", dict[tuple[str, str], float]()
            with suppress(FileNotFoundError):
                text = _read_file(self.path)
            if text != self._text:
                rows = [line.split() for line in text.decode().lower().splitlines() if line.strip()]
                for role, name, at in msgspec.convert(rows, list[tuple[Role, Name, float]], strict=False):
                    until[role, name] = max(at, until.get((role, name), 0))
                self._text, self._until = text, until
            self.problem = ""
        except (OSError, ValueError, msgspec.ValidationError) as error:
            self.problem = f"No token is accepted until {self.path} is mended: {error}"


class Issuer:
    def __init__(self, secret_file: Path, public_host: str) -> None:
        secret, self._host = _read_file(secret_file), public_host
        self.revocations = Revocations(secret_file)
        self._known: dict[tuple[str, Role], Claims] = {}  # Checking a JWT costs as much as relaying a call.
        if len(secret) < MIN_SECRET_BYTES:
            advice = "Make one with `openssl rand -base64 48`."
            raise BusError("bad-request", f"The secret in {secret_file} is under {MIN_SECRET_BYTES} bytes. {advice}")
        self._key = jwt.Key.from_secret(secret, "HS256")

    def mint(self, role: Role, claims: Claims) -> str:
        stamps = {"iat": time.time(), "iss": self._host} | ({} if role == "agent" else {"aud": role})
        return jwt.encode(msgspec.to_builtins(claims) | stamps, self._key, "HS256")

    def verify(self, role: Role, authorization: str) -> Claims:
        claims = self._known.get((authorization, role))
        if claims is None:
            claims = self._decode(role, authorization)
            if len(self._known) >= 4096:
                self._known.clear()
            self._known[authorization, role] = claims
        if refusal := self.refusal(role, claims):
            raise refusal
        return claims

    def refusal(self, role: Role, claims: Claims) -> BusError | None:
        if claims.exp <= time.time():
            return BusError("unauthorized", "The token has expired.")
        if self.revocations.holds(role, claims.sub, claims.iat):
            return BusError("unauthorized", "The token has been revoked.", revoked=True)
        if self.revocations.problem:  # Not `unauthorized`, which would make every agent exit.
            return BusError("not-ready", "The relay cannot read its revoked tokens. Its log says why.")
        return None

    def _decode(self, role: Role, authorization: str) -> Claims:
        scheme, _, token = authorization.partition(" ")
        advice = f"Send `Authorization: Bearer` with a token from `dcc-mcp-tunnel-relay mint {role}`."
        if scheme.lower() != "bearer":
            raise BusError("unauthorized", advice)
        try:
            fields = jwt.decode(
                token.strip(),
                self._key,
                ["HS256"],
                audience=None if role == "agent" else role,
                issuer=[self._host],
                options={"verify_iat": False},  # The clock that minted it may be ahead.
            )
            return msgspec.convert(fields, Claims)
        except (jwt.InvalidTokenError, msgspec.ValidationError, UnicodeError) as error:
            raise BusError("unauthorized", f"The token is refused: {error}. {advice}") from None
