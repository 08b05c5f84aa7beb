# The changes that the gateway makes to a request's shape. None rewords a prompt or an answer.
# Each shows in the history by its id, which the setting repairs_off takes. docs/reference/repairs.md explains them.

# Advisory fields of a Responses request that a build refuses with 400. With `only`, just that value is dropped,
# and with `client` only from clients whose name starts so.
drop:
  - id: prompt_cache_key
    field: [prompt_cache_key]
    families: &early [august, classic, r3090]
  - id: prompt_cache_retention
    field: [prompt_cache_retention]
    families: *early
  - id: client_metadata
    field: [client_metadata]
    families: &ninfer [august, classic, r3090, all, durable, toml]
  - id: verbosity
    field: [text, verbosity]
    families: *ninfer
  - id: reasoning_summary
    field: [reasoning, summary]
    families: *ninfer
  - id: encrypted_reasoning
    field: [include]
    only: [reasoning.encrypted_content]
    families: *ninfer
  - id: parallel_tool_calls
    field: [parallel_tool_calls]
    only: false
    families: *ninfer
  - id: title_format
    field: [text, format]
    client: codex
    families: *ninfer

# Shapes that a build, or its model's template, does not take. They are mended in this order.
#
#   families   get it at once, whenever reading finds the shape; with `routes`, only on those
#   refusals   any engine whose error holds one of these phrases gets the request again with it. Of several
#              rows with the same phrase, the first that has not been tried is next
#
# The phrases are from the source of NInfer's August builds, ninfer-all, omp-ninfer's engine and llama.cpp.
reshape:
  - id: half_character
    families: &known [august, classic, r3090, all, durable, toml, llama.cpp]
    refusals: [surrogate U+D, request body is not valid JSON]
  - id: namespace_tools
    families: [august, classic, r3090, durable, toml, llama.cpp]
  - id: leading_system
    families: [llama.cpp]
    refusals: [&system_first System message must be at the beginning]
  - id: late_system
    families: [llama.cpp]
    refusals: [*system_first]
  - id: misplaced_system
    refusals: [system messages must follow a user/tool_result message]
  - id: unknown_item
    refusals:
      - unsupported input Item type
      - &unknown_to_llama Cannot determine type of 'item'
      - &file_item input_file is not supported
      - &file_api input_file requires a Files API

  - id: picture # at once wherever the engine is known to take only text
    refusals: [Vision is disabled for this, image input is not supported]
  - id: document
    families: *known
    refusals:
      - "content block: document"
      - document blocks require
      - *file_item
      - *file_api
      - &part_type content type '
      - &llama_part unsupported content[].type
  - id: unknown_part
    families: [llama.cpp] # it leaves them out without a word
    routes: [/v1/messages]
    refusals:
      - unsupported tool_result content block
      - unsupported user content block
      - &assistant_block unsupported assistant content block
      - &system_block only text system blocks are supported
      - require an executor that NInfer does not provide
      - search_result blocks require
      - unsupported message content type
      - unsupported function_call_output content type
      - input_audio is not supported
      - audio input is not supported
      - is only valid on assistant messages
      - *part_type
      - *llama_part
      - &llama_type "'type' must be one of '"
      - &llama_result Output of tool call should be
  - id: stray_picture
    refusals:
      - cannot contain images
      - is only supported on user
      - *assistant_block
      - *system_block
      - *llama_type
  - id: old_pictures
    refusals:
      - exceed processor budget
      - exceed processor extent budget
      - request media exceeds aggregate byte limit
  - id: odd_picture
    refusals:
      - media_fetch_
      - failed to open media
      - failed to convert media
      - failed to submit media
      - media bytes
      - failed to decode media
      - failed to inspect media
      - media has no decodable
      - media codec is not supported
      - image contains no decoded frame
      - decoded media
      - malformed base64 media
      - media data
      - media source
      - media URL
      - aspect ratio must be at most
      - image data must not be empty
      - must use HTTP(S)
      - unsupported image source type
      - image file sources require
      - input_image.file_id
      - must contain a non-empty image_url
      - URL must not be empty
      - Failed to load image or audio file
      - Failed to download image
      - Invalid url
      - url must be base64 encoded
  - id: every_picture
    last_resort_for: [old_pictures, odd_picture]
    # A text that quotes the model's own mark for a picture cannot stand beside a real one.
    refusals: [does not match rendered placeholders, unbound vision placeholders]
  - id: picture_detail
    families: [august]
    routes: [/v1/responses]
    refusals: [only input_image detail 'auto' is supported]
  - id: tool_picture
    families: [llama.cpp] # on /v1/messages it leaves them out without a word
    routes: [/v1/messages, /v1/responses]
    refusals: &tool_lists
      - function_call_output output must be a string
      - tool messages must contain string content
      - *llama_result
  - id: tool_text
    families: [august, classic, r3090, durable, toml]
    refusals: *tool_lists

  - id: cut_call
    families: *known
    refusals:
      - arguments must encode a JSON object
      - arguments must be a JSON
      - must contain string arguments
      - tool_use blocks must contain an input object
      - Failed to parse tool call arguments as JSON
      - json.exception.parse_error
  - id: call_name
    refusals: ["must match [A-Za-z0-9_-]"]
  - id: foreign_thinking
    refusals:
      - reasoning Item must contain a content array
      - reasoning Items require raw reasoning_text
      - reasoning content only supports
      - &encrypted encrypted reasoning content is not supported
      - &summary reasoning summaries are not supported
      - item['content']
      - *unknown_to_llama
  - id: item_fields
    refusals:
      - *encrypted
      - *summary
      - status must be 'completed'
      - Items cannot be represented in model history
      - message phase is not supported
      - unsupported input member
      - caller is not supported
      - duplicate input Item id
      - input Item id must be
      - function_call_output identity does not match
      - function_call_output.namespace requires
      - a non-empty message name
      - tool_calls must be a non-empty array
      - conflicting assistant reasoning
      - assistant audio history
      - cache_control
      - *unknown_to_llama
  - id: empty_message
    refusals:
      - content must not be empty
      - must have content
      - must contain content
      - must contain 'content'
      - must contain either 'content' or 'tool_calls'
      - must have text, thinking, or tool_use content
      - tool messages must contain string content
  - id: reply_order
    refusals:
      - supported assistant Item order is
      - a reasoning Item must be followed by
      - adjacent reasoning Items
  - id: tool_pairs
    refusals:
      - must immediately follow its assistant message
      - does not immediately follow
      - tool_result blocks must precede
      - duplicate tool_result
      - unknown tool_result id
      - missing tool_result
      - duplicate function call_id
      - duplicate function_call_output
      - references unknown call_id
      - partial function results
  - id: no_question
    refusals: [o user query found in, must provide a user query]

  - id: unkept_thinking # its only checkpoint would lie inside a thinking block that the client never sends back
    families: [august]
  - id: hosted_tools
    refusals: [only function tools are supported, "'type' of tool must be 'function'"]
  - id: effort
    families: [august, classic, r3090, durable, toml] # later builds map the other levels themselves
    refusals: [&no_such_level is not supported by the loaded chat template, Unexpected reasoning effort]
  - id: no_effort
    refusals: [*no_such_level, does not support reasoning effort, reasoning effort conflicts with enable_thinking]

