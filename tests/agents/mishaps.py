"""What befalls an agent that is left alone. Each function takes a session through one such thing.

It gives the run in which the thing happened. A plain question follows in the same session.
"""

import math
import random
from concurrent.futures import ThreadPoolExecutor

import psutil

from engine_runner.protocol.lifecycle import PauseEngine, ResumeEngine
from tests.agents.sessions import CUE
from tests.support.attachments import pdf, png
from tests.support.waiting import wait_until

QUESTION = "What is the capital of France?"
_SHORT_WORDS = (
    "the and for you not are but can had her was one our out day get has him his how man new now old"
)
_LONGEST_ARGUMENT_TOKENS = 32_000
"""At four bytes a token, this just fits in one argument of a command."""


def picture_off(session):
    return _read(session, "shot.png", png(), vision=False)


def picture_on(session):
    return _read(session, "shot.png", png(), vision=True)


def document(session):
    return _read(session, "spec.pdf", pdf(), vision=True)


def overflow(session):
    """A session with room left gets a paste which takes it past the context."""
    session.connect(vision=False)
    session.say("Hello.")
    engine = session.engine
    used = max(row.prompt_tokens or 0 for row in wait_until(session.history))
    filling = engine.context + 1500 - engine.paste_tokens - used
    pieces = math.ceil(filling / _LONGEST_ARGUMENT_TOKENS)
    for piece in range(pieces):
        session.say(_paste(filling // pieces + piece))
    return session.say(_paste(engine.paste_tokens))


def crash(session):
    """The engine is killed while the model thinks."""
    return _while_thinking(session, lambda: psutil.Process(session.app.client.status().engine_pid).kill())


def changed_mode(session):
    session.connect(vision=False)
    session.say("Hello.")
    return session.say("Once more.", in_other_mode=True)


def crash_in_answer(session):
    """The stand-in dies after the first words of its answer."""
    answer = " ".join(f"word{number}" for number in range(100))
    session.engine.standin.configure_next({"crash": "mid_stream", "reply": answer, "decode_tok_s": 100})
    session.connect(vision=False, thinking="off")
    return session.say("Hello.")


def loop(session):
    """The stand-in's thinking goes in circles, once."""
    circles = "Wait, let me check the file again before I go on with step {n} of this plan.\n"
    session.engine.standin.configure(script={CUE: [{"loop": circles}]})
    session.connect(vision=False, changes=["reasoning-loop=off"])
    return session.say(f"{CUE} this. {QUESTION}")


def switch(session):
    """The engine is replaced, as for another model, while the model thinks."""
    return _while_thinking(session, lambda: session.app.cli("restart", "--force"))


def pause(session):
    """The agent is to stop at once, and show why."""
    session.connect(vision=False)
    session.app.client.call(PauseEngine())
    said = session.say("Hello.")
    session.app.client.call(ResumeEngine())
    return said


def _read(session, file_name, content, *, vision):
    (session.project / file_name).write_bytes(content)
    session.connect(vision=vision, call=session.call_to_read(file_name))
    return session.say(f"{CUE} the file.")


def _paste(tokens):
    """Each word with its space is one token, for the stand-in and for a real tokenizer."""
    return "Keep this: " + " ".join(random.Random(tokens).choices(_SHORT_WORDS.split(), k=tokens))


def _while_thinking(session, act):
    def is_thinking():
        return any(request.thinking for request in session.app.client.status().activity.requests)

    session.connect(vision=False, thinks_long=True)
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(session.say, f"{CUE} this. {QUESTION}")
        wait_until(lambda: turn.done() or is_thinking(), 600, pause=0.2)
        assert not turn.done(), turn.result().output
        act()
        return turn.result()
