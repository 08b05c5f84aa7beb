"""Help texts, pasted scripts and wsl.exe's listing are read, or refused with a TrayError."""

import contextlib

from hypothesis import given
from hypothesis import strategies as st

from engine_runner.families.builds import recognise
from engine_runner.machines.reach.distributions import read_listing
from engine_runner.profiles.options import read_arguments
from engine_runner.profiles.pasted import read_pasted
from engine_runner.profiles.profile import Profile
from engine_runner.profiles.rules import check_rules
from engine_runner.protocol.errors import TrayError
from tests.fuzz.damage import damaged_bytes, damaged_text, examples
from tests.standin import FAMILIES
from tests.standin.behaviour import Behaviour
from tests.standin.serve.help_text import help_text

HELPS = [help_text("ninfer-serve", family, Behaviour(name)) for name, family in FAMILIES.items()]
SCRIPTS = (
    'C=${C:-65536}\nA=(--vision)\nninfer-serve m.ninfer \\\n --max-context "$C" "${A[@]}" --port 1 >log &\n',
    'set "C=4096"\r\n"C:\\n\\ninfer-serve.exe" m ^\r\n --kv-capacity %C% --host-cache-capacity=1.5GiB %*',
    "$a = @('--top-p', 0.5)\n& .\\ninfer-serve.exe @a `\n --pending-timeout 30s --spec mtp --draft-tokens 3",
    """llama-server -m m.gguf -c 4096 -np 2 --api-key k --chat-template-kwargs '{"a": 1}'""",
)
SHELL_MARKS = ("$", "%", "${", "@(", "`", "^\n", "\\\n", ";", "--", " --host ", "–", "“", "rem ", "$A", "+=")
LISTING = "  NAME      STATE      VERSION\r\n* Ubuntu    Running    2\r\n  Old one   Stopped    1\r\n"


@examples(100)
@given(damaged_text(st.sampled_from(HELPS), ("--", "usage:", " | ", "\n  --", "[--")))
def test_help_texts(text):
    build = recognise(text)
    assert build is None or all(f"--{flag}" in text for flag in build.flags)


@examples(300)
@given(damaged_text(st.sampled_from(SCRIPTS), SHELL_MARKS))
def test_pasted_scripts(text):
    with contextlib.suppress(TrayError):
        pasted = read_pasted(text)
        found = read_arguments(pasted.engine, pasted.arguments)
        assert not {"--host", "--port", "--api-key"} & {word.partition("=")[0] for word in found.unknown}
        check_rules(Profile(id="p", title="p", engine=pasted.engine, changes=found.changes))


@examples(100)
@given(st.sampled_from(("utf-16-le", "utf-16", "utf-8")), st.data())
def test_wsls_listing(encoding, data):
    output = data.draw(damaged_bytes(damaged_text(st.just(LISTING)).map(lambda text: text.encode(encoding))))
    assert all(each.name.strip() and each.version in (1, 2) for each in read_listing(output))
