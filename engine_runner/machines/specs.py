"""Checks a machine's description as a user typed it. Pure."""

import re
from urllib.parse import urlsplit

from msgspec import structs

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.machines import LOCAL, MachineSpec
from engine_runner.system import ports

_MAX_KEY_CHARACTERS = 4096
_MAX_FIELD_CHARACTERS = 1000


def _invalid(title: str, hint: str) -> TrayError:
    return TrayError(Code.INVALID_MACHINE, title, hint)


def checked_spec(spec: MachineSpec) -> MachineSpec:
    _check_name(spec)
    for name, value in structs.asdict(spec).items():
        if isinstance(value, str) and not (value.isprintable() and 0 < len(value) <= _MAX_FIELD_CHARACTERS):
            raise _invalid(f"The {name} is empty, too long, or holds a control character.", "Correct it.")
    _check_fields_go_together(spec)
    if spec.context_tokens is not None and not 256 <= spec.context_tokens <= 2**26:
        raise _invalid(f"A context cannot have {spec.context_tokens} tokens.", "Give the server's own limit.")
    if spec.program:
        _check_program(spec.program, spec)
    return structs.replace(spec, url=_server_root(spec.url, spec)) if spec.url else spec


def _check_name(spec: MachineSpec) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,39}", spec.name):
        raise _invalid(
            f"{spec.name[:60]!r} cannot be a machine's name.",
            "Use up to 40 letters, digits, dots and dashes, beginning with a letter or a digit.",
        )
    if spec.name.lower() == LOCAL:
        raise _invalid(f"The name {LOCAL} stands for this computer.", "Choose another.")


def _check_fields_go_together(spec: MachineSpec) -> None:
    if spec.kind == "local" or (spec.wsl and (spec.url or spec.ssh)):
        raise _invalid("Say where the machine is.", "Give --ssh, or --wsl, or --url with or without --ssh.")
    if spec.url and (spec.program or spec.home):
        raise _invalid("A server that already runs needs no NInfer Tray there.", "Give only its --url.")
    if not spec.url and (spec.model or spec.context_tokens):
        raise _invalid("That machine's own set-up decides the model and context.", "They go with --url.")
    if spec.ssh_config and not spec.ssh:
        raise _invalid("An OpenSSH config needs a destination.", "Add --ssh.")


def checked_key(key: str | None, spec: MachineSpec) -> str | None:
    if key is None:
        return None
    if not spec.url:
        raise _invalid("Only a server that already runs takes a key.", "Leave it out, or give --url.")
    key = key.strip()
    if not re.fullmatch(r"[ -~]+", key) or len(key) > _MAX_KEY_CHARACTERS:
        raise TrayError(
            Code.INVALID_KEY,
            "The key is empty." if not key else "The key is not one line of plain ASCII, or is too long.",
            "Give the server's key alone. For a server without one, give none.",
        )
    return key


def is_windows_path(path: str) -> bool:
    return bool(re.match(r"[A-Za-z]:[\\/]", path))


def is_loopback(url: str) -> bool:
    return ports.is_loopback(urlsplit(url).hostname or "")


def travels_in_clear(url: str) -> bool:
    """Also behind SSH, whose encryption ends at the machine that is logged in to."""
    return urlsplit(url).scheme == "http" and not is_loopback(url)


def host_and_port(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def _server_root(url: str, spec: MachineSpec) -> str:
    """People copy the address with and without /v1."""
    url = url.strip()
    example = "Write it like http://127.0.0.1:8080 or https://example.org/v1."
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        port = parts.port
    except ValueError:
        raise _invalid("The server's address cannot be read.", example) from None
    if parts.username is not None or parts.query or parts.fragment:
        raise _invalid("The address holds a login or a query.", f"{example} A key goes in by --key-stdin.")
    if (
        parts.scheme not in ("http", "https")
        or port == 0
        or not re.fullmatch(r"[\w.:-]+", parts.hostname or "", re.ASCII)
        or not re.fullmatch(r"[!-~]*", parts.path)
    ):
        raise _invalid(f"{url} is not an HTTP address.", example)
    if spec.ssh and parts.scheme == "https":
        raise _invalid(
            "A certificate cannot be checked through a tunnel.",
            "Give the server's http address as the SSH machine sees it, or leave out --ssh.",
        )
    path = re.sub(r"/v1(/models|/chat/completions)?$", "", parts.path.rstrip("/"), flags=re.IGNORECASE)
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"


def _check_program(program: str, spec: MachineSpec) -> None:
    """No quoting keeps these characters plain in every shell that a login can have."""
    if is_windows_path(program) and spec.wsl:
        raise _invalid(f"{program} is on the Windows side.", "Give a path inside the distribution.")
    if found := re.search(r'["%$`^&|<>!]' if is_windows_path(program) else r"\\", program):
        raise _invalid(f"The program's path cannot hold {found[0]}.", "Link to it from a plainer path.")
