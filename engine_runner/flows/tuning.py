"""Changing a profile as the window and the tray do: in a copy if it is built in. Functions block."""

from dataclasses import dataclass, field

from engine_runner.client import Client
from engine_runner.formats.names import unused_name
from engine_runner.formats.units import whole_number_in
from engine_runner.protocol import profiles as ops

CONTEXT_STEP = 1024
SMALLEST_CONTEXT = 4096
LONGEST_CONTEXT = 262_144
"""For a model that does not say."""
_POOL = "kv-capacity"


@dataclass
class ProfileDraft:
    details: ops.ProfileDetails
    typed: dict[str, str] = field(default_factory=dict)
    """The options that differ. An empty text removes one."""
    extra_arguments: str | None = None

    @property
    def is_edited(self) -> bool:
        return bool(self.typed) or self.extra_arguments is not None

    @property
    def context_tokens(self) -> int | None:
        return whole_number_in(self.value(self.details.context_option))

    @property
    def changes(self) -> dict[str, ops.OptionValue]:
        """With the KV pool moved along, since the engine refuses a pool that does not match the context."""
        changes: dict[str, ops.OptionValue] = {name: text or None for name, text in self.typed.items()}
        context, concurrency = self.details.context_option, self.details.concurrency_option
        old, pool = whole_number_in(self.stored(context)), whole_number_in(self.stored(_POOL))
        new, requests = self.context_tokens, whole_number_in(self.value(concurrency)) or 1
        if old and pool and new and _POOL not in changes:
            wanted = max(new, min(pool * new // old, new * requests))
            if wanted != pool:
                changes |= {context: str(new), _POOL: str(wanted)}
        return changes

    def stored(self, name: str) -> str:
        return next((option.value or "" for option in self.details.options if option.name == name), "")

    def value(self, name: str) -> str:
        return self.typed.get(name, self.stored(name))

    def set(self, name: str, text: str) -> None:
        self.typed[name] = text.strip()
        if self.typed[name] == self.stored(name):
            del self.typed[name]

    def with_context(self, tokens: int) -> "ProfileDraft":
        other = ProfileDraft(self.details, dict(self.typed), self.extra_arguments)
        other.set(self.details.context_option, str(tokens))
        return other


def estimate(client: Client, draft: ProfileDraft) -> ops.FitReport:
    return client.call(ops.EstimateFit(draft.details.profile.id, draft.changes), spawn=False)


def largest_context(client: Client, draft: ProfileDraft) -> int | None:
    """The largest that fits with room to spare. None if there is no estimate, or if none fits."""

    def fit(tokens: int) -> ops.Fit:
        return estimate(client, draft.with_context(tokens)).fits[0]

    least = fit(SMALLEST_CONTEXT)
    if least.verdict != "fits":
        return None
    low, high = SMALLEST_CONTEXT // CONTEXT_STEP, (least.largest_context_tokens or 0) // CONTEXT_STEP
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if fit(middle * CONTEXT_STEP).verdict == "fits" else (low, middle - 1)
    return low * CONTEXT_STEP


def save(client: Client, draft: ProfileDraft, title: str | None = None) -> str:
    """Gives the id of the profile that now holds it."""
    profile = draft.details.profile
    if not (draft.is_edited or title):
        return profile.id
    name = profile.id
    if profile.built_in:
        name = unused_id(client, f"my-{profile.id}")
        client.call(ops.CopyProfile(profile.id, name, title=f"{profile.title} (yours)"))
    try:
        client.call(
            ops.ChangeProfile(name, draft.changes, extra_arguments=draft.extra_arguments, title=title)
        )
    except Exception:
        if profile.built_in:
            client.call(ops.RemoveProfile(name))
        raise
    return name


def reset(client: Client, profile: ops.ProfileSummary) -> None:
    """Back to the built-in profile that it was copied from."""
    names = tuple(option.name for option in client.call(ops.ListOptions(profile.engine)))
    client.call(ops.ChangeProfile(profile.id, reset=names, extra_arguments=""))


def unused_id(client: Client, stem: str) -> str:
    return unused_name(stem, {profile.id for profile in client.call(ops.ListProfiles())})
