"""The families by name."""

from engine_runner.families.base import Family
from engine_runner.families.llama_cpp.family import LlamaCpp
from engine_runner.families.llama_cpp.reports import LlamaSlots
from engine_runner.families.ninfer.family import Ninfer
from engine_runner.families.ninfer.reports import NinferSlots
from engine_runner.protocol.serving import EngineKind, FamilyName

FAMILIES: dict[FamilyName, Family] = {
    family.name: family
    for family in (
        Ninfer("classic"),
        Ninfer(
            "august",
            keeps_one_conversation=True,
            forgets_at_cancel=True,
            has_one_checkpoint=True,
            rewrites_arguments=True,
        ),
        Ninfer("r3090", fault_exit=3, slot_reader=NinferSlots),
        Ninfer("all", fault_exit=2, calibrates=True, reuses_head=True),
        Ninfer("durable"),
        Ninfer("toml"),
        LlamaCpp(
            "llama.cpp",
            slot_reader=LlamaSlots,
            keeps_one_conversation=True,
            reuses_head=True,
            knows_facts=False,
        ),
        # vLLM and its like name their context, and turn thinking off, as NInfer does.
        Ninfer("other", knows_facts=False),
    )
}
_OWNERS: dict[str, FamilyName] = {"llamacpp": "llama.cpp", "ninfer": "classic"}


def usual_family(kind: EngineKind) -> Family:
    return next(family for family in FAMILIES.values() if family.kind == kind)


def family_by_owner(owned_by: object) -> Family:
    """By the word for itself that a server gives in /v1/models."""
    return FAMILIES[_OWNERS.get(str(owned_by), "other")]
