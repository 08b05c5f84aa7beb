"""The latest release of a GitHub repository. For `Work`'s children: import it late, as it needs httpx."""

import contextlib
import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote, unquote

import httpx
import msgspec
from msgspec import Struct

from engine_runner.catalogue.lanes import version_key
from engine_runner.catalogue.pins import ReleaseLookup, ReleasePin, Size
from engine_runner.download.addresses import is_address, shown
from engine_runner.download.web import Web, document, retry_after
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.formats.text import decode_text
from engine_runner.formats.units import format_duration
from engine_runner.library.install.checksums import by_file_name
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Asset, Release
from engine_runner.protocol.operation import Progress, Report

_VOLUME = re.compile(r"(?P<archive>(?P<package>.+)\.(?:7z|zip|tar\.gz|tar\.xz))(?:\.(?P<number>[0-9]{3}))?")
_ARCHITECTURES = re.compile(r"-sm((?:[0-9]{2,3}[af]?-)+)")
_API, _SITE = "https://api.github.com", "https://github.com"
_API_HEADERS = {"Accept": "application/vnd.github+json"}
_TRIES = 3
_PAUSE_SECONDS = 1.0
_UNSTATED_LIMIT_SECONDS = 60.0
"""GitHub asks for at least a minute when it names no time."""


def choose_archive(names: Iterable[str], wanted: ReleasePin, tag: str, architecture: int | None) -> str:
    """Its name without a volume's number."""
    packages = {m["archive"]: m["package"] for m in map(_VOLUME.fullmatch, names) if m}
    named = [
        archive
        for pattern in wanted.packages
        for archive in sorted(packages, key=version_key, reverse=True)
        if re.fullmatch(pattern, packages[archive])
    ]
    for archive in named:
        listed = _ARCHITECTURES.search(archive)
        if not (listed and architecture) or architecture in version_key(listed[1]):
            return archive
    lack = f"is not built for this card (sm{architecture})" if named else "has no archive for this computer"
    raise TrayError(
        Code.RELEASE_UNSUITED,
        f"The latest release of {wanted.repository}, {tag}, {lack}.",
        "Take another set-up, or try again after its next release or a newer NInfer Tray.",
        tuple(sorted(packages)[:20]),
    )


def volumes_among(names: Iterable[str], archive: str) -> list[str]:
    """Every volume up to the highest that is named, so that one that is missing is noticed."""
    matches = [m for m in map(_VOLUME.fullmatch, names) if m and m["archive"] == archive]
    last = max(int(m["number"] or 0) for m in matches)
    return [f"{archive}.{number:03}" for number in range(1, last + 1)] or [archive]


def checksum_names(archive: str) -> list[str]:
    """What the file that holds its hashes may be called."""
    parts = _VOLUME.fullmatch(archive)
    assert parts
    return [f"SHA256SUMS-{parts['package']}.txt", f"{archive}.sha256", "SHA256SUMS.txt", "SHA256SUMS"]


class _File(Struct, frozen=True):
    name: str
    browser_download_url: str
    size: Size | None = None
    digest: str | None = None
    state: str = "uploaded"


class _Listing(Struct, frozen=True):
    tag_name: str
    assets: tuple[_File, ...]


@dataclass
class _RateLimit(Exception):
    seconds: float


def latest_release(task: ReleaseLookup, report: Report) -> Release:
    item, patience, tries = f"The latest release of {task.wanted.repository}", task.longest_wait, _TRIES
    with contextlib.closing(Web(timeout=15)) as web:
        while True:
            report(Progress(item, "Looking it up"))
            tries -= 1
            try:
                release = _GitHub(web, task).latest()
            except _RateLimit as limit:
                pause = max(limit.seconds, _PAUSE_SECONDS)
                if not tries or pause > patience:
                    raise _rate_limited(pause) from None
                report(Progress(item, f"GitHub asks for a pause of {format_duration(pause)}"))
            except TrayError as error:
                # A file that was listed a moment ago is gone when the release has just been replaced.
                pause = _PAUSE_SECONDS
                if not tries or error.problem.code not in (Code.DOWNLOAD_FAILED, Code.DOWNLOAD_NOT_FOUND):
                    raise
            else:
                report(Progress(item, f"It is {release.tag}", finished=True))
                return release
            patience -= pause
            time.sleep(pause)


