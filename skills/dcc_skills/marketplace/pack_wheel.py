"""Gets a pack's wheel and unpacks it. None of its code runs here.

Every install imports this, so the parsers that only a wheel needs are imported where they are used.
"""

import os
import subprocess
import sys
from pathlib import Path

from packaging.version import Version

from dcc_bus.errors import BusError
from dcc_skills.marketplace.catalog import canonical_name
from dcc_skills.marketplace.pack_archive import TOP, Archive, outermost
from dcc_skills.packs import Pack

FETCH_TIMEOUT_SECS = 600


def obtain(source: str, downloads: Path, index_url: str | None = None) -> Path:
    """`source` is a wheel's path or a requirement."""
    if source.lower().endswith(".whl") and "://" not in source:
        return Path(source).expanduser()
    # The pack will run on the DCC's Python, not on this one.
    return fetch([_requirement(source)], downloads, ["--ignore-requires-python"], index_url)[0]


def unpack(wheel: Archive, folder: Path, dcc: str) -> Pack:
    name, version = _identity(wheel)
    skills = outermost(wheel.skill_folders() - {TOP})
    if not skills:
        raise ValueError("it holds no folder with a SKILL.md")
    with_code = {path.parts[0] for path in wheel.files if len(path.parts) == 2 and path.suffix == ".py"}
    packages = sorted(filter(str.isidentifier, with_code & {skill.parts[0] for skill in skills}))
    wheel.unpack(folder)
    return Pack(
        name, version, dcc, wheel.sha256, str(folder), list(map(str, skills)), packages, {"install_type": "pip"}
    )


def _identity(wheel: Archive) -> tuple[str, str]:
    from email.parser import BytesHeaderParser

    from packaging.utils import canonicalize_name

    found = [path for path in wheel.files if len(path.parts) == 2 and path.match("*.dist-info/METADATA")]
    if len(found) != 1:
        raise ValueError("it does not hold exactly one .dist-info/METADATA")
    with wheel.zip.open(wheel.files[found[0]]) as file:
        headers = BytesHeaderParser().parsebytes(file.read(1 << 16))
    name, version = (str(headers.get(key, "")).strip() for key in ("Name", "Version"))
    return canonicalize_name(name, validate=True), str(Version(version))


def _requirement(source: str) -> str:
    """Only a name and versions reach pip. Given a folder, an archive or a URL, it would run a build."""
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        wanted = Requirement(source)
    except InvalidRequirement:
        wanted = None
    if not wanted or wanted.url or wanted.marker or source.lower().endswith((".zip", ".tar", ".gz", ".tgz", ".bz2")):
        raise BusError("invalid-params", f"{source!r} is neither a .whl file nor a requirement such as name==1.2.")
    return f"{canonical_name(wanted.name)}{wanted.specifier}"


def fetch(requirements: list[str], folder: Path, options: list[str], index_url: str | None = None) -> list[Path]:
    """Have pip download one wheel for each requirement into an empty folder."""
    wanted = " and ".join(requirements)
    arguments = ["download", "--no-deps", *options, "--dest", str(folder), *requirements]
    _, complaint = run_pip(f"fetch {wanted}", arguments, index_url)
    wheels = list(folder.glob("*.whl"))
    if complaint is not None or len(wheels) != len(requirements):
        message = f"pip fetched no wheel of {wanted}. Source archives are never built.\n{complaint or ''}"
        raise BusError("not-found", message)
    return wheels


def run_pip(purpose: str, arguments: list[str], index_url: str | None = None) -> tuple[str, str | None]:
    """Return what this Python's pip printed, and its last words if it failed. It never builds a source archive."""
    # The index goes in the environment because its address may hold a password.
    named = (os.environ.get(name) for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"))
    index = index_url or next(filter(None, named), None)
    command = [sys.executable, "-P", "-m", "pip", *arguments, "--only-binary=:all:", "--no-input"]
    environment = os.environ | {"PYTHONUTF8": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    environment |= {"PIP_INDEX_URL": index} if index else {}
    try:
        done = subprocess.run(
            command,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=FETCH_TIMEOUT_SECS,
        )
    except subprocess.TimeoutExpired:
        raise BusError("timeout", f"pip took more than {FETCH_TIMEOUT_SECS} s to {purpose}.") from None
    return done.stdout, "\n".join(done.stderr.strip().splitlines()[-6:]) if done.returncode else None
