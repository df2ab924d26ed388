"""Installs what a catalog offers, with all that it needs, and keeps it up to date."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from dcc_bus.errors import BusError
from dcc_bus.urls import masked
from dcc_skills import discovery
from dcc_skills.marketplace import layout, pack_archive, pack_install, pack_wheel, sources, state, transfer
from dcc_skills.marketplace.catalog import Entry, Install, canonical_name, is_commit
from dcc_skills.marketplace.sources import Market, Offer, Source
from dcc_skills.marketplace.transfer import Progress
from dcc_skills.packs import Pack

Json = dict[str, Any]

UPSTREAM_VERSION = "0.20.49"  # The dcc-mcp-core whose skills run here. `minCoreVersion` counts in its releases.
MAX_DEPENDENCIES = 100


def row(pack: Pack) -> Json:
    fields = {key: getattr(pack, key) for key in ("name", "version", "dcc", "sha256", "path", "packages")}
    origin = {key: masked(value) if isinstance(value, str) else value for key, value in pack.origin.items()}
    return fields | {"skills": [skill.rpartition("/")[2] for skill in pack.skills]} | origin


class Installer:
    """One command's work. All packages are fetched and checked before the first of them is put in place."""

    def __init__(self, market: Market, force: bool = False, progress: Progress | None = None) -> None:
        self._market = market
        self._force = force
        self._progress = progress
        self._staged: dict[tuple[str, str], Pack] = {}  # Each after those that it needs.
        self._warnings: list[str] = []

    def install(self, offer: Offer, dcc: str | None = None) -> Json:
        shelf, name = _shelf(offer.entry, dcc), pack_install.folder_name(offer.entry.name)
        pin = promised_pin(offer)
        with pack_install.changing():
            self._staged, self._warnings = {}, []
            present = next((each for each in state.installed(shelf) if (each.name, each.dcc) == (name, shelf)), None)
            is_same = present and pin and (present.version, _pin_of(present)) == (offer.entry.version, pin)
            if present and is_same and not self._force:
                return row(present) | {"status": "unchanged", "also_installed": [], "warnings": []}
            self._plan(offer, shelf, [])
            return self._commit()

    def install_repository(self, url: str, commit: str | None, dcc: str | None, only_list: bool = False) -> Json:
        """`url` is a repository that no catalog lists."""
        if sources.is_github_name(url):
            url = f"https://github.com/{url}.git"
        elif not transfer.is_remote(url):
            url = os.path.abspath(transfer.local_path(url))
        if commit or not only_list:
            commit = _commit_id(commit or "", "--commit")
        name = re.split(r"[/\\:]", url.partition("?")[0].removesuffix(".git").rstrip("/\\"))[-1]
        with pack_install.changing():
            staged = self._stage(name, "", "any", Install("git", url, commit or ""))
            skills = pack_install.lint(staged)
            if only_list:
                rows = [
                    {key: getattr(each, key) for key in ("name", "version", "dcc", "description")} for each in skills
                ]
                return {"repository": masked(url), "commit": staged.origin["resolved_commit"], "skills": rows}
            hosts = {skill.dcc for skill in skills} - {"python"}
            shelf = pack_install.shelf_name(dcc or (hosts.pop() if len(hosts) == 1 else "any"))
            version = skills[0].version if len(skills) == 1 else staged.origin["resolved_commit"][:12]
            self._staged = {(staged.name, shelf): staged._replace(dcc=shelf, version=version)}
            return self._commit()

    def _commit(self) -> Json:
        *needed, wanted = self._staged.values()
        for staged in needed:  # The user gave up the edits of one package only.
            pack_install.check(staged, False)
        pack_install.check(wanted, self._force)
        others = [row(pack_install.commit(staged, False)) for staged in needed]
        done = row(pack_install.commit(wanted, self._force))
        return done | {"status": "installed", "also_installed": others, "warnings": self._warnings}

    def _plan(self, offer: Offer, shelf: str, chain: list[str]) -> Pack:
        entry, name = offer.entry, pack_install.folder_name(offer.entry.name)
        if name in chain:
            raise BusError("invalid-params", f"`requires.skills` forms a cycle: {' -> '.join([*chain, name])}.")
        if len(chain) + len(self._staged) > MAX_DEPENDENCIES:
            raise BusError("invalid-params", f"{chain[0]} needs more than {MAX_DEPENDENCIES} packages.")
        promised_pin(offer)
        assert entry.install
        how = entry.install._replace(url=offer.source.resolve(entry.install.url))
        staged = self._stage(name, entry.version, shelf, how)
        skills = pack_install.lint(staged)
        own = {skill.name for skill in skills}
        needs = [self._need(each, shelf, [*chain, name]) for each in entry.requires["skills"] if each not in own]
        source = offer.source.row()
        staged.origin.update(source_name=source["name"], source_url=source["url"], source_origin=source["origin"])
        staged.origin.update(dependencies=[[pack.name, pack.dcc] for pack in needs if pack])
        self._warnings += _unmet(entry)
        if shelf != "any":
            self._warnings += [f"{shelf} will not load {each.name}." for each in skills if not each.runs_in(shelf)]
        self._staged[name, shelf] = staged
        return staged

    def _need(self, name: str, shelf: str, chain: list[str]) -> Pack | None:
        """The package that supplies a package or skill. None if it is shipped, or the user's own."""
        if present := self._supplier(name, shelf):
            return present
        if any(os.path.basename(folder.path) == name for folder in discovery.scan(discovery.search_paths(shelf))):
            return None
        try:
            offer = self._market.find(name, or_skill=True)
            where = _shelf(offer.entry, None if shelf == "any" else shelf)
        except BusError as error:
            raise BusError(error.kind, f"{chain[-1]} needs {name}. {error.message}") from None
        return self._supplier(offer.entry.name, where) or self._plan(offer, where, chain)

    def _supplier(self, name: str, shelf: str) -> Pack | None:
        for pack in [*self._staged.values(), *state.installed(shelf)]:
            if pack.dcc in (shelf, "any") and (canonical_name(name) == pack.name or name in row(pack)["skills"]):
                return pack
        return None

    def _stage(self, name: str, version: str, shelf: str, how: Install) -> Pack:
        name, work, folder = pack_install.folder_name(name), pack_install.scratch(), pack_install.scratch()
        path, commit = work / "package.zip", ""
        if how.type == "git":
            path, commit = transfer.export_commit(how.url, how.ref.lower() or None, work, self._progress)
        elif how.type == "path":
            from dcc_skills.marketplace import zipping

            left_out = zipping.write_zip(Path(how.url), path)
            self._warnings += [f"{name}: {file} may hold a secret, and is left out." for file in left_out.secrets]
        elif transfer.is_web(how.url):
            with path.open("wb") as file:
                transfer.download(how.url, file, pack_archive.MAX_BYTES, self._progress)
        else:  # A copy, so that the bytes that are hashed are those that are unpacked.
            path = _copied(Path(how.url), path)
        with pack_archive.opened(path, name, None if commit else how.sha256 or None) as archive:
            if how.type == "pip":
                staged = pack_wheel.unpack(archive, folder, shelf)
                if staged.name != name or (version and Version(version) != Version(staged.version)):
                    raise ValueError(f"its wheel is {staged.name} {staged.version}, not this `name` and `version`")
                staged = staged._replace(version=version or staged.version)
            else:
                skills = layout.unpack(archive, folder, name, how.skill_roots)
                staged = Pack(name, version, shelf, "" if commit else archive.sha256, str(folder), skills, [], {})
        if (folder / name / ".gitmodules").exists():
            self._warnings.append(f"{name} has submodules, which are never fetched.")
        origin = {"install_type": how.type, "install_url": masked(how.url), "install_ref": how.ref}
        return staged._replace(origin=origin | {"resolved_commit": commit})


