"""Valid inputs with a few cuts, repeats and odd pieces, which reach deeper into a parser than noise does.

TRAY_FUZZ_SCALE=100 runs a hundred times the examples, with a new seed each time.
"""

import copy
import os
import re

from hypothesis import settings
from hypothesis import strategies as st

_SCALE = int(os.environ.get("TRAY_FUZZ_SCALE", 1))
_NUMBERS = ("0", "-1", "0.0", "1e-320", "1e308", "1e999", "nan", "٣", "²", "0." + "0" * 320 + "1")
_NUMBERS += tuple("9" * digits for digits in (10, 15, 20, 400, 5000))
_CHARACTERS = (*"\0\t\n\r\x1b\x85\u2028\ufeff é😀\"'\\,.:#|=-{}[]()", "\r\n", "  ")
_WORDS = (None, True, "", "a", "\0", "../a", "http://[", "é" * 300, [], {}, [[]], [None], {"a": 1})
_VALUES = (*_WORDS, -1, 0, 1, 2**40, 2**63, 10**400, 0.5, 5e-324, 1e308)
_PLACE = st.integers(0, 2**16)


def examples(count):
    return settings(max_examples=count * _SCALE, derandomize=_SCALE == 1)


@st.composite
def damaged_text(draw, valid, pieces=()):
    """`valid` is a strategy. `pieces` are the format's own marks."""
    text = draw(valid)
    for _ in range(draw(st.integers(0, 4))):
        how, place = draw(st.sampled_from(("number", "value", "insert", "cut", "repeat"))), draw(_PLACE)
        start = place % (len(text) + 1)
        end = start + draw(st.integers(0, 24))
        if how == "number" and (numbers := list(re.finditer(r"\d[\d,.]*", text))):
            start, end = numbers[place % len(numbers)].span()
            text = text[:start] + draw(st.sampled_from(_NUMBERS)) + text[end:]
        elif how == "value" and (values := list(re.finditer(r"(?<=[:=] )[^,\n]*", text))):
            start, end = values[place % len(values)].span()
            text = text[:start] + draw(st.sampled_from((*pieces, *_NUMBERS))) + text[end:]
        elif how == "cut":
            text = text[:start] + text[end:]
        elif how == "repeat":
            text = text[:end] + text[start:]
        else:
            text = text[:start] + draw(st.sampled_from((*pieces, *_CHARACTERS))) + text[start:]
    return text


@st.composite
def damaged_bytes(draw, valid, within=None):
    """Only the first `within` bytes are touched. Whole fields are overwritten as well as single bytes."""
    content = bytearray(draw(valid))
    fields = st.sampled_from((b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x08\0\0\0", b"\x09\0\0\0"))
    for _ in range(draw(st.integers(0, 3))):
        start, patch = draw(_PLACE) % (within or len(content) + 1), draw(fields | st.binary(max_size=2))
        content[start : start + len(patch)] = patch
    return bytes(content[: draw(st.none() | st.none() | _PLACE)])


@st.composite
def damaged_values(draw, valid):
    """JSON values with a few of their parts missing, or of another type or size."""
    root = [copy.deepcopy(draw(valid))]
    for _ in range(draw(st.integers(0, 3))):
        places = list(_places(root))
        holder, key = places[draw(_PLACE) % len(places)]
        if isinstance(holder, dict) and draw(st.integers(0, 4)) == 4:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(draw(st.sampled_from(_VALUES)))
    return root[0]


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, dict | list):
            yield from _places(value)
        yield holder, key
