# The agents beside Oh My Pi. A text that is only <<name>> becomes that value, and inside a longer one its text.
#
#   home       the variable that moves its folder, and the usual folder
#   files      by kind: `names` (the first that exists, else the first), what connect `always` writes, and what makes
#              ours the `default`. A key `ninfer` on the second level is wholly ours
#   cloud      signs that it has another default: `keys` in a file, `files` in its folder, `variables`
#   model      one entry of <<models>> (a list) and <<models_by_id>>
#   run        for one run: a `file` (<<file>> is its path), `arguments`, `variables`, and those to `unset`
#   one_turn   the arguments before a prompt that it answers without a terminal
- name: claude-code
  title: Claude Code
  program: claude
  package: "@anthropic-ai/claude-code"
  clients: [claude-cli]
  home: [CLAUDE_CONFIG_DIR, ~/.claude]
  files:
    own:
      names: [ninfer.json]
      always: &claude
        apiKeyHelper: <<key_command>>
        # Its automatic mode sends a 36,000-token request before each action.
        permissions: {defaultMode: default}
        env:
          ANTHROPIC_BASE_URL: <<origin>>
          ANTHROPIC_API_KEY: ""
          ANTHROPIC_AUTH_TOKEN: ""
          CLAUDE_CODE_USE_BEDROCK: ""
          CLAUDE_CODE_USE_VERTEX: ""
          CLAUDE_CODE_USE_FOUNDRY: ""
          ANTHROPIC_MODEL: <<model>>
          ANTHROPIC_DEFAULT_OPUS_MODEL: <<model>>
          ANTHROPIC_DEFAULT_SONNET_MODEL: <<model>>
          ANTHROPIC_DEFAULT_HAIKU_MODEL: <<model>>
          CLAUDE_CODE_SUBAGENT_MODEL: <<model>>
          CLAUDE_CODE_MAX_CONTEXT_TOKENS: <<context_text>>
          CLAUDE_CODE_AUTO_COMPACT_WINDOW: <<context_text>>
          CLAUDE_CODE_MAX_OUTPUT_TOKENS: <<output_text>>
          CLAUDE_CODE_EFFORT_LEVEL: medium
          CLAUDE_CODE_ATTRIBUTION_HEADER: "0"
          CLAUDE_CODE_DISABLE_TERMINAL_TITLE: "1"
          CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION: "false"
          CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
          CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS: "1"
          API_TIMEOUT_MS: "900000"
    settings: {names: [settings.json], default: *claude}
  cloud:
    keys: [model, apiKeyHelper, env.ANTHROPIC_BASE_URL, env.ANTHROPIC_API_KEY, env.ANTHROPIC_AUTH_TOKEN]
    files: [.credentials.json, projects]
    variables: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_USE_VERTEX]
  when_not_default: "`claude --settings <<folder>>/ninfer.json` uses the local model."
  run:
    file: {suffix: .json, values: *claude}
    arguments: [--settings, <<file>>, --model, <<model>>, --exclude-dynamic-system-prompt-sections]
    unset: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN]
  one_turn: [-p]

- name: codex
  title: Codex
  program: codex
  package: "@openai/codex"
  clients: [codex]
  home: [CODEX_HOME, ~/.codex]
  files:
    config:
      names: [config.toml]
      always:
        model_providers: &codex-provider
          ninfer:
            name: NInfer
            base_url: <<endpoint>>
            wire_api: responses
            stream_idle_timeout_ms: 900000
            auth: {command: <<key_program>>, args: <<key_arguments>>, timeout_ms: 15000}
      default: &codex-default
        model: <<model>>
        model_provider: ninfer
        model_context_window: <<context>>
        web_search: disabled # a hosted tool, which no local engine has
  cloud: {keys: [model, model_provider], files: [auth.json], variables: [OPENAI_API_KEY, CODEX_API_KEY]}
  when_not_default: "`ninfer-tray agents run codex` uses the local model."
  run:
    overrides: {flag: -c, values: {<<: *codex-default, model_providers: *codex-provider}}
  one_turn: [exec, --skip-git-repo-check]

