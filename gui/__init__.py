"""The tray and its windows. Internal."""
