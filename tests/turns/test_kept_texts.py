import asyncio

from engine_runner.gateway.recipients import Nobody
from engine_runner.protocol.request import CHAT, Request
from engine_runner.protocol.turn_texts import MOST_TURNS_KEPT, KeepTexts, ListTexts, ReadText
from engine_runner.turns.kept_texts import MOST_BYTES_EACH, KeptTexts
from engine_runner.turns.turn import Turn


def turn(began):
    return Turn(Request(route=CHAT, client="omp", body=b"question", generates=True), began=began)


def test_texts_are_held_only_while_switched_on_and_within_bounds():
    async def run():
        texts, client = KeptTexts(), Nobody()
        assert texts.copying(turn(0), client) is client
        await texts.switch(KeepTexts(True))
        for began in range(1, MOST_TURNS_KEPT + 2):
            running = texts.copying(turn(began), client)
        assert (await texts.listed(ListTexts())).turns == tuple(range(2, MOST_TURNS_KEPT + 2))
        for _ in range(2):
            await running.write(None, b"x" * (MOST_BYTES_EACH - 1))
        reply = (await texts.read(ReadText(began))).raw_reply
        assert (reply.count("x"), reply.endswith("were kept.]")) == (MOST_BYTES_EACH, True)

        await texts.switch(KeepTexts(False))
        await texts.switch(KeepTexts(True))
        await running.write(None, b"more")
        assert await texts.read(ReadText(began)) is None

    asyncio.run(run())
