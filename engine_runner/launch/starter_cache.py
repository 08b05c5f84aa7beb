"""The layout of the starter's KV cache, where it runs on the processor."""

import sys

from engine_runner.families.builds import Build
from engine_runner.families.spelling import takes
from engine_runner.formats.model_header import ModelHeader
from engine_runner.profiles.options import Options
from engine_runner.profiles.profile import Profile
from engine_runner.storage.conversation_index import ConversationIndex

_QUICK: Options = {"flash-attn": "off", "cache-type-k": "q8_0", "cache-type-v": "f32"}
"""conda-forge's build lacks the instructions for f16, which makes a short turn take seconds."""


def starter_cache(profile: Profile, build: Build, model: ModelHeader, index: ConversationIndex) -> Options:
    """Empty where the engine's own layout is to stay. Reads the disk."""
    is_starter = profile.base and profile.base.is_starter_for(model.model_id)
    if not is_starter or build.uses_cuda or sys.platform == "darwin":
        return {}
    # The three depend on each other, so one that the user chose rules out the rest.
    if profile.extra or any(name in profile.changes or not takes(build, name) for name in _QUICK):
        return {}
    # A conversation can be resumed only in the layout that it was saved in.
    saved = index.slot_identities(model.files[0])
    return {} if any(_QUICK.keys().isdisjoint(identity) for identity in saved) else dict(_QUICK)
