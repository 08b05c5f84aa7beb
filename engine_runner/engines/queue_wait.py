"""How long a request may wait its turn. Most builds give up after 30 s, which two long prompts outlast."""

from engine_runner.engines.builds import Build
from engine_runner.engines.options import Options, number
from engine_runner.engines.profile import Profile
from engine_runner.engines.spelling import takes

_OPTION = "pending-timeout-ms"
_ENGINE_DEFAULT_MS = 30_000
_PATIENT_MS = 600_000
"""ninfer-all's default, and what most published profiles give."""


def with_patient_queue(options: Options, profile: Profile, build: Build) -> Options:
    """Applied as options are spelled, so that a profile's hash and what was learned of it stay the same."""
    if profile.changes.get(_OPTION) or number(options, _OPTION) > _ENGINE_DEFAULT_MS:
        return options
    return options | {_OPTION: str(_PATIENT_MS)} if takes(build, _OPTION) else options
