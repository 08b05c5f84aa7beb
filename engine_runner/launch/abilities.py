"""What the gateway may take for certain about an engine, because the app itself chose its options."""

from msgspec import structs

from engine_runner.profiles.options import Options
from engine_runner.profiles.profile import Profile
from engine_runner.protocol.serving import Served

_SET_THINKING = ("reasoning-effort", "enable-thinking", "no-thinking")
"""Parts of the options and template values with which a profile decides how the model thinks."""


def with_known_abilities(served: Served, options: Options, profile: Profile) -> Served:
    words = (*options, options.get("chat-template-kwargs", ""), *profile.extra)
    stated = " ".join(words).replace("_", "-")
    return structs.replace(
        served,
        text_only=not served.vision and "--vision" not in profile.extra,
        takes_level=served.thinking and not any(name in stated for name in _SET_THINKING),
    )
