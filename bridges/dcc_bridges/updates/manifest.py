"""The operator's manifest, which names the version that this studio should run."""

import io
import json
from typing import IO, Annotated, Any
from urllib.parse import urljoin, urlsplit

import msgspec
from msgspec import Meta, Struct
from packaging.version import InvalidVersion, Version

from dcc_bus import files, launch
from dcc_bus.errors import BusError
from dcc_bus.urls import is_loopback
from dcc_skills.marketplace import transfer

PACKAGE = "dcc-mcp-bus"
MAX_BYTES = 1 << 20
NOT_SET = "No update manifest is set, so nothing was checked. DCC_MCP_UPDATE_MANIFEST_URL names one."

Digest = Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{64}\Z")]
Pin = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*==[A-Za-z0-9.!+]+\Z", max_length=200)]


class Offer(Struct):
    version: Annotated[str, Meta(max_length=100)]
    url: Annotated[str, Meta(min_length=1, max_length=4096)]
    sha256: Digest
    dependencies: dict[Pin, Annotated[list[Digest], Meta(min_length=1)]] = msgspec.field(default_factory=dict)
    release_notes: Annotated[str, Meta(max_length=65_536)] | None = None


def fetch(address: str, binary: str) -> Offer | None:
    """None if no manifest is set. One wheel holds both commands, so the package's entry stands for either."""
    if address.lower() in ("", *launch.NO):
        return None
    if not _is_trusted(address):
        raise _flaw("its address must be https, file:, or http on this machine")
    try:
        copy(address, content := io.BytesIO(), MAX_BYTES)
    except BusError as error:
        raise _flaw(error.message.rstrip(".")) from None
    try:
        entries = json.loads(content.getvalue())
        msgspec.json.encode(entries)  # Refuses half a surrogate pair.
    except (ValueError, RecursionError) as error:
        raise _flaw(f"it is not JSON ({error})") from None
    name = next((name for name in (binary, PACKAGE) if isinstance(entries, dict) and name in entries), None)
    if name is None:
        raise _flaw(f"it is not an object with the field `{PACKAGE}` or `{binary}`")
    try:
        offer = msgspec.convert(entries[name], Offer)
        Version(offer.version)
        offer.url, offer.sha256 = urljoin(address, offer.url), offer.sha256.lower()
    except msgspec.ValidationError as error:
        raise _flaw(f"in `{name}`: {error}") from None
    except InvalidVersion:
        raise _flaw(f"`{name}.version` is not a version") from None
    except ValueError:
        raise _flaw(f"`{name}.url` is not an address") from None
    if urlsplit(offer.url).scheme not in ("https", "http", urlsplit(address).scheme):
        raise _flaw(f"`{name}.url` is neither http nor https")
    return offer


def copy(address: str, target: IO[bytes], limit: int) -> None:
    if transfer.is_web(address):
        transfer.download(address, target, limit)
        return
    path = transfer.local_path(address)
    try:
        target.write(files.read(path, limit))
    except (OSError, ValueError) as error:
        raise BusError("io-error", f"{path} cannot be read: {error}.") from None


def compare(offer: Offer | None, binary: str, current: str) -> dict[str, Any]:
    try:
        running = Version(current)
    except ValueError:  # Not only InvalidVersion: a number can be too long to read.
        raise BusError("bad-request", f"`current_version` is not a version: {current[:100]!r}.") from None
    if offer is None:
        status, message = "not_configured", NOT_SET
    elif Version(offer.version) > running:
        status = "update_available"
        message = f"{offer.version} is available. Run `dcc-mcp-cli update apply --yes` where {current} is installed."
    elif Version(offer.version) < running:
        status, message = "ahead", f"{current} is newer than the manifest's {offer.version}. Nothing is downgraded."
    else:
        status, message = "up_to_date", f"{current} is the manifest's version."
    return {
        "binary": binary,
        "version_status": status,
        "update_available": status == "update_available",
        "current_version": current,
        "latest_version": offer and offer.version,
        "sha256": offer and offer.sha256,
        "release_notes": offer and offer.release_notes,
        "message": message,
    }


def _is_trusted(address: str) -> bool:
    """Whoever can alter the manifest on its way chooses the code that runs."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return False
    return parts.scheme in ("https", "file") or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


def _flaw(reason: str) -> BusError:
    return BusError("invalid-manifest", f"The update manifest cannot be used: {reason}.")
