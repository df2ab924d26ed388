"""The gateway's parts put together, and the methods that every edge translates to."""

from __future__ import annotations

import asyncio
import functools
import os
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct

from dcc_bus import __version__, wire
from dcc_bus.errors import BusError
from dcc_bus.home import home_dir
from dcc_bus.wire import Message
from dcc_nodes import masking, supervisor
from dcc_nodes.gateway import requests
from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.audit.filters import Filters, Page
from dcc_nodes.gateway.audit.trail import Audit
from dcc_nodes.gateway.calls import planning
from dcc_nodes.gateway.calls.batch import call_batch
from dcc_nodes.gateway.calls.dispatch import Dispatcher
from dcc_nodes.gateway.calls.jobs import Jobs
from dcc_nodes.gateway.calls.path import Calls
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.hosts.membership import Membership
from dcc_nodes.gateway.hosts.registry import Registry
from dcc_nodes.gateway.offers.listing import Offers
from dcc_nodes.gateway.offers.prompts import Prompts
from dcc_nodes.gateway.offers.resources import Resources
from dcc_nodes.gateway.record import Step
from dcc_nodes.gateway.requests import Caller, Json, Selector
from dcc_nodes.gateway.services.stand_in import StandIns
from dcc_nodes.gateway.skills import first_skills
from dcc_nodes.gateway.skills.catalog import Catalog
from dcc_nodes.gateway.skills.finder import Finder
from dcc_nodes.gateway.skills.loading import Loader
from dcc_nodes.gateway.store import Store
from dcc_nodes.gateway.workflows import Workflows

if TYPE_CHECKING:
    from dcc_nodes.gateway.hosts.lifecycle import Lifecycle

TICK_SECS = 0.25
PRUNE_EVERY_TICKS = 40

Method = Callable[[Any, Caller], Awaitable[Json]]


