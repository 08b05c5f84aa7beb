"""Archives, source builds and the Oh My Pi binary."""

import io
import os
import shutil
import stat
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import py7zr
import pytest
from msgspec import structs

from engine_runner.catalogue.lanes import built_in, combine
from engine_runner.catalogue.pins import EnginePin, FilePin, OmpPin, Prerequisite, SourcePin
from engine_runner.download.work import Work
from engine_runner.library.engine_sources import engine_pin
from engine_runner.library.install.checksums import parse_checksums
from engine_runner.library.install.unpack import Unpack, unpack, volumes_of
from engine_runner.library.matching import read_computer, this_system
from engine_runner.library.omp_binary import install_omp
from engine_runner.library.prerequisites import missing_prerequisites
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import InstallEngine
from engine_runner.protocol.operation import Caller
from tests.download.file_server import noise, sha256
from tests.library.loopback_catalogue import tar_of

SERVER = "ninfer-serve.exe" if sys.platform == "win32" else "ninfer-serve"
FILES = {f"top/{SERVER}": b"launcher", f"top/backends/cuda13/{SERVER}": noise(5000)}
LISTED = FILES | {"top/SHA256SUMS.txt": f"{sha256(b'launcher')}  {SERVER}\n".encode("utf-16")}
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")


def zip_of(files, mode=0):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as zipped:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            zipped.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def seven_zip_of(files):
    packed = io.BytesIO()
    with py7zr.SevenZipFile(packed, "w", filters=[{"id": py7zr.FILTER_LZMA2, "preset": 0}]) as archive:
        for name, content in files.items():
            archive.writestr(content, "placeholder")
            archive.header.files_info.files[-1]["filename"] = name  # its writer would refuse a bad one
    return packed.getvalue()


def tar_with(kind, target=""):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        entry = tarfile.TarInfo("entry")
        entry.type, entry.linkname = kind, target
        tar.addfile(entry)
    return packed.getvalue()


def split(content, folder, count):
    size = len(content) // count + 1
    for number in range(count):
        (folder / f"release.7z.{number + 1:03}").write_bytes(content[number * size : (number + 1) * size])
    return folder / "release.7z.001"


def unpacked(content, tmp_path, volumes=1, **limits):
    names = tuple(map(str, volumes_of(split(content, tmp_path, volumes))))
    unpack(Unpack(names, str(tmp_path / "deep" / "out"), "engine", **limits), lambda _: None)
    root = tmp_path / "deep" / "out"
    return {
        path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }


def refusal(content, tmp_path, **options):
    with pytest.raises(TrayError) as caught:
        unpacked(content, tmp_path, **options)
    assert [path.name for path in (tmp_path / "deep").iterdir()] == ["out"]
    assert not (tmp_path / "escaped").exists()
    return caught.value.problem.code


FORMATS = pytest.mark.parametrize("pack", [tar_of, zip_of, seven_zip_of])


@FORMATS
@pytest.mark.parametrize("volumes", [1, 3])
def test_each_format_whole_or_split(tmp_path, pack, volumes):
    assert unpacked(pack(LISTED), tmp_path, volumes) == LISTED


@FORMATS
@pytest.mark.parametrize("name", ["../escaped", "a/../../../escaped", "..\\escaped", "a/NUL.txt", None])
def test_no_path_leaves_the_folder(tmp_path, pack, name):
    assert refusal(pack({name or str(tmp_path / "escaped"): b"x"}), tmp_path) == "unsafe_archive"


@FORMATS
@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"big": bytes(20_000)}, "unsafe_archive"),
        (LISTED | {f"top/{SERVER}": b"tampered"}, "archive_checksum"),
        ({"top/SHA256SUMS.txt": LISTED["top/SHA256SUMS.txt"]}, "archive_checksum"),
    ],
    ids=["too large", "wrong file", "missing file"],
)
def test_the_size_limit_and_the_inner_checksum_list(tmp_path, pack, files, code):
    assert refusal(pack(files), tmp_path, max_bytes=10_000) == code


@FORMATS
def test_a_missing_volume(tmp_path, pack):
    assert refusal(pack(FILES)[:3000], tmp_path) == "bad_archive"


@posix_only
@pytest.mark.parametrize(
    "content",
    [
        tar_of({}, [("link", "../..")]),
        tar_of({}, [("link", "/")]),
        tar_of({}, [("a", "."), ("a/b", "..")]),
        tar_of({}, [("b", "a/.."), ("a", ".")]),
        tar_of({"link/escaped": b"x"}, [("link", "../..")]),
        tar_with(tarfile.LNKTYPE, "../../release.7z.001"),
        tar_with(tarfile.FIFOTYPE),
        zip_of({"link": b"../.."}, stat.S_IFLNK | 0o777),
    ],
    ids=range(8),
)
def test_no_link_leaves_the_folder(tmp_path, content):
    assert refusal(content, tmp_path) in ("unsafe_archive", "bad_archive")


@posix_only
def test_a_library_keeps_its_links(tmp_path):
    content = tar_of({"lib/a.so.1": b"code"}, [("bin/a.so", "../lib/a.so.1")])
    assert unpacked(content, tmp_path)["bin/a.so"] == b"code"


def test_the_joined_copy_that_tar_needs_is_counted_as_room(tmp_path, monkeypatch):
    def unsupported(*_):
        raise py7zr.UnsupportedCompressionMethodError(b"", "BCJ2")

    content = seven_zip_of({SERVER: noise(90_000)})
    monkeypatch.setattr(py7zr.SevenZipFile, "extractall", unsupported)
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    monkeypatch.setattr("engine_runner.library.install.unpack._tar_that_reads_7z", lambda: "tar")
    monkeypatch.setattr("engine_runner.download.disk.free_bytes", lambda _: 120_000)
    assert refusal(content, tmp_path) == "disk_full"


