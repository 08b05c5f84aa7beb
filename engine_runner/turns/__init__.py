"""A turn is one request and its reply. Everything that is decided about one is decided here.

Begin with `pipeline`, which lists the stages. `resending` says when a request is sent again, and
`warm_policy` when a conversation is read back into the engine's cache.
"""
