"""YAML as people write it: any mix of block and flow style, indentation, quoting, comments and anchors."""

import json

from hypothesis import strategies as st

_WORDS = st.sampled_from(
    ["a", "off", "no", "two words", "é😀", "x#y", "a: b", "it's", "", "0755", "line\nbreak"]
)
_KEYS = st.sampled_from(["alpha", "beta", "theme", "ключ", "with space"])
_SCALARS = st.one_of(_WORDS, st.integers(-5, 5000), st.booleans(), st.none())

extras = st.dictionaries(
    _KEYS,
    st.recursive(
        _SCALARS,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
        max_leaves=6,
    ),
    max_size=3,
)


class _Writer:
    def __init__(self, random):
        self.random = random
        self.anchors = []

    def chance(self, share):
        return self.random.random() < share

    def comment(self):
        return self.random.choice(["", "", "", "  # note: {mine}", " #é", "  "])

    def scalar(self, value):
        if isinstance(value, str) and value.replace("/", "").isalpha() and self.chance(0.6):
            return value
        if isinstance(value, str) and "\n" not in value and self.chance(0.5):
            return "'" + value.replace("'", "''") + "'"
        return json.dumps(value, ensure_ascii=False)

    def alias(self, value):
        names = [name for name, anchored in self.anchors if repr(anchored) == repr(value)]
        return f"*{names[0]}" if names and self.chance(0.8) else None

    def flow(self, value, indent):
        if not isinstance(value, dict | list):
            return self.scalar(value)
        if isinstance(value, dict):
            items = [f"{self.scalar(key)}: {self.flow(item, indent)}" for key, item in value.items()]
        else:
            items = [self.flow(item, indent) for item in value]
        gap = self.random.choice([" ", " ", f"{self.comment()}\n{' ' * (indent + 2)}"])
        body = f",{gap}".join(items) + ("," if items and self.chance(0.15) else "")
        return f"{{{body}}}" if isinstance(value, dict) else f"[{body}]"

    def after_marker(self, value, indent, in_mapping):
        """What follows `key:` or `-`."""
        if alias := self.alias(value):
            return f" {alias}{self.comment()}\n"
        name = f"n{self.random.randrange(10**9)}x{len(self.anchors)}" if self.chance(0.3) else None
        text = self.unanchored(value, indent, in_mapping)
        if name is None or name in text:
            return text
        self.anchors.append((name, value))
        return f" &{name}{text}"

    def unanchored(self, value, indent, in_mapping):
        if value is None and self.chance(0.5):
            return f"{self.comment()}\n"
        if value == "line\nbreak" and self.chance(0.5):
            return f" |-\n{' ' * (indent + 2)}line\n{' ' * (indent + 2)}break\n"
        if not isinstance(value, dict | list) or not value or self.chance(0.25):
            return f" {self.flow(value, indent)}{self.comment()}\n"
        least = 0 if in_mapping and isinstance(value, list) else 1
        return f"{self.comment()}\n{self.block(value, indent + self.random.choice([least, 2, 2, 4, 7]))}"

    def block(self, value, indent):
        text = ""
        for item in value:
            text += self.random.choice(["", "", "", "", "\n", "# a comment\n"]) + " " * indent
            if isinstance(value, dict):
                text += f"{self.scalar(item)}:{self.after_marker(value[item], indent, True)}"
            else:
                text += f"-{self.after_marker(item, indent, False)}"
        return text

    def document(self, values):
        if not values:
            return self.random.choice(["", "\n", "# nothing yet", "# nothing yet\n", "{}\n", "---\n", "~\n"])
        values = dict(self.random.sample(sorted(values.items()), len(values)))
        if self.chance(0.3):  # so that aliases of the parts that get edited are common
            values["copy"] = self.random.choice(list(values.values()))
        body = self.flow(values, 0) + "\n" if self.chance(0.15) else self.block(values, 0)
        text = self.random.choice(["", "", "# mine\n", "---\n"]) + body
        text = text.removesuffix("\n") if self.chance(0.25) else text
        return text.replace("\n", "\r\n") if self.chance(0.3) else text


def written(values):
    """Texts for the mappings that the strategy `values` gives."""
    return st.builds(
        lambda mapping, random: _Writer(random).document(mapping), values, st.randoms(use_true_random=True)
    )


def _with_extras(optional):
    return st.builds(lambda known, more: known | more, st.fixed_dictionaries({}, optional=optional), extras)


_PROVIDER = {
    "baseUrl": "http://127.0.0.1:9/v1",
    "api": "openai-completions",
    "apiKey": "sk",
    "models": [{"id": "m"}],
}
_ROLES = st.dictionaries(st.sampled_from(["default", "smol", "mine"]), st.just("other/m"))
_NAMES = st.lists(st.sampled_from(["other", "openai", "ninfer"]), unique=True)

models_files = written(
    _with_extras(
        {
            "providers": st.none()
            | st.dictionaries(st.sampled_from(["other", "third", "ninfer"]), st.just(_PROVIDER))
        }
    )
)
config_files = written(
    _with_extras(
        {
            "modelRoles": st.none() | _ROLES,
            "providers": st.sampled_from([{}, {"fetch": "auto"}, {"maxInFlightRequests": {"other": 3}}]),
            "retry": st.sampled_from([{"modelFallback": True}, {"maxRetries": 2}]),
            "disabledProviders": _NAMES,
            "enabledModels": st.sampled_from([[], ["other/*"]]),
        }
    )
)
