# ruff: noqa: E501

import contextlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_runner.profiles.edits import ProfileEdits
from engine_runner.profiles.options import read_arguments
from engine_runner.profiles.pasted import read_pasted
from engine_runner.profiles.store import ProfileStore
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.profiles import ChangeProfile, ImportProfile
from engine_runner.system.paths import Paths
from tests.standin import install_standin

OPTIONS = ["--max-context", "65536", "--vision"]


@pytest.mark.parametrize(
    "text",
    [
        "#!/bin/sh\nset -e\nCTX=${CTX:-65536}\nexec ./bin/ninfer-serve \"$MODEL\" \\\n  --host 0.0.0.0 \\\n"
        '  --max-context "$CTX" \\\n  --api-key "$KEY" --vision "$@" >> server.log 2>&1 &  # go\n',
        '@echo off\r\nrem ninfer-serve --old 1 --older 2 --oldest 3\r\nset "CTX=65536"\r\n'
        '"C:\\Program Files\\NInfer\\ninfer-serve.exe" C:\\models\\m.ninfer ^\r\n  --port 8080 ^ \r\n'
        "  --max-context %CTX% --vision %*\r\npause\r\n",
        "$ctx = 65536\n& 'C:\\n\\ninfer-serve.exe' .\\m.ninfer `\n  --max-context $ctx `\n  --cors --vision | Tee-Object log\n",
        '"%SERVER%" "%MODEL%" --max-context 65536 --device 1 --vision',
        "$ CUDA_VISIBLE_DEVICES=0 nohup ninfer-serve m.ninfer\\\n  –max-context\u00a0“65536” --vision",
        "docker run --rm --gpus all --name ninfer-serve image /bin/ninfer-serve /m.ninfer --max-context 65536 --vision",
        "--max-context 65536\n--vision\n",
        "$a = @(\n  '--max-context', 65536\n)\n$a += @('--vision')\n& .\\ninfer-serve.exe $model @a @args",
        "/kit/bin/ninfer-serve\n/m.ninfer\n--api-key\n__KEY__\n--max-context\n65536\n--vision\n",
        "ARGS=(\n  --max-context 65536\n  --vision\n)\nninfer-serve m.ninfer \"${ARGS[@]}\"",
    ],
)  # fmt: skip
def test_scripts(text):
    pasted = read_pasted(text)
    assert (pasted.engine, pasted.arguments) == ("ninfer", OPTIONS)


def test_llama_server_with_windows_paths_and_quoted_json():
    pasted = read_pasted(
        r"""llama-server -m D:\m.gguf -c 4096 --api-key hush --lora "D:\a b\l.gguf" --chat-template-kwargs '{"a": 1}'"""
    )
    found = read_arguments(pasted.engine, pasted.arguments)
    assert (pasted.model, pasted.dropped, found.changes) == (
        r"D:\m.gguf",
        ["-m", "--api-key"],
        {"ctx-size": "4096", "chat-template-kwargs": '{"a": 1}'},
    )
    assert found.unknown == ["--lora", r"D:\a b\l.gguf"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", "nothing_to_import"),
        ("hello there", "nothing_to_import"),
        ("ninfer-serve m --max-context $UNSET", "unknown_variable"),
        ("ninfer-serve m --seed $(date +%s)", "unknown_variable"),
        ("ninfer-serve m --model-id 'open", "invalid_option"),
        ("-" * 200_000, "paste_too_long"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, code):
    with pytest.raises(TrayError) as refused:
        read_pasted(text)
    assert refused.value.problem.code == code


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from([*"\"'\\\n ^`$%=-#;>{}(", "ninfer-serve", "--host", "--spec", "mtp", "set ", "A"])
    )
)
def test_any_text_is_read_or_refused_and_never_opens_the_engine(pieces):
    with contextlib.suppress(TrayError):
        pasted = read_pasted("".join(pieces))
        assert "--host" not in read_arguments(pasted.engine, pasted.arguments).unknown


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ('set CTX=65536\nif "%1"=="small" (\n  set CTX=16384\n)\nninfer-serve.exe m.ninfer --max-context %CTX% --vision', "branches on CTX"),
        ('CTX=65536\nif [ "$1" = s ]; then CTX=1; fi\n[ -n "$2" ] && CTX=2\nninfer-serve m.ninfer --max-context $CTX --vision', "branches on CTX"),
        ('CTX=65536\ncase $1 in\n  small) CTX=1;;\nesac\nninfer-serve m.ninfer --max-context $CTX --vision', "branches on CTX"),
        ("$c = 65536\nif ($small) {\n  $c = 1\n}\n& ninfer-serve m.ninfer --max-context $c --vision", "branches on c"),
        ("if not defined CTX set CTX=65536\nninfer-serve m.ninfer --max-context %CTX% --vision\npause", ""),
        ("services:\n  e:\n    command:\n      - ninfer-serve\n      - /m.ninfer\n      - --max-context\n      - '65536'\n      - --vision\n", ""),
        ("models:\n  a:\n    cmd: |\n      ninfer-serve a.ninfer --port ${PORT}\n      --max-context 65536 --vision\n  b:\n    cmd: ninfer-serve b.ninfer --seed 1\n", "2 commands. Number 1 was taken, with a.ninfer"),
        ('start "engine" cmd /k "ninfer-serve.exe m.ninfer --max-context 65536 --vision"', ""),
        ("wsl -d Ubuntu -- bash -lc 'cd ~ && ./ninfer-serve m.ninfer --max-context 65536 --vision'", ""),
        ("Start-Process -NoNewWindow -FilePath ninfer-serve.exe -ArgumentList 'm.ninfer','--max-context','65536','--vision' -Wait", ""),
        ("docker run --rm --gpus all -p 8080:8080 ghcr.io/a/b:c serve /m.ninfer --max-context 65536 --vision", ""),
        ("[Service]\nExecStart=/opt/ninfer-serve /m.ninfer --max-context 65536 --vision\nRestart=on-failure", ""),
        ("ninfer-serve m.ninfer --max-context\n65536\n--vision\npause", ""),
        ("ninfer-serve m.ninfer --max-context 65536\n--vision", ""),
        ("; A recipe.\nmodel = models/m.ninfer\nport = 8080\nmax-context    = 65536\nvision = true\n", ""),
        ('{"model": "m.ninfer", "max-context": 65536, "vision": true}', ""),
    ],
)  # fmt: skip
def test_launchers_branches_and_data_files(text, doubt):
    pasted = read_pasted(text)
    assert (pasted.arguments, bool(pasted.doubts), doubt in " ".join(pasted.doubts)) == (
        OPTIONS,
        bool(doubt),
        True,
    )


