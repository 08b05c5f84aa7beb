"""An engine that was built against a newer C library than this machine's."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from engine_runner.catalogue.lanes import version_key
from engine_runner.download.work import Work
from engine_runner.library.install import c_library
from engine_runner.library.matching import glibc_version, this_system
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import InstallEngine
from tests.library.loopback_catalogue import tar_of
from tests.standin import install_standin

pytestmark = pytest.mark.skipif(
    this_system() != "linux-x64" or not shutil.which("cc"), reason="needs Linux on x64 and a C compiler"
)

# As in ninfer-all, a small launcher loads the back end that lies beside the running executable.
LAUNCHER = r"""
#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char self[4096] = {0}, path[8192];
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) return 1;
    sprintf(path, "%s/backends/cuda13/libninfer-runtime.so", dirname(self));
    void *runtime = dlopen(path, RTLD_NOW);
    if (!runtime) return fprintf(stderr, "ninfer-serve: Cannot load %s: %s\n", path, dlerror()), 1;
    return ((int (*)(char **))dlsym(runtime, "serve"))(argv);
}
"""
# strlcpy came with glibc 2.38. The serving itself is the stand-in's.
RUNTIME = r"""
#include <stddef.h>
#include <unistd.h>
size_t strlcpy(char *, const char *, size_t);
int serve(char **argv) {
    static char program[4096];
    strlcpy(program, STANDIN, sizeof program);
    argv[0] = program;
    return execv(program, argv);
}
"""


def compile_c(source, output, *arguments):
    output.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-fno-builtin", "-x", "c", "-", "-x", "none", *map(str, arguments), "-o", output]
    subprocess.run(command, input=source, text=True, check=True, capture_output=True)
    return output


def build_release(folder, standin, libc):
    runtime = folder / "backends" / "cuda13" / "libninfer-runtime.so"
    compile_c(RUNTIME, runtime, "-shared", "-fPIC", "-nostdlib", f'-DSTANDIN="{standin}"', libc)
    return compile_c(LAUNCHER, folder / "ninfer-serve", "-ldl")


def libc_of_the_future(folder):
    (script := folder / "versions").write_text("GLIBC_2.99 { global: strlcpy; };")
    linking = ("-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,libc.so.6,--version-script={script}")
    return compile_c("void strlcpy(void) {}", folder / "future" / "libc.so.6", *linking)


def test_a_program_that_this_system_can_load_is_left_as_it_is(tmp_path):
    program = compile_c(LAUNCHER, tmp_path / "release" / "ninfer-serve", "-ldl")
    assert c_library.runnable(program, tmp_path / "downloads", Work()) == program
    assert list(tmp_path.rglob("*")) == [program.parent, program]


def test_a_back_end_that_no_library_to_be_had_can_load_is_refused_with_what_it_needs(tmp_path, monkeypatch):
    def copy_the_systems(target, *_):
        target.mkdir()
        shutil.copy(c_library.c_library().system_loader, target)

    monkeypatch.setattr(c_library, "fetch_libraries", copy_the_systems)
    program = build_release(tmp_path / "release", sys.executable, libc_of_the_future(tmp_path))
    with pytest.raises(TrayError, match=r"needs GLIBC_2\.99") as caught:
        c_library.runnable(program, tmp_path / "downloads", Work())
    assert caught.value.problem.code == "system_too_old"


@pytest.mark.network
@pytest.mark.everything
@pytest.mark.skipif(version_key(glibc_version() or "") >= (2, 38), reason="this C library is not too old")
def test_an_engine_for_a_newer_linux_is_installed_and_serves(app, tmp_path):
    c_library.fetch_libraries(tmp_path / "newer", tmp_path / "downloads", Work())
    standin = install_standin(tmp_path / "standin", "all")
    release = tmp_path / "release"
    program = build_release(release, standin.executable, tmp_path / "newer" / "libc.so.6")
    assert "GLIBC_2.38' not found" in subprocess.run([program], capture_output=True, text=True).stderr
    files = {
        str(path.relative_to(tmp_path)): path.read_bytes() for path in release.rglob("*") if path.is_file()
    }
    (archive := tmp_path / "ninfer-linux.tar.gz").write_bytes(tar_of(files))

    engine = app.client.run(InstallEngine(str(archive)))
    app.cli("setup", "--yes", "--engine", engine.id, "--model", standin.model, "--profile", "agent-dflash2")
    app.client.start()
    question = {"model": "qwen3.8-27b", "messages": [{"role": "user", "content": "Say pong"}]}
    with app.http() as http:
        assert http.post("/v1/chat/completions", json=question).is_success
    app.client.stop()
    assert standin.stops()[-1]["how"] == "SIGTERM"
    assert Path(engine.path).name == "ninfer-serve.sh"
