import json

from tests.windows import on_windows

pytestmark = on_windows

OVER_SSH = {"PYTHON_KEYRING_BACKEND": "tests.windows.ssh_logon.Keyring"}


def test_a_log_on_without_credentials_has_no_keyring_and_uses_the_file(app):
    token = app.cli("token", env=OVER_SSH).stdout.strip()
    assert (app.paths.state / "token").read_text() == token

    # As if the desktop session had made the token.
    record = next(app.paths.state.glob("token*.json"))
    record.write_text(json.dumps(json.loads(record.read_text()) | {"store": "keyring"}))
    refused = app.cli("token", env=OVER_SSH, check=False)
    assert "which this session cannot reach" in refused.stderr
    assert "Unlock" not in refused.stderr
    assert "token --rotate" in refused.stderr
    rotated = app.cli("token", "--rotate", env=OVER_SSH).stdout.strip()
    assert token != rotated == (app.paths.state / "token").read_text()
