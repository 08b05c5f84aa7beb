"""Every exit code that the system chooses, from a launch that really ends with it."""

import sys

from tests.families.failure_lines import STALL
from tests.families.test_failing_launches import ABORT, failed_start
from tests.standin import install_standin
from tests.support.turns import ask

WINDOWS = {
    0xC0000135: ("missing_dll", "Visual C++"),
    0xC0000139: ("outdated_dll", "Visual C++"),
    0xC0000138: ("outdated_dll", "Visual C++"),
    0xC000007B: ("damaged_dll", "not 64-bit"),
    0xC0000142: ("dll_failed", "Restart Windows"),
    0xC0000906: ("engine_quarantined", "Protection history"),
    0xC0000022: ("engine_blocked", "denied access"),
    0xC000001D: ("unsupported_cpu", "processor"),
    0xC0000017: ("out_of_ram", "page file"),
    0xC000012D: ("out_of_ram", "page file"),
    0xC0000006: ("disk_fault", "drive"),
    0xC000013A: ("engine_killed", "log-off"),
    0xC0000005: ("engine_crashed", "access violation"),
    0xC00000FD: ("engine_crashed", "stack overflow"),
    0xC0000374: ("engine_crashed", "corrupt heap"),
}
POSIX = {
    -9: ("engine_killed", "RAM runs out"),
    137: ("engine_killed", "RAM runs out"),  # the same, from behind a wrapper script
    -15: ("engine_killed", "another program"),
    -4: ("unsupported_cpu", "processor"),
    -7 if sys.platform == "linux" else -10: ("disk_fault", "drive"),
    -11: ("engine_crashed", "segmentation fault"),
}
CODES = {**(WINDOWS if sys.platform == "win32" else POSIX), ABORT: ("engine_exited", "aborted")}


def test_every_exit_code_is_explained_at_the_help_and_at_the_launch(app, standin):
    app.configure(standin.executable, standin.model)
    for fail in ("loader", "last_words"):
        for exit_code, (code, words) in CODES.items():
            problem = failed_start(app, standin, "its last line", fail=fail, exit_code=exit_code)
            assert (problem.code, problem.details[-1]) == (code, "its last line"), (fail, exit_code)
            assert words in f"{problem.title} {problem.hint}"
        assert len(standin.launches()) == (0 if fail == "loader" else len(CODES))


def test_ninfer_all_s_own_exits_are_explained(app, tmp_path):
    standin = install_standin(tmp_path / "engine", "all", crash="before_headers")
    app.configure(standin.executable, standin.model, profile="tuned-mtp")
    for line, exit_code, words in (("", 2, "cannot recover from"), (STALL, ABORT, "stopped finishing")):
        standin.configure_next({"last_words": line, "exit_code": exit_code}, {"crash": None})
        app.client.restart()
        assert ask(app).status_code == 200
        assert words in next(
            each.hint for each in app.client.status().notices if each.code == "engine_crashed"
        )
