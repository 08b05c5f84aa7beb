"""What the stand-in says: a few fixed rules in place of a model."""

import itertools
import json
import re
from dataclasses import dataclass

from .august_calls import as_august_sends

DEFAULT_ANSWER = "Hello from the NInfer stand-in."
_REASONING = "The stand-in pretends to think."

_REMINDER = re.compile(r"<system-reminder>.*?</system-reminder>", re.DOTALL)
_FILE_NAME = re.compile(r"(?<![\w./\\:-])[\w./\\:-]{1,260}\.[A-Za-z]\w{0,5}\b")
_TO_WRITE = re.compile(r"write tool .*?(\S+\.txt).*<file>(.*)</file>", re.DOTALL)
_READERS = ("read", "read_file", "exec_command")
_WARMING_TOKENS = 16
_TOKEN_COUNT = re.compile(r"\b(\d{1,7}) tokens\b")
_QUESTION = re.compile(r"\?|\b(what|which|recall|repeat|return|tell me|report)\b", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"\b([A-Z][A-Z_]{2,40})=([\w-]+)")
_SUBJECT = r"\b(?i:remember|nonce|secret|code|number|marker|needle|password|passphrase|passcode)\b"
_PLANTED = re.compile(_SUBJECT + r"[^\n.?]{0,80}?\b((?=[\w-]*\d)[\w-]{4,}|[A-Z]+(?:[_-][A-Z]+)+)\b")
_ECHO = re.compile(
    r"\b(?:say|(?:reply|answer|respond)(?: only)? with)(?: exactly| only| just| the word)*"
    r":? +[\"'`]?([\w-]+)",
    re.I,
)


@dataclass(frozen=True)
class Reply:
    tokens: list[tuple[str, str]]  # each as its kind (reasoning, text or tool) and its text
    tool_call: tuple[str, dict] | None = None
    endless: bool = False
    is_cut: bool = False  # its last token is the last that the limit allows
    written_call: tuple[str, dict] | None = None  # august: the call as the model wrote it

    @property
    def answer(self):
        return [token for token in self.tokens if token[0] != "reasoning"] or _tokens("text", DEFAULT_ANSWER)


def compose_reply(turn, behaviour, cues, family):
    """`cues` counts how far each script has got."""
    reply = _scripted(turn, behaviour.script, cues) or _by_rule(turn, behaviour)
    return as_august_sends(reply, turn) if family.name == "august" else reply


def _scripted(turn, script, cues):
    asked = (message.text for message in reversed(turn.messages) if message.role == "user")
    cue = next((cue for text in asked for cue in script if cue in text), None)
    if not (cue and turn.tools) or turn.max_tokens <= _WARMING_TOKENS or cues[cue] >= len(script[cue]):
        return None
    step = script[cue][cues[cue]]
    if step.get("on_retry") and turn.messages[-1].role == "tool":
        return None
    cues[cue] += 1
    if loop := step.get("loop"):
        lines = (_tokens("reasoning", loop.replace("{n}", str(n))) for n in itertools.count(1))
        return Reply(
            list(itertools.islice(itertools.chain.from_iterable(lines), turn.max_tokens + 1)), None, True
        )
    tokens = [token for kind in ("reasoning", "text") for token in _tokens(kind, step.get(kind, ""))]
    return _calling(tokens, tuple(step["call"])) if "call" in step else Reply(tokens, is_cut="cut" in step)


def _calling(before, call):
    return Reply(before + _tokens("tool", f"<tool_call> {json.dumps(call)} </tool_call>"), call)


def _by_rule(turn, behaviour):
    asked = next((_REMINDER.sub("", m.text) for m in reversed(turn.messages) if m.role == "user"), "")
    question = asked[-600:]  # The rest of a long message is material, not a request.
    reasoning = _tokens("reasoning", _REASONING) if turn.thinking else []
    if behaviour.reply is not None:
        return Reply(reasoning + _tokens("text", behaviour.reply))
    counted = _TOKEN_COUNT.search(question)
    if count := behaviour.output_tokens or (counted and int(counted[1])):
        words = itertools.cycle((" stand", "-in", " text", " goes", " on", "."))
        return Reply([("text", word) for word in itertools.islice(words, min(count, turn.max_tokens + 1))])
    if (last := [m for m in turn.messages if m.role != "system"][-1]).role == "tool":
        return Reply(reasoning + _tokens("text", f"The tool returned: {last.text[:2000]}"))
    if call := _write_call(question, turn) or _read_call(question, turn):
        return _calling(reasoning, call)
    return Reply(reasoning + _tokens("text", _answer(question, turn.messages)))


def _tokens(kind, text):
    return [(kind, token) for token in (re.findall(r"\s*\S+|\s+", text) if isinstance(text, str) else text)]


def _write_call(question, turn):
    found = _TO_WRITE.search(question)
    return ("write", {"path": found[1], "content": found[2]}) if found and "write" in turn.tools else None


def _read_call(question, turn):
    tool = next((name for name in turn.tools if name.lower().lstrip("_") in _READERS), None)
    file_name = _FILE_NAME.search(question)
    if not (tool and file_name and re.search(r"\bread\b", question, re.I)) or turn.tool_choice == "none":
        return None
    required = turn.tools[tool].get("required") or ["path"]
    if "cmd" in required:
        return tool, {"cmd": f"cat {file_name[0]}"}
    return tool, {name: file_name[0] if "path" in name.lower() else "Reading the file" for name in required}


def _answer(question, messages):
    if "capital of france" in question.lower():
        return "The capital of France is Paris."
    if _QUESTION.search(question) and (needle := _recall(question, messages)):
        return needle
    if echo := _ECHO.search(question):
        return echo[1]
    return "The stand-in was sent an image." if messages[-1].images else DEFAULT_ANSWER


def _recall(question, messages):
    said = "\n".join(_REMINDER.sub("", m.text) for m in messages if m.role in ("user", "tool"))
    values = {name: value for name, value in _ASSIGNMENT.findall(said) if name.lower() in question.lower()}
    if values:
        return "; ".join(f"{name}={value}" for name, value in values.items())
    planted = _PLANTED.findall(said)
    return planted[-1] if planted else None
