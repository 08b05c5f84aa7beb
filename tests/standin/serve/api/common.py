"""The parts of a request that mean the same in every API."""

import json
import os
import random
import time

from ..records import ApiError, Message, Turn, wire_json
from .august_limits import august_refusals
from .content import MOST_PICTURES, PICTURE_PARTS, check_picture, pictures_in
from .later_limits import later_refusals

_EFFORTS = ("none", "low", "medium", "xhigh")
_IMAGE_PARTS = (*PICTURE_PARTS, "video_url", "input_video")
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")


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
    text = "\n".join(part.get("text", part.get("refusal")) for part in parts if part["type"] in _TEXT_PARTS)
    images = sum(part["type"] in _IMAGE_PARTS for part in parts)
    return Message("system" if role == "developer" else role, text, images)


def tool_schema(tool, schema_field):
    # The description is kept because it counts towards the prompt.
    return {**(tool.get(schema_field) or {}), "description": tool.get("description")}


def _refuse_half_characters(body):
    """Python reads a lone surrogate, and the engine's JSON library does not."""
    try:
        json.dumps(body, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise invalid("request body is not valid JSON") from None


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
        _refuse_half_characters(body)
        refusals = august_refusals if self.is_august else later_refusals
        for message, param, code in refusals(body, self.protocol):
            raise invalid(message, param, code)

    def finished(self, result):
        """Called when generation has succeeded, before the end of the answer is sent."""

    def check_format(self, wanted, param, code):
        options = self.engine.run.options
        allowed = options["structured-output"] or options["unconstrained-response-format"]
        if wanted and wanted["type"] != "text" and not allowed:
            kind = "text.format {type:'text'}" if param == "text" else "response_format {type:text}"
            raise invalid(f"only {kind} is supported", param, code)

    def _check_prompt(self, messages):
        """What is refused while the prompt is put together. Without vision the scheduler refuses pictures."""
        field = self.prompt_field
        if not any(message.role == "user" for message in messages):
            raise invalid("no user query found in chat messages", field)
        if not (self.engine.run.options["vision"] and any(message.images for message in messages)):
            return
        if any(message.images and message.role == "system" for message in messages):
            raise invalid(
                "system and developer messages cannot contain images or videos", field, "invalid_media"
            )
        pictures = list(pictures_in(self.body.get(field)))
        for picture in pictures:
            check_picture(picture, field)
        if len(pictures) > MOST_PICTURES:
            raise invalid("vision raw patches exceed processor budget", field, "media_budget_exceeded")
        if self.is_august and any("<|image_pad|>" in message.text for message in messages):
            raise invalid("rendered chat has unbound vision placeholders", field, "invalid_media")

    def _resolve_thinking(self, effort, thinking):
        """Whether the model thinks, and at which level."""
        options = self.engine.run.options
        if self.engine.run.family.name == "all":
            if self.protocol == "anthropic_messages" and thinking is False:
                effort = None
            if effort is None and thinking is not False:
                effort = options["default-reasoning-effort"]
            effort = {"minimal": "low", "high": "xhigh", "max": "xhigh"}.get(effort, effort)
        is_toggle_only = self.is_august and "qwen3.6" in self.engine.model_id
        if effort not in (None, "none") and (is_toggle_only or effort not in _EFFORTS):
            message = f"reasoning effort '{effort}' is not supported by the loaded chat template"
            raise invalid(message, "reasoning_effort", "reasoning_effort_not_supported")
        if effort and thinking is not None and thinking != (effort != "none"):
            message = "reasoning effort conflicts with enable_thinking"
            raise invalid(message, "reasoning_effort", "conflicting_template_option")
        if thinking is None:
            thinking = effort != "none" if effort else not options["no-thinking"]
        return thinking, effort

    def make_turn(self, messages, tools, limit, effort, thinking=None):
        body, options = self.body, self.engine.run.options
        if not messages:
            raise invalid(f"{self.prompt_field} must be a non-empty array", self.prompt_field)
        if limit is not None and (type(limit) is not int or limit <= 0):
            raise invalid("the output limit must be a positive integer", "max_tokens")
        self._check_prompt(messages)
        thinking, effort = self._resolve_thinking(effort, thinking)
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
