"""Past requests and daily totals, in SQLite, and their export as CSV or JSON."""

import codecs
import contextlib
import csv
import io
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from engine_runner.formats.document import newer_format
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.history import (
    BENCH_CLIENT,
    DayTotal,
    ExportHistory,
    Happening,
    HistoryFilter,
    ReadHistory,
    RecordPage,
    RequestRecord,
)
from engine_runner.system.files import write_atomically
from engine_runner.system.host import host

MOST_REQUESTS = 100_000
MOST_DAYS = 3660
_MOST_CLIENTS = 100
_MOST_HAPPENINGS = 5000
_SCHEMA = """
BEGIN;
CREATE TABLE requests (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, client TEXT NOT NULL, outcome TEXT NOT NULL,
    status INTEGER, route TEXT NOT NULL, model_id TEXT, profile TEXT,
    prompt_tokens INTEGER, cached_tokens INTEGER, output_tokens INTEGER,
    queue_seconds REAL, prefill_seconds REAL, decode_seconds REAL, first_token_seconds REAL,
    total_seconds REAL, prefill_tok_s REAL, decode_tok_s REAL, draft_acceptance REAL,
    overlapped INTEGER NOT NULL, shared_bytes INTEGER
);
CREATE INDEX requests_by_time ON requests (time);
CREATE INDEX requests_by_client ON requests (client);
CREATE TABLE days (
    day TEXT PRIMARY KEY, requests INTEGER, unfinished INTEGER,
    prompt_tokens INTEGER, cached_tokens INTEGER, output_tokens INTEGER,
    prefill_seconds REAL, decode_seconds REAL, timed_tokens REAL
);
PRAGMA user_version = 1;
COMMIT;
"""
_TO_VERSION_2 = """
BEGIN;
ALTER TABLE requests ADD conversation TEXT;
ALTER TABLE requests ADD kind TEXT;
ALTER TABLE requests ADD cold_cause TEXT;
ALTER TABLE requests ADD cold_detail TEXT;
ALTER TABLE requests ADD lost_seconds REAL;
ALTER TABLE requests ADD saved_seconds REAL;
ALTER TABLE requests ADD spoiled TEXT;
ALTER TABLE requests ADD repairs TEXT;
ALTER TABLE requests ADD error_code TEXT;
ALTER TABLE requests ADD energy_wh REAL;
ALTER TABLE days ADD saved_seconds REAL DEFAULT 0;
ALTER TABLE days ADD lost_seconds REAL DEFAULT 0;
ALTER TABLE days ADD energy_wh REAL DEFAULT 0;
CREATE TABLE happenings (id INTEGER PRIMARY KEY, time REAL, kind TEXT, title TEXT, hint TEXT);
PRAGMA user_version = 2;
COMMIT;
"""
_TO_VERSION_3 = "PRAGMA user_version = 3;"
_COLUMNS_OF_VERSION_3 = {
    "project": "TEXT",
    "warming_seconds": "REAL",
    "loading_seconds": "REAL",
    "waited_for": "TEXT",
    "interrupted_seconds": "REAL",
    "thinking_seconds": "REAL",
    "thinking_tokens": "INTEGER",
    "tools_called": "TEXT",
}
"""Each is added to a file that lacks it."""
_MIGRATIONS = (_SCHEMA, _TO_VERSION_2, _TO_VERSION_3)
_FIELDS = RequestRecord.__struct_fields__
_COLUMNS = ", ".join(_FIELDS)
_INSERT = f"INSERT INTO requests ({', '.join(_FIELDS[1:])}) VALUES ({', '.join('?' * len(_FIELDS[1:]))})"
_SUMS = tuple(name.replace("decode_tok_s", "timed_tokens") for name in DayTotal.__struct_fields__[1:])
_ADD_TO_DAY = (
    f"INSERT INTO days (day, {', '.join(_SUMS)}) VALUES (?{', ?' * len(_SUMS)}) "
    f"ON CONFLICT (day) DO UPDATE SET {', '.join(f'{name} = {name} + excluded.{name}' for name in _SUMS)}"
)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
T = TypeVar("T")
_JSON_VERSION = 1
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


