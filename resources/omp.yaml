# What Oh My Pi needs, as read from the sources of 18.2.3 and 18.3.4, its changelog up to 19.2, and omp-ninfer's guide.

# The system prompt and tool list of a first turn, in Qwen3 tokens, and the room kept free for a reply.
prompt_tokens: 16900
reserve_tokens: 16384

# Those that take a chat model. To 18.2.3 the last three are roles of the user's own, which nothing calls.
roles: [default, smol, slow, vision, plan, commit, tiny, task, advisor, memory, judge, widget]
# These take other kinds of model, so ours cannot serve them.
other_roles: [image, web, speech, dictation]
# Oh My Pi's own small models. Local only leaves them on for a user who speaks or listens through them.
on_device: {provider: local, switches: [speech.enabled, speechgen.enabled, stt.enabled]}
# A local conversation may use these too. Two run on this computer, and `web` is the search tool's engines.
harmless_providers: [local, apple, web]
# These outrank every settings file.
role_variables: [PI_SMOL_MODEL, PI_SLOW_MODEL, PI_PLAN_MODEL]

# Without its own list of efforts, a custom provider sends xhigh as high, which Qwen3.8's template refuses.
thinking: {mode: effort, efforts: [low, medium, xhigh], requiresEffort: false}
# These models' templates can only turn thinking on or off, and refuse every effort.
toggle_only_models: 'qwen-?3[._][56]'
qwen_models: 'qwen-?3'

# The idle timer starts with a reply's first event, which NInfer sends before it queues and prefills.
every_compat: {streamIdleTimeoutMs: 900000}

builds:
  other: &plain
    stateless:
      api: openai-completions
  llama.cpp:
    <<: *plain
    image_decoder: stb # it cannot read WebP, into which Oh My Pi would otherwise turn a picture
  august: &ninfer
    tokenizer: qwen3
    stateless:
      api: openai-completions
      # NInfer wants the effort at the top level, not in chat_template_kwargs. It refuses a forced tool
      # choice, which Oh My Pi would use to remind a subagent to finish.
      compat: {qwenTemplateReasoningEffort: false, supportsForcedToolChoice: false}
      effort_compat: {whenThinking: {thinkingFormat: openai}}
      toggle_compat: {thinkingFormat: qwen, supportsReasoningEffort: false}
    stateful:
      api: openai-responses
      # 18.2.3 chains only with officialEndpoint, later versions with statefulResponses. Both hold for this
      # model alone, unlike the variable PI_OPENAI_STATEFUL.
      compat:
        statefulResponses: true
        officialEndpoint: true
        includeEncryptedReasoning: false
        supportsReasoningSummary: false
        supportsImageDetailOriginal: false
        supportsForcedToolChoice: false
      toggle_compat: {supportsReasoningEffort: false, supportsReasoningParams: false}
  classic: *ninfer
  r3090: *ninfer
  all: *ninfer
  toml: *ninfer
  durable: *ninfer

# Local only, beside the roles and the two lists of providers.
local_only:
  retry.modelFallback: false
  startup.setupWizard: false
  startup.checkUpdate: false
  update.auto: false
  marketplace.autoUpdate: "off"
  web_search.enabled: false
  dev.autoqa: false

# "Keep the cache warm". The first two rewrite earlier tool results, and the third sends a summary in mid-turn.
steady_prompt: {compaction.supersedeReads: false, compaction.dropUseless: false, compaction.asyncEnabled: false}
# For a build that keeps one conversation: each of these would take its place.
no_side_requests:
  recap.enabled: false
  title.refreshOnReplan: false
  task.maxConcurrency: 1
  async.enabled: false
  composer.predictions: false  # since 19.0, a request after every turn guesses the user's next message
# What a summary leaves as it was. In a small context the default leaves almost no room, so it gets an eighth.
keep_recent_tokens: 20000

# The starter needs over a minute for the full prompt, and cannot use tools.
starter_settings: {temperature: 0}
starter_arguments: [--no-skills, --no-rules, --no-extensions, --no-lsp, --no-title]
starter_prompt: Be brief.

# Variables that give Oh My Pi another provider.
credential_variables: '.+_(API_KEY|OAUTH_TOKEN)|AWS_(PROFILE|ACCESS_KEY_ID)|COPILOT_GITHUB_TOKEN|CURSOR_ACCESS_TOKEN|GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_PROJECT)'

# disabledProviders takes exact ids and no wildcard. The last line is newer than 18.2.3: from 18.3.4, from the
# catalogue package of 18.2.11, and from the changelog of 18.22.2.
built_in_providers: [
  abliteration, aiand, aimlapi, alibaba-coding-plan, alibaba-token-plan, amazon-bedrock, anthropic, azure,
  baseten, bedrock-mantle, cerebras, charm-hyper, cline-pass, cloudflare-ai-gateway, commandcode, coreweave,
  cursor, deepinfra, deepseek, devin, firepass, fireworks, github-copilot, gitlab-duo, gitlab-duo-agent,
  gmi-cloud, google, google-antigravity, google-gemini-cli, google-vertex, groq, huggingface, kilo, kimi-code,
  litellm, llama.cpp, lm-studio, meta, minimax, minimax-cn, minimax-code, minimax-code-cn, mistral, moonshot,
  muse-code, nanogpt, novita, nvidia, ollama, ollama-cloud, openai, openai-codex, opencode-go, opencode-zen,
  openrouter, qianfan, qwen-portal, sakana, siliconflow, siliconflow-cn, synthetic, together, umans, venice,
  vercel-ai-gateway, vllm, wafer-serverless, xai, xai-oauth, xiaomi, xiaomi-token-plan-ams,
  xiaomi-token-plan-cn, xiaomi-token-plan-sgp, yolo-auto, zai, zenmux, zhipu-coding-plan,
  apple, kiro, local, singularityapi-dev, singularityapi-tech, stepfun, typesafe, web]
