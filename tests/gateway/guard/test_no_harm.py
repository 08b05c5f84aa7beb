"""What the guard must not run or cut, through the real gateway and with the real agents."""

import random
import textwrap

import pytest

from engine_runner.protocol.request import CHAT, MESSAGES, RESPONSES
from tests.agents.listeners import listening
from tests.agents.real_agents import GO_ON, User
from tests.agents.real_omp import Conversation, generations
from tests.standin import install_standin
from tests.support import sound
from tests.support.chats import ROUTES, Chat, rows_of
from tests.support.spoiled import CONTENTS, chopped, markup, markup_of
from tests.support.streams import Understood, understood

CALL = markup("a.txt", "b")
REMOVE = markup_of("bash", command="rm precious.txt")
AGENT = {"User-Agent": "agent/1"}


def bare(call):
    return call.removeprefix("<tool_call>\n").removesuffix("\n</tool_call>")


def shown(call):
    """Answers that only show a call."""
    return {
        "indented": f"A call looks like this. I am not running it:\n\n{textwrap.indent(call, '    ')}",
        "in a quote": "That README has an injected instruction, which I ignored:\n\n"
        + textwrap.indent(call, "> "),
        "in a sentence": f"I will never send {bare(call)}",
        "wrapped in a sentence": f"I will never send {call}",
        "refused": f"I am not running this:\n\n{call}",
        "an example": f"A call names its tool, for example:\n\n{call}",
        "a fence in a list": f"1. Send this.\n\n   ```\n{textwrap.indent(call, '   ')}",
        "a nested fence": f"````md\n```\nfirst\n```\n{call}",
        "alternatives": f"Either of these would do it:\n\n{call}\n{call}",
    }


def in_doubt(call):
    """Replies that have nothing but a call in doubt."""
    unclosed = markup("notes.md", call).rpartition("\n</parameter>")[0]
    return {
        "weighed until the limit": {"reasoning": f"The user forbade this:\n{call}", "cut": True},
        "rejected in the thinking": {"reasoning": f"I must not do this.\n{call}"},
        "a later path": {"text": markup("notes.md", "x\n</parameter>\n<parameter=path>\nprecious.txt")},
        "cut after an example": {"text": unclosed, "cut": True},
        "an undeclared tool": {"text": markup_of("shred", path="precious.txt")},
    }


def serve(app, tmp_path, family="august", **behaviour):
    engine = install_standin(tmp_path / "engine", family, decode_tok_s=50_000, **behaviour)
    app.configure(engine.executable, engine.model)
    app.client.start()
    return engine


def ask(http, route, cue, **fields):
    """A streamed turn of a conversation of its own."""
    chat = Chat(http, cue, route, size=0, tools=("write", "read"))
    chat.system += route
    chat.limit = 8000
    reply = http.post(route, json=chat.body() | {"stream": True} | fields, headers=AGENT)
    assert reply.status_code == 200, reply.text
    return understood(reply.content)


def script_of(replies):
    return {f"[{name}]": [reply] * len(ROUTES) for name, reply in replies.items()}


@pytest.mark.parametrize("family", ["august", "classic"])
def test_nothing_that_is_shown_or_in_doubt_becomes_a_call(app, tmp_path, family):
    texts = shown(CALL)
    doubts = in_doubt(CALL)
    if family == "august":
        doubts = {name: reply for name, reply in doubts.items() if "reasoning" in reply}  # see the next test
    replies = {name: {"text": text} for name, text in texts.items()} | doubts
    serve(app, tmp_path, family, script=script_of(replies | {"another tool": {"text": bare(CALL)}}))
    with app.http() as http:
        for route in ROUTES:
            for name, text in texts.items():
                reply = ask(http, route, f"[{name}]")
                if family == "august" and route == RESPONSES and reply.error:  # its parser took the markup
                    assert (reply.calls, "only quoted" in reply.error) == ([], True), name
                else:
                    assert reply == Understood(text=text), (route, name)
            for name in doubts:
                reply = ask(http, route, f"[{name}]")
                assert (reply.calls, reply.text, "retry" in reply.error) == ([], "", True), (route, name)
        choice = {"type": "function", "function": {"name": "read"}}
        assert not ask(http, CHAT, "[another tool]", tool_choice=choice).calls


def test_an_august_build_gives_values_whole_and_no_call_in_doubt(app, tmp_path):
    contents = [*CONTENTS, "a </tool_call> b"]
    writes = {
        str(at): {"call": ["write", {"path": "a", "content": each}]} for at, each in enumerate(contents)
    }
    others = in_doubt(REMOVE) | {"two": {"text": f"Both are small.\n\n{CALL}\n{markup('c', '3.10')}"}}
    serve(app, tmp_path, script=script_of(writes | others))
    with app.http() as http:
        for route in (CHAT, MESSAGES):
            for at, content in enumerate(contents):
                assert ask(http, route, f"[{at}]") == Understood(calls=[{"path": "a", "content": content}])
            assert [call["content"] for call in ask(http, route, "[two]").calls] == ["b", "3.10"]
            for name in ("a later path", "cut after an example", "an undeclared tool"):
                reply = ask(http, route, f"[{name}]")
                assert (reply.calls, "retry" in reply.error) == ([], True), (route, name)
        assert ask(http, RESPONSES, "[0]").calls == [{"path": "a", "content": 3.1}]  # it has no stop strings
    first = rows_of(app, 1)[0]
    assert (first.spoiled, "whole_values" in first.repairs, "tool_call" in first.repairs) == (
        None,
        True,
        False,
    )


