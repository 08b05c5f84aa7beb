"""The connect dialog shows what the command line shows."""

import json

from gui.dialogs.connect import ConnectForm
from tests.agents.cloud_settings import write_files


def test_it_hides_secrets_names_a_project_and_offers_fewer_tools_and_progress(
    windows, scratch_home, monkeypatch
):
    settings, project = scratch_home / ".claude" / "settings.json", scratch_home / "project"
    write_files(settings.parent, {settings.name: {"env": {"GITHUB_PAT": "S3CRET"}}})
    write_files(project, {".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}}})
    monkeypatch.chdir(project)
    windows.page("connect")
    windows.click("Connect… Claude Code")
    windows.see("Not everything stays local")
    windows.see("sets env.ANTHROPIC_BASE_URL")
    windows.click("Shorter list of tools")
    diff = windows.visible(ConnectForm)[0].diff
    windows.until(lambda: "CronList" in diff.toPlainText())
    assert "statusLine" in diff.toPlainText()
    windows.click("Show progress")
    windows.until(lambda: "statusLine" not in diff.toPlainText())
    assert ("GITHUB_PAT" in diff.toPlainText(), "S3CRET" in diff.toPlainText()) == (True, False)
    windows.click("Connect")
    windows.see("Connected, but not everything stays local")
    assert "CronList" in json.loads(settings.read_text())["permissions"]["deny"]
