"""The relay's connection to an engine, against servers that answer in unusual ways."""

import asyncio
import contextlib
import ssl

import aiohttp
import pytest
from yarl import URL

from engine_runner.gateway.exchange import Exchange, Unreachable
from tests.support.ports import reserved_port

NOBODY_TRUSTED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@contextlib.asynccontextmanager
async def exchange_with(reply, *, host="127.0.0.1", body_bytes=0):
    """A server that reads the head and that much of the body, writes `reply` and hangs up."""
    heard = []

    async def answer(reader, writer):
        with contextlib.closing(writer):
            heard.extend([await reader.readuntil(b"\r\n\r\n"), await reader.readexactly(body_bytes)])
            writer.write(reply)

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = URL(f"http://{host}:{server.sockets[0].getsockname()[1]}/pool/v1/messages?beta=true")
        with contextlib.closing(Exchange(url, NOBODY_TRUSTED)) as exchange:
            yield exchange, heard


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_body_of_several_pieces_arrives_whole_with_its_headers(host):
    body = bytes(range(256)) * 10_000
    reply = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
    async with exchange_with(reply, host=host, body_bytes=len(body)) as (exchange, heard):
        assert (await exchange.ask("POST", {"X-Own": "kept"}, body)).code == 200
        assert await exchange.content.read() == b"ok"
    first, *headers = heard[0].decode().split("\r\n")
    assert first == "POST /pool/v1/messages?beta=true HTTP/1.1"
    assert {"X-Own: kept", "Connection: close", f"Content-Length: {len(body)}"} < set(headers)
    assert any(line.startswith(f"Host: {host}:") for line in headers)
    assert heard[1] == body


async def test_an_announcement_is_skipped_and_a_reply_may_end_with_its_connection():
    reply = b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n\r\nto the end"
    async with exchange_with(reply) as (exchange, _):
        assert (await exchange.ask("GET", {}, b"")).code == 200
        assert await exchange.content.read() == b"to the end"


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"SSH-2.0-OpenSSH_9.2\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
    ],
)
async def test_what_is_no_whole_reply_is_an_error_of_an_engine_that_was_reached(reply):
    async def ask_and_read(exchange):
        await exchange.ask("GET", {}, b"")
        await exchange.content.read()

    async with exchange_with(reply) as (exchange, _):
        with pytest.raises(aiohttp.ClientError) as raised:
            await ask_and_read(exchange)
    assert not isinstance(raised.value, Unreachable)


async def test_a_closed_port_is_unreachable():
    exchange = Exchange(URL(f"http://127.0.0.1:{reserved_port()}/"), NOBODY_TRUSTED)
    with pytest.raises(Unreachable):
        await exchange.ask("GET", {}, b"")
