"""The resources of the gateway and of its hosts. A pinned caller has its host's alone, with no id in their URIs."""

from __future__ import annotations

import base64
import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, unquote

import msgspec

from dcc_bus.errors import BusError
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.offers.listing import only
from dcc_nodes.gateway.offers.own_resources import EVENTS, JSON, OwnResources
from dcc_nodes.gateway.requests import Caller, Json, ResourceRequest, Selector
from dcc_nodes.host.methods import MAX_RESOURCE_BYTES
from dcc_nodes.timestamps import timestamp
from dcc_skills.model import URI_VARIABLE, Resource, Skill

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway

READ_TIMEOUT_SECS = 45

SCENE = Resource("scene://current", "scene", "The open scene and documents, and the last edit by a tool.", JSON)
AUDIT = Resource("audit://recent", "audit", "The latest calls to this host.", JSON)
ARTEFACT = Resource("artefact://sha256/{digest}", "artefact", "A file, or the whole of a result that was cut.", "")

_TEXT_TYPE = re.compile(r"text/.*|.*[/+-](json|yaml|xml|javascript)")


class Match(NamedTuple):
    host: Instance
    skill: Skill | None
    resource: Resource
    variables: dict[str, str]


class Resources:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._offers = gateway.offers
        self._shared = gateway.policy.shared
        self.own = OwnResources(gateway)

    async def listing(self, request: Selector, caller: Caller) -> Json:
        hosts = await self._offers.hosts(request, caller)
        is_narrowed = caller.instance_id or request.instance_id or request.dcc_type or request.dcc
        rows = [] if is_narrowed else list(map(_row, self.own.listing(hosts)))
        for host in hosts:
            for key, uri, about in self._shared(host, self._rows):
                rows.append((key, uri if caller.instance_id else _placed(uri, host), about))
        listed: dict[str, list[Json]] = {"uri": [], "uriTemplate": []}
        for key, uri, about in [*rows, _row(ARTEFACT)]:
            listed[key].append({key: uri, **about})
        return {"total": len(listed["uri"]), "resources": listed["uri"], "templates": listed["uriTemplate"]}

    async def version(self, caller: Caller) -> int:
        """Differs whenever the list for all hosts does. At a studio's size, that list has tens of thousands of rows."""
        hosts = await self._offers.hosts(Selector(), caller)
        return hash(tuple((host.id, self._shared(host, self._digest)) for host in hosts))

    async def read(self, request: ResourceRequest, caller: Caller) -> Json:
        uri, value = request.uri, None
        if uri.startswith("artefact://"):
            mime_type, value = await self._gateway.calls.artefacts.read(uri, MAX_RESOURCE_BYTES)
        elif not caller.instance_id and (own := await self.own.read(request, caller)) is not None:
            mime_type, value = own
        else:
            match = await self.find(uri, request, caller)
            mime_type, value = match.resource.mime_type, await self._value(match, caller)
        return {"contents": [{"uri": uri, "mimeType": mime_type, **_content(value, mime_type)}]}

    async def find(self, uri: str, selector: Selector, caller: Caller) -> Match:
        hosts = await self._offers.hosts(selector, caller)
        named = [host for host in hosts if uri.partition("://")[2].startswith(f"{host.short}/")]
        offers = ((host, self._shared(host, self._of_host)) for host in named or hosts)
        matches = [match for host, offered in offers if (match := _match(uri, host, offered))]
        return only(matches, "resource", uri, uri=uri)

    def changed_by(self, topic: str, event: Json, uris: Collection[str], caller: Caller) -> list[str]:
        """Return those of the resources that this event may have changed."""
        instance_id = event.get("instance_id") or ""
        if not instance_id.startswith((caller.instance_id or "").lower()) or not self.own.shows(event, caller.grant):
            return []
        changed = [] if caller.instance_id else [uri for uri in uris if uri == EVENTS]
        if not caller.instance_id and topic.startswith(("instance.", "scene.")):
            changed += [uri for uri in uris if self.own.is_about(uri, instance_id)]
        host = self._gateway.registry.get(instance_id)
        if host is not None and topic in ("scene.changed", "instance.ready"):
            offered = self._shared(host, self._of_host)
            matches = [(uri, _match(uri, host, offered)) for uri in uris]
            changed += [
                uri for uri, match in matches if match and (topic != "scene.changed" or not match.resource.path)
            ]
        return changed

    def _rows(self, host: Instance) -> list[tuple[str, str, Json]]:
        return [_row(resource) for _, resource in self._shared(host, self._of_host).values()]

    def _digest(self, host: Instance) -> int:
        return hash(repr(self._shared(host, self._rows)))

    def _of_host(self, host: Instance) -> dict[str, tuple[Skill | None, Resource]]:
        """The first resource with a URI wins. A skill may add to the scene's, with a tool."""
        offered: dict[str, tuple[Skill | None, Resource]] = {AUDIT.uri: (None, AUDIT)}
        for skill in self._offers.skills(host):
            if skill.file is not None:
                uri = f"skill://{quote(skill.name, safe='')}/SKILL.md"
                offered.setdefault(
                    uri, (skill, Resource(uri, skill.name, skill.description, "text/markdown", skill.file))
                )
            for resource in self._offers.shown(host, skill, skill.resources):
                if host.hello.window or not resource.uri.startswith("capture://"):
                    offered.setdefault(resource.uri, (skill, resource))
        offered.setdefault(SCENE.uri, (None, SCENE))
        return offered

    async def _value(self, match: Match, caller: Caller) -> Any:
        host, skill, resource, variables = match
        if resource.tool is not None:
            output = await self._offers.run(host, resource.tool, variables, caller)
            match output:
                case {"context": {"images": [{"data": bytes(picture), "mime_type": resource.mime_type}]}}:
                    return picture
                case dict() if resource.uri == SCENE.uri:
                    return (output.get("context") or output) | _scene(host)
            return output
        if skill is not None:
            place = {"folder": host.folders[skill.name], "path": resource.path}
            data = (await self._gateway.dispatcher.ask(host, "read", place, READ_TIMEOUT_SECS)).get("data")
            if not isinstance(data, bytes):
                raise BusError("backend-error", f"The host sent no data for {resource.uri}.")
            return data
        if resource is AUDIT:
            return await self.own.audit(caller.grant, host.id)
        return _scene(host)


