"""Launchers that keep their options in a file, and such files alone."""

import pytest

from engine_runner.profiles.edits import ProfileEdits
from engine_runner.profiles.store import ProfileStore
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.profiles import ImportProfile
from engine_runner.system.paths import Paths

TOML = """[engine]
max_context = 98304
max_concurrency = 2
kv_dtype = "int8"
[speculative]
backend = "mtp"
draft_tokens = 3
"""
INI = "; Mine\nmodel = m.ninfer\nmax-context = 98304\nmax-concurrency = 2\nkv-dtype = 'int8'\nspec = mtp\ndraft-tokens = 3\n"  # noqa: E501
OPTIONS = {
    "max-context": "98304",
    "max-concurrency": "2",
    "kv-dtype": "int8",
    "spec": "mtp",
    "draft-tokens": "3",
}
PRESETS = """version = 1
[*]
c = 8192
jinja = true
[small]
model = /m/small.gguf
[org/Big-GGUF:Q8_0]
model = /m/big.gguf
LLAMA_ARG_CTX_SIZE = 65536
ngl = 99
flash-attn = true
mmap = false
load-on-startup = true
"""


@pytest.fixture
def kit(tmp_path):
    (folder := tmp_path / "my kit").mkdir()
    return folder


@pytest.fixture
def imported(tmp_path, kit):
    """Imports a text that lies in the kit, from another folder. Gives the profile and its notices."""
    paths = Paths.under(tmp_path / "home")

    def run(text):
        request = ImportProfile("mine", text, script_folder=str(kit), caller=Caller({}, str(tmp_path)))
        try:
            notices = ProfileEdits(paths).import_text(request)
        except TrayError:
            assert "mine" not in ProfileStore(paths).ids()
            raise
        return ProfileStore(paths).get("mine"), " ".join(notice.title for notice in notices)

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"), [("ninfer.local.toml", TOML), ("mine.ini", INI)], ids=["toml", "ini"]
)
def test_config_is_followed_and_flags_beside_it_win(imported, kit, name, text, encoding):
    (kit / name).write_text(text, encoding=encoding, newline="\r\n")
    profile, said = imported(f'cd "$(dirname "$0")"\n./ninfer-serve --max-concurrency 1 --config {name}\n')
    assert (profile.options, profile.extra) == (OPTIONS | {"max-concurrency": "1"}, ())
    assert "--config" not in said


@pytest.mark.parametrize("text", [TOML, INI], ids=["toml", "ini"])
def test_such_a_file_is_read_alone(imported, text):
    assert imported(text)[0].options == OPTIONS


def test_a_later_file_wins(imported, kit):
    (kit / "a.ini").write_text(INI)
    (kit / "b.json").write_text('{"kv-dtype": "rk4v4", "vision": true}')
    profile, _ = imported("ninfer-serve --config=a.ini --config b.json")
    assert profile.options == OPTIONS | {"kv-dtype": "rk4v4", "vision": "on"}


def test_toml_with_units_defaults_paths_and_a_key_starts_on_its_build(imported, kit, rig):
    (kit / "tools.jinja").touch()
    profile, said = imported("""
        [model]
        path = "m.ninfer"
        chat_template = "tools.jinja"
        vision = false
        [engine]
        max_context = 65536
        memory_headroom = "256MiB"
        prefill_chunk = "default"
        cuda_graph = false
        [speculative]
        backend = "none"
        draft_tokens = 0
        proposal_head = "full"
        [generation.sampling]
        temperature = 0.0
        top_k = "model"
        [server]
        api_key = "hush-hush"
        cors = false
        [cli]
        prompt = "Hello"
    """)
    assert profile.options == {
        "chat-template": str(kit / "tools.jinja"),
        "max-context": "65536",
        "kv-headroom-mib": "256",
        "kv-capacity": "auto",
        "no-cuda-graph": "on",
        "temperature": "0.0",
    }
    assert "hush" not in said + profile.path.read_text()
    made = rig("toml")
    assert (
        made.start(made.write_profile("mine", profile.path.read_text())).value("--memory-headroom")
        == "256MiB"
    )


@pytest.mark.parametrize(
    "text", [PRESETS, "llama-server --models-preset presets.ini --port 1"], ids=["alone", "named"]
)
def test_llama_servers_presets(imported, kit, text):
    (kit / "presets.ini").write_text(PRESETS)
    profile, said = imported(text)
    assert (profile.engine, profile.extra) == ("llama.cpp", ("--no-mmap",))
    assert profile.options == {"ctx-size": "65536", "jinja": "on", "n-gpu-layers": "99", "flash-attn": "on"}
    assert "2 commands. Number 2 was taken, with /m/big.gguf" in said


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no file"), ("[engine]\nmax_context = ", "not valid TOML"), ("Dear reader,", "no options")],
)
def test_a_file_that_cannot_be_read_is_named_and_nothing_is_saved(imported, kit, content, cause):
    if content:
        (kit / "mine.toml").write_text(content)
    with pytest.raises(TrayError, match=rf"mine\.toml, which cannot be read.*{cause}"):
        imported("ninfer-serve --config mine.toml --vision")


@pytest.mark.parametrize("text", ["ninfer-serve m.ninfer --port 8080 --api-key k", "[server]\nport = 8080"])
def test_an_empty_profile_is_never_saved(imported, text):
    with pytest.raises(TrayError, match="only what the app decides"):
        imported(text)


def test_a_hub_token_is_kept_out_of_the_profile_and_so_off_the_command_line(imported):
    profile, said = imported("llama-server -hf org/model -hft hf_hush --hf-token=hf_hush -c 65536")
    assert "hush" not in said + profile.path.read_text()