# Builds whose tool parser changes a call's values. A stop string keeps it away from them; see docs/reference/repairs.md.
whole_values: [august]

# What stands in the place of a part that is left out. A change here makes such conversations cold once.
notes:
  picture: "[A picture was left out here, because this model is set up for text only.]"
  unreadable_picture: "[A picture was left out here, because the engine could not take it.]"
  moved_picture: "[The picture follows in the next message.]"
  document: "[A document was left out here, because this model cannot read documents.]"
  unknown_part: "[A part was left out here, because this model cannot read its kind.]"
  no_result: "[This call has no result.]"
  no_question: "[The start of this conversation was left out.]"

# These take no video, even with vision.
without_video: [llama.cpp]

# Tools of the Responses API that the server would have to run. ninfer-all leaves them out by itself.
hosted_tools: [web_search, file_search, code_interpreter, image_generation, mcp]

thinking:
  # Qwen3.8 takes low, medium and xhigh.
  nearest: {minimal: low, high: xhigh, max: xhigh}
  nearest_for_models: 'qwen-?3'
  # These models' templates can only turn thinking on or off, and refuse every level.
  toggle_only_models: 'qwen-?3[._][56]'
  # These read the level only from chat_template_kwargs, and ignore the APIs' own fields.
  in_template: [llama.cpp]
  # These refuse a level beside a forced call, a begun reply or a JSON format, or think only if there is one.
  constrained_without: [classic, r3090, all, durable, toml]
