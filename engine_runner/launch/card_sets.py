"""Several cards as one: which of them are chosen, and how much they hold together."""

import contextlib
from collections.abc import Sequence

from msgspec import Struct, structs

from engine_runner.formats.document import Document
from engine_runner.launch.cards import choose_gpu
from engine_runner.profiles.estimate import MIB, memory_model
from engine_runner.protocol.metrics import Gpu
from engine_runner.system.paths import Paths

Cards = tuple[Gpu, ...]


def choose_cards(gpus: Sequence[Gpu], wanted: str | None, visible: str | None = None) -> Cards:
    """The cards that the setting `gpu` names, in its order; else the one that `choose_gpu` takes.

    Raises TrayError if one of them is not in this machine.
    """
    names = [name for name in (wanted or "").split(",") if name.strip()]
    chosen = [choose_gpu(gpus, name) for name in names] or [choose_gpu(gpus, None, visible)]
    return tuple({card.uuid: card for card in chosen if card}.values())


def as_setting(cards: Cards) -> str:
    """The value of the setting `gpu`, and of CUDA_VISIBLE_DEVICES, that names these cards."""
    return ",".join(card.uuid for card in cards)


def pooled(cards: Cards) -> Gpu | None:
    """The first card with the memory of them all, less what it costs to work on each further one."""
    if len(cards) < 2:
        return next(iter(cards), None)
    cost = (len(cards) - 1) * memory_model().further_card_mib * MIB
    return structs.replace(
        cards[0],
        name=" and ".join(card.name or card.uuid for card in cards),
        total_bytes=_sum([card.total_bytes for card in cards], less=cost),
        free_bytes=_sum([card.free_bytes for card in cards], less=cost),
        used_bytes=_sum([card.used_bytes for card in cards]),
    )


def _sum(sizes: list[int | None], less: int = 0) -> int | None:
    return None if None in sizes else max(0, sum(filter(None, sizes)) - less)


class _Seen(Struct):
    cards: Cards = ()


class KnownCards:
    """The sizes of the cards as they were last read, for questions that must not wake a sleeping card."""

    def __init__(self, paths: Paths) -> None:
        self._document = Document(paths.state / "cards.json", _Seen, is_cache=True)

    def read(self) -> Cards:
        return self._document.read().cards

    def remember(self, gpus: Cards) -> None:
        sizes = tuple(Gpu(uuid=gpu.uuid, name=gpu.name, total_bytes=gpu.total_bytes) for gpu in gpus)
        if sizes != self.read():
            with contextlib.suppress(OSError):  # until the next start, only an expected context is off
                self._document.update(lambda _: _Seen(sizes))
