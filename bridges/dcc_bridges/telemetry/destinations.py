"""Where each integration sends: checking it, masking it, and reading it from the environment."""

from __future__ import annotations

import fnmatch
import os
import re
from string import Template
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec
from msgspec import Meta, Struct, structs

from dcc_bridges.telemetry.events import FIELDS, NAMES
from dcc_bus import launch
from dcc_bus.errors import BusError
from dcc_nodes.gateway.requests import Json
from dcc_nodes.masking import MASK

Text = Annotated[str, Meta(max_length=4096)]


class Config(Struct, forbid_unknown_fields=True, kw_only=True):
    enabled: bool = True
    url: Text = ""
    events: Annotated[list[Text], Meta(max_length=64)] = []
    headers: Annotated[dict[Text, Text], Meta(max_length=32)] = {}
    secret: Text = ""
    template: Text = ""
    service_name: Text = ""
    environment: Text = ""


class Kind(NamedTuple):
    label: str
    defaults: Json  # Of its own fields.
    modules: tuple[str, ...] = ()  # Of the extra that has its name.


class MessageTemplate(Template):
    idpattern = r"[a-z]+(?:-(?:type|slug|id|kind|ms)\b)?"


_ALARMS = ["tool.failed", "instance.died", "workflow.failed"]
KINDS = {
    "otlp": Kind(
        "OTLP traces",
        {"headers": {}, "service_name": "dcc-mcp"},
        ("opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.http"),
    ),
    "sentry": Kind(
        "Sentry", {"events": ["daemon.error", "instance.died"], "environment": "production"}, ("sentry_sdk",)
    ),
    "webhook": Kind("Webhook", {"events": _ALARMS, "headers": {}, "secret": ""}),
    "wecom": Kind("WeCom", {"events": _ALARMS, "template": "$event $dcc-type $tool-slug$workflow $error-kind\n$url"}),
}
TEMPLATE_FIELDS = [name.replace("_", "-") for name in ("event", "at", "url", *FIELDS)]
_STANDARD = {  # OpenTelemetry's own variables.
    "url": "OTEL_EXPORTER_OTLP_ENDPOINT",
    "headers": "OTEL_EXPORTER_OTLP_HEADERS",
    "service_name": "OTEL_SERVICE_NAME",
}


def refusal(field: str, why: str) -> BusError:
    return BusError("bad-request", f"`{field}` {why}", parameter=field)


def checked(kind: str, given: Any, before: Config | None = None) -> Config:
    """Masked values are taken from `before`. No message quotes a value that might be a secret."""
    defaults = KINDS[kind].defaults
    try:
        config = msgspec.convert(given, Config)
    except msgspec.ValidationError as error:
        raise refusal("config", f"is not valid: {error}.") from None
    for name in given.keys() - {"enabled", "url", *defaults}:
        raise refusal(name, f"is not a setting of {kind}.")
    config = structs.replace(config, **{name: value for name, value in defaults.items() if not given.get(name)})
    if given.get("events") == []:
        raise refusal("events", "is empty. Choose some, or turn the integration off.")
    config.url = config.url.strip()
    config = _unmasked(config, before or Config())
    if config.url or config.enabled:
        _check_url(kind, config.url)
    for pattern in config.events:
        if not fnmatch.filter(NAMES, pattern):
            raise refusal("events", f"has {pattern[:80]!r}, which matches none of: {', '.join(NAMES)}.")
    for name, value in config.headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name) or not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
            raise refusal("headers", "takes plain names, each with one line of ASCII and no space at its ends.")
        if name.lower() in ("host", "content-length", "content-type", "content-encoding", "transfer-encoding"):
            raise refusal("headers", f"cannot set {name}.")
    template = MessageTemplate(config.template)
    if not template.is_valid() or not {*template.get_identifiers()} <= {*TEMPLATE_FIELDS}:
        raise refusal("template", f"can use only ${', $'.join(TEMPLATE_FIELDS)}, and $$ for a dollar sign.")
    return config


def _check_url(kind: str, url: str) -> None:
    try:
        parts = urlsplit(url)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url or not re.fullmatch(r"[!-~]+", url):
        raise refusal("url", "must be an http:// or https:// URL, in ASCII and without spaces.")
    if kind == "sentry" and not (parts.username and re.search(r"/\d+\Z", parts.path)):
        raise refusal("url", "must be a Sentry DSN, such as https://<key>@<host>/<project number>.")


def _unmasked(config: Config, before: Config) -> Config:
    url = before.url if config.url == masked_url(before.url) else config.url
    if MASK in url:
        raise refusal("url", "was changed but is still masked. Type it in full.")

    def kept(field: str, value: str, stored: str | None) -> str:
        if value != MASK:
            return value
        if url != before.url or not stored:
            raise refusal(field, "is masked, but none is stored for this URL. Type it again.")
        return stored

    headers = {name: kept("headers", value, before.headers.get(name)) for name, value in config.headers.items()}
    return structs.replace(config, url=url, headers=headers, secret=kept("secret", config.secret, before.secret))


def masked_url(url: str) -> str:
    """Chat services put their keys in the path or the query, so only the place shows."""
    if not url:
        return ""
    parts = urlsplit(url)
    login, _, place = parts.netloc.rpartition("@")
    rest = f"/{MASK}" if parts.path.strip("/") or parts.query or parts.fragment else parts.path
    return f"{parts.scheme}://{f'{MASK}@' if login else ''}{place}{rest}"


def fields_of(kind: str, config: Config) -> Json:
    return {name: getattr(config, name) for name in ("enabled", "url", *KINDS[kind].defaults)}


def masked(config: Config) -> Config:
    headers = dict.fromkeys(config.headers, MASK)
    return structs.replace(config, url=masked_url(config.url), headers=headers, secret=config.secret and MASK)


def secrets_of(config: Config) -> list[str]:
    parts = urlsplit(config.url)
    found = [parts.username or "", parts.password or "", parts.path[1:], parts.query]
    found += [*map(unquote, found), *(value for _, value in parse_qsl(parts.query)), config.secret]
    return found + [part for value in config.headers.values() for part in (value, value.rpartition(" ")[2])]


def variables(kind: str, standard: bool = False) -> dict[str, str]:
    """Return the variables that are set, by field."""
    names = {field: f"DCC_MCP_{kind}_{field}".upper() for field in ("url", *KINDS[kind].defaults)}
    names = _STANDARD if standard else names | ({"url": "DCC_MCP_SENTRY_DSN"} if kind == "sentry" else {})
    return {field: name for field, name in names.items() if os.environ.get(name, "").strip()}


def overlaid(kind: str, stored: Config | None, names: dict[str, str]) -> Config | None:
    """Lay variables over what is stored. A new URL leaves the old one's secrets behind, and `off` removes it all."""
    given: Json = {field: os.environ[name].strip() for field, name in names.items()}
    if given.get("url", "").lower() in launch.NO or not (stored or "url" in given):
        return None
    if "events" in given:
        given["events"] = re.findall(r"[^\s,]+", given["events"])
    if "headers" in given:
        pairs = (pair.partition("=") for pair in given["headers"].split(",") if pair.strip())
        given["headers"] = {name.strip(): unquote(value).strip() for name, _, value in pairs}
    if stored and given.get("url", stored.url) != stored.url:
        stored = structs.replace(stored, enabled=True, headers={}, secret="")
    return checked(kind, (fields_of(kind, stored) if stored else {}) | given)
