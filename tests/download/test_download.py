"""The downloader, in this process, against a server that misbehaves."""

import errno
import json
import os
import shutil
import ssl
import tempfile
import time
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_runner.download import disk, partial, run, transfer, web
from engine_runner.download.partial import Download, Patience
from engine_runner.protocol.errors import TrayError
from tests.download.file_server import FAULTS, noise, self_signed, sha256

CONTENT = noise(300_000)
QUICK = Patience(stall=20, first_pause=0)


@pytest.fixture(autouse=True)
def small_ranges(monkeypatch):
    """Many ranges and connections for a small file, and no certificate store to load for each."""
    monkeypatch.setattr(transfer, "_SMALLEST_RANGE", 50_000)
    monkeypatch.setattr(transfer, "_LARGEST_RANGE", 50_000)
    monkeypatch.setattr(web, "_certificates", lambda: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))


REAL_CERTIFICATES = web._certificates


def get(url, folder, content=CONTENT, size=None, patience=QUICK, **more):
    reports = []
    task = Download(url, str(folder / "model.bin"), sha256(content), size, patience=patience, **more)
    run.download(task, reports.append)
    assert (folder / "model.bin").read_bytes() == content
    assert [path.name for path in folder.iterdir()] == ["model.bin"]
    return reports


def refused(url, folder, **options):
    with pytest.raises(TrayError) as caught:
        get(url, folder, **options)
    assert not (folder / "model.bin").exists()
    return caught.value.problem


def starts(server):
    return [int(request["range"][6:].partition("-")[0]) for request in server.requests if "range" in request]


def leave_partial(server, folder):
    """The first two ranges arrive, and then the server is down."""
    url = server.put("f", CONTENT)
    server.faults.extend([None, None])
    server.always = "500"
    assert refused(url, folder).code == "download_failed"
    server.reset()
    return url


@pytest.mark.parametrize("size", [None, len(CONTENT)])
@pytest.mark.parametrize(
    "habit",
    [None, "whole", "no_length", "range_as_200", "no_range_header", "earlier", "lie", "416_for_ranges"],
)
def test_servers_that_treat_ranges_badly(server, tmp_path, habit, size):
    if habit == "416_for_ranges":
        server.faults.append("416")
    else:
        server.always = habit
    get(server.put("f", CONTENT), tmp_path, size=size)


def test_an_empty_file(server, tmp_path):
    get(server.put("f", b""), tmp_path, content=b"")


def test_a_stall_resumes_from_that_byte_and_progress_never_falls(server, tmp_path):
    server.faults.extend([None, None, "stall"])
    reports = get(server.put("f", CONTENT), tmp_path, patience=Patience(stall=0.5, first_pause=0))
    assert 120_000 in starts(server)
    done = [report.done for report in reports]
    assert done == sorted(done)
    assert any(report.per_second and report.seconds_left for report in reports)


def test_an_expired_signed_address_is_asked_for_again(server, make_server, tmp_path):
    cdn = make_server()
    signatures = iter(range(99))
    server.redirects["/f"] = lambda: f"{cdn.put('blob', CONTENT)}?signature={next(signatures)}"
    cdn.faults.extend([None, None, "403"])
    get(f"{server.url}/f", tmp_path)
    assert [request["target"][-1] for request in cdn.requests[:4]] == ["1", "1", "1", "3"]


def test_retry_after_is_obeyed_up_to_a_limit(server, tmp_path):
    url = server.put("f", CONTENT)
    server.retry_after = "86400"
    server.faults.append("429")
    assert "asks for a pause of 24 h" in refused(url, tmp_path).title
    server.retry_after = "0"
    server.faults.extend(["429"] * 8)
    get(url, tmp_path / "patient")
    tmp_path /= "again"
    server.retry_after = "1"
    server.faults.append("429")
    began = time.monotonic()
    get(url, tmp_path)
    assert time.monotonic() - began >= 0.95


def test_a_wrong_byte_is_retried_once_and_never_kept(server, tmp_path):
    url = server.put("f", CONTENT[:-1] + b"?")
    assert refused(url, tmp_path).code == "download_mismatch"
    assert server.sent <= 2 * len(CONTENT)
    assert list(tmp_path.iterdir()) == []
    get(server.put("f", CONTENT), tmp_path)


def test_a_file_of_another_size_is_refused_before_it_is_fetched(server, tmp_path):
    problem = refused(server.put("f", CONTENT * 2), tmp_path, size=len(CONTENT))
    assert "600,000 bytes instead of 300,000" in problem.title
    assert len(server.requests) == 1


def test_a_resume_fetches_only_the_rest_and_hashes_the_kept_part_with_progress(server, tmp_path):
    reports = get(leave_partial(server, tmp_path), tmp_path)
    assert min(starts(server)) == 100_000
    assert reports[0].phase == "Checking the part already here"


def test_a_networks_login_page_costs_none_of_the_bytes_that_are_here(server, tmp_path):
    url = leave_partial(server, tmp_path)
    server.always = "login_page"
    assert "log in" in str(refused(url, tmp_path))
    server.reset()
    get(url, tmp_path)
    assert min(starts(server)) > 0


def test_after_a_reboot_only_synced_bytes_are_trusted(server, tmp_path):
    url = leave_partial(server, tmp_path)
    (journal,) = tmp_path.glob("*.part.json")
    journal.write_text(
        json.dumps(json.loads(journal.read_text()) | {"boot_time": 1, "synced": [[0, 70_000]]})
    )
    journal.with_suffix("").write_bytes(CONTENT[:70_000] + bytes(30_000))
    get(url, tmp_path)
    assert min(starts(server)) == 70_000
    assert server.sent == len(CONTENT) - 70_000


