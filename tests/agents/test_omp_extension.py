"""The extension in Bun, under a made-up Oh My Pi: what the one real version that we run cannot show."""

import json
import os
import subprocess

import pytest

OURS = {"provider": "ninfer", "id": "qwen3.8-27b", "baseUrl": "http://127.0.0.1:1/v1"}
CLOUD = {"provider": "unheard-of", "id": "big"}

# `open` starts one session, on a host that has only the hooks in `events`, if those are given.
HOST = """
const registry = {
  getApiKey: async () => "key",
  resolver: () => async () => "key",
};
const warnings = [];
async function open({ model, id, entries = [], events, modelRegistry = registry, kind = "main" }) {
  const handlers = [];
  extension.default({
    on(name, handler) {
      if (events && !events.includes(name)) throw new Error(`Unknown event ${name}`);
      if (name === "session_start") handlers.push(handler);
    },
  });
  const sessionManager = { getSessionId: () => id, getBranch: () => entries };
  const ui = { notify: (text) => warnings.push(text) };
  const context = { model, modelRegistry, sessionManager, agent: { kind }, hasUI: true, ui };
  for (const handler of handlers) await handler({}, context);
  return context;
}
const mayUse = async (model, id) => [
  (await registry.getApiKey(model, id)) === "key",
  await registry.resolver(model, id)({}).then(() => true, () => false),
];
const report = (value) => console.log(JSON.stringify(value));
"""


@pytest.fixture
def run(desk, omp):
    desk.connect()
    path = desk.folder / "extensions" / "ninfer-tray.js"
    # Its token command is never needed here, so it must not start a runner.
    path.write_text(path.read_text().replace('"token_command": [', '"token_command": ["true", '))

    def run_script(script, **variables):
        known = f"const ours = {json.dumps(OURS)}, cloud = {json.dumps(CLOUD)};"
        source = f"const extension = await import({json.dumps(str(path))}); {known} {HOST} {script}"
        output = subprocess.check_output([omp.bin / "bun", "-e", source], env={**os.environ, **variables})
        return json.loads(output)

    return run_script


def test_with_one_hook_and_nothing_else_a_conversation_still_stays_local(run):
    script = """await open({ model: ours, id: "a", events: ["session_start"] });
        report([await mayUse(cloud, "a"), await mayUse(ours, "a"), warnings]);"""
    assert run(script) == [[False, False], [True, True], []]


def test_the_user_is_warned_where_keys_cannot_be_withheld(run):
    (warning,) = run("""await open({ model: ours, id: "a", modelRegistry: {} }); report(warnings);""")
    assert "cannot keep this version of Oh My Pi away from other providers" in warning


def test_two_sessions_in_one_process_are_judged_each_by_itself(run):
    script = """await open({ model: ours, id: "a" });
        await open({ model: cloud, id: "b" });
        await open({ model: cloud, id: "c", kind: "sub" });
        report(await Promise.all(["a", "b", "c", "a title"].map((id) => mayUse(cloud, id))));"""
    assert run(script) == [[False, False], [True, True], [False, False], [False, False]]


@pytest.mark.parametrize(("chosen", "stand_by", "may_use_cloud"), [(CLOUD, OURS, True), (OURS, CLOUD, False)])
def test_a_model_that_oh_my_pi_fell_back_to_does_not_change_whose_conversation_it_is(
    run, chosen, stand_by, may_use_cloud
):
    entries = [
        {"type": "model_change", "model": "{provider}/{id}".format(**model), "role": role}
        for model, role in ((chosen, "default"), (stand_by, "fallback"))
    ]
    session = json.dumps({"model": stand_by, "id": "a", "entries": entries})
    assert run(f"""await open({session}); report(await mayUse(cloud, "a"));""") == [may_use_cloud] * 2


@pytest.mark.parametrize(
    ("theirs", "after"), [("a.example, .b.example", "a.example,.b.example,127.0.0.1"), ("*", "*")]
)
def test_the_users_own_no_proxy_entries_stay(run, theirs, after):
    script = (
        """await open({ model: cloud, id: "a" }); report([process.env.NO_PROXY, process.env.no_proxy]);"""
    )
    assert run(script, NO_PROXY=theirs, no_proxy="") == [after, after]
