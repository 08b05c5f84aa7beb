"""Windows failures in words. These are pure, so they run everywhere."""

import errno
import socket

import pytest

from engine_runner.protocol.errors import TrayError
from engine_runner.system import ports
from engine_runner.system.commands import batch_command
from engine_runner.system.windows.failures import explain_exit, explain_spawn_error


def windows_error(number, code=errno.EINVAL):
    error = OSError(code, "refused")
    error.winerror = number
    return error


@pytest.mark.parametrize("code", [3221225781, -1073741515])
def test_a_missing_dll_is_named_in_hex_whatever_the_sign(code):
    problem = explain_exit(code)
    assert problem.code == "missing_dll"
    assert "0xC0000135" in problem.title
    assert "Visual C++" in problem.hint


def test_an_abort_is_left_to_the_engines_own_last_words():
    assert explain_exit(0xC0000409) is None


@pytest.mark.parametrize(
    ("number", "present", "code"),
    [
        (225, True, "engine_quarantined"),
        (226, False, "engine_quarantined"),
        (2, False, "engine_missing"),
        (4551, True, "engine_blocked"),
    ],
)
def test_a_scanners_or_a_policys_doing_is_named(tmp_path, number, present, code):
    program = tmp_path / "ninfer-serve.exe"
    if present:
        program.touch()
    problem = explain_spawn_error(program, windows_error(number))
    assert problem.code == code
    assert str(program) in problem.title
    assert "Windows Security" in problem.hint


def test_a_reserved_port_is_told_from_one_in_use(monkeypatch):
    def refusal(port):
        with pytest.raises(TrayError) as caught:
            ports.listen(port)
        return caught.value.problem

    def forbid(*_):
        raise windows_error(10013, errno.EACCES)

    with ports.listen(0) as holder:
        port = holder.getsockname()[1]
        assert refusal(port).code == "port_in_use"
        monkeypatch.setattr(socket.socket, "bind", forbid)
        assert refusal(port).code == "port_in_use"  # what Windows says of another's exclusive port
    reserved = refusal(port)
    assert reserved.code == "port_reserved"
    assert "Hyper-V" in reserved.title
    assert "excludedportrange" in reserved.hint


def test_cmd_is_never_shown_a_percent_sign_or_a_line_break():
    line, variables = batch_command("cmd.exe", ["serve.cmd", "100%PATH%"])
    assert line == '"cmd.exe" /d /v:off /s /c "serve.cmd "%TRAY_ARGUMENT_1%""'
    assert variables == {"TRAY_ARGUMENT_1": "100%PATH%"}
    with pytest.raises(OSError, match="line break"):
        batch_command("cmd.exe", ["serve.cmd", "a\nb"])
