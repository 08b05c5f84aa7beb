"""Downloads and searches against the hub's real habits: bound addresses, stale tokens and gates."""

import json
import os
from pathlib import Path

import pytest

from engine_runner.download import hub as hub_api
from engine_runner.download import transfer
from engine_runner.download.addresses import hub_url
from engine_runner.download.web import Web
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Caller
from tests.download.hub import COMMIT
from tests.download.test_download import CONTENT, get, refused, small_ranges  # noqa: F401
from tests.library.test_browse import write_gguf

ADDRESS = hub_url("owner/repo", COMMIT, "m.gguf")


def save_token(content):
    saved = Path.home() / ".cache" / "huggingface" / "token"
    saved.parent.mkdir(parents=True)
    saved.write_bytes(content)
    return saved


def test_one_redirect_serves_every_range_on_eight_connections(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer.Ramp, "observe", lambda ramp, *_: setattr(ramp, "connections", 8))
    hub.put_repo("owner/repo", {"m.gguf": CONTENT})
    get(ADDRESS, tmp_path)
    assert hub.cdn.refused_agents == []
    assert len({request["range"] for request in hub.cdn.requests}) == len(hub.cdn.requests) == 6
    assert len(hub.requests) == 2


def test_the_stand_in_does_bind_an_address_to_its_range(hub):
    hub.put_repo("owner/repo", {"m.gguf": CONTENT})
    web = Web()
    with web.opened(ADDRESS, {"Range": "bytes=0-0"}) as response:
        bound = str(response.url.copy_set_param("range", "bytes=0-0"))
    with web.opened(bound, {"Range": "bytes=1-1"}) as response:
        assert response.status_code == 403
    web.close()


@pytest.mark.parametrize("saved", [False, True])
def test_the_token_goes_to_the_hub_and_to_no_other_host(hub, tmp_path, saved):
    if saved:
        save_token(b"\xef\xbb\xbfhf_secret\r\n")
    else:
        os.environ["HF_TOKEN"] = "hf_secret"
    hub.put_repo("owner/repo", {"m.gguf": CONTENT}, token="hf_secret")
    get(ADDRESS, tmp_path)
    assert {request.get("authorization") for request in hub.requests} == {"Bearer hf_secret"}
    assert {request.get("authorization") for request in hub.cdn.requests} == {None}


def test_a_stale_token_stops_nothing_public_and_is_named_for_a_gated_model(app, hub, tmp_path):
    saved = save_token(b"hf_expired")
    weights = write_gguf(tmp_path / "m.gguf").read_bytes()
    hub.put_repo("owner/repo", {"m.gguf": weights})
    hub.put_repo("owner/gated", {"g.gguf": weights}, token="hf_current")

    offers = json.loads(app.cli("models", "browse", "owner", "--json").stdout)
    assert "owner/repo/m.gguf" in [offer["source"] for offer in offers]
    assert json.loads(app.cli("models", "add", "owner/repo", "--json").stdout)["verified"]

    said = app.cli("models", "add", "owner/gated", check=False, env={"COLUMNS": "500"}).stderr
    assert f"The token in {saved} was refused by Hugging Face" in said
    assert "hf_expired" not in said


@pytest.mark.parametrize("content", ["hf_tökén".encode(), b"\x81\x00\xff"])
def test_a_damaged_token_file_stops_nothing_public(hub, tmp_path, content):
    save_token(content)
    hub.put_repo("owner/repo", {"m.gguf": CONTENT})
    get(ADDRESS, tmp_path)


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({}, "Give a token of your Hugging Face account"),
        ({"HF_TOKEN": "hf_expired"}, "The token in HF_TOKEN was refused"),
        ({"HUGGING_FACE_HUB_TOKEN": "hf_other"}, "The token in HUGGING_FACE_HUB_TOKEN was used, and has no"),
        (Caller({"HF_TOKEN": "hf_current"}).with_hub_token("hf_typo").variables, "that you entered was ref"),
        ({"HF_TOKEN": "hf_current", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, "in HF_TOKEN was not sent"),
    ],
)
def test_a_gated_model_says_which_token_failed_and_how(hub, tmp_path, variables, advice):
    os.environ.update(variables)
    hub.tokens.add("hf_other")
    hub.put_repo("owner/repo", {"m.gguf": CONTENT}, token="hf_current")
    with pytest.raises(TrayError) as by_name:
        hub_api.resolve(hub_api.HubName("owner/repo", "main", ""), print)
    assert advice in by_name.value.problem.hint
    assert advice in refused(ADDRESS, tmp_path).hint


@pytest.mark.parametrize("status", [401, 403, 404])
def test_one_withheld_repository_does_not_fail_a_search(hub, status):
    for repo in ("owner/first", "owner/withheld", "owner/last"):
        hub.put_repo(repo, {"m.gguf": b""})
    hub.withheld["owner/withheld"] = status
    assert [found.id for found in hub_api.search("m", print)] == ["owner/first", "owner/last"]
