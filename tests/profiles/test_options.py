"""Profiles as users write them: files, variables, rules, and what no profile may do."""

import pytest

from engine_runner.profiles.options import read_arguments
from engine_runner.profiles.rules import cautions, check_rules
from engine_runner.profiles.store import ProfileStore, parse_profile, profile_text
from engine_runner.profiles.variables import gateway_port, unread_variables, with_variables
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Caller
from engine_runner.system.paths import Paths
from tests.standin import write_model


@pytest.fixture
def store(tmp_path):
    store = ProfileStore(Paths.under(tmp_path))
    store.folder.mkdir()
    return store


@pytest.fixture
def parse(store):
    return lambda text: parse_profile("mine", text, store.folder / "mine.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_users_save_it(store, encoding):
    text = "based_on: Tuned-MTP\r\noptions:\r\n  --Max_Context: 131,072\r\n  vision: off\r\n"
    text += "  chat-template: é.jinja\r\n"
    (store.folder / "Mine.YML").write_bytes(text.encode(encoding))
    options = store.get(" MINE ").options
    assert options["max-context"] == options["kv-capacity"] == "131072"
    assert options["chat-template"] == str(store.folder / "é.jinja")
    assert options.keys().isdisjoint({"vision", "vision-residency"})


def test_a_saved_profile_reads_back_the_same(parse):
    profile = parse(
        "title: 'a: #b'\nbased_on: int8\noptions: {spec: none, model-id: '007', log-level: off, vision: on}\n"
        "extra_arguments: --graft 'a=b c' --shift -1 --top-p 0.5"
    )
    assert profile.extra == ("--graft", "a=b c", "--shift", "-1")
    assert profile.options.items() >= {"model-id": "007", "log-level": "off", "top-p": "0.5"}.items()
    assert parse(profile_text(profile)) == profile


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("options:\n  max-contxt: 1", "line 2: .*Did you mean max-context"),
        ("options:\n\n  prefill-chunk: 1000", "line 3: .*multiple of 128"),
        ("options: {top-p: 2}", "from 0 to 1"),
        ("options: {kv-dtype: int4}", "one of: bf16"),
        ("options: {vision: maybe}", "on or off"),
        ("options: {max-context: [1]}", "one value"),
        ("based_on: nothing", "not a built-in profile"),
        ("extra_arguments: [stray]", "follows no option"),
        ("extra_arguments: --max-context", "needs a value"),
        ("option: {}", "unknown field"),
        ("version: 2\nnews: 1", "newer release"),
    ],
)
def test_mistakes_in_a_file(parse, text, words):
    with pytest.raises(TrayError, match=words):
        parse(text)


def test_the_toml_dialects_spellings_are_read():
    words = "--pending-timeout=1.5s --host-cache-capacity 8GiB --proposal-head optimized"
    words += " --no-vision --thinking=false"
    assert read_arguments("ninfer", words.split()).changes == {
        "pending-timeout-ms": "1500",
        "host-context-mib": "8192",
        "lm-head-draft": "on",
        "vision": None,
        "no-thinking": "on",
    }


@pytest.mark.parametrize(
    ("base", "options", "words"),
    [
        ("int8", "kv-capacity: 1024", "at least max-context"),
        ("int8", "kv-capacity: 131072", "max-context times max-concurrency"),
        ("int8", "max-context: 300000", "at most the model's 262,144"),
        ("tuned-none", "lm-head-draft: on", "lm-head-draft needs spec"),
        ("tuned-none", "spec: mtp", "spec needs draft-tokens"),
        ("tuned-dflash2", "lm-head-q6: on", "cannot go with spec=dflash2"),
        ("int8", "vision-residency: overlay", "needs vision"),
        ("int8", "no-prefix-reuse: on, host-kv-mib: 1", "cannot go with no-prefix-reuse"),
        ("int8", "host-cache-mib: 1, host-kv-mib: 1", "cannot go with host-context-mib"),
        ("int8", "kv-headroom-mib: 1", "needs kv-capacity=auto"),
        ("kit-3090", "default-reasoning-effort: low, no-thinking: on", "cannot go with no-thinking"),
        ("tuned-mtp", "ngram-draft-tokens: 31", "needs max-concurrency=1"),
        ("int8", "device: 1", "the setting gpu"),
    ],
)
def test_rules_between_options(parse, base, options, words):
    with pytest.raises(TrayError, match=words):
        check_rules(parse(f"based_on: {base}\noptions: {{{options}}}"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("draft-tokens: 6", "at most 5"),
        ("max-concurrency: 9", "at most 8"),
        ("spec: dflash, vision: on", "cannot go"),
    ],
)
def test_rules_of_one_build(rig, options, words):
    made = rig()
    with pytest.raises(TrayError, match=words):
        made.plan(made.write_profile("mine", f"based_on: int8\noptions: {{{options}}}"))


