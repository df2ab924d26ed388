"""Gets bytes from a web server or a git repository, within limits of size and time."""

import os
import re
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from dcc_bus.errors import BusError
from dcc_bus.urls import is_loopback, masked, split_login

Progress = Callable[[str, int, int | None], None]  # What is fetched, the bytes so far, and their total.

SILENCE_SECS = 30
TOTAL_SECS = 600
_SCP_LIKE = re.compile(r"\w[\w.-]*@\w[\w.-]*:[\w~/].*")
# These would point git at the repository of a hook that runs us.
_GIT_PLACES = re.compile("GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|(ALTERNATE_)?OBJECT_DIRECTOR.*)")
_GIT_HELPER = r"""!f() { [ "$1" != get ] || printf 'username=%s\npassword=%s\n' "$DCC_LOGIN" "$DCC_PASSWORD"; }; f"""


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def is_remote(url: str) -> bool:
    return is_web(url) or bool(re.match(r"(ssh|git)://\w", url) or _SCP_LIKE.fullmatch(url))


def require_privacy(url: str, what: str) -> None:
    place = re.match(r"http://(?:[^/?#]*@)?(?:\[([^\]]*)\]|([^:/?#]*))", url.lower())
    if place and not is_loopback(place[1] or place[2] or ""):
        raise BusError("invalid-params", f"Anyone on the network could {what} of {masked(url)}. Use HTTPS.")


def local_path(url: str) -> Path:
    if url.lower().startswith("file:"):
        from urllib.request import url2pathname

        parts = urlsplit(url)
        return Path(url2pathname(parts.path if parts.netloc in ("", "localhost") else f"//{parts.netloc}{parts.path}"))
    if re.match(r"-|[\w+.-]{2,}:[:/]", url) or "\0" in url:
        raise BusError("invalid-params", f"The `url` {masked(url)!r} is neither a path nor an address that is allowed.")
    return Path(os.path.expanduser(url))


def download(url: str, target: IO[bytes], limit: int, progress: Progress | None = None) -> None:
    import http.client
    import urllib.request

    class Redirects(urllib.request.HTTPRedirectHandler):
        def redirect_request(self, request: Any, *rest: Any) -> Any:
            if urlsplit(rest[-1]).scheme not in ("https", request.type):
                raise OSError(f"it redirects to {rest[-1]}, which is less safe")
            return super().redirect_request(request, *rest)

    deadline, size = time.monotonic() + TOTAL_SECS, 0
    try:
        bare, login = split_login(url)
        request = urllib.request.Request(bare.replace(" ", "%20"))
        if login:  # Not sent on to where it redirects.
            require_privacy(url, "read the password")
            request.add_unredirected_header("Authorization", login)
        with urllib.request.build_opener(Redirects).open(request, timeout=SILENCE_SECS) as response:
            total = response.length
            while chunk := response.read1(1 << 18):
                size += len(chunk)
                if max(size, total or 0) > limit:
                    raise OSError(f"it is larger than {limit >> 20} MiB")
                if time.monotonic() > deadline:
                    raise OSError(f"it takes more than {TOTAL_SECS} s")
                target.write(chunk)
                if progress:
                    progress(masked(url), size, total)
            if size < (total or 0):
                raise OSError(f"it ended after {size} of {total} bytes")
    except (ValueError, http.client.InvalidURL):  # Their messages quote parts of the address.
        raise BusError("invalid-params", f"{masked(url)} is not a valid address.") from None
    except (OSError, http.client.HTTPException) as error:
        raise BusError("io-error", masked(f"{url} cannot be fetched: {error}.")) from None


