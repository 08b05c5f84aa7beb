"""From an HTTP request to its answer: the guards, then each family's routes."""

import contextlib
import itertools
import json
import re
import time

from . import status_pages
from .api.chat import ChatCompletions
from .api.common import invalid
from .api.messages import Messages, anthropic_error
from .api.responses import Responses
from .engine import checked_digest
from .memory import MIB
from .prefix_cache import count_prompt
from .records import ApiError, ClientGoneError
from .scheduler import Job

_APIS = {"/v1/chat/completions": ChatCompletions, "/v1/responses": Responses, "/v1/messages": Messages}
_JOURNALLED_BODY_BYTES = 8 * MIB


class Routes:
    def __init__(self, run):
        self._run = run
        self._serials = itertools.count(1)

    def __call__(self, exchange):
        run = self._run
        body = _decoded(exchange.body)
        serial = next(self._serials)
        kept = body if len(exchange.body) <= _JOURNALLED_BODY_BYTES else None
        request = {
            "method": exchange.method,
            "path": exchange.path,
            "headers": exchange.headers,
            "body": kept,
        }
        run.journal.write("request", serial=serial, **request)
        exchange.on_status = lambda status: run.journal.write(
            "outcome", serial=serial, outcome={"status": status}
        )
        if run.family.name == "all":
            exchange.reply_headers["X-NInfer-Version"] = run.family.version
        if run.options["cors"]:
            exchange.reply_headers["Access-Control-Allow-Origin"] = "*"
        while (behaviour := run.behaviour()).hang == "everything":
            time.sleep(0.1)
        try:
            self._guard(exchange, behaviour)
            self._route(exchange, body, behaviour)
        except ApiError as error:
            if exchange.path.startswith("/v1/messages"):
                exchange.reply(error.status, {"type": "error", "error": anthropic_error(error)})
            else:
                exchange.reply(error.status, {"error": error.fields})
        except ClientGoneError:
            run.journal.write("outcome", serial=serial, outcome={"cancelled": True})
            raise

    def _guard(self, exchange, behaviour):
        options = self._run.options
        if not self._run.engine:
            exchange.reply_headers["Retry-After"] = 2
            message = "The model is still loading. Retry shortly."
            raise ApiError(503, "model_loading", message, kind="service_unavailable")
        is_open = exchange.path == "/health" or exchange.method == "OPTIONS" or behaviour.ignore_api_key
        if options["api-key"] and not is_open and not _carries(exchange, options["api-key"]):
            raise ApiError(401, "invalid_api_key", "missing or invalid API key")
        if len(exchange.body) > options["max-request-mib"] * MIB:
            raise ApiError(413, "request_too_large", "request body exceeds the configured payload limit")

    def _route(self, exchange, body, behaviour):
        run, engine, family = self._run, self._run.engine, self._run.family
        match exchange.method, exchange.path:
            case _ if exchange.headers.get("content-encoding", "identity") != "identity":
                exchange.reply(415)
            case "OPTIONS", _ if run.options["cors"]:
                exchange.reply(204)
            case "GET", "/health":
                status = behaviour.health_status or (
                    503 if engine.is_held or (family.health_shows_fault and run.faulted()) else 200
                )
                exchange.reply(status, {"status": "ok" if status == 200 else "unavailable"})
            case "GET", "/v1/models":
                exchange.reply(200, {"object": "list", "data": [status_pages.model_entry(engine)]})
            case "GET", path if path == f"/v1/models/{engine.model_id}":
                exchange.reply(200, status_pages.model_entry(engine))
            case "POST", path if found := re.fullmatch(
                rf"/v1/models/{engine.model_id}/(suspend|resume)", path
            ):
                exchange.reply(200, engine.set_residency(found[1], body))
            case "POST", "/v1/answer_now" if family.name == "all":
                self._answer_now(exchange, body["request_id"])
            case "POST", path if path in _APIS:
                self._generate(exchange, self._read(_APIS[path], exchange, body), behaviour)
            case "POST", "/v1/responses/input_tokens":
                count = count_prompt(self._read(Responses, exchange, body).turn)
                exchange.reply(200, {"object": "response.input_tokens", "input_tokens": count})
            case "POST", "/v1/messages/count_tokens":
                exchange.reply(200, {"input_tokens": count_prompt(self._read(Messages, exchange, body).turn)})
            case (("GET" | "DELETE"), path) if found := re.fullmatch(r"/v1/responses/([^/]+)", path):
                self._stored_response(exchange, found[1])
            case "GET", "/metrics" if family.metrics:
                exchange.reply(200, status_pages.metrics(engine), "text/plain; version=0.0.4; charset=utf-8")
            case "GET", "/v1/load" if family.name in ("all", "r3090"):
                exchange.reply(200, status_pages.load(engine))
            case "GET", "/slots" if family.name in ("all", "r3090", "classic"):
                exchange.reply(200, status_pages.slots(engine))
            case "GET", "/v1/ninfer/status" if family.name == "durable":
                exchange.reply(503 if run.faulted() else 200, status_pages.server_status(engine))
            case _, path if engine.checkpoints and path.startswith("/v1/ninfer/checkpoints"):
                self._checkpoints(exchange, body)
            case "POST", "/shutdown" if run.options["admin-token"]:
                if not _carries(exchange, run.options["admin-token"]):
                    raise ApiError(401, "invalid_admin_token", "missing or invalid admin token")
                exchange.reply(202, {"status": "stopping"})
                run.ask_to_stop("shutdown_route")
            case _:
                exchange.reply(404)

    def _read(self, api, exchange, body):
        if not isinstance(body, dict):
            raise invalid("request body is not valid JSON")
        try:
            return api(self._run.engine, body, exchange.headers)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise invalid(f"malformed request: {error!r}") from None

    def _generate(self, exchange, api, behaviour):
        scheduler, job = self._run.engine.scheduler, Job(api.turn, behaviour, exchange)

        def send(events):
            for event in events if api.turn.stream else ():
                exchange.send_chunk(event)

        self._run.crash_if(behaviour.crash == "before_headers")
        if self._run.engine.is_held:
            raise ApiError(503, "model_unavailable", "the model is suspended")
        self._run.engine.suspended = False
        scheduler.submit(job)
        if self._run.family.name == "all":
            exchange.reply_headers["request-id" if isinstance(api, Messages) else "x-request-id"] = (
                f"req_{api.turn.id}"
            )
        if api.turn.stream:
            with contextlib.suppress(ClientGoneError):  # The scheduler notices too, and releases the job.
                exchange.begin_stream()
                send(api.opening())
        try:
            scheduler.generate(job, lambda kind, text: send(api.delta(kind, text)))
        except ApiError as error:
            if not api.turn.stream:
                raise
            send([*api.failure(error), ""])
            return
        api.finished(job.result)
        if api.turn.stream:
            send([*api.closing(job.result), ""])
        else:
            exchange.reply(200, api.whole(job.result))

    def _answer_now(self, exchange, request_id):
        job = next(
            (job for job in self._run.engine.scheduler.jobs if f"req_{job.turn.id}" == request_id), None
        )
        if job is None:
            raise ApiError(404, "request_not_found", "no such request is running")
        if job.result.text:
            raise ApiError(409, "already_answering", "the reply has left its thinking")
        job.turn.answer_now = True
        exchange.reply(200, {})

    def _stored_response(self, exchange, response_id):
        engine = self._run.engine
        session = engine.session_of({}, exchange.headers)
        if exchange.method == "GET":
            exchange.reply(200, engine.responses.get(response_id, session).response)
        else:
            engine.forget(response_id, session)
            exchange.reply(200, {"id": response_id, "object": "response.deleted", "deleted": True})

    def _checkpoints(self, exchange, body):
        checkpoints = self._run.engine.checkpoints
        in_body = body.get("session_sha256") if isinstance(body, dict) and len(body) == 1 else None
        in_header = exchange.headers.get("x-ninfer-session")
        match exchange.method, exchange.path.split("/")[4:]:
            case "POST", []:
                receipt = checkpoints.save(checked_digest(in_body))
                exchange.reply(200 if receipt["committed"] else 409, receipt)
            case "GET", [*in_path, "status"]:
                exchange.reply(200, checkpoints.status(checked_digest("/".join(in_path) or in_header)))
            case "DELETE", in_path:
                exchange.reply(
                    200, checkpoints.delete(checked_digest("/".join(in_path) or in_header or in_body))
                )
            case _:
                exchange.reply(404)


def _carries(exchange, secret):
    headers = exchange.headers
    return headers.get("authorization") == f"Bearer {secret}" or headers.get("x-api-key") == secret


def _decoded(body):
    try:
        return json.loads(body) if body else None
    except (ValueError, RecursionError):
        return body.decode(errors="replace")
