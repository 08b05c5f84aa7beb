"""The words that every part shares: structs, errors, operations and the Backend interface."""
