"""NInfer Tray's runner, command line and client. Only `engine_runner.client` is public."""

__version__ = "0.3.0"