def export_commit(url: str, commit: str | None, work: Path, progress: Progress | None = None) -> tuple[Path, str]:
    """Return a zip of one commit, by default the newest, and its id.

    Nothing is checked out, so no hook, filter or submodule of the repository runs.
    """

    def git(*arguments: str) -> str:
        return _git(arguments, work, url, progress)

    git("init", "--bare", "--template=", ".")
    (work / "info").mkdir(exist_ok=True)
    (work / "info" / "attributes").write_text("* -filter -text -ident -export-subst -working-tree-encoding\n")
    fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
    try:
        git(*fetch, "--depth=1", "--", url, commit or "HEAD")
    except BusError as error:
        if error.kind != "not-found":
            raise
        # Some servers give out only whole branches.
        git(*fetch, "--", url, *(["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"] if commit else ["HEAD"]))
    found = ""
    with suppress(BusError):
        found = git("rev-parse", "--verify", f"{commit or 'FETCH_HEAD'}^{{commit}}").strip()
    if not found or commit not in (None, found):
        raise BusError("not-found", f"{masked(url)} has no commit {commit or 'at all'}.")
    git("archive", "--format=zip", "-1", "--output=commit.zip", found)
    return work / "commit.zip", found


def _git(arguments: tuple[str, ...], work: Path, url: str, progress: Progress | None) -> str:
    import psutil

    from dcc_skills.marketplace.pack_archive import MAX_BYTES

    environment = {name: value for name, value in os.environ.items() if not _GIT_PLACES.fullmatch(name)}
    allowed = "https:http:ssh:git" if is_remote(url) else "file"
    if url.lower().startswith("https:"):  # Git would follow a redirect to HTTP. SSH is for the user's `insteadOf`.
        allowed = "https:ssh"
    environment |= {"GIT_ALLOW_PROTOCOL": allowed, "GIT_TERMINAL_PROMPT": "0", "GIT_DIR": str(work)}
    address, options, login = _apart_from_login(url)
    environment |= login
    command = ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "fetch.fsckObjects=true", *options]
    command += [address if each == url else each for each in arguments]
    deadline, pipe = time.monotonic() + TOTAL_SECS, subprocess.PIPE
    try:
        process = psutil.Popen(command, cwd=work, env=environment, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
    except FileNotFoundError:
        raise BusError("not-found", "This package is in a git repository, and git is not installed.") from None
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                output, complaint = process.communicate(timeout=0.25)
                break
            size = _size(work)
            if progress and arguments[0] == "fetch":
                progress(masked(url), size, None)
            if size > 2 * MAX_BYTES or time.monotonic() > deadline:
                limits = f"{MAX_BYTES >> 20} MiB or {TOTAL_SECS} s"
                raise BusError("invalid-params", f"{masked(url)} takes more than {limits} to fetch.")
    finally:
        with suppress(psutil.Error):
            for each in [*process.children(recursive=True), process] if process.poll() is None else ():
                each.kill()
        process.wait()
    if process.returncode:
        said = complaint.decode(errors="replace").strip()
        raise BusError("not-found", masked(f"git cannot fetch {url}\n{said}")[:2000])
    return str(output.decode())


def _apart_from_login(url: str) -> tuple[str, list[str], dict[str, str]]:
    """Every user can read a command line. Return the bare address, and git's options and variables for the login."""
    found = re.fullmatch(r"(https?://)([^/?#]*)@([^/?#]*)(.*)", url, re.IGNORECASE | re.DOTALL)
    if found is None:
        return url, [], {}
    scheme, login, host, rest = found.groups()
    user, colon, password = map(unquote, login.partition(":"))
    if re.search(r"[\0\r\n]", user + password) or "=" in host:
        raise BusError("invalid-params", f"{masked(url)} is not a valid address.")
    require_privacy(url, "read the password")
    key = f"credential.{scheme}{host}"  # For this server alone, wherever it redirects.
    # With a password, the user's own helpers are neither asked nor told. Without one, they come first.
    first = ["-c", f"{key}.helper="] if colon else [f"--config-env={key}.username=DCC_LOGIN"]
    variables = {"DCC_LOGIN": user, "DCC_PASSWORD": password}
    return scheme + host + rest, [*first, "-c", f"{key}.helper={_GIT_HELPER}"], variables


def _size(folder: Path) -> int:
    size = 0
    for path in folder.rglob("*"):
        with suppress(OSError):
            size += path.stat().st_size
    return size
