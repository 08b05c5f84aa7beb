"""A working day with real Oh My Pi: how many tokens the engine reads while the user waits."""