class _GitHub:
    def __init__(self, web: Web, task: ReleaseLookup) -> None:
        self._web, self._task, self._repository = web, task, task.wanted.repository
        self._api = (os.environ.get("GITHUB_API_URL", "").strip() or _API).rstrip("/")
        # Whoever moves the API must not be sent to github.com after all. Enterprise servers use /api/v3.
        site = _SITE if self._api == _API else self._api.removesuffix("/api/v3")
        self._home = f"{site}/{self._repository}"

    def latest(self) -> Release:
        try:
            listing = self._from_api()
        except (_RateLimit, TrayError) as failure:
            try:
                listing = self._from_site()
            except TrayError:
                raise failure from None
        return self._release(listing)

    def _from_api(self) -> _Listing:
        url = f"{self._api}/repos/{self._repository}/releases/latest"
        with self._web.opened(url, _API_HEADERS) as response:
            if (seconds := _limited_for(response)) is not None:
                raise _RateLimit(seconds)
            if response.status_code == httpx.codes.NOT_FOUND:
                raise TrayError(
                    Code.NO_RELEASE,
                    f"{self._repository} has no release on GitHub at the moment.",
                    "Its publisher may be replacing it. Try again later, or take another set-up.",
                )
            if response.status_code != httpx.codes.OK:
                raise self._web.refusal(url, response.status_code)
            body = document(url, response)
        try:
            return msgspec.json.decode(body, type=_Listing)
        except UNREADABLE as error:
            raise _bad_answer(f"{shown(url)} did not answer with a release.") from error

    def _from_site(self) -> _Listing:
        """The web pages have no share in the API's limit of 60 requests an hour."""
        url = f"{self._home}/releases/latest"
        with self._web.opened(url, {}) as response:
            tag = response.url.path.partition("/releases/tag/")[2]
        if not tag:
            raise _bad_answer(f"{shown(url)} leads to no release.")
        downloads = f"{self._home}/releases/download/{quote(tag)}"
        names = self._names_on_page(tag) or self._names_by_commit(tag, downloads)
        return _Listing(tag, tuple(_File(name, f"{downloads}/{quote(name)}") for name in names))

    def _names_on_page(self, tag: str) -> list[str]:
        """GitHub does not document this part of a release's page, so it may go."""
        try:
            page = self._web.read(f"{self._home}/releases/expanded_assets/{quote(tag)}")[0]
        except TrayError:
            return []
        links = re.findall(r'href="[^"]*/releases/download/[^"]*/([^"/]+)"', page.decode(errors="replace"))
        return [unquote(link) for link in links]

    def _names_by_commit(self, tag: str, downloads: str) -> list[str]:
        """Git's list of refs gives the commit, which names the checksum file, which names the volumes."""
        refs = self._web.read(f"{self._home}.git/info/refs?service=git-upload-pack")[0]
        # An annotated tag has a second line, which ends in ^{} and holds the commit.
        line = rf"([0-9a-f]{{40}}) refs/tags/{re.escape(tag)}(?:\^\{{\}})?$"
        commits = re.findall(line, refs.decode(errors="replace"), re.MULTILINE)
        if not (commits and (named := self._task.wanted.last_named)):
            raise _bad_answer(f"Nothing lists the files of {tag}.")
        name = f"SHA256SUMS-{named.replace('{commit}', commits[-1][:12])}.txt"
        return [name, *self._checksums(f"{downloads}/{quote(name)}")]

    def _release(self, listing: _Listing) -> Release:
        tag = listing.tag_name
        if not (tag and tag.isprintable() and len(tag) <= 100):
            raise _bad_answer(f"The latest release of {self._repository} has no usable tag.")
        files = {file.name: file for file in listing.assets}
        archive = choose_archive(files, self._task.wanted, tag, self._task.architecture)
        hashes: dict[str, str] = {}
        # Read even beside digests: only this file can tell that the last volume is missing.
        if sums := next((files[name] for name in checksum_names(archive) if name in files), None):
            try:
                hashes = self._checksums(self._address(sums))
            except TrayError:
                if not all(_digest(files[name]) for name in volumes_among(files, archive) if name in files):
                    raise
        assets = []
        for name in volumes_among([*files, *hashes], archive):
            if name not in files or files[name].state != "uploaded":
                raise TrayError(
                    Code.RELEASE_INCOMPLETE,
                    f"The release {tag} of {self._repository} lacks {name}.",
                    "Its publisher may still be uploading it. Try again later, or take another set-up.",
                )
            listed = hashes.get(name) or (hashes.get("") if name == archive else None)
            assets.append(self._asset(files[name], listed, tag))
        return Release(repository=self._repository, tag=tag, assets=tuple(assets))

    def _asset(self, file: _File, listed: str | None, tag: str) -> Asset:
        digest, url = _digest(file), self._address(file)
        if not (sha256 := digest or listed):
            raise TrayError(
                Code.NO_CHECKSUM,
                f"The release {tag} of {self._repository} states no SHA-256 for {file.name}.",
                Action(
                    "Nothing is installed unchecked. Take another set-up, or download the archive yourself "
                    "and install it from the file.",
                    "engines install PATH",
                ),
            )
        return Asset(
            name=file.name,
            url=url,
            sha256=sha256,
            bytes=file.size or self._size(url),
            hash_from="digest" if digest else "checksum file",
        )

    def _address(self, file: _File) -> str:
        url = file.browser_download_url
        if not is_address(url) or (self._api.startswith("https:") and not url.startswith("https:")):
            raise _bad_answer(f"The address of {file.name!r} is no encrypted web address.")
        return url

    def _checksums(self, url: str) -> dict[str, str]:
        return by_file_name(decode_text(self._web.read(url)[0], shown(url)).text)

    def _size(self, url: str) -> int | None:
        with self._web.opened(url, {"Range": "bytes=0-0"}) as response:
            if not response.is_success:
                raise self._web.refusal(url, response.status_code)
            stated = re.search(r"/([0-9]{1,15})$", response.headers.get("Content-Range", ""))
        return int(stated[1]) if stated else None