class Updates:
    """Compares what is installed with the catalog that each came from, so no other can take a name over."""

    def __init__(self, market: Market, names: Sequence[str] = (), dcc: str | None = None) -> None:
        self._market = market
        self.outdated: list[tuple[Pack, Offer]] = []
        self.skipped: list[Json] = []
        self.problems: list[str] = []
        present, wanted = state.installed(dcc), set(map(canonical_name, names))
        if absent := wanted.difference(pack.name for pack in present):
            raise BusError("not-found", f"{min(absent)} is not installed{f' for {dcc}' if dcc else ''}.")
        failed: dict[Source, str] = {}
        for pack in (pack for pack in present if not wanted or pack.name in wanted):
            offer, reason = None, "No catalog in use offers it. Name one with --source."
            for source in self._sources_of(pack):
                try:
                    offer = None if source in failed else market.offers(source).get(pack.name)
                except BusError as error:
                    failed[source] = error.message
                if offer or source in failed:
                    reason = failed.get(source, reason)
                    break
            if not offer:
                self.skipped.append({"name": pack.name, "dcc": pack.dcc, "reason": reason})
            elif _is_newer(offer, pack) or _is_half_taken_over(pack):
                self.outdated.append((pack, offer))
        self.problems = list(failed.values())

    def report(self) -> Json:
        rows = [
            {
                "name": pack.name,
                "dcc": pack.dcc,
                "installed_version": pack.version,
                "latest_version": offer.entry.version,
            }
            for pack, offer in self.outdated
        ]
        return {"count": len(rows), "packages": rows, "skipped": self.skipped, "problems": self.problems}

    def apply(self, force: bool = False, progress: Progress | None = None) -> Json:
        """One that fails holds no other back."""
        updated, failed = [], []
        for pack, offer in self.outdated:
            market = Market(list(dict.fromkeys([offer.source, *self._market.sources])))
            try:
                done = Installer(market, force, progress).install(offer, pack.dcc)
                updated.append(done | {"previous_version": pack.version})
            except BusError as error:
                failed.append({"name": pack.name, "dcc": pack.dcc, "error": error.to_dict()})
        outcome = {"updated": updated, "failed": failed, "skipped": self.skipped, "problems": self.problems}
        return {"success": not failed and not self.problems, **outcome}

    def _sources_of(self, pack: Pack) -> list[Source]:
        every, url = list(self._market.sources), masked(pack.origin.get("source_url", ""))
        if any(source.origin == "explicit" for source in every):
            return every
        if not url:  # A wheel or a repository that the user named. The public catalog's namesake is a stranger.
            return [source for source in every if source.url != sources.PUBLIC]
        own = [source for source in every if url in (masked(source.url), source.name)]
        if not own and pack.origin.get("source_origin") == "explicit" and "***" not in url and url != sources.PUBLIC:
            return [sources.named(url)]
        return own


