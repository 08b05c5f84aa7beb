"""Scripts for working on the project. They need only the standard library."""
