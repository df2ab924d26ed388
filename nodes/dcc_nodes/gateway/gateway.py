"""The gateway's parts put together, and the methods that every edge translates to."""

from __future__ import annotations

import asyncio
import functools
import os
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct

from dcc_bus.errors import BusError
from dcc_bus.home import home_dir
from dcc_bus.wire import Message
from dcc_nodes import supervisor
from dcc_nodes.gateway import requests
from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.audit.filters import Filters, Page
from dcc_nodes.gateway.audit.searches import Searches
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
from dcc_nodes.gateway.overview import Overview, SkillListing, ToolListing
from dcc_nodes.gateway.requests import Caller, Json, Selector
from dcc_nodes.gateway.services.feedback import Feedback, FeedbackQuery, FeedbackRequest
from dcc_nodes.gateway.services.finding import Finding
from dcc_nodes.gateway.services.stand_in import StandIns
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
        self.registry = registry = Registry(policy.hides_tool)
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
        self.searches = Searches(self.audit, epoch, finder.search)
        loader, overview = Loader(self), Overview(registry, policy, store, base_url)
        self.offers = Offers(registry, policy, self.calls)
        self.resources = Resources(self)
        prompts, feedback = Prompts(policy, self.offers, self.resources), Feedback(store, registry.publish)
        self.methods: dict[str, tuple[type[Any], Method]] = {
            "call": (requests.CallRequest, self.calls.call),
            "call_batch": (requests.BatchRequest, functools.partial(call_batch, self.calls)),
            "search": (requests.SearchRequest, self.searches.search),
            "describe": (requests.DescribeRequest, finder.describe),
            "load_skill": (requests.SkillRequest, loader.load),
            "unload_skill": (requests.SkillRequest, loader.unload),
            "reload_skills": (Selector, loader.reload),
            "resources": (Selector, self.resources.listing),
            "read_resource": (requests.ResourceRequest, self.resources.read),
            "prompts": (Selector, prompts.listing),
            "prompt": (requests.PromptRequest, prompts.get),
            "complete": (requests.CompletionRequest, prompts.complete),
            "instances": (Selector, overview.instances),
            "ready": (Selector, overview.ready),
            "health": (Selector, overview.health),
            "context": (Selector, overview.context),
            "instance_context": (Selector, overview.instance_context),
            "list_tools": (ToolListing, overview.list_tools),
            "list_skills": (SkillListing, overview.list_skills),
            "feedback": (FeedbackRequest, feedback.record),
            "finding": (Finding, feedback.record),
            "list_feedback": (FeedbackQuery, feedback.latest),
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
