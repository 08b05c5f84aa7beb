"""The tray app as a process of its own on a real X desktop, used with the real mouse and keyboard."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import PATIENCE, wait_until


class Screen:
    def __init__(self, app, desktop, folder, *arguments):
        self.desktop = desktop
        self.clicks = 0
        self._app = app
        self._file = folder / "screen.json"
        app.env.update(desktop.env)
        script = Path(__file__).with_name("observed_tray.py")
        command = [sys.executable, "-P", script, self._file, *arguments]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        wait_until(self._file.exists, 90)

    def tooltip(self):
        return json.loads(self._file.read_text())["tooltip"]

    def widgets(self):
        return json.loads(self._file.read_text())["widgets"]

    def text_of(self, name):
        return next((w["text"] for w in self.widgets() if w["name"] == name), "")

    def see(self, text, timeout=PATIENCE):
        return self._find(lambda widget: text in widget["text"], text, timeout)

    def button(self, text, timeout=PATIENCE):
        return self._find(
            lambda w: w["clickable"] and w["enabled"] and text in (w["text"], w["name"]), text, timeout
        )

    def click(self, text, timeout=PATIENCE):
        self.button(text, timeout)
        self._next_look()  # a new window is still being placed
        target = self.button(text)
        self.desktop.click(target["x"], target["y"])
        self.clicks += 1
        self._next_look()

    def pick(self, *letters):
        """The tray menu's item with these mnemonics."""
        self.desktop.open_tray_menu()
        self.desktop.press(*letters)

    def click_through_menu(self, *texts):
        """Gives the number of clicks, that on the icon among them."""
        before = self.clicks
        self.desktop.open_tray_menu()
        for text in texts:
            self.click(text)
        return 1 + self.clicks - before

    def close(self):
        self.process.kill()
        self.process.wait()
        log = self._app.paths.logs / "tray.log"
        assert not log.exists(), log.read_text()

    def _find(self, matches, text, timeout):
        try:
            return wait_until(lambda: next(filter(matches, self.widgets()), None), timeout)
        except AssertionError:
            raise AssertionError(f"{text!r} is not among {[w['text'] for w in self.widgets()]}") from None

    def _next_look(self):
        for _ in range(2):
            last = self._file.stat().st_mtime_ns
            wait_until(
                lambda last=last: self._file.stat().st_mtime_ns != last or self.process.poll() is not None
            )
