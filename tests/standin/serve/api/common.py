"""The parts of a request that mean the same in every API."""

import os
import random
import time

from ..records import ApiError, Message, Turn, wire_json
from .august_limits import check_limits

_EFFORTS = ("none", "low", "medium", "xhigh")
_IMAGE_PARTS = ("image", "image_url", "input_image")
_TEXT_PARTS = ("text", "input_text", "output_text")


def new_id(prefix, byte_count):
    return prefix + os.urandom(byte_count).hex()


def named_event(name, /, **fields):
    return f"event: {name}\ndata: {wire_json({'type': name, **fields})}\n\n"


def invalid(message, param=None, code=None):
    return ApiError(400, code, message, param)


def read_message(role, content, param):
    """A message from a string, or from the text and image parts of a list."""
    if role not in ("system", "developer", "user", "assistant", "tool"):
        raise invalid(f"unsupported role: {role}", param)
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
    for part in parts:
        if part["type"] not in (*_TEXT_PARTS, *_IMAGE_PARTS):
            raise invalid(f"unsupported content part type: {part['type']}", param)
    text = "\n".join(part["text"] for part in parts if part["type"] in _TEXT_PARTS)
    images = sum(part["type"] in _IMAGE_PARTS for part in parts)
    return Message("system" if role == "developer" else role, text, images)


def tool_schema(tool, schema_field):
    # The description is kept because it counts towards the prompt.
    return {**(tool.get(schema_field) or {}), "description": tool.get("description")}


class Api:
    """A subclass sets `turn`, and gives `whole` or the events of `opening`, `delta`, `closing`, `failure`."""

    protocol = ""
    prompt_field = "messages"
    checks_model = True

    def __init__(self, engine, body, headers):
        self.engine = engine
        self.body = body
        self.headers = headers
        self.created = int(time.time())
        self.is_august = engine.run.family.name == "august"
        if not isinstance(body.get("model"), str) or not body["model"]:
            raise invalid("missing required field: model", "model")
        if self.checks_model and body["model"] != engine.model_id:
            raise ApiError(404, "model_not_found", f"model '{body['model']}' not found", "model")
        if self.is_august:
            check_limits(body, self.protocol)

    def finished(self, result):
        """Called when generation has succeeded, before the end of the answer is sent."""

    def check_format(self, wanted, param, code):
        options = self.engine.run.options
        allowed = options["structured-output"] or options["unconstrained-response-format"]
        if wanted and wanted["type"] != "text" and not allowed:
            kind = "text.format {type:'text'}" if param == "text" else "response_format {type:text}"
            raise invalid(f"only {kind} is supported", param, code)

    def make_turn(self, messages, tools, limit, effort, thinking=None):
        body, options = self.body, self.engine.run.options
        if not messages:
            raise invalid(f"{self.prompt_field} must be a non-empty array", self.prompt_field)
        if limit is not None and (type(limit) is not int or limit <= 0):
            raise invalid("the output limit must be a positive integer", "max_tokens")
        if self.engine.run.family.name == "all":
            effort = {"minimal": "low", "high": "xhigh", "max": "xhigh"}.get(effort, effort)
        if effort not in (None, *_EFFORTS):
            message = f"reasoning effort '{effort}' is not supported by the loaded chat template"
            raise invalid(message, "reasoning_effort", "reasoning_effort_not_supported")
        if effort and thinking is not None and thinking != (effort != "none"):
            message = "reasoning effort conflicts with enable_thinking"
            raise invalid(message, "reasoning_effort", "conflicting_template_option")
        if thinking is None:
            thinking = effort != "none" if effort else not options["no-thinking"]
        choice = body.get("tool_choice") or "auto"
        stops = body.get("stop_sequences" if self.protocol == "anthropic_messages" else "stop") or ()
        return Turn(
            protocol=self.protocol,
            model=body["model"],
            stream=bool(body.get("stream")),
            messages=messages,
            tools=tools,
            tool_choice=choice if isinstance(choice, str) else choice["type"],
            max_tokens=limit or options["default-max-tokens"],
            client_set_limit=limit is not None,
            thinking=thinking,
            effort=effort,
            preserve_thinking=bool(body.get("preserve_thinking", options["preserve-thinking"])),
            sampling=self._sampling(thinking),
            prompt_field=self.prompt_field,
            stop_strings=(stops,) if isinstance(stops, str) else tuple(stops),
        )

    def _sampling(self, thinking):
        options = self.engine.run.options
        presets = {
            "temperature": 1.0 if thinking else 0.7,
            "top_p": 0.95 if thinking else 0.8,
            "top_k": 20,
            "min_p": 0.0,
            "presence_penalty": 0.0 if thinking else 1.5,
            "frequency_penalty": 0.0,
            "seed": random.getrandbits(64),
        }
        sampling = {}
        for name, preset in presets.items():
            values = self.body.get(name), options[name.replace("_", "-")], preset
            sampling[name] = type(preset)(next(value for value in values if value is not None))
        return sampling | ({"temperature": 0.0} if options["greedy"] else {})
