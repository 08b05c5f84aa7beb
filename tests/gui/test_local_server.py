import os
import socket

import pytest
from PySide6.QtWidgets import QApplication

from gui import single_instance
from tests.support.waiting import wait_until

resource = pytest.importorskip("resource")


def test_a_second_launch_is_heard_after_a_failed_accept(qapp, monkeypatch):
    def until(predicate):
        wait_until(lambda: QApplication.processEvents() or predicate())

    monkeypatch.setattr(single_instance, "_LOOK_MILLISECONDS", 50)
    server = single_instance.LastingLocalServer()
    server.stay_open(f"ninfer-tray-test-{os.getpid()}")
    path, limits = server.fullServerName(), resource.getrlimit(resource.RLIMIT_NOFILE)
    with socket.socket(socket.AF_UNIX) as unlucky, socket.socket(socket.AF_UNIX) as later:
        unlucky.connect(path)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        try:
            server.waitForNewConnection(0)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        assert later.connect_ex(path) != 0
        until(lambda: later.connect_ex(path) == 0)
        until(server.hasPendingConnections)
    server.close()