def _digest(file: _File) -> str | None:
    stated = re.fullmatch(r"sha256:([0-9a-f]{64})", (file.digest or "").lower())
    return stated[1] if stated else None


def _limited_for(response: httpx.Response) -> float | None:
    """The seconds that a rate limit lasts, by GitHub's clock, as this machine's may be wrong."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    now = retry_after(headers.get("Date"), 0) or time.time()
    if (asked := retry_after(headers.get("Retry-After"), now)) is not None:
        return asked
    reset = headers.get("X-RateLimit-Reset", "")
    if headers.get("X-RateLimit-Remaining", "0") == "0" and re.fullmatch(r"[0-9]{1,12}", reset):
        return max(0.0, int(reset) - now) + 1
    limited = response.status_code == 429 or b"rate limit" in document(str(response.url), response).lower()
    return _UNSTATED_LIMIT_SECONDS if limited else None


def _rate_limited(seconds: float) -> TrayError:
    return TrayError(
        Code.RATE_LIMITED,
        "GitHub has had too many requests from this network, and will not name the latest release now.",
        f"Try again in {format_duration(min(seconds, 86_400))}. What has arrived is kept.",
    )


def _bad_answer(title: str) -> TrayError:
    return TrayError(
        Code.BAD_RELEASE, title, "Check GITHUB_API_URL, and whether this network wants you to log in first."
    )
