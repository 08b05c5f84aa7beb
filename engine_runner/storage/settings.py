"""The user's choices."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from engine_runner.protocol.agents import ThinkingLevel
from engine_runner.protocol.request import Repair

DEFAULT_PORT = 18080


class Settings(Struct, frozen=True, kw_only=True):
    """Each description becomes the comment above its setting in the file."""

    port: Annotated[
        int, Meta(ge=1, le=65535, description="The gateway's loopback port: a number from 1 to 65535.")
    ] = DEFAULT_PORT
    lane: Annotated[
        str | None, Meta(description="The lane that set-up installed; null with your own engine and model.")
    ] = None
    engine: Annotated[
        str | None, Meta(description="The path of ninfer-serve, llama-server, or a script that runs one.")
    ] = None
    model: Annotated[str | None, Meta(description="The path of the model file.")] = None
    profile: Annotated[
        str | None, Meta(description="The serving options: an id from `ninfer-tray profiles list`.")
    ] = None
    gpu: Annotated[
        str | None,
        Meta(description="The UUID of the card to use, or several with commas; null picks the largest card."),
    ] = None
    step_down: Annotated[
        bool, Meta(description="Whether to shrink the context when VRAM is short: true or false.")
    ] = True
    power_cap_watts: Annotated[
        Annotated[int, Meta(ge=50, le=1000)] | None,
        Meta(description="The card's power limit while serving, from 50 to 1000; null leaves it alone."),
    ] = None
    idle_sleep_minutes: Annotated[
        Annotated[float, Meta(gt=0, le=10_080)] | None,
        Meta(description="Free the GPU after this many idle minutes, above 0 and up to 10080; null never."),
    ] = None
    pause_for_programs: Annotated[
        tuple[str, ...],
        Meta(description="Pause while one of these programs runs: a list such as [eldenring.exe, blender]."),
    ] = ()
    thinking: Annotated[
        ThinkingLevel | None,
        Meta(
            description="How hard the model thinks when a request does not say: off, low, medium or xhigh; "
            "null leaves it to the engine."
        ),
    ] = "medium"
    keep_warm: Annotated[
        bool,
        Meta(description="Whether a cold conversation is read again while you think: true or false."),
    ] = True
    repairs_off: Annotated[
        tuple[Repair, ...],
        Meta(description="The gateway's repairs to leave out: a list such as [tool_call, end_loop]."),
    ] = ()
    save_slots: Annotated[
        bool, Meta(description="Whether llama.cpp's conversations are saved to disk: true or false.")
    ] = True
    saved_slots_gb: Annotated[
        float, Meta(gt=0, le=100_000, description="The most disk space for llama.cpp's conversations, in GB.")
    ] = 20
    idle_save_minutes: Annotated[
        float,
        Meta(
            ge=0, le=10_080, description="Save conversations after this many idle minutes; 0 only at a stop."
        ),
    ] = 5
    stall_seconds: Annotated[
        float,
        Meta(
            ge=1,
            le=86_400,
            description="Restart an engine that makes no progress for this long, from 1 to 86400. "
            "A long prompt gets more.",
        ),
    ] = 240
    models_dir: Annotated[
        str | None, Meta(description="The folder for downloaded models; null uses the app's data folder.")
    ] = None
    download_cap_mb_s: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        Meta(description="The most that downloads may use, in MB/s, above 0; null sets no cap."),
    ] = None
    check_for_updates: Annotated[
        bool, Meta(description="Whether to look for a newer engine daily, installing nothing: true or false.")
    ] = False
    allow_from: Annotated[
        tuple[Annotated[str, Meta(pattern=r"^([a-zA-Z][\w+.-]*://)?[\w.-]+(:\d{1,5})?/?\Z")], ...],
        Meta(
            description="Web pages and host names to let in: [http://localhost:3000, host.docker.internal]."
        ),
    ] = ()
    log_level: Annotated[
        Literal["info", "debug"],
        Meta(description="What `logs --runner` tells: info, or debug for each turn's decisions too."),
    ] = "info"
    token_store: Annotated[
        Literal["keyring", "file"],
        Meta(description="Where a new token goes: keyring (a file if there is none) or file."),
    ] = "keyring"

    @property
    def configured(self) -> bool:
        return bool(self.engine and self.model)
