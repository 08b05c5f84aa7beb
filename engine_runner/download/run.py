"""One download, from the first request to the file's final name."""

import contextlib
import threading
import time
from pathlib import Path

from filelock import FileLock, Timeout

from engine_runner.download.addresses import shown
from engine_runner.download.disk import drive_of, free_bytes, no_room, require_room, sha256_of
from engine_runner.download.partial import Download, PartialFile, discard, lock_path, partial_path
from engine_runner.download.transfer import SizeChanged, Transfer
from engine_runner.download.web import Web, read_in_large_blocks
from engine_runner.download.work import Meter
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Progress, Report
from engine_runner.system.files import is_disk_full
from engine_runner.system.host import host

_SYNC_SECONDS, _SYNC_BYTES = 2.0, 32 * 1024 * 1024
_RENAME_PAUSES = (0.1, 0.2, 0.5, 1.0, 2.0, 4.0)


def download(task: Download, report: Report) -> None:
    """Leaves the right file at the destination, or raises TrayError and leaves nothing there."""
    destination = Path(task.destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(destination, task.sha256)
    lock = FileLock(lock_path(partial))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        report(Progress(destination.name, "Waiting for another download of this file"))
        lock.acquire()
    try:
        if destination.exists():
            _check_existing(task, destination, report)
        else:
            if not task.bytes_per_second:
                read_in_large_blocks()
            with contextlib.closing(Web(task.patience.stall)) as web:
                _obtain(task, partial, web, report)
            _rename(partial, destination)
        discard(partial)
    finally:
        lock.release()
        if not partial.exists():
            with contextlib.suppress(OSError):
                lock_path(partial).unlink()
    Meter(report, destination.name, "").finish("Verified", destination.stat().st_size)


def _check_existing(task: Download, destination: Path, report: Report) -> None:
    meter, size = Meter(report, destination.name, "Checking"), destination.stat().st_size
    if sha256_of(destination, lambda done: meter.update(done, size)) != task.sha256:
        raise TrayError(
            Code.FILE_IN_THE_WAY,
            f"{destination} is already there, and it is not the file that was asked for.",
            "Move or delete it, then run the command again.",
        )


def _obtain(task: Download, partial: Path, web: Web, report: Report) -> None:
    for plain in (False, True):
        file = PartialFile(partial, task.size)
        transfer = Transfer(task, file, web, plain=plain)
        try:
            _fill(file, transfer, Path(task.destination).name, report)
        except SizeChanged as change:
            if task.size is None:
                discard(partial)
            if task.size is not None or plain:
                raise _changed(task, f"it has {change.size:,} bytes instead of {file.size:,}") from None
            continue
        except Exception as error:
            if not file.held:
                discard(partial)
            if is_disk_full(error):
                needed = file.size - file.done if file.size else 0
                raise no_room(drive_of(partial), max(needed - free_bytes(partial), 0) or needed) from error
            raise
        if file.sha256() == task.sha256:
            return
        discard(partial)
        # Pieces may have been misplaced or come from two versions. One whole answer settles it.
        if not transfer.used_ranges:
            break
    raise _changed(task, f"its SHA-256 is {file.sha256()} instead of {task.sha256}")


def _fill(file: PartialFile, transfer: Transfer, name: str, report: Report) -> None:
    over = threading.Event()
    disk_errors: list[OSError] = []

    def keep_synced() -> None:
        try:
            due = time.monotonic() + _SYNC_SECONDS
            while not over.wait(0.05):
                if file.unsynced >= _SYNC_BYTES or time.monotonic() >= due:
                    file.sync()
                    due = time.monotonic() + _SYNC_SECONDS
        except OSError as error:
            disk_errors.append(error)

    syncer = threading.Thread(target=keep_synced, daemon=True)
    syncer.start()
    try:
        require_room(file.path, (file.size or 0) - file.done)
        checking, kept = Meter(report, name, "Checking the part already here"), file.done
        while file.hash_more():
            checking.update(file.hashed, kept)
        meter = Meter(report, name, "Downloading")
        while not (file.complete and file.hashed == file.size):
            if error := transfer.error or next(iter(disk_errors), None):
                raise error
            transfer.steer()
            meter.update(file.done, file.size, "Waiting to try again" if transfer.waiting else None)
            if not file.hash_more():
                time.sleep(0.01)
        file.sync()
        if disk_errors:
            raise disk_errors[0]
    finally:
        transfer.end()
        over.set()
        syncer.join()
        with contextlib.suppress(OSError):  # on a full disk the previous journal stands
            file.save()
        file.close()


def _rename(partial: Path, destination: Path) -> None:
    """A virus scanner can hold a file of many gigabytes for longer than the host waits."""
    for pause in _RENAME_PAUSES:
        with contextlib.suppress(PermissionError):
            return host.replace(partial, destination)
        time.sleep(pause)
    return host.replace(partial, destination)


def _changed(task: Download, how: str) -> TrayError:
    return TrayError(
        Code.DOWNLOAD_MISMATCH,
        f"{shown(task.url)} is not the expected file: {how}.",
        "Its publisher may have replaced it, or a proxy or the disk may be damaging it. Check the address "
        "and the hash, then try again.",
    )
