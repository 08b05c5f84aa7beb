"""How each model on the list would fit this computer, in a few words."""

from msgspec import structs

from engine_runner.formats.units import format_tokens
from engine_runner.launch.card_sets import choose_cards
from engine_runner.launch.fit import fit_of_a_restart, without_our_engine
from engine_runner.launch.resolve import Setups
from engine_runner.launch.sizing import Ram
from engine_runner.library.matching import memory_gib
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import ModelEntry, ModelFit, Selection
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.setup.browse import gib_needed_by_size, match_for
from engine_runner.setup.survey import Findings
from engine_runner.storage.settings import Settings


def fit_as_served(
    selection: Selection, setups: Setups, settings: Settings, caller: Caller, snapshot: Snapshot
) -> ModelFit | None:
    """With the engine and profile that it would get, once the running engine has gone. Blocks.

    None where there is no estimate.
    """
    try:
        setup = setups.resolve(structs.replace(settings, **structs.asdict(selection)), caller, recheck=False)
        cards = choose_cards(snapshot.gpus, settings.gpu, caller.variables.get("CUDA_VISIBLE_DEVICES"))
    except TrayError:
        return None
    fit = fit_of_a_restart(setup, without_our_engine(cards), Ram.now(snapshot.engine_pid))
    if fit.verdict == "unknown":
        return None
    if fit.verdict == "too_large":
        return ModelFit("too_large", "Too large for what the card has free")
    about = "about " if fit.verdict == "steps_down" else ""
    return ModelFit("fits", f"Fits, with {about}{format_tokens(fit.kept_tokens)} of context")


def fit_by_size(model: ModelEntry, findings: Findings) -> ModelFit:
    """For a model that no installed engine reads, or whose memory nobody has measured. Pure."""
    match = match_for(model.format or "", findings)
    if match is None:
        words = "No estimate of its fit" if model.served_as else "No engine for it runs here"
        return ModelFit("unknown" if model.served_as else "too_large", words)
    if gib_needed_by_size(model.bytes) > memory_gib(match.engine, findings.computer):
        return ModelFit("too_large", "Too large for this computer")
    return ModelFit("fits", "Should fit" if model.served_as else "Should fit, on another engine")
