"""ninfer-all's `--config FILE`: options in `key = value` lines, which the command line overrides."""

from pathlib import Path

from .failures import UsageError


def with_config_files(arguments):
    """The command line, with the options of each file that it names put before its own."""
    from_files, own = [], []
    rest = iter(arguments[1:])
    for argument in rest:
        if argument != "--config":
            own.append(argument)
        elif (path := next(rest, None)) is None:
            raise UsageError("--config needs a file")
        else:
            from_files += _options_in(path)
    return [*arguments[:1], *from_files, *own]


def _options_in(path):
    try:
        text = Path(path).read_bytes().decode("latin-1")  # as bytes: a BOM becomes part of the first key
    except OSError:
        raise UsageError(f"cannot read {path}") from None
    for number, line in enumerate((line.strip(" \t\r") for line in text.split("\n")), 1):
        if not line or line[0] in ";#" or line == "[*]":
            continue
        if line[0] == "[":
            raise UsageError(
                f"{path}: {line}: a launch configuration has no sections; "
                "models of a router belong in --models-preset"
            )
        key, equals, value = (part.strip() for part in line.partition("="))
        if not equals:
            raise UsageError(f"{path}: line {number}: expected key = value")
        yield from _as_arguments(f"{path}: {key}", key.lower(), _unquoted(value))


def _as_arguments(where, key, value):
    if key == "config":
        raise UsageError(f"{where}: a configuration file cannot name another")
    if not key or key[0] == "-":
        raise UsageError(f"{where}: option '{key}' must be written without leading dashes")
    if key in ("model", "artifact", "cuda-backend", "version"):
        return []
    if value.lower() == "false":
        return [f"--{key[3:]}" if key.startswith("no-") else f"--no-{key}"]
    return [f"--{key}"] if value.lower() == "true" else [f"--{key}", value]


def _unquoted(value):
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value
