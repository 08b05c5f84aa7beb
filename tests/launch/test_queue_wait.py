import json

import pytest

from engine_runner.protocol.profiles import ImportProfile, ShowProfile


def value(argv, flag):
    return argv[argv.index(flag) + 1]


@pytest.mark.parametrize(
    ("family", "flag", "patient", "chosen"),
    [("august", "--pending-timeout-ms", "600000", "30000"), ("toml", "--pending-timeout", "600s", "30s")],
)
def test_a_request_waits_ten_minutes_unless_the_user_chose(rig, family, flag, patient, chosen):
    made = rig(family)
    for text, expected in {
        "based_on: kit-3090": patient,
        "engine: ninfer\noptions: {max-context: 65536}": patient,
        "based_on: wsl-4090\noptions: {pending-timeout-ms: off}": patient,
        "based_on: kit-3090\noptions: {pending-timeout-ms: 30000}": chosen,
        f"based_on: kit-3090\nextra_arguments: [{flag}, '{chosen}']": chosen,
    }.items():
        argv = made.plan(made.write_profile("mine", text)).argv
        assert (argv.count(flag), value(argv, flag)) == (1, expected), text


def test_an_imported_profile_waits_too_and_shows_whose_value_it_is(app, standin):
    app.configure(standin.executable, standin.model)
    app.client.call(ImportProfile("mine", "ninfer-serve model.ninfer --max-context 65536"))
    shown = {option.name: option for option in app.client.call(ShowProfile("mine")).options}
    assert (shown["pending-timeout-ms"].value, shown["pending-timeout-ms"].origin) == ("600000", "app")


def test_the_longer_wait_changes_no_configuration_hash(rig):
    """The second hash is the one that the first release gives."""
    made = rig("durable")
    published = made.plan("durable-4090").argv
    assert value(published, "--pending-timeout-ms") == "600000"
    assert value(published, "--config-sha256").startswith("0851d97937e45ccb")
    changed = made.plan("durable-4090", {"NINFER_OPTIONS": json.dumps({"max-context": 65536})}).argv
    assert (
        value(changed, "--config-sha256")
        == "05729f2d5a187b5737eb26df97aa8a3e0da53bdc8f7020479de9dba1111b3be6"
    )
