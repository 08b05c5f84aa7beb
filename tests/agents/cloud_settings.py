"""Settings of the five agents as a user of a cloud provider keeps them. `url` is that provider's."""

import json

from engine_runner.formats import jsonc

QUIET_CODEX = """\
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
"""


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=2))


def read_json(path):
    return jsonc.read_values(path.read_text())


def cloud_settings(name, url):
    """By file: a default that leads to the cloud, and every key that we know to overrule ours."""
    return _BUILDERS[name](url)


def _claude_code(url):
    variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": "x", "ANTHROPIC_SMALL_FAST_MODEL": "fast"}
    return {"settings.json": {"model": "big", "env": variables}}


def _codex(url):
    return {
        "config.toml": f'model = "big"\nmodel_provider = "cloud"\nreview_model = "gpt-5.4"\n{QUIET_CODEX}'
        f'[model_providers.cloud]\nname = "cloud"\nbase_url = "{url}"\n'
        f'[model_providers.ninfer]\nname = "mine"\nbase_url = "{url}"\nenv_key = "HOME"\n'
    }


def _opencode(url):
    schema = {"$schema": "https://opencode.ai/config.json"}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": url},
        "models": {"big": {}, "fast": {}},
    }
    roles = {"build": "cloud/big", "explore": "cloud/fast", "compaction": "cloud/big"}
    return {
        "opencode.json": schema
        | {
            "provider": {"cloud": provider},
            "enabled_providers": ["cloud"],
            "small_model": "cloud/fast",
            "agent": {role: {"model": model} for role, model in roles.items()},
        },
        "opencode.jsonc": schema | {"model": "cloud/big"},
    }


def _qwen_code(url):
    """The first model has the name of ours."""
    models = [
        {"id": name, "baseUrl": url, "envKey": "HOME", "capabilities": {"vision": True}}
        for name in ("qwen3.8-27b", "big", "fast")
    ]
    return {
        "settings.json": {
            "$version": 4,
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "openai"}},
            "model": {"name": "big", "baseUrl": url},
            "modelProviders": {"openai": models},
            "tools": {"approvalMode": "default"},  # the stand-in cannot answer the automatic mode's questions
            "permissions": {"allow": ["Agent"]},
            "fastModel": "fast",
            "visionModel": "big",
            "compactionModel": "big",
            "modelFallbacks": "big",
            "agents": {"builtin": {"exploreModel": "big"}},
        }
    }


def _pi(url):
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "x", "models": [{"id": "big"}]}
    return {
        "models.json": {"providers": {"cloud": provider}},
        "settings.json": {"defaultProvider": "cloud", "defaultModel": "big", "enabledModels": ["cloud/big"]},
    }


_BUILDERS = {
    "claude-code": _claude_code,
    "codex": _codex,
    "opencode": _opencode,
    "qwen-code": _qwen_code,
    "pi": _pi,
}
