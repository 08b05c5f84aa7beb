# How each agent says which conversation a request belongs to, of what kind it is, and in which folder it works.
# Our own extensions say so directly, and that comes first. docs/reference/conversations.md has their fields.
#
#   client    how its User-Agent begins, in lower case
#   session   the header that holds its id for the conversation
#   kinds     the first rule that fits gives the kind; with none, it is `otherwise`. A rule fits if a `header` is there
#             and `holds` that text, if the prompt's opening `says` a phrase, if a `tool` is declared, or if the
#             request is `without_tools`. A rule's own `session` names the header with a sub-agent's id.
#             `is_title` marks a title that no setting turns off, and that the agent can do without
#   project   the folder stands in the prompt's opening, between one of these pairs of texts
claude-code:
  client: claude-cli
  session: x-claude-code-session-id
  kinds:
    - {kind: side, says: You are a security monitor for autonomous AI}
    - {kind: sub_agent, header: x-claude-code-agent-id, session: x-claude-code-agent-id}
    - {kind: main, header: x-claude-code-request-class, holds: main}
    - {kind: side, header: x-claude-code-request-class}
    - {kind: side, without_tools: true}
  otherwise: main
  project: [[" - Primary working directory: ", "\n"]]

codex:
  client: codex
  session: thread-id
  kinds:
    - {kind: side, header: x-codex-turn-metadata, holds: '"thread_source":"thread_title"', is_title: true}
    - {kind: side, without_tools: true}
    - {kind: sub_agent, header: x-codex-parent-thread-id, session: thread-id}
  otherwise: main
  project: [[<cwd>, </cwd>]]

opencode:
  client: opencode
  session: x-session-id
  kinds:
    - {kind: side, without_tools: true}
    - {kind: sub_agent, header: x-parent-session-id, session: x-session-id}
  otherwise: main
  project: [["  Working directory: ", "\n"]]

qwen-code:
  client: qwencode
  session: x-session-id
  kinds:
    - {kind: side, without_tools: true}
    - {kind: side, tool: respond_in_schema}
    - {kind: sub_agent, says: "You operate in non-interactive mode: do not ask the user questions"}
  otherwise: main
  project: [["I'm currently working in the directory: ", "\n"]]

pi:
  client: pi
  session: x-session-affinity
  kinds:
    - {kind: side, says: You are a context summarization assistant}
  otherwise: main
  project: [["<cwd>\n", "\n"], ["\nCurrent working directory: ", "\n"]]

# Without our extension it sends no id, and nothing tells its sub-agents from it.
omp:
  client: omp
  kinds:
    - {kind: side, says: Write a ~5 word title}
  project: [["current working directory: '", "'."]]
