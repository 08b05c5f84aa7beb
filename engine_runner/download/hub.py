"""From a name on the Hugging Face hub to files at one revision, with their hashes."""

import contextlib
import re
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct

from engine_runner.catalogue.pins import FilePin, Sha256
from engine_runner.download.addresses import HUB, hub_url, shown
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Report

_NAME = re.compile(
    r"(?:hf:(?://)?)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w.-]+))?(?:[/:](?P<file>.+))?", re.ASCII
)
_PAGE = re.compile(
    r"https://(?:huggingface\.co|hf\.co)/(?P<repo>\w[\w.-]*/\w[\w.-]*)"
    r"(?:/(?:resolve|blob|tree)/(?P<revision>[^/?]+)(?:/(?P<file>[^?]+))?)?/?(?:\?.*)?"
)
_GGUF_SHARD = re.compile(r"-(\d{5})-of-\d{5}(?=\.gguf$)")
_MAX_PAGES = 20


class HubName(Struct, frozen=True):
    repo: str
    revision: str
    file: str
    """A path, or part of one such as Q4_K_M. May be empty where the repository holds one model."""


class _Commit(Struct):
    sha: str


class _Stored(Struct):
    oid: Sha256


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
    entries: list[_Entry] = []
    with contextlib.closing(Web()) as web:
        try:
            answer, _ = web.read(f"{api}/revision/{quote(task.revision, safe='')}")
            commit = msgspec.json.decode(answer, type=_Commit).sha
            page: str | None = f"{api}/tree/{commit}?recursive=true"
            for _number in range(_MAX_PAGES):
                if page:
                    answer, page = web.read(page)
                    entries += msgspec.json.decode(answer, type=list[_Entry])
        except ValueError as error:
            raise TrayError(
                Code.BAD_HUB_ANSWER,
                f"The answer from {shown(api)} is not the hub's.",
                "Check HF_ENDPOINT, and whether this network wants you to log in first.",
            ) from error
    stored = {entry.path: (entry.lfs.oid, entry.size) for entry in entries if entry.lfs}
    return tuple(
        FilePin(url=hub_url(task.repo, commit, path), sha256=stored[path][0], bytes=stored[path][1])
        for path in pick_files(task, sorted(stored))
    )


def pick_files(name: HubName, paths: list[str]) -> list[str]:
    """The one model that a name means, with its other shards."""
    models = [path for path in paths if path.endswith((".gguf", ".ninfer")) and _is_entry(path)]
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
    whole = _GGUF_SHARD.sub("", matches[0])
    return [path for path in paths if _GGUF_SHARD.sub("", path) == whole or path.startswith(f"{whole}.part-")]


def _is_entry(path: str) -> bool:
    shard = _GGUF_SHARD.search(path)
    return "mmproj" not in path.casefold() and (not shard or int(shard[1]) == 1)
