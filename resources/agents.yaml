# The agents beside Oh My Pi. engine_runner/agents/described/rows.py says what each field means.
#
# A text that is only <<name>> becomes that value, and inside a longer one its text; templates.py lists the names. A key
# whose value is then None is left out, and so is a table whose `when` does not hold. A key `ninfer` on the second level is
# wholly ours. In a file that is neither JSON nor TOML, `lines` is a marked block at its end.
- name: claude-code
  title: Claude Code
  program: claude
  package: "@anthropic-ai/claude-code"
  clients: [claude-cli]
  home: [CLAUDE_CONFIG_DIR, ~/.claude]
  files:
    own:
      names: [ninfer.json]
      is_layer: false
      always: &claude
        apiKeyHelper: <<key_command>>
        # Its automatic mode sends a 36,000-token request before each action. Without it, Claude Code asks the user.
        disableAutoMode: disable
        effortLevel: <<level_unless_off>>
        alwaysThinkingEnabled: <<false_if_off>>
        permissions:
          when: <<lean_tools>>
          deny: [Monitor, SendMessage, Workflow, CronCreate, CronDelete, CronList, ScheduleWakeup, EnterWorktree,
                 ExitWorktree, ReportFindings, ListAgents, McpTaskCheck, WebSearch]
        env:
          ANTHROPIC_BASE_URL: <<origin>>
          ANTHROPIC_API_KEY: ""
          ANTHROPIC_AUTH_TOKEN: ""
          CLAUDE_CODE_USE_BEDROCK: ""
          CLAUDE_CODE_USE_VERTEX: ""
          CLAUDE_CODE_USE_FOUNDRY: ""
          CLAUDE_CODE_USE_ANTHROPIC_AWS: ""
          CLAUDE_CODE_USE_MANTLE: ""
          NO_PROXY: <<no_proxy>>
          no_proxy: <<no_proxy>>
          ANTHROPIC_MODEL: <<model>>
          ANTHROPIC_DEFAULT_FABLE_MODEL: <<model>>
          ANTHROPIC_DEFAULT_OPUS_MODEL: <<model>>
          ANTHROPIC_DEFAULT_SONNET_MODEL: <<model>>
          ANTHROPIC_DEFAULT_HAIKU_MODEL: <<model>>
          CLAUDE_CODE_SUBAGENT_MODEL: <<model>>
          CLAUDE_CODE_MAX_CONTEXT_TOKENS: <<context_text>>
          CLAUDE_CODE_AUTO_COMPACT_WINDOW: <<compact_window_text>>
          CLAUDE_CODE_MAX_OUTPUT_TOKENS: <<output_text>>
          CLAUDE_CODE_EFFORT_LEVEL: <<unset_if_off>> # it would ask for `high` even with thinking off
          CLAUDE_CODE_GATEWAY_HINT_HEADERS: "1" # they tell a sub-agent from the main conversation
          CLAUDE_CODE_ATTRIBUTION_HEADER: "0"
          CLAUDE_CODE_DISABLE_TERMINAL_TITLE: "1"
          CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION: "false"
          CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
          CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS: "1"
          API_TIMEOUT_MS: "900000"
    settings:
      names: [settings.json]
      always: {statusLine: <<status_line>>}
      default: *claude
  progress: &status-line Its status line says what a turn waits for, and how fast the model writes.
  status_line_shell: sh # Git Bash's on Windows
  unless_chosen:
    statusLine: []
    effortLevel: [alwaysThinkingEnabled, env.CLAUDE_CODE_EFFORT_LEVEL, env.MAX_THINKING_TOKENS]
    alwaysThinkingEnabled: [effortLevel, env.CLAUDE_CODE_EFFORT_LEVEL, env.MAX_THINKING_TOKENS]
    env.CLAUDE_CODE_EFFORT_LEVEL: [effortLevel, alwaysThinkingEnabled, env.MAX_THINKING_TOKENS]
  thinking_keys: [effortLevel, alwaysThinkingEnabled, env.CLAUDE_CODE_EFFORT_LEVEL]
  lean_tools: >-
    Each new conversation reads about 10,000 tokens less. Claude Code can then not schedule work, run workflows, watch
    commands, message other agents, enter worktrees or search the web.
  reads:
    project: [.claude/settings.json, .claude/settings.local.json]
    last:
      - /etc/claude-code/managed-settings.json
      - /Library/Application Support/ClaudeCode/managed-settings.json
      - $PROGRAMFILES/ClaudeCode/managed-settings.json
  variables: {key: env, win: true}
  routes:
    - {keys: [env.ANTHROPIC_BASE_URL], local: [<<origin>>], required: true, overrules: true,
       effect: &elsewhere conversations go to another provider}
    - {keys: [env.CLAUDE_CODE_USE_BEDROCK, env.CLAUDE_CODE_USE_VERTEX, env.CLAUDE_CODE_USE_FOUNDRY,
              env.CLAUDE_CODE_USE_ANTHROPIC_AWS, env.CLAUDE_CODE_USE_MANTLE, env.ANTHROPIC_UNIX_SOCKET],
       local: ["0", "false"], to: "", overrules: true, effect: *elsewhere}
    - {keys: [env.ANTHROPIC_MODEL], local: [<<model>>], required: true, overrules: true,
       effect: &unserved the agent asks for a model that is not served}
    - {keys: [apiKeyHelper], local: [<<key_command>>], required: true, overrules: true, effect: &wrong-key the agent sends another key}
    - {keys: [env.ANTHROPIC_API_KEY, env.ANTHROPIC_AUTH_TOKEN], overrules: true, effect: *wrong-key}
    - {keys: [env.ANTHROPIC_SMALL_FAST_MODEL, env.CLAUDE_CODE_SUBAGENT_MODEL], local: [<<model>>, inherit], to: <<model>>,
       effect: &side-unserved some requests ask for a model that is not served}
  cloud:
    keys: [model, apiKeyHelper, env.ANTHROPIC_BASE_URL, env.ANTHROPIC_API_KEY, env.ANTHROPIC_AUTH_TOKEN,
           env.CLAUDE_CODE_USE_BEDROCK, env.CLAUDE_CODE_USE_VERTEX, env.CLAUDE_CODE_USE_FOUNDRY]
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
        model_reasoning_effort: <<level_or_none>>
        web_search: disabled # a hosted tool, which no local engine has
        tui: {auto_recap: false} # a request of its own in each idle spell
    variables:
      names: [.env]
      is_layer: false
      always:
        lines: |-
          NO_PROXY="${NO_PROXY},${no_proxy},127.0.0.1"
          no_proxy="${NO_PROXY}"
  unless_chosen: {model_reasoning_effort: []}
  thinking_keys: [model_reasoning_effort]
  reads: {project: [.codex/config.toml], in_parents: true, last: [/etc/codex/managed_config.toml]}
  variables: {files: [.env], win: true}
  routes:
    - {keys: [model_provider], local: [ninfer], required: true, overrules: true, effect: *elsewhere}
    - {keys: [model], local: [<<model>>], required: true, overrules: true, effect: *unserved}
    - keys: &other-keys [model_providers.ninfer.env_key, model_providers.ninfer.experimental_bearer_token,
                         model_providers.ninfer.requires_openai_auth]
      overrules: true
      always: true
      effect: Codex refuses our way of getting the token
    - {keys: [review_model, agents.default_subagent_model, memories.extract_model, memories.consolidation_model],
       local: [<<model>>], to: <<model>>, effect: *side-unserved}
  cloud: {keys: [model, model_provider], files: [auth.json], variables: [OPENAI_API_KEY, CODEX_API_KEY]}
  when_not_default: "`ninfer-tray agents run codex` uses the local model."
  run:
    overrides:
      flag: -c
      values: {<<: *codex-default, model_providers: *codex-provider}
      clashes: *other-keys
  one_turn: [exec, --skip-git-repo-check]

