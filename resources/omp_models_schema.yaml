# The values that Oh My Pi 18.2.3 accepts in models.yml. It ignores keys that are not listed.
# A rule is a type's name, a list of allowed words, {each: RULE} for a list, {any: RULE} for a mapping with
# free keys, or {keys: {KEY: RULE}, needs: [KEY]}. "word" is a string that is not empty.
parts:
  - &api [openai-completions, openai-responses, openai-codex-responses, azure-openai-responses,
          anthropic-messages, bedrock-converse-stream, google-generative-ai, google-gemini-cli, google-vertex]
  - &effort [minimal, low, medium, high, xhigh, max]
  - &strings {any: string}
  - &routing {keys: {only: {each: string}, order: {each: string}}}
  - &compat_keys
    allowAnthropicHeaderOverrides: boolean
    allowsSyntheticReasoningContentForToolCalls: boolean
    alwaysSendMaxTokens: boolean
    cacheControlFormat: [anthropic]
    disableReasoningOnForcedToolChoice: boolean
    disableReasoningOnToolChoice: boolean
    disableReasoningWithTools: boolean
    extraBody: {keys: {}}
    maxTokensField: [max_completion_tokens, max_tokens]
    openRouterRouting: *routing
    qwenTemplateReasoningEffort: boolean
    reasoningContentField: [reasoning_content, reasoning, reasoning_text]
    reasoningEffortMap: &effort_map
      keys: {minimal: string, low: string, medium: string, high: string, xhigh: string, max: string}
    replayUnsignedThinking: boolean
    requiresAssistantAfterToolResult: boolean
    requiresAssistantContentForToolCalls: boolean
    requiresMistralToolIds: boolean
    requiresReasoningContentForToolCalls: boolean
    requiresThinkingAsText: boolean
    requiresToolResultId: boolean
    requiresToolResultName: boolean
    streamIdleTimeoutMs: count
    streamMarkupHealingPattern: [kimi, dsml, qwen, thinking]
    strictResponsesPairing: boolean
    stripImageInput: boolean
    supportsConfigurationUpdate: boolean
    supportsContextManagement: boolean
    supportsDeveloperRole: boolean
    supportsEagerToolInputStreaming: boolean
    supportsForcedToolChoice: boolean
    supportsImageDetailOriginal: boolean
    supportsLongPromptCacheRetention: boolean
    supportsMultipleSystemMessages: boolean
    supportsReasoningEffort: boolean
    supportsReasoningParams: boolean
    supportsReasoningSummary: boolean
    supportsStore: boolean
    supportsStrictMode: boolean
    supportsToolChoice: boolean
    supportsUsageInStreaming: boolean
    thinkingFormat: [openai, openrouter, zai, qwen, qwen-chat-template]
    toolStrictMode: [all_strict, none]
    vercelGatewayRouting: *routing
  - &compat
    keys:
      <<: *compat_keys
      whenThinking: {keys: *compat_keys}
      promptCacheMode: [none, automatic, explicit]
      promptCacheMinimumTokens: count
      promptCacheMaximumCheckpoints: count
  - &remote_compaction
    keys: {enabled: boolean, api: *api, endpoint: word, model: word, v2StreamingEnabled: boolean,
           v2Endpoint: word, streamingEndpoint: word}
  - &prices {input: number, output: number, cacheRead: number, cacheWrite: number}
  - &override_keys
    name: word
    reasoning: boolean
    thinking:
      needs: [mode]
      keys:
        mode: [effort, budget, google-level, anthropic-adaptive, anthropic-budget-effort]
        efforts: {each: *effort}
        levels: {each: *effort}
        defaultLevel: *effort
        minLevel: *effort
        maxLevel: *effort
        effortMap: *effort_map
        supportsDisplay: boolean
        requiresEffort: boolean
    input: {each: [text, image]}
    imageInputDecoder: [stb]
    tokenizer: [claude-v3, claude-v47, claude-v5, claude-v5-sonnet, qwen3, deepseek-v3, kimi-k2, glm5]
    supportsTools: boolean
    cost: {keys: *prices}
    premiumMultiplier: number
    contextWindow: number
    maxTokens: number
    omitMaxOutputTokens: boolean
    preferWebsockets: boolean
    headers: *strings
    compat: *compat
    contextPromotionTarget: word
    compactionModel: word
    remoteCompaction: *remote_compaction

provider:
  keys:
    baseUrl: word
    apiKey: word
    api: *api
    auth: [apiKey, none, oauth]
    authHeader: boolean
    headers: *strings
    compat: *compat
    remoteCompaction: *remote_compaction
    disableStrictTools: boolean
    guardrailIdentifier: string
    guardrailVersion: string
    guardrailTrace: [enabled, disabled, enabled_full]
    requestMetadata: *strings
    transport: [pi-native]
    discovery:
      needs: [type]
      keys:
        type: [ollama, llama.cpp, lm-studio, openai-models-list, proxy, litellm]
        timeoutMs: positive
        injectV1: boolean
    modelOverrides: {any: {keys: *override_keys}}
    models:
      each:
        needs: [id]
        keys:
          <<: *override_keys
          id: word
          api: *api
          baseUrl: word
          cost: {keys: *prices, needs: [input, output, cacheRead, cacheWrite]}
          contextWindow: positive
          maxTokens: positive

# A provider with no models must have one of these, or `auth: none`.
purposes: [baseUrl, headers, compat, apiKey, disableStrictTools, guardrailIdentifier, requestMetadata,
           remoteCompaction, modelOverrides, discovery]