def _copied(original: Path, copy: Path) -> Path:
    if not original.is_file() or original.stat().st_size > pack_archive.MAX_BYTES:
        return original  # To be refused.
    return Path(shutil.copyfile(original, copy))


def _shelf(entry: Entry, dcc: str | None) -> str:
    shelf = pack_install.shelf_name(dcc or (entry.dcc[0] if len(entry.dcc) == 1 else "any"))
    if entry.dcc and shelf != "any" and {shelf, "any"}.isdisjoint(entry.dcc):
        raise BusError("invalid-params", f"{entry.name} is for {', '.join(entry.dcc)}, not for {shelf}.")
    return shelf


def promised_pin(offer: Offer) -> str:
    """The commit id or SHA-256 that the entry promises. Only a folder on this machine may go without."""
    entry, how = offer.entry, offer.entry.install
    if entry.installation != "available":
        fault = f"`policy.installation` is `{entry.installation}`"
    elif not how or not how.url:
        fault = "`install.url` is missing"
    elif how.type not in ("git", "zip", "path", "pip"):
        fault = f"`install.type` must be git, zip, path or pip, not `{how.type}`"
    elif how.type == "path" and (transfer.is_web(offer.source.url) or transfer.is_remote(how.url)):
        fault = "`install.type` path is only for a local folder in a local catalog"
    elif how.type == "git":
        return _commit_id(how.ref, f"{entry.name}: `install.ref`")
    elif pack_archive.is_digest(how.sha256) or (how.type == "path" and not how.sha256):
        return pack_archive.bare_digest(how.sha256)
    else:
        fault = "`install.sha256` must be 64 hexadecimal digits"
    raise BusError("invalid-params", f"{entry.name} cannot be installed: {fault}.")


def _pin_of(pack: Pack) -> str:
    return str(pack.origin.get("resolved_commit") or pack.sha256)


def _commit_id(ref: str, field: str) -> str:
    if not is_commit(ref):
        raise BusError("invalid-params", f"{field} must be a full commit id of 40 hexadecimal digits, not {ref!r}.")
    return ref.lower()


def _is_newer(offer: Offer, pack: Pack) -> bool:
    """A higher version, or the same one with other content. Versions that cannot be ordered need only differ."""
    try:
        if Version(offer.entry.version) != Version(pack.version):
            return Version(offer.entry.version) > Version(pack.version)
    except InvalidVersion:
        if offer.entry.version != pack.version:
            return True
    with suppress(BusError):
        return bool(_pin_of(pack)) and promised_pin(offer) not in ("", _pin_of(pack))
    return False


def _is_half_taken_over(pack: Pack) -> bool:
    """Our version is in place, and a kill has left some of what dcc-mcp-core installed under its name."""
    return any((each.name, each.dcc) == (pack.name, pack.dcc) and each != pack for each in state.foreign())


def _unmet(entry: Entry) -> Iterable[str]:
    """Warnings only: the DCC has an environment and a Python of its own."""
    for variable in entry.requires["env"]:
        if variable not in os.environ:
            yield f"{entry.name} needs the variable {variable}, which is not set here."
    for program in entry.requires["bins"]:
        if not shutil.which(program):
            yield f"{entry.name} needs the program {program}, which is not on PATH here."
    if entry.requires["python"]:
        yield f"{entry.name} needs these in the DCC's Python: {', '.join(entry.requires['python'])}."
    with suppress(InvalidVersion):
        if Version(entry.min_core_version) > Version(UPSTREAM_VERSION):
            yield f"{entry.name} was made for dcc-mcp-core {entry.min_core_version}; we follow {UPSTREAM_VERSION}."
