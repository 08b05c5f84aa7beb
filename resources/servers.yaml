# Servers that the app attaches to.

# Taken when a server reports no context size and the user gave none.
assumed_context_tokens: 32768
# Taken when a server does not say how many requests it runs at once. Those that do not say, queue.
assumed_concurrency: 4

# Names in an entry of /v1/models, beside those that the engines use. These are LiteLLM's.
context_fields: [max_input_tokens]
reply_fields: [max_output_tokens]

# Names on /metrics. The first row whose `decoded` is there is the one. `prefilled` is given only where it
# advances while a prompt is being read, and `prefilling` says when that is.
metrics:
- decoded: ninfer_decode_tokens_total
  prefilled: ninfer_prefill_tokens_total
  running: ninfer_requests_running
  prefilling: ninfer_requests_prefilling
  waiting: ninfer_requests_waiting
- decoded: llamacpp:tokens_predicted_total # NInfer's forks; llama-server itself is read through /slots
  running: llamacpp:requests_processing
  waiting: llamacpp:requests_deferred
- decoded: vllm:generation_tokens_total
  running: vllm:num_requests_running
  waiting: vllm:num_requests_waiting
