"""The version of the Visual C++ runtime, read from a real DLL of Microsoft's."""

import shutil
import sys
from pathlib import Path

import pytest

from engine_runner.catalogue.pins import EnginePin, Prerequisite
from engine_runner.library.prerequisites import missing_prerequisites
from engine_runner.protocol.operation import Caller

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")


def test_a_runtime_that_is_too_old_counts_as_missing(tmp_path):
    shutil.copy(Path(sys.base_prefix, "vcruntime140.dll"), tmp_path / "runtime.dll")

    def missing(version):
        need = Prerequisite(name="Runtime", install="get it", library="runtime.dll", version=version)
        return missing_prerequisites(
            EnginePin(id="e", conda="e", needs=(need,)), Caller({"PATH": str(tmp_path)})
        )

    assert missing("14.20") == ()
    assert missing("14.99") == ("Runtime 14.99 or newer: get it",)
