"""Changing a profile as the window and the tray do: in a copy if it is built in. Functions block."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from msgspec import structs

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
    expected_context: int | None = None
    """What a start would serve with the context left alone, once that has been worked out."""

    @property
    def is_edited(self) -> bool:
        return bool(self.typed) or self.extra_arguments is not None

    @property
    def context_tokens(self) -> int | None:
        return whole_number_in(self.value(self.details.context_option))

    @property
    def is_running(self) -> bool:
        return self.details.running is not None and not self.is_edited

    @property
    def changes(self) -> dict[str, ops.OptionValue]:
        """With the KV pool moved along, since the engine refuses a pool that does not match the context."""
        changes: dict[str, ops.OptionValue] = {name: text or None for name, text in self.typed.items()}
        context, concurrency = self.details.context_option, self.details.concurrency_option
        old = whole_number_in(self.stored(context))
        new = whole_number_in(self.typed[context]) if context in self.typed else old
        pool = whole_number_in(self.stored(_POOL))
        requests = whole_number_in(self.value(concurrency)) or 1
        if old and pool and new and _POOL not in changes:
            wanted = max(new, min(pool * new // old, new * requests))
            if wanted != pool:
                changes |= {context: str(new), _POOL: str(wanted)}
        return changes

    def stored(self, name: str) -> str:
        return next((option.value or "" for option in self.details.options if option.name == name), "")

    def value(self, name: str) -> str:
        return self.typed.get(name, self._unedited_value(name))

    def set(self, name: str, text: str) -> None:
        """A context that is typed beside other edits stays, as they would otherwise move it."""
        self.typed[name] = text.strip()
        must_stay = name == self.details.context_option and len(self.typed) > 1
        if self.typed[name] == self._unedited_value(name) and not must_stay:
            del self.typed[name]

    def with_context(self, tokens: int | None) -> "ProfileDraft":
        """A copy with exactly this context, or with the context left alone."""
        option = self.details.context_option
        others = {name: text for name, text in self.typed.items() if name != option}
        return replace(self, typed=others | {option: str(tokens)} if tokens else others)

    def _unedited_value(self, name: str) -> str:
        running = self.details.running
        tokens = self.expected_context or (running.context_tokens if running else None)
        return str(tokens) if tokens and name == self.details.context_option else self.stored(name)


@dataclass(frozen=True)
class Outlook:
    """How the draft does on this computer, at the context that it would really serve."""

    fit: ops.Fit
    asked: ops.Fit
    """Of the draft before any step-down."""
    holders: str
    is_proven: bool = False
    """The engine runs with this context or a larger one, which counts for more than an estimate."""

    @property
    def fits(self) -> bool:
        return self.is_proven or self.fit.verdict in ("fits", "tight")

    @property
    def is_lowered(self) -> bool:
        return (self.fit.context_tokens or 0) < (self.asked.context_tokens or 0)


def outlook(client: Client, draft: ProfileDraft) -> Outlook:
    report = _estimate(client, draft, draft.changes)
    asked = report.fits[0]
    if tokens := _proven_context(draft):
        return Outlook(structs.replace(asked, context_tokens=tokens), asked, report.holders, is_proven=True)
    fit = _as_it_last_stepped_down(client, draft) or _as_it_would_step_down(client, asked) or asked
    return Outlook(fit, asked, report.holders)


def _proven_context(draft: ProfileDraft) -> int | None:
    """The draft's context, if nothing else is edited and the engine runs with at least as much."""
    running = draft.details.running
    if running is None or draft.with_context(None).is_edited:
        return None
    tokens = draft.context_tokens if draft.is_edited else running.context_tokens
    return tokens if tokens and tokens <= running.context_tokens else None


def _as_it_last_stepped_down(client: Client, draft: ProfileDraft) -> ops.Fit | None:
    """The next start repeats a step-down that worked, unless the profile is edited."""
    lowered = {option.name: option.value for option in draft.details.options if option.origin == "step-down"}
    if draft.is_edited or not lowered:
        return None
    fit = _estimate(client, draft, lowered).fits[0]
    return fit if fit.verdict in ("fits", "tight", "unknown") else None


def _as_it_would_step_down(client: Client, asked: ops.Fit) -> ops.Fit | None:
    if not (asked.step_down_context_tokens and client.settings().step_down):
        return None
    tokens = asked.step_down_context_tokens
    return structs.replace(
        asked, verdict="fits", context_tokens=tokens, vram_bytes=asked.step_down_vram_bytes
    )


def _estimate(client: Client, draft: ProfileDraft, changes: Mapping[str, ops.OptionValue]) -> ops.FitReport:
    return client.call(ops.EstimateFit(draft.details.profile.id, dict(changes)), spawn=False)


def largest_context(client: Client, draft: ProfileDraft) -> int | None:
    """The largest that fits with room to spare, and never less than one that runs or would start as it is.

    None if there is no estimate, or if none fits.
    """

    def fit(tokens: int) -> ops.Fit:
        return _estimate(client, draft, draft.with_context(tokens).changes).fits[0]

    least = fit(SMALLEST_CONTEXT)
    if least.verdict == "unknown":
        return None
    present = outlook(client, draft.with_context(None))
    floor = present.fit.context_tokens if present.fits else None
    if least.verdict != "fits":
        return floor
    low, high = SMALLEST_CONTEXT // CONTEXT_STEP, (least.largest_context_tokens or 0) // CONTEXT_STEP
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if fit(middle * CONTEXT_STEP).verdict == "fits" else (low, middle - 1)
    return max(low * CONTEXT_STEP, floor or 0)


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
