"""The one address that clients know."""
