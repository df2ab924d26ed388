"""Files a finding in two steps: a plan that only reads, and a write that is bound to all that the plan showed."""

import hashlib
import json
import re
from pathlib import Path

from dcc_bridges.feedback import public, routing
from dcc_bridges.feedback.github import MAX_ISSUES, Issue, Tracker
from dcc_bridges.feedback.public import Json
from dcc_bus.errors import BusError
from dcc_nodes.gateway.services import finding as finding_file

MAX_BODY_CHARS = 65_536
CREATE = 0  # A decision is this, or the number of the issue to comment on.

_FACTS = ("dcc_type", "host_version", "os", "adapter", "adapter_version", "core_version", "phase", "severity")


class Filing:
    def __init__(self, path: Path, catalog: Path | None) -> None:
        self._path, self._catalog = path.resolve(), catalog and catalog.resolve()
        finding, content = finding_file.read(self._path)
        shown = public.view(finding)
        self._route = route = routing.route(finding, self._catalog)
        self._fingerprint = finding.fingerprint_in(route.repo)
        if finding.fingerprint != self._fingerprint:
            message = f"`fingerprint` is not that of this finding in {route.repo}. It should be {self._fingerprint}."
            raise BusError("invalid-feedback", message)
        self._keyword = _word(finding.subject.rpartition(".")[2])
        self._title = f"{_word(finding.dcc_type)} {finding.phase}: {self._keyword}"
        self._body = _body(shown)
        if len(self._body) > MAX_BODY_CHARS:
            raise BusError("invalid-feedback", f"The issue would be over {MAX_BODY_CHARS} characters. Shorten `repro`.")
        self._facts: Json = {
            "repo": route.repo,
            "fingerprint": self._fingerprint,
            "title": self._title,
            "body": self._body,
            "finding_path": str(self._path),
            "finding_sha256": hashlib.sha256(content).hexdigest(),
            "catalog_path": self._catalog and str(self._catalog),
            "catalog_sha256": route.catalog_sha256,
        }
        self._tracker = Tracker(route.repo)

    def plan(self, decision: int | None) -> Json:
        exact = self._exact_matches()
        if decision is None and len(exact) > 1:
            return self._facts | {"status": "review_required", "candidates": _listed(exact), "options": []}
        if decision is None and not exact and (similar := self._tracker.open_issues(f'"{self._keyword}" in:title')):
            options = [self._step(each) for each in (*(issue.number for issue in similar), CREATE)]
            return self._facts | {"status": "review_required", "candidates": _listed(similar), "options": options}
        if decision is None:
            decision = exact[0].number if exact else CREATE
        if self._is_done(decision, exact):
            return self._facts | {"status": "already_filed", "candidates": _listed(exact)}
        return self._facts | {"status": "planned", "candidates": _listed(exact), "next_step": self._step(decision)}

    def write(self, decision: int, reviewed: str) -> Json:
        if reviewed != self._binding(decision):
            changed = "The finding, the catalog, the repository or the decision is not what was reviewed."
            raise BusError("review-outdated", f"{changed} Nothing was filed. Run it again without --yes.")
        if self._is_done(decision, exact := self._exact_matches()):
            return self._facts | {"status": "already_filed", "candidates": _listed(exact)}
        if decision == CREATE:
            return self._facts | {"status": "created", "url": self._tracker.create(self._title, self._body)}
        return self._facts | {"status": "commented", "url": self._tracker.comment(decision, self._body)}

    def _exact_matches(self) -> list[Issue]:
        found = self._tracker.open_issues(f'"{self._fingerprint.removeprefix("sha256:")}" in:body,comments')
        if len(found) >= MAX_ISSUES:
            raise BusError("ambiguous", f"{MAX_ISSUES} or more open issues mention the fingerprint. Nothing was filed.")
        found += self._tracker.open_issues()  # The search does not know the newest yet.
        return list({issue.number: issue for issue in found if issue.mentions(self._fingerprint)}.values())

    def _is_done(self, decision: int, exact: list[Issue]) -> bool:
        """Raise if the tracker's state speaks against the decision."""
        if len(exact) == 1 and decision in (CREATE, exact[0].number) and exact[0].mentions(self._body.strip()):
            return True
        if any(issue.number != decision for issue in exact):
            numbers = ", ".join(f"#{issue.number}" for issue in exact)
            cure = "Close all but one of them." if len(exact) > 1 else "Run it again without a decision."
            raise BusError("ambiguous", f"The fingerprint is already in {numbers}. Nothing was filed. {cure}")
        if decision != CREATE and self._tracker.issue(decision).state.upper() != "OPEN":
            raise BusError("invalid-params", f"Issue #{decision} is closed. Nothing was filed.")
        return False

    def _binding(self, decision: int) -> str:
        return hashlib.sha256(json.dumps([self._facts, decision]).encode()).hexdigest()

    def _step(self, decision: int) -> Json:
        argv = ["dcc-mcp-cli", "feedback", "file", str(self._path)]
        argv += ["--catalog", str(self._catalog)] if self._catalog else []
        argv += ["--create"] if decision == CREATE else ["--existing", str(decision)]
        action = {"action": "create"} if decision == CREATE else {"action": "comment", "issue": decision}
        return action | {"argv": [*argv, "--reviewed", self._binding(decision), "--yes", "--json"]}


def _word(text: str) -> str:
    """Nothing that is left means anything in a title or a search."""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", text)[:100]


def _listed(issues: list[Issue]) -> list[Json]:
    return [{"number": issue.number, "title": issue.title} for issue in issues]


def _body(shown: Json) -> str:
    facts = {name: shown[name] for name in (*_FACTS, "tool_slug") if name in shown} | shown["evidence"]
    repro = shown["repro"]
    steps = [f"{number}. {step}" for number, step in enumerate(repro.get("steps", ()), 1)]
    sections = {
        "Intent": shown["intent"],
        "Observed": shown["observed"],
        "Expected": shown["expected"],
        "To reproduce": "\n".join(steps) or json.dumps(repro["argv"], ensure_ascii=False),
        "Environment": "\n".join(f"{name}: {value}" for name, value in facts.items()),
    }
    parts = [f"### {heading}\n\n{_fenced(text)}" for heading, text in sections.items()]
    return "\n\n".join([*parts, f"Fingerprint: `{shown['fingerprint']}`\n"])


def _fenced(text: str) -> str:
    """In a fence that it cannot close, text mentions nobody and loads no image."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([f"{fence}text", *text.splitlines(), fence])
