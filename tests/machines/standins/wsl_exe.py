"""wsl.exe. It runs on either system, and hands each command to a Linux process through a loopback service.

Options follow `wsl --help` and microsoft/WSL's own parser: they end at --exec, and an option's value is the
next word whatever it looks like. Its own messages go to standard output in UTF-16, as the real one's do.
"""

import contextlib
import json
import os
import socket
import struct
import sys
import threading
import time
from pathlib import Path

FAILED = -1 if os.name == "nt" else 255


# What comes before the offer, by what is wrong. A caller's pipes may get none of it.
BEFORE_THE_OFFER = {
    "absent": "The Windows Subsystem for Linux is not installed. You can install by running "
    "'wsl.exe --install'.\nFor more information please visit https://aka.ms/wslinstall\n",
    "outdated": "Windows Subsystem for Linux must be updated to the latest version to proceed. You can "
    "update by running 'wsl.exe --update'.\nFor more information please visit https://aka.ms/wslinstall\n",
    "corrupted": "wsl: WSL installation appears to be corrupted "
    "(Error code: Wsl/CallMsi/Install/REGDB_E_CLASSNOTREG).\n",
    "silent": "",
}


def offer_to_install(folder, fault):
    """The placeholder reads its key from the console, so the end of its input does not release it."""
    Path(folder, f"offered-{os.getpid()}").touch()
    sys.stderr.buffer.write(BEFORE_THE_OFFER[fault].replace("\n", "\r\n").encode("utf-16-le"))
    sys.stderr.flush()
    time.sleep(60)
    Path(folder, "waited-out").touch()
    say("Operation aborted\n", 1)


def say(text, code=0):
    encoding = "utf-8" if os.environ.get("WSL_UTF8") == "1" else "utf-16-le"
    sys.stdout.buffer.write(text.replace("\n", "\r\n").encode(encoding))
    sys.stdout.flush()
    sys.exit(code)


def list_verbose(distributions):
    if not distributions:
        say("Windows Subsystem for Linux has no installed distributions.\n", FAILED)
    width = max(map(len, distributions)) + 4
    rows = [f"  {'NAME':<{width}}{'STATE':<16}VERSION"]
    for number, (name, version) in enumerate(distributions.items()):
        rows.append(f"{' ' if number else '*'} {name:<{width}}{'Stopped':<16}{version}")
    say("\n".join([*rows, ""]))


def execute(settings, request):
    link = socket.create_connection(("127.0.0.1", settings["port"]))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.sendall(json.dumps({**request, "secret": settings["secret"]}).encode() + b"\n")

    def send_input():
        with contextlib.suppress(OSError):
            while piece := sys.stdin.buffer.read1():
                link.sendall(piece)
            link.shutdown(socket.SHUT_WR)

    threading.Thread(target=send_input, daemon=True).start()
    replies = link.makefile("rb")
    while header := replies.read(5):
        stream, size = struct.unpack("!Bi", header)
        if stream == 0:
            os._exit(size)
        output = (sys.stdout if stream == 1 else sys.stderr).buffer
        output.write(replies.read(size))
        output.flush()
    os._exit(1)


def main(folder):
    settings, words = json.loads(Path(folder, "settings.json").read_text()), sys.argv[1:]
    if fault := settings.get("placeholder"):
        offer_to_install(folder, fault)
    if words == ["--list", "--verbose"]:
        list_verbose(settings["distributions"])
    options = {}
    while words[:1] in (["--distribution"], ["--cd"]) and words[1:]:
        options[words[0]], words = words[1], words[2:]
    if words[:1] != ["--exec"] or not words[1:]:
        say(f"Invalid command line argument: {words[:1]}\nError code: Wsl/E_INVALIDARG\n", FAILED)
    name = options.get("--distribution")
    if name not in settings["distributions"]:
        cause = "There is no distribution with the supplied name."
        say(f"{cause}\nError code: Wsl/Service/WSL_E_DISTRO_NOT_FOUND\n", FAILED)
    execute(settings, {"distribution": name, "folder": options.get("--cd"), "argv": words[1:]})