- name: opencode
  title: OpenCode
  program: opencode
  package: opencode-ai
  clients: [opencode]
  home: [OPENCODE_CONFIG_DIR, $XDG_CONFIG_HOME/opencode]
  by_variable: true
  model:
    name: <<model_name>>
    tool_call: true
    limit: {context: <<context>>, output: <<output>>}
    modalities: {input: <<inputs>>, output: [text]}
    options: {when: <<level>>, reasoningEffort: <<level_or_none>>}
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
    # Before it loads any plugin, OpenCode fetches a package into its folders. Offline, npm would try for over a minute.
    npm: &npm {names: [.npmrc], is_layer: false, always: {lines: fetch-retries=0}}
    npm-of-installer: {<<: *npm, names: [~/.opencode/.npmrc], only_where_folder_is: true}
  scripts: {plugins/ninfer-tray.js: opencode_plugin.js}
  progress: When a turn has to wait, a small message says what for.
  reads:
    before: [$XDG_CONFIG_HOME/opencode/config.json, $XDG_CONFIG_HOME/opencode/opencode.json,
             $XDG_CONFIG_HOME/opencode/opencode.jsonc, opencode.json]
    after:
      - $OPENCODE_CONFIG
      - ~/.opencode/opencode.json
      - ~/.opencode/opencode.jsonc
      - {files: agent/**/*.md, under: agent}
      - {files: agents/**/*.md, under: agent}
      - {files: command/**/*.md, under: command}
      - {files: commands/**/*.md, under: command}
    project:
      - opencode.json
      - opencode.jsonc
      - .opencode/opencode.json
      - .opencode/opencode.jsonc
      - {files: .opencode/agent/**/*.md, under: agent}
      - {files: .opencode/agents/**/*.md, under: agent}
      - {files: .opencode/command/**/*.md, under: command}
      - {files: .opencode/commands/**/*.md, under: command}
    in_parents: true
    last: [{variable: OPENCODE_CONFIG_CONTENT}, /etc/opencode/opencode.json, $PROGRAMDATA/opencode/opencode.json]
  routes:
    - {keys: [model], local: [<<selector>>], to: <<selector>>, required: true, overrules: true, effect: *elsewhere}
    - {keys: [agent.build.model, agent.plan.model, mode.*.model], local: [<<selector>>], to: <<selector>>, overrules: true,
       effect: *elsewhere}
    - {keys: [enabled_providers], include: ninfer, overrules: true, always: true,
       effect: &hidden the local model is not offered}
    - {keys: [disabled_providers], exclude: ninfer, overrules: true, always: true, effect: *hidden}
    - {keys: [provider.ninfer.options.baseURL], local: [<<endpoint>>], overrules: true, always: true, effect: *elsewhere}
    - {keys: [small_model], local: [<<selector>>], to: <<selector>>, always: true,
       effect: another provider reads each first prompt to make a title}
    - {keys: [agent.*.model, command.*.model], local: [<<selector>>], to: <<selector>>, always: true,
       effect: &side-elsewhere part of a local conversation can go to another provider}
    - {keys: [share, autoshare], local: [manual, disabled], always: true, effect: every conversation is uploaded}
  cloud:
    keys: [model, agent.build.model]
    files: [~/.local/share/opencode/auth.json]
    variables: [ANTHROPIC_API_KEY, OPENAI_API_KEY]
  when_not_default: Pick NInfer's model with /models.
  run:
    file:
      suffix: .json
      displaces: {variable: OPENCODE_CONFIG_CONTENT}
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
  needs_launcher: true
  model:
    id: <<model>>
    name: <<model_name>>
    baseUrl: <<endpoint>>
    envKey: NINFER_TRAY_TOKEN
    capabilities:
      when: <<level_unless_off>>
      reasoning: {profile: openai-effort, efforts: [low, medium, xhigh], defaultEffort: <<level>>}
    generationConfig:
      timeout: 900000
      contextWindowSize: <<context>>
      modalities: {image: <<vision>>}
      samplingParams: {max_tokens: <<output>>}
      customHeaders: {x-session-id: "${session_id}"}
  files:
    settings:
      names: [settings.json]
      always:
        <<: &qwen-provider
          modelProviders: {openai: <<models>>}
          outboundCorrelation: {allowDynamicHeaderValues: true} # for the session's id in our header
        ui: {statusLine: <<status_line>>}
      default: &qwen-default
        # The address tells ours from a cloud model of the same name.
        model: {name: <<model>>, baseUrl: <<endpoint>>}
        security: {auth: {selectedType: openai}}
        # Each of these is a request of its own after every turn.
        ui: {enableFollowupSuggestions: false}
        memory: {enableManagedAutoMemory: false}
        env: {QWEN_DISABLE_AUTO_TITLE: "1"}
        # Left to itself, it asks the model about each action, in a request of 5,000 tokens. This mode asks the user.
        tools: {when: <<keeps_one_conversation>>, approvalMode: default}
  progress: *status-line
  status_line_shell: system
  unless_chosen: {ui.statusLine: [], tools.approvalMode: [], outboundCorrelation.allowDynamicHeaderValues: []}
  reads:
    before: [$QWEN_CODE_SYSTEM_DEFAULTS_PATH]
    after: [{files: agents/*.md, under: subagents}]
    project: [.qwen/settings.json, {files: .qwen/agents/*.md, under: subagents}]
    last: [$QWEN_CODE_SYSTEM_SETTINGS_PATH]
  variables: {key: env, files: [~/.env, .env], project_files: [.env, .qwen/.env], proxy_key: proxy, no_proxy_since: 0.24.4}
  routes:
    - {keys: [model.name], local: [<<model>>], required: true, overrules: true, effect: *elsewhere}
    - {keys: [security.auth.selectedType], local: [openai], required: true, overrules: true, effect: *elsewhere}
    - {keys: [model.baseUrl], local: [<<endpoint>>], overrules: true, effect: *elsewhere}
    - {keys: [modelProviders], only_above_ours: true, overrules: true, always: true, effect: *hidden}
    - {keys: [fastModel, advisorModel, visionModel, compactionModel, modelFallbacks],
       local: [<<model>>, "openai:<<model>>"], to: "", always: true, effect: *side-elsewhere}
    - {keys: [agents.builtin.exploreModel, agents.modelGrades.*],
       local: &qwen-local [<<model>>, "openai:<<model>>", inherit, fast], to: inherit, always: true, effect: *side-elsewhere}
    - {keys: [subagents.*.model, imageModel, voiceModel], local: *qwen-local, always: true, effect: *side-elsewhere}
  cloud:
    keys: [model.name, security.auth.selectedType]
    files: [oauth_creds.json]
    variables: [OPENAI_API_KEY, DASHSCOPE_API_KEY]
  when_not_default: Pick the local model with /model.
  run:
    file:
      suffix: .json
      displaces: $QWEN_CODE_SYSTEM_SETTINGS_PATH
      values: {<<: [*qwen-default, *qwen-provider], privacy: {usageStatisticsEnabled: false}}
    variables: {QWEN_CODE_SYSTEM_SETTINGS_PATH: <<file>>}
    pinned_paths: [QWEN_CODE_SYSTEM_DEFAULTS_PATH]
    arguments: [--auth-type, openai, --model, <<model>>]
    unset: [OPENAI_API_KEY, OPENAI_BASE_URL, OPENAI_MODEL]
  one_turn: [-p]

- name: pi
  title: Pi
  program: pi
  package: "@earendil-works/pi-coding-agent"
  clients: [pi]
  home: [PI_CODING_AGENT_DIR, ~/.pi/agent]
  model:
    id: <<model>>
    name: <<model_name>>
    reasoning: <<thinking>>
    thinkingLevelMap: {when: <<has_levels>>, "off": none, minimal: low, high: xhigh, xhigh: xhigh}
    input: <<inputs>>
    contextWindow: <<context>>
    maxTokens: <<output>>
    cost: {input: 0, output: 0, cacheRead: 0, cacheWrite: 0}
    compat: {sendSessionAffinityHeaders: true} # the session's id
  files:
    models:
      names: [models.json]
      is_layer: false
      always:
        providers:
          ninfer: &pi-provider
            {baseUrl: <<endpoint>>, api: openai-completions, apiKey: "!<<key_command>>", headers: {User-Agent: pi},
             models: <<models>>}
    settings:
      names: [settings.json]
      default:
        defaultProvider: ninfer
        defaultModel: <<model>>
        defaultThinkingLevel: <<level>>
        httpIdleTimeoutMs: 900000
        retry: {provider: {timeoutMs: 900000}}
  scripts: {extensions/ninfer-tray-proxy.js: pi_extension.js}
  unless_chosen: {defaultThinkingLevel: [], httpIdleTimeoutMs: [], --thinking: [defaultThinkingLevel, modelThinkingLevels]}
  thinking_keys: [defaultThinkingLevel]
  reads: {project: [.pi/settings.json]}
  routes:
    - {keys: [defaultProvider], local: [ninfer], required: true, overrules: true, effect: *elsewhere}
    - {keys: [defaultModel], local: [<<model>>], required: true, overrules: true, effect: *elsewhere}
    - {keys: [enabledModels], include: ninfer/**, overrules: true, effect: *elsewhere}
  cloud: {keys: [defaultProvider, enabledModels], files: [], variables: [ANTHROPIC_API_KEY, OPENAI_API_KEY]}
  when_not_default: Pick the local model with /model.
  run:
    file: {suffix: .js, wrapper: 'export default (pi) => pi.registerProvider("ninfer", %s);', values: *pi-provider}
    arguments: [--extension, <<file>>, --provider, ninfer, --model, <<model>>, --models, ninfer/**]
    options: {--thinking: <<level>>}
  one_turn: [-p]
