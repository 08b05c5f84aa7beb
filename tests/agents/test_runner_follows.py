import json

from engine_runner.formats.yaml.splice import read_values
from engine_runner.protocol.lifecycle import ChangeSettings
from tests.support.ports import reserved_port
from tests.support.waiting import wait_until


def test_a_step_down_and_a_new_port_reach_the_file_and_the_user_is_told(app, standin, scratch_home):
    models = scratch_home / ".omp" / "profiles" / "work" / "agent" / "models.yml"

    def entry():
        return read_values(models.read_text())["providers"]["ninfer"]

    def notice(code):
        return next((notice for notice in app.client.status().notices if notice.code == code), None)

    app.configure(standin.executable, standin.model)
    assert "+  ninfer:" in app.cli("omp", "connect", "--profile", "work", "--dry-run").stdout
    assert not models.exists()
    app.cli("omp", "connect", "--profile", "work")
    assert entry()["models"][0]["contextWindow"] == 114688
    assert app.client.token() not in models.read_text()

    standin.configure(vram_total_mib=24564, vram_other_mib=3500)
    context = app.client.start().context_tokens
    assert context < 114688
    wait_until(lambda: entry()["models"][0]["contextWindow"] == context)
    wait_until(lambda: notice("omp_followed") and f"{context:,} tokens" in notice("omp_followed").title)

    port = reserved_port()
    app.client.call(ChangeSettings({"port": port}))
    wait_until(lambda: entry()["baseUrl"] == f"http://127.0.0.1:{port}/v1")

    models.write_text(broken := models.read_text() + "  oops: [\n")
    app.client.stop()
    assert "line" in wait_until(lambda: notice("omp_drifted")).hint
    assert models.read_text() == broken
    status = json.loads(app.cli("omp", "status", "--json", env={"OMP_PROFILE": "work"}).stdout)
    assert status["state"] == "drifted"
