"""The doctor's checks of this computer, and of the machine on which the engine runs."""

import contextlib
import ipaddress
import os
import sys
from pathlib import Path

import psutil

from engine_runner.catalogue.lanes import version_key
from engine_runner.client.token import ClientToken
from engine_runner.download.disk import drive_of, free_bytes
from engine_runner.flows.doctor.facts import Facts, Finding, Status
from engine_runner.formats.units import format_bytes
from engine_runner.formats.wording import describe_state
from engine_runner.launch.cards import who_holds
from engine_runner.library.matching import glibc_obstacle, glibc_version
from engine_runner.library.places import models_folder
from engine_runner.library.prerequisites import CUDA_DRIVERS, missing_prerequisites
from engine_runner.profiles.options import number
from engine_runner.profiles.variables import gateway_port
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.storage.secrets import Secret, token_record
from engine_runner.system import nvml, qt_libraries
from engine_runner.system.ports import listen
from engine_runner.system.vault import KEYRING_NAME, NoKeyring
from engine_runner.system.wsl import MORE_MEMORY, inside_wsl, on_windows_side

_LIBRARY_CODES = (
    Code.LIBRARY_MISSING,
    Code.SYSTEM_TOO_OLD,
    Code.MISSING_DLL,
    Code.OUTDATED_DLL,
    Code.DAMAGED_DLL,
)
_GIB = 2**30
_OLDEST_NINFER_CARD = (7, 0)
_KEYRING_SECONDS = 5
_UPDATE_DRIVER = "Install NVIDIA's current driver. Under WSL install it in Windows, and none in Linux."
OF_THIS_COMPUTER = ("machine", "disk", "ports", "keyring", "omp", "agents")
"""The checks that still matter while the engine is elsewhere."""
_LINUX_DRIVER = Path("/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1")


def driver(facts: Facts) -> Finding:
    if notice := next(
        (each for each in facts.snapshot.notices if each.code == Code.DRIVER_NEEDS_RESTART), None
    ):
        return Finding("fail", notice.title, notice.advice)
    if not facts.snapshot.gpus:
        if facts.needs_card:
            return Finding("fail", "No NVIDIA driver answers, and NInfer needs one.", _UPDATE_DRIVER)
        return Finding("skipped", "No NVIDIA driver answers. llama.cpp does without one.")
    version = facts.snapshot.gpus[0].driver_version
    if version is None:
        return Finding("skipped", "The driver does not give its version.")
    floor = (facts.pin.min_driver if facts.pin else 0) or CUDA_DRIVERS[12]
    if version_key(version) < (floor,):
        status: Status = "fail" if facts.needs_card else "warn"
        return Finding(
            status, f"Driver {version} is older than {floor}, the least that will do.", _UPDATE_DRIVER
        )
    if facts.needs_card and not facts.pin and version_key(version) < (CUDA_DRIVERS[13],):
        return Finding(
            "warn",
            f"Driver {version} runs CUDA 12 builds only; CUDA 13 needs {CUDA_DRIVERS[13]}.",
            _UPDATE_DRIVER,
        )
    return Finding("pass", f"Driver {version}.")


def card(facts: Facts) -> Finding:
    if problem := facts.problems.get("card"):
        return Finding.of(problem)
    if not (facts.gpu and facts.snapshot.gpus):
        hidden = "CUDA_VISIBLE_DEVICES names no card." if facts.snapshot.gpus else "No NVIDIA card was found."
        remedy = Action("Check that `nvidia-smi -L` lists it, or set up llama.cpp.", "setup")
        return Finding("fail", hidden, remedy) if facts.needs_card else Finding("skipped", hidden)
    gpu = facts.gpu
    detail = f"{gpu.name or 'An NVIDIA card'} with {format_bytes(gpu.total_bytes)}"
    if capability := gpu.compute_capability:
        detail += ", compute capability {}.{}".format(*capability)
        built_for = facts.pin.compute if facts.pin else ()
        foreign = built_for and float("{}.{}".format(*capability)) not in built_for
        if foreign or (facts.needs_card and capability < _OLDEST_NINFER_CARD):
            remedy = Action("Run set-up, which offers the builds for this card.", "setup")
            return Finding("fail", f"{detail}: the engine is not built for it.", remedy)
    return Finding("pass", f"{detail}.")


