"""What only Windows does, and the means to run the other tests under Wine."""

import sys

import pytest

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="runs on Windows, and under Wine")
