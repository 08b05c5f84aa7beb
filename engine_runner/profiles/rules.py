"""Rules between options, checked before a launch so that a mistake costs no load."""

from collections.abc import Iterator
from pathlib import Path

from engine_runner.catalogue.builds import BuildKind, vocabulary
from engine_runner.profiles.estimate import memory_model, pages
from engine_runner.profiles.options import Options, broken_tie, holds, number
from engine_runner.profiles.profile import Profile
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.profiles import short_context
from engine_runner.protocol.snapshot import Notice

_WIDEST_ROUND = 32


def check_rules(profile: Profile, build: BuildKind | None = None) -> None:
    """Raises TrayError for options that no build takes together, or that this one does not."""
    broken = list(_general_rules(profile))
    if build and not broken:
        broken = list(_build_rules(profile.options, build))
    if broken:
        raise TrayError(
            Code.INVALID_PROFILE,
            f"In the profile {profile.id}, {broken[0]}.",
            Action(
                "Unset the NINFER_* variable behind it, or change one of them in the profile.", "profiles set"
            ),
            tuple(broken[1:]),
        )


def check_files(profile: Profile) -> None:
    for name in ("chat-template", "chat-template-file", "mmproj"):
        if (path := profile.options.get(name)) and not Path(path).is_file():
            raise TrayError(
                Code.PROFILE_FILE_MISSING,
                f"The {name} of the profile {profile.id} is missing: {path}",
                Action(
                    "Put the file back, or turn that option off.", f"profiles set {profile.id} {name}=off"
                ),
            )


def cautions(profile: Profile, options: Options) -> Iterator[Notice]:
    """What will work, but badly. `options` are those that the engine gets."""
    lanes, drafts = number(options, "max-concurrency", 1), number(options, "draft-tokens")
    if lanes * (drafts + 1) > _WIDEST_ROUND:
        yield Notice(
            Code.WIDE_ROUNDS,
            f"{lanes} requests with {drafts} drafts each make rounds of {lanes * (drafts + 1)} tokens.",
            f"Past {_WIDEST_ROUND}, a round was measured to take about 30 ms longer. "
            "Lower draft-tokens or max-concurrency.",
            "warning",
        )
    context = number(options, vocabulary(profile.engine).context)
    if (short := short_context(context)) and not (profile.base and profile.base.starter_for):
        yield short


def _general_rules(profile: Profile) -> Iterator[str]:
    options, table = profile.options, vocabulary(profile.engine).options
    yield from filter(None, (broken_tie(name, table[name], options) for name in options))
    if not vocabulary(profile.engine).kv_pool:
        return
    context, lanes = number(options, "max-context", 8192), number(options, "max-concurrency", 1)
    pool, native = number(options, "kv-capacity", context), memory_model().native_context
    if pool < context:
        yield f"kv-capacity ({pool:,}) must be at least max-context ({context:,})"
    if pages(pool) > pages(context) * lanes:
        yield f"kv-capacity ({pool:,}) must not pass max-context times max-concurrency ({context * lanes:,})"
    if context > native and not any(word.startswith("--rope-") for word in profile.extra):
        yield f"max-context ({context:,}) must be at most the model's {native:,}"
    yield from _drafting_rules(profile)
    if number(options, "device"):
        yield "device must be 0, because the setting gpu chooses the card"


def _drafting_rules(profile: Profile) -> Iterator[str]:
    options = profile.options
    if "spec" in options and options["spec"] != "dspark" and "draft-tokens" not in options:
        yield "spec needs draft-tokens"
    if options.get("spec") == "dspine" and "--draft-model" not in profile.extra:
        yield "spec=dspine needs `--draft-model PATH` among the extra arguments"
    if number(options, "ngram-draft-tokens") > 15 and number(options, "max-concurrency", 1) > 1:
        yield "ngram-draft-tokens above 15 needs max-concurrency=1"


def _build_rules(options: Options, build: BuildKind) -> Iterator[str]:
    for name, most in build.limits.items():
        if number(options, name) > most:
            yield f"{name} must be at most {most} on {build.name}"
    if options.get("spec") == "mtp" and number(options, "draft-tokens") > build.most_mtp_drafts:
        yield f"draft-tokens must be at most {build.most_mtp_drafts} with spec=mtp on {build.name}"
    for one, other in build.conflicts:
        if holds(one, options) and holds(other, options):
            yield f"{one} cannot go with {other} on {build.name}"
