"""Hugging Face on loopback, with the habits that its users report.

The hub redirects each large file to a download host, and signs into that address the range that was asked
for. It refuses a token that it does not know, even for a public repository. A gated repository masks its
hashes and withholds its files.
"""

import json
import re
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from tests.download.file_server import FileServer, Handler, sha256

COMMIT = "c0" * 20
_REPOSITORY = re.compile(r"/(?:api/models/)?([^/]+/[^/]+)/")


class Hub(FileServer):
    """The files of `put_repo` come from `cdn`. Others are served directly, as by a mirror."""

    def __init__(self):
        super().__init__(handler=_HubHandler)
        self.cdn = FileServer(handler=_CdnHandler)
        self.cdn.refused_agents = []
        """The User-Agent of each request for another range than the signed one."""
        self.cdn_url = self.cdn.url
        self.tokens = set()
        """Those that belong to an account."""
        self.gates = {}
        """By repository, the token of the account that has accepted its terms."""
        self.withheld = {}
        """By repository, the status of every answer about it."""

    def put_repo(self, repo, files, *, sizes=None, token=None):
        """`sizes` are stated in place of the real ones. With a `token` the repository is gated."""
        tree = [
            {"path": name, "size": (sizes or {}).get(name, len(content)), "lfs": {"oid": sha256(content)}}
            for name, content in files.items()
        ]
        listing = {"id": repo, "downloads": 1200, "gated": bool(token) and "auto", "tags": ["license:mit"]}
        self._put_json("api/models", [*json.loads(self.files.get("/api/models", "[]")), listing])
        self._put_json(f"api/models/{repo}/revision/main", {"sha": COMMIT})
        for revision in ("main", COMMIT):
            self._put_json(f"api/models/{repo}/tree/{revision}", [{"path": "README.md"}, *tree])
        for name, content in files.items():
            self.cdn.put(f"{repo}/resolve/{COMMIT}/{name}", content)
        if token:
            self.tokens.add(token)
            self.gates[repo] = token

    def _put_json(self, name, value):
        self.put(name, json.dumps(value).encode())

    def close(self):
        self.cdn.hold_at = None
        self.cdn.close()
        super().close()


class _HubHandler(Handler):
    def answer(self, path):
        hub = self.server
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        repo = found[1] if (found := _REPOSITORY.match(path)) else None
        if token and token not in hub.tokens:
            return self.reply(401, b'{"error":"Invalid credentials in Authorization header"}')
        if repo in hub.withheld:
            return self.reply(hub.withheld[repo], b"")
        is_barred = hub.gates.get(repo, token) != token
        if path in hub.cdn.files:
            if is_barred:
                return self.reply(403 if token else 401, b"")
            signature = urlencode({"range": self.headers.get("Range", "")})
            return self.reply(302, b"", Location=f"{hub.cdn_url}{quote(path)}?{signature}")
        if is_barred and "/tree/" in path:
            return self.reply(200, re.sub(rb"[0-9a-f]{64}", b"*" * 64, hub.files[path]))
        return super().answer(path)


class _CdnHandler(Handler):
    def answer(self, path):
        signed = parse_qs(urlsplit(self.path).query).get("range")
        asked = self.headers.get("Range")
        if signed and signed != [asked]:
            self.server.refused_agents.append(self.headers.get("User-Agent", ""))
            return self.reply(403, b"Auth failed: invalid range")
        return super().answer(path)
