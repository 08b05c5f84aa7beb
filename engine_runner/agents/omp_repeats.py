"""A key that is twice in one of Oh My Pi's files, as after a paste: what it hides, and how it is mended."""

from itertools import islice

from engine_runner.agents.omp_entry import ENTRY
from engine_runner.agents.omp_files import OmpFile
from engine_runner.formats.yaml.repeats import MAX_REPEATS, Remedy, Repeat, repeats_in, without_repeats
from engine_runner.formats.yaml.splice import MISSING, value_at
from engine_runner.protocol.errors import TrayError

# Joining any other list could reorder a choice, or allow a model that the user has since shut out.
_JOINED_LISTS = ("models", "disabledProviders")
_NAMES_SHOWN = 5


def hidden_values(file: OmpFile) -> list[str]:
    """A sentence for each repeated key that hides something. It quotes no value, which may be a secret."""
    hiding = (repeat for repeat in repeats_in(file.saved.text) if repeat.hides)
    return [_describe(file, repeat) for repeat in islice(hiding, MAX_REPEATS)]


def hides_our_entry(models: OmpFile) -> bool:
    return any(repeat.hides_path(ENTRY) for repeat in repeats_in(models.saved.text))


def mended(file: OmpFile) -> str:
    """The file's text with each key once."""
    try:
        return without_repeats(file.saved.text, _remedy)
    except TrayError as error:
        problem = error.problem
        raise TrayError(problem.code, f"{file.path}: {problem.title}", problem.hint) from error


def _remedy(repeat: Repeat) -> Remedy:
    if repeat.path == ENTRY:
        return "retire"
    addresses = [value_at(value, ("baseUrl",)) for value in repeat.values]
    if repeat.path[:-1] == ENTRY[:1] and MISSING not in addresses and addresses[0] != addresses[1]:
        return "rename"  # two servers: joined, one would be sent the other's key
    return "join" if isinstance(repeat.values[0], dict) or repeat.path[-1] in _JOINED_LISTS else "retire"


def _describe(file: OmpFile, repeat: Repeat) -> str:
    (first, second), (earlier, later) = repeat.lines(file.saved.text), repeat.values
    names = (
        [f"`{key}`" for key in earlier if value_at(later, (key,)) is MISSING]
        if isinstance(earlier, dict)
        else []
    )
    if len(names) > _NAMES_SHOWN:
        names[_NAMES_SHOWN:] = [f"and {len(names) - _NAMES_SHOWN} more"]
    return (
        f"{file.path.name} has `{repeat.name}` twice, on lines {first} and {second}. "
        f"Oh My Pi reads only the second, which hides {', '.join(names) or 'the first'}."
    )