@pytest.mark.parametrize(
    "text",
    [
        'set "HERE=%~dp0"\n"%HERE%ninfer-serve.exe" m.ninfer ^\n --chat-template "%HERE%tools.jinja"',
        'DIR="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"\n"$DIR/ninfer-serve" m.ninfer --chat-template "$DIR/tools.jinja"',
        'cd /d "%~dp0"\nninfer-serve.exe m.ninfer --chat-template tools.jinja',
        '& ninfer-serve m.ninfer --chat-template "$PSScriptRoot/tools.jinja"',
    ],
)
def test_a_script_knows_its_own_folder(text, tmp_path):
    paths = Paths.under(tmp_path / "home")
    ProfileEdits(paths).import_text(ImportProfile("mine", text, script_folder=str(tmp_path / "my kit")))
    assert (
        Path(ProfileStore(paths).get("mine").options["chat-template"]) == tmp_path / "my kit" / "tools.jinja"
    )


def test_a_change_keeps_the_users_comments_and_a_quoted_windows_path_is_explained(tmp_path):
    paths = Paths.under(tmp_path)
    (file := paths.config / "profiles" / "mine.yaml").parent.mkdir(parents=True)
    text = "# Mine\r\nbased_on: int8\r\noptions:\r\n  seed: 1 # lucky\r\n  top_k: 5\r\n"
    file.write_bytes(text.encode("utf-8-sig"))
    ProfileEdits(paths).change(ChangeProfile("mine", {"seed": 2, "max-context": "64k"}, reset=("top-k",)))
    assert file.read_bytes().decode() == "\ufeff" + text.replace("1 #", "2 #").replace(
        "top_k: 5", "max-context: 65536"
    )
    for path in (r"C:\new\table.jinja", r"C:\Users\me\a.jinja"):
        file.write_text(f'options: {{chat-template: "{path}"}}')
        with pytest.raises(TrayError, match="backslash"):
            ProfileStore(paths).get("mine")


def test_an_engines_recipes_are_listed_and_imported(app, tmp_path):
    engine = install_standin(tmp_path / "bin", "all")
    (tmp_path / "configs").mkdir()
    recipe = "; For \x1b[2Ja small card.\n;\n; More.\nmax-context = 24576\nexpert-residency = host\nvision = false\n"
    (tmp_path / "configs" / "small.ini").write_text(recipe)
    app.configure(engine.executable, engine.model, "int8")
    assert app.cli("profiles", "recipes").stdout.splitlines()[1] == "small   For \ufffd[2Ja small card."
    assert "does not know them: --expert-residency" in app.cli("profiles", "import", "mine", "small").stderr
    assert ProfileStore(app.paths).get("mine").options == {"max-context": "24576"}
