"""The history as a CSV or JSON file."""

import codecs
import csv
import io
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import structs

from engine_runner.history.store import HistoryStore
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.history import ExportHistory, RequestRecord
from engine_runner.system.files import write_atomically

_JSON_VERSION = 1
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def export(store: HistoryStore, request: ExportHistory) -> int:
    """Blocks. Gives the number of requests written."""
    return store.scan(request.filter, lambda records: export_records(records, request))


def export_records(records: Iterable[RequestRecord], request: ExportHistory) -> int:
    """The same for requests from anywhere, which have passed the filter already."""
    path = Path(request.path)
    if not path.is_absolute() or path.is_dir() or not path.parent.is_dir():
        raise TrayError(
            "bad_export_path", f"Cannot write a file at {path}.", "Name a file in a folder that exists."
        )
    content, count = _as_csv(records) if request.format == "csv" else _as_json(records)
    try:
        write_atomically(path, content)
    except OSError as error:
        raise TrayError(
            "bad_export_path",
            f"Cannot write {path}: {error.strerror}.",
            "Close any program that has it open, or choose another place.",
        ) from error
    return count


def _as_json(records: Iterable[RequestRecord]) -> tuple[bytes, int]:
    lines = [msgspec.json.encode(record) for record in records]
    return b'{"version": %d, "requests": [\n%b\n]}\n' % (_JSON_VERSION, b",\n".join(lines)), len(lines)


def _as_csv(records: Iterable[RequestRecord]) -> tuple[bytes, int]:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(RequestRecord.__struct_fields__)
    count = 0
    for record in records:
        time = datetime.fromtimestamp(record.time).astimezone().isoformat(timespec="seconds")
        writer.writerow(map(_cell, (structs.asdict(record) | {"time": time}).values()))
        count += 1
    return codecs.BOM_UTF8 + text.getvalue().encode(), count  # without the mark, Excel assumes a code page


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 4)
    if isinstance(value, str):
        # Spreadsheets run a cell that looks like a formula, and in some countries split cells at semicolons.
        text = value.replace(";", ",")
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
    return value
