"""Fitting a profile to this computer before its first try, so that the first try starts.

The context follows from the size of the card and an ordinary desktop, and never from what is free just now.
So it is the same in the wizard and at every start, and agents' files need no rewriting. Only a card that is
fuller than usual is left to step-down. The host cache does follow the free RAM, as no agent sees its size.
"""

import contextlib
import sys
from dataclasses import dataclass

import psutil

from engine_runner.formats.model_header import ModelHeader
from engine_runner.launch.card_sets import Cards, pooled
from engine_runner.launch.step_down import Reduction, Subject, reduced, within
from engine_runner.profiles.estimate import (
    MIB,
    Workload,
    estimate,
    estimate_gguf,
    host_cache_bytes,
    memory_model,
)
from engine_runner.profiles.options import HYBRID_CACHE, Options, number
from engine_runner.profiles.profile import Profile
from engine_runner.system.processes import with_descendants
from engine_runner.system.wsl import inside_wsl

_HOST_CACHE_OPTIONS = frozenset({"host-context-mib", "host-kv-mib", "host-state-slots"})
_HOST_STEP_MIB = 256


def under_windows() -> bool:
    """Whether Windows drives the cards, as it does for WSL too."""
    return sys.platform == "win32" or inside_wsl()


def ordinary_room(cards: Cards, *, windows: bool) -> int | None:
    """The bytes that these cards have free beside an ordinary desktop, which sits on one of them."""
    together, constants = pooled(cards), memory_model()
    if not (together and together.total_bytes):
        return None
    desktop = constants.desktop_mib["windows" if windows else "linux"]
    return together.total_bytes - (desktop + len(cards) * constants.driver_reserve_mib) * MIB


def placed(
    profile: Profile, load: Workload | None, cards: Cards, *, windows: bool, can_split: bool
) -> tuple[Profile, Cards]:
    """An NInfer profile sized to the cards that it needs, and those cards.

    A split adds room and no speed, so the first card does alone whenever it holds the whole context.
    """
    room = ordinary_room(cards[:1], windows=windows)
    alone = _sized(profile, load, room)
    if (
        len(cards) < 2
        or not can_split
        or "devices" in profile.options
        or _is_whole(alone, profile, load, room)
    ):
        return alone, cards[:1]
    split = profile.fitted(_split_over(profile.options, len(cards)))
    return _sized(split, load, ordinary_room(cards, windows=windows)), cards


def cards_for_gguf(options: Options, model: ModelHeader, cards: Cards, *, windows: bool) -> Cards:
    """llama.cpp spreads its layers over every card that it sees, so it sees a second only if it needs one."""
    needs, room = estimate_gguf(options, model), ordinary_room(cards[:1], windows=windows)
    return cards[:1] if needs and room and needs.vram_bytes <= room else cards


def _sized(profile: Profile, load: Workload | None, room: int | None) -> Profile:
    if not (profile.base and profile.base.sized_to_card and room):
        return profile
    subject = Subject(profile, load)
    reduction = within(subject, room, Reduction()) if subject.full_tokens else None
    return profile.fitted(reduced(subject, reduction)) if reduction else profile


def _is_whole(sized: Profile, profile: Profile, load: Workload | None, room: int | None) -> bool:
    """Whether it is known to fit, with all the context that the profile asks for."""
    needs = estimate(sized.options, load) if load else None
    has_context = number(sized.options, "max-context") == number(profile.options, "max-context")
    return bool(needs and room and has_context and needs.vram_bytes <= room)


def _split_over(options: Options, count: int) -> Options:
    """The overlay borrows its room from the first card's weights, so a split model refuses it."""
    split = {name: value for name, value in options.items() if name != "device"}
    if split.get("vision-residency") == "overlay":
        split["vision-residency"] = "resident"
    return split | {"devices": ",".join(map(str, range(count)))}


@dataclass(frozen=True)
class Ram:
    total_bytes: int
    free_bytes: int
    windows: bool

    @classmethod
    def now(cls, without_pid: int | None = None) -> "Ram":
        """What that process and its children hold counts as free."""
        memory, held = psutil.virtual_memory(), 0
        with contextlib.suppress(psutil.Error):  # it has just ended
            held = sum(each.memory_info().rss for each in with_descendants(without_pid)) if without_pid else 0
        # WSL's own RAM is by default the half that Windows would let it pin.
        return cls(memory.total, min(memory.available + held, memory.total), sys.platform == "win32")

    @property
    def pinnable_bytes(self) -> int:
        """What an engine can pin and still leave the agent and its tools some room."""
        limits = memory_model().pinning
        free = self.free_bytes - limits.left_free_mib * MIB
        return min(free, self.total_bytes // 2 - limits.windows_own_mib * MIB) if self.windows else free


def with_pinnable_cache(profile: Profile, load: Workload | None, ram: Ram) -> Profile:
    """The profile with a host cache that this RAM can pin. One that the user sized is left alone."""
    options, constants = profile.options, memory_model()
    has_cache = load and load.spare_states and "no-prefix-reuse" not in options
    if not (load and has_cache) or _HOST_CACHE_OPTIONS & profile.changes.keys():
        return profile
    room_mib = (ram.pinnable_bytes - load.mapped_bytes) // MIB // _HOST_STEP_MIB * _HOST_STEP_MIB
    room_mib = max(room_mib, constants.pinning.least_cache_mib)
    share = room_mib * MIB / host_cache_bytes(options, load)
    if share >= 1:
        return profile
    if "host-context-mib" in options or HYBRID_CACHE & options.keys():
        return profile.fitted(options | {"host-context-mib": str(room_mib)})
    defaults = {
        "host-kv-mib": constants.default_host_kv_mib,
        "host-state-slots": constants.default_host_states,
    }
    parts = {name: str(max(1, int(number(options, name, usual) * share))) for name, usual in defaults.items()}
    return profile.fitted(options | parts)