- name: opencode
  title: OpenCode
  program: opencode
  package: opencode-ai
  clients: [opencode]
  home: [OPENCODE_CONFIG_DIR, $XDG_CONFIG_HOME/opencode]
  by_variable: true
  model: {name: <<model_name>>, tool_call: true, limit: {context: <<context>>, output: <<output>>}}
  files:
    config:
      names: [opencode.json, opencode.jsonc]
      always:
        provider: &opencode-provider
          ninfer:
            npm: "@ai-sdk/openai-compatible"
            name: NInfer
            options: {baseURL: <<endpoint>>, apiKey: "{env:NINFER_TRAY_TOKEN}", timeout: 900000}
            models: <<models_by_id>>
      default: &opencode-default
        model: <<selector>>
        small_model: <<selector>>
        agent: {title: {disable: true}}
  cloud: {keys: [model], files: [~/.local/share/opencode/auth.json], variables: [ANTHROPIC_API_KEY, OPENAI_API_KEY]}
  when_not_default: Pick NInfer's model with /models.
  run:
    file:
      suffix: .json
      values: {<<: *opencode-default, provider: *opencode-provider, enabled_providers: [ninfer], share: disabled}
    variables: {OPENCODE_CONFIG_CONTENT: <<file_text>>}
  one_turn: [run]

- name: qwen-code
  title: Qwen Code
  program: qwen
  package: "@qwen-code/qwen-code"
  clients: [qwencode]
  home: [QWEN_HOME, ~/.qwen]
  by_variable: true
  model:
    id: <<model>>
    name: <<model_name>>
    baseUrl: <<endpoint>>
    envKey: NINFER_TRAY_TOKEN
    generationConfig: {timeout: 900000, contextWindowSize: <<context>>, samplingParams: {max_tokens: <<output>>}}
  files:
    settings:
      names: [settings.json]
      always: {modelProviders: &qwen-provider {openai: <<models>>}}
      default: &qwen-default
        model: {name: <<model>>}
        security: {auth: {selectedType: openai}}
        # Each of these is a request of its own after every turn.
        ui: {enableFollowupSuggestions: false}
        memory: {enableManagedAutoMemory: false}
  cloud: {keys: [model.name, security.auth.selectedType], files: [oauth_creds.json], variables: [OPENAI_API_KEY, DASHSCOPE_API_KEY]}
  when_not_default: Pick the local model with /model.
  run:
    file:
      suffix: .json
      values: {<<: *qwen-default, modelProviders: *qwen-provider, privacy: {usageStatisticsEnabled: false}}
    variables: {QWEN_CODE_SYSTEM_SETTINGS_PATH: <<file>>}
    arguments: [--auth-type, openai, --model, <<model>>]
    unset: [OPENAI_API_KEY, OPENAI_BASE_URL, OPENAI_MODEL]
  one_turn: [-p]

- name: pi
  title: Pi
  program: pi
  package: "@mariozechner/pi-coding-agent"
  clients: [pi]
  home: [PI_CODING_AGENT_DIR, ~/.pi/agent]
  model:
    id: <<model>>
    name: <<model_name>>
    reasoning: <<thinking>>
    input: <<inputs>>
    contextWindow: <<context>>
    maxTokens: <<output>>
    cost: {input: 0, output: 0, cacheRead: 0, cacheWrite: 0}
  files:
    models:
      names: [models.json]
      always:
        providers:
          ninfer: &pi-provider
            {baseUrl: <<endpoint>>, api: openai-completions, apiKey: "!<<key_command>>", headers: {User-Agent: pi},
             models: <<models>>}
    settings:
      names: [settings.json]
      default: {defaultProvider: ninfer, defaultModel: <<model>>, retry: {provider: {timeoutMs: 900000}}}
  cloud: {keys: [defaultProvider], files: [], variables: [ANTHROPIC_API_KEY, OPENAI_API_KEY]}
  when_not_default: Pick the local model with /model.
  run:
    file: {suffix: .js, wrapper: 'export default (pi) => pi.registerProvider("ninfer", %s);', values: *pi-provider}
    arguments: [--extension, <<file>>, --provider, ninfer, --model, <<model>>, --models, ninfer/*]
  one_turn: [-p]
