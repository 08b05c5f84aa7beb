"""Test beds: the real outside programs that the tests run against. See docs/development/testing.md."""
