"""The hybrid prefix cache of ninfer-all, after docs/maintainer/hybrid-prefix-cache-spec.md in its repository.

A prompt resumes at the deepest snapshot on its path. Snapshots are taken at the end of the tools, at the end
of the leading system block, before the reply's opener, and where a request finishes or is cancelled (7.1 and
7.7 there). They share the blocks of a common beginning, within the host cache's size. Left out are the
snapshots at a client's own markers and deep in the history, so this one reuses no more than the real one.
"""

import json
from dataclasses import asdict, dataclass, replace

from .prefix_cache import places_of

_NEAR_TOKENS = 64
_SNAPSHOT_BYTES = 144 * 2**20
_TOKEN_BYTES = 33_800
_USUAL_HOST_MIB = 8192
_GIB = 2**30


@dataclass
class _Snapshot:
    path: list
    """The digest and the end of each piece up to it. One taken at a cancel lies inside its last piece."""
    tokens: int
    kind: str  # boundary, tap or endpoint
    superseded: bool = False


class HybridCache:
    def __init__(self, options, _pool):
        size = options.get("host-cache-mib")
        self._room = (size if isinstance(size, int | float) else _USUAL_HOST_MIB) * 2**20
        self._snapshots = []  # the last to be hit or taken is last
        self._resumed_from = {}

    def admit(self, turn):
        """The reusable tokens and the reuse path."""
        found = self._deepest(places_of(turn), turn.prompt_tokens - 1)
        self._resumed_from[id(turn)] = found
        if found is None:
            return 0, "root"
        found.superseded = False
        self._snapshots.append(self._snapshots.pop(self._snapshots.index(found)))
        return found.tokens, "private_endpoint"

    def prefilled(self, turn, read=None):
        """Take the snapshots that lie in the prompt, or in the `read` tokens of it."""
        places, resumed = places_of(turn), self._resumed_from.get(id(turn))
        leading = next((at for at, message in enumerate(turn.messages) if message.role != "system"), 0)
        taps = [(0, "boundary"), (leading, "boundary")]
        if not (resumed and resumed.kind == "endpoint"):  # such a client sends replies back token for token
            taps.append((len(places) - 3, "tap"))
        for at, kind in taps:
            if (resumed.tokens if resumed else 0) < places[at].tokens <= (read or turn.prompt_tokens):
                self._take(places[: at + 1], places[at].tokens, kind)

    def release(self, turn, reply, read=0):
        """With no reply it was cancelled, after `read` tokens of its prompt."""
        if reply:
            places = places_of(replace(turn, messages=[*turn.messages, reply]))[:-2]
            self._take(places, places[-1].tokens, "endpoint")
        elif 0 < read < turn.prompt_tokens:
            self.prefilled(turn, read)
            places = places_of(turn)
            last = next(at for at, place in enumerate(places) if place.tokens >= read)
            self._take(places[: last + 1], read, "endpoint")
        self._resumed_from.pop(id(turn), None)

    def _deepest(self, places, limit):
        digests = {place.digest for place in places}
        on_path = [each for each in self._snapshots if each.path[-1][0] in digests and each.tokens <= limit]
        return max(on_path, key=lambda each: each.tokens, default=None)

    def _take(self, places, tokens, kind):
        above = self._deepest(places, tokens)
        if tokens - (above.tokens if above else 0) < _NEAR_TOKENS:
            return
        # An endpoint leaves the opener's snapshot, which serves a client that renders the reply otherwise.
        if above and above.kind != "boundary" and (above.kind, kind) != ("tap", "endpoint"):
            above.superseded = True
        self._snapshots.append(_Snapshot([[place.digest, place.tokens] for place in places], tokens, kind))
        self._evict()

    def _evict(self):
        while self._snapshots and self._bytes() > self._room:
            self._snapshots.remove(min(self._snapshots, key=lambda each: not each.superseded))

    def _tokens(self):
        pieces = {}
        for snapshot in self._snapshots:
            starts = [0, *(end for _, end in snapshot.path)]
            for (digest, end), start in zip(snapshot.path, starts, strict=False):
                pieces[digest] = max(pieces.get(digest, 0), min(end, snapshot.tokens) - start)
        return sum(pieces.values())

    def _bytes(self):
        return len(self._snapshots) * _SNAPSHOT_BYTES + self._tokens() * _TOKEN_BYTES

    def save(self, file, fingerprint):
        retained = [asdict(each) for each in self._snapshots if not each.superseded]
        file.write_text(json.dumps({"fingerprint": fingerprint, "snapshots": retained}))

    def restore(self, file, fingerprint):
        """The lines that the engine prints about it, each with its level."""
        if not file.exists():
            return [_not_restored(f"no saved prefix cache at {file} yet; it is written at shutdown", "info")]
        try:
            saved = json.loads(file.read_bytes())
            is_foreign = saved["fingerprint"] != fingerprint
        except (ValueError, KeyError):
            return [_not_restored("not a prefix cache file of this format version")]
        if is_foreign:
            return [_not_restored("saved prefix cache belongs to a different model, KV format or build")]
        self._snapshots = [_Snapshot(**each) for each in saved["snapshots"]]
        count, blocks, size = len(self._snapshots), self._tokens() // 64, f"{self._bytes() / _GIB:.2f} GiB"
        reading = [(f"loading prefix cache | {size}", "info"), (f"prefix cache read | {size} | 1 ms", "info")]
        self._evict()
        if len(self._snapshots) == count:
            return [
                *reading,
                (f"prefix cache restored | {count} snapshots | {blocks:,} blocks | {size}", "info"),
            ]
        given = f"--host-cache-mib gives {self._room / _GIB:.2f} GiB"
        if not self._snapshots:
            reason = f"none of the file's {count} snapshots fits: it needs {size} of Host tier and {given}"
            return [_not_restored(f"{reason} | the save at shutdown replaces the file")]
        kept = (
            f"prefix cache partly restored | {len(self._snapshots)} of {count} snapshots | "
            f"{self._tokens() // 64:,} of {blocks:,} blocks | {self._bytes() / _GIB:.2f} GiB | 1 ms | "
            f"the file needs {size} of Host tier; {given}"
        )
        return [*reading, (kept, "warning")]


def _not_restored(reason, level="warning"):
    return f"prefix cache not restored | {reason}", level
