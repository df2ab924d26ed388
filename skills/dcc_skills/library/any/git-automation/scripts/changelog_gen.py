from __future__ import annotations

import re
from typing import Any

from dcc_mcp_core.skill import skill_success
from dcc_skills.library.refusal import tool

from ._git import commit_of, log

_CONVENTIONAL = re.compile(r"(\w+)(?:\([^)]*\))?(!?): ")
_HEADINGS = {
    "!": "Breaking changes",
    "feat": "Features",
    "fix": "Fixes",
    "perf": "Performance",
    "docs": "Documentation",
}
_MARKUP = re.compile(r"[\\`*_<\[\]&#]")


@tool
def main(repo_path: str, from_ref: str | None = None, to_ref: str = "HEAD", limit: int = 200) -> dict[str, Any]:
    span = "..".join(commit_of(repo_path, ref) for ref in (from_ref, to_ref) if ref)
    found = log(repo_path, span, limit + 1, "--no-merges")
    commits = found[:limit]
    sections: dict[str, list[str]] = {heading: [] for heading in (*_HEADINGS.values(), "Other changes")}
    for each in commits:
        kind = _CONVENTIONAL.match(each["subject"])
        heading = _HEADINGS.get(kind[2] or kind[1].lower()) if kind else None
        text = _MARKUP.sub(r"\\\g<0>", each["subject"])
        sections[heading or "Other changes"].append(f"- {text} ({each['commit'][:8]})\n")
    changelog = "\n".join(f"## {heading}\n\n{''.join(lines)}" for heading, lines in sections.items() if lines)
    facts = {"changelog": changelog, "commits": len(commits), "truncated": len(found) > limit}
    return skill_success(f"Listed {len(commits)} commits.", **facts)
