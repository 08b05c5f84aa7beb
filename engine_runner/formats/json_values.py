"""Fields of JSON whose shape another program decides."""

from typing import Any


def value_at(value: Any, *path: str | int) -> Any:
    """None if there is nothing at that path."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value
