"""Typed views of the data under resources/."""