@pytest.mark.parametrize("damaged", ["*.part", "*.part.json"])
@pytest.mark.parametrize("leftover", [b"", bytes(100_000), bytes(400_000)], ids=len)
def test_damaged_leftovers_do_no_harm(server, tmp_path, damaged, leftover):
    url = leave_partial(server, tmp_path)
    next(tmp_path.glob(damaged)).write_bytes(leftover)
    get(url, tmp_path)


def test_too_little_room_is_noticed_before_any_request(server, tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "free_bytes", lambda _: 100_000)
    problem = refused(server.put("f", CONTENT), tmp_path, size=len(CONTENT))
    assert (problem.code, server.requests) == ("disk_full", [])
    assert "195 KiB" in problem.hint


def test_a_disk_that_fills_names_the_drive_and_loses_nothing(server, tmp_path):
    store, url = partial.PartialFile.store, server.put("f", CONTENT)

    def filling(file, offset, data):
        if offset >= 100_000:
            raise OSError(errno.ENOSPC, "No space left on device")
        return store(file, offset, data)

    with mock.patch.object(partial.PartialFile, "store", filling):
        problem = refused(url, tmp_path)
    assert str(disk.drive_of(tmp_path)) in problem.title
    assert "195 KiB" in problem.hint
    server.reset()
    get(url, tmp_path)
    assert min(starts(server)) == 100_000


def test_a_rename_that_a_scanner_blocks_is_repeated_without_downloading_again(server, tmp_path, monkeypatch):
    replace, close, events = run.host.replace, partial.PartialFile.close, []

    def scanned(source, target):
        if target.name == "model.bin":
            events.append("rename")
            if events.count("rename") <= 3:
                raise PermissionError(13, "being used by another process")
        replace(source, target)

    monkeypatch.setattr(run.host, "replace", scanned)
    monkeypatch.setattr(run, "_RENAME_PAUSES", (0,) * 6)
    monkeypatch.setattr(partial.PartialFile, "close", lambda file: (close(file), events.append("close")))
    get(server.put("f", CONTENT), tmp_path)
    assert events == ["close", *["rename"] * 4]
    assert server.sent == len(CONTENT)


def test_another_file_under_the_final_name_is_left_alone(server, tmp_path):
    (tmp_path / "model.bin").write_bytes(b"mine")
    with pytest.raises(TrayError, match="already there"):
        get(server.put("f", CONTENT), tmp_path)
    assert (tmp_path / "model.bin").read_bytes() == b"mine"


def test_the_rate_cap_holds(server, tmp_path):
    began = time.monotonic()
    get(server.put("f", CONTENT), tmp_path, bytes_per_second=500_000)
    assert time.monotonic() - began >= 0.35


def test_errors_show_no_password_or_signature(server, tmp_path):
    problem = refused(f"http://me:secret@127.0.0.1:{server.server_port}/gone?signature=secret", tmp_path)
    assert problem.code == "download_not_found"
    assert "secret" not in problem.title + problem.hint


def test_a_proxy_is_used_but_not_for_loopback(server, make_server, tmp_path):
    proxy = make_server()
    proxy.put("f", CONTENT)
    os.environ.update(http_proxy=proxy.url, HTTP_PROXY=proxy.url, no_proxy="", NO_PROXY="")
    get("http://models.invalid/f", tmp_path / "far")
    assert {request["target"] for request in proxy.requests} == {"http://models.invalid/f"}
    proxy.reset()
    get(server.put("f", CONTENT), tmp_path / "near")
    assert proxy.requests == []


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_certificates_are_checked_and_encryption_is_never_dropped(server, make_server, tmp_path, monkeypatch):
    monkeypatch.setattr(web, "_certificates", REAL_CERTIFICATES)
    (tls, certificate), folder = self_signed(tmp_path), tmp_path / "models"
    secure = make_server(tls=tls)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        os.environ.pop(name, None)
    assert refused(secure.put("f", CONTENT), folder).code == "untrusted_certificate"
    os.environ["SSL_CERT_FILE"] = str(certificate)
    secure.redirects["/open"] = lambda: server.put("f", CONTENT)
    assert "without encryption" in refused(f"{secure.url}/open", folder).title
    get(f"{secure.url}/f", folder)


def test_any_faults_give_the_right_file_or_a_clear_error(server, monkeypatch):
    url, outcomes = server.put("f", CONTENT), []
    fault = st.sampled_from([name for name in FAULTS if name != "stall"] + [None] * 4)

    @settings(max_examples=int(os.environ.get("TRAY_TEST_EXAMPLES", 60)))
    @given(st.lists(fault, max_size=14), st.none() | fault, st.booleans(), st.sampled_from([1, 3, 8]))
    def holds(faults, always, size_known, connections):
        server.reset()
        server.faults.extend(faults)
        server.always = always
        size = len(CONTENT) if size_known else None
        monkeypatch.setattr(
            transfer.Ramp, "observe", lambda ramp, *_: setattr(ramp, "connections", connections)
        )
        with tempfile.TemporaryDirectory() as scratch:
            try:
                get(url, Path(scratch), size=size, patience=Patience(tries=4, first_pause=0))
                outcomes.append("right")
            except TrayError as error:
                outcomes.append(error.problem.code)
                assert not Path(scratch, "model.bin").exists()
                server.reset()
                get(url, Path(scratch), size=size)  # and nothing that was left spoils the next try

    holds()
    assert {"right", "download_mismatch", "download_failed"} <= set(outcomes)
