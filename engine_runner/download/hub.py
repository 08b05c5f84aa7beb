"""From a name on the Hugging Face hub to files at one revision, with their hashes."""

import contextlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlencode

import msgspec
from msgspec import Struct

from engine_runner.catalogue.pins import FilePin
from engine_runner.download.addresses import HUB, hub_url, shown
from engine_runner.download.hub_token import access_advice
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Report

if TYPE_CHECKING:
    from engine_runner.download.web import Web

_NAME = re.compile(
    r"(?:hf:(?://)?)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w.-]+))?(?:[/:](?P<file>.+))?", re.ASCII
)
_PAGE = re.compile(
    r"https://(?:huggingface\.co|hf\.co)/(?P<repo>\w[\w.-]*/\w[\w.-]*)"
    r"(?:/(?:resolve|blob|tree)/(?P<revision>[^/?]+)(?:/(?P<file>[^?]+))?)?/?(?:\?.*)?"
)
_GGUF_SHARD = re.compile(r"-(\d{5})-of-\d{5}(?=\.gguf$)")
_SHA256 = re.compile(r"[0-9a-fA-F]{64}")
_MAX_PAGES = 20
_FOUND_OF_A_KIND = 6
_WITHHELD = (Code.DOWNLOAD_REFUSED, Code.DOWNLOAD_NOT_FOUND)


class HubName(Struct, frozen=True):
    repo: str
    revision: str
    file: str
    """A path, or part of one such as Q4_K_M. May be empty where the repository holds one model."""


class Repository(Struct, frozen=True):
    id: str
    licence: str
    gated: bool
    downloads: int
    models: dict[str, int]
    """By path, each one's size with all its parts."""


class _Listed(Struct):
    id: str
    gated: bool | str = False
    downloads: int = 0
    tags: list[str] = []


class _Commit(Struct):
    sha: str


class _Stored(Struct):
    oid: str


class _Entry(Struct):
    path: str
    size: int = 0
    lfs: _Stored | None = None


def parse_hub_name(text: str) -> HubName | None:
    """OWNER/REPO[@REVISION][/FILE or :PART], or the address of its page."""
    if not (match := _PAGE.fullmatch(text) or _NAME.fullmatch(text)):
        return None
    return HubName(match["repo"], unquote(match["revision"] or "main"), unquote(match["file"] or ""))


def resolve(task: HubName, report: Report) -> tuple[FilePin, ...]:
    """For `Work.in_child`. The first file is the one that an engine is given."""
    from engine_runner.download.web import Web

    api = f"{HUB}/api/models/{task.repo}"
    with _asking(Web(report=report), api) as web:
        answer, _ = web.read(f"{api}/revision/{quote(task.revision, safe='')}")
        commit = msgspec.json.decode(answer, type=_Commit).sha
        stored = _stored_files(web, task.repo, commit)
    paths = pick_files(task, sorted(stored))
    if not all(_SHA256.fullmatch(stored[path][0]) for path in paths):  # the hub masks them
        raise TrayError(
            Code.HUB_TOKEN_NEEDED,
            f"{task.repo} is gated, so its files need a Hugging Face token.",
            f"Accept its terms at {HUB}/{task.repo}. {access_advice(web.token)}",
        )
    return tuple(
        FilePin(url=hub_url(task.repo, commit, path), sha256=stored[path][0], bytes=stored[path][1])
        for path in paths
    )


def search(task: str, report: Report) -> tuple[Repository, ...]:
    """For `Work.in_child`. The most downloaded that hold a model, `.ninfer` ones first."""
    from engine_runner.download.web import Web

    found: dict[str, Repository] = {}
    with _asking(Web(timeout=10), f"{HUB}/api/models") as web:
        for terms in ({"search": f"{task} ninfer"}, {"search": task, "filter": "gguf"}):
            query = urlencode(terms | {"sort": "downloads", "limit": str(_FOUND_OF_A_KIND), "full": "true"})
            for listed in msgspec.json.decode(web.read(f"{HUB}/api/models?{query}")[0], type=list[_Listed]):
                if listed.id not in found and _NAME.fullmatch(listed.id):
                    found[listed.id] = _described(listed, _searchable_files(web, listed.id))
    return tuple(repository for repository in found.values() if repository.models)


def _searchable_files(web: "Web", repo: str) -> dict[str, tuple[str, int]]:
    """None of them if the hub withholds this repository, so that the search still shows the others."""
    try:
        return _stored_files(web, repo, "main")
    except TrayError as error:
        if error.problem.code not in _WITHHELD:
            raise
        return {}


def _described(listed: _Listed, stored: dict[str, tuple[str, int]]) -> Repository:
    paths = sorted(stored)
    sizes = {
        path: sum(stored[part][1] for part in _parts_of(path, paths)) for path in paths if _is_model(path)
    }
    licence = next((tag.partition(":")[2] for tag in listed.tags if tag.startswith("license:")), "")
    return Repository(listed.id, licence, bool(listed.gated), listed.downloads, sizes)


@contextlib.contextmanager
def _asking(web: "Web", address: str) -> Iterator["Web"]:
    try:
        yield web
    except ValueError as error:
        raise TrayError(
            Code.BAD_HUB_ANSWER,
            f"The answer from {shown(address)} is not the hub's.",
            "Check HF_ENDPOINT, and whether this network wants you to log in first.",
        ) from error
    finally:
        web.close()


def _stored_files(web: "Web", repo: str, revision: str) -> dict[str, tuple[str, int]]:
    """Each large file's hash and size."""
    entries: list[_Entry] = []
    page: str | None = f"{HUB}/api/models/{repo}/tree/{revision}?recursive=true"
    for _ in range(_MAX_PAGES):
        if page:
            answer, page = web.read(page)
            entries += msgspec.json.decode(answer, type=list[_Entry])
    return {entry.path: (entry.lfs.oid, entry.size) for entry in entries if entry.lfs}


def pick_files(name: HubName, paths: list[str]) -> list[str]:
    """The one model that a name means, with its other shards."""
    models = list(filter(_is_model, paths))
    part = name.file.casefold()
    matches = [path for path in paths if path.casefold() == part] or [
        path for path in models if part in path.casefold()
    ]
    if len(matches) != 1:
        which = f" matching {name.file}" if name.file else ""
        raise TrayError(
            Code.HUB_FILE_UNCLEAR,
            f"{name.repo} has {len(matches) or 'no'} .gguf or .ninfer models{which}.",
            f"Name one as {name.repo}/FILE." if models else "Choose a repository that has one.",
            tuple((matches or models)[:30]),
        )
    return _parts_of(matches[0], paths)


def _parts_of(first: str, paths: list[str]) -> list[str]:
    whole = _GGUF_SHARD.sub("", first)
    return [path for path in paths if _GGUF_SHARD.sub("", path) == whole or path.startswith(f"{whole}.part-")]


def _is_model(path: str) -> bool:
    shard = _GGUF_SHARD.search(path)
    is_first = not shard or int(shard[1]) == 1
    return path.endswith((".gguf", ".ninfer")) and "mmproj" not in path.casefold() and is_first
