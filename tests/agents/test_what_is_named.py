"""The commands tell the user what does not stay local."""

import json
import os
from pathlib import Path

from tests.agents.cloud_settings import write_files


def test_connect_list_and_doctor_name_the_setting_and_the_proxy(app, standin, tmp_path):
    app.configure(standin.executable, standin.model)
    write_files(tmp_path, {".pi/settings.json": {"defaultProvider": "cloud"}})
    project_file = str(tmp_path / ".pi" / "settings.json")

    def printed(*command):
        done = app.cli(*command, cwd=tmp_path, check=False)
        return "".join((done.stdout + done.stderr).split())

    assert project_file in printed("agents", "connect", "pi", "--default", "--yes")
    assert "--lean-tools" in printed("agents", "connect", "claude-code", "--default", "--yes")
    listing = printed("agents", "list")
    assert ("connected,withexceptions" in listing, project_file in listing) == (True, True)

    os.environ.update(HTTP_PROXY="http://127.0.0.1:9", NO_PROXY="", no_proxy="")
    assert "HTTP_PROXY" not in printed("doctor")
    settings = Path.home() / ".claude" / "settings.json"
    values = json.loads(settings.read_text())
    values["env"].update(NO_PROXY="intranet", no_proxy="intranet")
    settings.write_text(json.dumps(values))
    assert "HTTP_PROXY" in printed("doctor")
    assert "drifted" in printed("agents", "list")