def vram(facts: Facts) -> Finding:
    gpu, fit = facts.gpu, facts.fit
    if gpu is None or gpu.free_bytes is None:
        return Finding("skipped", "There is no card's memory to read.")
    free = format_bytes(gpu.free_bytes)
    if fit is None or fit.verdict == "unknown":
        return Finding("pass", f"{free} is free.")
    detail = f"{fit.profile} needs about {format_bytes(fit.vram_bytes)}, and {free} is free."
    if fit.verdict in ("fits", "tight"):
        return Finding("pass", detail)
    if facts.snapshot.engine_pid and gpu.engine_bytes is None:
        return Finding("skipped", "The engine is running, and its share of the card is not known.")
    others = [each for each in nvml.read_processes(gpu.uuid) or () if each.pid not in facts.engine_pids]
    fitting = f"A start should fit with {fit.kept_in_words}. " if fit.verdict == "steps_down" else ""
    return Finding(
        "warn",
        f"{detail} {who_holds(gpu, others)}".rstrip(),
        Action(f"{fitting}Close programs that use the card, or see what fits.", "profiles fit"),
    )


def ram(facts: Facts) -> Finding:
    detail = f"{format_bytes(facts.free_ram)} of {format_bytes(psutil.virtual_memory().total)} is free"
    fit = facts.fit
    if fit and fit.pinned_ram_bytes:
        detail += f", and {fit.profile} pins about {format_bytes(fit.pinned_ram_bytes)}"
    if (fit and fit.ram_fits is False) or facts.free_ram < _GIB:
        in_wsl = f" {MORE_MEMORY}" if inside_wsl() else ""
        remedy = f"Close other programs, or make the host cache smaller in a copy of the profile.{in_wsl}"
        return Finding("warn", f"{detail}.", remedy)
    return Finding("pass", f"{detail}.")


def disk(facts: Facts) -> Finding:
    paths = facts.client.paths
    checkpoints = number(facts.setup.profile.options, "session-checkpoint-quota-mib") if facts.setup else 0
    wanted = {
        paths.state: _GIB,
        models_folder(paths, facts.settings): _GIB,
        paths.data: _GIB + checkpoints * 2**20,
    }
    for folder, least in wanted.items():
        if (free := free_bytes(folder)) < least:
            return Finding(
                "fail" if free < _GIB // 20 else "warn",
                f"{drive_of(folder)} has {format_bytes(free)} free, and {format_bytes(least)} may be needed.",
                Action("Free some space there. The largest files are the models.", "models list"),
            )
        if folder.exists() and not os.access(folder, os.W_OK):
            return Finding(
                "fail", f"{folder} cannot be written.", "Give your account the right to change it."
            )
    drives = {str(drive_of(folder)): free_bytes(folder) for folder in wanted}
    return Finding(
        "pass", ", ".join(f"{format_bytes(free)} free on {drive}" for drive, free in drives.items())
    )


def libraries(facts: Facts) -> Finding:
    if (problem := facts.problems.get("engine")) and problem.code in _LIBRARY_CODES:
        return Finding.of(problem)
    # An answer to --help proves the libraries, but ninfer-all's launcher gives it without its back end.
    proved = facts.build and (not facts.build.family.calibrates or facts.snapshot.state == "ready")
    if facts.pin and not proved:
        if too_old := glibc_obstacle(facts.pin.min_glibc, glibc_version()):
            remedy = Action("Use a newer release of your distribution, or choose another set-up.", "setup")
            return Finding("fail", f"This Linux is too old for the engine. {too_old}", remedy)
        if missing := missing_prerequisites(facts.pin, facts.caller, program=facts.settings.engine):
            return Finding("fail", "The engine needs more than is installed.", "; ".join(missing))
    if sys.platform == "linux" and qt_libraries.has_screen():
        try:
            qt_libraries.require_qt_libraries()
        except TrayError as error:
            return Finding.of(error.problem, "warn")
    if proved:
        return Finding("pass", "The engine finds its libraries.")
    if facts.build and facts.pin:
        return Finding("pass", "The libraries that the engine is known to need are here.")
    if facts.build:
        return Finding("skipped", "This engine loads its libraries only when it starts.")
    return Finding("skipped", "There is no engine that runs.")


