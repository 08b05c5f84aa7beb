"""A strict stand-in for `ninfer-serve`, which needs an RTX card and a 20 GB model.

It shares no code or data with the product, because it is the check on them. All its figures are synthetic.

    engine = install_standin(tmp_path / "engine", family="august", load_seconds=0.5)
    engine.executable, engine.model        # a real executable, and a small model file that it accepts
    engine.configure(crash="mid_stream")   # any field of `behaviour.Behaviour`, also while it runs
    engine.configure_next({"fail": "malloc"}, {"exit_at_once": True})   # for the next two launches only
    engine.launches(), engine.requests("/v1/responses"), engine.commits(), engine.stops()

| Family | Stands in for | Model | Log | Marks |
|---|---|---|---|---|
| august | August builds | v1, v2 | A | Silent while loading, no /metrics, refuses `prompt_cache_key` |
| classic | sergiuszm/ninfer-4090 | v1, v2 | C, B | Rotated KV types, `context_window`, `llamacpp:` metrics |
| r3090 | ashalliants/ninfer-3090 | v3 | C | 503 while loading, `--fit-context`, /slots, /v1/load |
| all | iamwavecut/ninfer-all | v3 | C | 503 while loading, the tuned profiles' flags, /shutdown |
| durable | alphastorm/ninfer | v3 | C | Key file, checkpoints, stop event, /v1/ninfer/status |
| toml | Neroued/ninfer since October | v3 | C | Units, `--config`, refusals without figures |

Replies follow the last user message, by the first rule that applies:

| Asked | Reply |
|---|---|
| "... 300 tokens ..." | Exactly that many tokens, with no reasoning |
| (the last message is a tool's result) | "The tool returned: " and the result |
| "Read marker.txt", with a `read` tool offered | A call of that tool |
| "Use the write tool on a.txt: <file>...</file>" | A call of that tool |
| "What is the capital of France?" | "The capital of France is Paris." |
| A question, after "remember the number 4938-17" or "ORCHID=493817" | That value |
| "Say pong", "Reply with exactly OK" | That word |
| Anything else | `DEFAULT_ANSWER` |

A prompt costs one token for each four bytes. On Windows the executable is a launcher, so the process that
was started is a launch's `parent_pid`, not its `pid`.
"""

from .install import Standin, install_standin
from .model_file import write_model
from .serve.families import FAMILIES
from .serve.replies import DEFAULT_ANSWER

__all__ = ["DEFAULT_ANSWER", "FAMILIES", "Standin", "install_standin", "write_model"]
