"""The shape of a row in resources/agents.yaml."""

from typing import Any, Literal

from msgspec import Struct


class _Part(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class SettingsFile(_Part, frozen=True):
    """A file in the agent's folder that connect edits."""

    names: tuple[str, ...]
    """Of several that exist, the last one wins."""
    always: dict[str, Any] = {}
    default: dict[str, Any] = {}
    """What makes our model the default."""
    is_layer: bool = True
    """The plain command reads it as part of its settings."""
    only_where_folder_is: bool = False
    """The file is outside the agent's own folder, in one that we do not make."""


class Source(_Part, frozen=True):
    """Settings that the agent reads and that connect never edits."""

    files: str = ""
    """A path, which may hold variables and wildcards."""
    variable: str = ""
    """A variable that holds the settings themselves."""
    under: str = ""
    """Each file defines one thing, such as a sub-agent. It counts as the table `under`.NAME."""


class Reads(_Part, frozen=True):
    """Each list goes from the weakest source to the strongest."""

    before: tuple[str | Source, ...] = ()
    """Those that lose to the files that connect edits."""
    after: tuple[str | Source, ...] = ()
    project: tuple[str | Source, ...] = ()
    in_parents: bool = False
    """The project's files are also looked for above it, as far as its repository goes."""
    last: tuple[str | Source, ...] = ()
    """Those that win over the project too."""


class Route(_Part, frozen=True):
    """Keys that decide where some of the agent's requests go."""

    keys: tuple[str, ...]
    """With dots between the levels. A star stands for any name."""
    effect: str
    """What follows from another value, in words that can follow "so"."""
    local: tuple[Any, ...] = ()
    """The values that lead to us. So does an empty one, unless the key is `required`."""
    to: Any = None
    """What connect and run put in the place of another value. With None they leave it."""
    include: str = ""
    """The key holds a list that must have this item."""
    exclude: str = ""
    """The key holds a list that must not have this item."""
    only_above_ours: bool = False
    """We write this key, and any value in a stronger file hides ours."""
    required: bool = False
    overrules: bool = False
    """It decides about ordinary turns, not only about some side requests."""
    always: bool = False
    """It matters even where our model is not the default."""


class Variables(_Part, frozen=True):
    """Where the agent gets environment variables from, besides the shell."""

    key: str = ""
    """A table in its settings."""
    files: tuple[str, ...] = ()
    project_files: tuple[str, ...] = ()
    win: bool = False
    """They win over the shell's."""
    proxy_key: str = ""
    """A key in its settings that names a proxy too."""
    no_proxy_since: str = ""
    """The first version that we know to honour NO_PROXY. Empty if all do."""


class Cloud(_Part, frozen=True):
    """Signs that the agent has another default."""

    keys: tuple[str, ...]
    files: tuple[str, ...]
    variables: tuple[str, ...]


class RunFile(_Part, frozen=True):
    suffix: str
    values: dict[str, Any]
    wrapper: str = ""
    """The file is this program, with the values for its %s. Without one it is a settings file."""
    displaces: str | Source = ""
    """Settings of the user's whose place the file takes, and which it therefore holds too."""


class Overrides(_Part, frozen=True):
    """Settings that are given as `FLAG key=value`."""

    flag: str
    values: dict[str, Any]
    clashes: tuple[str, ...] = ()
    """Keys that cannot stand beside ours. If one is set, our provider gets another name for the run."""


class Run(_Part, frozen=True):
    file: RunFile | None = None
    overrides: Overrides | None = None
    arguments: list[str] = []
    options: dict[str, str] = {}
    """Arguments with a value, each left out where it has none."""
    variables: dict[str, str] = {}
    pinned_paths: tuple[str, ...] = ()
    """Variables that are set to their usual path, because the agent would derive it from one of ours."""
    unset: tuple[str, ...] = ()


class AgentRow(_Part, frozen=True):
    name: str
    title: str
    program: str
    package: str
    clients: tuple[str, ...]
    home: tuple[str, str]
    """The variable that moves its folder, and the usual folder."""
    files: dict[str, SettingsFile]
    routes: tuple[Route, ...]
    cloud: Cloud
    when_not_default: str
    run: Run
    one_turn: tuple[str, ...]
    """The arguments before a prompt that it answers without a terminal."""
    reads: Reads = Reads()
    variables: Variables = Variables()
    unless_chosen: dict[str, tuple[str, ...]] = {}
    """Keys that we write only while the user has set neither them nor the keys listed with them."""
    thinking_keys: tuple[str, ...] = ()
    """Those of them that hold the thinking level, and so come and go with the setting."""
    scripts: dict[str, str] = {}
    """Files that are wholly ours: by their place in its folder, their name in resources/."""
    model: dict[str, Any] = {}
    """One entry of <<models>> and <<models_by_id>>."""
    by_variable: bool = False
    """Its settings take the token from a variable."""
    needs_launcher: bool = False
    """Nothing inside it can set that variable, so its plain command goes through a script of ours."""
    lean_tools: str = ""
    """What the shorter list of tools leaves out. Empty if it has none."""
    progress: str = ""
    """How it can show what a turn waits for. Empty if it cannot."""
    status_line_shell: Literal["", "sh", "system"] = ""
    """What runs its status line's command. The system's shell is cmd on Windows."""