class HistoryStore:
    """Every method blocks and may raise TrayError. Use it from one thread."""

    def __init__(self, path: Path, most_requests: int = MOST_REQUESTS) -> None:
        self.path = path
        self._most_requests = most_requests
        self._database: sqlite3.Connection | None = None

    def add(self, records: Sequence[RequestRecord]) -> int:
        """Store requests, dropping the oldest beyond the limit. Gives the id of the last."""

        def insert(database: sqlite3.Connection) -> int:
            database.executemany(_INSERT, map(_row, records))
            database.executemany(_ADD_TO_DAY, map(_day_row, records))
            last: int = database.execute("SELECT coalesce(max(id), 0) FROM requests").fetchone()[0]
            database.execute("DELETE FROM requests WHERE id <= ?", (last - self._most_requests,))
            database.execute(
                "DELETE FROM days WHERE day <= (SELECT day FROM days ORDER BY day DESC LIMIT 1 OFFSET ?)",
                (MOST_DAYS,),
            )
            return last

        return self._use(insert)

    def note(self, happenings: Sequence[Happening]) -> None:
        def insert(database: sqlite3.Connection) -> None:
            database.executemany(
                "INSERT INTO happenings VALUES (NULL, ?, ?, ?, ?)", map(structs.astuple, happenings)
            )
            database.execute(
                "DELETE FROM happenings WHERE id <= last_insert_rowid() - ?", (_MOST_HAPPENINGS,)
            )

        self._use(insert)

    def happenings(self, since: float, limit: int, until: float | None = None) -> tuple[Happening, ...]:
        where, values = _where(HistoryFilter(since=since, until=until))
        query = f"SELECT time, kind, title, hint FROM happenings {where} ORDER BY id DESC LIMIT ?"
        return self._use(
            lambda database: tuple(Happening(*row) for row in database.execute(query, (*values, limit)))
        )

    def page(self, query: ReadHistory) -> RecordPage:
        if query.sort not in _FIELDS:
            raise ValueError(f"There is no column {query.sort}")
        where, values = _where(query.filter)
        direction = "DESC" if query.descending else "ASC"
        column = "client COLLATE NOCASE" if query.sort == "client" else query.sort
        order = f"ORDER BY {column} {direction} NULLS LAST, id {direction}"

        def select(database: sqlite3.Connection) -> RecordPage:
            # Sorting the ids alone is several times quicker than sorting whole rows.
            ids = f"SELECT id FROM requests {where} {order} LIMIT ? OFFSET ?"
            rows = database.execute(
                f"SELECT {_COLUMNS} FROM requests WHERE id IN ({ids}) {order}",
                (*values, query.limit, query.offset),
            )
            (total,) = database.execute(f"SELECT count(*) FROM requests {where}", values).fetchone()
            clients = database.execute("SELECT DISTINCT client FROM requests LIMIT ?", (_MOST_CLIENTS,))
            return RecordPage(tuple(map(_record, rows)), total, tuple(sorted(name for (name,) in clients)))

        return self._use(select)

    def scan(self, matching: HistoryFilter, consume: Callable[[Iterable[RequestRecord]], T]) -> T:
        """Pass every matching request to `consume`, oldest first, without holding them all."""
        where, values = _where(matching)
        query = f"SELECT {_COLUMNS} FROM requests {where} ORDER BY time"
        return self._use(lambda database: consume(map(_record, database.execute(query, values))))

    def recent(self, model_id: str | None, profile: str | None, limit: int = 2000) -> list[RequestRecord]:
        """The latest requests of one set-up, but for those of `bench`, which tries other options."""
        query = (
            f"SELECT {_COLUMNS} FROM requests WHERE model_id IS ? AND profile IS ? AND client != ? "
            "ORDER BY id DESC LIMIT ?"
        )
        values = (model_id, profile, BENCH_CLIENT, limit)
        return self._use(lambda database: [_record(row) for row in database.execute(query, values)])

    def days(self, limit: int) -> tuple[DayTotal, ...]:
        names = DayTotal.__struct_fields__
        columns = ", ".join(names).replace("decode_tok_s", "timed_tokens / nullif(decode_seconds, 0)")
        query = f"SELECT {columns} FROM days ORDER BY day DESC LIMIT ?"
        rows = self._use(lambda database: database.execute(query, (limit,)).fetchall())
        return tuple(DayTotal(**dict(zip(names, row, strict=True))) for row in rows)

    def clear(self) -> int:
        """Erase everything, from the file's free pages too, and a damaged file that was set aside."""

        def erase(database: sqlite3.Connection) -> int:
            count = database.execute("DELETE FROM requests").rowcount
            database.execute("DELETE FROM days")
            database.execute("DELETE FROM happenings")
            database.commit()
            database.execute("VACUUM")
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return count

        count = self._use(erase)
        self.path.with_suffix(".damaged").unlink(missing_ok=True)
        return count

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _use(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run one transaction. A damaged file is set aside, and the history starts again."""
        try:
            try:
                with self._open() as database:
                    return work(database)
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGE:
                    raise
            self.close()
            host.replace(self.path, self.path.with_suffix(".damaged"))
            with self._open() as database:
                return work(database)
        except sqlite3.Error as error:
            self.close()
            raise TrayError(
                Code.HISTORY_UNAVAILABLE,
                f"The history in {self.path} cannot be used: {error}.",
                "Check that the disk has room and that no other program holds the file.",
            ) from error

    def _open(self) -> sqlite3.Connection:
        if self._database is None:
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.touch(mode=0o600)
                host.restrict_to_owner(self.path)
            with contextlib.ExitStack() as on_failure:
                database = on_failure.enter_context(contextlib.closing(sqlite3.connect(self.path)))
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > len(_MIGRATIONS):
                    raise newer_format(self.path)
                database.execute("PRAGMA journal_mode = WAL")
                database.execute("PRAGMA synchronous = NORMAL")
                _migrate(database, version)
                on_failure.pop_all()
            self._database = database
        return self._database


def _migrate(database: sqlite3.Connection, version: int) -> None:
    for migration in _MIGRATIONS[version:]:
        database.executescript(migration)
    present = {name for _, name, *_ in database.execute("PRAGMA table_info(requests)")}
    for name, kind in _COLUMNS_OF_VERSION_3.items():
        if name not in present:
            database.execute(f"ALTER TABLE requests ADD {name} {kind}")


def _record(row: Sequence[Any]) -> RequestRecord:
    fields = dict(zip(_FIELDS, row, strict=True))
    fields["overlapped"] = bool(fields["overlapped"])
    for name in ("repairs", "tools_called"):
        fields[name] = fields[name] and tuple(fields[name].split())
    return RequestRecord(**fields)


def _row(record: RequestRecord) -> list[object]:
    return [" ".join(value) if isinstance(value, tuple) else value for value in structs.astuple(record)[1:]]


def _day_row(record: RequestRecord) -> tuple[str | float, ...]:
    decode_seconds = record.decode_seconds or 0 if record.decode_tok_s else 0
    return (
        datetime.fromtimestamp(record.time).date().isoformat(),
        1,
        record.outcome != "done",
        record.prompt_tokens or 0,
        record.cached_tokens or 0,
        record.output_tokens or 0,
        record.prefill_seconds or 0,
        decode_seconds,
        decode_seconds * (record.decode_tok_s or 0),
        record.saved_seconds or 0,
        record.lost_seconds or 0,
        record.energy_wh or 0,
    )


def _where(matching: HistoryFilter) -> tuple[str, tuple[str | float, ...]]:
    tests: dict[str, str | float | None] = {
        "instr(lower(client), lower(?))": matching.client or None,
        "outcome = ?": matching.outcome,
        "time >= ?": matching.since,
        "time < ?": matching.until,
    }
    used = {test: value for test, value in tests.items() if value is not None}
    return f"WHERE {' AND '.join(used)}" if used else "", tuple(used.values())


def export(store: HistoryStore, request: ExportHistory) -> int:
    """Blocks. Gives the number of requests written."""
    return store.scan(request.filter, lambda records: export_records(records, request))


def export_records(records: Iterable[RequestRecord], request: ExportHistory) -> int:
    """The same for requests from anywhere, which have passed the filter already."""
    path = Path(request.path)
    if not path.is_absolute() or path.is_dir() or not path.parent.is_dir():
        raise TrayError(
            Code.BAD_EXPORT_PATH, f"Cannot write a file at {path}.", "Name a file in a folder that exists."
        )
    content, count = _as_csv(records) if request.format == "csv" else _as_json(records)
    try:
        write_atomically(path, content)
    except OSError as error:
        raise TrayError(
            Code.BAD_EXPORT_PATH,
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
    if isinstance(value, tuple):
        return " ".join(value)
    if isinstance(value, float):
        return round(value, 4)
    if isinstance(value, str):
        # Spreadsheets run a cell that looks like a formula, and in some countries split cells at semicolons.
        text = value.replace(";", ",")
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
    return value
