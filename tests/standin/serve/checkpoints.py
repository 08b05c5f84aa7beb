"""The durable family's sessions on disk: saved, restored on first use, and lost when the build changes."""

import hashlib
import hmac
import json
import shutil
import threading
import time
from collections import Counter
from dataclasses import asdict

from .records import Message, wire_json
from .response_store import StoredResponse
from .windows_paths import durable_folder

_FINGERPRINTED = (
    *(
        "binary-sha256",
        "artifact-sha256",
        "deployment-profile",
        "chat-template",
        "kv-dtype",
        "max-concurrency",
    ),
    *(
        "prefill-chunk",
        "spec",
        "draft-tokens",
        "lm-head-draft",
        "vision",
        "no-cuda-graph",
        "fp32-head-logits",
    ),
)
_RESTORE_STATES = {"none": "imported", "origin_mac_mismatch": "corrupt", "invalid_manifest": "corrupt"}
_STATUS_STATES = {
    "none": "available",
    "session_not_indexed": "missing",
    "fingerprint_mismatch": "incompatible",
}


class Checkpoints:
    def __init__(self, engine):
        self._engine = engine
        self._run = engine.run
        options = engine.run.options
        self._root = durable_folder(options["session-checkpoint-dir"]) / "sessions"
        self._root.mkdir(parents=True, exist_ok=True)
        self._key = options["api-key"].encode()
        shape = [
            engine.model_id,
            engine.plan.context,
            engine.plan.pool,
            *(options[n] for n in _FINGERPRINTED),
        ]
        self._fingerprint = hashlib.sha256(wire_json(shape).encode()).hexdigest()
        self._lock = threading.RLock()
        self._on_disk = {}  # for each session seen, the ids of its saved responses

    def _mac(self, manifest_bytes):
        return hmac.new(self._key, manifest_bytes, "sha256").hexdigest()

    def _receipt(self, operation, state, reason, manifest):
        succeeded = reason == "none"
        tokens = manifest["frontier_tokens"] if succeeded else 0
        receipt = {
            "schema": "ninfer-durable-operation/1",
            "operation": operation,
            "state": state,
            "reason": reason,
            "committed": succeeded,
            "origin": "authenticated" if succeeded else "not_checked",
            "frontier_tokens": tokens,
            "restored_tokens": tokens if operation == "restore" else 0,
            "payload_bytes": manifest["payload_bytes"] if succeeded else 0,
            "points": int(succeeded),
            "states": int(succeeded),
            "pages": -(-tokens // 64),
            **({"dir_sync": "fsync"} if succeeded and operation == "save" else {}),
        }
        self._run.console.raw(wire_json(receipt) + "\n")
        self._run.journal.write("receipt", **receipt)
        return receipt

    def save(self, session):
        with self._lock:
            records = self._engine.responses.by_session().get(session)
            if reason := self._run.behaviour().refuse_saves if records else "no_session_records":
                return self._receipt("save", "refused", reason, None)
            payload = json.dumps([asdict(record) for record in records]).encode()
            manifest = {
                "session_sha256": session,
                "created_at_unix_ms": time.time_ns() // 10**6,
                "frontier_tokens": records[-1].response["usage"]["total_tokens"],
                "payload_bytes": len(payload),
                "latest_response_id": records[-1].response["id"],
                "response_records": len(records),
                "runtime_fingerprint": self._fingerprint,
            }
            generation = self._root / session / "generations" / str(time.time_ns())
            generation.mkdir(parents=True)
            (generation / "responses.json").write_bytes(payload)
            (generation / "manifest.json").write_bytes(wire_json(manifest).encode())
            (generation / "manifest.mac").write_text(self._mac(wire_json(manifest).encode()))
            (self._root / session / "current").write_text(generation.name)
            for older in set(generation.parent.iterdir()) - {generation}:
                shutil.rmtree(older)
            self._on_disk[session] = _ids(records)
            return self._receipt("save", "exported", "none", manifest)

    def _inspect(self, session):
        """Why the session's checkpoint cannot be used ("none" if it can), its manifest and its folder."""
        current = self._root / session / "current"
        if not current.exists():
            return "session_not_indexed", None, None
        try:
            generation = current.parent / "generations" / current.read_text()
            raw, mac = (generation / "manifest.json").read_bytes(), (generation / "manifest.mac").read_text()
            manifest = json.loads(raw)
        except (OSError, ValueError):
            return "invalid_manifest", None, None
        if mac != self._mac(raw):
            return "origin_mac_mismatch", None, None
        if manifest["runtime_fingerprint"] != self._fingerprint:
            return "fingerprint_mismatch", None, None
        return "none", manifest, generation

    def restore_once(self, session):
        with self._lock:
            if session in self._on_disk:
                return
            reason, manifest, generation = self._inspect(session)
            records = []
            for saved in json.loads((generation / "responses.json").read_bytes()) if manifest else []:
                records.append(
                    StoredResponse(**saved | {"history": [Message(**m) for m in saved["history"]]})
                )
                self._engine.responses.add(records[-1])
                self._engine.scheduler.cache.keep(saved["prompt_digest"], "checkpoint")
            self._on_disk[session] = _ids(records)
            self._receipt("restore", _RESTORE_STATES.get(reason, "identity_mismatch"), reason, manifest)

    def session_changed(self, record):
        """Long sessions, and those that already have a checkpoint, are saved unasked."""
        is_long = (
            record.response["usage"]["total_tokens"] >= self._run.options["session-checkpoint-min-tokens"]
        )
        if is_long or self._on_disk.get(record.session):
            self.save(record.session)

    def status(self, session):
        with self._lock:
            reason, manifest, generation = self._inspect(session)
        status = {"artifact_type": "ninfer_session_checkpoint_status", "schema_version": 3}
        status["state"] = _STATUS_STATES.get(reason, "corrupt")
        if manifest:
            status.update({name: manifest[name] for name in ("created_at_unix_ms", "frontier_tokens")})
            status.update(
                generation=generation.name,
                bytes=manifest["payload_bytes"],
                response_records=manifest["response_records"],
            )
        return status

    def delete(self, session):
        with self._lock:
            if not (self._root / session).exists():
                return {"state": "missing"}
            shutil.rmtree(self._root / session)
            self._on_disk[session] = []
            return {"state": "deleted"}

    def save_all(self):
        """Counts of the sessions saved, skipped and refused."""
        counts = Counter()
        for session, records in self._engine.responses.by_session().items():
            if self._on_disk.get(session) == _ids(records):
                counts["skipped"] += 1
            else:
                counts["saved" if self.save(session)["committed"] else "refused"] += 1
        return counts


def _ids(records):
    return [record.response["id"] for record in records]
