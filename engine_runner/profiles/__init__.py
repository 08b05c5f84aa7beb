"""Sets of serving options: reading, checking, storing and sizing them."""
