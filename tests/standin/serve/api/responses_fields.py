"""The fields of a Responses request that the engine refuses. Unlike chat, it ignores none."""

from .common import invalid

_ACCEPTED = {
    *("background", "chat_template_kwargs", "include", "input", "instructions", "max_output_tokens"),
    *("metadata", "model", "parallel_tool_calls", "preserve_thinking", "previous_response_id", "reasoning"),
    *("service_tier", "store", "stream", "stream_options", "temperature", "text", "tool_choice", "tools"),
    *("top_logprobs", "top_p", "truncation"),
}
_NEVER_SUPPORTED = {"context_management", "conversation", "moderation", "prompt"}
_SINCE_SEPTEMBER = {
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
    *("max_tool_calls", "safety_identifier", "user"),
}
_DURABLE_ONLY = {"ninfer_session", "ninfer_request_id"}
_ONLY_MEMBER = {"reasoning": "effort", "text": "format"}
_LEAST_OUTPUT_TOKENS = 16


def check_fields(body, family):
    is_august = family.name == "august"
    known = _ACCEPTED | _NEVER_SUPPORTED | _SINCE_SEPTEMBER
    for name, value in body.items():
        if name not in known and not (family.name == "durable" and name in _DURABLE_ONLY):
            raise invalid(f"unknown parameter: {name}", name, "unknown_parameter")
        if value is not None and (name in _NEVER_SUPPORTED or (is_august and name in _SINCE_SEPTEMBER)):
            raise invalid(f"{name} is not supported", name, "parameter_not_supported")
    if body.get("include"):
        raise invalid("additional response fields are not supported", "include", "include_not_supported")
    for name, accepted in _ONLY_MEMBER.items():
        for member, value in (body.get(name) or {}).items():
            if member != accepted and value is not None:
                raise invalid(f"{name}.{member} is not supported", name, f"{name}_option_not_supported")
    if is_august:
        _check_august_limits(body)
    for kind in (tool["type"] for tool in body.get("tools") or []):
        _check_tool_type(kind, family)
    if body.get("parallel_tool_calls") is False and (is_august or body.get("tools")):
        message = "parallel_tool_calls=false cannot be enforced"
        raise invalid(message, "parallel_tool_calls", "parallel_tool_calls_not_supported")


def _check_tool_type(kind, family):
    if family.name != "all" and kind != "function":
        raise invalid("only function tools are supported", "tools", "tool_type_not_supported")
    if kind not in ("function", "namespace", "web_search"):  # ninfer-all leaves a hosted tool out
        message = f"tool type '{kind}' requires an executor that NInfer does not provide"
        raise invalid(message, "tools", "tool_type_not_supported")


def _check_august_limits(body):
    for tool in body.get("tools") or []:
        if tool.get("strict"):
            message = "strict function schema enforcement is not supported"
            raise invalid(message, "tools", "strict_tools_not_supported")
    if body.get("tool_choice") not in (None, "auto", "none"):
        raise invalid("tool_choice must be 'auto' or 'none'", "tool_choice", "tool_choice_not_supported")
    if (limit := body.get("max_output_tokens")) is not None and limit < _LEAST_OUTPUT_TOKENS:
        message = f"max_output_tokens must be at least {_LEAST_OUTPUT_TOKENS}"
        raise invalid(message, "max_output_tokens", "invalid_value")
