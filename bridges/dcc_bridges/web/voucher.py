"""What a tunnel agent shows the daemon with each request: who is calling, and how little they may do.

It is signed with the daemon's token, so only the owner can make one. Its scheme is not `Bearer`, so a port that
knows nothing of vouchers refuses it as a wrong token, and never looks at whose connection it is.
"""

from __future__ import annotations

import functools
import time
from typing import NamedTuple

from dcc_bus.errors import BusError

SCHEME = "Tunnel"
_AUDIENCE = "dcc-mcp-gateway"


class Voucher(NamedTuple):
    name: str  # `tunnel:<client>`, for the audit.
    dcc: str
    read_only: bool


def write(voucher: Voucher, daemon_token: str) -> str:
    """Return the value of an `Authorization` header, good for one to two minutes."""
    return _signed(voucher, daemon_token, (int(time.time()) // 60 + 2) * 60)


def read(credential: str, daemon_token: str) -> Voucher:
    """`credential` is what follows the scheme."""
    voucher, expires_at = _verified(credential, daemon_token)
    if time.time() >= expires_at:
        raise BusError("unauthorized", "The tunnel's voucher has expired.")
    return voucher


@functools.lru_cache(maxsize=256)
def _signed(voucher: Voucher, key: str, expires_at: int) -> str:
    import jwt

    claims = {"aud": _AUDIENCE, "exp": expires_at, "voucher": voucher}
    return f"{SCHEME} {jwt.encode(claims, jwt.Key.from_secret(key, 'HS256'), 'HS256')}"


@functools.lru_cache(maxsize=256)
def _verified(credential: str, key: str) -> tuple[Voucher, int]:
    import jwt  # Most daemons never see a tunnel.

    try:
        claims = jwt.decode(credential, jwt.Key.from_secret(key, "HS256"), ["HS256"], audience=_AUDIENCE)
    except (jwt.PyJWTError, UnicodeError):
        raise BusError("unauthorized", "The tunnel's voucher has expired, or is another daemon's.") from None
    return Voucher(*claims["voucher"]), claims["exp"]
