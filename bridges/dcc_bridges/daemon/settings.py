"""The daemon's settings. Each is a flag and an environment variable, and is recorded for the next start."""

from __future__ import annotations

import dataclasses
import os
import re
from dataclasses import dataclass, fields
from typing import Any

from dcc_bus import enrolment, launch
from dcc_bus.errors import BusError
from dcc_bus.home import read_record

_ADMIN_PATH = re.compile(r"(?!/(?:v1|mcp|docs|health|metrics|webhooks)(?:/|$))(?:/[\w-][\w.-]*)+", re.ASCII)
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(launch.NO, False)


def _setting(default: Any, variable: str, help: str, guards: bool = False, choices: tuple[str, ...] = ()) -> Any:
    """A setting that `guards` is off by default, and once on can be changed only by an operator's own start."""
    facts = {"variable": f"DCC_MCP_{variable}", "help": help, "guards": guards, "choices": choices}
    return dataclasses.field(default=default, metadata=facts)


def _allow_list(variable: str, what: str) -> Any:
    return _setting("", f"GATEWAY_ALLOWED_{variable}", f"Allow only these {what}, separated by commas.", guards=True)


@dataclass(frozen=True)
class Settings:
    port: int = _setting(9765, "GATEWAY_PORT", "The HTTP port on 127.0.0.1. 0 picks a free one.")
    host: str = _setting("127.0.0.1", "GATEWAY_HOST", "Also listen here, for named tokens alone. Needs TLS.")
    remote_port: int = _setting(19293, "GATEWAY_REMOTE_PORT", "The port on --host. 0 picks a free one.")
    tls_cert: str = _setting("", "GATEWAY_TLS_CERT", "The PEM certificate chain for --host.")
    tls_key: str = _setting("", "GATEWAY_TLS_KEY", "Its unencrypted PEM key, if that is in another file.")
    behind_tls_proxy: bool = _setting(
        False, "GATEWAY_BEHIND_TLS_PROXY", "A proxy ends TLS for --host. Implies --require-token.", guards=True
    )
    public_hosts: str = _setting("", "GATEWAY_PUBLIC_HOSTS", "The DNS names that clients use, separated by commas.")
    advertise_mdns: bool = _setting(False, "ADVERTISE_MDNS", "Announce --host on the local network.")
    gateway_persist: bool = _setting(False, "GATEWAY_PERSIST", "Keep running when idle.")
    gateway_idle_timeout_secs: float = _setting(
        30.0, "GATEWAY_IDLE_TIMEOUT_SECS", "Exit after this long with no host and no client. 0 never exits."
    )
    pidfile: str = _setting("", "PIDFILE", "Holds the daemon's process id while it runs.")
    bus_transport: str = _setting(
        "auto", "BUS_TRANSPORT", "auto is ipc where it works. tcp uses CURVE.", choices=("auto", "tcp")
    )
    bus_listen: str = _setting("", "BUS_LISTEN", "Admit the hosts of enrolled machines at this IP:PORT, or off.")
    response_format: str = _setting(
        "json", "GATEWAY_RESPONSE_FORMAT", "For REST callers that ask for neither.", choices=("json", "toon")
    )
    require_token: bool = _setting(False, "GATEWAY_REQUIRE_TOKEN", "Ask even the owner for the token.", guards=True)
    read_only: bool = _setting(False, "GATEWAY_READ_ONLY", "Refuse every tool that is not read-only.", guards=True)
    allowed_dcc_types: str = _allow_list("DCC_TYPES", "applications")
    allowed_skill_names: str = _allow_list("SKILL_NAMES", "skills")
    allowed_skill_families: str = _allow_list("SKILL_FAMILIES", "prefixes of skill names")
    allowed_tool_slugs: str = _allow_list("TOOL_SLUGS", "tools")
    allowed_tool_slug_prefixes: str = _allow_list("TOOL_SLUG_PREFIXES", "prefixes of tool slugs")
    disable_arbitrary_script: bool = _setting(
        False, "DISABLE_ARBITRARY_SCRIPT", "Refuse every tool that runs the caller's code.", guards=True
    )
    disable_execute_python: bool = _setting(False, "DISABLE_EXECUTE_PYTHON", "Refuse the caller's Python.", guards=True)
    disable_execute_mel: bool = _setting(False, "DISABLE_EXECUTE_MEL", "Refuse the caller's MEL.", guards=True)
    rate_limit_per_minute: int = _setting(
        0, "GATEWAY_RATE_LIMIT_PER_MINUTE", "Refuse calls beyond this rate. 0 sets no limit.", guards=True
    )
    no_admin: bool = _setting(False, "NO_ADMIN", "Serve neither the admin page nor its API.")
    admin_path: str = _setting("/admin", "ADMIN_PATH", "Where the admin page and its API are served.")
    gateway_audit_dir: str = _setting("", "GATEWAY_AUDIT_DIR", "Also keep audit.jsonl and traces.jsonl here.")
    gateway_audit_max_rows: int = _setting(5000, "GATEWAY_AUDIT_MAX_ROWS", "The most lines in each of those files.")
    update_manifest_url: str = _setting("", "UPDATE_MANIFEST_URL", "The manifest that `update` reads, or off.")
    traffic_capture: str = _setting("", "TRAFFIC_CAPTURE", "Record calls to jsonl:<path> or sqlite:<path>, or off.")
    traffic_config: str = _setting("", "TRAFFIC_CONFIG", "Record calls as this YAML file says, or off.")
    log_level: str = _setting(
        "info", "LOG_LEVEL", "How much to log.", choices=("debug", "info", "warn", "warning", "error")
    )
    no_log_file: bool = _setting(False, "NO_LOG_FILE", "Write no log file.")
    log_dir: str = _setting("", "LOG_DIR", "The folder for log files. By default, daemon/logs in DCC_MCP_HOME.")
    log_file_prefix: str = _setting("dcc-mcp", "LOG_FILE_PREFIX", "A file is named <prefix>.<pid>.<YYYYMMDD>.log.")
    log_rotation: str = _setting("both", "LOG_ROTATION", "By size, daily or both.", choices=("size", "daily", "both"))
    log_retention_days: int = _setting(7, "LOG_RETENTION_DAYS", "Remove older logs. 0 sets no limit.")
    log_max_total_size_mb: int = _setting(100, "LOG_MAX_TOTAL_SIZE_MB", "The MiB of logs to keep. 0 sets no limit.")
    log_max_size: int = _setting(10 << 20, "LOG_MAX_SIZE", "The bytes at which the log is rotated.")
    log_max_files: int = _setting(7, "LOG_MAX_FILES", "How many rotated logs to keep.")

    @property
    def is_remote(self) -> bool:
        return self.host not in ("127.0.0.1", "localhost") or bool(self.tls_cert) or self.behind_tls_proxy

    def guards(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.metadata["guards"]}

    def guards_off(self) -> list[str]:
        """The variables of the restrictions that are not in force."""
        off = {name for name, value in self.guards().items() if not value}
        return [field.metadata["variable"] for field in fields(self) if field.name in off]


