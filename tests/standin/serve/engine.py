"""A loaded engine, and the steps of loading it."""

import hashlib
import os
import re
import signal
import sys
import time
from pathlib import Path

from . import failures
from .artifact import open_artifact
from .ending import die_of, end_with_last_words, exit_now
from .failures import StartupError
from .memory import check_pin, host_cache, plan_memory
from .records import ApiError
from .response_store import ResponseStore
from .scheduler import UNAVAILABLE, Scheduler

_PROGRESS_SECONDS = 10
_NO_UUID = "GPU-00000000-0000-0000-0000-000000000000"
_WINDOWS_ABORT = 0xC0000409


def checked_digest(value):
    if not isinstance(value, str) or not re.fullmatch("[0-9a-f]{64}", value):
        raise ApiError(400, "invalid_ninfer_identity", "a session is 64 lowercase hexadecimal characters")
    return value


class Engine:
    def __init__(self, run, artifact, plan):
        self.run = run
        self.artifact = artifact
        self.plan = plan
        self.model_id = run.options["model-id"] or artifact.model_id
        self.started = time.time()
        self.scheduler = Scheduler(run, plan)
        self.responses = ResponseStore(run.family, run.options["response-store-max-records"])
        self.checkpoints = None
        self.suspended, self.auto_resume = False, True
        self._failed_resumes = 0
        self._cache_file = run.options["prefix-cache-file"] and Path(run.options["prefix-cache-file"])
        if self._cache_file:
            for line, level in self.scheduler.cache.restore(self._cache_file, self._fingerprint()):
                run.console.log(line, level)
        if run.options["session-checkpoint-dir"]:
            from .checkpoints import Checkpoints

            self.checkpoints = Checkpoints(self)

    @property
    def is_held(self):
        return self.suspended and not self.auto_resume

    def set_residency(self, action, body):
        if not self.run.options["model-suspend"]:
            raise ApiError(400, "model_suspend_disabled", "the server was started without --model-suspend")
        if action == "suspend" and self.scheduler.jobs:
            raise ApiError(409, "model_busy", "requests are running")
        if action == "resume" and self._failed_resumes < self.run.behaviour().failing_resumes:
            self._failed_resumes += 1
            raise ApiError(500, "model_residency_error", failures.SUSPENDABLE_OUT_OF_MEMORY)
        self.suspended, self.auto_resume = action == "suspend", (body or {}).get("auto_resume", True)
        self.run.journal.write(action, auto_resume=self.auto_resume)
        return {"state": "suspended" if self.suspended else "resident", "auto_resume": self.auto_resume}

    def save_cache(self):
        """A held suspend does not take the card back, and so has nothing to save from."""
        if self._cache_file and not self.is_held:
            self.scheduler.cache.save(self._cache_file, self._fingerprint())

    def _fingerprint(self):
        """All that must be the same for a cache file to be restored."""
        options = self.run.options
        model = Path(options["model"]).absolute()
        facts = [model.stat().st_size, model.stat().st_mtime_ns] if model.exists() else []
        return [str(model), *facts, options["kv-dtype"], options["spec"], sys.argv[0]]

    def session_of(self, body, headers):
        """The digest of the session that a request names, with its checkpoint restored."""
        if self.run.family.name != "durable":
            return None
        session, key = (
            body.get("ninfer_session") or headers.get("x-ninfer-session"),
            body.get("prompt_cache_key"),
        )
        if session and key:
            message = "prompt_cache_key cannot be combined with another session identity"
            raise ApiError(400, "invalid_ninfer_identity", message, "prompt_cache_key")
        if key and self.run.options["api-key"]:
            session = hashlib.sha256(b"ninfer:prompt_cache_key:v1\0" + key.encode()).hexdigest()
        if session and checked_digest(session) and self.checkpoints:
            self.checkpoints.restore_once(session)
        return session

    def remember(self, record):
        self.responses.add(record)
        self._session_changed(record)

    def forget(self, response_id, session):
        self._session_changed(self.responses.delete(response_id, session))

    def _session_changed(self, record):
        if record.session and self.checkpoints:
            self.checkpoints.session_changed(record)


def load_engine(run):
    """Raises StartupError."""
    options, family, console, behaviour = run.options, run.family, run.console, run.behaviour()
    began = time.perf_counter()
    console.starting()
    if behaviour.fail == "last_words":
        end_with_last_words(behaviour)
    if behaviour.calibrating:
        console.log("engine | calibrating routes for nvidia-geforce-rtx-5060-sm120 (30 SMs)")
        while run.behaviour().calibrating:
            time.sleep(0.05)
    if cause := behaviour.fail_message or failures.MESSAGES.get(behaviour.fail):
        raise StartupError(cause.replace("Qwen3.6", "Qwen3.5") if 3 in family.containers else cause)
    gpu_uuid = _choose_gpu(options, behaviour.gpu_uuids)
    artifact = open_artifact(options, family)
    plan = plan_memory(options, family, artifact, behaviour)
    _read_weights(run, plan.weights)
    if behaviour.fail == "abort":
        console.raw(failures.NO_KERNEL_IMAGE + "\n")
        exit_now(_WINDOWS_ABORT) if os.name == "nt" else die_of(signal.SIGABRT)

    pinned = 0
    for what, byte_count in zip(("state", "KV"), host_cache(options, family, artifact), strict=True):
        if byte_count:
            pinned += byte_count
            console.pinning(what, byte_count)
            check_pin(pinned, options, family, behaviour, f"pinning host {what}")
            console.pinned(what, byte_count)

    engine = Engine(run, artifact, plan)
    seconds = time.perf_counter() - began
    console.loaded(artifact, plan, seconds)
    run.request_log.server_start(artifact, plan, engine.model_id, gpu_uuid, seconds)
    console.warming_up()
    console.flood(behaviour.flood_stderr_bytes)
    if behaviour.fail == "warmup":
        console.warmup_failed(UNAVAILABLE)
        run.warmup_failed = True
        if family.era != "A":
            exit_now(1)
    return engine


def _choose_gpu(options, uuids):
    devices = [int(each) for each in (options["devices"] or str(options["device"])).split(",")]
    if not uuids:
        return _NO_UUID
    if (wanted := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        known = {name: uuid for index, uuid in enumerate(uuids) for name in (str(index), uuid)}
        uuids = [known[name] for name in wanted.split(",") if name in known]
    if not uuids:
        raise StartupError(failures.MESSAGES["no_gpu"], "initializing CUDA")
    if max(devices) >= len(uuids):
        raise StartupError(failures.MESSAGES["device_id"], "initializing CUDA")
    return uuids[devices[0]]


def _read_weights(run, total):
    began, next_report = time.perf_counter(), _PROGRESS_SECONDS
    run.console.loading(0, total, 0.0)
    while True:
        behaviour, elapsed = run.behaviour(), time.perf_counter() - began
        if elapsed >= behaviour.load_seconds and behaviour.hang != "load":
            break
        if next_report <= elapsed < behaviour.load_seconds:
            run.console.loading(elapsed / behaviour.load_seconds, total, elapsed)
            next_report += _PROGRESS_SECONDS
        time.sleep(0.05)
    run.console.loading(1, total, elapsed)
