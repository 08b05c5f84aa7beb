"""Fills in resources/clients.yaml for the engine that is set up."""

import json
import re
import shlex
import subprocess
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from engine_runner.agents.base import TOKEN_VARIABLE, Target
from engine_runner.agents.proxies import GATEWAY_HOST
from engine_runner.catalogue.resource import load_resource
from engine_runner.protocol.agents import ClientSettings


class _Template(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    name: str
    where: str
    docs: str
    text: str
    windows_text: str | None = None
    notes: tuple[str, ...] = ()
    by_variable: bool = False
    bypasses_proxy: bool = False


def settings_for_clients(target: Target, key_words: Sequence[str], *, windows: bool) -> list[ClientSettings]:
    """`key_words` is the command that prints the token."""
    served = target.served
    question = {"role": "user", "content": "What is the capital of France?"}
    values = {
        "endpoint": target.endpoint,
        "origin": target.endpoint.removesuffix("/v1"),
        "chat_url": f"{target.endpoint}/chat/completions",
        "model": served.model_id,
        "model_name": served.model_name,
        "selector": target.selector,
        "context": served.context_tokens,
        "output": served.max_output_tokens,
        "request": json.dumps({"model": served.model_id, "messages": [question]}),
        "key_words": list(key_words),
        "key_program": key_words[0],
        "key_arguments": list(key_words[1:]),
        "key_line": subprocess.list2cmdline(key_words) if windows else shlex.join(key_words),
    }
    export = f'export {TOKEN_VARIABLE}="$({_spell(key_words, "sh")})"'
    if windows:
        export = f"$env:{TOKEN_VARIABLE} = & {_spell(key_words, 'powershell')}"
    return [
        ClientSettings(
            id=client.id,
            name=client.name,
            where=client.where,
            text=re.sub(
                r"<<(\w+)(?::(\w+))?>>",
                lambda found: _spell(values[found[1]], found[2]),
                (windows and client.windows_text) or client.text,
            ),
            notes=_notes(client, export),
            docs=client.docs,
        )
        for client in load_resource("clients.yaml", list[_Template])
    ]


def _notes(client: _Template, export: str) -> tuple[str, ...]:
    token = [f"Before you start it: {export}"] if client.by_variable else []
    proxy = f"If you use a proxy, add {GATEWAY_HOST} to NO_PROXY, or it gets your prompts and the token."
    return (*token, *client.notes, *([] if client.bypasses_proxy else [proxy]))


def _spell(value: Any, shell: str | None) -> str:
    if shell is None:
        return json.dumps(value, ensure_ascii=False)
    words = [value] if isinstance(value, str) else value
    if shell == "sh":
        return shlex.join(words)
    # PowerShell ends a string at a typographic quote too.
    return " ".join("'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'" for word in words)
