"""The record of past requests."""
