"""Output that needs no terminal library."""

import json

import msgspec

_CONTROLS = dict.fromkeys({*range(32), *range(127, 160)} - {9, 10}, "\ufffd") | {13: None}


def inert(text: str) -> str:
    """A terminal would act on an escape code in a name or a log line."""
    return text.translate(_CONTROLS)


def print_json(value: object) -> None:
    """In ASCII, which is right in every code page."""
    print(json.dumps(msgspec.to_builtins(value, enc_hook=str), indent=2))
