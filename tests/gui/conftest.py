import pytest

from tests.support.windows import Windows


@pytest.fixture(scope="session")
def qapp_args():
    return ["ninfer-tray", "-platform", "offscreen"]


@pytest.fixture
def open_windows(qapp, app):
    """Call it once the installation is as the test wants it."""
    opened = []

    def open_them():
        opened.append(Windows(qapp, app.client))
        return opened[-1]

    yield open_them
    for windows in opened:
        windows.close()


@pytest.fixture
def windows(app, standin, open_windows):
    """The main window over a stopped stand-in."""
    app.configure(standin.executable, standin.model)
    return open_windows()