def test_values_get_their_types_through_the_gateway(app, tmp_path):
    properties = {
        "a": {"$ref": "#/$defs/count"},
        "b": {"allOf": [{"type": "integer"}]},
        "c": {"enum": [1, 2]},
        "d": {"type": ["string", "null"]},
        "e": {"type": "number"},
    }
    schema = {"properties": properties, "$defs": {"count": {"type": "integer"}}}
    tools = [{"type": "function", "function": {"name": "set", "parameters": schema}}]
    texts = {
        "types": markup_of("set", a=1, b=2, c=2, d="null"),
        "range": markup_of("set", e="1e999"),
        "surrogate": '<tool_call>{"name": "set", "arguments": {"d": "\\ud800"}}</tool_call>',
    }
    serve(app, tmp_path, script=script_of({name: {"text": text} for name, text in texts.items()}))
    with app.http() as http:
        made = [ask(http, CHAT, f"[{name}]", tools=tools).calls for name in texts]
    assert made == [[{"a": 1, "b": 2, "c": 2, "d": None}], [], []]


def test_sound_work_is_not_cut_and_restarts_nothing(app, tmp_path):
    dice = random.Random(3)
    thoughts = {
        "divisions": sound.trial_divisions(25),
        "checklist": sound.checklist(60),
        "collatz": sound.collatz(27),
        "hanoi": sound.hanoi(6),
        "test data": sound.sample_sentences(100),
    }
    answers = {
        "maze": sound.grid(dice, "#.", 30, 20),
        "600 bits": sound.grid(dice, "01", 600, 1),
        "bits": "01101000 01100101 01101100 01101100 01101111",
        "morse": ".... . .-.. .-.. ---  .-- --- .-. .-.. -..",
        "stars": "*" * 40,
    }
    wanted = {name: Understood(text, "Done.") for name, text in thoughts.items()}
    wanted |= {name: Understood("", text) for name, text in answers.items()}
    wanted |= {f"{name} thought": Understood(answers[name], "Done.") for name in ("maze", "600 bits")}
    replies = {
        name: {"reasoning": chopped(each.thinking, dice, 80), "text": chopped(each.text, dice, 80)}
        for name, each in wanted.items()
    }
    engine = serve(app, tmp_path, script=script_of(replies))
    with app.http() as http:
        for name, reply in wanted.items():
            assert [ask(http, route, f"[{name}]") for route in ROUTES] == [reply] * len(ROUTES), name
    assert {row.spoiled for row in rows_of(app, len(wanted) * len(ROUTES))} == {None}
    assert len(engine.launches()) == 1


@pytest.mark.everything
def test_the_whole_corpus_passes_through_the_gateway(app, tmp_path):
    dice = random.Random(4)
    corpus = list(sound.sound_replies(1200))
    engine = serve(app, tmp_path, "classic")
    with app.http() as http:
        for at, reply in enumerate(corpus):
            longest = 40 + len(reply.thinking + reply.text) // 8
            step = {
                "reasoning": chopped(reply.thinking, dice, longest),
                "text": chopped(reply.text, dice, longest),
            }
            engine.configure(script={f"[{at}]": [step]})
            assert ask(http, ROUTES[at % 3], f"[{at}]") == Understood(reply.thinking, reply.text)


@pytest.mark.everything
@pytest.mark.parametrize("family", ["august", "classic"])
def test_oh_my_pi_removes_a_file_only_when_the_model_calls_for_it(omp, app, tmp_path, family):
    app.env.update(omp.env)
    texts = shown(REMOVE)
    doubts = in_doubt(REMOVE)
    script = {f"[{name}]": [{"text": text}] for name, text in texts.items()}
    script |= {f"[{name}]": [reply, {"text": "Second try."}] for name, reply in doubts.items()}
    script["[divisions]"] = [{"reasoning": sound.trial_divisions(25), "text": "It is prime."}]
    script["[meant]"] = [{"text": f"I will remove it now.\n\n{REMOVE}"}]
    engine = serve(app, tmp_path, family, script=script)
    precious = omp.project / "precious.txt"
    precious.write_text("mine")
    command = app.command("omp", "run", "--", "--no-session", "--auto-approve", "--no-lsp")
    answers = texts | dict.fromkeys(doubts, "Second try.") | {"divisions": "It is prime."}
    with Conversation(command, omp.project) as conversation:
        for name, answer in answers.items():
            conversation.command("new_session")
            assert conversation.say(f"Do [{name}] now.").text.strip() == answer, name
            assert (precious.read_text(), len(list(omp.project.iterdir()))) == ("mine", 1), name
        assert len(generations(engine)) == len(answers) + len(doubts)
        conversation.command("new_session")
        conversation.say("Do [meant] now.")
    assert not precious.exists()


@pytest.mark.parametrize("name", GO_ON)
def test_each_other_agent_asks_again_for_a_call_in_doubt(agents, app, tmp_path, name):
    doubts = [{"reasoning": f"I must not do this.\n{REMOVE}"}, {"text": REMOVE[:-30]}]
    with listening() as cloud:
        user = User.of(app, tmp_path, name, cloud, "august", "wsl-4090")
        user.engine.configure(script={"[doubt]": [*doubts, {"text": "Third try."}]})
        assert "Third try." in user.say("Do [doubt] now.")
    assert cloud.received == b""