def test_inherited_options_give_way_to_the_users(rig):
    made = rig("all")
    text = "based_on: tuned-mtp\noptions: {no-prefix-reuse: on, spec: dflash2, max-context: 60000}\n"
    start = made.start(made.write_profile("mine", text + "extra_arguments: --no-webui"))
    assert start.served.context_tokens == 60_000
    assert start.plan.argv[-1] == "--no-webui"


def test_an_extra_argument_that_the_engine_refuses_is_named(rig):
    made = rig()
    problem = made.start(made.write_profile("mine", "based_on: int8\nextra_arguments: --bogus")).problem
    assert "does not know the argument --bogus" in problem.title


@pytest.mark.parametrize(("drafts", "warned"), [(3, False), (4, True)])
def test_the_cliff_past_32_tokens_a_round(parse, drafts, warned):
    profile = parse(f"based_on: c8\noptions: {{draft-tokens: {drafts}}}")
    assert ("wide_rounds" in [notice.code for notice in cautions(profile, profile.options)]) == warned


@pytest.mark.parametrize(
    "text",
    [
        "options: {host: 0.0.0.0}",
        "options: {API_KEY: ''}",
        "options: {model-id: --host}",
        "options: {model-id: x --host 0.0.0.0}",
        *(
            f"extra_arguments: {words}"
            for words in (
                "[--host=0.0.0.0]",
                "[--api-key, '']",
                "[--unknown, --host, 0.0.0.0]",
                "['--x --host 0.0.0.0']",
                "--config open.toml",
                "--models-preset open.ini",
                "--stats-port 9000",
                "--cors",
                "--port 1",
                "-- other.ninfer",
            )
        ),
        *(
            f"engine: llama.cpp\nextra_arguments: {words}"
            for words in (
                "--api_key weak",
                "--api-key-file empty",
                "--HOST 0.0.0.0",
                "--fim-qwen-3b-default",
                "-m x",
            )
        ),
    ],
)
def test_no_profile_can_open_the_engine_or_turn_its_key_off(parse, text):
    with pytest.raises(TrayError) as refused:
        parse(text)
    assert refused.value.problem.code == "reserved_option"


