"""The `docker` command, for one image whose server is the engine's stand-in. It opens no Docker socket.

Flags and output follow docker/cli's reference (container run, stop, ls, inspect; image pull) and its
opts/mount.go. The engine sees a path only through a mount, and is reached only through a published port.
"""

import argparse
import csv
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

SERVER = "/usr/local/bin/ninfer-serve"
_LAYERS = ("a3ed95caeb02", "236608c7b546", "e756f3fdd6a3")


class _Parser(argparse.ArgumentParser):
    def error(self, message):
        fail(f"docker: {message}", 125)


def fail(message, code=1):
    print(message, file=sys.stderr)
    sys.exit(code)


def parse(arguments, switches=(), options=(), **positionals):
    parser = _Parser(allow_abbrev=False, add_help=False)
    for switch in switches:
        parser.add_argument(switch, action="store_true")
    for option in options:
        parser.add_argument(option, action="append", default=[])
    for name, count in positionals.items():
        parser.add_argument(name, nargs=count)
    return parser.parse_args(arguments)


class Daemon:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.settings = json.loads((self.folder / "settings.json").read_text())

    def info(self, arguments):
        assert parse(arguments, options=["--format"]).format == ["{{json .}}"]
        print(json.dumps({"OSType": "linux", "MemTotal": 2**35, **self.settings.get("info", {})}))

    def pull(self, arguments):
        image = parse(arguments, image=None).image
        if image != self.settings["image"]:
            fail("Error response from daemon: manifest unknown")
        print(f"{image}: Pulling from {image.partition('@')[0].partition('/')[2]}")
        for status in ("Pulling fs layer", "Verifying Checksum", "Download complete", "Pull complete"):
            for layer in _LAYERS:
                print(f"{layer}: {status}", flush=True)
        print(f"Digest: {image.partition('@')[2]}\nStatus: Downloaded newer image for {image}\n{image}")
        (self.folder / "pulled").touch()

    def run(self, arguments):
        options = "name label restart pull cap-drop security-opt user gpus ipc env stop-timeout log-driver"
        options += " network publish mount entrypoint"
        given = parse(
            arguments,
            ["--detach", "--rm"],
            [f"--{option}" for option in options.split()],
            image=None,
            command=argparse.REMAINDER,
        )
        if given.image != self.settings["image"] or not (self.folder / "pulled").exists():
            fail(f"docker: Error response from daemon: No such image: {given.image}", 125)
        for option in given.security_opt:
            if option.startswith("seccomp="):
                json.loads(Path(option.removeprefix("seccomp=")).read_text())
            elif option != "no-new-privileges=true":
                fail(f"docker: Error response from daemon: invalid --security-opt: {option!r}", 125)
        mounts = dict(map(_mount, given.mount))
        program, *words = [*given.entrypoint, *given.command]
        if program == "sha256sum":
            return print(f"{self.settings['server_sha256']}  {words[0]}")
        if program == "test":
            return sys.exit(0 if words[0] == "-s" and words[1] in mounts and not self._stale else 1)
        if program != SERVER:
            fail(f'docker: Error response from daemon: exec: "{program}": no such file or directory', 127)
        if not given.detach:
            os.execv(self.settings["server"], [SERVER, *words])
        return self._detach(given, [self.settings["server"], *self._as_seen_inside(words, given, mounts)])

    def ps(self, arguments):
        given = parse(arguments, ["--all", "--quiet"], ["--filter"])
        wanted = [text.removeprefix("label=") for text in given.filter]
        for container in self._containers():
            labels = self._read(container)["labels"]
            known = {*labels, *(label.partition("=")[0] for label in labels)}
            if known.issuperset(wanted) and (given.all or self._code(container) is None):
                print(container.name[:12])

    def container(self, arguments):
        given = parse(arguments[1:], options=["--format"], name=None)
        assert (arguments[0], given.format) == ("inspect", ["{{json .State}}"])
        container = self._find(given.name)
        code = self._code(container)
        out_of_memory = code == 137 and self.settings.get("out_of_memory", False)
        pid = self._read(container)["pid"] if code is None else 0
        print(json.dumps({"Running": code is None, "OOMKilled": out_of_memory, "Pid": pid, "ExitCode": code}))

    def logs(self, arguments):
        container = self._find(parse(arguments, ["--follow"], name=None).name)
        with (container / "log").open("rb") as log:
            while True:
                ended = self._code(container) is not None
                os.write(2, log.read())
                if ended:
                    return
                time.sleep(0.02)

    def wait(self, arguments):
        print(self._wait(self._find(parse(arguments, name=None).name)))

    def stop(self, arguments):
        given = parse(arguments, options=["-t"], name=None)
        container = self._find(given.name)
        self._signal(container, signal.SIGTERM)
        if self._wait(container, int(given.t[0]) if given.t else 10) is None:
            self._signal(container, signal.SIGKILL)
            self._wait(container)
        print(given.name)

    def rm(self, arguments):
        given = parse(arguments, ["--force"], name=None)
        container = self._find(given.name)
        if self._code(container) is None and not given.force:
            fail("Error response from daemon: cannot remove container: container is running")
        self._signal(container, signal.SIGKILL)
        self._wait(container)
        (container / "removed").touch()
        print(given.name)

    @property
    def _stale(self):
        return self.settings.get("stale_mounts", False)

    def _as_seen_inside(self, words, given, mounts):
        published = re.fullmatch(r"127\.0\.0\.1:(\d+):(\d+)", "".join(given.publish))
        options = dict(zip(words, words[1:], strict=False))  # noqa: RUF007
        reachable = published and (options["--host"], options["--port"]) == ("0.0.0.0", published[2])
        reachable = reachable and given.network == ["bridge"] and not self.settings.get("unpublished")
        inside = {"--host": "127.0.0.1", "--port": published[1] if reachable else self.settings["spare_port"]}
        for flag, word in zip(["", *words], words, strict=False):
            if flag in inside:
                yield str(inside[flag])
            elif flag == "--api-key-file" and self._stale:
                (self.folder / "empty").touch()
                yield str(self.folder / "empty")
            elif word.startswith("/"):
                target = next((target for target in mounts if Path(word).is_relative_to(target)), None)
                if target is None:
                    fail(f"stand-in: {word} is in no mount", 125)
                source, read_only = mounts[target]
                if read_only and flag in ("--session-checkpoint-dir", "--request-log-jsonl"):
                    fail(f"stand-in: {word} is read-only", 125)
                yield str(Path(source, Path(word).relative_to(target)))
            else:
                yield word

    def _detach(self, given, command):
        container = self.folder / "containers" / os.urandom(32).hex()
        container.mkdir(parents=True)
        started, tell = os.pipe()
        if os.fork():
            os.close(tell)
            os.read(started, 1)
            return print(container.name)
        os.setsid()
        log = os.open(container / "log", os.O_WRONLY | os.O_CREAT)
        os.dup2(log, 1)
        os.dup2(log, 2)
        engine = subprocess.Popen(command, env=dict(each.split("=", 1) for each in given.env))
        record = {"name": given.name[0], "labels": given.label, "pid": engine.pid}
        (container / "new").write_text(json.dumps(record))
        (container / "new").replace(container / "record")
        os.close(tell)
        code = engine.wait()
        (container / "new").write_text(str(128 - code if code < 0 else code))
        (container / "new").replace(container / "code")
        os._exit(0)

    def _containers(self):
        records = self.folder.glob("containers/*/record")
        return [record.parent for record in records if not record.with_name("removed").exists()]

    def _find(self, name):
        for container in self._containers():
            if container.name.startswith(name) or self._read(container)["name"] == name:
                return container
        return fail(f"Error response from daemon: No such container: {name}")

    def _read(self, container):
        return json.loads((container / "record").read_text())

    def _code(self, container):
        return int((container / "code").read_text()) if (container / "code").exists() else None

    def _signal(self, container, number):
        if self._code(container) is None:
            os.kill(self._read(container)["pid"], number)

    def _wait(self, container, seconds=3600):
        deadline = time.monotonic() + seconds
        while self._code(container) is None and time.monotonic() < deadline:
            time.sleep(0.02)
        return self._code(container)


def _mount(text):
    fields = dict(field.partition("=")[::2] for field in next(csv.reader([text])))
    if unknown := fields.keys() - {"type", "source", "target", "readonly"}:
        fail(f"invalid argument {text!r} for \"--mount\" flag: unexpected key '{unknown.pop()}'", 125)
    if not Path(fields["source"]).exists():
        cause = f"bind source path does not exist: {fields['source']}"
        fail(f'docker: Error response from daemon: invalid mount config for type "bind": {cause}', 125)
    return fields["target"], (fields["source"], "readonly" in fields)


def main(folder, arguments):
    daemon, command = Daemon(folder), arguments[0]
    with (daemon.folder / "calls.jsonl").open("a") as calls:
        calls.write(json.dumps(arguments) + "\n")
    if command not in ("info", "pull", "run", "ps", "container", "logs", "wait", "stop", "rm"):
        fail(f"docker: unknown command: docker {command}")
    if message := daemon.settings.get("fail", {}).get(command):
        fail(message, 125 if command == "run" else 1)
    getattr(daemon, command)(arguments[1:])


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
