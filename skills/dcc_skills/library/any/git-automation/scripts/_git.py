"""Git, kept from running what a repository's config names. Nothing here looks at the work tree, so no filter runs."""

from __future__ import annotations

from dcc_skills.library.outside import run
from dcc_skills.library.paths import absolute
from dcc_skills.library.refusal import Refusal

_INERT = ("--no-pager", "-c", "core.fsmonitor=", "-c", "log.showSignature=false", "-c", "i18n.logOutputEncoding=UTF-8")


def git(repo_path: str, *words: object) -> str:
    # With no protocol allowed, a partial clone cannot fetch what it lacks.
    return run("git", *_INERT, "-C", absolute(repo_path), *words, GIT_ALLOW_PROTOCOL="", GIT_OPTIONAL_LOCKS="0")


def commit_of(repo_path: str, ref: str) -> str:
    """Other commands get only the hash, which cannot be an option, a range or a path."""
    git(repo_path, "rev-parse", "--git-dir")
    try:
        found = git(repo_path, "rev-parse", "--verify", "--end-of-options", ref + "^{commit}").strip()
    except (Refusal, ValueError):
        found = ""
    if not found.isalnum():
        raise Refusal(f"{ref!r} names no commit in {repo_path}.", "unknown_ref")
    return found


def log(repo_path: str, span: str, limit: int, *options: str) -> list[dict[str, str]]:
    form = "--format=%H%x00%aN%x00%aI%x00%s"
    fields = git(repo_path, "log", "-z", form, f"--max-count={limit}", *options, span, "--").split("\0")
    return [dict(zip(("commit", "author", "date", "subject"), row)) for row in zip(*[iter(fields)] * 4)]
