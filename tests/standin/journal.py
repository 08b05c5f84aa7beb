"""The ground truth of what the stand-in was asked and did: one JSONL file for each process."""

import json
import os
import threading
import time
from pathlib import Path

FOLDER_NAME = "standin-journal"


class Journal:
    def __init__(self, folder, kind):
        """`kind` is "launch", or "probe" for a run that only prints its help or version."""
        journals = Path(folder, FOLDER_NAME)
        journals.mkdir(exist_ok=True)
        self.number = len(list(journals.glob(f"{kind}-*")))
        self._file = (journals / f"{kind}-{time.time_ns()}-{os.getpid()}.jsonl").open("ab", buffering=0)
        self._lock = threading.Lock()

    def write(self, event, **fields):
        record = {"event": event, "time": time.time(), "pid": os.getpid(), **fields}
        with self._lock:
            self._file.write(json.dumps(record).encode() + b"\n")


def read_journal(folder):
    """Every complete record, process by process in the order of their starts."""
    files = sorted(Path(folder, FOLDER_NAME).glob("*.jsonl"), key=lambda path: path.name.split("-")[1])
    return [json.loads(line) for path in files for line in path.read_bytes().split(b"\n")[:-1]]