def _scene(host: Instance) -> Json:
    edit = host.last_edit and {"tool": host.last_edit.steps[0].tool, "at": timestamp(host.last_edit.completed_at)}
    return host.candidate() | {"documents": host.state.documents, "last_edit": edit}


def _row(resource: Resource) -> tuple[str, str, Json]:
    """The key under which its URI is listed, that URI, and the rest of its entry."""
    about = {"name": resource.name, "description": resource.description}
    about |= {"mimeType": resource.mime_type} if resource.mime_type else {}
    return "uriTemplate" if "{" in resource.uri else "uri", resource.uri, about


def _placed(uri: str, host: Instance) -> str:
    return uri.replace("://", f"://{host.short}/", 1)


def _match(uri: str, host: Instance, offered: dict[str, tuple[Skill | None, Resource]]) -> Match | None:
    bare = uri.replace(f"://{host.short}/", "://", 1)
    if bare in offered:
        return Match(host, *offered[bare], {})
    for template, (skill, resource) in offered.items():
        if "{" in template and (variables := _variables(template, bare)) is not None:
            return Match(host, skill, resource, variables)
    return None


def _variables(template: str, uri: str) -> dict[str, str] | None:
    """Each variable but the last ends at the first character of what follows it, so matching takes linear time."""
    literals, names = URI_VARIABLE.split(template)[::2], URI_VARIABLE.findall(template)
    rest = "".join(f"([^/{re.escape(literal[:1])}]++){re.escape(literal)}" for literal in literals[1:-1])
    rest += f"([^/]+){re.escape(literals[-1])}"
    found = re.fullmatch(re.escape(literals[0]) + rest, uri)
    return found and dict(zip(names, map(unquote, found.groups()), strict=True))


def _content(value: Any, mime_type: str) -> Json:
    if not isinstance(value, bytes):
        return {"text": value if isinstance(value, str) else msgspec.json.encode(value).decode()}
    if _TEXT_TYPE.fullmatch(mime_type.partition(";")[0].strip()):
        try:
            return {"text": value.decode("utf-8-sig")}
        except UnicodeDecodeError:
            pass  # As a blob, nothing of it is lost.
    return {"blob": base64.b64encode(value).decode()}