@pytest.mark.skipif(not (shutil.which("7zz") or shutil.which("7z")), reason="needs 7-Zip")
def test_what_py7zr_cannot_read_goes_to_7zip(tmp_path):
    (tmp_path / SERVER).write_bytes(noise(9000))
    tool = shutil.which("7zz") or shutil.which("7z")
    subprocess.run([tool, "a", "-mf=BCJ2", "made.7z", SERVER], cwd=tmp_path, check=True, capture_output=True)
    assert unpacked((tmp_path / "made.7z").read_bytes(), tmp_path, 2) == {SERVER: noise(9000)}


def test_a_checksum_list_may_be_longer_than_other_texts(tmp_path):
    listing = f"# {'x' * 2 * 2**20}\n{sha256(b'launcher')}  {SERVER}\n".encode()
    assert unpacked(zip_of({SERVER: b"launcher", "SHA256SUMS.txt": listing}), tmp_path)[SERVER] == b"launcher"


def test_checksum_lists_as_people_write_them():
    text = f"# release\r\n{'A' * 64} *.\\bin\\a b.exe\r\nSHA256 (./c) = {'b' * 64}\r\n"
    assert parse_checksums(text) == {"bin/a b.exe": "a" * 64, "c": "b" * 64}


def test_a_release_without_a_pinned_hash_takes_its_own_checksum_file(stores, server):
    content = zip_of(LISTED)
    volume = FilePin(url=server.put("engine.zip", content))
    checksums = server.put("SUMS", f"{sha256(content)}  dist/engine.zip\n".encode())
    pin = EnginePin(id="new", archive=(volume,), checksums=checksums, options={"deployment-profile": "p"})
    with pytest.raises(TrayError, match="SHA-256 that its release states"):
        stores.engines.install(structs.replace(pin, server_sha256="0" * 64), Work())
    assert stores.engines.entries(None) == ()
    program = Path(stores.engines.install(pin, Work()).path)
    assert program.read_bytes() == b"launcher"
    assert os.access(program, os.X_OK)
    assert stores.inventory.launch_options(program) == {"deployment-profile": "p"}
    assert [path.name for path in (stores.paths.data / "engines").iterdir()] == ["new"]
    assert sum(request["target"] == "/engine.zip" for request in server.requests) == 1


def test_local_volumes_are_installed_and_left_in_place(stores, tmp_path):
    first, work = split(tar_of(FILES), tmp_path, 2), Work()

    def install(*hashes):
        pin = engine_pin(
            InstallEngine(str(first), hashes), stores.catalogue(), read_computer(None, work.caller), work
        )
        return stores.engines.install(pin, work)

    with pytest.raises(TrayError, match="does not have the SHA-256"):
        install("0" * 64, "1" * 64)
    assert Path(install().path).read_bytes() == b"launcher"
    assert first.exists()


def test_each_missing_prerequisite_comes_with_its_command(tmp_path):
    old = Prerequisite(
        name="Python", program=Path(sys.executable).name, version="99", install="get a newer one"
    )
    pin = EnginePin(id="a", source=SourcePin(repository="unused", commit="0" * 40), needs=(old,))
    missing = missing_prerequisites(pin, Caller({"PATH": str(tmp_path)}))
    assert [line.partition(":")[0] for line in missing] == [
        *("Git", "CMake", "Ninja", "A C++ compiler", "Python 99 or newer")
    ]
    assert all("install" in line for line in missing[:4])


def test_a_pinned_commit_is_built_with_cmake_and_ninja(stores, tmp_path):
    pin = EnginePin(id="tools", source=SourcePin(repository="unused", commit="0" * 40))
    if missing := missing_prerequisites(pin, Caller.current()):
        (pytest.fail if os.environ.get("CI") and sys.platform == "linux" else pytest.skip)(str(missing))

    def git(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True).strip()

    def commit(body):
        (tmp_path / "main.c").write_text(body)
        git("add", ".")
        git("commit", "-qm", "Change")
        return git("rev-parse", "HEAD")

    def build(revision):
        request = InstallEngine(str(tmp_path), commit=revision, cmake=("-DCMAKE_C_FLAGS=-DANSWER=42",))
        work = Work(reports.append)
        return stores.engines.install(
            engine_pin(request, stores.catalogue(), read_computer(None, work.caller), work), work
        )

    reports = []
    git("init", "-q")
    project = "cmake_minimum_required(VERSION 3.16)\nproject(small C)\nadd_executable(ninfer-serve main.c)\n"
    (tmp_path / "CMakeLists.txt").write_text(project)
    pinned, broken = commit("int main(void) { return ANSWER; }"), commit("#error broken later")
    assert subprocess.run([build(pinned).path], check=False).returncode == 42
    assert ("Compiling", 2, 2) in [(report.phase, report.done, report.total) for report in reports]
    with pytest.raises(TrayError, match="Compiling failed") as caught:
        build(broken)
    assert any("broken later" in line for line in caught.value.problem.details)
    assert len(stores.engines.entries(None)) == 1


def test_oh_my_pi_is_installed_where_the_app_finds_it(stores, server):
    pin = OmpPin(
        version="99.0.0", system=this_system(), url=server.put("omp", b"agent"), sha256=sha256(b"agent")
    )
    catalogue = combine([built_in(), structs.replace(built_in(), omp=(pin,))])
    program = install_omp(stores.paths, stores.inventory, catalogue, Work())
    assert stores.inventory.installed_omp() == program
    assert program.read_bytes() == b"agent"
    assert os.access(program, os.X_OK)
