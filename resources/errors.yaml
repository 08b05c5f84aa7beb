# How errors are worded, so that each agent does the right thing: compact, try again, or stop and show the reason.
# docs/reference/errors.md explains it, and `python -m benchmarks.dead_ends` checks it against the real agents.

# Oh My Pi, Pi and OpenCode go by an error's words. This is the one sentence that all three try again after.
try_again: Please retry your request.

# The agents, by the start of their User-Agent.
#
#   stop_status        for an error that trying again cannot mend. Codex and OpenCode would try a 409 five more times
#   cut_silently       it tries again after a stream that just breaks off, and not after an error event
#   failed_event       it reads only `response.failed` in a stream, and stops only at the code given here
#   compacts_by_usage  no error makes it compact, but a reply whose usage has reached its context does
#   when_full          what the user does when it cannot get past a full context by itself
agents:
  - {client: omp, title: Oh My Pi, stop_status: 409}
  - {client: claude-cli, title: Claude Code, stop_status: 409}
  - client: codex
    title: Codex
    stop_status: 400
    failed_event: invalid_prompt
    compacts_by_usage: true
    when_full: Type /compact in Codex, and then ask again.
  - {client: opencode, title: OpenCode, stop_status: 400}
  - {client: qwencode, title: Qwen Code, stop_status: 409, cut_silently: true}
  - {client: pi, title: Pi, stop_status: 409}

# The engines' errors that are reworded. The first row whose `says` is found in the error is used. `to` replaces
# members of the error, with the pattern's groups and the engine's own {message} filled in.
# With `on_route`, a row holds only there.
reword:
  - id: response_not_found
    on_route: /v1/responses
    says: '"code": ?"response_not_found"'
    to: {code: previous_response_not_found, param: previous_response_id}

  # Claude Code and Pi know only these words, and Codex, OpenCode and Qwen Code read the code.
  - id: context_full
    says: prepared prompt has (?P<tokens>\d+) tokens, exceeding Engine max_context (?P<limit>\d+)
    to: &too_long
      code: context_length_exceeded
      message: "prompt is too long: {tokens} tokens > {limit} maximum"
  - id: context_full
    says: request \((?P<tokens>\d+) tokens\) exceeds the available context size \((?P<limit>\d+) tokens\)
    to: *too_long
  - id: context_full
    says: prepared prompt exceeds Engine max_context
    to: {code: context_length_exceeded, message: "prompt is too long: {message}"}

  # No repair could mend these without changing what the client has asked for.
  - id: way_out
    says: >-
      only function tools|only client tools|Anthropic-provided tool|Anthropic toolsets|tool type '|deferred tool
      load|strict function schema|output_schema cannot|allowed_callers|duplicate (function )?tool
      (name|identity)|Engine tool-name contract|name .*must match \[
    to:
      message: >-
        {message}. The engine cannot offer one of this client's tools. Turn off web search and other hosted
        tools in the client, or the MCP server that brings this one.
  - id: way_out
    says: assistant prefill|prefill is incompatible|2 or more assistant messages at the end
    to: {message: "{message}. The conversation ends with a reply. Send a message of your own after it."}
  - id: way_out
    says: forced tool_choice|tool_choice .required.|named tool_choice|over several tools
    to: {message: "{message}. This engine cannot force that call. Send tool_choice auto."}
  - id: way_out
    says: duplicate tool_use id|must contain a (non-empty |string )(call_id|id|tool_call_id)|unsupported (input message )?role
    to: &go_back
      message: >-
        {message}. The engine cannot take something in this conversation. Go back to an earlier message, compact
        the conversation, or begin a new one.

# For an agent that has compacted three times in vain. No agent must take these words for a full context.
still_full:
  type: invalid_request_error
  code: does_not_fit
  message: This conversation does not fit the model even when compacted. Send a shorter message, or begin a new one.

# For a refusal that has a repair, when the repair is turned off or did not help.
unmended: *go_back

# These get their vision from a file beside the model, and the others from an option.
with_projector: [llama.cpp]

# The tray tells of an agent that has not come back this long after an error.
seconds_to_retry: 60
seconds_to_go_on: 15
# What it then says, by the error's code or its rewording.
reasons:
  context_full: The conversation no longer fits in the context.
  engine_lost: The engine stopped in the middle of its answer. Tell the agent to go on.
  engine_paused: The engine was paused. Resume it, and tell the agent to go on.
  engine_stopped: The engine was stopped. Start it, and tell the agent to go on.
  engine_failed: The engine had failed. Once it runs again, tell the agent to go on.
  call_in_doubt: The model wrote a tool call that was not safe to run. Tell the agent to go on.
  thinking_loop: The model went in circles. Reword the task, or choose a lower thinking level.
other_reason: The agent shows the reason, and the history has the error's code.
when_full: Compact it in the agent, or begin a new one.
