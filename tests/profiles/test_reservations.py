"""The estimate and the stand-in against what a real August engine reserved (Neroued/ninfer at a05746aa)."""

import json
import re

import pytest

from engine_runner.flows.doctor import examine
from engine_runner.protocol.profiles import EstimateFit
from tests.standin.test_strictness import refusal

MIB, GIB = 2**20, 2**30
RESERVED = [
    ("wsl-4090", {}, 4_532_788_480),
    ("wsl-4090", {"max-concurrency": 2}, 4_851_586_304),
    ("wsl-4090", {"prefill-chunk": 1024}, 4_628_507_904),
    ("wsl-4090", {"no-cuda-graph": False}, 4_618_771_712),
    ("wsl-4090", {"spec": "none"}, 4_281_170_688),
    ("wsl-4090", {"vision": True}, 6_997_693_440),
    # No constant was taken from these three.
    ("wsl-4090", {"prefill-chunk": 4096}, 5_202_824_448),
    ("wsl-4090", {"max-context": 99_328}, 3_981_301_504),
    ("kit-3090", {}, 4_164_056_320),
]


def test_the_estimate_before_and_after_the_engine_is_installed(app, standin):
    for is_installed in (False, True):
        if is_installed:
            app.configure(standin.executable, standin.model)
        for profile, options, reserved in RESERVED:
            (fit,) = app.client.call(EstimateFit(id=profile, options=options)).fits
            assert fit.runtime_bytes + fit.spare_state_bytes == pytest.approx(reserved, rel=0.001), options


def test_the_stand_in_asks_for_as_much(rig):
    made = rig("august", vram_total_mib=18_000)
    for profile, options, reserved in RESERVED:
        argv = made.plan(profile, {"NINFER_OPTIONS": json.dumps(options)}).argv
        message = refusal(made.engine, *argv[argv.index("--log-stats-interval-ms") :])
        assert int(re.search(r"requires (\d+) bytes", message)[1]) == pytest.approx(reserved, abs=MIB / 4)


def test_the_doctor_does_not_pass_a_shortfall(app, standin, fake_nvml):
    app.configure(standin.executable, standin.model, "wsl-4090")
    need = app.client.call(EstimateFit(id="wsl-4090")).fits[0].vram_bytes
    app.client.quit()
    for spare, status in ((-0.3 * GIB, "warn"), (0.3 * GIB, "pass")):
        fake_nvml.change(total_bytes=24 * GIB, reserved_bytes=0, used_bytes=int(24 * GIB - need - spare))
        (check,) = (check for check in examine(app.client).checks if check.name == "vram")
        assert check.status == status, check.detail
