"""What every client asks of an address: whether it stays on this machine, and which parts of it are secret."""

from __future__ import annotations

import base64
import ipaddress
import re
from urllib.parse import unquote, urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def masked(text: str) -> str:
    """Hide the user, the password and the query's values of each URL in a text."""
    text = re.sub(r"(?<!ssh)(?<=\w)://[^/\s]*@", "://***@", text)
    text = re.sub(r"(ssh://[^/\s:@]*):[^/\s]*@", r"\1:***@", text)
    return re.sub(r"://\S+", lambda url: re.sub(r"([?&][^=&?]*=)[^&'\"]*", r"\1***", url[0]), text)


def split_login(url: str) -> tuple[str, str | None]:
    """Return the URL without its user and password, and those as an `Authorization` header. urllib takes neither."""
    parts = urlsplit(url)
    login, _, place = parts.netloc.rpartition("@")
    pair = unquote(login if ":" in login else f"{login}:").encode()
    return parts._replace(netloc=place).geturl(), f"Basic {base64.b64encode(pair).decode()}" if login else None