def ports(facts: Facts) -> Finding:
    port = gateway_port(facts.caller) or facts.settings.port
    snapshot = facts.snapshot
    if snapshot.runner_pid is None or snapshot.endpoint is None:
        listen(port).close()
        return Finding("pass", f"Port {port} is free for the gateway.")
    if exposed := _exposed_address(facts.engine_pids):
        return Finding(
            "fail",
            f"The engine listens on {exposed}, where other machines can reach it.",
            Action("Take --host out of the wrapper script, then restart the engine.", "restart"),
        )
    return Finding("pass", f"The gateway is at {snapshot.endpoint}.")


def keyring(facts: Facts) -> Finding:
    paths = facts.client.paths
    store = token_record(paths).read().store
    if store == "file":
        return Finding("pass", ClientToken(paths).location())
    try:
        token = Secret(paths).read("keyring", _KEYRING_SECONDS)
    except NoKeyring:
        if store == "keyring":
            remedy = Action("Do this in your desktop session, or make a new token.", "token --rotate")
            return Finding(
                "fail", f"The token is in {KEYRING_NAME}, which this session cannot reach.", remedy
            )
        return Finding("pass", "There is no keyring, so the token will go in a file that only you can read.")
    if store == "keyring" and token is None:
        return Finding("warn", f"The token has gone from {KEYRING_NAME}.", Action("Make a new one.", "token"))
    return Finding("pass", ClientToken(paths).location())


def _exposed_address(pids: frozenset[int]) -> str | None:
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            for link in psutil.Process(pid).net_connections("tcp"):
                if link.status == psutil.CONN_LISTEN and not ipaddress.ip_address(link.laddr[0]).is_loopback:
                    return f"{link.laddr[0]}:{link.laddr[1]}"
    return None


def machine(facts: Facts) -> Finding:
    snapshot, active = facts.snapshot, facts.snapshot.machine
    if active.kind == "local":
        return _wsl(facts) if inside_wsl() else Finding("pass", "The engine runs on this computer.")
    if active.connection == "closed":
        return Finding(
            "skipped", f"The background service is not running, so nothing is connected to {active.name}."
        )
    if snapshot.error:
        return Finding.of(snapshot.error)
    there = (
        ""
        if active.kind == "attached"
        else f" `ninfer-tray machines run {active.name} -- doctor` examines it."
    )
    return Finding("pass", f"{active.name} is {active.connection}: {describe_state(snapshot)}.{there}")


def _wsl(facts: Facts) -> Finding:
    if not facts.snapshot.gpus and _LINUX_DRIVER.exists() and nvml.WSL_LIBRARY.exists():
        return Finding(
            "fail",
            "A Linux NVIDIA driver is installed in WSL, where it hides the one that Windows supplies.",
            "Remove the nvidia-driver and libnvidia-compute packages here, then run `wsl --shutdown`.",
        )
    if not facts.snapshot.gpus and facts.needs_card:
        return Finding(
            "fail",
            "WSL cannot see the card.",
            "Install NVIDIA's driver in Windows, check that `wsl --list --verbose` says version 2, and run "
            "`wsl --shutdown`. Install no driver in Linux.",
        )
    files = (facts.settings.model, facts.settings.models_dir, facts.client.paths.data)
    if slow := next((path for path in files if path and on_windows_side(path)), None):
        return Finding(
            "warn",
            f"{slow} is on a Windows drive, which WSL reads slowly.",
            Action("Move the models under your Linux home folder.", "models move"),
        )
    memory = f"WSL's virtual machine has {format_bytes(psutil.virtual_memory().total)} of RAM."
    if facts.fit and facts.fit.ram_fits is False:
        return Finding("warn", f"{memory} That is too little for {facts.fit.profile}.", MORE_MEMORY)
    stays_up = "WSL stops when its last terminal closes, unless NInfer Tray on Windows is using it."
    return Finding("pass", f"{memory} {stays_up}")
