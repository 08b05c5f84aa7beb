# ruff: noqa: E501

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_runner.profiles.options import read_arguments
from engine_runner.profiles.pasted import read_pasted
from engine_runner.protocol.errors import TrayError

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