class TrafficRequest(Struct):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class Gateway:
    def __init__(
        self, epoch: str, base_url: str, store: Store, policy: Policy, send: Callable[[Message], None]
    ) -> None:
        self.epoch = epoch
        self.base_url = base_url
        self.store = store
        self.policy = policy
        self.send = send
        self.admitting = asyncio.Event()  # While it is clear, new requests and workflows' steps wait untouched.
        self.admitting.set()
        self.registry = registry = Registry(functools.partial(planning.hidden, policy))
        first_skills.load_when_ready(registry)
        self.catalog = Catalog(lambda: (host.toolset for host in registry.hosts.values() if host.toolset))
        self.audit = Audit(store)
        self.dispatcher = Dispatcher(epoch, send, store, self.audit, registry.publish)
        self.membership = Membership(registry, self.catalog, self.dispatcher, store, policy)
        self.jobs = jobs = Jobs(self.dispatcher, store)
        self.calls = Calls(registry, self.dispatcher, store, self.audit, policy, jobs)
        self.stand_ins = StandIns(self)
        self.calls.stand_in = self.stand_ins.take
        self.workflows = Workflows(self)
        self.jobs.serve_run = self.workflows.as_job
        finder = Finder(registry, self.catalog, policy)
        loader = Loader(registry, self.membership, self.dispatcher, policy)
        offers = Offers(registry, policy, self.calls)
        self.resources = Resources(self, offers)
        prompts = Prompts(offers, self.resources)
        self.methods: dict[str, tuple[type[Any], Method]] = {
            "call": (requests.CallRequest, self.calls.call),
            "call_batch": (requests.BatchRequest, functools.partial(call_batch, self.calls)),
            "search": (requests.SearchRequest, finder.search),
            "describe": (requests.DescribeRequest, finder.describe),
            "load_skill": (requests.SkillRequest, self._audited("load_skill", loader.load)),
            "unload_skill": (requests.SkillRequest, self._audited("unload_skill", loader.unload)),
            "reload_skills": (Selector, loader.reload),
            "resources": (Selector, self.resources.listing),
            "read_resource": (requests.ResourceRequest, self.resources.read),
            "prompts": (Selector, prompts.listing),
            "prompt": (requests.PromptRequest, prompts.get),
            "complete": (requests.CompletionRequest, prompts.complete),
            "instances": (Selector, self._instances),
            "ready": (Selector, self._ready),
            "health": (Selector, self._health),
            "job": (
                requests.JobRequest,
                lambda job, caller: jobs.status(job.job_id, job.include_result, caller=caller),
            ),
            "cancel_job": (requests.JobRequest, lambda job, caller: jobs.cancel(job.job_id, caller)),
            "stats": (Filters, lambda request, _: self.audit.stats(request)),
            "audit": (Page, lambda request, _: self.audit.calls(request)),
            "traffic": (TrafficRequest, _no_traffic),  # A daemon that records puts its own here.
            "admit_launch": (requests.LaunchRequest, lambda *given: self._lifecycle.admit_launch(*given)),
            "stop_instance": (requests.StopRequest, lambda *given: self._lifecycle.stop_instance(*given)),
            "diagnostics": (Selector, lambda *given: self._lifecycle.diagnostics(*given)),
            **self.workflows.methods,
        }
        self._launches = str(home_dir() / "daemon" / supervisor.FOLDER)
        registry.listeners.append(self._follow_launches)
        self._started = time.monotonic()
        self._ticks = 0
        self.membership.restore()
        self._tick()

    def request(self, method: str, params: Any, caller: Caller, strict: bool = True) -> Awaitable[Json]:
        """Do what a caller asks, or raise `BusError`. Cancelling the wait means that the caller has left."""
        if method not in self.methods:
            raise BusError("not-found", f"There is no method {method!r}. The methods are {', '.join(self.methods)}.")
        shape, handler = self.methods[method]
        return handler(requests.parse(params, shape, strict), caller)

    def is_quiet(self, for_secs: float = 0) -> bool:
        """Whether a restart now would lose no call that is older than this."""
        since = time.time() - for_secs
        return all(call.record.created_at > since or _outlives_daemon(call) for call in self.dispatcher.calls.values())

    def turn_away(self) -> None:
        """End the calls that only this process knows of. Jobs stay on disk for the next daemon."""
        for call in list(self.dispatcher.calls.values()):
            if not call.record.job:
                self.dispatcher.cancel(call, BusError("not-ready", "The daemon is stopping."), interrupt=False)

    async def close(self) -> None:
        self._timer.cancel()
        if self.workflows.service is not None:
            await self.workflows.service.close()
        self.dispatcher.save_outcomes()
        await self.audit.close()
        for host in self.registry.hosts.values():
            self.dispatcher.acknowledge(host)
            if host.cataloguing is not None:
                host.cataloguing.cancel()

    @functools.cached_property
    def _lifecycle(self) -> Lifecycle:
        from dcc_nodes.gateway.hosts.lifecycle import Lifecycle

        return Lifecycle(self)

    def _follow_launches(self, topic: str, event: Json) -> None:
        if topic in ("instance.joined", "instance.left") and os.path.isdir(self._launches):
            self._lifecycle.follow(event["instance_id"], event.get("reason"))

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(TICK_SECS, self._tick)
        self.membership.check()
        self.dispatcher.tick()
        if self.audit.flush() is None and self.store.failure is not None:
            self.store.probe()
        if self._ticks % PRUNE_EVERY_TICKS == 0:
            self.store.prune()
        self._ticks += 1

    def _audited(self, name: str, method: Method) -> Method:
        async def audited(request: requests.SkillRequest, caller: Caller) -> Json:
            record = self.calls.new_record(requests.NO_META, caller, [])
            skills = [name for name in (request.skill_name, *request.skill_names) if name]
            record.steps = [Step(name, "".join(skills[:1]), masking.excerpt({"skills": skills}))]
            try:
                result = await method(request, caller)
            except BusError as error:
                record.fail(error)
                self.audit.note(record)
                raise
            host = self.registry.get(result["instance_id"])
            record.target = host.target if host else record.target
            self.audit.note(record, {})
            return result

        return audited

    async def _instances(self, request: Selector, caller: Caller) -> Json:
        rows = [host.row(caller.base_url or self.base_url) for host in self.registry.select(request, caller)]
        return {"total": len(rows), "by_source": {"bus": len(rows)}, "instances": rows}

    async def _ready(self, request: Selector, caller: Caller) -> Json:
        fields = ("instance_id", "dcc_type", "status", "mcp_url", "readiness", "dispatch")
        rows = [
            {field: row[field] for field in fields} for row in (await self._instances(request, caller))["instances"]
        ]
        ready = sum(all(row["readiness"].values()) for row in rows)
        return {
            "ok": self.store.failure is None,
            "checks": {"gateway": True, "storage": self.store.failure is None},
            "live_instance_count": len(rows),
            "ready_instance_count": ready,
            "not_ready_instance_count": len(rows) - ready,
            "instances": rows,
        }

    async def _health(self, _: object, caller: Caller) -> Json:
        failure = self.store.failure
        return {
            "ok": failure is None,
            "service": "dcc-mcp-gateway",
            "version": __version__,
            "bus_protocol": wire.VERSION,
            "pid": os.getpid(),
            "uptime_secs": round(time.monotonic() - self._started),
            "read_only": self.policy.read_only or caller.grant.read_only,
            **({} if failure is None else {"error": failure.to_dict()}),
        }


async def _no_traffic(*_: object) -> Json:
    reason = "The daemon was started with neither --traffic-capture nor --traffic-config."
    return {"enabled": False, "reason": reason, "total": 0, "frames": []}


def _outlives_daemon(call: Call) -> bool:
    record = call.record
    if call.done or record.method == "sources":
        return True
    if call.waiters:
        return False
    return call.params is None or record.started_at is not None or bool(record.job and planning.can_plan_later(record))
