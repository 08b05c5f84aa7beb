# Settings for other clients. `docs` names the page that describes its keys.
# In `text`, <<name>> stands for a JSON value, which TOML and Python read the same way, except that
# <<name:sh>> and <<name:powershell>> are quoted for those shells. `windows_text` replaces it on Windows.
- id: opencode
  name: OpenCode
  where: ~/.config/opencode/opencode.json
  docs: https://opencode.ai/docs/providers/#custom-provider
  by_variable: true
  text: |
    {
      "$schema": "https://opencode.ai/config.json",
      "model": <<selector>>,
      "small_model": <<selector>>,
      "provider": {
        "ninfer": {
          "npm": "@ai-sdk/openai-compatible",
          "name": "NInfer",
          "options": {"baseURL": <<endpoint>>, "apiKey": "{env:NINFER_TRAY_TOKEN}"},
          "models": {
            <<model>>: {"name": <<model_name>>, "limit": {"context": <<context>>, "output": <<output>>}}
          }
        }
      }
    }

- id: claude-code
  name: Claude Code
  where: ~/.claude/settings.json
  docs: https://code.claude.com/docs/en/env-vars
  notes:
    - Unset ANTHROPIC_API_KEY and ANTHROPIC_AUTH_TOKEN, which outrank apiKeyHelper.
  text: |
    {
      "apiKeyHelper": <<key_line>>,
      "env": {
        "ANTHROPIC_BASE_URL": <<origin>>,
        "ANTHROPIC_MODEL": <<model>>,
        "ANTHROPIC_DEFAULT_OPUS_MODEL": <<model>>,
        "ANTHROPIC_DEFAULT_SONNET_MODEL": <<model>>,
        "ANTHROPIC_DEFAULT_HAIKU_MODEL": <<model>>,
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "<<context>>",
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "<<output>>",
        "CLAUDE_CODE_EFFORT_LEVEL": "medium",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1",
        "API_TIMEOUT_MS": "900000"
      }
    }

- id: codex
  name: Codex
  where: the top of ~/.codex/config.toml
  docs: https://developers.openai.com/codex/config-reference
  notes:
    - Web search is off, because it is a hosted tool that no local engine has.
  text: |
    model = <<model>>
    model_provider = "ninfer"
    model_context_window = <<context>>
    web_search = "disabled"

    [model_providers.ninfer]
    name = "NInfer"
    base_url = <<endpoint>>
    wire_api = "responses"
    stream_idle_timeout_ms = 900000

    [model_providers.ninfer.auth]
    command = <<key_program>>
    args = <<key_arguments>>
    timeout_ms = 15000

- id: zed
  name: Zed
  where: Zed's settings.json
  docs: https://zed.dev/docs/ai/llm-providers
  notes:
    - Paste the token as NInfer's key, in the Agent panel's settings.
  text: |
    {
      "language_models": {
        "openai_compatible": {
          "NInfer": {
            "api_url": <<endpoint>>,
            "available_models": [{"name": <<model>>, "max_tokens": <<context>>, "max_output_tokens": <<output>>}]
          }
        }
      }
    }

- id: continue
  name: Continue
  where: the models of ~/.continue/config.yaml
  docs: https://docs.continue.dev/reference
  notes:
    - Put NINFER_TRAY_TOKEN= and the token in ~/.continue/.env.
  text: |
    models:
      - name: <<model_name>>
        provider: openai
        model: <<model>>
        apiBase: <<endpoint>>
        apiKey: ${{ secrets.NINFER_TRAY_TOKEN }}
        capabilities: [tool_use]
        roles: [chat, edit, apply]
        defaultCompletionOptions: {contextLength: <<context>>, maxTokens: <<output>>}

- id: cline
  name: Cline
  where: Cline's settings, under API Configuration
  docs: https://docs.cline.bot/provider-config/openai-compatible
  text: |
    API Provider: OpenAI Compatible
    Base URL: <<endpoint>>
    API Key: the output of `ninfer-tray token`
    Model ID: <<model>>
    Context Window Size: <<context>>
    Max Output Tokens: <<output>>

- id: open-webui
  name: Open WebUI
  where: Admin Settings, Connections, OpenAI API
  docs: https://docs.openwebui.com/getting-started/quick-start/
  notes:
    - In Docker Desktop, write host.docker.internal for 127.0.0.1, and add that name to the setting allow_from.
    - Turn off its title, tag and follow-up generation, which empty the cache.
  text: |
    URL: <<endpoint>>
    Key: the output of `ninfer-tray token`
    Model IDs: <<model>>

- id: openai
  name: OpenAI SDK (Python)
  where: your program
  docs: https://github.com/openai/openai-python
  bypasses_proxy: true
  text: |
    import subprocess

    from openai import DefaultHttpxClient, OpenAI

    token = subprocess.check_output(<<key_words>>, text=True).strip()
    direct = DefaultHttpxClient(trust_env=False)  # a proxy would get the prompt and the token
    client = OpenAI(base_url=<<endpoint>>, api_key=token, timeout=900, http_client=direct)
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    for chunk in client.chat.completions.create(model=<<model>>, messages=messages, stream=True):
        if chunk.choices:
            print(chunk.choices[0].delta.content or "", end="", flush=True)

- id: curl
  name: curl
  where: a shell (PowerShell on Windows)
  docs: https://curl.se/docs/manpage.html
  bypasses_proxy: true
  notes:
    - The header comes from standard input, which keeps the token out of the process list.
  text: |
    printf 'Authorization: Bearer %s' "$(<<key_words:sh>>)" |
      curl --silent --show-error --noproxy 127.0.0.1 --header @- --header 'Content-Type: application/json' \
        --data <<request:sh>> \
        <<chat_url:sh>>
  windows_text: |
    $request = New-TemporaryFile
    [IO.File]::WriteAllText($request.FullName, <<request:powershell>>)
    "Authorization: Bearer $(& <<key_words:powershell>>)" |
      curl.exe --silent --show-error --noproxy 127.0.0.1 --header '@-' --header 'Content-Type: application/json' --data "@$request" <<chat_url:powershell>>
    Remove-Item $request