def resolve(chosen: dict[str, Any] | None) -> Settings:
    """Lay the environment, then an operator's choices, over the recorded settings. None: a start on demand."""
    recorded = read_record(launch.LAUNCH).get("settings", {})
    values = {}
    for field in fields(Settings):
        value = recorded.get(field.name, field.default)
        from_environment = os.environ.get(field.metadata["variable"], "").strip()
        if from_environment and not (chosen is None and field.metadata["guards"] and value):
            value = from_environment
        values[field.name] = _checked(field, (chosen or {}).get(field.name, value))
    for name in ("log_dir", "gateway_audit_dir", "tls_cert", "tls_key", "pidfile"):
        values[name] = values[name] and os.path.abspath(os.path.expanduser(values[name]))
    if chosen is not None and (Settings(**values).is_remote or values["advertise_mdns"]):
        from dcc_bridges.daemon import remote

        remote.check(Settings(**values))
    return Settings(**values | _traffic(values["traffic_capture"], values["traffic_config"], chosen is not None))


def for_logging(chosen: dict[str, Any]) -> Settings:
    """For a process other than the daemon: its flags over the environment, with nothing recorded."""
    values = {}
    for field in fields(Settings):
        if field.name.startswith(("log_", "no_log_")):
            from_environment = os.environ.get(field.metadata["variable"], "").strip()
            values[field.name] = _checked(field, chosen.get(field.name, from_environment or field.default))
    return Settings(**values)


def export(chosen: dict[str, Any]) -> dict[str, Any]:
    """Put those that are not None in the environment, for a daemon that starts on demand. Return them, checked."""
    values = {}
    for field in fields(Settings):
        if chosen.get(field.name) is not None:
            values[field.name] = _checked(field, chosen[field.name])
            os.environ[field.metadata["variable"]] = str(values[field.name])
    return values


def _traffic(capture: str, config: str, check: bool) -> dict[str, Any]:
    """Make the paths absolute, since the daemon works in another folder. An operator hears of a mistake at once."""
    capture, config = ("" if text.lower() in launch.NO else text for text in (capture, config))
    kind, _, path = capture.partition(":")
    if path:
        capture = f"{kind}:{os.path.abspath(os.path.expanduser(path))}"
    config = config and os.path.abspath(os.path.expanduser(config))
    if check and (capture or config):
        from dcc_capture.traffic.config import load

        load(config, capture)
    return {"traffic_capture": capture, "traffic_config": config}


def to_boolean(text: str) -> bool:
    try:
        return _BOOLEANS[text.lower()]
    except KeyError:
        raise ValueError(f"expected one of {', '.join(_BOOLEANS)}") from None


def _checked(field: dataclasses.Field[Any], given: Any) -> Any:
    kind: Any = type(field.default)
    choices = field.metadata["choices"]
    try:
        value: Any = to_boolean(str(given)) if kind is bool else str(given).lower() if choices else kind(given)
        if field.name == "bus_listen":
            value = "" if value.lower() in ("", *launch.NO) else enrolment.check_address(value)
        if choices and value not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}")
        if kind in (int, float) and not 0 <= value <= (65535 if field.name.endswith("port") else 1 << 53):
            raise ValueError("out of range")
        if field.name == "admin_path" and not _ADMIN_PATH.fullmatch(value := "/" + value.strip("/")):
            raise ValueError("expected a path such as /admin, which no other route begins with")
    except (TypeError, ValueError) as error:
        names = f"--{field.name.replace('_', '-')} ({field.metadata['variable']})"
        raise BusError("bad-request", f"{given!r} is not a valid value for {names}: {error}.") from None
    return value
