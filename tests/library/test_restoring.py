"""A model whose file has gone comes back as it was, and nothing else is touched."""

import os
from pathlib import Path

import pytest

from engine_runner.formats.model_header import quantisation
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import AddModel, ListModels, RestoreModel, VerifyModels
from engine_runner.storage.settings_file import SettingsFile
from tests.download.file_server import sha256
from tests.library.test_browse import write_gguf
from tests.standin import write_model


def refusal(app, request):
    with pytest.raises(TrayError) as caught:
        app.client.run(request)
    return caught.value.problem.code


@pytest.mark.everything
def test_a_download_and_a_file_of_ones_own_come_back(app, standin, server, tmp_path):
    app.configure(standin.executable, standin.model)
    content = write_model(tmp_path / "published.ninfer").read_bytes()
    added = app.client.run(AddModel(server.put("model.ninfer", content), sha256(content)))
    file = Path(added.path)
    assert refusal(app, RestoreModel(added.id, str(tmp_path / "published.ninfer"))) == "file_exists"

    status = file.stat()
    file.write_bytes(content[:-1] + b"!")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))  # as a failing disk would
    assert app.client.run(VerifyModels(id=added.id))[0].status == "damaged"
    assert "verified" in app.cli("models", "restore", added.id).stdout
    assert file.read_bytes() == content

    moved = standin.model.rename(tmp_path / "moved.ninfer")
    assert refusal(app, RestoreModel(standin.model.name)) == "model_missing"
    assert (
        refusal(app, RestoreModel(standin.model.name, str(write_gguf(tmp_path / "a.gguf"))))
        == "model_mismatch"
    )
    app.cli("models", "restore", standin.model.name, "--from", moved)
    assert SettingsFile(app.paths).read().model == str(moved)
    assert {model.path for model in app.client.call(ListModels())} == {str(file), str(moved)}


@pytest.mark.everything
def test_a_split_model_gets_only_its_missing_part_again(app, hub, tmp_path):
    names = [f"big-0000{part + 1}-of-00002.gguf" for part in range(2)]
    parts = {name: write_gguf(tmp_path / name, no=at, count=2).read_bytes() for at, name in enumerate(names)}
    hub.put_repo("owner/big", parts)
    added = app.client.run(AddModel(f"owner/big/{names[0]}"))
    first = Path(added.path)
    written = first.stat().st_mtime_ns
    first.with_name(names[1]).unlink()
    restored = app.client.run(RestoreModel(added.id))
    assert (restored.id, restored.status, first.stat().st_mtime_ns) == (added.id, "verified", written)


def test_quantisation_in_words():
    assert quantisation.of_gguf(15, "misnamed-Q8_0") == "4-bit (Q4_K_M)"
    assert quantisation.of_gguf(None, "Qwen3.8-27B-UD-Q5_K_XL") == "5-bit (Q5_K_XL)"
    assert quantisation.of_gguf((1, 2), "sha256-f16a") == ""
    mixed = [("Q4G64_F16S", 50), ("Q5G64_F16S", 40), ("BF16", 10), (None, 900)]
    assert quantisation.of_ninfer(mixed, "qwen3_8_27b") == "4 to 5-bit"
    assert quantisation.of_ninfer(mixed, "Qwen3.8-27B-GSQ-RCO-IQ3_S-ninfer-v3") == "3-bit (IQ3_S)"
    assert quantisation.of_ninfer([("ternary", 90), ("BF16", 30)], "bonsai") == ""
