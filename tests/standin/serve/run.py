"""One run of the process: its options, logs and journal."""

import os
import signal
import threading

from ..behaviour import load_behaviour
from .ending import die_of, end_with_last_words, exit_now
from .logs import CONSOLES

_ACCESS_VIOLATION = 0xC0000005


class Run:
    def __init__(self, folder, journal, family, options):
        self.journal = journal
        self.family = family
        self.options = options
        self.console = CONSOLES[family.era](family, options)
        self.request_log = None
        self.engine = None  # until it is ready
        self.warmup_failed = False
        self.stop_asked = threading.Event()
        self._folder = folder

    def behaviour(self):
        return load_behaviour(self._folder, self.journal.number)

    def faulted(self):
        return self.warmup_failed or self.behaviour().engine_fault

    def report(self, event, *details):
        """Say the same thing in the request log and on stderr."""
        for log in (self.request_log, self.console):
            getattr(log, event)(*details)

    def ask_to_stop(self, how):
        self.journal.write("stop", how=how)
        if not self.behaviour().ignore_sigterm:
            self.stop_asked.set()

    def crash_if(self, condition):
        if condition:
            self.journal.write("stop", how="crash")
            if (behaviour := self.behaviour()).last_words is not None:
                end_with_last_words(behaviour)
            if os.name == "nt":
                exit_now(_ACCESS_VIOLATION)
            die_of(signal.SIGSEGV)
