"""How the build families differ, apart from their flags."""

from dataclasses import dataclass, replace

_UPSTREAM_KV = ("bf16", "int8", "fp8", "nvfp4", "k8v4")
_ROTATED_KV = (*_UPSTREAM_KV, "rk8v4", "rk4v4", "rk4v4-e8", "rk2v4-e8")


@dataclass(frozen=True)
class Family:
    name: str
    log_schema: int
    era: str = "C"
    containers: tuple[int, ...] = (3,)
    kv_types: tuple[str, ...] = _UPSTREAM_KV
    backends: tuple[str, ...] = ("mtp", "dflash", "dflash2")
    most_mtp_drafts: int = 5
    version: str | None = None
    answers_while_loading: bool = False
    shares_port: bool = True  # SO_REUSEPORT: a second instance binds the same port
    stops_on_ctrl_break: bool = False
    context_field: str | None = "max_model_len"
    metrics: str | None = "upstream"
    health_shows_fault: bool = False
    fault_exit: tuple[int, float] | None = None  # exit code, and seconds after the fault
    plans_by_budget: bool = False  # refuses for lack of VRAM without giving figures
    logs_token_ids: bool = False


FAMILIES = {
    family.name: family
    for family in (
        Family(
            "august",
            log_schema=10,
            era="A",
            containers=(1, 2),
            kv_types=("bf16", "int8"),
            backends=("mtp", "dflash"),
            context_field=None,
            metrics=None,
        ),
        Family(
            "classic",
            log_schema=20,
            containers=(1, 2),
            kv_types=_ROTATED_KV,
            backends=("mtp", "dflash"),
            context_field="context_window",
            metrics="llamacpp",
        ),
        Family(
            "r3090",
            log_schema=20,
            kv_types=(*_UPSTREAM_KV, "rk8v4", "rk4v4"),
            most_mtp_drafts=15,
            version="0.0.0-standin",
            answers_while_loading=True,
            shares_port=False,
            stops_on_ctrl_break=True,
            health_shows_fault=True,
            fault_exit=(3, 5.0),
        ),
        Family(
            "all",
            log_schema=20,
            kv_types=_ROTATED_KV,
            most_mtp_drafts=15,
            version="0.0.0+standin (Python)",
            answers_while_loading=True,
            shares_port=False,
            stops_on_ctrl_break=True,
            metrics="llamacpp",
            health_shows_fault=True,
            fault_exit=(2, 0.0),
        ),
        Family("durable", log_schema=30, health_shows_fault=True, plans_by_budget=True, logs_token_ids=True),
        Family("toml", log_schema=31, plans_by_budget=True, logs_token_ids=True),
    )
}


def family_of(behaviour):
    family = FAMILIES[behaviour.family]
    if behaviour.v2_only:
        family = replace(family, containers=(2,))
    if behaviour.first_toml:
        family = replace(family, plans_by_budget=False)
    return replace(family, era=behaviour.log_era or family.era)
