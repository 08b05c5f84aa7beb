"""Dialogs. None calls `exec`: a nested event loop would hang the other coroutines."""
