"""A loopback copy of what GitHub serves for a repository's releases, from GitHub's documentation.

    github = GitHub()
    app.env.update(github.env)              # GITHUB_API_URL
    github.publish("2026-11-23.5", standin) # for this OS; the last release is deleted, as ninfer-all does

Downloads redirect to signed addresses on `storage`, a FileServer with its faults and `hold_at`.
"""

import hashlib
import io
import json
import sys
import time
from urllib.parse import parse_qs, unquote, urlsplit

from tests.download.file_server import FileServer, Handler, noise, sha256
from tests.library.loopback_catalogue import tar_of

REPOSITORY = "iamwavecut/ninfer-all"
BUILDS = ("cuda13.4-sm75-80-86-89-120a", "cuda12.9-sm70-75-80-86-89", "cuda12.9-13.4")
THIS_OS = "windows" if sys.platform == "win32" else "linux"
VOLUME_BYTES = 192 * 1024


def commit_of(tag):
    return hashlib.sha1(tag.encode()).hexdigest()


def package_files(package, standin, volumes=2):
    """A package's assets by name: the volumes of a 7z for Windows or of a tar.gz, and their checksum file."""
    program = standin.executable
    inside = {
        program.name: program.read_bytes(),
        f"backends/cuda13/{program.name}": b"a back end, which only the launcher may start",
        "backends/cuda13/library": noise(volumes * VOLUME_BYTES, seed=package),
    }
    inside["SHA256SUMS.txt"] = _checksum_list(inside)
    inside = {f"{package}/{name}": content for name, content in inside.items()}
    ending, whole = ("7z", _seven_zip_of(inside)) if "-windows-" in package else ("tar.gz", tar_of(inside))
    size = -(-len(whole) // volumes)
    files = {f"{package}.{ending}.{n + 1:03}": whole[n * size : (n + 1) * size] for n in range(volumes)}
    return files | {f"SHA256SUMS-{package}.txt": _checksum_list(files)}


def _checksum_list(files):
    return "".join(f"{sha256(content)}  {name}\n" for name, content in files.items()).encode()


def _seven_zip_of(files):
    import py7zr

    packed = io.BytesIO()
    with py7zr.SevenZipFile(packed, "w", filters=[{"id": py7zr.FILTER_LZMA2, "preset": 1}]) as archive:
        for name, content in files.items():
            archive.writestr(content, name)
    return packed.getvalue()


class GitHub(FileServer):
    def __init__(self):
        self.storage = FileServer()
        self.tag, self.tags, self.assets = None, [], {}
        self.digests = True
        """False for assets from before June 2025, whose digest is null."""
        self.edit = lambda release: release
        """Changes the API's answer."""
        self.closed = set()
        """Pages that answer 429: any of "latest", "expanded_assets" and "refs"."""
        self.refusals = []
        """(status, headers) for each of the next API requests."""
        super().__init__(handler=_GitHubHandler)
        self.env = {"GITHUB_API_URL": f"{self.url}/api/v3"}

    def publish(self, tag, standin, builds=BUILDS, volumes=2, systems=(THIS_OS,)):
        files = {}
        for package in (f"ninfer-{s}-x64-{build}-{commit_of(tag)[:12]}" for s in systems for build in builds):
            files |= package_files(package, standin, volumes)
        self.publish_files(tag, files)

    def publish_files(self, tag, files):
        """The earlier release goes, with its files. Its Git tag stays."""
        self.storage.files = {f"/{tag}/{name}": content for name, content in files.items()}
        self.tag, self.assets = tag, dict(files)
        self.tags.append(tag)

    def limit(self, seconds=3000, requests=1000, secondary=False):
        """Refuse the next API requests as the hourly limit does, or as a secondary one."""
        hourly = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + seconds}
        self.refusals = [(429, {"retry-after": seconds}) if secondary else (403, hourly)] * requests

    def api_requests(self):
        return [request for request in self.requests if request["target"].startswith("/api/")]

    def volumes_fetched(self):
        """The names of those that more than a first byte was asked of."""
        asked = (r for r in self.storage.requests if r.get("range") != "bytes=0-0")
        names = {unquote(urlsplit(request["target"]).path).rpartition("/")[2] for request in asked}
        return sorted(name for name in names if not name.startswith("SHA256SUMS"))

    def close(self):
        self.storage.hold_at = None
        self.storage.close()
        super().close()


class _GitHubHandler(Handler):
    def do_GET(self):
        github, address = self.server, urlsplit(self.path)
        github.requests.append({"target": self.path, **{k.lower(): v for k, v in self.headers.items()}})
        path, releases, tag = unquote(address.path), f"/{REPOSITORY}/releases", github.tag
        name = path.removeprefix(f"{releases}/download/{tag}/")
        if path.startswith("/api/v3/"):
            return self.api(path.removeprefix("/api/v3"))
        if github.closed & set(path.split("/")):
            return self.reply(429, b"<html>Too many requests</html>", **{"Retry-After": 60})
        if path == f"{releases}/latest":
            return self.reply(302, b"", Location=github.url + releases + (f"/tag/{tag}" if tag else ""))
        if path in (releases, f"{releases}/tag/{tag}"):
            return self.reply(200, b"<html>The list of assets is loaded by a script.</html>")
        if path == f"{releases}/expanded_assets/{tag}":
            links = [f"{releases}/download/{tag}/{name}" for name in github.assets]
            links.append(f"/{REPOSITORY}/archive/refs/tags/{tag}.zip")
            return self.reply(200, "".join(f'<a href="{to}" rel="nofollow">' for to in links).encode())
        if name in github.assets:
            return self.reply(302, b"", Location=f"{github.storage.url}/{tag}/{name}?sig=secret")
        if path == f"/{REPOSITORY}.git/info/refs":
            smart = parse_qs(address.query) == {"service": ["git-upload-pack"]}
            return self.reply(200, self.refs()) if smart else self.reply(403, b"Upgrade your git client.")
        return self.reply(404, b"Not Found")

    def api(self, path):
        github = self.server
        if not self.headers.get("User-Agent"):
            return self.reply(403, b"Request forbidden by administrative rules.")
        if github.refusals:
            status, headers = github.refusals.pop(0)
            return self.reply(status, b'{"message": "API rate limit exceeded"}', **headers)
        if path != f"/repos/{REPOSITORY}/releases/latest" or not github.tag:
            return self.reply(404, b'{"message": "Not Found", "status": "404"}')
        assets = [
            {
                "name": name,
                "label": None,
                "state": "uploaded",
                "size": len(content),
                "digest": f"sha256:{sha256(content)}" if github.digests else None,
                "url": f"{github.url}/api/v3/repos/{REPOSITORY}/releases/assets/{number}",
                "browser_download_url": f"{github.url}/{REPOSITORY}/releases/download/{github.tag}/{name}",
            }
            for number, (name, content) in enumerate(reversed(github.assets.items()))  # no order is promised
        ]
        release = {"tag_name": github.tag, "name": None, "draft": False, "assets": assets}
        return self.reply(200, json.dumps(github.edit(release)).encode())

    def refs(self):
        lines = [f"{'1' * 40} HEAD\0multi_ack\n"]
        for tag in self.server.tags:
            lines += [f"{'2' * 40} refs/tags/{tag}\n", f"{commit_of(tag)} refs/tags/{tag}^{{}}\n"]
        packets = "".join(f"{len(line) + 4:04x}{line}" for line in lines)
        return f"001e# service=git-upload-pack\n0000{packets}0000".encode()
