"""The agents beside Oh My Pi. One adapter serves them all, from their rows in resources/agents.yaml."""
