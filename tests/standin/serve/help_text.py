"""`--help`, in the layout of each family."""

from .flags import classic_flags

# Real notes name flags too, and wrap; a reader of the help must not take them for the synopsis.
_NOTES = (
    "this program is a stand-in for tests: it runs no model",
    "routes: OpenAI Responses and Chat Completions, Anthropic Messages",
    "--host is 127.0.0.1 and --port is 8080 unless given",
    "--api-key turns authentication on; an empty one turns it off",
    "--max-context is 8192 unless given",
    "--default-max-tokens is 8192 unless given",
    "--max-request-mib is 384 unless given, and bounds the raw body",
    "--request-log-jsonl names a file that records are appended to",
    "--model-id replaces the artifact's {identity} in replies",
    "stored Responses last as long as the process",
    "--log-stats-interval-ms is 5000 unless given; 0 means no throughput lines",
    "--vision reserves the memory that images need",
    "--kv-capacity auto keeps 1024 MiB free",
    "--no-prefix-reuse makes every prompt start cold",
    "--preserve-thinking keeps earlier reasoning in later prompts",
    "sampler values come from the model, then from flags, then from the request",
    "--cors lets any web page call the server",
    "--greedy means temperature 0",
)
_SECTIONS = {
    "SERVER": ("host", "port", "api-key", "admin-token", "stats-port", "cors", "no-webui", "max-request-mib"),
    "LOGGING": ("log-", "request-log-"),
    "KV CACHE": (
        "kv-",
        "host-",
        "auto-",
        "no-prefix-reuse",
        "device-state-slots",
        "max-private",
        "max-shared",
    ),
    "SPECULATIVE DECODING": ("spec", "draft-", "lm-head-draft", "ngram-"),
    "VISION": ("vision", "media-"),
    "SAMPLING": ("temperature", "top-", "min-p", "presence-", "frequency-", "seed", "greedy"),
}
_PAIRED = {"lm-head-q4": "lm-head-q6", "embedding-q4": "embedding-q6"}
_COLUMN = 32


def help_text(program, family, behaviour):
    if family.name == "toml":
        return _grouped(program, behaviour)
    flags = classic_flags(family, behaviour)
    return _sectioned(program, family, flags) if family.name == "all" else _one_line(program, family, flags)


def _spelling(name, flag):
    return f"--{name} {flag.metavar}" if flag.metavar else f"--{name}"


def _one_line(program, family, flags):
    synopsis = " ".join(f"[{_spelling(name, flag)}]" for name, flag in flags.items() if name != "log-level")
    synopsis = synopsis.replace("] [--draft-tokens N]", " --draft-tokens N]")
    lines = [f"usage: {program} <model.ninfer> {synopsis}"]
    if family.name == "r3090":
        lines = [
            f"usage: {program} [--models-dir DIR] [--models-preset FILE] [--models-max N] [options]",
            f"   or: {program} <model.ninfer> {synopsis}",
        ]
    notes = [note for note in _NOTES if not note.startswith("--") or note.split()[0][2:] in flags]
    if "log-level" in flags:
        notes.insert(0, f"[{_spelling('log-level', flags['log-level'])}]")
    if family.name == "r3090":
        notes.append("--host-context-mib replaces the retired --host-kv-mib and --host-state-slots")
    identity = "metadata.name" if 3 in family.containers else "identity.model_id"
    return "\n".join([*lines, *(f"       {note.format(identity=identity)}" for note in notes), ""])


def _sectioned(program, family, flags):
    sections = {"MODEL & CONTEXT": [], **{title: [] for title in _SECTIONS}}
    for name, flag in flags.items():
        if name in _PAIRED.values() and any(_PAIRED.get(first) == name for first in flags):
            continue
        spelling, description = _spelling(name, flag), [f"sets {name.replace('-', ' ')}"]
        if _PAIRED.get(name) in flags:
            spelling += f" | --{_PAIRED[name]}"
        elif name == "kv-dtype":
            kinds = family.kv_types
            spelling = "--kv-dtype T"
            description = [f"KV storage: bf16 (default), {', '.join(kinds[1:5])},", " or ".join(kinds[-2:])]
            description[1] = ", ".join([*kinds[5:-2], description[1]])
        elif name == "model-id":
            description = ["public name, in place of the artifact's", "metadata.name"]
        elif name == "kv-headroom-mib":
            description = ["memory left free by", "--kv-capacity auto (default 1024)"]
        head = f"  {spelling} "
        lines = [head.rstrip()] if len(head) > _COLUMN else [head.ljust(_COLUMN) + description.pop(0)]
        lines += [" " * _COLUMN + line for line in description]
        titles = [title for title, starts in _SECTIONS.items() if name in starts]
        titles += [
            title for title, starts in _SECTIONS.items() if title != "SERVER" and name.startswith(starts)
        ]
        sections[titles[0] if titles else "MODEL & CONTEXT"] += lines
    text = [
        f"usage: {program} <model.ninfer> [options]",
        "",
        "A stand-in for tests: it runs no model.",
        "  --help, -h".ljust(_COLUMN) + "this text",
        "  --version".ljust(_COLUMN) + "the build's version",
    ]
    for title, lines in sections.items():
        text += ["", title, *lines]
    return "\n".join([*text, ""])


def _grouped(program, behaviour):
    from .toml_dialect import toml_fields

    lines = [f"usage: {program} [--config FILE] [model.ninfer] [options]", "", "A stand-in for tests."]
    previous = None
    for field in toml_fields(behaviour):
        group = field.key.split(".")[0]
        if group != previous:
            lines += ["", f"{group}:"]
        previous = group
        lines += [f"  --{field.flag} {field.metavar or f'/ --no-{field.flag}'}", f"      Sets {field.key}."]
    lines += ["", "process:", "  --config FILE", "  --help, -h", ""]
    lines += [
        "Sizes take B, KiB, MiB or GiB, and durations ms or s.",
        "A switch also takes --flag=true|false.",
    ]
    return "\n".join([*lines, ""])