def test_nor_can_the_environment(rig, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_HOST", "0.0.0.0")
    made = rig()
    plan = made.plan(
        "int8",
        {
            "NINFER_API_KEY": "",
            "NINFER_TRAY_TOKEN": "nt-x",
            "NINFER_HOST": "localhost",
            "NINFER_CUDA_SYNC": "1",
        },
    )
    assert [name for name in plan.environment if name.startswith(("LLAMA", "NINFER_"))] == [
        "NINFER_CUDA_SYNC"
    ]
    with pytest.raises(TrayError, match="cannot set --host"):
        made.plan("int8", {"NINFER_OPTIONS": '{"host": "0.0.0.0"}'})


def test_the_launchers_tuning_variables(store):
    def options(profile, **variables):
        caller = Caller({f"NINFER_{name}": value for name, value in variables.items()})
        return with_variables(store.get(profile), caller).options

    assert options("tuned-dflash2", SPEC="MTP ") == store.get("tuned-mtp").options
    assert options("moe-mtp", SPEC="none", DRAFT_TOKENS="2") == store.get("moe-none").options
    assert "vision-residency" not in options("tuned-mtp", VISION="off", VISION_RESIDENCY="cpu")
    given = options(
        "tuned-dflash2", CONTEXT="98304", CONCURRENCY="2", KV_DTYPE="rk8v4", DRAFT_TOKENS="5",
        PREFILL_CHUNK="1024", VISION_RESIDENCY="cpu", HOST_STATE_SLOTS="4",
    )  # fmt: skip
    flags = "--max-context 98304 --kv-capacity 98304 --max-concurrency 2 --kv-dtype rk8v4 --draft-tokens 5"
    flags += " --prefill-chunk 1024 --vision-residency cpu --host-state-slots 4"
    assert given == store.get("tuned-dflash2").options | read_arguments("ninfer", flags.split()).changes
    pooled = options("tuned-mtp", CONTEXT="98304", KV_CAPACITY="131072")
    assert (pooled["max-context"], pooled["kv-capacity"]) == ("98304", "131072")
    assert options("int8", CONTEXT="1024") == store.get("int8").options
    assert "NINFER_CONTEXT" in unread_variables(store.get("int8"), Caller({"NINFER_CONTEXT": "1024"})).title
    for variables in ({"SPEC": "dflash2"}, {"CONTEXT": "lots"}, {"VISION": "maybe"}):
        with pytest.raises(TrayError, match=f"NINFER_{next(iter(variables))}"):
            options("moe-mtp", **variables)


def test_the_launchers_path_variables_start_from_the_callers_folder(rig):
    made, other = rig(), rig("all")
    folder = made.engine.folder
    (folder / "chat.jinja").write_text("{{ messages }}")
    moved = write_model(folder / "store" / "qwen3_8_27b.ninfer", 3)
    variables = {"NINFER_SERVER": str(other.engine.executable), "NINFER_CHAT_TEMPLATE": "chat.jinja"}
    for model in ({"NINFER_MODEL_DIR": "store"}, {"NINFER_MODEL": '"store/qwen3_8_27b.ninfer"'}):
        argv = made.plan("int8", variables | model).argv
        assert argv[:2] == (str(other.engine.executable), str(moved))
        assert argv[argv.index("--chat-template") + 1] == str(folder / "chat.jinja")
    with pytest.raises(TrayError, match="is missing"):
        other.plan("int8", {"NINFER_CHAT_TEMPLATE": "gone.jinja"})


def test_the_launchers_graft_variables(rig):
    made = rig("all")
    graft = made.engine.folder / "my grafts" / "v1_q38_nf4_trained.bin"
    graft.parent.mkdir()
    variables = {"NINFER_GRAFT_DIR": "my grafts", "NINFER_DEFAULT_GRAFT": "ON"}

    def loaded_and_told(rig, **more):
        plan = rig.plan("int8", variables | more)
        return "--graft" in plan.argv, any("NINFER_GRAFT_DIR" in notice.title for notice in plan.notices)

    assert loaded_and_told(made) == (False, True)
    graft.touch()
    assert loaded_and_told(made) == (True, False)
    assert loaded_and_told(made, NINFER_GRAFTS="off") == (False, False)
    assert loaded_and_told(rig("august"), NINFER_GRAFT_DIR=str(graft.parent)) == (False, True)
    start = made.start("int8", variables)
    assert start.served, start.problem
    assert (start.value("--graft"), start.value("--default-graft")) == (f"v1={graft}", "v1")


def test_an_automatic_chunk_is_passed_on_and_an_older_build_says_why_not(rig):
    variables = {"NINFER_PREFILL_CHUNK": "auto"}
    assert rig("all", fork_5060=True).start("tuned-mtp", variables).served
    assert "invalid prefill-chunk: auto" in rig("r3090").start("tuned-mtp", variables).problem.hint


def test_the_gateways_variables():
    assert gateway_port(Caller({"NINFER_PORT": "8080 ", "NINFER_HOST": "::1"})) == 8080
    assert gateway_port(Caller({"NINFER_PORT": ""})) is None
    with pytest.raises(TrayError, match="over SSH"):
        gateway_port(Caller({"NINFER_HOST": "0.0.0.0"}))
    for port in ("0", "65536", "eighty", "²"):
        with pytest.raises(TrayError, match="1 to 65535"):
            gateway_port(Caller({"NINFER_PORT": port}))
