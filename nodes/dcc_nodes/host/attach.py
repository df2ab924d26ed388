"""Joins this process to the bus, with the settings of its environment."""

from __future__ import annotations

import functools
import logging
import os
import re
from typing import Any, Callable, Iterable

from dcc_bus import enrolment, launch
from dcc_bus.home import private_home
from dcc_nodes.host import findings
from dcc_nodes.host.application import Application
from dcc_nodes.host.detect import detect
from dcc_nodes.host.handle import Handle
from dcc_nodes.host.methods import Methods
from dcc_nodes.host.node import HostNode, OpenLink
from dcc_nodes.host.skill_folders import SkillFolders, launch_context
from dcc_skills import discovery

log = logging.getLogger(__name__)

OLDEST_PYZMQ = (22, 3)
SCRIPT_SWITCHES = ("ARBITRARY_SCRIPT", "EXECUTE_PYTHON", "EXECUTE_MEL")
SWITCH_VARIABLES = tuple(f"DCC_MCP_DISABLE_{name}" for name in SCRIPT_SWITCHES)
DESKTOP_VARIABLES = (
    "DISPLAY",
    "XAUTHORITY",
    "DCC_MCP_CAPTURE_ALLOW_FULL_SCREEN",
    "DCC_MCP_COMPUTER_USE_ALLOW_RAW_INPUT",
)

_attached: Handle | None = None


def _setting(dcc: str, name: str) -> str:
    own = f"DCC_MCP_{dcc.upper().replace('-', '_')}_{name}"
    return (os.environ.get(own) or os.environ.get(f"DCC_MCP_{name}", "")).strip().lower()


def attach(
    app: str | Application | None = None,
    *,
    skill_paths: Iterable[str | os.PathLike[str]] = (),
    display_name: str | None = None,
    job_recovery: str | None = None,
    start_daemon: bool = True,
    include_bundled: bool = True,
    port: int = 0,
    open_link: OpenLink | None = None,
) -> Handle:
    """Offer this application's skills on the bus, and return at once. A second call returns the same handle.

    Call it on the main thread. Where there is no event loop, follow it with `serve_forever()`.
    """
    global _attached
    if _attached is not None and not _attached.closed:
        return _attached
    with findings.reporting("Call attach().", getattr(app, "name", app)):
        application = application_for(app)
    dcc = application.name
    with findings.reporting("Call attach().", dcc, application.version):
        facts = host_facts(dcc, display_name, job_recovery)
        if port:
            facts["metadata"]["listen_port"] = str(port)
        roots = functools.partial(discovery.search_paths, dcc, absolute(skill_paths), include_bundled)
        methods = Methods(application, SkillFolders(dcc, roots))
        node = HostNode(application, methods, facts, open_link or _link_for(dcc, start_daemon, enrolment.joined))
        _attached = Handle(application, methods, node)
    return _attached


def application_for(app: str | Application | None) -> Application:
    application = app if isinstance(app, Application) else detect()
    if isinstance(app, str):
        application.name = app
    dcc = application.name = application.name.lower().replace(" ", "")
    if not re.fullmatch(r"[a-z0-9_-]{1,32}", dcc):
        raise ValueError(f"An application's name is up to 32 letters, digits, '-' or '_', not {dcc!r}.")
    return application


def host_facts(dcc: str, display_name: str | None, job_recovery: str | None) -> dict[str, Any]:
    """What a host's hello says of its settings."""
    job_recovery = job_recovery or _setting(dcc, "JOB_RECOVERY") or "drop"
    if job_recovery not in ("drop", "requeue"):
        raise ValueError(f"job_recovery is 'drop' or 'requeue', not {job_recovery!r}.")
    # Anything but a clear no switches scripts off.
    off = [name for name in SCRIPT_SWITCHES if _setting(dcc, f"DISABLE_{name}") not in ("", *launch.NO)]
    minimal = "0" if _setting(dcc, "MINIMAL") in launch.NO else ""
    listing = {"minimal": minimal, "default_tools": _setting(dcc, "DEFAULT_TOOLS")}  # For its own MCP endpoint.
    listing["no_stubs"] = "" if _setting(dcc, "EXCLUDE_STUBS_FROM_TOOLS_LIST") in ("", *launch.NO) else "1"
    return {
        "display_name": display_name,
        "job_recovery": job_recovery,
        "metadata": {**launch_context(), **{name: value for name, value in listing.items() if value}},
        "desktop": {name: os.environ[name] for name in DESKTOP_VARIABLES if name in os.environ},
        "disabled_scripts": [name.lower() for name in off],
    }


def absolute(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    given = [paths] if isinstance(paths, (str, os.PathLike)) else paths
    return [os.path.abspath(os.path.expanduser(path)) for path in given]


def open_node(application: Application, methods: Methods, facts: dict[str, Any], start_daemon: bool = True) -> HostNode:
    return HostNode(application, methods, facts, _link_for(application.name, start_daemon))


def pyzmq_problem() -> str | None:
    """Why this process cannot join with the pyzmq that it has, which may be the application's or a studio's."""
    try:
        import zmq

        if zmq.pyzmq_version_info() < OLDEST_PYZMQ or not zmq.has("curve"):
            return f"{zmq.pyzmq_version()} is too old, or lacks CURVE"
        import dcc_bus.link  # noqa: F401
    except Exception as error:  # A binary for another Python fails in many ways.
        return f"does not load here ({error!r})"
    return None


def _link_for(dcc: str, start_daemon: bool, enrolled: Callable[[], dict[str, Any]] = dict) -> OpenLink:
    if _setting(dcc, "SIDECAR") in ("", *launch.NO) or private_home.get():  # A sidecar joins only the user's daemon.
        problem = pyzmq_problem()
        if problem is None:
            from dcc_bus.link import Link

            return functools.partial(Link, start_daemon=start_daemon, self_enforced=SWITCH_VARIABLES, enrolled=enrolled)
        log.warning("pyzmq %s, so a sidecar process joins the bus for this one.", problem)
    from dcc_nodes.host.sidecar_link import SidecarLink

    flags = ["--dcc", dcc, *([] if start_daemon else ["--no-ensure-gateway"])]
    return functools.partial(SidecarLink, flags=flags, self_enforced=SWITCH_VARIABLES)
