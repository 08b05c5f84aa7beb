"""Making room in a sentence at the cost of its paths, so that it keeps its verb."""

import re
from collections.abc import Callable

_FOLDER = re.compile(r"(?<=[\\/])(?:…[\\/])?(?!…)[^\\/,;:]+?(?P<slash>[\\/])")
_LONG_NAME = re.compile(r"(\S{14})\S{4,}(\S{14})")


def with_shorter_paths(text: str, fits: Callable[[str], bool]) -> str:
    """The text with as few folders left out as it takes to fit, and then the middles of very long names."""
    while not fits(text):
        folder = next((each for each in _FOLDER.finditer(text) if _is_in_a_path(each)), None)
        if folder is None:
            return _LONG_NAME.sub(r"\1…\2", text)
        text = f"{text[: folder.start()]}…{folder['slash']}{text[folder.end() :]}"
    return text


def _is_in_a_path(folder: re.Match[str]) -> bool:
    """A folder's name may have spaces. The words between two paths end in a space, or end a sentence."""
    name = folder[0][:-1]
    return not name.endswith(" ") and ". " not in name and name.count(" ") <= 4
