"""Conversations across restarts: where each family keeps them, and how it saves and restores them."""
