"""How far a model's weights are compressed, in words such as "4-bit (Q4_K_M)". Unknown is empty."""

import re
from collections import Counter
from collections.abc import Iterable

# The values of GGUF's general.file_type.
# fmt: off
_FILE_TYPES = {
    0: "F32", 1: "F16", 2: "Q4_0", 3: "Q4_1", 7: "Q8_0", 8: "Q5_0", 9: "Q5_1", 10: "Q2_K", 11: "Q3_K_S",
    12: "Q3_K_M", 13: "Q3_K_L", 14: "Q4_K_S", 15: "Q4_K_M", 16: "Q5_K_S", 17: "Q5_K_M", 18: "Q6_K",
    19: "IQ2_XXS", 20: "IQ2_XS", 21: "Q2_K_S", 22: "IQ3_XS", 23: "IQ3_XXS", 24: "IQ1_S", 25: "IQ4_NL",
    26: "IQ3_S", 27: "IQ3_M", 28: "IQ2_S", 29: "IQ2_M", 30: "IQ4_XS", 31: "IQ1_M", 32: "BF16", 36: "TQ1_0",
    37: "TQ2_0", 38: "MXFP4", 39: "NVFP4", 40: "Q1_0",
}
# fmt: on
_IN_A_NAME = re.compile(
    r"(?<![A-Z0-9])(?:[IT]?Q[1-8]_?(?:K(?:_(?:XL|[SML]))?|XXS|XS|NL|[SM01])|NVFP4|MXFP4|B?F16)(?![A-Z0-9])"
)
_BITS = re.compile(r"(?:[IT]?Q|W|NVFP|MXFP|FP|B?F)([1-9][0-9]?)")
_WORTH_NAMING = 0.2
"""The share of a file's bytes that a format must hold."""


def of_gguf(file_type: object, file_name: str) -> str:
    known = _FILE_TYPES.get(file_type) if isinstance(file_type, int) else None
    return _in_words(known) if known else _by_name(file_name)


def of_ninfer(formats: Iterable[tuple[object, int]], name: str) -> str:
    """`formats` has each tensor's format and bytes. Files mix them, so a recipe in the name comes first."""
    if recipe := _by_name(name):
        return recipe
    sizes = Counter[str]()
    for tensor_format, size in formats:
        if isinstance(tensor_format, str):
            sizes[tensor_format.upper()] += size
    main = [name for name, size in sizes.items() if size and size >= _WORTH_NAMING * sizes.total()]
    if "NVFP4" in main:
        return _in_words("NVFP4")
    bits = [_bits(name) for name in main]
    if not bits or not all(bits):
        return ""
    return f"{min(bits)}-bit" if min(bits) == max(bits) else f"{min(bits)} to {max(bits)}-bit"


def _by_name(name: str) -> str:
    found = _IN_A_NAME.search(name.upper())
    return _in_words(found[0]) if found else ""


def _in_words(recipe: str) -> str:
    return f"{_bits(recipe)}-bit ({recipe})"


def _bits(name: str) -> int:
    found = _BITS.match(name)
    return int(found[1]) if found else 0
